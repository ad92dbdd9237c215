"""Forecasts of final costs from partial learning curves.

For each step bin, a small Gaussian process predicts the remaining change in cost, and is trained on the
trials that ran past that bin. Its inputs are the configuration, the current cost and the recent slope. Bins
are processed from last to first, so the forecast of a trial that was discarded late is training data, with
its own uncertainty, for the trials that were discarded earlier.

Costs are warped by arcsinh: zero at the incumbent, linear near it, and logarithmic far from it.
"""

from dataclasses import dataclass

import numpy as np

from optimizer.bayesian.numerics import compute_inverse_cholesky, compute_squared_distances
from optimizer.bayesian.surrogates.encoding import PointEncoder
from optimizer.history import History
from optimizer.learning_curves import get_first_step, get_step_bin
from optimizer.number_format import MAX_SCORE_MAGNITUDE
from optimizer.trials import State, Trial

MAX_TRAINING_TRIALS = 48  # per bin
MAX_FORECAST_TRIALS = 200  # forecast individually per bin; trials with worse costs share one predicted change
# The prior variances of the kernel's components, relative to the scale of the changes.
CONSTANT_VARIANCE = 10.0
CONFIGURATION_VARIANCE = 3.0
COST_VARIANCE = 0.8
SLOPE_VARIANCE = 1.0
NOISE_VARIANCE = 0.05
PRIOR_PSEUDO_COUNT = 3  # the weight, in trials, of the prior estimate of that scale


@dataclass(frozen=True)
class CostForecast:
    """Normal forecasts of warped final costs, and the number of trials that their model was trained on."""

    mean: np.ndarray
    std: np.ndarray
    training_trial_count: int


