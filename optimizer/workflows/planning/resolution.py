"""Validation of the user's `Setup` against a table, and its resolution to a `Task`."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from optimizer.catalog.entries import CatalogOption
from optimizer.catalog.learning import (
    DEFAULT_IMAGE_WORKFLOW,
    DEFAULT_METRICS,
    METRICS,
    RESOURCE_METRICS,
    TASK_TYPES,
    VALIDATION_SCHEMES,
    WORKFLOWS,
)
from optimizer.errors import InputError
from optimizer.number_format import format_count
from optimizer.tables.schema import Column
from optimizer.workflows.planning.near_duplicates import find_near_duplicates
from optimizer.workflows.planning.repeating_columns import find_repeating_columns
from optimizer.workflows.planning.splits import MAX_HOLDOUT_ROWS
from optimizer.workflows.task import Setup, Task
from optimizer.workflows.workflow import load_workflow

MIN_ROWS = 10
MAX_CLASSES = 500
MAX_INFERRED_CLASSES = 10
DEFAULT_TEST_FRACTION = 0.15
_SETUP_OPTIONS = (
    CatalogOption("task", "", str, choices=TASK_TYPES),
    CatalogOption("folds", "", int, low=1, high=50),
    CatalogOption("repeats", "", int, low=1, high=20),
    CatalogOption("test_share", "", float, low=0.01, high=0.5),
    CatalogOption("seed", "", int, low=0),
    CatalogOption("trials", "", int, low=1),
    CatalogOption("seconds", "", float, low=0.001, high=1e9),
)


def resolve_task(frame: pd.DataFrame, columns: Sequence[Column], setup: Setup, test_row_count: int) -> Task:
    """Resolve the parts of a task that do not depend on the split.

    Args:
        frame: The table, without the rows of a test file.
        columns: The description of each of its columns.
        setup: The user's choices. Those that are None get a default that suits the table.
        test_row_count: The number of rows in the test file, or 0 if there is none.

    Raises:
        InputError: If a choice is invalid for this table. Its field names the choice.
    """
    for option in _SETUP_OPTIONS:
        if (value := getattr(setup, option.name)) is not None:
            option.validate_value(value, option.name)
    columns_by_name = {column.name: column for column in columns}
    for field in ("target", "split_by", "weight"):
        name = getattr(setup, field)
        if (name or field == "target") and name not in columns_by_name:
            raise InputError(field, _format_unknown_column(name, columns))
        if field != "target" and name == setup.target:
            raise InputError(field, f"“{name}” is the target, so choose another column.")
    target = frame[setup.target].dropna()
    setup = _apply_image_defaults(setup, columns_by_name, target)
    setup = load_workflow(setup.workflow).apply_defaults(setup, len(target))
    _check_objectives_and_limits(setup)
    target_column = columns_by_name[setup.target]
    kind = _infer_task_type(target, target_column, setup)
    metric = METRICS.get_available_entry(setup.metric or DEFAULT_METRICS[kind]).name
    _check_target(target, target_column, kind, metric, "metric" if setup.metric else "task")
    if setup.weight:
        _check_weights(frame[setup.weight], columns_by_name[setup.weight])
    by_time = _is_split_by_time(setup, columns_by_name)
    features = _select_features(setup, columns_by_name, by_time)
    task = Task(
        target=setup.target,
        kind=kind,
        metric=metric,
        workflow=setup.workflow,
        features=features,
        kinds=tuple(columns_by_name[name].kind for name in features),
        seed=setup.seed,
        weight=setup.weight or None,
        test_share=setup.test_share or min(DEFAULT_TEST_FRACTION, round(MAX_HOLDOUT_ROWS / len(target), 4)),
        test_rows=test_row_count,
        split_by=setup.split_by or None,
        by_time=by_time,
        trials=setup.trials,
        seconds=setup.seconds,
        objectives=tuple(setup.objectives),
        limits=dict(setup.limits),
    )
    if setup.validation == "group" and not setup.split_by:
        task = _find_implicit_groups(frame, task)
    class_count = target_column.distinct if task.is_classification else 1
    fold_count, repeat_count = _select_folds_and_repeats(setup, task, len(target), class_count)
    return replace(task, folds=fold_count, repeats=repeat_count)


def _format_unknown_column(name: Any, columns: Sequence[Column]) -> str:
    names = ", ".join(column.name for column in columns[:20]) + (", …" if len(columns) > 20 else "")
    return f"The table has no column named “{name}”. Its columns are: {names}."


def _apply_image_defaults(setup: Setup, columns_by_name: dict[str, Column], target: pd.Series) -> Setup:
    """Return `setup` with the default workflow and task type for an image set, or unchanged otherwise."""
    image_column = next((name for name, column in columns_by_name.items() if column.kind == "image"), None)
    if image_column is None:
        return setup
    workflow = DEFAULT_IMAGE_WORKFLOW if setup.workflow == "auto" else setup.workflow
    if workflow not in (image_workflows := [name for name in WORKFLOWS if WORKFLOWS[name].supports_images]):
        raise InputError("workflow", f"Only the {' or '.join(image_workflows)} workflow supports images.")
    if setup.target == image_column:
        raise InputError("target", f"“{image_column}” holds the images. Choose the column with their labels.")
    if {*(setup.features or ()), *setup.keep} - {image_column, setup.target}:
        raise InputError("features", f"A study on images can use only “{image_column}” as a feature.")
    has_integer_labels = columns_by_name[setup.target].kind == "number" and (target % 1 == 0).all()
    default_task = "classification" if has_integer_labels and not setup.metric else None
    return replace(setup, workflow=workflow, task=setup.task or default_task)


def _check_objectives_and_limits(setup: Setup) -> None:
    for field, names, valid_names in (
        ("objectives", setup.objectives, RESOURCE_METRICS),
        ("limits", setup.limits, WORKFLOWS[setup.workflow].limit_names),
    ):
        if unknown_names := [name for name in names if name not in valid_names]:
            raise InputError(
                field,
                f"This workflow does not measure {unknown_names[0]!r}. Choose from {', '.join(valid_names)}.",
            )
    for name, limit in setup.limits.items():
        if not 0 < CatalogOption(name, "", float).validate_value(limit, "limits") < math.inf:
            raise InputError("limits", f"The limit on {name} must be above zero.")


def _infer_task_type(target: pd.Series, column: Column, setup: Setup) -> str:
    """Return "classification" or "regression", from the chosen metric or task type, or else from `target`."""
    if setup.metric:
        metric = METRICS[METRICS.get_available_entry(setup.metric).name]
        if setup.task not in (None, metric.task):
            raise InputError("metric", f"{metric.label} is a metric for {metric.task}, not {setup.task}.")
        return metric.task
    if setup.task:
        return setup.task
    if column.kind != "number":
        return "classification"
    counts = target.value_counts() if column.distinct <= MAX_INFERRED_CLASSES + 1 else None
    if counts is None or len(counts) > MAX_INFERRED_CLASSES:
        return "regression"
    if len(counts) <= 2:
        return "classification"
    # Integers are class labels, unless the lowest or highest value is rare, as in counts and ratings.
    has_rare_extreme = counts.sort_index().iloc[[0, -1]].min() < counts.max() / 20
    are_labels = (counts.index % 1 == 0).all() and counts.min() >= 3 and not has_rare_extreme
    return "classification" if are_labels else "regression"


def _check_target(target: pd.Series, column: Column, kind: str, metric: str, error_field: str) -> None:
    quoted_name = f"“{column.name}”"
    if column.kind == "date":
        raise InputError("target", f"{quoted_name} holds dates. The target must hold numbers or categories.")
    if len(target) < MIN_ROWS:
        raise InputError(
            "target", f"{quoted_name} has a value in {len(target)} rows; at least {MIN_ROWS} are needed."
        )
    if kind == "regression" and column.kind != "number":
        raise InputError(
            error_field, f"{quoted_name} does not hold numbers, so it suits classification, not regression."
        )
    if (target == target.iloc[0]).all():
        raise InputError(
            "target", f"{quoted_name} is constant (always {target.iloc[0]}), so there is nothing to learn."
        )
    if kind == "classification":
        _check_classes(target, column, error_field)
    elif np.isinf(target).any():
        raise InputError("target", f"{quoted_name} holds an infinite value.")
    elif metric == "rmsle" and (target < 0).any():
        raise InputError("metric", f"RMSLE needs a target that is never negative, but {quoted_name} is.")
    elif metric == "mape" and (target == 0).any():
        raise InputError("metric", f"MAPE divides by the target, but {quoted_name} is zero in some rows.")


def _check_classes(target: pd.Series, column: Column, error_field: str) -> None:
    counts = target.value_counts()
    counts = counts[counts > 0]
    if len(counts) > MAX_CLASSES or len(counts) > max(MAX_INFERRED_CLASSES, len(target) / 3):
        message = f"“{column.name}” has {len(counts):,} distinct values, which is too many for classes."
        if column.kind == "number":
            raise InputError(error_field, f"{message} Choose regression, or one of its metrics.")
        raise InputError("target", message)
    if len(rare_counts := counts[counts < 3]):
        rare_classes = ", ".join(
            f"“{label}” ({format_count(count, 'row')})" for label, count in rare_counts.head(5).items()
        )
        raise InputError(
            "target",
            f"Too rare to split: class {rare_classes}. Each class needs at least 3 rows, to train, "
            "validate and test. Remove these rows, or merge them into another class.",
        )


def _check_weights(weights: pd.Series, column: Column) -> None:
    if column.kind != "number" or (weights < 0).any() or np.isinf(weights).any():
        raise InputError(
            "weight", f"Weights must be finite numbers, zero or above, and “{column.name}” is not."
        )
    if (weights > 0).sum() < MIN_ROWS:
        raise InputError("weight", f"Fewer than {MIN_ROWS} rows have a weight above zero.")


def _find_implicit_groups(frame: pd.DataFrame, task: Task) -> Task:
    """Return `task` grouped by the columns whose values repeat together, exactly or nearly."""
    if names := find_repeating_columns(frame, task.target):
        return replace(task, group_columns=names)
    if tolerances := find_near_duplicates(frame, task.target):
        return replace(task, group_columns=tuple(tolerances), group_tolerances=tuple(tolerances.values()))
    raise InputError("split_by", "Choose the column that gives each row's group.")


def _is_split_by_time(setup: Setup, columns_by_name: dict[str, Column]) -> bool:
    scheme = setup.validation and VALIDATION_SCHEMES.get_available_entry(setup.validation).name
    if not setup.split_by:
        if scheme == "time":
            raise InputError("split_by", "Choose the column that gives each row's time.")
        return scheme == "order"
    if scheme in ("random", "order"):
        raise InputError("split_by", f"validation={scheme!r} takes no group or time column.")
    kind = columns_by_name[setup.split_by].kind
    if scheme == "time" and kind not in ("date", "number"):
        raise InputError("split_by", f"“{setup.split_by}” holds no dates or numbers, so it has no order.")
    return scheme == "time" or (kind == "date" and scheme != "group")


def _select_features(setup: Setup, columns_by_name: dict[str, Column], by_time: bool) -> tuple[str, ...]:
    # A group id is not a feature, because the ids of held-out groups never occur in training.
    reserved_names = {setup.target, setup.weight, None if by_time else setup.split_by}
    for field in ("features", "keep", "drop"):
        if unknown_names := [name for name in getattr(setup, field) or () if name not in columns_by_name]:
            raise InputError(field, _format_unknown_column(unknown_names[0], list(columns_by_name.values())))
    default_names = [name for name, column in columns_by_name.items() if not column.left_out]
    selected_names = {*(default_names if setup.features is None else setup.features), *setup.keep} - set(
        setup.drop
    )
    if not selected_names - reserved_names:
        raise InputError("features", "No column is left to predict the target from.")
    return tuple(name for name in columns_by_name if name in selected_names and name not in reserved_names)


def _select_folds_and_repeats(setup: Setup, task: Task, row_count: int, class_count: int) -> tuple[int, int]:
    """Return the fold count, which is 1 for a holdout, and the repeat count. Larger tables get fewer."""
    scheme = setup.validation
    if scheme == "holdout":
        return 1, 1
    is_cross_validation = scheme in ("kfold", "repeated")
    if is_cross_validation and setup.folds == 1:
        raise InputError("folds", "Cross-validation needs at least 2 folds.")
    training_cost = row_count * max(1, len(task.features) / 50) * max(1, class_count / 3)
    if setup.folds:
        fold_count = setup.folds
    elif is_cross_validation or training_cost <= 7_000:
        fold_count = 5
    else:
        fold_count = 3 if training_cost <= 10_000 or row_count <= 3_000 else 1
    if scheme == "kfold" or fold_count == 1:
        return fold_count, 1
    default_repeat_count = 2 if row_count < 300 and not task.by_time else 1
    repeat_count = setup.repeats or (3 if scheme == "repeated" else default_repeat_count)
    if task.by_time and repeat_count > 1:
        raise InputError("repeats", "A split by time is always the same, so it cannot be repeated.")
    return fold_count, repeat_count
