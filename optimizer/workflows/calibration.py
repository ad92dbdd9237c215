"""Probability calibration, decision thresholds and prediction intervals, fitted on validation predictions."""

from dataclasses import dataclass

import numpy as np

from optimizer.catalog.learning import METRICS
from optimizer.workflows.scoring.scorer import RowScorer

MIN_PROBABILITY = 1e-6  # keeps the logits finite
INTERVAL_COVERAGE = 0.9
_MAX_CALIBRATION_VALUES = 60_000  # more probabilities than this are subsampled


def _compute_logits(probabilities: np.ndarray) -> np.ndarray:
    clipped = np.clip(probabilities, MIN_PROBABILITY, 1 - MIN_PROBABILITY)
    return np.log(clipped) if clipped.ndim > 1 else np.log(clipped / (1 - clipped))


def softmax(logits: np.ndarray) -> np.ndarray:
    """Return probabilities from `logits`: one column per class, or the positive class's log odds."""
    if logits.ndim == 1:
        return 0.5 + 0.5 * np.tanh(logits / 2)
    exponentials = np.exp(logits - logits.max(axis=1, keepdims=True))
    return exponentials / exponentials.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class Calibration:
    """Temperature scaling, with a shift of the log odds for two classes (Platt scaling)."""

    slope: float = 1.0
    shift: float = 0.0

    def __call__(self, probabilities: np.ndarray) -> np.ndarray:
        return np.clip(
            softmax(self.slope * _compute_logits(probabilities) + self.shift),
            MIN_PROBABILITY / 10,
            1 - MIN_PROBABILITY / 10,
        )

    @classmethod
    def fit(cls, probabilities: np.ndarray, scorer: RowScorer) -> "Calibration":
        """Fit the slope and shift to `probabilities` by penalized log loss on the rows of `scorer`."""
        stride = 1 + probabilities.size // _MAX_CALIBRATION_VALUES
        logits = _compute_logits(probabilities[::stride])
        y_true, weights = scorer.y_true[::stride], scorer.weights[::stride]
        if logits.ndim == 1:
            logits = np.column_stack([np.zeros(len(logits)), logits])
        is_binary = logits.shape[1] == 2
        shift_inputs = np.broadcast_to(np.arange(logits.shape[1]) * is_binary, logits.shape)
        design = np.stack([logits, shift_inputs], axis=2)
        # Label smoothing by one pseudo-count keeps the slope finite if the classes are separable.
        smoothing = 1 / (len(scorer.y_true) + 1)
        one_hot = y_true[:, None] == np.arange(logits.shape[1])
        targets = (1 - smoothing) * one_hot + smoothing / logits.shape[1]
        weights = weights * len(scorer.y_true) / weights.sum()
        target_sums = np.einsum("n,nk,nkp->p", weights, targets, design)
        prior_mean = np.array([1.0, 0.0])

        def compute_loss(theta: np.ndarray) -> float:
            scores = design @ theta
            max_scores = scores.max(axis=1)
            log_normalizers = max_scores + np.log(np.exp(scores - max_scores[:, None]).sum(axis=1))
            penalty = (theta - prior_mean) @ (theta - prior_mean) / 2
            return weights @ log_normalizers - target_sums @ theta + penalty

        theta, loss = prior_mean, compute_loss(prior_mean)
        for _ in range(20):  # Newton's method, with a unit normal prior around the identity
            weighted_inputs = softmax(design @ theta)[:, :, None] * design
            means = weighted_inputs.sum(axis=1)
            second_moments = (weighted_inputs * weights[:, None, None]).reshape(-1, 2).T @ design.reshape(
                -1, 2
            )
            hessian = second_moments - (means.T * weights) @ means + np.eye(2)
            step = np.linalg.solve(hessian, weights @ means - target_sums + theta - prior_mean)
            # Backtrack until the loss falls and the slope stays positive.
            while np.abs(step).max() > 1e-3 and (
                theta[0] - step[0] < 0.05 or compute_loss(theta - step) > loss
            ):
                step /= 2
            if np.abs(step).max() <= 1e-3:
                break
            theta = theta - step
            loss = compute_loss(theta)
        return cls(float(theta[0]), float(theta[1]))


def apply_threshold(probabilities: np.ndarray, threshold: float) -> np.ndarray:
    """Shift `probabilities` so that `threshold` maps to 0.5, the threshold that the metrics use."""
    return probabilities if threshold == 0.5 else probabilities + (0.5 - threshold)


def tune_threshold(probabilities: np.ndarray, scorer: RowScorer) -> float:
    """Return the threshold on `probabilities` that `scorer` rates best, or 0.5 if that is no worse.

    The scores are smoothed over neighboring thresholds, because the single best threshold overfits.
    """
    if probabilities.ndim > 1 or not METRICS[scorer.metric].tunes_threshold:
        return 0.5
    positives = probabilities[scorer.y_true == 1]
    if not len(positives):
        return 0.5
    grid = np.linspace(0.02, 0.98, 25)
    candidates = np.unique(np.concatenate([grid, np.quantile(positives, grid)]))
    scores = np.array([scorer.score(apply_threshold(probabilities, threshold)) for threshold in candidates])
    best_index = np.convolve(np.pad(scores, 2, mode="edge"), [1, 2, 3, 2, 1], mode="valid").argmax()
    return float(candidates[best_index]) if scores[best_index] > scorer.score(probabilities) else 0.5


def fit_calibration_and_threshold(probabilities: np.ndarray, scorer: RowScorer) -> tuple[Calibration, float]:
    """Calibrate `probabilities` on the rows of `scorer`, and tune the threshold on the calibrated ones."""
    calibration = Calibration.fit(probabilities, scorer)
    return calibration, tune_threshold(calibration(probabilities), scorer)


@dataclass(frozen=True)
class Intervals:
    """Prediction intervals from quantiles of the validation errors, binned by predicted value.

    Attributes:
        centres: The median prediction of each bin.
        offsets: The lower and upper error quantile of each bin, with shape (bins, 2).
    """

    centres: np.ndarray
    offsets: np.ndarray

    def __call__(self, predictions: np.ndarray) -> np.ndarray:
        """Return the lower and upper bound of each prediction, with shape (rows, 2)."""
        return np.column_stack(
            [predictions + np.interp(predictions, self.centres, offsets) for offsets in self.offsets.T]
        )

    @classmethod
    def fit(cls, predictions: np.ndarray, scorer: RowScorer) -> "Intervals":
        """Fit the error quantiles of validation `predictions` against the targets of `scorer`."""
        bins = np.array_split(np.argsort(predictions), np.clip(scorer.group_count // 200, 1, 10))
        errors, tail = scorer.y_true - predictions, (1 - INTERVAL_COVERAGE) / 2
        offsets = np.array([np.quantile(errors[rows], [tail, 1 - tail], method="weibull") for rows in bins])
        offsets = np.clip(offsets, [-np.inf, 0], [0, np.inf])
        return cls(np.array([np.median(predictions[rows]) for rows in bins]), offsets)
