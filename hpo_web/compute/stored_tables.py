"""Converts an uploaded file to a stored Parquet table, and loads stored tables."""

from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from hpo_web.compute.messages import TableFiles
from optimizer import InputError
from optimizer.tables.images.pixels import create_thumbnail_url
from optimizer.tables.reader import read_table, read_test_file
from optimizer.tables.schema import Column, Reading

PREVIEW_ROW_COUNT = 8
MAX_PREVIEW_COLUMNS = 60
MAX_PREVIEW_CELL_LENGTH = 60


def convert_upload(
    original: Path, overrides: dict[str, Any], destination: Path, limits: dict[str, int]
) -> dict[str, Any]:
    """Convert the uploaded file `original` to the Parquet file `destination`.

    `overrides` holds the reading options and `limits` the size limits. See `tasks.tables.read_table` for the
    result.
    """
    table = read_table(original, Reading().merged(overrides), **limits)
    table.frame.to_parquet(destination)
    # Images are sorted by class, so the first rows would all show the same class.
    step = max(1, len(table.frame) // PREVIEW_ROW_COUNT) if table.reading.image_shape else 1
    preview_frame = table.frame.iloc[: step * PREVIEW_ROW_COUNT : step, :MAX_PREVIEW_COLUMNS]
    return {
        "rows": len(table.frame),
        "columns": [vars(column) for column in table.columns],
        "reading": asdict(table.reading),
        "notices": [asdict(notice) for notice in table.notices],
        "sheets": table.sheets,
        "preview": [
            [_format_preview_cell(cell) for cell in row] for row in preview_frame.itertuples(index=False)
        ],
    }


def _format_preview_cell(cell: Any) -> str:
    if pd.isna(cell):
        return ""
    if isinstance(cell, bytes):
        return create_thumbnail_url(cell)
    if isinstance(cell, pd.Timestamp):
        return str(cell).removesuffix(" 00:00:00")
    return f"{cell:.10g}" if isinstance(cell, float) else str(cell)[:MAX_PREVIEW_CELL_LENGTH]


@lru_cache(maxsize=1)
def _read_stored_frame(path: Path) -> pd.DataFrame:
    frame = pd.read_parquet(path)
    pa.default_memory_pool().release_unused()  # Arrow would otherwise retain as much memory as the table uses
    return frame


def get_columns(files: TableFiles) -> list[Column]:
    """Return the column descriptions in `files` as `Column` objects."""
    return [Column(**column) for column in files.columns]


def load_frames(files: TableFiles) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Return the table in `files`, and the rows of its test file if it has one. The table is cached."""
    if files.test_file is None:
        return _read_stored_frame(files.table), None
    try:  # a required column that the file lacks is reported during planning
        reading = Reading(**files.reading)
        test_frame = read_test_file(
            files.test_file, get_columns(files), reading, files.test_reading_overrides
        )
    except InputError as error:
        raise InputError("test_dataset", error.message) from None
    return _read_stored_frame(files.table), test_frame
