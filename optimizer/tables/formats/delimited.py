"""Reading of delimited text into a grid, one block at a time."""

import codecs
import io
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import IO

import numpy as np
import pyarrow as pa

from optimizer.errors import InputError
from optimizer.tables.formats.csv_parser import ParsedBlock, parse_block
from optimizer.tables.formats.grid import CellGrid, TrainingSchema, to_string_array
from optimizer.tables.formats.sniffing import (
    collapse_whitespace,
    find_separator,
    is_comment,
    parse_head_records,
)
from optimizer.tables.formats.text_blocks import Block, read_blocks, skip_to_line
from optimizer.tables.inference.layout import find_layout
from optimizer.tables.limits import TableLimits
from optimizer.tables.names import fold_text
from optimizer.tables.schema import Notice, Reading
from optimizer.text_encoding import detect_encoding

_MAX_PADDED_CELLS = 2**26  # in the ragged rows of one block


def read_delimited(
    file: IO[bytes], reading: Reading, limits: TableLimits, training_schema: TrainingSchema | None
) -> CellGrid:
    """Return the cells of the delimited text `file` as strings, or raise InputError if it exceeds `limits`.

    The encoding, separator and layout are detected unless `reading` sets them. `training_schema` guides the
    detection for a file that must match a training table.
    """
    # A second file may have the legacy encoding that the user specified for the training table.
    training_encoding = (
        codecs.lookup(training_schema.reading.encoding or "utf-8").name if training_schema else "utf-8"
    )
    legacy_encoding = "cp1252" if training_encoding.startswith("utf") else training_encoding
    encoding = reading.encoding or detect_encoding(file.read(), legacy_encoding)
    if encoding is None:
        raise InputError(
            "file",
            "The file is not CSV, Excel or Parquet, or its text is not in UTF-8, UTF-16 or cp1252. "
            "If it is text, specify its encoding.",
        )
    file.seek(0)
    with io.TextIOWrapper(file, encoding, "surrogateescape") as stream:
        blocks = (
            (line, text.replace("\0", "").replace("\ufeff", "").removesuffix("\x1a"))
            for line, text in read_blocks(stream)
        )
        return _build_grid(blocks, encoding, reading, limits, training_schema)


def _build_grid(
    blocks: Iterator[Block],
    encoding: str,
    reading: Reading,
    limits: TableLimits,
    training_schema: TrainingSchema | None,
) -> CellGrid:
    blocks = skip_to_line(blocks, (reading.skip_lines or 0) + 1)
    first_line, text = next(blocks, (1, ""))
    lines = text.split("\n", 300)[:300]
    _reject_other_formats(text[:2000])
    separator = reading.separator
    # Excel's separator directive, such as "sep=;", may be the first line.
    if directive := re.fullmatch(r'"?sep=(.)"?[,;\s]*', lines[0], re.IGNORECASE):
        separator, lines[0] = separator or directive[1], ""
    lines = ["" if line.startswith("```") else line for line in lines]
    training_names = (
        {fold_text(column.name) for column in training_schema.columns} if training_schema else set()
    )
    if not separator and fold_text(lines[0]) in training_names:
        separator = "\t"  # a single column, whose cells may contain spaces and decimal commas
    separator = separator or find_separator(lines)
    head = parse_head_records(lines, separator, first_line)
    layout = find_layout(head, reading, limits, training_schema, "line")
    inferred_reading = replace(layout.reading, encoding=encoding, separator=separator)
    grid = CellGrid(layout.header, [], np.empty(0, int), inferred_reading, layout.notices)
    if not reading.encoding and encoding == "cp1252":
        message = (
            "The file is read as Western European (cp1252). If letters look wrong, specify its encoding."
        )
        grid.notices.append(Notice(message))
    tables, line_arrays, row_count = [], [grid.line_numbers], 0
    for line, block_text in skip_to_line(chain([(first_line, text)], blocks), layout.first_line):
        block_text = collapse_whitespace(block_text) if separator == " " else block_text
        block = parse_block(block_text, separator, line, len(grid.header))
        table, row_lines = _fit_ragged_records(block, grid)
        tables.append(table)
        line_arrays.append(row_lines)
        row_count += len(table)
        limits.check_bytes(row_count * len(grid.header))  # padded rows can outgrow the file
    grid.columns = pa.concat_tables(tables).columns if tables else [to_string_array([])] * len(grid.header)
    grid.line_numbers = np.concatenate(line_arrays)
    return grid


def _reject_other_formats(prefix: str) -> None:
    if re.match(r'\s*(\[\s*)?\{\s*"[^"]*"\s*:', prefix):
        content_type = "JSON"
    elif re.match(r"\s*<(!doctype|html|\?xml|table)", prefix, re.IGNORECASE):
        content_type = "a web page or XML"
    elif prefix.startswith("%PDF") or len(re.findall("[\x01-\x08\x0e-\x1a]", prefix)) > 2 + len(prefix) / 100:
        content_type = "binary data"
    else:
        return
    raise InputError(
        "file", f"The file contains {content_type}, not a table. Save it as CSV, Excel or Parquet."
    )


def _fit_ragged_records(block: ParsedBlock, grid: CellGrid) -> tuple[pa.Table, np.ndarray]:
    """Return the rows of `block` and their line numbers, with ragged rows padded or truncated to the header.

    Blank lines, code fences and comments are skipped. Ragged rows are recorded in `grid.ragged_cell_counts`.
    """
    column_count = len(grid.header)
    rows: list[list[str]] = []
    lines: list[int] = []
    comment_lines = []
    for line, cells in block.ragged_records:
        cells[0] = cells[0].lstrip(" ")
        if not "".join(cells).strip() or cells[0].startswith("```"):
            continue
        if is_comment(cells):
            comment_lines.append(line)
            continue
        grid.ragged_cell_counts[line] = len(cells)
        if grid.reading.ragged != "drop":
            if len(rows) * column_count > _MAX_PADDED_CELLS:
                raise InputError("file", f"Most rows from line {lines[0]} on have far too few cells.")
            rows.append((cells + [""] * column_count)[:column_count])
            lines.append(line)
    if comment_lines:
        grid.notices.append(
            Notice(f"Comments that start with “#”, from line {comment_lines[0]} on, are skipped.")
        )
    if not rows:
        return block.table, block.lines
    ragged_table = pa.table(
        [to_string_array(cells) for cells in zip(*rows, strict=True)], schema=block.table.schema
    )
    all_lines = np.concatenate([block.lines, lines])
    order = np.argsort(all_lines, kind="stable")
    return pa.concat_tables([block.table, ragged_table]).take(order), all_lines[order]
