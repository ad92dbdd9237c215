"""Entry points for reading a table. The rules are documented in docs/reference/tables.md."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from optimizer.errors import InputError
from optimizer.tables.alignment import align_columns
from optimizer.tables.formats.detection import read_grid
from optimizer.tables.formats.grid import CellGrid, TrainingSchema, normalize_arrow_type
from optimizer.tables.images.reader import read_images, read_images_like
from optimizer.tables.inference.cells import Cells, is_text, match_any_text, quote_text
from optimizer.tables.inference.identifiers import extract_ids
from optimizer.tables.inference.kinds import ColumnReader, TypedColumn
from optimizer.tables.inference.layout import NO_ROWS_MESSAGE
from optimizer.tables.inference.numbers import infer_decimal_mark
from optimizer.tables.inference.rows import drop_non_data_rows, find_unlabeled_totals
from optimizer.tables.limits import NO_LIMITS, TableLimits
from optimizer.tables.names import make_unique_names
from optimizer.tables.schema import (
    MAX_BYTES,
    MAX_COLUMNS,
    RULES_VERSION,
    Column,
    Kind,
    Notice,
    Reading,
    Table,
)
from optimizer.tables.summary import find_column_hints, summarize_column

_MAX_NOTICES = 30
_MARKER_SAMPLE_ROW_COUNT = 1_000


@dataclass(frozen=True)
class SecondFile:
    """A test file or a file to predict on, aligned with a training table.

    Attributes:
        frame: The rows, in the training table's columns.
        ids: The id columns as the file spells them, with the same index as `frame`.
    """

    frame: pd.DataFrame
    ids: pd.DataFrame


def read_table(
    path: Path | str,
    reading: Reading | None = None,
    *,
    max_bytes: int = MAX_BYTES,
    max_columns: int = MAX_COLUMNS,
) -> Table:
    """Read a file of any supported format, and infer its layout and column kinds.

    Args:
        path: The file. Its format is detected from its content.
        reading: Reading options that override the inference.
        max_bytes: The maximum size of the file, before and after decompression.
        max_columns: The maximum number of columns.

    Returns:
        The table. If the file is ambiguous, its `notices` include a blocking one, whose fixes resolve the
        ambiguity when they are merged into `reading`.

    Raises:
        InputError: If the file cannot be read or exceeds a limit, or a reading option is invalid.
    """
    reading = (reading or Reading()).merged({})
    reading = replace(reading, rules_version=reading.rules_version or RULES_VERSION)
    limits = TableLimits(max_bytes, max_columns)
    if image_table := read_images(Path(path), limits):
        return image_table
    grid = read_grid(Path(path), reading, limits)
    drop_non_data_rows(grid)
    grid.drop_unnamed_empty_columns()
    _require_rows(grid)
    names = make_unique_names(grid.header)
    for name in sorted({*reading.kinds, *reading.missing, *reading.keep_values} - set(names)):
        grid.notices.append(Notice(f"There is no column {quote_text(name)}, so its options are ignored."))
    decimal = reading.decimal or _infer_grid_decimal_mark(grid) or _get_default_decimal_mark(grid)
    reading = replace(grid.reading, decimal=decimal)
    samples = [
        cells.take(np.arange(min(len(cells), _MARKER_SAMPLE_ROW_COUNT))) for cells in grid.columns[:200]
    ]
    typed_columns, reading = _read_columns(
        grid, reading, {name: index for index, name in enumerate(names)}, {}
    )
    _discard_conventional_markers(list(typed_columns.values()), samples)
    if reading.has_rules(2):
        units = {name: column.unit for name, column in typed_columns.items() if column.unit}
        reading = replace(reading, units=units)
    columns = [summarize_column(name, column) for name, column in typed_columns.items()]
    notices = _collect_notices(grid, typed_columns)
    for column in columns:
        notices += find_column_hints(column, typed_columns[column.name], reading)
    if len(notices) > _MAX_NOTICES:
        notices[_MAX_NOTICES:] = [Notice(f"There are {len(notices) - _MAX_NOTICES:,} more notices.")]
    frame = pd.DataFrame({name: column.values for name, column in typed_columns.items()})
    return Table(frame, columns, reading, notices, grid.sheets)


def read_like(path: Path | str, columns: Sequence[Column], reading: Reading, **options: Any) -> pd.DataFrame:
    """Read a test file or a file to predict on into the columns of a training table.

    Args:
        path: The file, which may have its own format, separator and encoding.
        columns: The training table's `columns`.
        reading: The training table's `reading`.
        **options: `optional` names the columns that the file may lack, such as the target. `answers` is a
            `Reading` with overrides for this file. `max_bytes` and `max_columns` are as in `read_table`.

    Returns:
        The rows in the file's order, with the training table's column order, kinds and category spellings.

    Raises:
        InputError: If a required column is missing, or the file is unreadable or ambiguous.
    """
    return read_second_file(path, columns, reading, **options).frame


def read_test_file(
    path: Path | str, columns: Sequence[Column], reading: Reading, answers: Mapping[str, Any]
) -> pd.DataFrame:
    """Read a study's test file at `path` like `read_like`, with the `answers` from its preview.

    `columns` and `reading` describe the training table. Any column may be missing. No size limit applies,
    because the file met the server's limits on upload.
    """
    optional = [column.name for column in columns]
    return read_like(
        path, columns, reading, optional=optional, answers=Reading().merged(answers), **NO_LIMITS
    )


def read_second_file(
    path: Path | str,
    columns: Sequence[Column],
    reading: Reading,
    *,
    optional: Collection[str] = (),
    answers: Reading | None = None,
    id_columns: Collection[str] | None = None,
    max_bytes: int = MAX_BYTES,
    max_columns: int = MAX_COLUMNS,
) -> SecondFile:
    """Read a test file or a file to predict on into the columns of a training table, and extract its ids.

    Args:
        path: The file, which may have its own format, separator and encoding.
        columns: The training table's columns.
        reading: The training table's reading options.
        optional: The names of the columns that the file may lack.
        answers: The reading options that the user chose in the preview of this file.
        id_columns: The training table's id columns. If given, they and the file's own ids are extracted.
        max_bytes: The maximum size of the file, before and after decompression.
        max_columns: The maximum number of columns. As many as the training table has are always allowed.

    Returns:
        Every row in the file's order, with the columns in the training order. If rows in the middle of a
        sheet were dropped, the index is named `row` and holds the sheet's row numbers.

    Raises:
        InputError: If a required column is missing, or the file has an ambiguity that `answers` leaves open.
    """
    reading, answers = reading.pin_rules_version(), answers or Reading()
    training_schema = TrainingSchema(columns, reading)
    limits = TableLimits(max_bytes, max(max_columns, len(columns)))
    if any(column.kind == "image" for column in columns):
        frame = read_images_like(Path(path), columns, reading, limits)
        return SecondFile(frame, frame[[name for name in id_columns or () if name in frame]])
    grid = read_grid(Path(path), answers, limits, training_schema)
    footer_was_dropped = bool(reading.drop_lines) and not reading.keep_lines and not answers.keep_lines
    drop_non_data_rows(grid, keep_empty_rows=grid.reading.sheet is None, drop_footer=footer_was_dropped)
    _raise_on_blocking_notice(grid.notices)
    _require_rows(grid)
    training_decimal = reading.decimal if grid.reading.separator == reading.separator else None
    decimal = _infer_grid_decimal_mark(grid) or training_decimal or _get_default_decimal_mark(grid)
    matches = align_columns(grid, training_schema, optional)
    indexes = {column.name: matches[column.name] for column in columns if column.name in matches}
    header = make_unique_names(grid.header)
    columns_by_header = {header[indexes[column.name]]: column for column in columns if column.name in indexes}
    file_reading = _apply_answers(replace(reading, decimal=decimal), answers, columns_by_header)
    ids = {} if id_columns is None else extract_ids(grid, indexes, id_columns)
    typed_columns, _ = _read_columns(grid, file_reading, indexes, {column.name: column for column in columns})
    unused_names = {column.name for column in columns if column.left_out and column.name in optional}
    used_columns = {name: column for name, column in typed_columns.items() if name not in unused_names}
    _raise_on_blocking_notice(_collect_notices(grid, used_columns))
    skips_rows = grid.reading.sheet is not None and (np.diff(grid.line_numbers) > 1).any()
    index = pd.Index(grid.line_numbers, name="row") if skips_rows else pd.RangeIndex(len(grid.line_numbers))
    frame = pd.DataFrame({name: column.values for name, column in typed_columns.items()}, index=index)
    return SecondFile(frame, pd.DataFrame(ids, index=index))


def convert_series(series: pd.Series, kind: Kind, reading: Reading) -> pd.Series:
    """Convert an in-memory `series` to `kind` as `read_like` would, with the training table's `reading`.

    Raises:
        InputError: If a value is ambiguous or cannot be parsed. Its field is the name of `series`.
    """
    try:
        cells = normalize_arrow_type(pa.table({"cells": series})[0].combine_chunks())
    except (pa.ArrowException, OverflowError):  # a mix of numbers and strings
        cells = normalize_arrow_type(pa.table({"cells": series.astype("str")})[0].combine_chunks())
    name, reading = str(series.name), reading.pin_rules_version()
    grid = CellGrid(
        [name], [pa.chunked_array([cells])], np.arange(1, len(series) + 1), reading, row_term="row"
    )
    inferred_decimal = infer_decimal_mark(grid.columns) if is_text(cells) else None
    reading = replace(reading, decimal=inferred_decimal or reading.decimal or ".")
    grid.duration_columns = {name} if series.dtype.kind == "m" else set()
    typed_column = ColumnReader(grid, reading, name, Column(name, kind, 0, 0)).read_column(grid.columns[0])
    if errors := [notice.message for notice in typed_column.notices if notice.blocking]:
        raise InputError(name, errors[0])
    return pd.Series(typed_column.values, series.index, name=series.name)


def _discard_conventional_markers(columns: list[TypedColumn], samples: list[Cells]) -> None:
    """Stop treating a missing marker as a possible category if a number column uses it too."""
    for marker in {marker for column in columns for marker in column.ambiguous_markers}:
        if any(
            column.kind == "number" and is_text(cells) and match_any_text(cells, [marker.lower()]).any()
            for column, cells in zip(columns, samples, strict=False)
        ):
            for column in columns:
                column.ambiguous_markers.pop(marker, None)


def _apply_answers(reading: Reading, answers: Reading, columns: dict[str, Column]) -> Reading:
    """Merge a second file's `answers` into `reading`. `columns` maps the file's names to training columns."""
    kinds, missing, keep_values = dict(reading.kinds), dict(reading.missing), dict(reading.keep_values)
    for name, column in columns.items():
        if answers.kinds.get(name) == column.kind:
            kinds[column.name] = column.kind
        for markers, answered_markers in ((missing, answers.missing), (keep_values, answers.keep_values)):
            if name in answered_markers:
                markers[column.name] = [*markers.get(column.name, []), *answered_markers[name]]
    return replace(
        reading,
        decimal=answers.decimal or reading.decimal,
        day_first=reading.day_first if answers.day_first is None else answers.day_first,
        kinds=kinds,
        missing=missing,
        keep_values=keep_values,
    )


def _require_rows(grid: CellGrid) -> None:
    if not len(grid.line_numbers) or not grid.columns:
        field = next((name for name in ("drop_lines", "ragged") if getattr(grid.reading, name)), None)
        message = f"The option {field} leaves no rows of data." if field else NO_ROWS_MESSAGE
        raise InputError(field or "file", message)


def _raise_on_blocking_notice(notices: list[Notice]) -> None:
    for notice in notices:
        if notice.blocking:
            raise InputError("file", f"{notice.message} Please correct the file.")


def _infer_grid_decimal_mark(grid: CellGrid) -> str | None:
    return infer_decimal_mark(filter(is_text, grid.columns[:200])) if grid.row_term == "line" else None


def _get_default_decimal_mark(grid: CellGrid) -> str | None:
    """Return a point, or None for semicolons and tabs, which are used with either decimal mark."""
    return None if grid.reading.separator in (";", "\t") else "."


def _read_columns(
    grid: CellGrid, reading: Reading, indexes: dict[str, int], training_columns: dict[str, Column]
) -> tuple[dict[str, TypedColumn], Reading]:
    """Convert the columns of `grid` at `indexes`, and release its cells.

    A column with an ambiguous decimal mark or date order is read again with that of the other columns, if
    they agree. The returned reading records these conventions.
    """
    typed_columns = {}
    for name, index in indexes.items():
        reader = ColumnReader(grid, reading, name, training_columns.get(name))
        typed_columns[name] = reader.read_column(grid.columns[index])
        if not typed_columns[name].unresolved_field:
            grid.columns[index] = None  # release the memory early
    decimals = {column.decimal for column in typed_columns.values()} - {None}
    if reading.decimal is None and len(decimals) == 1:
        reading = replace(reading, decimal=decimals.pop())
    date_orders = {column.day_first for column in typed_columns.values()} - {None}
    if reading.day_first is None and len(date_orders) == 1:
        reading = replace(reading, day_first=date_orders.pop())
    for name, index in indexes.items():
        if (field := typed_columns[name].unresolved_field) and getattr(reading, field) is not None:
            reader = ColumnReader(grid, reading, name, training_columns.get(name))
            typed_columns[name] = reader.read_column(grid.columns[index])
    grid.columns.clear()
    pa.default_memory_pool().release_unused()
    return typed_columns, reading


def _collect_notices(grid: CellGrid, typed_columns: dict[str, TypedColumn]) -> list[Notice]:
    """Return all notices, blocking ones first. A question that applies to several columns is asked once."""
    number_columns = [column.values for column in typed_columns.values() if column.kind == "number"]
    notices = grid.notices + find_unlabeled_totals(grid, number_columns)
    asked_fields = set()
    for column in typed_columns.values():
        is_repeated = column.unresolved_field and column.unresolved_field in asked_fields
        notices += column.notices[:-1] if is_repeated else column.notices
        asked_fields.add(column.unresolved_field)
    return sorted(notices, key=lambda notice: not notice.blocking)
