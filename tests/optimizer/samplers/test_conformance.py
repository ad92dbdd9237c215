"""Conformance tests that every search method and Bayesian optimization component must pass."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest

from optimizer import InputError, Optimizer, Space, SpaceExhausted, State, Trial
from optimizer.bayesian.surrogates import bnn
from optimizer.catalog.components import ACQUISITIONS, MAXIMIZERS, SURROGATES
from optimizer.catalog.methods import METHODS
from optimizer.search import NON_ADAPTIVE_METHODS
from tests.support.seeds import median_over_seeds

UNIT_SPEC = {"type": "float", "low": 0, "high": 1}
MIXED_SPEC = {
    "model": {"type": "categorical", "choices": ["svm", "mlp", None]},
    "C": {"type": "float", "low": 0.01, "high": 1000, "log": True, "when": {"model": ["svm"]}},
    "layers": {"type": "int", "low": 1, "high": 4, "default": 2, "when": {"model": ["mlp"]}},
    "units": {"type": "int", "low": 16, "high": 512, "step": 16, "when": {"layers": {"min": 2}}},
    "norm": {"type": "categorical", "choices": [True, False], "when": {"layers": [3, 4]}},
    "batch": {"type": "ordinal", "choices": [32, 64, 128]},
    "dropout": {"type": "float", "low": 0, "high": 0.5, "step": 0.1},
    "shift": {"type": "float", "low": -0.7, "high": 2.3},
}
CONSTRAINTS = [
    {"forbid": {"model": ["svm"], "batch": [128]}},
    {"product": {"layers": 1, "units": 1}, "max": 1024},
]
EXPECTED_TYPES = {
    "C": float,
    "layers": int,
    "units": int,
    "norm": bool,
    "batch": int,
    "dropout": float,
    "shift": float,
}

for_each_method = pytest.mark.parametrize("method", METHODS)
for_each_adaptive_method = pytest.mark.parametrize(
    "method", [name for name in METHODS if name not in NON_ADAPTIVE_METHODS]
)


@pytest.fixture(autouse=True)
def short_bnn_chains(monkeypatch):
    """Shorten the BNN's sampling chains, since conformance does not depend on their length."""
    monkeypatch.setattr(bnn, "BURN_IN_STEPS", 30)
    monkeypatch.setattr(bnn, "STEP_COUNT", 40)


def compute_mixed_cost(params):
    branch_cost = abs(math.log10(params["C"])) if "C" in params else abs(params.get("units", 300) - 128) / 200
    return branch_cost + (params["shift"] - 1.7) ** 2 + params["dropout"]


def run_trials(search, objective, trial_count):
    for _ in range(trial_count):
        trial = search.ask()
        search.tell(trial, objective(trial.params))
    return search


def assert_valid_and_distinct(search):
    for trial in search.trials:
        assert search.space.check(trial.params) == trial.params
        assert all(
            type(value) is EXPECTED_TYPES.get(name, type(value)) for name, value in trial.params.items()
        )
    # Configurations that differ only by rounding error count as duplicates.
    points = np.nan_to_num(search.history.points, nan=-1).round(12)
    assert len(np.unique(points, axis=0)) == len(points)


def round_trip_json(trial):
    """Return `trial` after a round trip of its `params` and `memo` through JSON."""
    params, memo = json.loads(json.dumps([trial.params, trial.memo], allow_nan=False, sort_keys=True))
    return replace(trial, params=params, memo=memo)


@for_each_method
def test_suggestions_are_valid_and_resume_exactly(method):
    def create_search():
        return Optimizer(Space(MIXED_SPEC, CONSTRAINTS), method, budget=30, seed=1)

    uninterrupted = run_trials(create_search(), compute_mixed_cost, 30)
    assert_valid_and_distinct(uninterrupted)
    for trial_count in (0, 3, 12, 20, 29):
        resumed = create_search()
        resumed.record(map(round_trip_json, uninterrupted.trials[:trial_count]))
        assert resumed.propose().params == uninterrupted.trials[trial_count].params


@for_each_method
def test_maximizing_mirrors_minimizing(method):
    minimizing = run_trials(Optimizer(Space(MIXED_SPEC), method, "minimize", seed=2), compute_mixed_cost, 14)
    maximizing = run_trials(
        Optimizer(Space(MIXED_SPEC), method, "maximize", seed=2),
        lambda params: -compute_mixed_cost(params),
        14,
    )
    assert [trial.params for trial in maximizing.trials] == [trial.params for trial in minimizing.trials]
    assert maximizing.best.value == -minimizing.best.value


