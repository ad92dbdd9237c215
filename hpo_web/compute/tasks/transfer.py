"""Tasks that select past studies for transfer learning, and take snapshots of their results."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hpo_web.compute.hosts import PastStudiesHost
from hpo_web.compute.messages import SplitTable
from hpo_web.compute.replica import build_past_study
from optimizer import PastStudy, Space
from optimizer.transfer.matching import GOOD_MATCH, match


@dataclass(frozen=True)
class SourceCandidate:
    """A past study that may become a source.

    Attributes:
        id: The study's primary key.
        space: Its hyperparameters, in the JSON form of `Space.from_dict`.
        has_table: Whether it is a study on a table.
        has_same_task: Whether its task type is that of the new study.
    """

    id: int
    space: dict[str, Any]
    has_table: bool
    has_same_task: bool


def choose_sources(
    host: PastStudiesHost,
    space: Space,
    table: SplitTable | None,
    candidates: Sequence[SourceCandidate],
    max_count: int,
) -> tuple[dict[int, float], list[int]]:
    """Select the past studies that match a new study best, preferring those with the same task type.

    Args:
        host: Reads the past studies.
        space: The new study's search space.
        table: The new study's table and split, if it is on a table.
        candidates: The studies to select from.
        max_count: The maximum number to select.

    Returns:
        The match scores of the selected studies by id, and the ids of those rejected for test leakage.
    """
    match_scores = {candidate.id: match(space, Space.from_dict(candidate.space)) for candidate in candidates}
    selected_scores: dict[int, float] = {}
    leaking_ids = []
    test_rows = None
    if table:
        from hpo_web.compute.leakage import HeldOutRows

        test_rows = HeldOutRows(table)
    for candidate in sorted(
        candidates, key=lambda candidate: (not candidate.has_same_task, -round(match_scores[candidate.id], 1))
    ):
        if match_scores[candidate.id] < GOOD_MATCH or len(selected_scores) == max_count:
            continue
        if test_rows and candidate.has_table and test_rows.is_seen_by(host.get_table(candidate.id)):
            leaking_ids.append(candidate.id)
        else:
            selected_scores[candidate.id] = match_scores[candidate.id]
    return selected_scores, leaking_ids


def find_leaking_sources(host: PastStudiesHost, table: SplitTable, ids: Sequence[int]) -> list[int]:
    """Return the study `ids` that may have trained or validated on the test rows of `table`.

    Their tables are read from `host`.
    """
    from hpo_web.compute.leakage import HeldOutRows

    test_rows = HeldOutRows(table)
    return [study_id for study_id in ids if test_rows.is_seen_by(host.get_table(study_id))]


def snapshot_results(host: PastStudiesHost, space: Space, ids: Sequence[int]) -> dict[int, PastStudy]:
    """Return snapshots of the studies `ids`, by id, omitting those that rank no configurations in `space`.

    Their results are read from `host`.
    """
    from optimizer.transfer.sources import build_source_tasks  # SciPy is slow to import

    snapshots = {
        study_id: build_past_study(results) for study_id in ids if (results := host.get_results(study_id))
    }
    return {
        study_id: snapshot
        for study_id, snapshot in snapshots.items()
        if build_source_tasks(space, [snapshot], {})
    }
