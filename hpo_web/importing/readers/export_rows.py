"""Splitting of a tool's exported table into columns of strings, without interpreting the cells."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

from hpo_web.importing.readers.layouts import HPO_WEB, find_export_layout
from hpo_web.importing.readers.literals import parse_number
from hpo_web.importing.schemas import check_trial_count
from optimizer import InputError
from optimizer.tables.formats.csv_parser import parse_records
from optimizer.tables.formats.detection import read_grid
from optimizer.tables.formats.grid import CellGrid
from optimizer.tables.formats.text_blocks import read_blocks
from optimizer.tables.limits import TableLimits
from optimizer.tables.schema import Notice, Reading
from optimizer.text_encoding import detect_encoding

# A line number and its cells, which are None if the line has more cells than the header.
_ExportRecord = tuple[int, list[str] | None]


@dataclass
class ExportRows:
    """The unparsed cells of an export.

    Attributes:
        columns: The cells of each column, by its name.
        line_numbers: Each row's line number in the file.
        part_indexes: For each row, the index of the concatenated export that contains it.
        notices: The notes and questions for the user.
        is_resaved: Whether the file is no longer the comma-separated UTF-8 that the tools write.
        row_term: The word for a row in messages: `line` for a text file, or else `row`.
    """

    columns: dict[str, list[str]] = field(default_factory=dict)
    line_numbers: list[int] = field(default_factory=list)
    part_indexes: list[int] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    is_resaved: bool = False
    row_term: str = "line"

    def reject_lines(self, lines: list[int], cause: str, *other_fixes: tuple[str, dict[str, Any]]) -> None:
        """Remove the rows on `lines`, and add a question to confirm it. `cause` describes the first line.

        `other_fixes` holds the (label, reading options) pairs that the question also offers.
        """
        message = f"{self.row_term.title()} {lines[0]} {cause}"
        if len(lines) > 1:
            message += f" The same kind of error is on {len(lines) - 1:,} more {self.row_term}(s)."
        rejected_lines = set(lines)
        retained_indexes = [
            index for index, line in enumerate(self.line_numbers) if line not in rejected_lines
        ]
        if not retained_indexes and not other_fixes:
            raise InputError("file", message)
        label = f"Drop {self.row_term} {lines[0]}" if len(lines) == 1 else f"Drop these {self.row_term}s"
        self.notices.append(Notice(message, True, [(label, {"drop_lines": lines}), *other_fixes]))
        row_aligned_lists: list[list[Any]] = [self.line_numbers, self.part_indexes, *self.columns.values()]
        for cells in row_aligned_lists:
            cells[:] = [cells[index] for index in retained_indexes]


def read_original_export(path: Path, reading: Reading, limits: TableLimits) -> ExportRows | None:
    """Read the export at `path` within `limits` if it is in its tool's original format.

    Returns:
        None for any other file, or if `reading` sets a format option.
    """
    format_options = ("encoding", "separator", "skip_lines", "sheet", "header")
    if any(getattr(reading, name) is not None for name in format_options):
        return None
    if detect_encoding(path.read_bytes()) != "utf-8":
        return None
    with path.open(encoding="utf-8-sig", newline="") as file:  # a cell keeps its own line breaks
        records = chain.from_iterable(parse_records(text, ",", line) for line, text in read_blocks(file))
        _, header = next(records, (1, []))
        limits.check_columns(len(header))
        layout = find_export_layout(header)
        is_padded = any(name != name.strip() for name in header)  # allowed only in hpo-web's own trials.csv
        if not layout or (is_padded and layout.source != HPO_WEB):
            return None
        return _collect_rows(ExportRows(), header, records, reading, limits)


def read_resaved_export(path: Path, reading: Reading, limits: TableLimits) -> ExportRows:
    """Read the export at `path`, which was saved again, with the options `reading` and within `limits`.

    It may have any format, separator and encoding that the table reader supports.
    """
    grid = read_grid(path, reading, limits)
    check_trial_count(len(grid.line_numbers))
    rows = ExportRows(notices=grid.notices, is_resaved=True, row_term=grid.row_term)
    return _collect_rows(rows, grid.header, _iterate_grid(grid), reading, limits)


def _iterate_grid(grid: CellGrid) -> Iterator[_ExportRecord]:
    columns = [grid.get_texts(index, 0, len(grid.line_numbers)) for index in range(len(grid.columns))]
    if grid.reading.sheet is not None:  # a workbook stores integers as floats
        columns = [
            texts if cells.type == "string" else [text.removesuffix(".0") for text in texts]
            for texts, cells in zip(columns, grid.columns, strict=True)
        ]
    for line, *cells in zip(grid.line_numbers.tolist(), *columns, strict=True):
        width = len(cells) if grid.reading.ragged == "keep" else grid.ragged_cell_counts.get(line, len(cells))
        yield line, cells[:width] if width <= len(cells) else None


def _collect_rows(
    rows: ExportRows,
    header: list[str],
    records: Iterable[_ExportRecord],
    reading: Reading,
    limits: TableLimits,
) -> ExportRows:
    """Fill `rows` from `records`. Another header starts a concatenated export, matched by column name."""
    parts: list[tuple[list[str], list[list[str]]]] = [(header, [])]
    names, dropped_lines, ragged_lines = set(header) - {""}, set(reading.drop_lines), []
    for line, cells in records:
        if line in dropped_lines or (cells is not None and not "".join(cells).strip()):
            continue
        width = len(parts[-1][0])
        if cells and not names.isdisjoint(cells) and (next_header := _parse_header(cells)):
            _check_same_objectives(header, next_header, f"{rows.row_term} {line}")
            parts.append((next_header, []))
        elif cells and (reading.ragged == "keep" or (len(cells) >= width and not any(cells[width:]))):
            parts[-1][1].append(cells)
            rows.line_numbers.append(line)
            rows.part_indexes.append(len(parts) - 1)
            check_trial_count(len(rows.line_numbers))
        elif reading.ragged != "drop":
            ragged_lines.append(line)
    rows.columns = {name: [] for name in chain.from_iterable(part[0] for part in parts) if name}
    limits.check_columns(len(rows.columns))
    limits.check_bytes((len(rows.line_numbers) + len(parts)) * len(rows.columns))
    for part_header, part_rows in parts:
        indexes = _index_column_names(part_header)
        for name, column in rows.columns.items():
            index = indexes.get(name, sys.maxsize)
            column += [cells[index] if index < len(cells) else "" for cells in part_rows]
    if ragged_lines:
        rows.reject_lines(ragged_lines, "does not have as many cells as the header.")
    if not rows.line_numbers:
        raise InputError("file", "The file has a header but no trials.")
    if len(parts) > 1:
        rows.notices.append(
            Notice(f"The file concatenates {len(parts):,} exports. Their columns are matched by name.")
        )
    return rows


def _parse_header(cells: list[str]) -> list[str] | None:
    header = [cell.strip().removeprefix("\ufeff") for cell in cells]
    is_header = find_export_layout(header) and all(parse_number(name) is None for name in header)
    return header if is_header else None


def _check_same_objectives(first_header: list[str], header: list[str], location: str) -> None:
    first_layout, layout = find_export_layout(first_header), find_export_layout(header)
    assert first_layout and layout
    expected_scores = set(first_layout.score_candidates or first_layout.scores)
    if (
        layout.source != first_layout.source
        or set(layout.score_candidates or layout.scores) != expected_scores
    ):
        raise InputError(
            "file", f"The header on {location} starts an export with other objectives. Import it separately."
        )


def _index_column_names(header: list[str]) -> dict[str, int]:
    indexes: dict[str, int] = {}
    for index, name in enumerate(header):
        if indexes.setdefault(name, index) != index and name:
            raise InputError("file", f"The header names the column {name!r} twice.")
    return indexes
