"""Multi-start, gradient-based acquisition maximization.

Only ordered parameters are optimized; each start point keeps its categories. All iterates are recorded as
candidates, because the maximum may violate a constraint or have been tried already.
"""

import numpy as np
from scipy.optimize import Bounds, minimize

from optimizer.bayesian.maximizers.base import AcquisitionMaximizer, CandidatePool
from optimizer.bayesian.maximizers.random_search import evaluate_initial_candidates

START_POINT_COUNT = 8


def _select_start_points(pool: CandidatePool, rng: np.random.Generator) -> np.ndarray:
    evaluate_initial_candidates(pool, rng)
    return pool.get_best_points(START_POINT_COUNT)


class AdamMaximizer(AcquisitionMaximizer):
    """The `gradient` maximizer: Adam with a geometrically decaying step size."""

    requires_gradients = True

    def maximize(self, pool: CandidatePool, rng: np.random.Generator) -> None:
        iterates = [_select_start_points(pool, rng)]
        first_moment, second_moment = np.zeros((2, *iterates[0].shape))
        for iteration, step_size in enumerate(np.geomspace(0.06, 0.002, 30), 1):
            gradients = pool.evaluate_with_gradients(iterates[-1])[1]
            first_moment += 0.5 * (gradients - first_moment)
            second_moment += 0.1 * (gradients**2 - second_moment)
            gradient_rms = np.sqrt(second_moment / (1 - 0.9**iteration) + 1e-30)
            direction = first_moment / (1 - 0.5**iteration) / gradient_rms
            iterates.append(np.clip(iterates[-1] + step_size * direction, pool.low, pool.high))
        pool.evaluate_points(np.vstack(iterates[1:]))


class LbfgsMaximizer(AcquisitionMaximizer):
    """The `lbfgs` maximizer. The starts are independent, so one L-BFGS-B run maximizes their sum."""

    requires_gradients = True

    def maximize(self, pool: CandidatePool, rng: np.random.Generator) -> None:
        start_points = _select_start_points(pool, rng)
        is_free = ~np.isnan(start_points)
        is_free[:, pool.encoder.categorical_columns] = False
        if not is_free.any():
            return
        iterates = []

        def compute_loss(coordinates: np.ndarray) -> tuple[float, np.ndarray]:
            iterates.append(start_points.copy())
            iterates[-1][is_free] = coordinates
            values, gradients = pool.evaluate_with_gradients(iterates[-1])
            return -values.sum(), -gradients[is_free]

        columns = np.nonzero(is_free)[1]
        bounds = Bounds(pool.low[columns], pool.high[columns])
        minimize(
            compute_loss,
            start_points[is_free],
            jac=True,
            method="L-BFGS-B",
            bounds=bounds,
            options={"maxfun": 40},
        )
        pool.evaluate_points(np.vstack(iterates))
