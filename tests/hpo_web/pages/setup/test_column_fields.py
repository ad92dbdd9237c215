"""Tests the form fields that select a table's columns."""

import pytest
from django.core.exceptions import ValidationError

from hpo_web.pages.setup.column_fields import ColumnChoiceField, MultipleColumnChoiceField


def test_column_fields_validate_in_linear_time_and_escape_names():
    comparisons = []

    class CountingString(str):
        __hash__ = str.__hash__

        def __eq__(self, other):
            comparisons.append(other)
            return str.__eq__(self, other)

    names = [f"<x{index}>" for index in range(300)]
    field = MultipleColumnChoiceField(choices=[(name, name) for name in names])
    field.validate([CountingString(name) for name in names])
    assert len(comparisons) == len(names)
    with pytest.raises(ValidationError):
        field.clean(["y"])

    html = ColumnChoiceField(choices=[(name, name) for name in names[:2]]).widget.render("target", "<x1>")
    assert html.count("selected") == 1
    assert '<option value="&lt;x1&gt;" selected>&lt;x1&gt;</option>' in html