class LearningCurveForecaster:
    """The forecasts for one state of a history.

    Attributes:
        means: The warped final cost of each row: measured if complete, forecast if discarded, or else NaN.
        stds: The standard deviation of each forecast, and 0 for other rows.
    """

    def __init__(self, history: History) -> None:
        self._encoder = PointEncoder(history.space)
        self._history, self._points = history, history.points
        self._binned_costs = history.learning_curves.costs
        costs = history.costs[:, 0].clip(-MAX_SCORE_MAGNITUDE, MAX_SCORE_MAGNITUDE)
        last_bins = history.learning_curves.last_bins
        is_complete = history.has_state(State.COMPLETE)
        is_discarded = history.has_state(State.DISCARDED) & np.isfinite(costs)
        has_score = is_complete | is_discarded
        incumbent_row = history.get_incumbent_row()
        self._best_cost = (
            costs[incumbent_row] if incumbent_row is not None else min(costs[has_score], default=0.0)
        )
        self._scale = self._compute_cost_scale(costs, has_score)
        # A complete trial counts as having passed every bin.
        self._reached_bins = np.where(
            is_complete, np.iinfo(last_bins.dtype).max, np.where(is_discarded, last_bins, -1)
        )
        self.means = self._warp(np.where(has_score, costs, np.nan))
        self.stds = np.zeros(len(costs))
        for step_bin in np.unique(last_bins[is_discarded & (last_bins >= 0)])[::-1]:
            rows = np.flatnonzero(is_discarded & (last_bins == step_bin))
            rows = rows[np.argsort(self._binned_costs[rows, step_bin])]
            forecast_rows, overflow_rows = rows[:MAX_FORECAST_TRIALS], rows[MAX_FORECAST_TRIALS:]
            forecast = self._forecast_from_bin(
                step_bin, self._points[forecast_rows], self._binned_costs[forecast_rows]
            )
            changes = forecast.mean - self.means[forecast_rows]
            self.means[overflow_rows] += np.median(changes[-MAX_FORECAST_TRIALS // 4 :])
            self.means[forecast_rows], self.stds[forecast_rows] = forecast.mean, forecast.std
            self.stds[overflow_rows] = forecast.std[-1]

    @classmethod
    def from_history(cls, history: History) -> "LearningCurveForecaster":
        """Return the forecaster of `history`, which is cached until a finished trial changes."""
        return history.get_or_compute(cls)

    def get_final_costs(self) -> np.ndarray:
        """Return `means` in the objective's original units."""
        return self._unwarp(self.means)

    def sample_costs(self, rows: np.ndarray, draw_count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw final costs of `rows` with `rng`, in the objective's units, with shape (draw_count, rows)."""
        return self._unwarp(rng.normal(self.means[rows], self.stds[rows], (draw_count, len(rows))))

    def forecast_running_trial(self, trial: Trial) -> CostForecast:
        """Forecast the warped final cost of `trial` from its curve so far, as arrays of length 1."""
        binned_costs = self._history.learning_curves.compute_binned_costs(trial)
        points = self._history.space.encode([trial.params])
        return self._forecast_from_bin(len(binned_costs) - 1, points, binned_costs[None])

    def _compute_cost_scale(self, costs: np.ndarray, is_scored: np.ndarray) -> float:
        """Return the median distance between a trial's first intermediate value and the best cost."""
        trials, rows = self._history.trials, np.flatnonzero(is_scored)[:MAX_TRAINING_TRIALS]
        initial_values = np.array([trials[row].curve[0][1] if trials[row].curve else np.nan for row in rows])
        clipped_values = initial_values.clip(-MAX_SCORE_MAGNITUDE, MAX_SCORE_MAGNITUDE)
        initial_costs = np.where(
            np.isfinite(initial_values), self._history.signs[0] * clipped_values, costs[rows]
        )
        distances = np.abs(initial_costs - self._best_cost)
        return float(np.median(distances[distances > 0])) if distances.any() else 1.0

    def _warp(self, costs: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.arcsinh((costs - self._best_cost) / self._scale).clip(-30, 30)

    def _unwarp(self, warped: np.ndarray) -> np.ndarray:
        return self._best_cost + self._scale * np.sinh(warped.clip(-40, 40))

    def _compute_costs_and_slopes(
        self, step_bin: int, binned_costs: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the warped costs at `step_bin`, and their change since half as many steps."""
        midway_bin = get_step_bin(get_first_step(step_bin) // 2)
        costs, midway_costs = self._warp(binned_costs[:, [step_bin, midway_bin]]).T
        return costs, np.where(np.isnan(midway_costs), 0.0, costs - midway_costs)

    def _forecast_from_bin(self, step_bin: int, points: np.ndarray, binned_costs: np.ndarray) -> CostForecast:
        """Forecast the final costs of the configurations at `points`, whose curves end at `step_bin`."""
        query_costs, query_slopes = self._compute_costs_and_slopes(step_bin, binned_costs)
        rows = np.flatnonzero(self._reached_bins > step_bin)
        is_bin_in_table = step_bin < self._binned_costs.shape[1]
        rows = rows[~np.isnan(self._binned_costs[rows, step_bin])] if is_bin_in_table else rows[:0]
        if not len(rows):
            return CostForecast(query_costs, np.ones(len(points)), 0)
        rows = self._subsample_training_rows(rows)
        n = len(rows)
        costs, slopes = self._compute_costs_and_slopes(step_bin, self._binned_costs[rows])
        changes = self.means[rows] - costs
        scale = np.sqrt(0.25 * np.mean(changes**2) + 0.03**2)
        cost_inputs = np.r_[costs, query_costs] - costs.mean()
        slope_inputs = np.r_[slopes, query_slopes] - slopes.mean()
        linear_features = np.c_[np.ones(len(cost_inputs)), cost_inputs, slope_inputs / scale]
        linear_features *= np.sqrt([CONSTANT_VARIANCE, COST_VARIANCE, SLOPE_VARIANCE])
        matern_kernel = self._compute_matern_kernel(np.vstack([self._points[rows], points]), n)
        kernel = linear_features @ linear_features[:n].T + CONFIGURATION_VARIANCE * matern_kernel

        noise = NOISE_VARIANCE + (self.stds[rows] / scale) ** 2
        inverse_cholesky = compute_inverse_cholesky(kernel[:n] + np.diag(noise))
        whitened_changes = inverse_cholesky @ (changes - changes.mean())
        whitened_covariance = kernel[n:] @ inverse_cholesky.T
        # Estimate the kernel's overall variance, shrunk towards scale², with less weight on forecast rows.
        effective_count = (n + np.sum(NOISE_VARIANCE / noise)) / 2
        sum_of_squares = PRIOR_PSEUDO_COUNT * scale**2 + whitened_changes @ whitened_changes
        variance_scale = sum_of_squares / (PRIOR_PSEUDO_COUNT + effective_count - 1)
        prior_variance = (linear_features[n:] ** 2).sum(axis=1) + CONFIGURATION_VARIANCE
        posterior_variance = prior_variance - (whitened_covariance**2).sum(axis=1)
        std = np.sqrt(variance_scale * (np.maximum(posterior_variance, 0) + NOISE_VARIANCE))
        return CostForecast(query_costs + changes.mean() + whitened_covariance @ whitened_changes, std, n)

    def _subsample_training_rows(self, rows: np.ndarray) -> np.ndarray:
        """Select the best `rows` and an evenly spaced sample of the others. Complete trials rank first."""
        if len(rows) <= MAX_TRAINING_TRIALS:
            return rows
        is_complete = self._reached_bins[rows] == np.iinfo(self._reached_bins.dtype).max
        ranked_rows = rows[np.argsort(self.means[rows] - 100 * is_complete)]
        half_count = MAX_TRAINING_TRIALS // 2
        spaced_indices = np.linspace(half_count, len(rows) - 1, half_count).astype(int)
        return np.r_[ranked_rows[:half_count], ranked_rows[spaced_indices]]

    def _compute_matern_kernel(self, points: np.ndarray, training_count: int) -> np.ndarray:
        """Return the Matérn-3/2 kernel between all `points` and the first `training_count` of them.

        Only ordered features are scaled down, since a different category often has a different curve shape.
        """
        features = self._encoder.encode_points(points)
        features[:, : len(self._encoder.ordered_columns)] /= np.sqrt(len(self._encoder.space))
        r = np.sqrt(12 * compute_squared_distances(features, features[:training_count]))
        return (1 + r) * np.exp(-r)
