"""Tests that each maximizer finds a known maximum in a mixed, conditional and constrained space."""

import numpy as np
import pytest

from optimizer import Space
from optimizer.bayesian.maximizers.base import CandidatePool
from optimizer.bayesian.surrogates.encoding import PointEncoder
from optimizer.catalog.components import MAXIMIZERS
from tests.support.seeds import median_over_seeds

UNIT_SPEC = {"type": "float", "low": 0, "high": 1}
SPEC = {
    "kind": {"type": "categorical", "choices": ["a", "b", "c"]},
    "n": {"type": "int", "low": 1, "high": 10},
    "x": UNIT_SPEC,
    "y": UNIT_SPEC,
    "z": UNIT_SPEC | {"when": {"kind": ["c"]}},
}
OPTIMUM = {"kind": "c", "n": 8, "x": 0.83, "y": 0.0, "z": 0.21}


class QuadraticAcquisition:
    def __init__(self, optimum):
        self.optimum = optimum

    def evaluate(self, features):
        return -((features - self.optimum) ** 2).sum(axis=1)

    def compute_gradients(self, features):
        return -2 * (features - self.optimum)


def find_maximum(name, seed, constraints=(), radius=1.0):
    space = Space(SPEC, constraints)
    encoder = PointEncoder(space)
    start_points = space.encode([{"kind": "a", "n": 3, "x": 0.3, "y": 0.3}])
    acquisition = QuadraticAcquisition(encoder.encode_points(space.encode([OPTIMUM])))
    pool = CandidatePool(encoder, acquisition, start_points, radius)
    MAXIMIZERS.create_instance(name).maximize(pool, np.random.default_rng(seed))
    return space.decode(pool.get_best_points(1)[0])


@pytest.mark.parametrize("name", [name for name in MAXIMIZERS if name != "random"])
def test_finds_the_maximum(name):
    def measure_error(seed):
        params = find_maximum(name, seed)
        return (
            max(abs(params[key] - OPTIMUM[key]) for key in "nxyz")
            if params["kind"] == OPTIMUM["kind"]
            else 1.0
        )

    tolerance = {"lbfgs": 1e-4, "local": 0.04}.get(name, 0.02)
    assert median_over_seeds(measure_error, 51) < tolerance


@pytest.mark.parametrize("name", MAXIMIZERS)
@pytest.mark.parametrize("limit", [{"radius": 0.3}, {"constraints": [{"sum": {"x": 1}, "max": 0.6}]}])
def test_approaches_but_respects_the_radius_or_constraint(name, limit):
    def measure_x(seed):
        params = find_maximum(name, seed, **limit)
        assert params["x"] <= 0.6 + 1e-9
        return params["x"] if params["kind"] == "c" else 0.0

    assert median_over_seeds(measure_x, 51 if name == "lbfgs" else 7) > 0.45  # the start is at 0.3
