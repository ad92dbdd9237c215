"""Reading of one sheet of an Excel workbook."""

import datetime
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import IO, Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from optimizer.errors import InputError
from optimizer.tables.formats.grid import CellGrid, TrainingSchema, to_string_array
from optimizer.tables.inference.cells import Cells, quote_text
from optimizer.tables.inference.layout import find_layout
from optimizer.tables.limits import TableLimits
from optimizer.tables.names import fold_text, format_names
from optimizer.tables.schema import Notice, Reading

_CELL_BYTES = 32  # calamine's memory use for each cell of a sheet's used range, even an empty one


def read_workbook(
    file: IO[bytes], reading: Reading, limits: TableLimits, training_schema: TrainingSchema | None
) -> CellGrid:
    """Return the cells of a sheet of the workbook `file`, or raise InputError if it exceeds `limits`.

    The sheet is `reading.sheet`, else that of `training_schema`, else the first one with a table.
    """
    try:
        if zipfile.is_zipfile(file):
            _check_size(zipfile.ZipFile(file), limits)
        file.seek(0)
        workbook = CalamineWorkbook.from_filelike(file)
        worksheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        worksheets.sort(key=lambda sheet: sheet.visible != SheetVisibleEnum.Visible)
        names = [sheet.name for sheet in worksheets]
        sheet = _select_sheet(workbook, names, reading.sheet, training_schema)
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
        raise InputError("file", f"The file is not an Excel workbook that can be opened: {error}") from None
    rows = (row for row in enumerate(sheet.iter_rows(), 1) if row[0] > (reading.skip_lines or 0))
    non_empty_rows = (row for row in rows if any(_format_cell(cell).strip() for cell in row[1]))
    head_rows = list(islice(non_empty_rows, 120 if sheet.width < 200 else 20))
    head = [(line, [_format_cell(cell).strip() for cell in cells]) for line, cells in head_rows]
    layout = find_layout(head, reading, limits, training_schema, "row")
    chunks_by_column: list[list[Cells]] = [[] for _ in layout.header]
    lines: list[int] = []
    data_rows = (row for row in chain(head_rows, rows) if row[0] >= layout.first_line)
    while batch := list(islice(data_rows, 10_000)):
        lines += [line for line, _ in batch]
        batch_columns = zip(*(row for _, row in batch), strict=True)
        for chunks, cells in zip(chunks_by_column, batch_columns, strict=True):
            chunks.append(_to_arrow_array(cells))
    grid = CellGrid(
        layout.header,
        list(map(_concatenate_chunks, chunks_by_column)),
        np.array(lines),
        replace(layout.reading, sheet=sheet.name),
        layout.notices,
        names,
        row_term="row",
    )
    grid.duration_columns = {
        name
        for _, cells in head_rows
        for name, cell in zip(layout.header, cells, strict=False)
        if isinstance(cell, datetime.timedelta)
    }
    if reading.sheet is None and not training_schema:
        other_names = [name for name in names if name != sheet.name][:8]
        if other_names := [name for name in other_names if _has_table(workbook, name)]:
            fixes = [(f"Read {quote_text(name)}", {"sheet": name}) for name in other_names]
            message = f"The sheet {quote_text(sheet.name)} is read. Other sheets also contain data."
            grid.notices.append(Notice(message, fixes=fixes))
    return grid


def _has_table(workbook: CalamineWorkbook, name: str) -> bool:
    try:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
    except CalamineError:
        return False
    return sheet.height > 1 and sheet.width > 1


def _select_sheet(
    workbook: CalamineWorkbook,
    names: list[str],
    requested_name: str | None,
    training_schema: TrainingSchema | None,
) -> CalamineSheet:
    """Return the requested sheet, else the training table's, else the first that is not a cover page."""
    if requested_name is not None:
        matches = [name for name in names if name == requested_name]
        matches += [name for name in names if fold_text(name) == fold_text(requested_name)]
        if not matches:
            raise InputError(
                "sheet", f"There is no sheet {requested_name!r}. The sheets are {format_names(names)}."
            )
        names = matches[:1]
    elif training_schema and training_schema.reading.sheet in names:
        names = [training_schema.reading.sheet, *names]
    best = None
    for name in names:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
        if sheet.height and (best is None or sheet.height * sheet.width > 10 * best.height * best.width):
            best = sheet
        if best and (training_schema or (best.height > 20 and best.width > 1)):
            break
    if best is None:
        if requested_name:
            raise InputError("sheet", f"The sheet {requested_name!r} is empty.")
        raise InputError("file", "The workbook is empty.")
    return best


def _format_cell(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, datetime.timedelta):
        return _format_cell(cell.total_seconds())
    return str(cell).replace("\0", "")


def _to_arrow_array(cells: Sequence[Any]) -> Cells:
    """Return `cells` as float64 if all are numeric, so that no decimal mark applies, and else as strings."""
    if all(type(cell) in (float, int) or cell == "" for cell in cells):
        return pa.array([None if cell == "" else float(cell) for cell in cells], pa.float64())
    return to_string_array([_format_cell(cell) for cell in cells])


def _concatenate_chunks(chunks: list[Cells]) -> Cells:
    has_single_type = len({chunk.type for chunk in chunks}) == 1
    return pa.chunked_array(chunks if has_single_type else [chunk.cast(pa.string()) for chunk in chunks])


def _check_size(archive: zipfile.ZipFile, limits: TableLimits) -> None:
    """Check the memory that an .xlsx file needs against `limits`, before it is loaded.

    A small file can exhaust memory with one distant cell, or with a long shared string that many cells use.
    """
    if not any(name.lower().endswith("workbook.xml") for name in archive.namelist()):
        raise InputError(
            "file", "The file is not an .xlsx or .xls workbook. Save the table as one, or as CSV."
        )
    limits.check_bytes(sum(member.file_size for member in archive.infolist()))
    xml_names = [name for name in archive.namelist() if name.lower().endswith(".xml")]
    shared_string_names = [name for name in xml_names if "sharedstrings" in name.lower()]
    lengths = [len(text) for name in shared_string_names for text in archive.read(name).split(b"si>")[1::2]]
    has_long_strings = max(lengths, default=0) > 200
    for name in xml_names:
        if "sheets/" not in name.lower():
            continue
        height = width = text_bytes = 0
        for xml in _iterate_xml_chunks(archive, name):
            if references := re.findall(rb' r="([A-Z]+)(\d{1,12})"[^>/]*>', xml):
                letters, numbers = zip(*references, strict=True)
                height = max(height, *map(int, set(numbers)))
                width = max(width, *map(_parse_column_letters, set(letters)))
            if has_long_strings:
                string_indexes = map(int, re.findall(rb't="s"[^>]*>\s*<(?:\w+:)?v>(\d{1,12})<', xml))
                text_bytes += sum(lengths[index] for index in string_indexes if index < len(lengths))
            limits.check_bytes(max(height * width * _CELL_BYTES, text_bytes))


def _iterate_xml_chunks(archive: zipfile.ZipFile, name: str) -> Iterator[bytes]:
    """Yield the XML of the sheet `name` in chunks that end at a row boundary, unless a row is very long."""
    with archive.open(name) as stream:
        remainder = b""
        while block := stream.read(2**22):
            xml, _, remainder = (remainder + block).rpartition(b"row>")
            if len(remainder) > 2**24:
                xml, remainder = xml + remainder, b""
            yield xml


def _parse_column_letters(letters: bytes) -> int:
    """Return the one-based number of a column reference, such as 27 for `AA`."""
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters[:8])))
