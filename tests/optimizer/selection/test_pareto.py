"""Tests of the Pareto front and the hypervolume against brute force."""

import itertools

import numpy as np
import pytest

from optimizer.selection import pareto


@pytest.mark.parametrize("objective_count", [1, 2, 3])
def test_front_contains_exactly_the_non_dominated_rows(objective_count):
    rng = np.random.default_rng(0)
    for row_count in range(40):
        costs = rng.integers(0, 5, (row_count, objective_count)).astype(float)
        expected = [
            row
            for row, point in enumerate(costs)
            if not ((costs <= point).all(axis=1) & (costs < point).any(axis=1)).any()
        ]
        expected.sort(key=lambda row: costs[row].tolist())
        assert pareto.find_pareto_front(costs).tolist() == expected


@pytest.mark.parametrize("objective_count", [1, 2, 3, 4])
def test_front_and_hypervolume_match_brute_force(objective_count):
    rng = np.random.default_rng(objective_count)
    cells = np.array(list(itertools.product(range(5), repeat=objective_count)))
    for _ in range(20):
        costs = rng.integers(0, 7, (12, objective_count)).astype(float)
        is_dominated = ((costs[:, None] <= costs).all(axis=2) & (costs[:, None] < costs).any(axis=2)).any(
            axis=0
        )
        assert sorted(pareto.find_pareto_front(costs)) == list(np.flatnonzero(~is_dominated))
        covered_cell_count = (costs[:, None] <= cells).all(axis=2).any(axis=0).sum()
        assert pareto.compute_hypervolume(costs, np.full(objective_count, 5.0)) == covered_cell_count
