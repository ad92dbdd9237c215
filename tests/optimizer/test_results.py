"""Tests of merging intermediate values into a learning curve."""

import pytest

from optimizer.results import merge_reports

CURVE = ((1, 0.9), (3, 0.7))


@pytest.mark.parametrize(
    ("reports", "expected"),
    [
        ([(4, 0.6)], (*CURVE, (4, 0.6))),
        ([(3, 0.6)], ((1, 0.9), (3, 0.6))),
        ([(2, 0.8)], ((1, 0.9), (2, 0.8), (3, 0.7))),
        ([(5, 0.5), (1, 0.1), (5, 0.4)], ((1, 0.1), (3, 0.7), (5, 0.4))),
        ([], CURVE),
    ],
)
def test_merge_reports_sorts_by_step_and_keeps_the_latest_value(reports, expected):
    assert merge_reports(CURVE, reports) == expected
