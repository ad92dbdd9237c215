"""Reading of Parquet files, whose columns have stored names and types."""

from dataclasses import replace
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from optimizer.errors import InputError
from optimizer.tables.formats.grid import CellGrid, normalize_arrow_type
from optimizer.tables.inference.cells import Cells, quote_text
from optimizer.tables.limits import TableLimits
from optimizer.tables.schema import Notice, Reading


def read_parquet(file: IO[bytes], reading: Reading, limits: TableLimits) -> CellGrid:
    """Return the scalar columns of the Parquet `file`, with the options in `reading`.

    Nested columns are dropped with a notice. Raise InputError if the file is damaged or exceeds `limits`.
    """
    try:
        return _build_grid(file, reading, limits)
    except (pa.ArrowException, OSError) as error:
        raise InputError("file", f"The Parquet file is damaged or incomplete: {error}") from None


def _build_grid(file: IO[bytes], reading: Reading, limits: TableLimits) -> CellGrid:
    metadata = pq.read_metadata(file)
    schema = metadata.schema.to_arrow_schema()
    limits.check_columns(len(schema))
    uncompressed_bytes = sum(
        metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups)
    )
    limits.check_bytes(max(uncompressed_bytes, metadata.num_rows * len(schema)))
    names = [
        field.name
        for field in schema
        if _is_scalar_type(field.type) and not field.name.startswith("__index_level_")
    ]
    if not names or not metadata.num_rows:
        raise InputError("file", "The Parquet file has no rows, or no columns of numbers, dates or text.")
    # Strings are read dictionary-encoded, so that their decoded size is checked before it is allocated.
    parquet_file = pq.ParquetFile(file, metadata=metadata, read_dictionary=names)
    batches, decoded_bytes = [], 0
    selected_names = None if len(names) == len(schema) else names
    for batch in parquet_file.iter_batches(2**18, columns=selected_names, use_threads=False):
        decoded_bytes += sum(map(_compute_decoded_bytes, batch.columns))
        limits.check_bytes(decoded_bytes)
        batches.append([normalize_arrow_type(cells) for cells in batch.columns])
    grid = CellGrid(
        names,
        [pa.chunked_array(chunks) for chunks in zip(*batches, strict=True)],
        np.arange(1, metadata.num_rows + 1),
        replace(reading, header=True),
        categorical_columns={field.name for field in schema if pa.types.is_dictionary(field.type)},
        duration_columns={field.name for field in schema if pa.types.is_duration(field.type)},
        row_term="row",
    )
    for field in schema:
        if not _is_scalar_type(field.type):
            message = f"Column {quote_text(field.name)} is dropped: it holds {field.type}, not single values."
            grid.notices.append(Notice(message))
    return grid


def _is_scalar_type(data_type: pa.DataType) -> bool:
    return not (
        pa.types.is_nested(data_type)
        or isinstance(data_type, pa.BaseExtensionType)
        or pa.types.is_fixed_size_binary(data_type)
    )


def _compute_decoded_bytes(cells: Cells) -> int:
    if pa.types.is_dictionary(cells.type) and not pa.types.is_primitive(cells.type.value_type):
        return int(pc.sum(pc.binary_length(cells.dictionary).take(cells.indices)).as_py() or 0) + len(cells)
    return int(cells.nbytes)
