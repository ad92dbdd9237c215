"""Tests of budgets, stop conditions and reruns of the finalists."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from optimizer import Optimizer, Space, State
from optimizer.selection.recommendation import recommend_trial

UNIT_SPACE = Space({"x": {"type": "float", "low": 0, "high": 1}})
SQUARE_SPACE = Space({name: {"type": "float", "low": 0, "high": 1} for name in "xy"})


def tell_values(search, *values):
    for value in values:
        search.tell(search.ask(), value)
    return search


def test_ignored_trials_do_not_count_against_the_budget():
    search = tell_values(Optimizer(UNIT_SPACE, "random", budget=3), 1, None, 2)
    assert "budget of 3 trials" in search.stop_reason()
    search.record([replace(search.trials[0], state=State.IGNORED)])
    assert search.stop_reason() is None


def test_excluded_trials_count_against_the_budget():
    search = tell_values(Optimizer(UNIT_SPACE, "random", budget=3), 1, None, 2)
    search.record([replace(search.trials[0], state=State.EXCLUDED)])
    assert "budget of 3 trials" in search.stop_reason()
    assert search.best.value == 2


def test_time_budget_stops_the_search():
    search = Optimizer(UNIT_SPACE, "random", seconds=60)
    assert search.stop_reason(59) is None
    assert "60 seconds" in search.stop_reason(60)
    assert Optimizer(UNIT_SPACE, "random", seconds=0.01).optimize(lambda trial: 1).value == 1


@pytest.mark.parametrize(("direction", "shortfall"), [("minimize", 0.1), ("maximize", -0.1)])
def test_only_a_feasible_trial_reaches_the_target(direction, shortfall):
    search = Optimizer(UNIT_SPACE, "random", direction, stop={"target": 0})
    search.tell(search.ask(), shortfall, constraints=[0])
    search.tell(search.ask(), -shortfall, constraints=[1])
    assert search.stop_reason() is None
    search.tell(search.ask(), 0, constraints=[0])
    assert "target of 0" in search.stop_reason()


def test_patience_counts_from_the_last_strict_improvement():
    search = tell_values(Optimizer(UNIT_SPACE, "random", stop={"patience": 3}), 5, 6, 6, 4, 4, None)
    search.ask()
    assert search.stop_reason() is None
    assert "last 3 trials" in tell_values(search, 4).stop_reason()


def test_patience_stops_a_search_with_only_failures():
    search = Optimizer(UNIT_SPACE, "random", budget=9, stop={"patience": 3, "noise": True})
    assert search.optimize(lambda trial: None) is None
    assert len(search.trials) == 3


@pytest.mark.parametrize("state", [State.FAILED, State.DISCARDED, State.IGNORED])
def test_retry_counts_if_the_first_run_did_not_complete(state):
    search = Optimizer(UNIT_SPACE, "random", stop={"target": 0})
    first_run = search.add({"x": 0.5}, 1.0)
    search.add({"x": 0.5}, 0.0)
    assert ([trial.number for trial in search.pareto_front], search.stop_reason()) == ([0], None)
    search.record([replace(first_run, state=state)])
    assert [trial.number for trial in search.pareto_front] == [search.best.number] == [1]
    assert "target of 0" in search.stop_reason()


def test_new_pareto_point_resets_patience():
    search = tell_values(
        Optimizer(UNIT_SPACE, "random", ["minimize"] * 2, stop={"patience": 2}),
        (1, 9),
        (2, 8),
        (3, 7),
        (4, 8),
    )
    assert search.stop_reason() is None
    assert tell_values(search, (3, 7)).stop_reason()


def test_noise_rule_stops_when_regret_is_below_the_noise():
    def run_search(noise):
        search = Optimizer(SQUARE_SPACE, budget=45, seed=0, stop={"noise": True})
        search.optimize(
            lambda trial: search.tell(
                trial, abs(trial.params["x"] - 0.3) + trial.params["y"] ** 2, noise=noise
            )
        )
        return search

    noisy_search, exact_search = run_search(0.15), run_search(1e-7)
    assert "noise" in noisy_search.stop_reason()
    assert len(noisy_search.trials) >= 20
    assert noisy_search.best.value < 0.15
    assert "budget" in exact_search.stop_reason()


@pytest.mark.parametrize(
    ("space", "settings"),
    [
        (UNIT_SPACE, {"budget": 20}),
        (UNIT_SPACE, {"stop": {"patience": 6}}),
        (Space({"x": {"type": "float", "low": 0, "high": 1, "step": 0.1}}), {"budget": 99}),
    ],
)
def test_finalists_are_rerun_for_every_stop_reason(space, settings):
    search = Optimizer(space, "random", seed=0, reruns=True, **settings)
    search.optimize(lambda trial: 2 - trial.params["x"] if trial.replicate else trial.params["x"])
    sorted_xs = sorted(trial.params["x"] for trial in search.trials if not trial.replicate)
    assert Counter(trial.params["x"] for trial in search.trials[-6:]) == dict.fromkeys(sorted_xs[:3], 2)
    assert len({(trial.key, trial.replicate) for trial in search.trials}) == len(search.trials)
    assert search.best.params == {"x": sorted_xs[2]}
    assert search.best.value == pytest.approx((4 - sorted_xs[2]) / 3)
    assert "mean score, over 3 runs" in recommend_trial(search.history.get_eligible_trials(), 1).rule


def test_reruns_fit_into_a_time_budget():
    search, elapsed_seconds = Optimizer(UNIT_SPACE, "random", seconds=100, reruns=True, seed=0), 0
    while not search.stop_reason(elapsed_seconds):
        trial = search.propose(elapsed_seconds)
        search.record([replace(trial, state=State.COMPLETE, values=(trial.params["x"],), seconds=2)])
        elapsed_seconds += 2
    assert [trial.replicate for trial in search.trials[-7:]] == [0, 1, 1, 1, 2, 2, 2]
    assert 90 <= elapsed_seconds <= 100


def test_reruns_improve_the_recommendation_under_noise():
    def measure_true_cost(seed, reruns):
        rng = np.random.default_rng(seed)
        search = Optimizer(UNIT_SPACE, "random", budget=40, seed=seed, reruns=reruns)
        return search.optimize(lambda trial: trial.params["x"] + rng.normal(0, 0.4)).params["x"]

    mean_cost_with_reruns = np.mean(
        [measure_true_cost(seed, {"finalists": 5, "repeats": 4}) for seed in range(150)]
    )
    assert mean_cost_with_reruns < 0.88 * np.mean([measure_true_cost(seed, None) for seed in range(150)])
