"""Tests of the early discarding rules and their forecasts."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from optimizer import InputError, Optimizer, Space, State, Trial
from optimizer.catalog.rules import DISCARDING_RULES
from optimizer.discarding.extrapolation import compute_exceedance_probability
from optimizer.discarding.final_costs import estimate_final_costs
from tests.support.seeds import median_over_seeds

UNIT_SPACE = Space({"x": {"type": "float", "low": 0, "high": 1}})
STEPS = range(1, 25)
for_each_rule = pytest.mark.parametrize("rule", [name for name in DISCARDING_RULES if name != "none"])


def compute_decaying_loss(x, step):
    return x + 0.5 / step


def run_trial(search, trial, curve=compute_decaying_loss, steps=STEPS):
    """Report `curve` until the trial is discarded or complete, and return the number of steps run."""
    for step_count, step in enumerate(steps, 1):
        if search.report(trial, step, curve(trial.params["x"], step)):
            return step_count
    search.tell(trial, curve(trial.params["x"], steps[-1]))
    return len(steps)


def run_search(trial_count, curve=compute_decaying_loss, steps=STEPS, **arguments):
    """Run `trial_count` trials, and return the search and the total number of steps."""
    search = Optimizer(UNIT_SPACE, **{"method": "random", "seed": 0, "max_steps": 24, **arguments})
    return search, sum(run_trial(search, search.ask(), curve, steps) for _ in range(trial_count))


def start_trial(search, x):
    trial = Trial(search.history.next_number, {"x": x})
    search.record([trial])
    return trial


@for_each_rule
@pytest.mark.parametrize(
    "steps", [STEPS, [1, 2, 4, 7, 11, 16, 24], range(24)], ids=["dense", "sparse", "from zero"]
)
def test_rule_saves_steps_and_keeps_the_best_trial(rule, steps):
    search, step_count = run_search(
        60, lambda x, step: compute_decaying_loss(x, step + 1), steps, discarding=rule, budget=60
    )
    assert step_count < 0.8 * 60 * len(steps)
    assert search.best.state == search.trials[0].state == State.COMPLETE
    assert search.best.params["x"] == min(trial.params["x"] for trial in search.trials)
    assert all(trial.curve[-1][0] < steps[-1] for trial in search.trials if trial.state == State.DISCARDED)


@for_each_rule
def test_decisions_are_invariant_to_direction_and_scale(rule):
    minimizing, _ = run_search(40, discarding=rule)
    maximizing, _ = run_search(
        40, lambda x, step: 7 - 1024 * compute_decaying_loss(x, step), discarding=rule, direction="maximize"
    )
    assert [len(trial.curve) for trial in minimizing.trials] == [
        len(trial.curve) for trial in maximizing.trials
    ]


@for_each_rule
def test_resumed_search_makes_the_same_decisions(rule):
    uninterrupted, _ = run_search(30, discarding=rule)
    for number in range(1, 30, 4):
        resumed = Optimizer(UNIT_SPACE, "random", seed=0, max_steps=24, discarding=rule)
        trial = uninterrupted.trials[number]
        resumed.record(uninterrupted.trials[:number])
        proposed = resumed.propose()
        assert (proposed.params, proposed.continues) == (trial.params, trial.continues)
        was_discarded = trial.state == State.DISCARDED
        assert resumed.should_discard(replace(proposed, curve=trial.curve)) == was_discarded


@for_each_rule
@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    st.lists(
        st.dictionaries(st.integers(0, 30), st.floats() | st.floats(0, 1), max_size=5),
        min_size=8,
        max_size=14,
    )
)
def test_arbitrary_curves_give_finite_final_costs(rule, curves):
    search = Optimizer(UNIT_SPACE, "random", seed=0, max_steps=24, discarding=rule)
    for curve in curves:
        trial = search.ask()
        if not any(search.report(trial, step, curve[step]) for step in sorted(curve)):
            search.tell(trial, curve[max(curve)] if curve else 0.5)
    if search.best:
        assert search.best.state == State.COMPLETE
        discarded_rows = search.history.get_rows(State.DISCARDED)
        assert np.isfinite(estimate_final_costs(search.history)[discarded_rows]).all()


def test_forecasts_are_finite_for_extreme_values():
    search = Optimizer(UNIT_SPACE, "random", seed=0, max_steps=24, discarding="top-k")
    for first_value, final_value in [(1.7e308, -1.7e308), (1.7e308, 1.7e308), (-1e308, 0), (0, 0)]:
        if not search.report(trial := search.ask(), 1, first_value):
            search.tell(trial, final_value)
    assert len(search.history.get_rows(State.DISCARDED)) == 3
    assert np.isfinite(estimate_final_costs(search.history)).all()


def test_report_validates_step_value_and_state():
    search = Optimizer(UNIT_SPACE, "random")
    trial = search.ask()
    assert not any(search.report(trial, step, value) for step, value in [(np.int64(2), 9), (2, 8), (5, None)])
    assert search.trials[0].curve[0] == (2, 8)
    for step, value in [(4, 1), (-1, 1), (6.5, 1), (True, 1), (6, "1")]:
        with pytest.raises(InputError):
            search.report(trial, step, value)
    search.tell(trial, 1)
    with pytest.raises(InputError, match="no more reports"):
        search.report(trial, 9, 1)


def test_discarded_trial_cannot_be_completed():
    search, _ = run_search(2, discarding="top-k")
    assert search.report(1, 2, 0.0)
    with pytest.raises(InputError, match="already discarded"):
        search.tell(1, 0.0)


def test_configurations_in_first_are_never_discarded():
    search, _ = run_search(4, discarding="top-k", first=[{"x": 0.1}, {"x": 0.8}, {"x": 0.9}])
    assert [trial.state for trial in search.trials] == [State.COMPLETE] * 3 + [State.DISCARDED]


def test_one_nan_is_skipped_and_two_count_as_divergence():
    search, _ = run_search(5, discarding="median")
    assert (
        run_trial(
            search,
            start_trial(search, 0.0),
            lambda x, step: math.nan if step == 3 else compute_decaying_loss(x, step),
        )
        == 24
    )
    search, _ = run_search(5, discarding="median")
    assert run_trial(search, start_trial(search, 0.0), lambda x, step: math.nan) == 2
    costs = estimate_final_costs(search.history)
    assert costs[-1] == costs[:-1].max()


def test_nan_is_not_divergence_if_the_incumbent_reports_it_too():
    search, _ = run_search(5, lambda x, step: x if step % 4 == 0 else math.nan, discarding="median")
    assert {trial.state for trial in search.trials} == {State.COMPLETE}


def test_halving_continues_the_best_third_at_each_rung():
    search = Optimizer(UNIT_SPACE, "random", max_steps=24, discarding="halving")
    lengths = [run_trial(search, start_trial(search, x)) for x in (0.1, 0.5, 0.6, 0.7, 0.8, 0.2, 0.05)]
    assert lengths == [24, 1, 1, 1, 1, 3, 24]


def test_hyperband_beats_halving_when_curves_cross():
    def get_best_value(rule, seed):
        search, _ = run_search(80, lambda x, step: x if step < 3 else 1 - x, discarding=rule, seed=seed)
        return search.best.value

    hyperband_value = median_over_seeds(lambda seed: get_best_value("hyperband", seed), 15)
    assert hyperband_value < 0.7 * median_over_seeds(lambda seed: get_best_value("halving", seed), 15)


def test_top_k_promotes_the_best_as_new_trials():
    search, _ = run_search(20, discarding="top-k", discarding_options={"steps": 2, "k": 3}, budget=20)
    screened = sorted(search.trials[1:17], key=lambda trial: trial.value)
    assert {len(trial.curve) for trial in screened} == {2}
    assert [
        (trial.continues, trial.params, trial.replicate, trial.state) for trial in search.trials[17:]
    ] == [(trial.number, trial.params, 1, State.COMPLETE) for trial in screened[:3]]


def test_top_k_promotes_periodically_without_a_budget():
    search = Optimizer(UNIT_SPACE, "random", seed=0, max_steps=24, discarding="top-k", stop={"target": 0.1})
    assert search.optimize(lambda trial: run_trial(search, trial)).continues is not None


def test_exceedance_probability_extrapolates_the_curve():
    step_fractions = np.arange(1, 13) / 50
    costs = 0.2 + 0.8 / (1 + step_fractions / 0.1)  # 0.44 at the last step, and 0.27 at the end
    assert compute_exceedance_probability(0.36, step_fractions, costs) < 0.1
    assert compute_exceedance_probability(0.18, step_fractions, costs) > 0.9


def test_forecasts_learn_that_curves_cross():
    def compute_crossing_loss(x, step):
        return x + (1 - 2 * x) * math.exp(-step / 4)

    def measure_error(seed):
        search, _ = run_search(8, compute_crossing_loss, discarding="none", seed=seed)
        for x in (0.15, 0.5, 0.85):
            value = compute_crossing_loss(x, 1)
            search.record(
                [replace(start_trial(search, x), state=State.DISCARDED, values=(value,), curve=((1, value),))]
            )
        return np.abs(estimate_final_costs(search.history)[-3:] - [0.15, 0.5, 0.85]).max()

    assert median_over_seeds(measure_error, 61) < 0.1  # the last reported values are off by 0.55


def test_auto_finds_the_optimum_when_its_curve_starts_worst():
    def measure_result(seed):
        search, step_count = run_search(
            40, lambda x, step: x + (1 - 2 * x) * math.exp(-step / 8), method="auto", seed=seed
        )
        return search.best.params["x"], step_count

    best_x, step_count = median_over_seeds(measure_result, 7)
    assert best_x < 0.1
    assert step_count < 0.6 * 40 * 24


def test_auto_screens_only_without_a_budget_or_constraints():
    def has_promotion(constraints, seed=0, **arguments):
        search = Optimizer(UNIT_SPACE, "random", seed=seed, max_steps=24, **arguments)
        for _ in range(40):
            trial = search.ask()
            if not any(
                search.report(trial, step, compute_decaying_loss(trial.params["x"], step)) for step in STEPS
            ):
                search.tell(trial, compute_decaying_loss(trial.params["x"], 24), constraints=constraints)
        return any(trial.continues is not None for trial in search.trials)

    assert any(has_promotion(None, seed) for seed in range(5))
    assert not has_promotion(None, budget=50)
    assert not has_promotion([-1])
    assert not has_promotion(None, discarding_options={"screening": False})


def test_auto_promotes_the_best_trial_when_the_space_is_exhausted():
    space = Space({"x": {"type": "float", "low": 0, "high": 1, "step": 0.125}})
    for seed in range(5):
        search = Optimizer(space, "random", seed=seed, max_steps=24)
        assert search.optimize(lambda trial, search=search: run_trial(search, trial)).params == {"x": 0}
