"""Checks of new rows for features that a model cannot use: unknown values, other scales, empty columns."""

import re
import warnings
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from optimizer.errors import InputError
from optimizer.number_format import format_count
from optimizer.tables.inference.cells import quote_text
from optimizer.tables.schema import Column
from optimizer.workflows.columns import MISSING_CODE, PANDAS_NA_LABELS, UNSEEN_CODE, Columns
from optimizer.workflows.number_scales import NumberScale
from optimizer.workflows.task import Task

MIN_ROW_COUNT = 10  # in fewer rows, a feature may be all new or all missing for ordinary reasons
MAX_CLOSED_LEVEL_COUNT = 10  # a feature with so few categories seldom gains several new ones
MIN_UNKNOWN_FRACTION = 0.9  # in such a feature, this fraction of unknown values means another coding
MIN_RECODED_FRACTION = 0.1  # fewer unknown values in a binary number may be the tail of a count
MAX_EMPTY_PROBABILITY = 0.001  # of an empty column, at the training rows' rate of missing values
ASSUMED_MISSING_RATE = 0.8  # where a model saved by version 0.1 did not record the rate
MAX_EXAMPLE_COUNT = 5
TEXT_SAMPLE_SIZE = 1_000

VocabularyGetter = Callable[[int], Container[str] | None]  # maps a text feature's index to its vocabulary


class UnrecognizedFeatureError(InputError):
    """A whole feature of the new rows is unknown to the model, or empty."""


class UnrecognizedFeatureWarning(UserWarning):
    """A warning that some rows were predicted without the value of a feature.

    A model emits it when a feature has values that do not match the training rows, such as an unknown
    category. The message names the column and the values.
    """


@dataclass(frozen=True)
class FeatureMismatch:
    """A feature whose values the model cannot use in some rows."""

    name: str
    message: str
    is_error: bool  # whether the whole feature is unusable, rather than its value in some rows
    row_mask: np.ndarray


def find_mismatches(
    columns: Columns, task: Task, frame: pd.DataFrame, get_vocabulary: VocabularyGetter | None = None
) -> list[FeatureMismatch]:
    """Compare each feature of `frame` with the training rows.

    Args:
        columns: The training table's columns.
        task: The task that the model learned.
        frame: The new rows.
        get_vocabulary: Returns a fitted model's words. Without it, text is only checked for being empty.

    Returns:
        At most one mismatch per feature.

    Raises:
        InputError: If a feature is absent, or holds values of another kind.
    """
    if task.shape.image or not len(frame):
        return []
    mismatches = []
    for index, (column, values) in enumerate(columns.select_features(frame)):
        mismatch = None
        if column.kind == "category":
            codes = columns.encode_categories(column, values)
            is_missing = (codes == MISSING_CODE) | values.isna().to_numpy()
            mismatch = _check_categories(column, values, codes == UNSEEN_CODE, int((~is_missing).sum()))
        elif column.kind == "text":
            is_missing = values.astype("str").fillna("").str.strip().eq("").to_numpy()
            if get_vocabulary and not is_missing.all():
                mismatch = _check_words(column, values, ~is_missing, get_vocabulary(index))
        else:
            numbers = columns.encode_numbers(column, values)
            is_missing = np.isnan(numbers)
            if scale := (columns.number_scales or {}).get(column.name):
                unit = "%" if columns.reading.units.get(column.name) == "%" else ""
                mismatch = _check_scale(column, scale, numbers, unit) or _check_codes(column, scale, numbers)
        if is_missing.all():
            mismatch = _check_empty(column, len(frame), _get_missing_rate(columns, task, column))
        if mismatch:
            mismatches.append(mismatch)
    return mismatches


def raise_errors(mismatches: Iterable[FeatureMismatch], hint: str = "") -> None:
    """Raise an `UnrecognizedFeatureError` that ends with `hint` if any of `mismatches` is an error."""
    if messages := [mismatch.message for mismatch in mismatches if mismatch.is_error]:
        omitted_count = len(messages) - MAX_EXAMPLE_COUNT
        suffix = (
            [f"This applies to {format_count(omitted_count, 'more column')}."] if omitted_count > 0 else []
        )
        raise UnrecognizedFeatureError(
            "file", " ".join([*messages[:MAX_EXAMPLE_COUNT], *suffix, hint]).strip()
        )


def check_classes(task: Task, target: pd.Series) -> None:
    """Raise an `InputError` if a test file's `target` holds none of the classes of `task`."""
    if task.is_classification and not target.isin(task.classes).any():
        labels, classes = ([str(label) for label in values] for values in (target.unique(), task.classes))
        raise InputError(
            "file",
            f"The target {quote_text(task.target)} has {_format_examples(labels)} in the test file, but "
            f"{_format_examples(classes)} in the training rows. Code them alike.",
        )


def emit_warnings(mismatches: Iterable[FeatureMismatch]) -> None:
    """Emit an `UnrecognizedFeatureWarning` for each of `mismatches`."""
    for mismatch in mismatches:
        warnings.warn(mismatch.message, UnrecognizedFeatureWarning, stacklevel=3)


