"""Detection of randomly assigned id numbers among the features, by their values rather than their names."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

from optimizer.workflows.task import PlanWarning, Task

MIN_ROW_COUNT = 100  # in fewer rows, a real effect on the target may go unnoticed
MIN_ID = 100_000
SAMPLE_SIZE = 20_000
BIN_COUNT = 5
SIGNIFICANCE_LEVEL = 0.005


def find_random_ids(
    frame: pd.DataFrame, task: Task, rows: np.ndarray, protected_names: Sequence[str]
) -> list[PlanWarning]:
    """Find features of unique, long integers that are uniformly distributed and unrelated to the target.

    Args:
        frame: The table.
        task: The task, which names the target and the features.
        rows: The indexes of the training and validation rows, ordered as `DataSplit.rows`.
        protected_names: The features that the user requested, which are never dropped.

    Returns:
        An applied warning for each such feature, or none if no other feature would remain.
    """
    rows = rows[:SAMPLE_SIZE]
    names = [
        name
        for name, kind in zip(task.features, task.kinds, strict=True)
        if len(rows) >= MIN_ROW_COUNT
        and kind == "number"
        and name not in (*protected_names, task.split_by)
        and _is_uniform_and_unique(values := frame[name].iloc[rows])
        and _is_independent(values, frame[task.target].iloc[rows], task.is_classification)
    ]
    if len(names) == len(task.features):
        return []
    cause = f"its values are unique integers that are unrelated to “{task.target}”, as ids are"
    return [PlanWarning(f"“{name}” is dropped, because {cause}.", "id", name, applied=True) for name in names]


def _is_uniform_and_unique(values: pd.Series) -> bool:
    """Return whether `values` are unique large integers that pass a chi-square test of uniformity."""
    if values.dtype.kind != "i" or values.min() < MIN_ID or not values.is_unique:
        return False
    counts = np.histogram(values.to_numpy(float), 2 * BIN_COUNT)[0]
    statistic = np.sum((counts - counts.mean()) ** 2) / counts.mean()
    return bool(special.chdtrc(len(counts) - 1, statistic) > SIGNIFICANCE_LEVEL)


def _is_independent(values: pd.Series, target: pd.Series, is_classification: bool) -> bool:
    """Return whether `values` pass a Spearman test for a trend and a chi-square test of independence."""
    labels = pd.Series(pd.factorize(target, sort=True)[0])
    ranks, label_ranks = values.rank(pct=True).to_numpy(), labels.rank(pct=True).to_numpy()
    trend_statistic = len(values) * np.corrcoef(ranks, label_ranks)[0, 1] ** 2
    groups = labels.to_numpy() if is_classification else np.ceil(BIN_COUNT * label_ranks)
    counts = pd.crosstab(np.ceil(BIN_COUNT * ranks), groups).to_numpy()
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    degrees_of_freedom = (counts.shape[0] - 1) * (counts.shape[1] - 1)
    p_values = special.chdtrc(
        [1, degrees_of_freedom], [trend_statistic, np.sum((counts - expected) ** 2 / expected)]
    )
    return bool(p_values.min() > SIGNIFICANCE_LEVEL)
