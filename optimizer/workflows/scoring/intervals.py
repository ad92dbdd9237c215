"""The 90% confidence intervals of a test score and of a gain, for the final report and the live analyses.

Each interval is built around the score on the test rows. The validation rows only inform its sampling error.
Where the rows cannot support an interval, the result gives the reason instead.
"""

from collections.abc import Callable

import numpy as np

from optimizer.catalog.learning import METRICS
from optimizer.confidence_intervals import CONFIDENCE_LEVEL, Z_90, Interval
from optimizer.directions import get_direction_sign
from optimizer.workflows.scoring.metrics import MEAN_LOSS_METRICS, compute_row_losses, predict_classes
from optimizer.workflows.scoring.pooled_bootstrap import BootstrapPool, HeldOutPredictions, build_pool
from optimizer.workflows.scoring.scorer import RowScorer

MIN_GROUPS = 5
MIN_EFFECTIVE_TIME_STEPS = 7
MIN_CLASS_ROWS = 5
MAX_STUDENTIZED_GROUPS = 5_000  # on more, the jackknife of every resample would take seconds
TAIL_FACTOR = 4 / 3  # the tail has this many times the square root of the row count
MAX_TAIL_INFLATION = 2.0
Z_99 = 2.33  # one-sided
TAILS = ((1 - CONFIDENCE_LEVEL) / 2, (1 + CONFIDENCE_LEVEL) / 2)
QUANTILE_RESAMPLE_COUNT, VARIANCE_RESAMPLE_COUNT = 600, 200
ROW_MEAN_METRICS = ("accuracy", *MEAN_LOSS_METRICS)


def estimate_score(validation: RowScorer, test: RowScorer, model: HeldOutPredictions, seed: int) -> Interval:
    """Estimate a model's score on new rows like the test rows.

    Args:
        validation: The validation rows.
        test: The test rows, with the metric.
        model: The model's predictions for both.
        seed: Seeds the resamples.

    Returns:
        The test score with its 90% interval, or with `no_interval_reason`. The value is NaN where the
        metric is not defined for the test rows.
    """
    value, pool = test.score(model.test), build_pool(validation, test, [model])
    if reason := _find_no_interval_reason(pool, test, value):
        return _omit_interval(value, reason)
    with np.errstate(all="ignore"):
        if test.metric in MEAN_LOSS_METRICS:
            margins = _compute_loss_margins(pool, lambda losses: np.log(losses[0]), seed)
            if METRICS[test.metric].task == "regression" and test.metric != "r2":
                margins[1] *= _compute_tail_inflation(pool)
            bounds = 1 - (1 - value) * np.exp(margins) if test.metric == "r2" else value * np.exp(margins)
            if test.metric == "brier":
                bounds = np.minimum(bounds, model.test.ndim)
        elif test.metric == "median_ae":
            expected, resampled = _resample_scores(pool, QUANTILE_RESAMPLE_COUNT, seed)
            ratios = np.quantile(resampled[0], TAILS) / expected[0]
            bounds = value / ratios**pool.inflation
        else:
            bounds = _compute_proportion_bounds(pool, test, value, seed)
    return _build_interval(value, bounds)


def estimate_gain(
    validation: RowScorer, test: RowScorer, model: HeldOutPredictions, baseline: HeldOutPredictions, seed: int
) -> Interval:
    """Estimate by how much a model beats a baseline on new rows like the test rows.

    Args:
        validation: The validation rows.
        test: The test rows, with the metric.
        model: The model's predictions for both.
        baseline: The baseline's predictions for both.
        seed: Seeds the resamples, which both models share.

    Returns:
        The gain with its 90% interval, or with `no_interval_reason`. It is in the metric's units, and
        positive where the model is better.
    """
    sign = get_direction_sign(METRICS[test.metric].direction)
    value = sign * (test.score(baseline.test) - test.score(model.test))
    if np.array_equal(model.test, baseline.test) and np.array_equal(model.validation, baseline.validation):
        return _build_interval(value, np.zeros(2))
    pool = build_pool(validation, test, [model, baseline])
    if reason := _find_no_interval_reason(pool, test, value):
        return _omit_interval(value, reason)
    with np.errstate(all="ignore"):
        if test.metric in MEAN_LOSS_METRICS:
            margins = -_compute_loss_margins(pool, lambda losses: losses[0] - losses[1], seed)
        else:
            expected, resampled = _resample_scores(pool, VARIANCE_RESAMPLE_COUNT, seed)
            deviations = np.diff(resampled, axis=0) - np.diff(expected)
            margins = np.array([-1, 1]) * Z_90 * pool.inflation * np.sqrt(np.nanmean(deviations**2))
    return _build_interval(value, value + margins)


