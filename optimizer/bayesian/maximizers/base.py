"""The maximizer base class, and the pool of candidates that a maximizer evaluates."""

from abc import ABC, abstractmethod
from typing import ClassVar, cast

import numpy as np

from optimizer.bayesian.acquisition.base import AcquisitionFunction, DifferentiableAcquisitionFunction
from optimizer.bayesian.surrogates.encoding import PointEncoder


class CandidatePool:
    """An acquisition function over a box of points, which records every point that is evaluated.

    The box from `low` to `high` is centered, for each parameter, on the best start point in which that
    parameter is active, or else on its default. It always spans all choices of a categorical parameter.

    Args:
        encoder: The encoder from points to the acquisition function's features.
        acquisition: The function to maximize.
        start_points: The best configurations so far, best first, with NaN where inactive.
        radius: The half-width of the box as a fraction of each range; one value, or one per parameter.
    """

    def __init__(
        self,
        encoder: PointEncoder,
        acquisition: AcquisitionFunction,
        start_points: np.ndarray,
        radius: np.ndarray | float = 1.0,
    ) -> None:
        self.encoder = encoder
        self.space = encoder.space
        self.start_points = start_points
        anchors = np.vstack([start_points, encoder.default_point])
        center = anchors[np.isnan(anchors).argmin(axis=0), np.arange(len(self.space))]
        self.low, self.high = np.maximum(center - radius, 0.0), np.minimum(center + radius, 1.0)
        self.low[encoder.categorical_columns], self.high[encoder.categorical_columns] = 0.0, 1.0
        self._acquisition = acquisition
        self._points: list[np.ndarray] = []
        self._values: list[np.ndarray] = []

    def sample_uniform(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Draw `count` uniform points from the box with `rng`."""
        return self.low + (self.high - self.low) * rng.random((count, len(self.space)))

    def evaluate_points(self, points: np.ndarray) -> np.ndarray:
        """Clip, project and record `points`, and return their values; -inf where a constraint fails."""
        projected_points = self.space.project_points(np.minimum(np.maximum(points, self.low), self.high))
        values = self._acquisition.evaluate(self.encoder.encode_points(projected_points))
        if self.space.constraints:
            values[~self.space.satisfies_constraints(projected_points)] = -np.inf
        self._points.append(projected_points)
        self._values.append(values)
        return values

    def evaluate_with_gradients(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the values and gradients at `points`, whose ordered parameters are treated as continuous.

        The gradient is zero for categorical and inactive parameters. The points are neither recorded nor
        checked against constraints, so pass the results of a search to `evaluate_points`.
        """
        features, ordered_columns = self.encoder.encode_points(points), self.encoder.ordered_columns
        gradients = np.zeros(points.shape)
        acquisition = cast(DifferentiableAcquisitionFunction, self._acquisition)
        gradients[:, ordered_columns] = acquisition.compute_gradients(features)[:, : len(ordered_columns)]
        return self._acquisition.evaluate(features), np.where(np.isnan(points), 0.0, gradients)

    def get_best_points(self, count: int) -> np.ndarray:
        """Return up to `count` recorded points with distinct acquisition values, best first."""
        values = np.concatenate(self._values)
        rows = np.argsort(-values)
        rows = np.concatenate([rows[:1], rows[1:][values[rows[1:]] != values[rows[:-1]]]])
        return np.concatenate(self._points)[rows[:count]]


class AcquisitionMaximizer(ABC):
    """An optimizer of acquisition functions."""

    requires_gradients: ClassVar[bool] = False

    @abstractmethod
    def maximize(self, pool: CandidatePool, rng: np.random.Generator) -> None:
        """Search for the maximum by evaluating points in `pool`, from which the sampler takes the result.

        Args:
            pool: The acquisition function, the search box and the start points.
            rng: The source of all randomness.
        """
