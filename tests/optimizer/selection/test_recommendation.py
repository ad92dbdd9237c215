"""Tests of the choice of the recommended trial."""

from dataclasses import replace

import pytest

from optimizer import Optimizer, Space, State, Trial
from optimizer.selection.recommendation import recommend_trial

UNIT_SPACE = Space({"x": {"type": "float", "low": 0, "high": 1}})


def test_repeated_mediocre_configuration_is_not_recommended():
    search = Optimizer(UNIT_SPACE, "random")
    for x, value in [(0.1, 0.5), (0.1, 0.5), (0.2, 0.6), (0.2, 0.6), (0.3, 0.2), (0.4, 0.1), (0.4, 0.9)]:
        search.add({"x": x}, value)
    assert search.best.params == {"x": 0.3}


def test_tie_selects_the_earliest_trial_and_is_reported():
    trial = Trial(0, {"x": 0.1}, State.COMPLETE, (1.0,))
    search = Optimizer(UNIT_SPACE)
    search.record([replace(trial, number=1, params={"x": 0.2}), trial])
    recommendation = recommend_trial(search.history.get_eligible_trials(), 1)
    assert (recommendation.number, recommendation.rule[:12]) == (0, "2 trials tie")


@pytest.mark.parametrize(
    ("results", "expected_x", "expected_text"),
    [
        ([(0.1, 1), (0.2, 2), (0.3, 3), (0.1, None), (0.2, 5), (0.1, None)], 0.2, "Trial 0 scored better"),
        ([(0.1, 1), (0.2, 2), (0.3, 3), (0.1, None), (0.2, None)], 0.3, "Trial 0 scored better"),
        ([(0.1, 1), (0.2, 2), (0.1, None), (0.1, 1)], 0.1, "over 2 runs"),
        ([(0.1, None), (0.1, 1), (0.2, 2)], 0.1, "the best score"),
        ([(0.1, 1), (0.1, None)], 0.1, "Its reruns failed"),
    ],
)
def test_configuration_with_only_failed_reruns_is_recommended_last(results, expected_x, expected_text):
    search = Optimizer(UNIT_SPACE, "random")
    for x, value in results:
        search.add({"x": x}, value)
    assert search.best.params == {"x": expected_x}
    assert expected_text in recommend_trial(search.history.get_eligible_trials(), 1).rule
