"""Form fields for choosing columns, fast enough for tables with ten thousand columns."""

from functools import cached_property
from typing import Any

from django import forms
from django.forms.utils import flatatt
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString


def render_options(choices: Any, selected_value: Any) -> SafeString:
    """Render (value, label) `choices` as `<option>` elements, with `selected_value` selected."""
    rows = ((value, " selected" * (value == selected_value), label) for value, label in choices)
    return format_html_join("", '<option value="{}"{}>{}</option>', rows)


class _FastSelect(forms.Select):
    """A select widget that avoids Django's rendering of two templates per option."""

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        attributes = flatatt(self.build_attrs(self.attrs, attrs) | {"name": name})
        return format_html("<select{}>{}</select>", attributes, render_options(self.choices, value or ""))


class ColumnChoiceField(forms.ChoiceField):
    """A choice of one column."""

    widget = _FastSelect


class MultipleColumnChoiceField(forms.MultipleChoiceField):
    """A choice of several columns, validated with a set instead of Django's linear search per value."""

    @cached_property
    def _names(self) -> set[str]:
        choices: Any = self.choices
        return {name for name, _ in choices}

    def valid_value(self, value: Any) -> bool:
        return value in self._names
