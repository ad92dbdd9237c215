"""CSV output, escaped against formula injection. Every CSV file of the product is written here."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

_FORMULA_PATTERN = re.compile(r"[\t\r\n]|\s*[-+=@＝＋－＠]\s*\S")
_SIGNED_NUMBER_PATTERN = re.compile(r"[-+]([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_CHUNK_ROW_COUNT = 2000


def escape_cell(value: Any) -> Any:
    """Return `value` for a CSV cell: None for NaN, and an apostrophe before formula-like text."""
    if value is None or isinstance(value, int | float):
        return value if value == value else None
    text = str(value)
    return f"'{text}" if _FORMULA_PATTERN.match(text) and not _SIGNED_NUMBER_PATTERN.fullmatch(text) else text


def iterate_csv_chunks(table: Any) -> Iterator[str]:
    """Yield the escaped CSV text of `table`, a chunk of rows at a time.

    `table` is a DataFrame, or an iterable of rows that starts with the header.
    """
    rows = chain([table.columns], _iterate_frame_rows(table)) if hasattr(table, "iloc") else iter(table)
    while batch := list(islice(rows, _CHUNK_ROW_COUNT)):
        buffer = io.StringIO()
        csv.writer(buffer).writerows(map(escape_cell, row) for row in batch)
        yield buffer.getvalue()


def write_csv(table: Any, file: Path | str | IO[str]) -> None:
    """Write `table` (see `iterate_csv_chunks`) to `file`: a text stream, or a path to write in UTF-8."""
    if isinstance(file, Path | str):
        with Path(file).open("w", encoding="utf-8", newline="") as stream:
            stream.writelines(iterate_csv_chunks(table))
    else:
        file.writelines(iterate_csv_chunks(table))


def _iterate_frame_rows(frame: Any) -> Iterator[Iterable[Any]]:
    for start in range(0, len(frame), 10 * _CHUNK_ROW_COUNT):
        chunk = frame.iloc[start : start + 10 * _CHUNK_ROW_COUNT].astype(object)
        yield from chunk.where(chunk.notna(), None).to_numpy().tolist()
