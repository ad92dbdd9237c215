"""Exact target leakage: features that copy or recode the target, or are terms of a formula for it."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from optimizer.workflows.task import PlanWarning, Task

LEAKAGE_HINT = "If it is not known when a prediction is needed, drop it."
MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS = 700, 3_000
SAMPLE_CELLS = 60_000
MIN_ROWS = 30  # in fewer rows, an exact relation can be a coincidence
MAX_MISMATCH_FRACTION = 0.01  # a recoded column may have some mistyped rows
MAX_CODES_PER_CLASS = 4
MAX_RECODED_LEVELS = 20
MAX_FORMULA_COLUMNS = 200
NEAR_FORMULA_ERROR = 1e-3  # relative to the target's standard deviation
MAX_ARBITRARY_WEIGHTS = 3
THRESHOLD_WINDOW_ROWS = 4  # on each side of a threshold


def find_exact_leaks(
    frame: pd.DataFrame, task: Task, rows: np.ndarray, protected_names: Sequence[str]
) -> list[PlanWarning]:
    """Find the features from which the target can be computed, or which were computed from it.

    Args:
        frame: The table.
        task: The task, which names the target and the features.
        rows: The indexes of the training and validation rows, ordered as `DataSplit.rows`.
        protected_names: The features that the user requested, which are never dropped.

    Returns:
        A warning for each such feature. It is `applied`, which means that the feature is dropped, unless
        the feature is protected or no feature would remain.
    """
    if len(rows) < MIN_ROWS or "image" in task.kinds:
        return []
    sample_size = np.clip(SAMPLE_CELLS // len(task.features), MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS)
    sample = frame.iloc[rows[:sample_size]]
    causes = {
        name: "copies or recodes"
        for name in task.features
        if _is_recoding(sample[name], sample[task.target], task.is_classification)
    }
    terms = find_formula_terms(sample, task.exclude_features(causes), exact=True)
    causes |= dict.fromkeys(terms, "is a term of an exact formula for")
    dropped_names = causes.keys() - set(protected_names)
    if len(dropped_names) == len(task.features):
        dropped_names = dropped_names - set(terms) if terms else set()
    return [
        PlanWarning(f"“{name}” is dropped, because it {cause} “{task.target}”.", "leak", name, applied=True)
        if name in dropped_names
        else PlanWarning(f"“{name}” {cause} “{task.target}”, and is in use. {LEAKAGE_HINT}", "leak", name)
        for name, cause in causes.items()
    ]


def _is_recoding(column: pd.Series, target: pd.Series, is_classification: bool) -> bool:
    """Return whether `column` is a copy, relabelling, binning or monotonic transform of `target`."""
    is_numeric = column.dtype.kind in "iuf"
    is_present = column.notna().to_numpy()
    codes, labels = pd.factorize(column, use_na_sentinel=False)[0], pd.factorize(target)[0]
    level_count, label_count = codes.max() + 1, labels.max() + 1
    if not is_classification:
        values = target.to_numpy(float)
        if is_numeric and _is_monotonic(column.to_numpy(float)[is_present], values[is_present]):
            return True
        if (
            not is_numeric
            and label_count == level_count <= len(codes) / 5
            and _is_functional_dependency(codes, labels)
        ):
            return True
        return _is_binning(codes[is_present], values[is_present])
    max_levels = label_count * (1 if is_numeric else MAX_CODES_PER_CLASS) + 2
    if level_count <= min(max_levels, len(codes) / 5) and _is_functional_dependency(codes, labels):
        return True
    # A binary trait of some classes, such as feathers among animals, is an ordinary feature.
    if 3 <= level_count <= label_count <= len(codes) / 5 and _is_functional_dependency(labels, codes):
        return True
    is_filled = is_present & (column != 0).to_numpy() if is_numeric else is_present
    if _is_functional_dependency(is_filled.astype(int), labels):
        return True
    codes, labels = codes[is_present], labels[is_present]
    if _is_functional_dependency(labels, codes) and _is_functional_dependency(codes, labels):
        return level_count <= label_count + 1
    return is_numeric and _is_binning(labels, column.to_numpy(float)[is_present])


def _is_functional_dependency(codes: np.ndarray, labels: np.ndarray) -> bool:
    """Return whether each code maps to one label, with few errors relative to predicting the mode."""
    if len(codes) < MIN_ROWS or (codes.max() + 1) * (labels.max() + 1) > 1e6:
        return False
    label_count = labels.max() + 1
    counts = np.bincount(codes * label_count + labels, minlength=(codes.max() + 1) * label_count)
    counts = counts.reshape(-1, label_count)
    error_count = len(codes) - counts.max(axis=1).sum()
    mode_error_count = len(codes) - counts.sum(axis=0).max()
    return bool(mode_error_count >= 5 and error_count <= 2 * MAX_MISMATCH_FRACTION * mode_error_count)


def _is_monotonic(values: np.ndarray, target: np.ndarray) -> bool:
    """Return whether `values` are a monotonic function of `target`, such as a copy or a logarithm."""
    if len(values) < MIN_ROWS or not np.isfinite(values).all():
        return False
    if np.mean(values == target) >= 1 - 5 * MAX_MISMATCH_FRACTION and np.median(target) != np.min(target):
        return True
    if abs(np.sign(np.diff(values)) @ np.sign(np.diff(target))) < len(values) / 2:
        return False
    for signed_values in (values, -values):
        steps = np.diff(signed_values[np.lexsort((signed_values, target))])
        if (steps >= 0).all() and np.count_nonzero(steps) >= min(10, len(np.unique(target)) - 1):
            return True
    return False


def _is_binning(codes: np.ndarray, values: np.ndarray) -> bool:
    """Return whether each code is an interval of `values`, with thresholds in dense regions.

    Well-separated clusters do not overlap either, but they only indicate a strong effect.
    """
    if len(codes) < MIN_ROWS or codes.max() >= MAX_RECODED_LEVELS or not np.isfinite(values).all():
        return False
    order = np.argsort(values, kind="stable")
    codes, values = codes[order], values[order]
    cuts = np.flatnonzero(np.diff(codes)) + 1
    if not len(cuts) or len(cuts) >= len(np.unique(codes)) or (values[cuts] == values[cuts - 1]).any():
        return False
    bins = np.split(values, cuts)
    is_dense = [
        upper[THRESHOLD_WINDOW_ROWS - 1] - lower[-THRESHOLD_WINDOW_ROWS] < 0.7 * min(lower.std(), upper.std())
        for lower, upper in pairwise(bins)
        if min(len(lower), len(upper)) >= 3 * THRESHOLD_WINDOW_ROWS
    ]
    return bool(is_dense) and 2 * sum(is_dense) >= len(is_dense)


def find_formula_terms(sample: pd.DataFrame, task: Task, *, exact: bool) -> list[str]:
    """Find the terms of a weighted sum, or of a product or ratio, that gives a numeric target.

    Args:
        sample: A sample of the training and validation rows.
        task: The task, which names the target and the features.
        exact: Whether the formula's error must be within the rounding of the target.

    Returns:
        The names of the terms, or an empty list if there is no such formula.
    """
    if task.is_classification:
        return []
    numbers = sample[[task.features[index] for index in task.get_feature_indices("number")]].astype(float)
    numbers = numbers.where(numbers.abs() < 1e100).loc[:, lambda frame: frame.isna().mean() <= 0.2]
    target = sample[task.target].to_numpy(float)
    tolerance = np.full(len(target), max(2 * _get_resolution(target), 1e-6 * target.std()))
    if terms := _find_linear_terms(numbers, target, tolerance if exact else None):
        return terms
    is_positive = target > 0
    factors = numbers[is_positive].loc[:, lambda frame: ~(frame <= 0).any()]
    # A ratio is usually stored rounded, so its logarithm carries its own rounding error.
    log_tolerance = tolerance[is_positive] / target[is_positive] + NEAR_FORMULA_ERROR / 2
    return _find_linear_terms(
        factors.apply(np.log), np.log(target[is_positive]), log_tolerance if exact else None
    )


def _get_resolution(values: np.ndarray) -> float:
    """Return the unit of the last decimal place that the values use, or 0 if they are not rounded."""
    return next((10.0**-digits for digits in range(7) if (values.round(digits) == values).all()), 0.0)


def _find_linear_terms(numbers: pd.DataFrame, target: np.ndarray, tolerance: np.ndarray | None) -> list[str]:
    """Return the columns of `numbers` that give `target` as a linear combination, or an empty list.

    The least-squares fit first treats missing values as zeros, as a spreadsheet sum does, and then uses only
    the complete rows. With a per-row `tolerance` the fit must be exact, and otherwise nearly exact.
    """
    is_complete = numbers.notna().all(axis=1).to_numpy()
    masks = [is_complete] if is_complete.all() else [np.ones(len(target), bool), is_complete]
    for mask in masks:
        if not 2 <= numbers.shape[1] <= min(MAX_FORMULA_COLUMNS, mask.sum() // 3) or not np.ptp(target[mask]):
            continue
        matrix = np.nan_to_num(numbers.to_numpy()[mask])
        y = target[mask] - target[mask].mean()
        standard_deviations = matrix.std(axis=0) + 1e-300
        matrix = (matrix - matrix.mean(axis=0)) / standard_deviations
        slopes = np.linalg.lstsq(matrix.T @ matrix, matrix.T @ y)[0]
        residuals, scale = y - matrix @ slopes, y.std()
        is_term = np.abs(slopes) > max(0.002 * scale, residuals.std())
        if tolerance is None:
            is_match = residuals.std() <= NEAR_FORMULA_ERROR * scale
        else:
            within_rounding = np.mean(np.abs(residuals) <= tolerance[mask]) >= 1 - MAX_MISMATCH_FRACTION
            is_match = within_rounding and residuals.std() <= 10 * NEAR_FORMULA_ERROR * scale
            is_match = is_match and _has_simple_weights(slopes[is_term] / standard_deviations[is_term])
        if is_match:
            return list(numbers.columns[is_term])
    return []


def _has_simple_weights(weights: np.ndarray) -> bool:
    """Return whether `weights` are few, round or equal. Many arbitrary weights indicate simulated data."""
    if len(weights) <= MAX_ARBITRARY_WEIGHTS:
        return True
    rounded = np.array([float(f"{weight:.2g}") for weight in weights])
    are_round = np.allclose(weights, rounded, rtol=0.002, atol=0)
    return are_round or np.allclose(weights, weights[0], rtol=0.01, atol=0)
