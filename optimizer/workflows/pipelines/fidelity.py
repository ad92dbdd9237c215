"""The fidelity at which trials are evaluated, and the cost of a full refit relative to it."""

import math

from optimizer.workflows.pipelines.config import load_family
from optimizer.workflows.task import Task


def get_fidelity_schedule(task: Task) -> tuple[str, tuple[int, ...]]:
    """Return the resource that grows between intermediate values in `task`, and the reported steps.

    The resource is "folds", "iterations" or "samples", and a step is proportional to its amount.
    """
    if task.fit_count > 1:
        return "folds", tuple(range(1, task.fit_count + 1))
    if task.workflow != "auto" and load_family(task.workflow).iteration_parameter:
        return "iterations", (1, 2, 4, 8)
    if task.trial_row_count >= 50_000:
        return "samples", (1, 4, 16)
    return "samples", (1, 4) if task.trial_row_count >= 2_000 else (1,)


def estimate_refit_cost_ratio(task: Task, max_row_count: float = math.inf) -> float:
    """Estimate the time of a refit on up to `max_row_count` rows, relative to a trial's fit in `task`."""
    return (min(task.shape.rows, max_row_count) / task.trial_row_count) ** 1.1
