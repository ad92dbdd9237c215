"""Tests of grid search."""

import itertools
from collections import Counter

import numpy as np
import pytest

from optimizer import Optimizer, Space, SpaceExhausted

UNIT_SPEC = {"type": "float", "low": 0, "high": 1}
CONDITIONAL_SPEC = {
    "model": {"type": "categorical", "choices": ["linear", "svm"]},
    "C": {"type": "float", "low": 0.01, "high": 100, "log": True},
    "gamma": UNIT_SPEC | {"when": {"model": ["svm"]}},
}


def ask_points(search, count):
    return [tuple(search.ask().params.values()) for _ in range(count)]


def exhaust_grid(spec, resolution, constraints=()):
    search = Optimizer(Space(spec, constraints), "grid", seed=0, options={"resolution": resolution})
    with pytest.raises(SpaceExhausted, match="on the grid"):
        ask_points(search, 1_000)
    return [tuple(trial.params.values()) for trial in search.trials]


@pytest.mark.parametrize(
    ("spec", "resolution", "expected_values"),
    [
        (UNIT_SPEC, 11, [n / 10 for n in range(11)]),
        ({"type": "float", "low": -0.3, "high": 0.6}, 4, [-0.3, 0.0, 0.3, 0.6]),
        ({"type": "float", "low": 1e-5, "high": 0.1, "log": True}, 5, [1e-5, 1e-4, 1e-3, 1e-2, 0.1]),
        ({"type": "int", "low": 16, "high": 256, "log": True}, 5, [16, 32, 64, 128, 256]),
        ({"type": "int", "low": 0, "high": 105, "step": 10}, 3, [0, 50, 100]),
        ({"type": "int", "low": 1, "high": 3}, 5, [1, 2, 3]),
        ({"type": "ordinal", "choices": [1, 2, 4, 8]}, 2, [1, 2, 4, 8]),
    ],
)
def test_values_are_evenly_spaced_exact_decimals(spec, resolution, expected_values):
    assert repr(sorted(value for (value,) in exhaust_grid({"x": spec}, resolution))) == repr(expected_values)


def test_conditional_parameter_expands_only_its_branch():
    c_values = [0.01, 1.0, 100.0]
    expected = [*itertools.product(["linear"], c_values), *itertools.product(["svm"], c_values, [0, 0.5, 1])]
    assert sorted(exhaust_grid(CONDITIONAL_SPEC, 3)) == expected


@pytest.mark.parametrize("condition", [[7], {"min": 6, "max": 8}])
def test_grid_includes_a_value_for_each_condition(condition):
    spec = {"n": {"type": "int", "low": 1, "high": 50}, "x": UNIT_SPEC | {"when": {"n": condition}}}
    assert sorted(exhaust_grid(spec, 2)) == [(1,), (7, 0.0), (7, 1.0), (50,)]


def test_constraints_prune_the_grid():
    points = exhaust_grid({"a": UNIT_SPEC, "b": UNIT_SPEC}, 3, [{"sum": {"a": 1, "b": 1}, "max": 1}])
    assert sorted(points) == [(0, 0), (0, 0.5), (0, 1), (0.5, 0), (0.5, 0.5), (1, 0)]


@pytest.mark.parametrize(("budget", "shape"), [(4, (2, 2)), (25, (5, 5)), (29, (5, 5)), (30, (6, 5))])
def test_uses_the_finest_grid_within_the_budget_and_then_refines_it(budget, shape):
    search = Optimizer(Space({"a": UNIT_SPEC, "b": UNIT_SPEC}), "grid", budget=budget, seed=0)
    for resolutions in (shape, [2 * n - 1 for n in shape]):
        ask_points(search, np.prod(resolutions) - len(search.trials))
        expected = itertools.product(*(np.linspace(0, 1, n) for n in resolutions))
        np.testing.assert_allclose(sorted(search.history.points.tolist()), list(expected), atol=1e-9)


def test_resolution_accounts_for_conditional_branches():
    points = ask_points(Optimizer(Space(CONDITIONAL_SPEC), "grid", budget=30, seed=0), 30)
    assert sorted(points) == sorted(exhaust_grid(CONDITIONAL_SPEC, 5))


@pytest.mark.parametrize("parameter_count", [4, 60])
def test_partial_grid_covers_each_parameter_evenly(parameter_count):
    space = Space({f"x{n}": UNIT_SPEC for n in range(parameter_count)})
    points = ask_points(Optimizer(space, "grid", seed=0, options={"resolution": 4}), 8)
    assert all(list(Counter(column).values()) == [2] * 4 for column in zip(*points, strict=True))
