"""Tests of the success probability of random search."""

import numpy as np
import pytest

from optimizer.samplers.uniform import chance_of_top


def test_chance_of_top_matches_a_simulation():
    best_quantiles = np.random.default_rng(0).random((20_000, 60)).min(axis=1)
    for top_fraction in (0.01, 0.05):
        assert chance_of_top(top_fraction, 60) == pytest.approx(
            np.mean(best_quantiles < top_fraction), abs=0.01
        )
