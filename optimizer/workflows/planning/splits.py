"""The split of a table into training, validation and test rows. The search never uses the test rows."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from optimizer.tables.schema import TEST_SPLIT_COLUMN
from optimizer.workflows.planning.near_duplicates import link_near_duplicates
from optimizer.workflows.task import Task

VALIDATION_FRACTION = 0.2
MAX_HOLDOUT_ROWS = 30_000  # a larger holdout is slower, and barely more precise
TRAINING_ONLY_FOLD = -1


@dataclass(frozen=True)
class DataSplit:
    """The row indexes of a table's training, validation and test rows. Unusable rows are in none.

    The field names are the keys of the stored `.npz` file.

    Attributes:
        rows: The training and validation rows, ordered so that every prefix is a stratified random sample.
        parts: The fold that validates each of `rows`, or `TRAINING_ONLY_FOLD`. Its shape is (repeats, rows).
        test: The test rows.
        units: The group, time rank or set of duplicates of every row. A unit is never divided.
        by_time: Whether each fold trains only on the earlier folds (forward chaining).
    """

    rows: np.ndarray
    parts: np.ndarray
    test: np.ndarray
    units: np.ndarray
    by_time: bool = False

    def iter_folds(self, row_limit: int | None = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each fold's training indexes, at most `row_limit`, and validation indexes into `rows`."""
        for parts in self.parts:
            for fold in range(parts.max() + 1):
                is_training = parts < fold if self.by_time else parts != fold
                yield np.flatnonzero(is_training)[:row_limit], np.flatnonzero(parts == fold)

    @property
    def validation_rows(self) -> np.ndarray:
        """The table's row indexes in the order of a trial's validation predictions."""
        return self.rows[np.concatenate([validation for _, validation in self.iter_folds()])]

    def assign_test_rows(self) -> list[np.ndarray]:
        """Return for each fold the indexes into `test` that its model predicts.

        Averaging the folds' models would make the test score optimistic relative to the validation score.
        In a split by time, the last model predicts all test rows, since it has the latest training rows.
        """
        fold_count = int((self.parts.max(axis=1) + 1).sum())
        indexes = np.arange(len(self.test))
        folds = np.full(len(indexes), fold_count - 1) if self.by_time else indexes % fold_count
        return [indexes[folds == fold] for fold in range(fold_count)]

    def to_bytes(self) -> bytes:
        """Serialize the split as an `.npz` file."""
        buffer = io.BytesIO()
        np.savez(buffer, **vars(self))
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "DataSplit":
        """Load a split from `data`, the result of `to_bytes`."""
        with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
            return cls(
                arrays["rows"], arrays["parts"], arrays["test"], arrays["units"], bool(arrays["by_time"])
            )


def find_usable_rows(frame: pd.DataFrame, task: Task) -> np.ndarray:
    """Return a mask of the rows of `frame` with a target, and any positive weight and time `task` needs."""
    is_usable = frame[task.target].notna().to_numpy()
    if not task.is_classification:
        is_usable = np.isfinite(frame[task.target].to_numpy(float))
    if task.weight:
        is_usable = is_usable & (frame[task.weight] > 0).to_numpy()
    if task.by_time and task.split_by:
        is_usable = is_usable & (
            frame[task.split_by].notna().to_numpy() | _get_predefined_test_mask(frame, task)
        )
    return is_usable


def _get_predefined_test_mask(frame: pd.DataFrame, task: Task) -> np.ndarray:
    """Return a mask of the rows that come from a test file, or from an image set's test split."""
    is_test = np.arange(len(frame)) >= len(frame) - task.test_rows
    if "image" in task.kinds and TEST_SPLIT_COLUMN in frame:
        is_test |= (frame[TEST_SPLIT_COLUMN] == 1).to_numpy()
    return is_test


def make_split(frame: pd.DataFrame, task: Task) -> DataSplit:
    """Split the rows of a table. The same `frame` and `task` always give the same split.

    Args:
        frame: The table, followed by the `task.test_rows` rows of a test file, if any.
        task: The task, which sets the seed, the folds, the test fraction and any group or time columns.

    Returns:
        The split. It is stratified unless it is by time, and rows that a test file repeats are dropped.
    """
    rng = np.random.default_rng([task.seed, 1])
    is_usable, is_predefined_test = find_usable_rows(frame, task), _get_predefined_test_mask(frame, task)
    units = _assign_units(frame, task)
    strata = _assign_strata(frame[task.target], task, ~is_predefined_test)

    def select_holdout(rows: np.ndarray, fraction: float) -> np.ndarray:
        """Return a mask of `fraction` of `rows`: the latest, or a systematic sample of their units."""
        if task.by_time:
            return _assign_time_blocks(units[rows], np.array([1 - fraction])) == 0
        ranks = _rank_units(units[rows], strata[rows], rng)
        fraction = max(fraction, 1 / (ranks.max() + 1))
        offset = rng.random()
        return np.floor((ranks + 1) * fraction + offset) > np.floor(ranks * fraction + offset)

    rows = np.flatnonzero(is_usable & ~is_predefined_test)
    if is_predefined_test.any():
        test = np.flatnonzero(is_usable & is_predefined_test)
        duplicate_labels = label_duplicates(frame, task)
        rows = rows[~np.isin(duplicate_labels[rows], duplicate_labels[test])]
    else:
        is_test = select_holdout(rows, task.test_share)
        rows, test = rows[~is_test], rows[is_test]
    rows = rows[_make_stratified_order(strata[rows], rng)]
    if not len(rows):
        parts = [rows]
    elif task.folds == 1:
        is_validation = select_holdout(rows, min(VALIDATION_FRACTION, MAX_HOLDOUT_ROWS / len(rows)))
        parts = [np.where(is_validation, 0, TRAINING_ONLY_FOLD)]
    elif task.by_time:
        parts = [_assign_time_blocks(units[rows], np.linspace(0.5, 1, task.folds, endpoint=False))]
    else:
        parts = [_rank_units(units[rows], strata[rows], rng) % task.folds for _ in range(task.repeats)]
    return DataSplit(
        rows=rows.astype(np.int32),
        parts=np.array(parts, np.int8),
        test=test.astype(np.int32),
        units=units.astype(np.int32),
        by_time=task.by_time,
    )


