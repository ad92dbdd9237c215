"""The entry points of finalization. This module imports no heavy library."""

from collections.abc import Callable, Sequence
from typing import Any

from optimizer.evaluation import Arrays
from optimizer.tables.schema import Reading
from optimizer.trials import Trial
from optimizer.workflows.task import Task
from optimizer.workflows.workflow import FinalizationResult, FinishedSearch, workflow_of


def finalize_study(
    frame: Any,
    task: Task,
    split: Any,
    trials: Sequence[Trial],
    load_arrays: Callable[[int], Arrays | None],
    *,
    recommended: int,
    seconds: float | None = None,
    threads: int = 1,
    reading: Reading | None = None,
) -> FinalizationResult:
    """Build a study's final model and its report.

    Args:
        frame: The whole table, including its test rows.
        task: Selects the workflow.
        split: The `DataSplit` of `frame`.
        trials: All trials, in any state.
        load_arrays: Returns the stored arrays for a trial number, or None if they are no longer stored.
        recommended: The number of the recommended trial.
        seconds: The time budget of the refits, or None for no limit.
        threads: The maximum number of threads for one fit.
        reading: The table's reading options, which the final model applies to new files.

    Returns:
        The final model and its report.

    Raises:
        InputError: If the recommended trial is not complete.
    """
    search = FinishedSearch(
        frame, task, split, trials, load_arrays, recommended, seconds, threads, reading or Reading()
    )
    return workflow_of(task).finalize_study(search)


def estimate_finalization_seconds(task: Task, trials: Sequence[Trial]) -> float:
    """Estimate the part of the time budget of `task` to reserve for finalization after `trials`."""
    return workflow_of(task).estimate_finalization_seconds(task, trials)
