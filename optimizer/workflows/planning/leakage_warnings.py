"""Suspected target leakage. The evidence is not exact, so these features are reported but not dropped."""

import re

import numpy as np
import pandas as pd

from optimizer.workflows.planning.leakage import LEAKAGE_HINT, find_formula_terms
from optimizer.workflows.planning.splits import DataSplit
from optimizer.workflows.planning.targets import encode_y_true
from optimizer.workflows.task import PlanWarning, Task

SAMPLE_ROWS = 3_000
MIN_EXPLAINED_FRACTION = 0.96  # of the target's variation, explained by a single column
MIN_EXPLAINED_FRACTION_FOR_SIMILAR_NAMES = 0.5  # the same, for a column that is named after the target
_WORD_PATTERN = re.compile(r"[A-Z]?[^\W\d_A-Z]+|[A-Z]+(?![a-z])")


def find_suspected_leaks(frame: pd.DataFrame, task: Task, split: DataSplit) -> list[PlanWarning]:
    """Return an advisory warning for each feature of `task` that predicts the target implausibly well.

    The checks use the rows of `frame` that `split` assigns to training and validation, with one row from each
    group or set of duplicates.
    """
    rows = split.rows[: 4 * SAMPLE_ROWS]
    if not task.by_time:
        rows = rows[~pd.Index(split.units[rows]).duplicated()]
    rows = np.random.default_rng(0).permutation(rows[:SAMPLE_ROWS])
    sample = frame.iloc[rows]
    y_true = encode_y_true(sample[task.target], task)
    terms = find_formula_terms(sample, task, exact=False)
    causes = dict.fromkeys(terms, "is part of a formula that gives")
    similar_names = set(_find_similar_names(list(frame.columns), task.target))
    if not task.is_classification:
        y_true = pd.Series(y_true).rank().to_numpy()
    for name in task.features:
        explained_fraction = _compute_explained_fraction(column := sample[name], y_true, task)
        if explained_fraction >= MIN_EXPLAINED_FRACTION:
            causes[name] = "alone almost exactly predicts"
        elif task.is_classification and _is_present_for_one_class(column, y_true):
            causes[name] = "has a value for only one class of"
        elif name in similar_names and explained_fraction >= MIN_EXPLAINED_FRACTION_FOR_SIMILAR_NAMES:
            causes.setdefault(name, "closely follows, and by its name may be another measure of,")
    return [
        PlanWarning(f"“{name}” {cause} “{task.target}”. {LEAKAGE_HINT}", "leak", name)
        for name, cause in causes.items()
    ]


def _compute_explained_fraction(column: pd.Series, y_true: np.ndarray, task: Task) -> float:
    """Estimate the fraction of the variation in `y_true` that `column` explains.

    It compares neighbouring rows, sorted by `column`, with their expected difference in a random order.
    """
    is_ordered = pd.api.types.is_numeric_dtype(column) or pd.api.types.is_datetime64_any_dtype(column)
    keys = column.to_numpy() if is_ordered else pd.factorize(column)[0]
    y_true = y_true[np.argsort(keys, kind="stable")]
    if task.is_classification:
        class_fractions = np.bincount(y_true) / len(y_true)
        # Even a perfect ordering has one change between each pair of consecutive classes.
        variation = np.count_nonzero(np.diff(y_true)) - (np.count_nonzero(class_fractions) - 1)
        expected_variation = (1 - class_fractions @ class_fractions) * len(y_true)
    else:
        variation, expected_variation = (np.diff(y_true) ** 2).sum(), 2 * y_true.var() * len(y_true)
    return float(1 - variation / expected_variation) if expected_variation > 10 else 0.0


def _find_similar_names(names: list[str], target: str) -> list[str]:
    """Return the `names` that contain all words of `target`, unless more than half of them do.

    Examples are `grade1` for `grade3` and `price_per_metre` for `price`, but not `x1` among `x2` to `x9`.
    """

    def split_words(name: str) -> set[str]:
        return {word.casefold() for word in _WORD_PATTERN.findall(name)}

    target_words = split_words(target)
    matches = [name for name in names if split_words(name) >= target_words]
    return matches if len(matches) <= len(names) / 2 else []


def _is_present_for_one_class(column: pd.Series, y_true: np.ndarray) -> bool:
    """Return whether `column` has values in only one class, like a refund recorded after the outcome."""
    cells = column.to_numpy()
    is_present = pd.notna(cells)
    is_amount = column.dtype.kind in "iuf" and len(pd.unique(cells[is_present])) > 10
    labels = y_true[is_present][cells[is_present] != 0] if is_amount else y_true[is_present]
    if not len(labels) or np.ptp(labels):
        return False
    is_in_class = y_true == labels[0]
    return bool(len(labels) >= is_in_class.sum() / 5 and is_in_class.mean() ** len(labels) < 1e-9)
