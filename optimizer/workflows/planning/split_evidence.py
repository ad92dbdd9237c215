"""Measurement of how optimistic a random split is, compared with one candidate split.

Each candidate is evaluated on rows that are outside both the random test set and its own test set. Whichever
split is adopted, none of its test rows is part of the evidence for it.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd

from optimizer.workflows.planning.probe import ProbeModel
from optimizer.workflows.planning.split_candidates import SplitCandidate, are_contiguous, have_equal_sizes
from optimizer.workflows.planning.splits import DataSplit, make_split
from optimizer.workflows.task import Task

MIN_ROWS = 40
SAMPLE_ROWS = 1_500
RUN_ROWS = 20  # consecutive rows that are sampled together
FOLD_COUNT = 3
MIN_Z_SCORE = 3.0
MIN_IRREGULAR_Z_SCORE = 5.0  # for irregular, uncorrelated times: the probe's trees extrapolate noise
MIN_RATIO = 1.2  # of squared errors
MIN_REPORTED_RATIO = 1.4  # for a grouping or a row order that is not adopted
MAX_MISSING_TIME_FRACTION = 0.02  # as a fraction of the rows, which a split by time drops
MIN_UNORDERED_TIME_RATIO = 1.7
LARGE_ORDER_GAP = 0.3  # as a fraction of the target's variance
MIN_DRIFT_RATIO = 1.05
PERIOD_COUNT = 10


@dataclass(frozen=True)
class LossComparison:
    """The probe's mean squared errors on the same rows, under random folds and under a candidate's."""

    random_loss: float
    candidate_loss: float
    constant_loss: float  # of predicting the mean
    z_score: float

    @classmethod
    def from_losses(
        cls, random_losses: np.ndarray, candidate_losses: np.ndarray, probe: ProbeModel, units: np.ndarray
    ) -> "LossComparison":
        """Compare the per-row `random_losses` and `candidate_losses` of `probe` by a paired z-test.

        The rows that share a value in `units` are summed.
        """
        is_scored = np.isfinite(random_losses + candidate_losses)
        units = pd.factorize(units[is_scored])[0]
        # Absolute errors have more power under heavy tails, and squared errors for classes.
        differences = [
            np.bincount(units, candidate_losses[is_scored] ** power - random_losses[is_scored] ** power)
            for power in (0.5, 1)
        ]
        z_score = max(
            values.mean() * np.sqrt(len(values)) / (values.std() + 1e-300) for values in differences
        )
        constant_loss = probe.target.var(axis=0).sum()
        return cls(
            random_losses[is_scored].mean(), candidate_losses[is_scored].mean(), constant_loss, z_score
        )

    @property
    def ratio(self) -> float:
        """The candidate's loss divided by the loss under random folds."""
        # The floor keeps two nearly perfect scores from having a large ratio.
        floor = 0.002 * self.constant_loss + 1e-300
        return (self.candidate_loss + floor) / (self.random_loss + floor)

    @property
    def relative_loss(self) -> float:
        """The candidate's loss as a fraction of the target's variance."""
        return self.candidate_loss / (self.constant_loss + 1e-300)

    @property
    def gap(self) -> float:
        """The increase in loss as a fraction of the target's variance."""
        return (self.candidate_loss - self.random_loss) / (self.constant_loss + 1e-300)

    @property
    def is_significant(self) -> bool:
        """Whether the increase in loss is both large and statistically significant."""
        return self.ratio >= MIN_RATIO and self.z_score >= MIN_Z_SCORE


@dataclass(frozen=True)
class SplitEvidence:
    """A candidate whose split gives a worse probe score than the random split."""

    candidate: SplitCandidate
    split: DataSplit
    comparison: LossComparison
    is_decisive: bool  # whether to adopt the split, rather than give an advisory warning
    is_id: bool = False  # whether its single column is only a label of the groups


def measure_candidate(
    frame: pd.DataFrame, task: Task, split: DataSplit, candidate: SplitCandidate
) -> SplitEvidence | None:
    """Score the probe under random folds and under the candidate's folds.

    Args:
        frame: The table, followed by the rows of a test file, if any.
        task: The task with a random split.
        split: The random split.
        candidate: The grouping or ordering to compare it with.

    Returns:
        The evidence, or None if the difference is too small to report or the rows are too few.
    """
    measure = _measure_grouping if candidate.kind == "group" else _measure_ordering
    return measure(frame, task, split, candidate)


