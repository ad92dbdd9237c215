"""The maximization of a transfer strategy's acquisition function."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from optimizer.bayesian.acquisition.base import AcquisitionFunction
from optimizer.bayesian.maximizers.base import CandidatePool
from optimizer.bayesian.maximizers.local_search import mutate_points
from optimizer.bayesian.numerics import compute_squared_distances
from optimizer.bayesian.surrogates.encoding import PointEncoder
from optimizer.transfer.sources import SourceTask

MAX_CANDIDATES = 512


class TransferCandidates:
    """All points of a small space, or else the best points of each source and a uniform sample."""

    def __init__(self, encoder: PointEncoder, sources: Sequence[SourceTask]) -> None:
        self._encoder, space = encoder, encoder.space
        points = space.enumerate_points(MAX_CANDIDATES)
        self.is_exhaustive = points is not None
        if points is None:
            count_per_source = min(max(2, MAX_CANDIDATES // 2 // len(sources)), 10)
            best_points = space.project_points(
                np.vstack([source.points[:count_per_source] for source in sources])
            )
            uniform_points = space.sample(np.random.default_rng(0), MAX_CANDIDATES // 2)
            points = np.vstack([best_points[space.satisfies_constraints(best_points)], uniform_points])
        self._points, self.features = points, encoder.encode_points(points)

    def maximize(
        self,
        acquisition: AcquisitionFunction,
        start_count: int,
        rng: np.random.Generator,
        *extra_starts: np.ndarray,
    ) -> np.ndarray:
        """Rank the candidates and, unless they are exhaustive, refine the best by local search.

        Args:
            acquisition: The function to maximize.
            start_count: The number of best candidates that the local search starts from.
            rng: The source of the mutations.
            *extra_starts: More points to start from.

        Returns:
            Points by descending value of `acquisition`.
        """
        ranked_points = self._points[np.argsort(-acquisition.evaluate(self.features), kind="stable")]
        if self.is_exhaustive or not len(ranked_points):
            return ranked_points
        starts = np.vstack([ranked_points[:start_count], *extra_starts])
        pool = CandidatePool(self._encoder, acquisition, starts)
        pool.evaluate_points(np.vstack([starts, mutate_points(pool, starts, 100, 0.15, rng)]))
        for step_size in (0.1, 0.05, 0.02):
            pool.evaluate_points(mutate_points(pool, pool.get_best_points(4), 80, step_size, rng))
        return pool.get_best_points(200)


@dataclass(frozen=True)
class LocalPenalization:
    """A term of a log acquisition function: zero far from pending trials, and very negative at each one."""

    pending_features: np.ndarray

    def evaluate(self, features: np.ndarray) -> np.ndarray:
        squared_distances = compute_squared_distances(features, self.pending_features)
        return np.log1p(-0.999 * np.exp(-squared_distances / 0.05)).sum(axis=1)
