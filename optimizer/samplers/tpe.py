"""The multivariate tree-structured Parzen estimator (TPE).

It samples candidates from a density of the good trials, and suggests the one with the highest ratio of that
density to the density of the other trials. Each trial is one kernel over all its parameters, which
preserves interactions. A kernel is uniform in the parameters that were inactive, so conditional parameters
are modelled jointly with the others.
"""

import numpy as np
from scipy.special import ndtr, ndtri

from optimizer.bayesian.surrogates.encoding import PointEncoder, get_point_encoder
from optimizer.samplers.base import Suggestion, SuggestionRequest, select_untried_params
from optimizer.samplers.initial_design import suggest_initial_params
from optimizer.samplers.observations import collect_observations

MAX_GOOD_TRIALS = 25
MAX_BAD_TRIALS = 1_000


class ParzenEstimator:
    """A mixture of truncated normal kernels on the unit cube, plus one uniform prior component.

    Args:
        encoder: Identifies the ordered and the categorical columns.
        points: The kernel centers, with NaN where a parameter is inactive.
        weights: The unnormalized weight of each kernel.
        bandwidths: The kernels' standard deviation in each ordered column.
    """

    def __init__(
        self, encoder: PointEncoder, points: np.ndarray, weights: np.ndarray, bandwidths: np.ndarray
    ) -> None:
        self._encoder, self._bandwidths = encoder, bandwidths
        self._centers = np.vstack([points, np.full(points.shape[1], np.nan)])
        weights = np.append(weights, weights.mean() if len(weights) else 1.0)
        self._weights = weights / weights.sum()
        self._resample_probability = max(0.15, 2 / (len(points) + 3))  # of a categorical value
        centers = self._centers[:, encoder.ordered_columns]
        self._lower_tail_mass = ndtr(-centers / bandwidths)
        self._truncated_mass = ndtr((1 - centers) / bandwidths) - self._lower_tail_mass  # inside [0, 1]

    def sample_points(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Draw `count` points from the mixture with `rng`. They are not projected onto the space."""
        ordered_columns = self._encoder.ordered_columns
        categorical_columns = self._encoder.categorical_columns
        kernel_indices = rng.choice(len(self._weights), count, p=self._weights)
        points, uniform = self._centers[kernel_indices], rng.random((count, self._centers.shape[1]))
        # Inverse transform sampling of the truncated normals.
        masses = uniform[:, ordered_columns] * self._truncated_mass[kernel_indices]
        points[:, ordered_columns] += self._bandwidths * ndtri(self._lower_tail_mass[kernel_indices] + masses)
        is_resampled = rng.random((count, len(categorical_columns))) < self._resample_probability
        points[:, categorical_columns] += np.where(is_resampled, np.nan, 0)
        return np.where(np.isnan(points), uniform, points)

    def compute_log_density(self, points: np.ndarray) -> np.ndarray:
        """Return the log density of projected `points` over their active parameters, relative to uniform."""
        encoder = self._encoder
        x = points[:, encoder.ordered_columns] / self._bandwidths
        centers = self._centers[:, encoder.ordered_columns] / self._bandwidths
        log_normalizers = np.log(np.sqrt(2 * np.pi) * self._bandwidths * self._truncated_mass)
        log_constants = np.nan_to_num(-log_normalizers - centers**2 / 2)
        is_active, has_center = ~np.isnan(x), ~np.isnan(centers)
        x, centers = np.nan_to_num(x), np.nan_to_num(centers)
        log_densities = (
            np.log(self._weights) + is_active @ log_constants.T + x @ centers.T - (x**2 / 2) @ has_center.T
        )
        p = self._resample_probability
        for column, count in zip(encoder.categorical_columns, encoder.category_counts, strict=True):
            distances = np.abs(points[:, column, None] - self._centers[:, column])
            log_densities += np.log(p + count * (1 - p)) * (distances < 0.5 / count)
            log_densities += np.log(p) * (distances >= 0.5 / count)
        max_log_density = log_densities.max(axis=1)
        return max_log_density + np.log(np.exp(log_densities - max_log_density[:, None]).sum(axis=1))


def _compute_bandwidths(encoder: PointEncoder, good_points: np.ndarray, observation_count: int) -> np.ndarray:
    """Return each ordered parameter's standard deviation in `good_points`, inflated for few trials."""
    points = good_points[:, encoder.ordered_columns]
    active_counts = np.maximum(np.count_nonzero(~np.isnan(points), axis=0), 1)
    squared_deviations = np.nansum((points - np.nansum(points, axis=0) / active_counts) ** 2, axis=0)
    min_bandwidths = 0.4 * encoder.space.cell_widths[encoder.ordered_columns]
    return np.maximum(np.sqrt((squared_deviations + 2 / observation_count) / active_counts), min_bandwidths)


class TpeSampler:
    """The `tpe` method. `good_share` is the fraction of good trials, and `candidates` the number of draws."""

    def __init__(
        self,
        good_share: float = 0.15,
        candidates: int = 32,
        initial_trials: int | None = None,
        initial_design: str = "centre",
    ) -> None:
        self.good_share, self.candidates = good_share, candidates
        self.initial_trials, self.initial_design = initial_trials or 8, initial_design

    def suggest(self, request: SuggestionRequest) -> Suggestion:
        observations, rng = collect_observations(request), request.rng
        if len(request.history) < self.initial_trials or observations.scored_count < 2:
            return Suggestion(suggest_initial_params(request, self.initial_design, self.initial_trials))
        order = np.lexsort((rng.random(len(observations)), observations.penalized_costs))
        good_count = min(int(np.ceil(self.good_share * observations.scored_count)), MAX_GOOD_TRIALS)
        good_points, bad_indices = observations.points[order[:good_count]], order[good_count:]
        if len(bad_indices) > MAX_BAD_TRIALS:
            bad_indices = rng.choice(bad_indices, MAX_BAD_TRIALS, replace=False)
        # Constant liar: running trials count as bad ones, so that parallel suggestions spread out.
        pending_points = request.space.project_points(observations.pending_points)
        bad_points = np.vstack([observations.points[bad_indices], pending_points])

        encoder = get_point_encoder(request.space)
        bandwidths = _compute_bandwidths(encoder, good_points, len(observations))
        rank_weights = np.log((good_count + 1) / np.arange(1, good_count + 1))
        good_density = ParzenEstimator(encoder, good_points, rank_weights, bandwidths)
        bad_density = ParzenEstimator(encoder, bad_points, np.ones(len(bad_points)), bandwidths)
        points = request.space.project_points(good_density.sample_points(rng, self.candidates))
        log_ratios = good_density.compute_log_density(points) - bad_density.compute_log_density(points)
        ranked_points = points[np.argsort(-log_ratios)]
        fallback_points = good_density.sample_points(rng, 200)  # in case all candidates are invalid or tried
        return Suggestion(select_untried_params(request, np.vstack([ranked_points, fallback_points])))
