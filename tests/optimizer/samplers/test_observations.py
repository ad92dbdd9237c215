"""Tests of the observations that samplers learn from, and of output warping."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from optimizer import Space, State, Trial
from optimizer.history import History
from optimizer.samplers.base import SuggestionRequest
from optimizer.samplers.observations import collect_observations, warp_costs

UNIT_SPEC = {"type": "float", "low": 0, "high": 1}


def collect_from_trials(trials, spec=None, directions=("minimize",), seed=0):
    history = History(Space(spec or {"x": UNIT_SPEC}), directions)
    history.upsert_trials(trials)
    return collect_observations(SuggestionRequest(history, np.random.default_rng(seed), 0))


def create_complete_trial(number, *values, **fields):
    return Trial(number, {"x": number / 10}, State.COMPLETE, values, **fields)


def test_penalized_costs_rank_feasible_then_infeasible_then_failed():
    observations = collect_from_trials(
        [
            Trial(7, {"x": 0.0}, State.FAILED),
            create_complete_trial(1, -9.0, violations=(5.0,)),
            create_complete_trial(2, 7.0, violations=(0.0,)),
            create_complete_trial(3, -1.0, violations=(0.1,)),
            create_complete_trial(4, 2.0, violations=(-1.0,)),
            Trial(5, {"x": 0.5}),
            Trial(6, {"x": 0.6}, State.IGNORED, (-99.0,)),
        ]
    )
    assert observations.rows[np.argsort(observations.penalized_costs)].tolist() == [4, 2, 3, 1, 0]
    assert observations.pending_points.tolist() == [[0.5]]


def test_continuation_replaces_its_discarded_trial():
    discarded = Trial(0, {"x": 0.1}, State.DISCARDED, (0.9,), curve=((1, 0.9),))
    assert collect_from_trials(
        [discarded, create_complete_trial(1, 0.2, replicate=1, continues=0), create_complete_trial(2, 0.3)]
    ).rows.tolist() == [1, 2]


def test_added_parameter_takes_its_default_and_removed_value_is_omitted():
    spec = {"x": UNIT_SPEC | {"high": 0.5}, "new": UNIT_SPEC | {"default": 0.9}}
    assert collect_from_trials(
        [create_complete_trial(1, 1.0), create_complete_trial(8, 0.0)], spec
    ).points == pytest.approx(np.array([[0.2, 0.9]]))


def test_scalarization_can_favor_every_point_of_a_concave_front():
    front = [(0.0, 1000.0), (0.6, 800.0), (0.8, 600.0), (1.0, 0.0)]
    trials = [
        create_complete_trial(number, *values)
        for number, values in enumerate([*front, (0.9, 900.0), (1e9, 1e9)])
    ]
    scalarizations = [
        collect_from_trials(trials, directions=["minimize"] * 2, seed=seed) for seed in range(60)
    ]
    assert {observations.penalized_costs.argmin() for observations in scalarizations} == {0, 1, 2, 3}


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=12))
@example([-1.7e308, 1e308, 1.7e308])
def test_warping_preserves_the_order_of_finite_costs(costs):
    warped = warp_costs(np.sort(costs))
    assert warped[0] == 0
    assert warped[-1] <= 1
    assert (np.diff(warped) >= -1e-15).all()
