"""The epoch counts and row limits of networks. Times come from a cost model, so plans are reproducible."""

from dataclasses import replace

from optimizer.neural.blueprint import Blueprint, build_blueprint
from optimizer.neural.space import Settings, resolve_settings
from optimizer.workflows.task import Task

TABLE_EPOCH_RANGE, IMAGE_EPOCH_RANGE = (12, 200), (8, 30)
TARGET_SAMPLE_COUNT = 140_000  # over all epochs, where those bounds allow it
REPLICATE_COUNT = 3
MIN_EPOCHS, MIN_ROW_LIMIT = 5, 1_000
BASELINE_BUDGET_FRACTION = 0.08  # of a time budget, for the baseline trial
MAX_TRIAL_BUDGET_FRACTION = 0.2  # for any other trial
LAYER_SECONDS, MULTIPLICATION_SECONDS = 1e-4, 1.5e-10  # of one training step


def _estimate_epoch_seconds(task: Task, settings: Settings, blueprint: Blueprint) -> float:
    step_count = max(1, task.trial_row_count // settings["batch_size"])
    compute_seconds = task.trial_row_count * blueprint.multiplication_count * MULTIPLICATION_SECONDS
    return task.fit_count * (step_count * len(blueprint.layers) * LAYER_SECONDS + compute_seconds)


def apply_resource_limits(task: Task) -> Task:
    """Return `task` with its epoch count, and with a `row_limit` if the time budget needs one."""
    min_epochs, max_epochs = IMAGE_EPOCH_RANGE if task.shape.image else TABLE_EPOCH_RANGE
    task = replace(task, epochs=min(max(TARGET_SAMPLE_COUNT // task.trial_row_count, min_epochs), max_epochs))
    settings = resolve_settings(task, {})
    baseline = build_blueprint(task, settings)  # raises if no network meets the parameter limit
    if not task.seconds:
        return task
    affordable_epochs = (
        BASELINE_BUDGET_FRACTION * task.seconds / _estimate_epoch_seconds(task, settings, baseline)
    )
    row_limit = max(MIN_ROW_LIMIT, int(task.trial_row_count * affordable_epochs / MIN_EPOCHS))
    epochs = min(task.epochs, max(MIN_EPOCHS, int(affordable_epochs)))
    return replace(task, epochs=epochs, row_limit=row_limit if row_limit < task.trial_row_count else None)


def get_epoch_count(task: Task, settings: Settings, blueprint: Blueprint) -> int:
    """Return the epochs in `settings`, reduced if `blueprint` is too slow for the time budget of `task`."""
    if not task.seconds:
        return settings["epochs"]
    affordable_epochs = (
        MAX_TRIAL_BUDGET_FRACTION * task.seconds / _estimate_epoch_seconds(task, settings, blueprint)
    )
    return min(settings["epochs"], max(MIN_EPOCHS, int(affordable_epochs)))


def get_replicate_count(task: Task) -> int:
    """Return how often finalization retrains the best configuration. The folds of `task` count too."""
    return 0 if task.objectives else max(1, REPLICATE_COUNT // task.fit_count)
