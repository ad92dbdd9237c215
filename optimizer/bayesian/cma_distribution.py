"""The search distribution of CMA-ES, shared by the `cmaes` search method and the `cmaes` maximizer.

It serializes to JSON, so a trial's memo can store it. It can be updated from any ranked points: the steps
of late or external results are clipped to a plausible Mahalanobis length (Hansen's solution injection).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from optimizer.bayesian.surrogates.encoding import PointEncoder

# With more dimensions, only the diagonal is adapted (sep-CMA-ES), which takes linear time and memory.
MAX_FULL_COVARIANCE_DIMENSIONS = 40


@dataclass(frozen=True)
class CmaDistribution:
    """The normal distribution N(mean, sigma² covariance), with the two evolution paths that adapt it."""

    mean: np.ndarray
    sigma: float
    covariance: np.ndarray  # a matrix, or only its diagonal
    sigma_path: np.ndarray
    covariance_path: np.ndarray

    @classmethod
    def from_mean(cls, mean: np.ndarray, sigma: float) -> "CmaDistribution":
        """Create an isotropic distribution with step size `sigma`. NaN in `mean` stands for 0.5."""
        d = len(mean)
        covariance = np.eye(d) if d <= MAX_FULL_COVARIANCE_DIMENSIONS else np.ones(d)
        return cls(np.nan_to_num(mean, nan=0.5), sigma, covariance, np.zeros(d), np.zeros(d))

    @classmethod
    def from_json(cls, fields: list[Any]) -> "CmaDistribution":
        """Restore a distribution from `fields`, the result of `to_json`."""
        mean, sigma, *arrays = fields
        return cls(np.array(mean, float), sigma, *(np.array(array, float) for array in arrays))

    def to_json(self) -> list[Any]:
        """Serialize the fields as a list, in their declared order."""
        arrays = self.covariance, self.sigma_path, self.covariance_path
        return [self.mean.tolist(), self.sigma, *(array.tolist() for array in arrays)]

    @property
    def standard_deviations(self) -> np.ndarray:
        """The marginal standard deviation of each dimension."""
        diagonal_entries = self.covariance if self.covariance.ndim == 1 else self.covariance.diagonal()
        return self.sigma * np.sqrt(diagonal_entries)

    @cached_property
    def _eigendecomposition(self) -> tuple[np.ndarray, np.ndarray]:
        eigenvalues, eigenvectors = np.linalg.eigh(self.covariance)
        return np.maximum(eigenvalues, 1e-14 * eigenvalues.max(initial=0)), eigenvectors

    def _multiply_by_covariance_power(self, vectors: np.ndarray, power: float) -> np.ndarray:
        if self.covariance.ndim == 1:
            return vectors * self.covariance**power
        eigenvalues, eigenvectors = self._eigendecomposition
        return (vectors @ eigenvectors * eigenvalues**power) @ eigenvectors.T

    def sample_points(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Draw `count` points with `rng`. They are not clipped to the unit cube."""
        z = rng.standard_normal((count, len(self.mean)))
        return self.mean + self.sigma * self._multiply_by_covariance_power(z, 0.5)

    def compute_next_generation(self, ranked_points: np.ndarray) -> "CmaDistribution":
        """Return the distribution after one CMA-ES update from two or more `ranked_points`, best first."""
        if not (d := len(self.mean)):
            return self
        weights = np.log((len(ranked_points) + 1) / 2 / np.arange(1, len(ranked_points) // 2 + 1))
        weights /= weights.sum()
        mu_eff = 1 / (weights @ weights)  # the variance-effective selection mass
        is_diagonal = self.covariance.ndim == 1
        rate_multiplier = (d + 2) / 3 if is_diagonal else 1  # sep-CMA-ES can learn faster
        sigma_rate = (mu_eff + 2) / (d + mu_eff + 5)
        path_rate = (4 + mu_eff / d) / (d + 4 + 2 * mu_eff / d)
        rank_one_rate = rate_multiplier * 2 / ((d + 1.3) ** 2 + mu_eff)
        rank_mu_rate = rate_multiplier * 2 * (mu_eff - 1.75 + 1 / mu_eff) / ((d + 2) ** 2 + mu_eff)
        rank_mu_rate = min(0.9 - rank_one_rate, rank_mu_rate)
        damping = 1 + sigma_rate + 2 * max(0, np.sqrt((mu_eff - 1) / (d + 1)) - 1)

        steps = (ranked_points[: len(weights)] - self.mean) / self.sigma
        max_step_norm = np.sqrt(d) + 2 * d / (d + 2)
        step_norms = np.linalg.norm(self._multiply_by_covariance_power(steps, -0.5), axis=1, keepdims=True)
        steps *= max_step_norm / step_norms.clip(max_step_norm)
        mean_step = weights @ steps

        def update_path(path: np.ndarray, rate: float, direction: np.ndarray) -> np.ndarray:
            return (1 - rate) * path + np.sqrt(rate * (2 - rate) * mu_eff) * direction

        whitened_step = self._multiply_by_covariance_power(mean_step, -0.5)
        sigma_path = update_path(self.sigma_path, sigma_rate, whitened_step)
        expected_norm = np.sqrt(d) * (1 - 1 / (4 * d) + 1 / (21 * d * d))  # of a standard normal vector
        relative_path_norm = np.linalg.norm(sigma_path) / expected_norm
        # h_sigma stalls the covariance path while sigma grows quickly.
        h_sigma = relative_path_norm < 1.4 + 2 / (d + 1)
        covariance_path = update_path(self.covariance_path, path_rate, mean_step * h_sigma)
        update_vectors = np.vstack(
            [np.sqrt(rank_one_rate) * covariance_path, np.sqrt(rank_mu_rate * weights)[:, None] * steps]
        )
        covariance_update = (
            (update_vectors**2).sum(axis=0) if is_diagonal else update_vectors.T @ update_vectors
        )
        return CmaDistribution(
            self.mean + self.sigma * mean_step,
            float(self.sigma * np.exp(min(1, sigma_rate / damping * (relative_path_norm - 1)))),
            (1 - rank_one_rate - rank_mu_rate) * self.covariance + covariance_update,
            sigma_path,
            covariance_path,
        )


def sample_offspring(
    distribution: CmaDistribution,
    encoder: PointEncoder,
    elite_points: np.ndarray,
    count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Draw `count` points: ordered parameters from `distribution`, and categories from `elite_points`.

    `encoder` identifies the columns of each kind, and `rng` makes all draws. Each category is resampled
    uniformly with a small probability, or if it is inactive in the elite point.
    """
    points = elite_points[rng.integers(len(elite_points), size=count)]
    is_resampled = np.isnan(points) | (rng.random(points.shape) < 1 / (len(encoder.categorical_columns) + 3))
    points = np.where(is_resampled, rng.random(points.shape), points)
    points[:, encoder.ordered_columns] = distribution.sample_points(rng, count)
    # Keep a minimum standard deviation for discrete parameters, so that their values can still change.
    cell_widths = encoder.space.cell_widths[encoder.ordered_columns]
    extra_stds = np.sqrt(np.maximum((0.3 * cell_widths) ** 2 - distribution.standard_deviations**2, 0))
    points[:, encoder.ordered_columns] += extra_stds * rng.standard_normal((count, len(cell_widths)))
    return points
