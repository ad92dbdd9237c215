"""Tests of the configurable Bayesian optimization sampler."""

import numpy as np

from optimizer import Optimizer, Space
from tests.support.seeds import median_over_seeds

UNIT_SPEC = {"type": "float", "low": 0, "high": 1}


def test_improvement_per_second_prefers_fast_trials():
    def measure(seed):
        space = Space({"x": UNIT_SPEC, "slow": UNIT_SPEC})
        search = Optimizer(space, "gp", seed=seed, options={"acquisition": "ei-per-second"})
        for _ in range(20):
            trial = search.ask()
            search.tell(trial, (trial.params["x"] - 0.3) ** 2, seconds=100 ** trial.params["slow"])
        return np.mean([trial.params["slow"] for trial in search.trials[5:]])

    assert median_over_seeds(measure, 9) < 0.3