def _build_interval(value: float, bounds: np.ndarray) -> Interval:
    if not np.isfinite(bounds).all():
        return _omit_interval(value, "Too few test rows differ in their errors to measure the uncertainty.")
    return {"value": value, "low": float(min(value, *bounds)), "high": float(max(value, *bounds))}


def _omit_interval(value: float, reason: str) -> Interval:
    return {"value": value, "low": None, "high": None, "no_interval_reason": reason}


def _find_no_interval_reason(pool: BootstrapPool, test: RowScorer, value: float) -> str | None:
    """Return the reason why an interval would not reach 90% coverage, or None if it would."""
    label = METRICS[test.metric].label
    if not np.isfinite(value):
        return f"{label} is not defined for the test rows."
    if test.group_count < MIN_GROUPS:
        return (
            f"An interval needs {MIN_GROUPS} independent test rows, groups or times, not {test.group_count}."
        )
    if test.time_steps is not None and pool.effective_group_count < MIN_EFFECTIVE_TIME_STEPS:
        return (
            "The errors persist over time, so the test period is worth fewer than "
            f"{MIN_EFFECTIVE_TIME_STEPS} independent observations. A later period can score very differently."
        )
    if METRICS[test.metric].task == "regression":
        if test.metric in MEAN_LOSS_METRICS and _has_extreme_tail(pool):
            return (
                f"A few extreme errors decide the {label}, so new rows may hold far larger ones. "
                "The median absolute error does not depend on them."
            )
        return None
    if test.metric in ROW_MEAN_METRICS:
        return None
    if (count := _count_minority_rows(pool, test)) < MIN_CLASS_ROWS:
        subject = "predicted as positive" if test.metric == "precision" else "outside the majority class"
        subject = "of the positive class" if test.metric == "recall" else subject
        subject = subject if pool.predictions[0].ndim == 1 else "outside the majority class"
        return f"{label} needs {MIN_CLASS_ROWS} test rows {subject} for an interval, and has {count}."
    return None


def _sort_losses(pool: BootstrapPool) -> np.ndarray:
    """Return the first model's weighted loss on each row, with the largest first."""
    scorer = pool.scorer
    return np.sort(scorer.weights * compute_row_losses(scorer.metric, scorer.y_true, pool.predictions[0]))[
        ::-1
    ]


def _estimate_tail_shape(losses: np.ndarray, z_score: float) -> float:
    """Return the Hill estimator of the tail index for descending `losses`, plus `z_score` standard errors.

    A value above 1 means a tail with no finite mean. It is infinite if the tail contains a loss of zero.
    """
    tail = losses[: 1 + int(TAIL_FACTOR * np.sqrt(len(losses)))]
    if not tail[-1]:
        return np.inf
    return float(np.log(tail[:-1] / tail[-1]).mean() * (1 + z_score / np.sqrt(len(tail))))


