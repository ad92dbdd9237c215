"""Prediction intervals that widen with the forecast horizon.

Validation by time measures errors up to one fold's length after the last training row. New rows lie further
ahead, beyond the test period, so the growth within the folds is extrapolated.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from optimizer.confidence_intervals import Z_90
from optimizer.workflows.columns import Columns
from optimizer.workflows.planning.splits import DataSplit
from optimizer.workflows.scoring.scorer import RowScorer
from optimizer.workflows.task import Task

MIN_BINS, MAX_BINS = 4, 24  # of consecutive time steps, in each fold
EXPONENTS = (1.0, 1.5, 2.0)  # of the horizon in the error's variance: from a random walk to a missed trend
CORRELATION_LENGTHS = (0.03, 0.1, 0.2)  # of stationary errors, in folds
VARIANCE_RATIOS = np.geomspace(0.03, 1e4, 20)  # correlated variance divided by uncorrelated variance
FOLD_OFFSETS = (0.0, 0.3, 3.0, 30.0)  # variance of a fold's common error, relative to the drift's
STATIONARY_MARGIN = 2.0  # in log likelihood: a missed drift costs more coverage than a false one adds
MIN_GROWTH = 0.1  # over one fold, as a fraction of the errors' variance within folds
DEFAULT_HORIZON = 1.5  # in test periods: the middle of an equally long period after the test rows


@dataclass(frozen=True)
class Drift:
    """The error's variance grows by `rate * horizon ** exponent`, with the horizon in time steps."""

    rate: float
    exponent: float
    default_horizon: float  # for a row whose time is unknown
    time_columns: Columns | None  # reads the time, if it is a feature
    origin: float  # the time of the last training row
    step_length: float

    def widen_bounds(self, predictions: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
        """Widen prediction intervals for each row's horizon.

        Args:
            predictions: The columns `prediction`, `lower` and `upper`, and any others.
            table: The rows that were predicted.

        Returns:
            A copy of `predictions` with the wider bounds.
        """
        horizons = np.full(len(table), self.default_horizon)
        if self.time_columns and len(table):
            elapsed = (self.time_columns.encode_features(table)[:, 0] - self.origin) / self.step_length
            horizons = np.where(np.isnan(elapsed), horizons, elapsed.clip(0))
        drift_margin = Z_90 * np.sqrt(self.rate * horizons**self.exponent)
        prediction = predictions["prediction"]
        return predictions.assign(
            lower=prediction - np.hypot(prediction - predictions["lower"], drift_margin),
            upper=prediction + np.hypot(predictions["upper"] - prediction, drift_margin),
        )


def fit_drift(
    frame: pd.DataFrame,
    task: Task,
    split: DataSplit,
    columns: Columns,
    validation_scorer: RowScorer,
    predictions: np.ndarray,
    training_rows: np.ndarray,
) -> Drift | None:
    """Measure how a regression model's forward errors grow. No target of a test row is used.

    Args:
        frame: The whole table.
        task: Names the time column, as `split_by`.
        split: Gives the time step and the fold of each row.
        columns: The model's feature encoder.
        validation_scorer: Holds the targets and time steps of the validation rows.
        predictions: The out-of-sample predictions for the validation rows.
        training_rows: The table rows that the final model was fitted on.

    Returns:
        The growth, or None if the split is not by time or the errors look stationary.
    """
    if validation_scorer.time_steps is None:
        return None
    fold_starts = np.array(
        [split.units[split.rows[validation]].min() for _, validation in split.iter_folds()]
    )
    folds = np.searchsorted(fold_starts, validation_scorer.time_steps, side="right") - 1
    horizons = validation_scorer.time_steps - fold_starts[folds] + 1.0
    if not (growth := _fit_growth(validation_scorer.y_true - predictions, horizons, folds)):
        return None
    rate, exponent = growth
    steps = split.units[training_rows]
    test_period = len(np.unique(split.units[split.test]))
    drift = Drift(
        rate,
        exponent,
        default_horizon=float(split.units[split.rows].max() - steps.max() + DEFAULT_HORIZON * test_period),
        time_columns=None,
        origin=0.0,
        step_length=1.0,
    )
    if task.split_by not in task.features or not np.ptp(steps):
        return drift
    time_columns = replace(columns, features=(task.split_by,))
    boundary_rows = training_rows[[steps.argmin(), steps.argmax()]]
    start_time, end_time = time_columns.encode_features(frame, boundary_rows)[:, 0].tolist()
    return replace(
        drift, time_columns=time_columns, origin=end_time, step_length=(end_time - start_time) / np.ptp(steps)
    )


def _fit_growth(errors: np.ndarray, horizons: np.ndarray, folds: np.ndarray) -> tuple[float, float] | None:
    """Compare fractional Brownian motion with stationary errors by likelihood; return rate and exponent."""
    folds = np.unique(folds, return_inverse=True)[1]
    by_fold = pd.Series(horizons).groupby(folds)
    bin_count = min(MAX_BINS, int(by_fold.nunique().min()))
    if bin_count < MIN_BINS or not errors.any():
        return None
    ranks = by_fold.rank(method="dense").to_numpy(int) - 1
    bins = folds * bin_count + ranks * bin_count // by_fold.nunique().to_numpy()[folds]
    means = (np.bincount(bins, errors) / np.bincount(bins)).reshape(-1, bin_count)
    positions = (np.arange(bin_count) + 0.5) / bin_count
    distances = np.abs(positions - positions[:, None])

    stationary_log_likelihood = max(
        _fit_kernel(means, np.exp(-distances / length))[0] for length in CORRELATION_LENGTHS
    )
    kernels = {
        power: (positions**power + positions[:, None] ** power - distances**power) / 2 for power in EXPONENTS
    }
    log_likelihood, variance, exponent = max(
        (*_fit_kernel(means, kernel + offset), power)
        for power, kernel in kernels.items()
        for offset in FOLD_OFFSETS
    )
    fold_variance = pd.Series(errors).groupby(folds).var().mean()
    if (
        log_likelihood < stationary_log_likelihood - STATIONARY_MARGIN
        or variance < MIN_GROWTH * fold_variance
    ):
        return None
    return variance / float(by_fold.max().mean()) ** exponent, exponent


def _fit_kernel(means: np.ndarray, kernel: np.ndarray) -> tuple[float, float]:
    """Fit white noise plus the kernel; return the log likelihood and the kernel's variance."""
    covariances = np.eye(len(kernel)) + VARIANCE_RATIOS[:, None, None] * kernel
    scales = (means.T * np.linalg.solve(covariances, means.T[None])).mean(axis=(1, 2))
    log_likelihoods = -(means.size * np.log(scales) + len(means) * np.linalg.slogdet(covariances)[1]) / 2
    best_index = log_likelihoods.argmax()
    return float(log_likelihoods[best_index]), float(scales[best_index] * VARIANCE_RATIOS[best_index])
