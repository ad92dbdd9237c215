"""Tests of search spaces: properties of randomly generated ones, and numerical edge cases."""

import itertools
import json
from decimal import Decimal

import numpy as np
import pytest

from optimizer import InputError, Space
from optimizer.space import compute_configuration_key

SEEDS = range(40)


def generate_parameter(rng, finite):
    """Return a random parameter spec and some of its values, or all of them if it is discrete."""
    kind = rng.choice(["categorical", "ordinal", "int", "stepped"] + ["float"] * (not finite))
    count, log = int(rng.integers(1, 5)), bool(rng.random() < 0.4)
    if kind in ("categorical", "ordinal"):
        all_choices = ["a", None, True, 1, 0.5, "1", False, 0] if kind == "categorical" else [1, 2.5, 8, 64]
        choices = [all_choices[index] for index in sorted(rng.permutation(len(all_choices))[:count])]
        return {"type": str(kind), "choices": choices}, choices
    step = int(rng.integers(1, 4)) if kind == "int" else Decimal(str(rng.choice([0.1, 0.05, 0.3, 1e-6])))
    low = step * int(rng.integers(1 if log else -3, 4))
    value_type = int if kind == "int" else float
    values = [value_type(low + index * step) for index in range(count)]
    spec = {"type": value_type.__name__, "low": values[0], "high": values[-1], "log": log}
    return (spec if kind == "float" else spec | {"step": value_type(step)}), values


def generate_space(seed, finite=False):
    rng, spec, values = np.random.default_rng(seed), {}, {}
    for name in "abcde":
        spec[name], values[name] = generate_parameter(rng, finite)
        for parent in (parent for parent in values if parent < name and rng.random() < 0.3):
            value = values[parent][rng.integers(len(values[parent]))]
            is_value_list = spec[parent]["type"] == "categorical" or rng.random() < 0.5
            condition = [value] if is_value_list else {str(rng.choice(["min", "max"])): value}
            spec[name].setdefault("when", {})[parent] = condition
    return {name: spec[name] for name in map(str, rng.permutation(list(spec)))}, values


def satisfies_condition(condition, value):
    if isinstance(condition, dict):
        return condition.get("min", value) <= value <= condition.get("max", value)
    return any(
        choice == value and isinstance(choice, bool) == isinstance(value, bool) for choice in condition
    )


def select_active_params(spec, params):
    active = {}
    for name in sorted(params):  # alphabetical order is topological
        if all(
            parent in active and satisfies_condition(condition, active[parent])
            for parent, condition in spec[name].get("when", {}).items()
        ):
            active[name] = params[name]
    return active


def decode_points(space, points):
    return [space.decode(point) for point in points]


@pytest.mark.parametrize("seed", SEEDS)
def test_samples_are_valid_and_round_trip(seed):
    spec, _ = generate_space(seed)
    space = Space.from_dict(json.loads(json.dumps(Space(spec).to_dict())))
    points = np.vstack(
        [space.sample(np.random.default_rng(seed), 15), space.project_points(np.tile([[-1.0], [2.0]], 5))]
    )
    samples = json.loads(json.dumps(decode_points(space, points)))
    assert [space.check(params) for params in samples] == samples
    np.testing.assert_allclose(space.encode(samples), points, atol=1e-9)
    np.testing.assert_allclose(space.project_points(points), points, atol=1e-9)
    assert np.nanmin(points) >= -1e-12 and np.nanmax(points) <= 1 + 1e-12
    for params in samples:
        assert select_active_params(spec, dict.fromkeys(spec, 0) | params).keys() == params.keys()


@pytest.mark.parametrize("seed", SEEDS)
def test_enumeration_matches_brute_force(seed):
    spec, values = generate_space(seed, finite=True)
    combinations = (
        dict(zip(values, combination, strict=True)) for combination in itertools.product(*values.values())
    )
    expected = {compute_configuration_key(select_active_params(spec, params)) for params in combinations}
    space = Space(spec)
    enumerated = decode_points(space, space.enumerate_points(10_000))
    assert sorted(map(compute_configuration_key, enumerated)) == sorted(expected)


def test_enumeration_returns_none_for_a_continuous_or_large_space():
    assert Space({"x": {"type": "float", "low": 0, "high": 1}}).enumerate_points(1_000) is None
    space = Space({name: {"type": "int", "low": 1, "high": 10} for name in "ab"})
    assert len(space.enumerate_points(100)) == 100
    assert space.enumerate_points(99) is None


@pytest.mark.parametrize(("low", "high"), [(1, 2), (1, 10), (2, 64), (100, 110)])
def test_log_integer_reaches_every_value_and_favors_low_ones(low, high):
    space = Space({"n": {"type": "int", "low": low, "high": high, "log": True}})
    values, counts = np.unique(space.unnormalize(np.linspace(0, 1, 50_000)[:, None]), return_counts=True)
    assert values.tolist() == list(range(low, high + 1))
    assert counts[0] > counts[-1] > 0.9 * counts[-2] * (high - 1) / high


def test_stepped_values_are_exact_decimals_within_the_bounds():
    space = Space({"x": {"type": "float", "low": 0, "high": 0.75, "step": 0.1}})
    values = [params["x"] for params in decode_points(space, space.enumerate_points(20))]
    assert values == [n / 10 for n in range(8)]


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize(("low", "high"), [(1e-5, 0.1), (0.1, 0.99), (0.3, 0.9), (1 / 3, np.pi)])
def test_unit_interval_ends_decode_to_the_bounds(low, high, log):
    space = Space({"x": {"type": "float", "low": low, "high": high, "log": log}})
    bounds = [params["x"] for params in decode_points(space, np.array([[0.0], [1.0]]))]
    assert low <= bounds[0] == pytest.approx(low, rel=1e-12)
    assert high >= bounds[1] == pytest.approx(high, rel=1e-12)


