"""Acquisition maximization with CMA-ES."""

import numpy as np

from optimizer.bayesian.cma_distribution import CmaDistribution, sample_offspring
from optimizer.bayesian.maximizers.base import AcquisitionMaximizer, CandidatePool
from optimizer.bayesian.maximizers.random_search import evaluate_initial_candidates

POPULATION_SIZE = 48
GENERATION_COUNT = 16


class CmaMaximizer(AcquisitionMaximizer):
    """The `cmaes` maximizer, which starts from the best initial candidate."""

    def maximize(self, pool: CandidatePool, rng: np.random.Generator) -> None:
        columns = pool.encoder.ordered_columns
        evaluate_initial_candidates(pool, rng)
        box_width = float((pool.high - pool.low)[columns].max(initial=1e-6))
        distribution = CmaDistribution.from_mean(pool.get_best_points(1)[0, columns], box_width / 5)
        for _ in range(GENERATION_COUNT):
            elite_points = pool.get_best_points(POPULATION_SIZE // 4)
            points = sample_offspring(distribution, pool.encoder, elite_points, POPULATION_SIZE, rng)
            points = np.clip(points, pool.low, pool.high)
            ranked_points = points[np.argsort(-pool.evaluate_points(points), kind="stable")]
            distribution = distribution.compute_next_generation(ranked_points[:, columns])