def label_duplicates(frame: pd.DataFrame, task: Task) -> np.ndarray:
    """Return an integer label for each row of `frame`, which duplicate rows share.

    Rows that are equal in the features of `task` are duplicates. If features can match by chance, the target
    must match too. If even that can happen by chance, equal rows are independent observations, unless their
    counts indicate copying: grouping them would hold out entire feature combinations.
    """
    sample = frame.iloc[:: max(1, len(frame) // 5_000)]
    row_hashes = np.zeros(len(frame), np.uint64)
    expected_match_count = float(len(frame))  # of equal rows per row, if the columns were independent
    labelings = []
    for names in (task.features, [task.target]):
        for name in names:
            if expected_match_count >= 1:
                counts = np.bincount(pd.factorize(sample[name], use_na_sentinel=False)[0])
                expected_match_count *= float(counts @ (counts - 1)) / (len(sample) * (len(sample) - 1))
            hashes = pd.util.hash_pandas_object(frame[name], index=False).to_numpy()
            row_hashes = row_hashes * np.uint64(1_000_003) + hashes
        labelings.append(pd.factorize(row_hashes)[0])
        if expected_match_count < 1:
            return labelings[-1]
    return labelings[0] if _has_copied_rows(labelings[1]) else np.arange(len(frame))


def _has_copied_rows(labels: np.ndarray) -> bool:
    """Return whether the sizes of the sets of equal rows have a spike. By chance, they vary smoothly."""
    size_counts = np.bincount(np.bincount(labels), minlength=4)
    return bool((size_counts[2:] > 20 + 2 * (size_counts[1:-1] + np.append(size_counts[3:], 0))).any())


def encode_groups(frame: pd.DataFrame, names: Sequence[str]) -> np.ndarray:
    """Number the distinct combinations of values in some columns.

    Args:
        frame: The table.
        names: The columns that together identify a group.

    Returns:
        Each row's group, or -1 for a row in which all of these columns are missing.
    """
    groups, is_missing = np.zeros(len(frame), np.int64), np.ones(len(frame), bool)
    for name in names:
        codes, levels = pd.factorize(frame[name])
        groups = pd.factorize(groups * (len(levels) + 1) + codes + 1)[0]
        is_missing &= codes < 0
    return np.where(is_missing, -1, groups)


def _assign_units(frame: pd.DataFrame, task: Task) -> np.ndarray:
    """Return each row's group or time rank. A row without one is grouped only with its duplicates."""
    if task.split_by:
        groups = pd.factorize(frame[task.split_by], sort=task.by_time)[0]
    elif task.group_tolerances:
        groups = link_near_duplicates(frame, task.group_columns, task.group_tolerances)
    elif task.group_columns:
        groups = encode_groups(frame, task.group_columns)
    else:
        return np.arange(len(frame)) if task.by_time else label_duplicates(frame, task)
    if (groups >= 0).all():
        return groups
    return np.where(groups < 0, groups.max() + 1 + label_duplicates(frame, task), groups)


def _assign_strata(target: pd.Series, task: Task, is_non_test: np.ndarray) -> np.ndarray:
    """Return each row's class, or its target quintile among the rows that `is_non_test` selects."""
    if task.is_classification:
        return pd.factorize(target)[0]
    values = target.to_numpy(float)
    quantiles = np.quantile(values[is_non_test & np.isfinite(values)], [0.2, 0.4, 0.6, 0.8])
    return np.searchsorted(quantiles, values)


def _rank_units(units: np.ndarray, strata: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the rank of each row's unit, sorted by stratum and log size with random ties.

    Assigning the ranks round-robin therefore gives stratified folds of similar size.
    """
    _, first_rows, inverse, sizes = np.unique(
        units, return_index=True, return_inverse=True, return_counts=True
    )
    order = rng.permutation(len(first_rows))
    order = order[np.argsort((strata[first_rows] * 64 + np.log2(sizes).astype(int))[order], kind="stable")]
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order))
    return ranks[inverse]


def _assign_time_blocks(times: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return each row's block, or -1 before the first. Blocks begin at the quantiles `starts` of `times`.

    Rows with equal times are always in the same block.
    """
    unique_times = np.unique(times)
    cuts = np.searchsorted(unique_times, np.quantile(times, starts, method="lower"))
    cuts = np.unique(np.clip(cuts, 1, max(len(unique_times) - 1, 1)))
    return np.searchsorted(cuts, np.searchsorted(unique_times, times), side="right") - 1


def _make_stratified_order(strata: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a random permutation in which every prefix has about the same proportions of `strata`."""
    order = rng.permutation(len(strata))
    shuffled_strata = pd.Series(strata[order])
    progress = (
        shuffled_strata.groupby(shuffled_strata).cumcount().to_numpy() / np.bincount(strata)[strata[order]]
    )
    return order[np.argsort(progress, kind="stable")]