def _has_extreme_tail(pool: BootstrapPool) -> bool:
    """Return whether 1% of the rows hold most of the loss and the Hill estimate is significantly above 1."""
    losses = _sort_losses(pool)
    is_concentrated = losses[: 1 + len(losses) // 100].sum() > losses.sum() / 2
    return bool(is_concentrated) and _estimate_tail_shape(losses, -Z_99) > 1


def _compute_tail_inflation(pool: BootstrapPool) -> float:
    """Return the factor on the upper margin that allows for larger losses than any row of the pool has."""
    return float(np.clip(_estimate_tail_shape(_sort_losses(pool), 1), 1, MAX_TAIL_INFLATION))


def _count_minority_rows(pool: BootstrapPool, test: RowScorer) -> int:
    """Count the test rows that dominate the variance of a per-class metric."""
    if pool.predictions[0].ndim == 1 and test.metric == "precision":
        return int(predict_classes(pool.predictions[0][: len(test.y_true)]).sum())
    if pool.predictions[0].ndim == 1 and test.metric == "recall":
        return int((test.y_true == 1).sum())
    return len(test.y_true) - int(np.bincount(test.y_true + 1).max())


def _compute_loss_margins(
    pool: BootstrapPool, statistic: Callable[[np.ndarray], np.ndarray], seed: int
) -> np.ndarray:
    """Return the offsets from a `statistic` of mean losses to its lower and upper bound.

    The interval is the union of a bootstrap-t interval, with jackknife standard errors, and a basic bootstrap
    interval. The former follows the spread of the test rows, and the latter holds where they lack the largest
    errors.
    """
    sums, metric = _sum_by_group(pool), pool.scorer.metric

    def compute_statistics(indices: np.ndarray) -> np.ndarray:
        resampled_sums = sums.take(indices, axis=1)
        totals = resampled_sums.sum(axis=2, keepdims=True)
        standard_errors = np.full(len(indices), np.nan)
        if pool.test_group_count <= MAX_STUDENTIZED_GROUPS:
            standard_errors = statistic(_compute_losses(metric, totals - resampled_sums)).std(axis=1)
        return np.array([statistic(_compute_losses(metric, totals))[:, 0], standard_errors])

    test_standard_error = compute_statistics(np.arange(pool.test_group_count)[None])[1, 0]
    values, standard_errors = np.hstack(
        [compute_statistics(batch) for batch in pool.draw_resamples(QUANTILE_RESAMPLE_COUNT, seed)]
    )
    deviations = statistic(_compute_losses(metric, sums @ pool.expected_counts)) - values
    basic = np.nanquantile(deviations, TAILS)
    pivots = (deviations / standard_errors)[np.isfinite(deviations / standard_errors)]
    studentized = test_standard_error * np.quantile(pivots, TAILS) if len(pivots) else basic
    margins = np.concatenate([basic, studentized[np.isfinite(studentized)]])
    return pool.inflation * np.array([margins.min(), margins.max()])


def _sum_by_group(pool: BootstrapPool) -> np.ndarray:
    """Return per-group sums of the weight, each model's loss and, for R², the target's two moments."""
    scorer = pool.scorer
    losses = [compute_row_losses(scorer.metric, scorer.y_true, y_pred) for y_pred in pool.predictions]
    columns = [np.ones(len(scorer.y_true)), *losses]
    if scorer.metric == "r2":
        centered = scorer.y_true - scorer.y_true.mean()
        columns += [centered, centered**2]
    return np.array([np.bincount(scorer.groups, scorer.weights * column) for column in columns])


def _compute_losses(metric: str, sums: np.ndarray) -> np.ndarray:
    """Return each model's score from totals of `_sum_by_group`, or one minus the score for R²."""
    if metric == "r2":
        return sums[1:-2] / (sums[-1] - sums[-2] ** 2 / sums[0])
    means = np.maximum(sums[1:] / sums[0], 0)
    return np.sqrt(means) if metric in ("rmse", "rmsle") else means


def _resample_scores(pool: BootstrapPool, resample_count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each model's score on the whole pool, and its scores on the simulated test sets."""
    scorer, group_count, batches = pool.scorer, pool.scorer.group_count, []
    for indices in pool.draw_resamples(resample_count, seed):
        flat_indices = indices + group_count * np.arange(len(indices))[:, None]
        counts = np.bincount(flat_indices.ravel(), minlength=group_count * len(indices)).reshape(
            -1, group_count
        )
        batches.append([scorer.compute_scores(y_pred, counts) for y_pred in pool.predictions])
    expected = [scorer.compute_scores(y_pred, pool.expected_counts[None])[0] for y_pred in pool.predictions]
    return np.array(expected), np.hstack(batches)


def _compute_proportion_bounds(pool: BootstrapPool, test: RowScorer, value: float, seed: int) -> np.ndarray:
    """Return the Wilson interval, with the effective sample size that matches the resampled variance."""
    min_score = -1.0 if test.metric == "mcc" else 0.0
    expected, resampled = _resample_scores(pool, VARIANCE_RESAMPLE_COUNT, seed)
    variance = pool.inflation**2 * np.nanmean((resampled - expected) ** 2)
    sample_size = (expected[0] - min_score) * (1 - expected[0]) / variance
    if not variance > 1e-12:  # the model is right, or wrong, on every row of the pool
        sample_size = pool.effective_group_count
        if test.metric != "accuracy":
            sample_size = min(sample_size, _count_minority_rows(pool, test))
    proportion, shrinkage = (value - min_score) / (1 - min_score), Z_90**2 / sample_size
    radius = np.sqrt(max(shrinkage * proportion * (1 - proportion), 0) + shrinkage**2 / 4)
    bounds = (proportion + shrinkage / 2 + np.array([-radius, radius])) / (1 + shrinkage)
    return min_score + (1 - min_score) * bounds.clip(0, 1)