def _check_categories(
    column: Column, values: pd.Series, is_unknown: np.ndarray, filled_count: int
) -> FeatureMismatch | None:
    if not (unknown_count := int(is_unknown.sum())):
        return None
    labels = [str(label) for label in values[is_unknown].unique()]
    is_closed = len(column.levels) <= MAX_CLOSED_LEVEL_COUNT
    if filled_count >= MIN_ROW_COUNT:
        is_error = unknown_count >= (MIN_UNKNOWN_FRACTION if is_closed else 1) * filled_count
    else:
        is_error = unknown_count == filled_count and is_closed and len(labels) > 1
    message = (
        f"Column {quote_text(column.name)} has a value that the model does not know in {unknown_count:,} of "
        f"{format_count(len(values), 'row')}: {_format_examples(labels)}. "
        f"The training rows have {_format_examples(column.levels) or 'no value'}."
    )
    return FeatureMismatch(column.name, message, is_error, is_unknown)


def _check_words(
    column: Column, values: pd.Series, is_filled: np.ndarray, vocabulary: Container[str] | None
) -> FeatureMismatch | None:
    if vocabulary is None:
        return None
    texts = [str(text) for text in values[is_filled].iloc[:TEXT_SAMPLE_SIZE]]
    # Numbers are no evidence: every vocabulary holds some.
    words = (word for text in texts for word in re.findall(r"\w+", text.lower()) if not word.isdigit())
    if any(word in vocabulary for word in words):
        return None
    message = (
        f"Column {quote_text(column.name)} is text in the training rows, and the model knows no word of its "
        f"values here: {_format_examples(list(dict.fromkeys(texts)))}."
    )
    return FeatureMismatch(column.name, message, len(texts) >= MIN_ROW_COUNT, is_filled)


def _check_codes(column: Column, scale: NumberScale, numbers: np.ndarray) -> FeatureMismatch | None:
    """Detect a binary feature in another coding, such as 1/2 for 0/1."""
    if not scale.is_binary:
        return None
    is_unknown = (numbers < scale.minimum) | (numbers > scale.maximum) | (numbers == 0) & (scale.minimum < 0)
    if not is_unknown.any():
        return None
    codes = np.unique(numbers[~np.isnan(numbers)])
    message = (
        f"Column {quote_text(column.name)} has {_format_examples([f'{code:g}' for code in codes])}, but the "
        f"training rows have only {scale.minimum:g} and {scale.maximum:g}."
    )
    is_error = len(numbers) >= MIN_ROW_COUNT and len(codes) == 2 and is_unknown.mean() >= MIN_RECODED_FRACTION
    return FeatureMismatch(column.name, message, bool(is_error), is_unknown)


def _check_scale(
    column: Column, scale: NumberScale, numbers: np.ndarray, unit: str
) -> FeatureMismatch | None:
    is_nonzero = np.abs(numbers) > 0
    if not scale.is_rescaled(nonzero := numbers[is_nonzero]):
        return None
    is_certain = scale.is_out_of_range(nonzero) or bool(unit and np.median(np.abs(nonzero)) < 1)
    # Within the training range, a few such values are ordinary rows from a tail of the distribution.
    if not is_certain and len(np.unique(nonzero)) < MIN_ROW_COUNT:
        return None
    message = (
        f"Column {quote_text(column.name)} seems to be on another scale: it has {np.nanmin(numbers):.4g} to "
        f"{np.nanmax(numbers):.4g}, and the training rows have {scale.minimum:.4g}{unit} to "
        f"{scale.maximum:.4g}{unit}."
    )
    # One value in all rows is a scenario that the user has set, and no evidence of another unit.
    is_error = is_certain and len(nonzero) >= MIN_ROW_COUNT and nonzero.min() < nonzero.max()
    return FeatureMismatch(column.name, message, bool(is_error), is_nonzero)


def _check_empty(column: Column, row_count: int, missing_rate: float) -> FeatureMismatch | None:
    if missing_rate**row_count > MAX_EMPTY_PROBABILITY:
        return None
    expected = _format_examples(column.levels) or {"text": "text"}.get(column.kind, f"{column.kind}s")
    rows_text = "the only row" if row_count == 1 else f"all {row_count:,} rows"
    message = f"Column {quote_text(column.name)} is empty in {rows_text}. The training rows have {expected}."
    return FeatureMismatch(column.name, message, row_count >= MIN_ROW_COUNT, np.ones(row_count, bool))


def _get_missing_rate(columns: Columns, task: Task, column: Column) -> float:
    if columns.missing_rates is not None:
        return columns.missing_rates[column.name]
    if column.kind == "category" and PANDAS_NA_LABELS.isdisjoint(column.levels):
        return column.missing / max(1, task.shape.rows)
    return 0.0 if column.kind in ("number", "date") and not task.shape.missing else ASSUMED_MISSING_RATE


def _format_examples(labels: list[str]) -> str:
    omitted_count = len(labels) - MAX_EXAMPLE_COUNT
    examples = ", ".join(map(quote_text, labels[:MAX_EXAMPLE_COUNT]))
    return f"{examples} and {omitted_count:,} more" if omitted_count > 0 else examples
