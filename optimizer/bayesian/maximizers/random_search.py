"""Acquisition maximization by random search."""

import numpy as np

from optimizer.bayesian.maximizers.base import AcquisitionMaximizer, CandidatePool
from optimizer.bayesian.maximizers.local_search import mutate_points

CANDIDATE_COUNT = 2_000


def evaluate_initial_candidates(pool: CandidatePool, rng: np.random.Generator) -> None:
    """Initialize `pool` with uniform points and mutations of its start points, drawn with `rng`."""
    neighbors = mutate_points(pool, pool.start_points, 200, 0.2, rng)
    pool.evaluate_points(np.vstack([pool.sample_uniform(rng, 200), neighbors]))


class RandomSearchMaximizer(AcquisitionMaximizer):
    """The `random` maximizer, which evaluates `CANDIDATE_COUNT` uniform points."""

    def maximize(self, pool: CandidatePool, rng: np.random.Generator) -> None:
        pool.evaluate_points(pool.sample_uniform(rng, CANDIDATE_COUNT))
