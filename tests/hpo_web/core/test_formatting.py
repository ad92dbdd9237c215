"""Tests the formatting of numbers on pages."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpo_web.core.formatting import format_number, get_precision
from optimizer.number_format import format_range


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (0.99998, "0.99998"),
        (-0.9999963, "-0.999996"),
        (99.998, "99.998"),
        (1.0, "1"),
        (1 - 1e-15, "1"),
        (0.9793981481481481, "0.9794"),
        (999.96, "1,000"),
        (12345.6, "12,346"),
        (2000, "2,000"),
        (-0.0, "0"),
        (3e20, "3e+20"),
    ],
)
def test_format_number_rounds_but_never_to_a_perfect_score(value, expected):
    assert format_number(value) == expected


@settings(derandomize=True, deadline=None)
@given(st.floats(1e-6, 1e9), st.floats(1e-8, 0.1))
def test_get_precision_distinguishes_different_scores(score, relative_change):
    other_score = score * (1 + relative_change)
    digit_count = get_precision(score, [other_score, None], "")
    assert format_number(score, digit_count) != format_number(other_score, digit_count)


def test_format_range_distinguishes_close_bounds():
    assert format_range(0.41231, 0.41238, 0.41234) == "0.41231 to 0.41238"
    assert format_range(0.39213, 0.45822, 0.4253) == "0.392 to 0.458"
