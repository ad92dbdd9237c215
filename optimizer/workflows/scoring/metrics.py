"""Metrics that score many weightings of the rows at once, and agree with scikit-learn's.

Each metric function is named after its entry in `METRICS`. `y_true` holds values or class indices, with -1
for a class that is absent from training. `y_pred` holds values, the probability of the positive class (class
1), or one column per class. `weights` has shape (weightings, rows). The result has one score per weighting,
which is NaN where the metric is not defined.
"""

from collections.abc import Callable, Iterator

import numpy as np
from numpy import ndarray as Array

EPSILON = float(np.finfo(float).eps)
MEAN_LOSS_METRICS = ("log_loss", "brier", "mse", "rmse", "r2", "rmsle", "mae", "mape")


def _compute_mean(losses: Array, weights: Array) -> Array:
    return weights @ losses / weights.sum(axis=1)


def _divide_or_zero(numerator: Array, denominator: Array) -> Array:
    return np.divide(numerator, denominator, out=np.zeros(numerator.shape), where=denominator > 0)


def predict_classes(y_pred: Array) -> Array:
    """Return the index of the most probable class for each row of `y_pred`."""
    return (y_pred > 0.5).astype(int) if y_pred.ndim == 1 else y_pred.argmax(axis=1)


def get_true_class_probabilities(y_true: Array, y_pred: Array) -> Array:
    """Return the probability that `y_pred` assigns to each row's class in `y_true`."""
    if y_pred.ndim == 1:
        probabilities = np.where(y_true == 1, y_pred, 1 - y_pred)
    else:
        probabilities = y_pred[np.arange(len(y_true)), y_true]
    return np.where(y_true < 0, 0, probabilities)


def compute_row_losses(metric: str, y_true: Array, y_pred: Array) -> Array:
    """Compute the loss of each row, for a metric that is a function of the mean loss.

    Args:
        metric: A name in `MEAN_LOSS_METRICS`.
        y_true: The target of each row.
        y_pred: The prediction of each row.

    Returns:
        One non-negative loss per row.

    Raises:
        ValueError: If `metric` is not in `MEAN_LOSS_METRICS`.
    """
    match metric:
        case "log_loss":
            return -np.log(np.maximum(get_true_class_probabilities(y_true, y_pred), EPSILON))
        case "brier" if y_pred.ndim == 1:
            return (y_pred - (y_true == 1)) ** 2
        case "brier":
            return (y_pred**2).sum(axis=1) - 2 * get_true_class_probabilities(y_true, y_pred) + 1
        case "mse" | "rmse" | "r2":
            return (y_true - y_pred) ** 2
        case "rmsle":
            return (np.log1p(y_true) - np.log1p(np.maximum(y_pred, 0))) ** 2
        case "mae":
            return np.abs(y_true - y_pred)
        case "mape":
            return np.abs(y_true - y_pred) / np.maximum(np.abs(y_true), EPSILON)
    raise ValueError(f"metric={metric!r} is not a function of a mean loss.")


def log_loss(y_true: Array, y_pred: Array, weights: Array) -> Array:
    """Return the mean negative log probability of `y_true` in `y_pred`, per row of `weights`."""
    return _compute_mean(compute_row_losses("log_loss", y_true, y_pred), weights)


def brier(y_true: Array, y_pred: Array, weights: Array) -> Array:
    """Return the mean squared error of the probabilities `y_pred` for `y_true`, per row of `weights`."""
    return _compute_mean(compute_row_losses("brier", y_true, y_pred), weights)


def accuracy(y_true: Array, y_pred: Array, weights: Array) -> Array:
    """Return the fraction of `y_true` that `y_pred` classifies correctly, per row of `weights`."""
    return _compute_mean((predict_classes(y_pred) == y_true).astype(float), weights)


