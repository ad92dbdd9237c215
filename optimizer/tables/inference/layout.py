"""Inference of where a table starts and whether it has a header, from the first rows of a file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import median

from optimizer.errors import InputError
from optimizer.number_format import format_count
from optimizer.tables.formats.csv_parser import Record
from optimizer.tables.formats.grid import TrainingSchema
from optimizer.tables.formats.sniffing import infer_column_count, is_comment
from optimizer.tables.inference.cells import (
    NUMERIC_MISSING_MARKERS,
    is_number_or_date,
    is_number_or_date_column,
    is_word,
    quote_text,
)
from optimizer.tables.limits import TableLimits
from optimizer.tables.names import fold_text
from optimizer.tables.schema import Fix, Notice, Reading

Row = list[str]

NO_ROWS_MESSAGE = "The file has column names but no rows of data."
_DATE_PATTERN = re.compile(r"\d+([-/.])\d\d?\1\d+$")
_HEADER_FIX: Fix = ("It holds the column names", {"header": True})
_NO_HEADER_FIX: Fix = ("It is a row of data", {"header": False})


@dataclass(frozen=True)
class TableLayout:
    """The header and the position of a table within a file."""

    header: Row  # with "" for an unnamed column
    first_line: int  # the line on which the data rows start
    reading: Reading  # with `skip_lines` and `header` filled in
    notices: list[Notice]


def find_layout(
    head: list[Record],
    reading: Reading,
    limits: TableLimits,
    training_schema: TrainingSchema | None,
    row_term: str,
) -> TableLayout:
    """Skip any title lines in `head`, and decide whether the table's first row is a header.

    Args:
        head: The first records of the file, with stripped cells.
        reading: Reading options that override the inference.
        limits: The limit on the column count.
        training_schema: The training table, if this is a second file.
        row_term: The word for a location in messages, "line" or "row".

    Raises:
        InputError: If the file has no data rows, or too many columns.
    """
    lines = [line for line, _ in head]
    head = [record for record in head if any(record[1])]
    if not head:
        if reading.skip_lines:
            raise InputError(
                "skip_lines", f"Nothing follows the first {format_count(reading.skip_lines, row_term)}."
            )
        raise InputError("file", "The file is empty.")
    rows = [cells for _, cells in head]
    width = infer_column_count(rows)
    limits.check_columns(max(_get_used_width(row) for row in rows if len(row) == width))
    header_index = _find_training_header(rows, training_schema) if training_schema else None
    if header_index is not None:
        start = header_index
    elif training_schema:  # a leading row that has a training category is data, not a title
        data_indexes = (
            index
            for index, row in enumerate(rows)
            if len(row) == width and _has_training_category(row, training_schema)
        )
        start = _find_table_start(rows, width)
        start = min(start, next(data_indexes, start)) if start else 0
    else:
        start = _find_table_start(rows, width) if reading.skip_lines is None else 0
    line, first_row = head[start]
    body = [row for row in rows[start + 1 :] if len(row) == width and row != first_row]
    notices = []
    if start:
        term, title_line = row_term.title(), head[0][0]
        subject = f"{term} {title_line} is" if start == 1 else f"{term}s {title_line} to {line - 1} are"
        message = f"{subject} skipped as a title above the table: {quote_text(' '.join(rows[0]))}."
        fix = (f"Start at {row_term} {title_line}", {"skip_lines": title_line - 1})
        notices.append(Notice(message, fixes=[fix]))

    has_header = True if header_index is not None else reading.header
    if has_header is None:
        is_data_row = training_schema and _has_training_category(first_row, training_schema)
        has_header = False if is_data_row else _is_header(first_row, body)
        location = f"{row_term.title()} {line}"
        if has_header is None:
            message = f"{location} mixes names and numbers, so it may be the header or a row of data."
            notices.append(Notice(message, True, [_HEADER_FIX, _NO_HEADER_FIX]))
        elif not has_header:
            message = f"{location} looks like data, so the columns are named by number."
            notices.append(Notice(message, fixes=[_HEADER_FIX]))
    inferred_reading = replace(reading, skip_lines=line - 1, header=has_header)
    if has_header is False:
        return TableLayout([""] * width, line, inferred_reading, notices)
    if start + 1 == len(head):
        raise InputError("file", NO_ROWS_MESSAGE)
    header = _fit_header(first_row, body, width)
    limits.check_columns(_get_used_width(header))
    if len(header) > len(first_row) and not header[0] and first_row[0]:
        message = f"The header on {row_term} {line} lacks one name, so the first column is read as row names."
        notices.append(Notice(message))
    return TableLayout(header, lines[lines.index(line) + 1], inferred_reading, notices)


def _count_non_empty(row: Row) -> int:
    return len(row) - row.count("")


def _get_used_width(row: Row) -> int:
    """Return the length of `row` without its trailing empty cells."""
    return next((index + 1 for index in reversed(range(len(row))) if row[index]), 0)


def _find_training_header(rows: list[Row], training_schema: TrainingSchema) -> int | None:
    """Return the index of the row with the most training column names, or None if it has too few."""
    names = {fold_text(column.name) for column in training_schema.columns}
    match_counts = [len(names.intersection(map(fold_text, row))) for row in rows[:40]]
    best_index = match_counts.index(max(match_counts))
    # Names such as 0, 1, 2 or 2019 also occur as values, so they must fill most of the row.
    has_word_match = any(fold_text(cell) in names and is_word(cell) for cell in rows[best_index])
    threshold = (0.4 if has_word_match else 0.8) * min(len(names), _count_non_empty(rows[best_index]))
    return best_index if match_counts[best_index] > threshold else None


def _has_training_category(row: Row, training_schema: TrainingSchema) -> bool:
    cells = set(map(fold_text, row))
    return any(fold_text(level) in cells for column in training_schema.columns for level in column.levels)


def _find_table_start(rows: list[Row], width: int) -> int:
    """Return the index of the table's first row, below any title, export details or column group names."""
    regular_rows = [row for row in rows if len(row) == width]
    half_median_count = median(map(_count_non_empty, regular_rows)) / 2
    start = next(
        index
        for index, row in enumerate(rows)
        if len(row) == width and _count_non_empty(row) > half_median_count
    )

    def can_be_header(index: int) -> bool:
        return _is_header(rows[index], [row for row in rows[index + 1 :] if len(row) == width]) is not False

    while start + 2 < len(rows) and _is_above_header(rows[start], rows[start + 1], rows[start + 2 :]):
        start += 1
    # A header that lacks some names, or a first row that lacks some cells, is not a title.
    while start and (not can_be_header(start) or _resembles_header(rows[start - 1], rows[start:], width)):
        previous_row = rows[start - 1]
        is_title = _count_non_empty(previous_row) == 1 and (
            len(previous_row) == 1 or (bool(previous_row[0]) and is_word(previous_row[0]))
        )
        if (
            is_title
            or (previous_row[0].startswith("#") and len(previous_row) != width + 1)
            or previous_row[0].endswith(":")
        ):
            break
        is_sparse = len(previous_row) != width and _count_non_empty(previous_row) <= half_median_count
        if start == 1 and is_sparse and not any(map(is_number_or_date, previous_row)):
            break
        start -= 1
    return start


