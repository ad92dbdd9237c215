"""Screening for groupings and orderings under which a table's rows may not be independent.

It is lenient and fits no trees. It lets most tables skip the probe, and never changes a split by itself.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from optimizer.workflows.planning import near_duplicates
from optimizer.workflows.planning.probe import ProbeModel, encode_target
from optimizer.workflows.planning.repeating_columns import count_pairs, find_repeating_columns, sample_pairs
from optimizer.workflows.planning.splits import encode_groups
from optimizer.workflows.task import Task

SAMPLE_ROWS = 20_000
MAX_COLUMNS = 80
MAX_CANDIDATES = 2  # of groupings, and of orderings
MIN_GROUPS = 8
MIN_TIMES = 8
MIN_COUNTER_VALUES = 50  # of a column that is not sorted
MIN_Z_SCORE = 3.0
MIN_CORRELATION = 0.05
MIN_RUNNER_UP_FRACTION = 0.4  # of the strongest candidate's correlation
MAX_GRADIENT_FEATURES = 10
EPOCH_RANGES = ((3e8, 4e9), (3e11, 4e12))  # Unix times in seconds and in milliseconds
YEAR_RANGE = (1900, 2100)


@dataclass(frozen=True)
class SplitCandidate:
    """A grouping or ordering of the rows that may replace the random split.

    Attributes:
        kind: Whether to split by group, by a time column or by row order.
        columns: The group or time columns. It is empty for the row order.
        is_series: Whether the times are evenly spaced, or the file is sorted by them.
        tolerances: For a grouping of near duplicates, the tolerance of each column.
        sorted_by: A column that is not a time and explains the row order.
        is_regular: Whether the times are evenly spaced, with equal row counts.
        is_autocorrelated: Whether neighbours in time have significantly similar targets or residuals.
    """

    kind: Literal["group", "time", "order"]
    columns: tuple[str, ...] = ()
    is_series: bool = False
    tolerances: tuple[float, ...] = ()
    sorted_by: str | None = None
    is_regular: bool = False
    is_autocorrelated: bool = False


def have_equal_sizes(codes: np.ndarray) -> bool:
    """Return whether the groups in `codes` vary less in size than independent draws would."""
    sizes = np.unique(codes, return_counts=True)[1]
    return bool(sizes.var() <= 0.4 * (sizes.mean() - 1))


def are_contiguous(codes: np.ndarray) -> bool:
    """Return whether the rows of each group in `codes` are consecutive, with few exceptions."""
    group_count = len(pd.unique(codes))
    break_count = np.count_nonzero(np.diff(codes)) + 1 - group_count
    return bool(break_count <= min(0.2 * (len(codes) - group_count), 2 * group_count))


def find_split_candidates(frame: pd.DataFrame, task: Task, rows: np.ndarray) -> list[SplitCandidate]:
    """Find the groupings and orderings in which neighbouring rows have similar targets.

    Args:
        frame: The table.
        task: The task, which names the target and the features. A candidate need not be a feature.
        rows: The training and validation rows of the random split, ordered as `DataSplit.rows`.

    Returns:
        Up to `MAX_CANDIDATES` groupings and as many orderings, each kind with the strongest first.
    """
    names = _select_searched_columns(frame, task, rows)
    indices = np.sort(rows[:SAMPLE_ROWS])
    sample = frame.iloc[indices]
    probe = ProbeModel.from_rows(sample, task)
    residuals = probe.compute_linear_residuals()
    signals = np.hstack([probe.target, residuals])
    # The gradients detect drifting coefficients.
    coefficient_gradients = residuals[:, :1] * probe.numbers[:, 1 : MAX_GRADIENT_FEATURES + 1]

    groupings = {
        SplitCandidate("group", key): _measure_similarity(signals, *sample_pairs(codes))
        for key, codes in _list_groupings(sample[names], task).items()
    }
    if len(frame) <= near_duplicates.MAX_ROWS:
        groupings |= _find_near_duplicate_grouping(frame, task, rows, max(groupings.values(), default=0))
    orderings = {}
    for candidate, times in _list_orderings(frame, task, names, indices).items():
        order = np.random.default_rng(0).permutation(np.flatnonzero(pd.notna(times)))
        order = order[np.argsort(times[order], kind="stable")]
        if not task.test_rows:
            order = order[: int(len(order) * (1 - task.test_share))]
        similarity = _measure_similarity(np.hstack([signals, coefficient_gradients]), order[:-1], order[1:])
        # In a panel, neighbours in time belong to different groups, so a time column always qualifies.
        strength = similarity + MIN_CORRELATION * bool(candidate.columns)
        orderings[replace(candidate, is_autocorrelated=similarity > 0)] = strength
    return [*_select_strongest(groupings), *_select_strongest(orderings)]


def _select_searched_columns(frame: pd.DataFrame, task: Task, rows: np.ndarray) -> list[str]:
    """Return up to `MAX_COLUMNS` names, preferring dates, then non-floats by descending cardinality."""
    names = [name for name in frame.columns if name not in (task.target, task.weight)]
    if len(names) <= MAX_COLUMNS:
        return names
    kinds = {name: dtype.kind for name, dtype in frame.dtypes.items()}
    cardinalities = frame[[name for name in names if kinds[name] != "f"]].iloc[rows[:300]].nunique()
    return sorted(names, key=lambda name: (kinds[name] != "M", -cardinalities.get(name, 0)))[:MAX_COLUMNS]


def _find_near_duplicate_grouping(
    frame: pd.DataFrame, task: Task, rows: np.ndarray, exact_similarity: float
) -> dict[SplitCandidate, float]:
    """Return a grouping of near duplicates, if its similarity clearly exceeds `exact_similarity`."""
    sample = frame[[*task.features[:MAX_COLUMNS], task.target]].iloc[np.sort(rows)]
    tolerances = near_duplicates.find_near_duplicates(sample, task.target)
    if not tolerances:
        return {}
    candidate = SplitCandidate("group", tuple(tolerances), tolerances=tuple(tolerances.values()))
    groups = near_duplicates.link_near_duplicates(sample, candidate.columns, candidate.tolerances)
    similarity = _measure_similarity(encode_target(sample[task.target], task), *sample_pairs(groups))
    return {candidate: similarity} if similarity > 1.25 * exact_similarity else {}


def _select_strongest(similarities: dict[SplitCandidate, float]) -> list[SplitCandidate]:
    ranked = sorted(similarities, key=lambda candidate: -similarities[candidate])
    threshold = max([MIN_CORRELATION, *(MIN_RUNNER_UP_FRACTION * value for value in similarities.values())])
    return [candidate for candidate in ranked if similarities[candidate] >= threshold][:MAX_CANDIDATES]


def _measure_similarity(signals: np.ndarray, left: np.ndarray, right: np.ndarray) -> float:
    """Return the largest correlation of a signal between paired rows, or 0 if it is not significant."""
    if len(left) < 10:
        return 0.0
    centered = signals - signals[left].mean(axis=0)
    variances = (centered[left] ** 2 + centered[right] ** 2).mean(axis=0) / 2
    correlation = float(((centered[left] * centered[right]).mean(axis=0) / (variances + 1e-300)).max())
    return correlation if correlation * np.sqrt(len(left)) >= MIN_Z_SCORE else 0.0


def _list_groupings(sample: pd.DataFrame, task: Task) -> dict[tuple[str, ...], np.ndarray]:
    """Return the distinct partitions of the rows. Of two that nearly coincide, the finer one is kept.

    Dates are handled as orderings, since a split by time keeps equal dates together too.
    """
    keys: list[tuple[str, ...]] = [(name,) for name in sample.columns]
    keys.sort(key=lambda key: "OiufM".find(sample[key[0]].dtype.kind))  # an id before a measurement
    if repeating_key := find_repeating_columns(sample, task.target, include_coarse=True):
        keys.append(repeating_key)
    partitions = {}
    for key in keys:
        codes = encode_groups(sample, key)
        pair_count = count_pairs(codes)
        if 10 <= pair_count <= len(codes) ** 2 / 2 / (MIN_GROUPS - 2) and np.mean(codes < 0) <= 0.5:
            partitions[key] = (pair_count, codes)
    # A measurement that is part of the key merges the few groups that share its value by chance.
    if repeating_key in partitions:
        for name in repeating_key:
            pair_count = partitions.get((name,), (0.0,))[0]
            if sample[name].dtype.kind in "iuf" and 1.02 < pair_count / partitions[repeating_key][0] < 1.6:
                del partitions[name,]
    groupings: dict[tuple[str, ...], np.ndarray] = {}
    finer_groupings: list[tuple[int, np.ndarray, np.ndarray]] = []
    # Finer partitions come first, with a small penalty on keys of several columns.
    for key in sorted(partitions, key=lambda key: partitions[key][0] * (1 + len(key) // 2 / 50)):
        codes = partitions[key][1]
        group_count = codes.max() + 1
        is_attribute = any(
            group_count >= count / 2 and np.mean(codes[left] == codes[right]) >= 0.98
            for count, left, right in finer_groupings[:20]
        )
        if group_count >= MIN_GROUPS and not is_attribute:
            groupings[key] = codes
            if len(key) == 1:
                finer_groupings.append((group_count, *sample_pairs(codes)))
    return {
        key: codes for key, codes in groupings.items() if len(key) > 1 or sample[key[0]].dtype.kind != "M"
    }


def _list_orderings(
    frame: pd.DataFrame, task: Task, names: list[str], indices: np.ndarray
) -> dict[SplitCandidate, np.ndarray]:
    """Return each ordering's times at `indices`, including the row order if no time column gives it."""
    orderings: dict[SplitCandidate, np.ndarray] = {}
    sorted_by, is_sorted_by_time = None, False
    for name in names:
        column = frame[name].iloc[indices]
        values = column.dropna()
        if column.dtype.kind not in "iufM":
            codes = pd.factorize(values)[0]
            if (
                name in task.features
                and 1 <= codes.max(initial=0) < len(codes) / 20
                and are_contiguous(codes)
            ):
                sorted_by = name
            continue
        if len(values) < len(column) / 2 or values.min() == values.max():
            continue
        is_sorted = values.is_monotonic_increasing or values.is_monotonic_decreasing
        is_regular = _is_regular(frame[name].iloc[: len(frame) - task.test_rows], values)
        is_year = _are_integers_within(values, *YEAR_RANGE)
        if column.dtype.kind == "M":
            is_time = values.nunique() >= MIN_TIMES
        elif is_regular:
            is_time = values.nunique() >= (MIN_TIMES if is_sorted or is_year else MIN_COUNTER_VALUES)
        elif is_sorted:
            is_time = any(low <= values.min() and values.max() <= high for low, high in EPOCH_RANGES)
        else:  # amounts of this magnitude vary by larger factors than Unix times do
            is_time = values.max() / 1.5 < values.min() and any(
                _are_integers_within(values, *bounds) for bounds in EPOCH_RANGES
            )
        is_row_number = (
            is_sorted and column.dtype.kind != "M" and name not in task.features and values.is_unique
        )
        if is_time and not is_row_number:
            candidate = SplitCandidate("time", (name,), is_sorted or is_regular, is_regular=is_regular)
            orderings[candidate] = column.to_numpy()
            is_sorted_by_time |= is_sorted
        elif is_sorted and name in task.features and not is_year:
            sorted_by = name
    if not is_sorted_by_time:
        orderings[SplitCandidate("order", is_series=True, sorted_by=sorted_by)] = indices
    target = frame[task.target].iloc[indices]
    return {
        candidate: times
        for candidate, times in orderings.items()
        if _has_date_column(frame, candidate)
        or not _is_sorted_target(target.iloc[np.argsort(times, kind="stable")], task)
    }