@for_each_method
def test_different_seeds_give_different_trials(method):
    search, other_search = (
        run_trials(Optimizer(Space(MIXED_SPEC), method, seed=seed), compute_mixed_cost, 4) for seed in (0, 1)
    )
    assert [trial.params for trial in search.trials] != [trial.params for trial in other_search.trials]


@for_each_method
def test_finite_space_is_exhausted_without_duplicates(method):
    spec = {
        "kind": {"type": "categorical", "choices": ["a", "b"]},
        "n": {"type": "int", "low": 1, "high": 7, "log": True},
        "rate": {"type": "float", "low": 0.1, "high": 0.3, "step": 0.1, "when": {"kind": ["b"]}},
    }
    search = Optimizer(Space(spec, [{"forbid": {"kind": ["b"], "n": {"min": 5}}}]), method, budget=10, seed=0)
    run_trials(search, lambda params: params["n"] + params.get("rate", 0), 7 + 4 * 3)
    assert_valid_and_distinct(search)
    with pytest.raises(SpaceExhausted):
        search.ask()


@for_each_method
def test_running_trials_are_distinct_and_can_finish_in_any_order(method):
    search = Optimizer(Space(MIXED_SPEC, CONSTRAINTS), method, seed=3)
    for batch_size in (12, 6, 4):
        for trial in reversed([search.ask() for _ in range(batch_size)]):
            search.tell(trial, compute_mixed_cost(trial.params))
    assert_valid_and_distinct(search)


