"""Tests of the Sobol sequence, which also orders the points of a grid."""

import numpy as np
import pytest

from optimizer import Optimizer, Space

UNIT_SPEC = {"type": "float", "low": 0, "high": 1}


def ask_points(search, count):
    return [tuple(search.ask().params.values()) for _ in range(count)]


@pytest.mark.parametrize("method", ["grid", "sobol"])
def test_added_results_do_not_skip_points_of_the_sequence(method):
    reference_search, search = (
        Optimizer(Space({"a": UNIT_SPEC, "b": UNIT_SPEC}), method, seed=0) for _ in range(2)
    )
    points = ask_points(reference_search, 6)
    search.add({"a": 0.123, "b": 0.456}, 1.0)
    search.add(reference_search.trials[2].params, 1.0)
    assert ask_points(search, 5) == points[:2] + points[3:]


def test_sobol_fills_every_cell_once():
    points = np.array(ask_points(Optimizer(Space({"a": UNIT_SPEC, "b": UNIT_SPEC}), "sobol", seed=3), 64))
    for grid_shape in ((8, 8), (64, 1), (2, 32)):
        assert len(np.unique(np.floor(points * grid_shape), axis=0)) == 64