def _are_integers_within(values: pd.Series, low: float, high: float) -> bool:
    return values.dtype.kind in "iuf" and bool(values.between(low, high).all() and (values % 1 == 0).all())


def _has_date_column(frame: pd.DataFrame, candidate: SplitCandidate) -> bool:
    return any(frame[name].dtype.kind == "M" for name in candidate.columns)


def _is_regular(column: pd.Series, sample: pd.Series) -> bool:
    """Return whether `column` holds evenly spaced integer or date periods with equal row counts."""
    if column.dtype.kind == "f" and (sample % 1 != 0).any():
        return False
    times = column.dropna().to_numpy()
    if times.dtype.kind == "f" and not (np.abs(times) < 2**53).all():
        return False
    unique_times = np.unique(times)
    steps = np.diff(unique_times.astype(np.int64).astype(float))
    is_even = np.mean(np.abs(steps / np.median(steps) - 1) <= 0.11) >= 0.75 if steps.all() else False
    return bool(is_even) and have_equal_sizes(times)


def _is_sorted_target(target: pd.Series, task: Task) -> bool:
    """Return whether `target` is sorted, entirely or in a few blocks, which must not count as drift."""
    if task.is_classification:
        codes = pd.factorize(target)[0]
        change_count = np.count_nonzero(np.diff(codes))
        return bool(change_count < min(3 * (codes.max() + 1), len(codes) / 10) + codes.max())
    steps = np.diff(target.to_numpy(float))
    return bool(min((steps < 0).mean(), (steps > 0).mean()) <= 0.02)
