"""Lookup of a column by the name or index that a user typed."""

import pytest

from optimizer.errors import InputError
from optimizer.tables.names import find_column

NAMES = ["Price", "price", "Body  Mass (g)", "2"]
GENERATED_NAMES = ["column_1", "column_2", "column_3"]


@pytest.mark.parametrize(
    ("names", "requested_name", "expected"),
    [
        (NAMES, "price", "price"),
        (NAMES, "Price ", "Price"),
        (NAMES, " body mass (G)", "Body  Mass (g)"),
        (NAMES, 2, "2"),
        (GENERATED_NAMES, "0", "column_1"),
        (GENERATED_NAMES, 2, "column_3"),
        (GENERATED_NAMES, "-1", "column_3"),
    ],
)
def test_find_column_matches_name_or_index(names, requested_name, expected):
    assert find_column(names, requested_name) == expected


@pytest.mark.parametrize(
    ("names", "requested_name", "expected_message"),
    [
        (NAMES, "PRICE", "'Price' or 'price'"),
        (NAMES, "0", "The columns are"),
        (GENERATED_NAMES, "3", "from 0 to 2"),
    ],
)
def test_find_column_rejects_unknown_or_ambiguous_name(names, requested_name, expected_message):
    with pytest.raises(InputError, match=expected_message):
        find_column(names, requested_name)
