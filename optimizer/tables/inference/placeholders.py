"""Detection of target values that may mean "missing", and the question that resolves them.

In a feature, either choice gives a usable model. In the target, a placeholder such as -999 ruins the score,
and a class named NA that is read as missing disappears with its rows.
"""

import re
from collections.abc import Sequence

import numpy as np

from optimizer.number_format import format_count
from optimizer.tables.inference.cells import quote_text
from optimizer.tables.inference.numbers import parse_numeric_markers
from optimizer.tables.schema import Column, Fix, Notice, Reading

MAX_PLACEHOLDERS_PER_END = 4
MIN_REPEAT_COUNT = 3
TAIL_SIZE = 10  # distinct values at one end, whose mean spacing is the scale of an ordinary gap
MIN_GAP_IN_SPACINGS = 10
MIN_GAP_IN_RANGES = 2
MIN_UNCONVENTIONAL_GAP_IN_RANGES = {-1: 2, 1: 10}  # below and above the other values

_CONVENTIONAL_PATTERN = re.compile(r"-[1-9]|-?(([6-9])\2+(\.\2+)?|99+[5-8]|9[78])|-1{3,}")
_INTEGER_LIMITS = frozenset(
    value for bits in (15, 16, 31, 32, 63) for value in (-(2.0**bits), 1 - 2.0**bits, 2.0**bits - 1)
)
# NetCDF, GIS and statistics packages use powers of ten from 1e20, or float limits, as fill values.
_FILL_VALUE_PATTERN = re.compile(r"1e\+([2-9]\d|\d{3})|9\.97e\+36|3\.4e\+38|8\.99e\+307|1\.8e\+308")


def find_target_question(column: Column, values: np.ndarray | None, reading: Reading) -> Notice | None:
    """Build the question that must be answered before `column` can be the target.

    Args:
        column: The target column.
        values: Its values if it holds numbers, with NaN for missing ones.
        reading: The table's reading options, whose `missing` and `keep_values` hold earlier answers.

    Returns:
        A blocking notice with two fixes, or None if no value is ambiguous.
    """
    keep_values = reading.keep_values.get(column.name, [])
    if values is not None:
        placeholders = [
            value for value in find_placeholders(values) if value not in parse_numeric_markers(keep_values)
        ]
        if not placeholders:
            return None
        markers = [_format_number(value) for value in placeholders]
        is_placeholder = np.isin(values, placeholders)
        row_count, other_values = int(is_placeholder.sum()), values[~is_placeholder]
        explanation = (
            f"far from its other values ({np.nanmin(other_values):,.6g} to {np.nanmax(other_values):,.6g}). "
            "Choose whether that is a placeholder for a missing value or a real value."
        )
    elif column.ambiguous_markers:
        markers, row_count = list(column.ambiguous_markers), sum(column.ambiguous_markers.values())
        explanation = "about as many as a class has. Choose whether that means a missing value or is a class."
    else:
        return None
    quoted_markers = " and ".join(map(quote_text, markers))
    missing_markers = reading.missing.get(column.name, [])
    fixes: list[Fix] = [
        (f"Read {quoted_markers} as missing", {"missing": {column.name: [*missing_markers, *markers]}}),
        (f"Keep {quoted_markers} as data", {"keep_values": {column.name: [*keep_values, *markers]}}),
    ]
    finding = f"The target {quote_text(column.name)} has {quoted_markers} in {format_count(row_count, 'row')}"
    return Notice(f"{finding}, {explanation}", blocking=True, fixes=fixes)


def find_placeholders(values: np.ndarray) -> list[float]:
    """Return the extreme `values` that are isolated from the others, and are conventional or repeated.

    Zero is never a placeholder, and neither is a single outlier with an ordinary value.
    """
    uniques, counts = np.unique(values[np.isfinite(values)].astype(float), return_counts=True)
    low_count, high_count = (
        _count_candidates(uniques[::step], counts[::step], sign=-step) for step in (1, -1)
    )
    with np.errstate(over="ignore"):
        # Each end is compared with the values that remain without the candidates at the other end.
        end = len(uniques) - high_count
        lowest = _select_isolated(-uniques[:end], counts[:end], low_count, sign=-1)
        highest = _select_isolated(uniques[low_count:][::-1], counts[low_count:][::-1], high_count, sign=1)
    return sorted([*lowest, *highest])


def _format_number(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


def _is_conventional(value: float) -> bool:
    return (
        _CONVENTIONAL_PATTERN.fullmatch(f"{value:.7g}" if value % 1 else _format_number(value)) is not None
        or value in _INTEGER_LIMITS
        or _FILL_VALUE_PATTERN.fullmatch(f"{abs(value):.3g}") is not None
    )


def _count_candidates(uniques: np.ndarray, counts: np.ndarray, sign: int) -> int:
    """Count the leading values of `uniques`, sorted from one end inwards, that could be placeholders."""
    limit = max(0, min(MAX_PLACEHOLDERS_PER_END, len(uniques) - 2))
    for index, value in enumerate(uniques[:limit]):
        # Repetition is remarkable only in the outermost value of a column with many values.
        is_repeated = index == 0 and counts[0] >= MIN_REPEAT_COUNT and len(uniques) > TAIL_SIZE
        if sign * value <= 0 or not (is_repeated or _is_conventional(value)):
            return index
    return limit


def _select_isolated(
    descending: np.ndarray, counts: np.ndarray, candidate_count: int, sign: int
) -> Sequence[float]:
    """Return the longest run of leading candidates that a wide gap separates from the other values.

    `descending` holds the distinct values times `sign`, so that the end in question comes first.
    """
    for size in range(min(candidate_count, len(descending) - 2), 0, -1):
        value, other_values = sign * descending[size - 1], descending[size:]
        gap, value_range = descending[size - 1] - other_values[0], other_values[0] - other_values[-1]
        tail = other_values[:TAIL_SIZE]
        is_beyond_tail = gap > MIN_GAP_IN_SPACINGS * (tail[0] - tail[-1]) / (len(tail) - 1)
        is_beyond_range = gap > MIN_GAP_IN_RANGES * value_range
        is_repeated = counts[:size].max() >= MIN_REPEAT_COUNT
        is_only_negative = sign < 0 and other_values[0] <= 0
        if not _is_conventional(value):
            is_isolated = gap > MIN_UNCONVENTIONAL_GAP_IN_RANGES[sign] * value_range
        elif abs(value) >= 100:
            is_isolated = is_beyond_range or is_only_negative or (is_beyond_tail and is_repeated)
        else:  # values such as -1 and 99 are also common as data
            is_isolated = is_repeated and (
                (gap > 5 and (is_beyond_range or is_only_negative))
                or (is_beyond_tail and (is_only_negative or gap > value_range))
            )
            is_isolated |= sign < 0 and gap > 5 and is_beyond_range and len(other_values) > TAIL_SIZE
        if is_isolated:
            return (sign * descending[:size]).tolist()
    return []
