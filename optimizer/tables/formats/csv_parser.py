"""Parsing of delimited text with pyarrow's CSV parser, keeping the line number of each record."""

import heapq
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import ConvertOptions, InvalidRow, ParseOptions, ReadOptions, read_csv

Record = tuple[int, list[str]]  # the line on which a row starts, and its cells

_UNIT_SEPARATOR = "\x1f"  # substitutes a non-ASCII separator, which pyarrow does not support
_QUOTED_CONTENT = '[^"]*(?:""[^"]*)*'


@dataclass(frozen=True)
class ParsedBlock:
    """The records of a block of text, divided by whether they have the expected number of cells."""

    table: pa.Table  # string columns, with null for an empty cell
    lines: np.ndarray  # the line on which each row of `table` starts
    ragged_records: Iterator[Record]


def parse_records(text: str, separator: str, first_line: int) -> Iterator[Record]:
    """Return all records of `text`, which starts at `first_line`, with cells split at `separator`.

    The records are in order, and may have any number of cells. An empty line has one empty cell.
    """
    block = parse_block(text, separator, first_line, column_count=1)
    single_cells = ([cell or ""] for cell in block.table[0].to_pylist())
    return heapq.merge(zip(block.lines.tolist(), single_cells, strict=True), block.ragged_records)


def parse_block(text: str, separator: str, first_line: int, column_count: int) -> ParsedBlock:
    """Parse `text`, which starts at `first_line`, into `column_count` columns split at `separator`.

    Empty lines are skipped unless `column_count` is 1.
    """
    delimiter = separator if separator.isascii() else _UNIT_SEPARATOR
    text = text.replace(separator, delimiter) + ("" if text.endswith("\n") else "\n")
    data = _normalize_quotes(text, delimiter).encode()
    table, ragged_rows = _read_csv(data, delimiter, column_count)
    lines, ragged_lines = _find_line_offsets(data, table, ragged_rows)
    ragged_cells = _split_ragged_rows(ragged_rows, delimiter, separator)
    if delimiter != separator:
        columns = [pc.replace_substring(cells, delimiter, separator) for cells in table.columns]
        table = pa.table(columns, schema=table.schema)
    ragged_records = zip((first_line + ragged_lines).tolist(), ragged_cells, strict=True)
    return ParsedBlock(table, first_line + lines, ragged_records)


def _read_csv(data: bytes, delimiter: str, column_count: int) -> tuple[pa.Table, list[InvalidRow]]:
    """Return the rows that have `column_count` cells, and the other rows unparsed."""
    names = [str(index) for index in range(column_count)]
    ragged_rows: list[InvalidRow] = []

    def collect_row(row: InvalidRow) -> str:
        ragged_rows.append(row)
        return "skip"

    table = read_csv(
        pa.py_buffer(data),
        ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        ParseOptions(
            delimiter=delimiter,
            ignore_empty_lines=column_count > 1,
            newlines_in_values=True,
            invalid_row_handler=collect_row,
        ),
        ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )
    return table, ragged_rows


def _find_line_offsets(
    data: bytes, table: pa.Table, ragged_rows: list[InvalidRow]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the zero-based line of `data` on which each row of `table`, and each ragged row, starts."""
    skips_empty_lines = table.num_columns > 1
    line_ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
    is_ragged = np.zeros(len(table) + len(ragged_rows), bool)
    is_ragged[[row.number - 1 for row in ragged_rows]] = True
    parsed_lines = np.flatnonzero(np.diff(line_ends, prepend=-1) > skips_empty_lines)
    line_counts = np.ones(len(is_ragged), int)
    if len(line_counts) != len(parsed_lines):  # some quoted cells contain line breaks
        line_break = "\n+" if skips_empty_lines else "\n"
        for cells in table.columns:
            line_counts[~is_ragged] += np.asarray(pc.count_substring_regex(cells, line_break).fill_null(0))
        line_counts[is_ragged] = [1 + len(re.findall(line_break, row.text)) for row in ragged_rows]
    offsets = np.cumsum(line_counts) - line_counts
    if skips_empty_lines:
        offsets = parsed_lines[offsets]
    return offsets[~is_ragged], offsets[is_ragged]


def _split_ragged_rows(rows: list[InvalidRow], delimiter: str, separator: str) -> Iterator[list[str]]:
    """Yield the cells of each row.

    pyarrow requires rows of one width. With delimiters and line breaks swapped, all cells form one column.
    """
    if not rows:
        return
    swap_table = bytes.maketrans(f"{delimiter}\n".encode(), f"\n{delimiter}".encode())
    restore_table = str.maketrans(f"{delimiter}\n", f"\n{separator}")
    data = "".join(row.text + delimiter for row in rows).encode().translate(swap_table)
    all_cells = _read_csv(data, delimiter, 1)[0][0].fill_null("").to_numpy().tolist()
    for row, end in zip(rows, accumulate(row.actual_columns for row in rows), strict=True):
        cells = all_cells[end - row.actual_columns : end]
        if '"' in row.text:
            cells = [
                cell.translate(restore_table) if delimiter in cell or "\n" in cell else cell for cell in cells
            ]
        yield cells


def _normalize_quotes(text: str, delimiter: str) -> str:
    """Rewrite what pyarrow would misread: spaces before an opening quote, and a quote that never closes.

    A malformed record ends with its first line, so that an unmatched quote does not consume later rows.
    """
    separator = rf"\x{ord(delimiter):02x}"
    unquoted_cell = rf' *(?:[^ "{separator}\r\n][^{separator}\r\n]*)?'
    well_formed_text = rf'^(?:(?:"{_QUOTED_CONTENT}"|{unquoted_cell})[{separator}\r\n])*$'
    if '"' not in text or pc.match_substring_regex(text.encode(), well_formed_text).as_py():
        return text
    cell = f'(?> *"{_QUOTED_CONTENT}"|{unquoted_cell})'
    quoted_cell = re.compile(rf'(?<![^{separator}]) *"({_QUOTED_CONTENT})(?:"|\Z)')

    def normalize_record(match: re.Match[str]) -> str:
        if (line := match["malformed"]) and line.count('"') % 2:  # its quotes are literal characters
            escaped = line.replace('"', '""').replace(delimiter, f'"{delimiter}"')
            return f'"{escaped}"{match["end"]}'
        return quoted_cell.sub(r'"\1"', line or match["record"]) + match["end"]

    record = rf"(?:(?P<record>{cell}(?:{separator}{cell})*+)|(?P<malformed>[^\r\n]+))(?P<end>[\r\n])"
    return re.sub(record, normalize_record, text)