def _resembles_header(candidate: Row, rows: list[Row], width: int) -> bool:
    """Return whether `candidate` is a header of the wrong width, above `rows` that have no header."""
    if (
        len(candidate) == width
        or _count_non_empty(candidate) < max(2, width - 2)
        or not all(map(is_word, filter(None, candidate)))
    ):
        return False
    return not _count_names_above_values(rows[0], [row for row in rows[1:] if len(row) == width])


def _is_above_header(row: Row, next_row: Row, remaining_rows: list[Row]) -> bool:
    """Return whether `row` is a comment or names column groups, and `next_row` is the header."""
    names = [cell for cell in next_row if cell]
    body = [body_row for body_row in remaining_rows if len(body_row) == len(next_row)]
    if (
        len(set(names)) < len(names)
        or any(map(is_number_or_date, names))
        or not _count_names_above_values(next_row, body)
    ):
        return False
    is_metadata = is_comment(row) or row[0].endswith(":") or any(map(is_number_or_date, row))
    return len(names) >= _count_non_empty(row) and (is_metadata or len(set(row) - {""}) < len(names))


def _sample_columns(row: Row, body: list[Row]) -> list[tuple[str, list[str]]]:
    """Pair each cell of `row` with its column of `body`, using only the first 40 and last 20 columns."""
    width = min(len(row), len(body[0])) if body else 0
    indexes = range(width) if width <= 60 else [*range(40), *range(width - 20, width)]
    return [(row[index], [body_row[index] for body_row in body]) for index in indexes]


