"""Tests of the tree-structured Parzen estimator."""

import numpy as np
import pytest

from optimizer import Optimizer, Space
from optimizer.bayesian.surrogates.encoding import PointEncoder
from optimizer.samplers.tpe import ParzenEstimator

UNIT_SPEC = {"type": "float", "low": 0, "high": 1}


def create_cube_space(dimension_count):
    return Space({f"x{n}": UNIT_SPEC for n in range(dimension_count)})


def test_parzen_density_matches_its_samples_in_a_conditional_space():
    categorical_spec = {"type": "categorical", "choices": ["a", "b", "c"]}
    space = Space({"kind": categorical_spec, "x": UNIT_SPEC, "y": UNIT_SPEC | {"when": {"kind": ["b"]}}})
    rng = np.random.default_rng(0)
    centers = space.encode([{"kind": "a", "x": 0.05}, {"kind": "b", "x": 0.7, "y": 0.9}])
    estimator = ParzenEstimator(PointEncoder(space), centers, np.array([1.0, 3.0]), np.array([0.2, 0.3]))
    uniform_points, samples = (
        space.sample(rng, 100_000),
        space.project_points(estimator.sample_points(rng, 100_000)),
    )
    density = np.exp(estimator.compute_log_density(uniform_points))
    assert density.mean() == pytest.approx(1, abs=0.02)
    np.testing.assert_allclose(
        density @ np.nan_to_num(uniform_points) / density.sum(),
        np.nan_to_num(samples).mean(axis=0),
        atol=0.01,
    )


def test_tpe_models_an_interaction():
    """The good trials lie in two opposite corners, so both marginal distributions are uninformative."""
    search, rng = Optimizer(create_cube_space(2), "tpe", seed=0), np.random.default_rng(0)
    for x0, x1 in rng.random((150, 2)):
        search.add({"x0": x0, "x1": x1}, -(x0 - 0.5) * (x1 - 0.5))
    suggestions = [search.ask().params for _ in range(12)]
    assert all((params["x0"] - 0.5) * (params["x1"] - 0.5) > 0 for params in suggestions)