def _get_shared_rows(split: DataSplit, candidate_split: DataSplit) -> np.ndarray:
    return np.intersect1d(split.rows, candidate_split.rows, assume_unique=True)


def _sample_by_unit(units: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the indices of about `SAMPLE_ROWS` rows, taken by unit so that rows keep their neighbours."""
    if len(units) <= SAMPLE_ROWS:
        return np.arange(len(units))
    units = pd.factorize(units)[0]
    order = rng.permutation(len(units))
    max_rows_per_unit = max(RUN_ROWS, SAMPLE_ROWS // (units.max() + 1))
    order = order[pd.Series(units[order]).groupby(units[order]).cumcount() < max_rows_per_unit]
    priorities = rng.permutation(units.max() + 1)[units[order]]
    return np.sort(order[np.argsort(priorities, kind="stable")[:SAMPLE_ROWS]])


def _make_folds(units: np.ndarray, rng: np.random.Generator) -> list[tuple[np.ndarray, np.ndarray]]:
    units = pd.factorize(units)[0]
    folds = rng.permutation(units.max() + 1)[units] % FOLD_COUNT
    return [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in np.unique(folds)]


def _measure_grouping(
    frame: pd.DataFrame, task: Task, split: DataSplit, candidate: SplitCandidate
) -> SplitEvidence | None:
    rng = np.random.default_rng(0)
    group_split = make_split(
        frame, replace(task, group_columns=candidate.columns, group_tolerances=candidate.tolerances)
    )
    rows = _get_shared_rows(split, group_split)
    rows = rows[_sample_by_unit(group_split.units[rows], rng)]
    sample, groups = frame.iloc[rows], pd.factorize(group_split.units[rows])[0]
    if len(rows) < MIN_ROWS or groups.max() < FOLD_COUNT or len(np.unique(split.units[rows])) < FOLD_COUNT:
        return None
    probe = ProbeModel.from_rows(sample, task, groups)
    random_folds = _make_folds(split.units[rows], rng)
    grouped_folds = _make_folds(groups, rng)
    grouped_losses = probe.compute_losses(grouped_folds)
    is_feature = set(candidate.columns) <= set(task.features)
    random_losses = probe.compute_losses(random_folds, groups if is_feature else None)
    comparison = LossComparison.from_losses(random_losses, grouped_losses, probe, split.units[rows])
    if not comparison.is_significant:
        return None

    # A postcode with a real effect also makes unseen groups harder. Entities show additional signs.
    is_recognizable = True
    if is_feature and len(candidate.columns) == 1:
        # A coarser category, as a city is of postcodes, shares the effect without identifying a group.
        coarser_names = [
            name
            for name in (task.features[index] for index in task.get_feature_indices("category"))
            if sample[name].nunique() < groups.max() / 2
        ]
        reduced_task = task.exclude_features([*candidate.columns, *coarser_names])
        reduced_probe = ProbeModel.from_rows(sample, reduced_task, groups)
        random_losses = reduced_probe.compute_losses(random_folds)
        grouped_losses = reduced_probe.compute_losses(grouped_folds)
        reduced_comparison = LossComparison.from_losses(
            random_losses, grouped_losses, probe, split.units[rows]
        )
        is_recognizable = reduced_comparison.is_significant and reduced_comparison.gap >= comparison.gap / 4
    all_groups = group_split.units[np.sort(group_split.rows)]
    group_count = len(pd.unique(all_groups))
    are_small = group_count >= np.sqrt(len(all_groups))
    sign_count = sum((is_recognizable, are_small, are_contiguous(all_groups), have_equal_sizes(all_groups)))
    is_decisive = _is_entity_effect(comparison, sign_count, group_count)
    if not is_decisive and (not sign_count or group_count < 20 or comparison.ratio < MIN_REPORTED_RATIO):
        return None
    is_id = _is_id(sample, candidate, probe, groups)
    return SplitEvidence(candidate, group_split, comparison, is_decisive, is_id)


def _is_entity_effect(comparison: LossComparison, sign_count: int, group_count: int) -> bool:
    """Return whether to split by the groups. Fewer signs of entities require a larger loss increase."""
    ratio, gap = comparison.ratio, comparison.gap
    if sign_count <= 1 or group_count < 15:
        return sign_count > 0 and ratio >= 5 and gap >= 0.6
    if sign_count == 2:
        return ratio >= 5 or (ratio >= 1.75 and gap >= 0.25) or gap >= 0.45
    return gap >= 0.1 or ratio >= 2.5


def _is_id(sample: pd.DataFrame, candidate: SplitCandidate, probe: ProbeModel, groups: np.ndarray) -> bool:
    """Return whether the group column is only a label, rather than a measurement related to the target."""
    column = sample[candidate.columns[0]]
    if len(candidate.columns) > 1:
        return False
    if column.dtype.kind not in "iuf":
        return True
    means = pd.DataFrame(probe.target).groupby(groups).mean()
    ranks = column.groupby(groups).first().rank()
    correlation = means.loc[:, means.std() > 0].corrwith(ranks).abs().max()
    return bool((column.dropna() % 1 == 0).all() and not correlation * np.sqrt(len(means)) >= MIN_Z_SCORE)


def _measure_ordering(
    frame: pd.DataFrame, task: Task, split: DataSplit, candidate: SplitCandidate
) -> SplitEvidence | None:
    rng = np.random.default_rng(0)
    time_split = make_split(frame, replace(task, by_time=True, split_by=next(iter(candidate.columns), None)))
    rows = rng.permutation(_get_shared_rows(split, time_split))
    rows = rows[np.argsort(time_split.units[rows], kind="stable")]
    rows = rows[_sample_by_unit(np.arange(len(rows)) // RUN_ROWS, rng)]
    if len(rows) < MIN_ROWS or len(np.unique(split.units[rows])) < FOLD_COUNT:
        return None
    # The blocks start at 1/2, 2/3 and 5/6, so they train on as many rows as the random folds do on average.
    times = time_split.units[rows]
    start_times = times[len(rows) * np.arange(FOLD_COUNT, 2 * FOLD_COUNT) // (2 * FOLD_COUNT)]
    starts = np.searchsorted(times, start_times)
    bounds = np.unique([*starts[starts >= MIN_ROWS / 4], len(rows)])
    if len(bounds) < 2:
        return None
    indices = np.arange(len(rows))
    probe = ProbeModel.from_rows(frame.iloc[rows], task, indices // RUN_ROWS, candidate.columns)
    forward_folds = [(indices[:start], indices[start:end]) for start, end in pairwise(bounds)]
    forward_losses = probe.compute_losses(forward_folds)
    random_folds = _make_folds(split.units[rows], rng)
    random_losses = probe.compute_losses(random_folds)
    comparison = LossComparison.from_losses(random_losses, forward_losses, probe, split.units[rows])
    if candidate.kind == "order":
        # Concatenated batches of experiments differ only in their features (covariate shift). Under
        # concept drift, a row's period adds information to its features.
        period_losses = probe.compute_losses(random_folds, indices * PERIOD_COUNT // len(rows))
        period_comparison = LossComparison.from_losses(period_losses, random_losses, probe, split.units[rows])
        has_drift = period_comparison.is_significant
        is_large = comparison.is_significant and comparison.gap >= LARGE_ORDER_GAP
        is_decisive = not candidate.sorted_by and (
            is_large or (has_drift and comparison.ratio >= MIN_DRIFT_RATIO)
        )
        is_reported = comparison.ratio >= MIN_REPORTED_RATIO and (
            is_large if candidate.sorted_by else comparison.is_significant
        )
    else:
        is_reported = comparison.is_significant and (
            candidate.is_regular or candidate.is_autocorrelated or comparison.z_score >= MIN_IRREGULAR_Z_SCORE
        )
        is_decisive = (
            is_reported
            and (candidate.is_series or comparison.ratio >= MIN_UNORDERED_TIME_RATIO)
            and frame[candidate.columns[0]].iloc[split.rows].isna().mean() <= MAX_MISSING_TIME_FRACTION
        )
    if not is_decisive and not is_reported:
        return None
    return SplitEvidence(candidate, time_split, comparison, bool(is_decisive))