def test_default_params_uses_exact_defaults_or_the_midpoint():
    space = Space(
        {
            "rate": {"type": "float", "low": 1e-5, "high": 1, "log": True, "default": 1 / 3},
            "C": {"type": "float", "low": 0.01, "high": 100, "log": True},
            "model": {"type": "categorical", "choices": ["svm", "mlp"], "default": "svm"},
            "layers": {"type": "int", "low": 1, "high": 4, "default": 2, "when": {"model": ["mlp"]}},
        }
    )
    assert space.default_params() == {"rate": 1 / 3, "C": 1.0, "model": "svm"}


INTEGER_SPEC = {"type": "int", "low": 1, "high": 6}
STEPPED_SPEC = {"type": "float", "step": 0.1, "high": 0.7}


@pytest.mark.parametrize(
    ("spec", "constraint", "is_allowed"),
    [
        ({"a": INTEGER_SPEC, "b": INTEGER_SPEC}, {"sum": {"a": 1, "b": -1}, "max": 0}, lambda a, b: a <= b),
        (
            {"a": INTEGER_SPEC, "b": INTEGER_SPEC},
            {"sum": {"a": 2, "b": 1}, "min": 5, "max": 9},
            lambda a, b: 5 <= 2 * a + b <= 9,
        ),
        (
            {"a": INTEGER_SPEC, "b": INTEGER_SPEC},
            {"product": {"a": 2, "b": -1}, "max": 3},
            lambda a, b: a * a <= 3 * b,
        ),
        (
            {"a": INTEGER_SPEC, "b": INTEGER_SPEC},
            {"forbid": {"a": [1, 2], "b": {"min": 4}}},
            lambda a, b: a > 2 or b < 4,
        ),
        (
            {"a": {"type": "ordinal", "choices": [8, 32, 128]}, "b": INTEGER_SPEC},
            {"product": {"a": 1, "b": 1}, "max": 128},
            lambda a, b: a * b <= 128,
        ),
        (
            {"a": INTEGER_SPEC, "b": INTEGER_SPEC | {"when": {"a": {"max": 3}}}},
            {"sum": {"a": 1, "b": 1}, "max": 4},
            lambda a, b=None: b is None or a + b <= 4,
        ),
        (
            {"a": STEPPED_SPEC | {"low": 0}, "b": STEPPED_SPEC | {"low": 0.3}},
            {"sum": {"a": 1, "b": -1}, "max": 0},
            lambda a, b: a <= b,
        ),
        ({"a": STEPPED_SPEC | {"low": -0.3}}, {"forbid": {"a": [0]}}, lambda a: a != 0),
        (
            {"a": {"type": "int", "low": 10**12, "high": 10**12 + 3}},
            {"forbid": {"a": [10**12]}},
            lambda a: a > 10**12,
        ),
    ],
    ids=[
        "order",
        "band",
        "ratio",
        "forbid",
        "ordinal",
        "inactive",
        "equal tenths",
        "zero on a step",
        "huge integers",
    ],
)
def test_constraint_allows_exactly_the_expected_configurations(spec, constraint, is_allowed):
    unconstrained_space, space = Space(spec), Space(spec, [constraint])
    all_params = decode_points(unconstrained_space, unconstrained_space.enumerate_points(1_000))
    expected = [params for params in all_params if is_allowed(**params)]
    assert 0 < len(expected) < len(all_params)
    assert decode_points(space, space.enumerate_points(1_000)) == expected
    assert all(
        params in expected for params in decode_points(space, space.sample(np.random.default_rng(0), 40))
    )
    for params in all_params:
        if params not in expected:
            with pytest.raises(InputError, match="violates a constraint"):
                space.check(params)
        else:
            assert space.check(params) == params


def test_encode_maps_invalid_and_missing_values_to_nan():
    space = Space({"n": INTEGER_SPEC, "kind": {"type": "categorical", "choices": ["a", "b"]}})
    points = space.encode([{"n": 9, "kind": "b", "gone": 1}, {"kind": "c"}])
    np.testing.assert_array_equal(points, [[np.nan, 0.75], [np.nan, np.nan]])


def test_configuration_key_ignores_order_and_number_format_but_not_type():
    key = compute_configuration_key({"a": 1e16, "b": 2.0})
    assert key == compute_configuration_key({"b": 2, "a": 10**16})
    assert len({compute_configuration_key({"a": value}) for value in (1, True, "1", None, "null")}) == 5


def test_mutating_the_spec_does_not_change_the_space():
    spec = {"kind": {"type": "categorical", "choices": ["a"]}}
    space = Space(spec)
    spec["kind"]["choices"].append("b")
    space.to_dict()["kind"]["choices"].append("c")
    assert space.to_dict() == {"kind": {"type": "categorical", "choices": ["a"]}}


def test_numpy_scalars_become_python_scalars():
    space = Space({"n": {"type": "int", "low": np.int64(1), "high": np.int64(4)}})
    assert type(space.check({"n": np.float32(2)})["n"]) is int
    assert json.loads(json.dumps(space.to_dict())) == {"n": {"type": "int", "low": 1, "high": 4}}
