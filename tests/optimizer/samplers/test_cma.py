"""Tests of the CMA-ES search method."""

import json

import numpy as np

from optimizer import Optimizer, Space

UNIT_SPEC = {"type": "float", "low": 0, "high": 1}


def create_cube_space(dimension_count):
    return Space({f"x{n}": UNIT_SPEC for n in range(dimension_count)})


def test_cmaes_converges_with_delayed_results():
    search = Optimizer(create_cube_space(3), "cmaes", seed=0)
    running_trials = [search.ask() for _ in range(7)]
    for _ in range(400):
        running_trials.append(search.ask())
        trial = running_trials.pop(0)
        search.tell(trial, sum((value - 0.8) ** 2 for value in trial.params.values()))
    assert search.best.value < 1e-5


def test_cmaes_restarts_with_a_larger_population_when_it_stalls():
    search = Optimizer(create_cube_space(1), "cmaes", seed=0)
    for _ in range(130):
        search.tell(search.ask(), 1.0)
    generation_sizes = np.diff([trial.number for trial in search.trials if trial.memo])
    assert (generation_sizes[0], generation_sizes[-1]) == (4, 8)


def test_cmaes_memo_size_is_linear_in_high_dimensions():
    search = Optimizer(create_cube_space(300), "cmaes", seed=0, options={"population": 4})
    for _ in range(9):
        trial = search.ask()
        search.tell(trial, sum(trial.params.values()))
    assert 300 < len(json.dumps(trial.memo)) < 300 * 100
