"""Selection of a split by group, by time or by row order instead of the random split, with its warnings."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from optimizer.errors import InputError
from optimizer.workflows.planning import data_profile
from optimizer.workflows.planning.split_candidates import find_split_candidates
from optimizer.workflows.planning.split_evidence import MIN_RATIO, MIN_ROWS, SplitEvidence, measure_candidate
from optimizer.workflows.planning.splits import DataSplit, make_split
from optimizer.workflows.task import PlanWarning, Setup, Task

MIN_RETURNING_FRACTION = 0.95  # of the latest rows, for the table to be a panel
MIN_TIME_TO_GROUP_LOSS_RATIO = 1.5  # of the error on later rows to that on new groups


def select_split(
    frame: pd.DataFrame, task: Task, split: DataSplit, setup: Setup, apply_setup: Callable[[Setup], Task]
) -> tuple[Task | None, list[PlanWarning]]:
    """Compare the random split with splits by group, by time and by row order.

    Args:
        frame: The table, followed by the rows of a test file, if any.
        task: The task with a random split, and without the features that leak the target.
        split: The random split.
        setup: The user's choices. A chosen `validation` or `split_by` is never changed.
        apply_setup: Resolves changed choices to a task.

    Returns:
        The task to use instead, or None to keep the random split; and the warnings for the user.
    """
    if task.split_columns or task.by_time or "image" in task.kinds or len(split.rows) < MIN_ROWS:
        return None, []
    measurements = [
        measure_candidate(frame, task, split, candidate)
        for candidate in find_split_candidates(frame, task, split.rows)
    ]
    findings = _rank_evidence([evidence for evidence in measurements if evidence])
    for evidence in findings:
        if evidence.is_decisive and not setup.validation:
            try:
                selected_task = _apply_candidate(evidence, setup, apply_setup)
                selected_split = make_split(frame, selected_task)
                data_profile.check_split(frame, selected_task, selected_split, setup)
            except InputError:  # too few groups or classes for it, or `setup.repeats` with a split by time
                continue
            unresolved_findings = [other for other in findings if _is_unresolved(other, evidence)]
            warnings = [_build_warning(evidence, task, applied=True)]
            warnings += [_build_warning(other, task) for other in unresolved_findings]
            return selected_task, [*warnings, *_find_test_file_overlap(selected_task, selected_split)]
    return None, [_build_warning(evidence, task) for evidence in findings[:1]]


def _apply_candidate(evidence: SplitEvidence, setup: Setup, apply_setup: Callable[[Setup], Task]) -> Task:
    """Return the task that splits by the candidate. An unrequested group id stops being a feature."""
    kind, columns = evidence.candidate.kind, evidence.candidate.columns
    is_requested = not {*(setup.features or ()), *setup.keep}.isdisjoint(columns)
    if kind == "group" and (is_requested or not evidence.is_id):
        return replace(
            apply_setup(setup), group_columns=columns, group_tolerances=evidence.candidate.tolerances
        )
    return apply_setup(replace(setup, validation=kind, split_by=next(iter(columns), None)))


def _compute_returning_fraction(grouping: SplitEvidence, ordering: SplitEvidence) -> float:
    """Return the fraction of the latest third of the non-test rows whose group has earlier rows too."""
    rows = ordering.split.rows[np.argsort(ordering.split.units[ordering.split.rows], kind="stable")]
    earlier, later = np.split(grouping.split.units[rows], [len(rows) * 2 // 3])
    return float(np.isin(later, earlier).mean())


def _select_best_evidence(findings: list[SplitEvidence]) -> SplitEvidence | None:
    """Return the first decisive finding, or else the first, unless a later one has a clearly higher loss."""
    findings = [item for item in findings if item.is_decisive] or findings
    return max(
        findings,
        key=lambda item: item.comparison.relative_loss * (MIN_RATIO if item is findings[0] else 1),
        default=None,
    )


def _rank_evidence(findings: list[SplitEvidence]) -> list[SplitEvidence]:
    """Return the best grouping and the best ordering, with the one to adopt first."""
    grouping = _select_best_evidence([item for item in findings if item.candidate.kind == "group"])
    orderings = [item for item in findings if item.candidate.kind != "group"]
    ordering = _select_best_evidence(sorted(orderings, key=lambda item: item.candidate.kind == "order"))
    if not grouping or not ordering:
        return [item for item in (grouping, ordering) if item]
    if grouping.is_decisive != ordering.is_decisive:
        return [grouping, ordering] if grouping.is_decisive else [ordering, grouping]
    is_panel = _compute_returning_fraction(grouping, ordering) >= MIN_RETURNING_FRACTION
    is_harder = (
        ordering.comparison.candidate_loss
        >= MIN_TIME_TO_GROUP_LOSS_RATIO * grouping.comparison.candidate_loss
    )
    return [ordering, grouping] if is_panel or is_harder else [grouping, ordering]


def _is_unresolved(other: SplitEvidence, adopted: SplitEvidence) -> bool:
    """Return whether `other` still applies under the `adopted` split, because groups recur over time."""
    if other is adopted:
        return False
    grouping, ordering = (other, adopted) if other.candidate.kind == "group" else (adopted, other)
    return _compute_returning_fraction(grouping, ordering) >= 0.5


def _find_test_file_overlap(task: Task, split: DataSplit) -> list[PlanWarning]:
    """Return a warning if the test file shares groups with the training rows."""
    if task.by_time or not task.test_rows:
        return []
    shared_count = int(np.isin(split.units[split.test], split.units[split.rows]).sum())
    message = (
        f"{shared_count:,} of the test file's {len(split.test):,} rows have the same "
        f"{data_profile.quote_columns(task.split_columns)} as a training row, so the test score is "
        "optimistic for new groups."
    )
    return [PlanWarning(message, "group", task.split_by)] if shared_count else []


def _build_warning(evidence: SplitEvidence, task: Task, applied: bool = False) -> PlanWarning:
    candidate, comparison = evidence.candidate, evidence.comparison
    metric, power = ("Brier score", 1.0) if task.is_classification else ("RMSE", 0.5)
    random_score, candidate_score = (
        float(f"{loss**power:.3g}") for loss in (comparison.random_loss, comparison.candidate_loss)
    )
    if candidate.kind == "group":
        subject = data_profile.quote_columns(candidate.columns)
        new_rows = f"new {'values' if len(candidate.columns) == 1 else 'combinations'} of {subject}"
    else:
        subject = data_profile.quote_columns(candidate.columns) if candidate.columns else "row order"
        new_rows = f"rows with a later {subject}" if candidate.columns else "later rows of the file"
    scores = (
        f"A fast probe model's {metric} is {random_score:,g} on random rows, "
        f"but {candidate_score:,g} on {new_rows}."
    )
    if applied:
        message = f"The split is by {subject}, because a random split would be optimistic. {scores}"
    else:
        message = (
            f"The score may be optimistic. {scores} If the model will predict those, split by {subject}."
        )
    column = candidate.columns[0] if len(candidate.columns) == 1 else None
    return PlanWarning(
        message, candidate.kind, column, applied, {"random": random_score, candidate.kind: candidate_score}
    )