def _count_per_class(y_true: Array, y_pred: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Return the weighted true positive, actual and predicted counts, each of shape (weightings, classes)."""
    class_count = (2 if y_pred.ndim == 1 else y_pred.shape[1]) + 1  # the last is for unseen classes
    one_hot = np.eye(class_count, dtype=bool)
    is_actual, is_predicted = one_hot[y_true], one_hot[predict_classes(y_pred)]
    return weights @ (is_actual & is_predicted), weights @ is_actual, weights @ is_predicted


def _average_classes(scores: Array, is_present: Array, y_pred: Array) -> Array:
    """Return the positive class's score if binary, or the macro average over the classes present."""
    return scores[:, 1] if y_pred.ndim == 1 else (scores * is_present).sum(axis=1) / is_present.sum(axis=1)


def balanced_accuracy(y_true: Array, y_pred: Array, weights: Array) -> Array:
    """Return the mean recall of `y_pred` over the classes in `y_true`, per row of `weights`."""
    correct, actual, _ = _count_per_class(y_true, y_pred, weights)
    return _divide_or_zero(correct, actual).sum(axis=1) / (actual > 0).sum(axis=1)


def precision(y_true: Array, y_pred: Array, weights: Array) -> Array:
    """Return the positive-class or macro precision of `y_pred` for `y_true`, per row of `weights`."""
    correct, actual, predicted = _count_per_class(y_true, y_pred, weights)
    return _average_classes(_divide_or_zero(correct, predicted), actual + predicted > 0, y_pred)


def recall(y_true: Array, y_pred: Array, weights: Array) -> Array:
    """Return the positive-class or macro recall of `y_pred` for `y_true`, per row of `weights`."""
    correct, actual, predicted = _count_per_class(y_true, y_pred, weights)
    return _average_classes(_divide_or_zero(correct, actual), actual + predicted > 0, y_pred)


def f1(y_true: Array, y_pred: Array, weights: Array) -> Array:
    """Return the positive-class or macro F1 score of `y_pred` for `y_true`, per row of `weights`."""
    correct, actual, predicted = _count_per_class(y_true, y_pred, weights)
    return _average_classes(_divide_or_zero(2 * correct, actual + predicted), actual + predicted > 0, y_pred)


def mcc(y_true: Array, y_pred: Array, weights: Array) -> Array:
    """Return the Matthews correlation coefficient of `y_pred` and `y_true`, per row of `weights`."""
    correct, actual, predicted = _count_per_class(y_true, y_pred, weights)
    total = actual.sum(axis=1)
    covariance = correct.sum(axis=1) * total - (actual * predicted).sum(axis=1)
    variances = (total**2 - (actual**2).sum(axis=1)) * (
        predicted.sum(axis=1) ** 2 - (predicted**2).sum(axis=1)
    )
    return _divide_or_zero(covariance, np.sqrt(np.maximum(variances, 0)))


def _iter_ranked_weights(y_true: Array, y_pred: Array, weights: Array) -> Iterator[tuple[Array, Array]]:
    """Yield, per class, the weights of its positives and negatives at each probability, descending."""
    for label, column in [(1, y_pred)] if y_pred.ndim == 1 else enumerate(y_pred.T):
        order = np.argsort(-column)
        starts = np.flatnonzero(np.diff(column[order], prepend=np.inf))
        sorted_weights, is_positive = weights[:, order], y_true[order] == label
        positives, negatives = sorted_weights * is_positive, sorted_weights * ~is_positive
        if len(starts) < len(column):
            positives = np.add.reduceat(positives, starts, axis=1)
            negatives = np.add.reduceat(negatives, starts, axis=1)
        yield positives, negatives


def _average_one_vs_rest(
    compute_score: Callable[[Array, Array], Array], y_true: Array, y_pred: Array, weights: Array
) -> Array:
    scores = np.array(
        [
            compute_score(positives, negatives)
            for positives, negatives in _iter_ranked_weights(y_true, y_pred, weights)
        ]
    )
    return np.nansum(scores, axis=0) / np.isfinite(scores).sum(axis=0)


def roc_auc(y_true: Array, y_pred: Array, weights: Array) -> Array:
    """Return the one-vs-rest macro ROC AUC of `y_pred` for `y_true`, per row of `weights`."""

    def compute_area(positives: Array, negatives: Array) -> Array:
        concordant = (negatives * (positives.cumsum(axis=1) - positives / 2)).sum(axis=1)
        return concordant / positives.sum(axis=1) / negatives.sum(axis=1)

    return _average_one_vs_rest(compute_area, y_true, y_pred, weights)


def average_precision(y_true: Array, y_pred: Array, weights: Array) -> Array:
    """Return the one-vs-rest macro average precision of `y_pred` for `y_true`, per row of `weights`."""

    def compute_area(positives: Array, negatives: Array) -> Array:
        precisions = _divide_or_zero(positives.cumsum(axis=1), (positives + negatives).cumsum(axis=1))
        return (positives * precisions).sum(axis=1) / positives.sum(axis=1)

    return _average_one_vs_rest(compute_area, y_true, y_pred, weights)


def mse(y_true: Array, y_pred: Array, weights: Array) -> Array:
    """Return the mean squared error of `y_pred` for `y_true`, per row of `weights`."""
    return _compute_mean(compute_row_losses("mse", y_true, y_pred), weights)


def rmse(y_true: Array, y_pred: Array, weights: Array) -> Array:
    """Return the root mean squared error of `y_pred` for `y_true`, per row of `weights`."""
    return np.sqrt(mse(y_true, y_pred, weights))


def rmsle(y_true: Array, y_pred: Array, weights: Array) -> Array:
    """Return the root mean squared logarithmic error of `y_pred` for `y_true`, per row of `weights`.

    Negative predictions are clipped to zero.
    """
    return np.sqrt(_compute_mean(compute_row_losses("rmsle", y_true, y_pred), weights))


def mae(y_true: Array, y_pred: Array, weights: Array) -> Array:
    """Return the mean absolute error of `y_pred` for `y_true`, per row of `weights`."""
    return _compute_mean(compute_row_losses("mae", y_true, y_pred), weights)


def mape(y_true: Array, y_pred: Array, weights: Array) -> Array:
    """Return the mean absolute error of `y_pred` as a fraction of `y_true`, per row of `weights`."""
    return _compute_mean(compute_row_losses("mape", y_true, y_pred), weights)


def median_ae(y_true: Array, y_pred: Array, weights: Array) -> Array:
    """Return the median absolute error of `y_pred` for `y_true`, per row of `weights`."""
    errors = np.abs(y_true - y_pred)
    order = np.argsort(errors)
    cumulative = weights[:, order].cumsum(axis=1)
    half = cumulative[:, -1:] / 2
    lower, upper = (cumulative >= half).argmax(axis=1), (cumulative > half).argmax(axis=1)
    return (errors[order][lower] + errors[order][upper]) / 2


def r2(y_true: Array, y_pred: Array, weights: Array) -> Array:
    """Return the R² of `y_pred` for `y_true` per row of `weights`, or NaN for a constant target."""
    centered = y_true - y_true.mean()
    variance = _compute_mean(centered**2, weights) - _compute_mean(centered, weights) ** 2
    return 1 - mse(y_true, y_pred, weights) / np.where(variance > 1e-12 * centered.var(), variance, np.nan)