def _count_names_above_values(row: Row, body: list[Row]) -> int:
    """Count the cells of `row` that are words above numbers or dates, or dates above numbers."""
    return sum(
        (is_word(cell) or bool(_DATE_PATTERN.match(cell) and not any(map(_DATE_PATTERN.match, column))))
        and is_number_or_date_column(column[:20])
        for cell, column in _sample_columns(row, body)
    )


def _is_header(row: Row, body: list[Row]) -> bool | None:
    """Return whether `row` is the header of `body`, or None if the evidence conflicts."""
    if not body:
        return not any(map(is_number_or_date, row))
    columns = _sample_columns(row, body)
    name_count = _count_names_above_values(row, body)
    value_count = sum(
        is_number_or_date(cell) and not _count_names_above_values([cell], [[value] for value in column])
        for cell, column in columns
    )
    word_columns = [
        (cell, column)
        for cell, column in columns
        if is_word(cell) and not is_number_or_date_column(column[:20])
    ]
    # A word that recurs in its own column is likely to be a category rather than a name.
    recurring_count = sum(cell in column for cell, column in word_columns)
    if name_count > value_count + recurring_count or (name_count and not value_count):
        return True
    if not recurring_count and _is_numeric_header(row, body[0], has_names=bool(name_count or word_columns)):
        return True
    if name_count:
        if recurring_count > name_count:
            return False
        has_mostly_names = name_count > 1 and name_count + len(word_columns) > value_count
        return True if has_mostly_names and not recurring_count else None
    if value_count:
        return False
    short_name_count = sum(
        " " not in cell and 3 * len(cell) < median(map(len, column)) for cell, column in word_columns
    )
    marker_count = sum(cell.lower() in NUMERIC_MISSING_MARKERS for cell in row if cell)
    return 2 * (recurring_count + marker_count - short_name_count) < max(len(word_columns), 1)


def _is_numeric_header(row: Row, next_row: Row, *, has_names: bool) -> bool:
    """Return whether the numbers of `row` form a sequence (indexes, years, wavelengths), unlike `next_row`.

    `has_names` says that `row` also contains words.
    """
    numbers, steps = _parse_sequence(row)
    if not steps or not (min(steps) > 0 or max(steps) < 0):
        return False
    if steps == {1} and _parse_sequence(next_row)[1] != {1}:
        if 1900 <= numbers[0] <= 2100 or (numbers[0] in (0, int(has_names)) and len(numbers) > 2):
            return True
        if numbers[0] == 0 and all(
            "." in cell and "." not in name for name, cell in zip(row[-2:], next_row[-2:], strict=True)
        ):
            return True
    if (next_steps := _parse_sequence(next_row)[1]) and (min(next_steps) > 0 or max(next_steps) < 0):
        return False
    return len(numbers) >= (8 if has_names else 20) or (len(steps) == 1 and len(numbers) >= 5)


def _parse_sequence(row: Row) -> tuple[list[float], set[float]]:
    """Return the unsigned numbers of `row`, and the set of differences between consecutive ones."""
    numbers = [float(cell) for cell in row if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", cell)]
    return numbers, {later - earlier for earlier, later in pairwise(numbers)}


def _fit_header(header: Row, body: Sequence[Row], width: int) -> Row:
    """Return `header` adjusted to `width` cells if possible. Otherwise the data rows will be ragged."""
    if header[0] == "#" and len(header) == width + 1:
        return header[1:]
    if not body or _get_used_width(header) > width:
        return header
    if len(header) >= width or not any(any(row[len(header) :]) for row in body):
        return (header + [""] * width)[:width]
    labels = [row[0] for row in body]
    has_row_names = all(map(is_word, labels)) or labels[:3] == ["1", "2", "3"]
    if len(header) == width - 1 and has_row_names and len(set(labels)) == len(labels) > 2:
        return ["", *header]  # R's write.table omits the name of the row-name column
    return header