@for_each_method
@pytest.mark.parametrize(
    "values",
    [[None], [0.0], [1.0, None, None, math.inf], [1e300, -1e300, 1e-300, 0.0]],
    ids=["failed", "constant", "mostly failed", "extreme"],
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_handles_failed_constant_and_extreme_scores(method, values):
    search = Optimizer(Space(MIXED_SPEC, CONSTRAINTS), method, seed=4)
    assert_valid_and_distinct(run_trials(search, lambda _: values[len(search.trials) % len(values)], 13))


@for_each_method
def test_discarded_and_ignored_trials_are_never_repeated_or_best(method):
    search = Optimizer(Space(MIXED_SPEC), method, seed=5, max_steps=9, discarding="none")
    for number in range(18):
        trial = search.ask()
        cost = compute_mixed_cost(trial.params)
        outcomes = [
            {"state": State.COMPLETE, "values": (cost,), "curve": ((1, cost + 1), (9, cost))},
            {"state": State.DISCARDED, "values": (-5.0,), "curve": ((1, -5.0),)},
            {"state": State.IGNORED, "values": (-9.0,)},
        ]
        search.record([replace(trial, **outcomes[number % 3])])
    assert_valid_and_distinct(search)
    assert search.best.state == State.COMPLETE


@for_each_method
@pytest.mark.parametrize(
    "parameter_spec",
    [
        UNIT_SPEC,
        {"type": "int", "low": 1, "high": 40},
        {"type": "categorical", "choices": list("abcdefghijklmnop")},
    ],
    ids=["float", "int", "categorical"],
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_supports_a_single_parameter(method, parameter_spec):
    search = Optimizer(Space({"x": parameter_spec}), method, seed=6)
    assert_valid_and_distinct(run_trials(search, lambda params: search.space.encode([params])[0, 0], 13))


@for_each_method
def test_constant_space_has_one_trial(method):
    spec = {
        "x": {"type": "float", "low": 2.5, "high": 2.5},
        "kind": {"type": "categorical", "choices": ["a"]},
    }
    search = run_trials(Optimizer(Space(spec), method, seed=0), lambda _: 1.0, 1)
    assert search.best.params == {"x": 2.5, "kind": "a"}
    with pytest.raises(SpaceExhausted):
        search.ask()


@for_each_method
def test_search_continues_in_a_changed_space(method):
    old_search = run_trials(Optimizer(Space(MIXED_SPEC), method, seed=7), compute_mixed_cost, 13)
    changed_spec = MIXED_SPEC | {"shift": {"type": "float", "low": 0, "high": 5}, "extra": UNIT_SPEC}
    new_search = Optimizer(Space(changed_spec), method, seed=7)
    new_search.record(map(round_trip_json, old_search.trials))
    for trial in run_trials(new_search, compute_mixed_cost, 2).trials[13:]:
        assert new_search.space.check(trial.params) == trial.params


@for_each_method
def test_suggests_from_a_long_history(method):
    space, rng = Space(MIXED_SPEC), np.random.default_rng(0)
    configurations = map(space.decode, space.sample(rng, 1_200))
    search = Optimizer(space, method, seed=8)
    search.record(
        Trial(n, params, State.COMPLETE, (compute_mixed_cost(params),))
        for n, params in enumerate(configurations)
    )
    assert_valid_and_distinct(run_trials(search, compute_mixed_cost, 1))


def get_seed_count(method):
    """Return more seeds for the methods whose results vary most between seeds."""
    return {"cmaes": 21, "evolution": 21, "bnn": 9}.get(method, 3)


@for_each_adaptive_method
def test_adaptive_method_concentrates_near_the_optimum(method):
    """Random search puts 1 trial in 16 this close to the optimum and in its branch."""
    spec = {
        "kind": {"type": "categorical", "choices": ["a", "b"]},
        "x": UNIT_SPEC,
        "y": UNIT_SPEC | {"when": {"kind": ["b"]}},
    }

    def compute_cost(params):
        return (params["x"] - 0.8) ** 2 + ((params["y"] - 0.25) ** 2 if "y" in params else 0.3)

    def measure(seed):
        search = run_trials(Optimizer(Space(spec), method, budget=50, seed=seed), compute_cost, 50)
        return sum(trial.value < 0.04 for trial in search.trials[-20:]), search.best.value

    near_count, best_value = median_over_seeds(measure, get_seed_count(method))
    assert near_count >= 5  # four times as many as random search
    assert best_value < 0.005


@for_each_adaptive_method
def test_adaptive_method_approaches_the_feasible_pareto_front(method):
    """The front is y = 0, where only x <= 0.5 is feasible. 1 random trial in 8 is this close to it."""

    def measure(seed):
        search = Optimizer(
            Space({"x": UNIT_SPEC, "y": UNIT_SPEC}), method, ["minimize", "maximize"], seed=seed
        )
        for _ in range(40):
            x, y = (trial := search.ask()).params["x"], trial.params["y"]
            search.tell(trial, [x + y, x - y], constraints=[x - 0.5])
        assert_valid_and_distinct(search)
        return sum(trial.is_feasible and trial.params["y"] < 0.25 for trial in search.trials[-20:])

    assert median_over_seeds(measure, 15 if method in ("cmaes", "evolution") else 3) >= 7


COMPONENT_COMBINATIONS = (
    [(surrogate, acquisition, "local") for surrogate in SURROGATES for acquisition in ("ei", "thompson")]
    + [(surrogate, acquisition, "lbfgs") for surrogate in ("gp", "bnn") for acquisition in ACQUISITIONS]
    + [(surrogate, "lcb", maximizer) for surrogate in ("gp", "mondrian") for maximizer in MAXIMIZERS]
    + [("extra-trees", acquisition, "genetic") for acquisition in ACQUISITIONS]
)


@pytest.mark.parametrize(("surrogate", "acquisition", "maximizer"), dict.fromkeys(COMPONENT_COMBINATIONS))
def test_component_combination_works_or_raises_with_the_reason(surrogate, acquisition, maximizer):
    options = {"surrogate": surrogate, "acquisition": acquisition, "maximizer": maximizer}
    non_differentiable_name = (
        surrogate if surrogate not in ("gp", "bnn") else acquisition if acquisition == "thompson" else None
    )
    if non_differentiable_name and maximizer in ("gradient", "lbfgs"):
        with pytest.raises(
            InputError, match=f"{maximizer} requires gradients, but {non_differentiable_name} has none"
        ):
            Optimizer(Space(MIXED_SPEC), "gp", options=options)
        return
    search = Optimizer(Space(MIXED_SPEC, CONSTRAINTS), "gp", seed=9, options=options)
    for number in range(8):
        trial = search.ask()
        if number != 5:  # trial 5 stays running
            search.tell(
                trial,
                None if number == 2 else compute_mixed_cost(trial.params),
                seconds=trial.params["batch"],
            )
    assert_valid_and_distinct(search)


@pytest.mark.parametrize("maximizer", MAXIMIZERS)
def test_maximizer_supports_a_purely_categorical_space(maximizer):
    spec = {name: {"type": "categorical", "choices": [1, 2, 3]} for name in "ab"}
    search = Optimizer(Space(spec), "gp", seed=0, options={"maximizer": maximizer})
    assert_valid_and_distinct(run_trials(search, lambda params: params["a"] * params["b"], 9))


@for_each_adaptive_method
def test_added_result_is_not_suggested_again_with_different_rounding(method):
    spec = {
        "n": {"type": "int", "low": 1, "high": 3},
        "x": {"type": "float", "low": 1e-3, "high": 7, "log": True},
    }
    search = Optimizer(Space(spec), method, seed=0)
    for number in range(1, 13):
        search.add({"n": number % 3 + 1, "x": number / 7}, float(number != 5))
    assert_valid_and_distinct(run_trials(search, lambda _: 1.0, 12))
