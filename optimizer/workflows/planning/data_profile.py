"""Validation and description of a split, and measurement of the classes and shape of its data."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from optimizer.catalog.learning import METRICS
from optimizer.errors import InputError
from optimizer.number_format import format_count
from optimizer.tables.images.pixels import get_image_shape
from optimizer.workflows.planning.splits import DataSplit, find_usable_rows
from optimizer.workflows.planning.targets import encode_y_true
from optimizer.workflows.task import Label, Setup, Shape, Task, are_boolean_labels

MAX_EMBEDDED_LEVELS = 2_000  # per column
_POSITIVE_LABELS = ("1", "yes", "y", "true", "t", "positive")


def quote_columns(names: Sequence[str]) -> str:
    """Return the column names as a phrase: “a”, “b” and “c”."""
    quoted = [f"“{name}”" for name in names]
    *first_names, last_name = quoted if len(names) <= 4 else [*quoted[:3], f"{len(names) - 3} more columns"]
    return f"{', '.join(first_names)} and {last_name}" if first_names else last_name


def check_split(frame: pd.DataFrame, task: Task, split: DataSplit, setup: Setup) -> None:
    """Raise `InputError` if `split` has an empty part, too few folds or a constant target in a fold.

    `split` divides the rows of `frame` for `task`, and `setup` holds the requested number of folds.
    """
    error_field, unit_name = "target", "distinct rows"
    if task.split_columns:
        error_field, unit_name = "split_by", f"values of {quote_columns(task.split_columns)}"
    if task.test_rows and len(split.rows) < 5:
        raise InputError("test_file", "The test file repeats the table's rows, so no training rows remain.")
    if not len(split.test) or not len(split.rows) or split.parts.max() < 0:
        raise InputError(
            error_field, f"There are too few {unit_name} to train, validate and test on different ones."
        )
    if setup.folds and split.parts.max() + 1 < task.folds:
        raise InputError("folds", f"There are too few {unit_name} for {task.folds} folds.")
    codes = pd.factorize(frame[task.target].iloc[split.rows])[0]
    for training, _ in split.iter_folds():
        if len(training) < 2 or np.ptp(codes[training]) == 0:
            raise InputError(
                error_field, f"There are too few {unit_name}: the target would be constant in a fold."
            )
    validation_codes = codes[split.parts[0] >= 0]
    if np.ptp(validation_codes) == 0 and task.metric in ("roc_auc", "average_precision", "r2"):
        raise InputError("metric", f"{METRICS[task.metric].label} needs a target that varies in validation.")


def profile_task(frame: pd.DataFrame, task: Task, split: DataSplit, positive: Label | None) -> Task:
    """Return `task` with its classes, shape and `positive` class.

    They are measured on `frame` without the test rows of `split`.
    """
    target = frame[task.target].iloc[split.rows]
    sample = frame.iloc[split.rows[:20_000]]
    task = replace(task, folds=int(split.parts.max()) + 1)
    shape = Shape(len(split.rows), max(len(training) for training, _ in split.iter_folds()))
    max_levels = replace(task, shape=shape).max_one_hot_levels
    numeric_names = [task.features[index] for index in task.get_feature_indices("number", "date")]
    category_names = [task.features[index] for index in task.get_feature_indices("category")]
    cardinalities = [int(sample[name].nunique()) for name in category_names]
    shape = replace(
        shape,
        levels=sum(min(count, max_levels) for count in cardinalities),
        cardinalities=[min(count, MAX_EMBEDDED_LEVELS) for count in cardinalities],
        image=get_image_shape(sample[task.features[0]].iloc[0]) if task.kinds == ("image",) else [],
        missing=bool(sample[numeric_names].isna().any(axis=None)),
    )
    if not task.is_classification:
        is_skewed = bool(target.min() >= 0 and target.skew() > 0.75)
        return replace(task, shape=replace(shape, skewed=is_skewed))
    counts = {label: count for label, count in target.value_counts().items() if count}
    if all(isinstance(label, float) and label.is_integer() for label in counts):
        counts = {int(label): count for label, count in counts.items()}
    classes = tuple(sorted(counts, key=str.lower) if are_boolean_labels(counts) else sorted(counts))
    shape = replace(shape, imbalance=round(max(counts.values()) / min(counts.values()), 2))
    positive_index = _select_positive_index(classes, counts, positive)
    return replace(task, classes=classes, positive=positive_index, shape=shape)


def _select_positive_index(
    classes: tuple[Label, ...], counts: dict[Label, int], requested: Label | None
) -> int:
    """Return the index of the `requested` class, else of a label such as "yes", else of the rarer class."""
    names = [str(label) for label in classes]
    if requested is not None and are_boolean_labels(classes):
        names = ["false", "true"]
        requested = {"0": "false", "1": "true"}.get(str(requested), str(requested).lower())
    if requested is not None:
        if len(classes) != 2 or str(requested) not in names:
            raise InputError(
                "positive", f"“{requested}” is not one of two classes; there are {', '.join(names[:9])}."
            )
        return names.index(str(requested))
    if len(classes) != 2 or names[1].casefold() in _POSITIVE_LABELS:
        return 1
    return int(counts[classes[1]] <= counts[classes[0]])


def describe_split(frame: pd.DataFrame, task: Task, split: DataSplit) -> list[str]:
    """Return the plan's notes on `task`, the dropped rows of `frame`, and the parts and method of `split`."""
    notes = [_describe_task(task)]
    unlabeled_count = int(frame[task.target].isna().sum())
    unusable_count = int((~find_usable_rows(frame, task)).sum())
    required_values = " or ".join(["weight"] * bool(task.weight) + ["time"] * task.by_time)
    dropped_counts = {
        f"with no “{task.target}”": unlabeled_count,
        f"with no {required_values}": unusable_count - unlabeled_count,
        "that the test file repeats": len(frame) - unusable_count - len(split.rows) - len(split.test),
    }
    for cause, count in dropped_counts.items():
        if count:
            notes.append(f"Dropped: {format_count(count, 'row')} {cause}.")
    if task.folds == 1:
        training_size = format_count(task.shape.training_rows, "row")
        validation_count = len(split.rows) - task.shape.training_rows
        notes.append(f"Training uses {training_size}, and validation uses {validation_count:,} (holdout).")
    else:
        repeats = f", repeated {task.repeats} times" if task.repeats > 1 else ""
        size = format_count(len(split.rows), "row")
        notes.append(f"Training and validation use {size}, in {task.folds} folds{repeats}.")
    if task.row_limit:
        notes.append(f"To keep trials short, each trains on a sample of {task.row_limit:,} rows.")
    source = " from the test file" if task.test_rows else ""
    test_size = format_count(len(split.test), "row")
    notes.append(f"The test set has {test_size}{source}, and is never used by the search.")
    if task.is_classification and (
        unseen_count := int((encode_y_true(frame[task.target].iloc[split.test], task) < 0).sum())
    ):
        notes.append(
            f"The test set has {format_count(unseen_count, 'row')} of a class that no other row has. "
            "No model can predict that class."
        )
    units = split.units[np.concatenate([split.rows, split.test])]
    if task.by_time and not task.split_by:
        notes.append("Split by row order: models are scored on rows that come later in the file.")
    elif task.by_time:
        notes.append(f"Split by time: models are scored on rows with a later “{task.split_by}”.")
    elif task.split_columns:
        relation = "nearly the same" if task.group_tolerances else "the same"
        notes.append(
            f"Split by group: rows with {relation} {quote_columns(task.split_columns)} stay together."
        )
    elif duplicate_count := len(units) - len(pd.unique(units)):
        notes.append(f"Duplicates are kept in one part of the split; the table has {duplicate_count:,}.")
    return notes


def _describe_task(task: Task) -> str:
    metric = METRICS[task.metric]
    scoring = (
        f"scored by {metric.label} ({'higher' if metric.direction == 'maximize' else 'lower'} is better)"
    )
    if not task.is_classification:
        return f"Regression, {scoring}."
    note = f"Classification into {len(task.classes)} classes, {scoring}."
    if len(task.classes) == 2 and task.metric in ("f1", "precision", "recall", "average_precision"):
        note += f" The positive class is “{task.classes[task.positive]}”."
    return note
