"""Column summaries for the preview: the distribution, whether the column is a feature, and hints."""

import re

import numpy as np
import pandas as pd

from optimizer.number_format import format_count
from optimizer.tables.inference.cells import quote_text
from optimizer.tables.inference.identifiers import is_label_id, is_number_id
from optimizer.tables.inference.kinds import TypedColumn
from optimizer.tables.schema import Column, Notice, Reading

_MAX_BARS = 12
_MAX_LEVELS = 2000
_DATE_NAME_PATTERN = re.compile(
    r"(?i)(^|[^a-z])(dob|born|joined|created|updated)|date|datum|day$|time(stamp)?$|_at$"
)
_PLACEHOLDERS = (-99999, -9999, -999, -99, 999, 9999, 99999)
# Spreadsheet serial numbers, YYYYMMDD, and Unix time in seconds and in milliseconds.
_DATE_NUMBER_RANGES = ((20_000, 60_000), (19_000_101, 21_001_231), (3e8, 4e9), (3e11, 4e12))


def summarize_column(name: str, typed_column: TypedColumn) -> Column:
    """Return the counts and the histogram of `typed_column`, as a `Column` called `name`.

    The result also holds the reason why the column is not a feature, if any.
    """
    row_count = len(typed_column.values)
    levels: list[str] = []
    if typed_column.kind == "category":
        codes = typed_column.values.codes
        counts = np.bincount(codes[codes >= 0], minlength=len(typed_column.values.categories))
        value_count, distinct_count = int(counts.sum()), len(counts)
        is_id = is_label_id(name, value_count, distinct_count)
        order = np.argsort(-counts, kind="stable")[: _MAX_BARS if is_id else _MAX_LEVELS]
        levels = typed_column.values.categories.take(order).tolist()
        bars = list(zip(levels[:_MAX_BARS], counts[order].tolist(), strict=False))
        if distinct_count > _MAX_BARS:
            other_count = value_count - sum(count for _, count in bars[:-1])
            bars[-1] = (f"{distinct_count - _MAX_BARS + 1:,} others", other_count)
    elif typed_column.kind == "text":
        texts = pd.Series(typed_column.values).dropna()
        value_count, distinct_count, is_id = len(texts), int(texts.nunique()), False
        lengths = np.sort(texts.str.len().to_numpy(np.int64))
        bars = [(f"{label} characters", count) for label, count in _compute_histogram(lengths)]
    else:
        values = np.sort(typed_column.values[~np.isnan(typed_column.values)])
        value_count = len(values)
        distinct_count = int(np.count_nonzero(values[1:] != values[:-1])) + bool(value_count)
        is_id = typed_column.kind == "number" and is_number_id(name, values, distinct_count)
        bars = _compute_histogram(values)
    drop_reason: str | None
    if not value_count:
        drop_reason = "has no values"
    elif distinct_count == 1 and value_count == row_count:
        drop_reason = "has the same value in every row"
    else:
        drop_reason = "looks like an id" if is_id else None
    missing_count, markers = row_count - value_count, typed_column.ambiguous_markers or None
    return Column(name, typed_column.kind, missing_count, distinct_count, drop_reason, bars, levels, markers)


def find_column_hints(column: Column, typed_column: TypedColumn, reading: Reading) -> list[Notice]:
    """Return a notice if `column` may hold a placeholder for missing values, or dates as numbers.

    `typed_column` holds its values. A question that `reading` already answers gets no notice.
    """
    prefix, values = f"Column {quote_text(column.name)}", typed_column.values
    marker, row_count = None, 0
    if column.kind == "category":
        marker = next((level for level in column.levels if level.lower() in ("unknown", "missing")), None)
        row_count = int((values == marker).sum()) if marker else 0
    elif column.kind == "number" and column.distinct > 2:
        low, high = np.nanmin(values), np.nanmax(values)
        for extreme in (low, high):
            if extreme in _PLACEHOLDERS:
                other_values = values[values != extreme]
                is_outlier = np.nanmax(np.abs(other_values)) < abs(extreme) / 3
                if is_outlier or extreme < 0 <= np.nanmin(other_values):
                    marker, row_count = str(int(extreme)), len(values) - len(other_values)
        is_in_date_range = any(start <= low and high <= end for start, end in _DATE_NUMBER_RANGES)
        if is_in_date_range and _DATE_NAME_PATTERN.search(column.name) and column.name not in reading.kinds:
            fix = ("Read it as dates", {"kinds": reading.kinds | {column.name: "date"}})
            return [Notice(f"{prefix} is read as numbers, but they may stand for dates.", fixes=[fix])]
    if marker is None or marker in reading.keep_values.get(column.name, ()):
        return []
    markers = reading.missing | {column.name: [*reading.missing.get(column.name, []), marker]}
    message = (
        f"{prefix} has {quote_text(marker)} in {format_count(row_count, 'row')}. "
        "It may stand for a missing value."
    )
    return [Notice(message, fixes=[("Read it as missing", {"missing": markers})])]


def _compute_histogram(values: np.ndarray) -> list[tuple[str, int]]:
    """Return (label, count) bars for sorted numbers or dates, with a bar per value if there are few."""
    if not len(values):
        return []
    edges: np.ndarray
    starts = np.flatnonzero(np.concatenate(([True], values[1:] != values[:-1])))
    if len(starts) <= _MAX_BARS:
        labels = _format_labels(values[starts], 10)
    else:
        numbers = values.view(np.int64) if values.dtype.kind == "M" else values
        low, high, fractions = float(numbers[0]), float(numbers[-1]), np.arange(_MAX_BARS + 1) / _MAX_BARS
        if values.dtype.kind == "i" and high - low < 1e9:
            # Each bin covers the same number of integers, so that rounding makes no bar taller.
            width = int(high - low) // _MAX_BARS + 1
            edges = np.arange(int(numbers[0]), int(numbers[-1]) + 1, width)
            low_labels = _format_labels(edges, 0)
            high_labels = _format_labels(np.minimum(edges + width - 1, numbers[-1]), 0)
        else:
            edges = low * (1 - fractions) + high * fractions
            digit_count = 3 + int(np.log10(max(abs(low), abs(high)) / max(high / 2 - low / 2, 1e-300) + 1))
            edge_values = edges.astype(np.int64).view(values.dtype) if values.dtype.kind == "M" else edges
            edge_labels = _format_labels(edge_values, digit_count)
            edges, low_labels, high_labels = edges[:-1], edge_labels[:-1], edge_labels[1:]
        starts = np.concatenate(([0], np.searchsorted(numbers, edges[1:].astype(numbers.dtype))))
        labels = [
            start if start == end else f"{start} to {end}"
            for start, end in zip(low_labels, high_labels, strict=True)
        ]
    return list(zip(labels, np.diff(starts, append=len(values)).tolist(), strict=True))


def _format_labels(values: np.ndarray, digit_count: int) -> list[str]:
    if values.dtype.kind == "M":
        days = values.astype("datetime64[D]")
        dates = days if len(np.unique(days)) == len(days) else values.astype("datetime64[s]")
        return [str(value).replace("T", " ") for value in dates]
    if values.dtype.kind == "i":
        return [str(value) for value in values.tolist()]
    return [f"{float(f'{value:.{digit_count}g}'):.12g}" for value in values.tolist()]
