"""Detection of a file's format and compression from its content, within the size limits."""

import bz2
import gzip
import lzma
import re
import tempfile
import zipfile
import zlib
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from optimizer.errors import InputError
from optimizer.tables.formats.delimited import read_delimited
from optimizer.tables.formats.grid import CellGrid, TrainingSchema
from optimizer.tables.limits import TableLimits
from optimizer.tables.names import format_names
from optimizer.tables.schema import Reading

_ZIP_MAGIC, _XLS_MAGIC, _PARQUET_MAGIC = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1\x15"
_DECOMPRESSOR_BY_MAGIC: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    rb"BZh\d1AY": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_DECOMPRESSION_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, RuntimeError)


def read_grid(
    path: Path, reading: Reading, limits: TableLimits, training_schema: TrainingSchema | None = None
) -> CellGrid:
    """Decompress the file at `path` if necessary, and read its cells with the reader for its format.

    Args:
        path: A delimited text, Excel or Parquet file, which may be compressed. It need not be seekable.
        reading: Reading options that override the inference.
        limits: The limits on size and column count.
        training_schema: The training table, if this is a test file or a file to predict on.

    Raises:
        InputError: If the file cannot be opened or parsed, or exceeds `limits`.
    """
    with ExitStack() as stack:
        try:
            file: IO[bytes] = stack.enter_context(path.open("rb"))
        except OSError as error:
            raise InputError("file", f"Cannot open {path.name}: {error.strerror}.") from None
        try:
            if not file.seekable():
                file = _copy_to_temporary_file(file, limits, stack)
            limits.check_bytes(file.seek(0, 2), unpacked=False)
            if stream := _open_compressed(file, limits):
                file = _copy_to_temporary_file(stack.enter_context(stream), limits, stack)
        except _DECOMPRESSION_ERRORS as error:
            raise InputError(
                "file", f"The file is damaged or encrypted, and cannot be unpacked: {error}"
            ) from None
        magic = _read_magic(file)
        # The libraries for workbooks and Parquet are imported only for such files.
        if magic.startswith((_ZIP_MAGIC, _XLS_MAGIC)):
            from optimizer.tables.formats.workbooks import read_workbook

            return read_workbook(file, reading, limits, training_schema)
        if magic.startswith(_PARQUET_MAGIC):
            from optimizer.tables.formats.parquet import read_parquet

            return read_parquet(file, reading, limits)
        return read_delimited(file, reading, limits, training_schema)


def _read_magic(file: IO[bytes]) -> bytes:
    file.seek(0)
    magic = file.read(8)
    file.seek(0)
    return magic


def is_workbook(archive: zipfile.ZipFile) -> bool:
    """Return whether `archive` is an Office Open XML or OpenDocument file."""
    return "[Content_Types].xml" in archive.namelist() or "mimetype" in archive.namelist()


def _open_compressed(file: IO[bytes], limits: TableLimits) -> IO[bytes] | None:
    """Return a stream of the decompressed content of `file`, or None if it is not compressed."""
    magic = _read_magic(file)
    for pattern, open_stream in _DECOMPRESSOR_BY_MAGIC.items():
        if re.match(pattern, magic):
            return open_stream(file)
    if not magic.startswith(_ZIP_MAGIC):
        return None
    archive = zipfile.ZipFile(file)
    if is_workbook(archive):
        return None
    names = [
        name
        for name in archive.namelist()
        if not name.endswith(("/", ".DS_Store")) and "__MACOSX" not in name
    ]
    if len(names) != 1:
        contents = format_names(names, 5) or "no file"
        raise InputError("file", f"The zip archive contains {contents}. Unpack it, and choose one table.")
    limits.check_bytes(archive.getinfo(names[0]).file_size)
    return archive.open(names[0])


def _copy_to_temporary_file(stream: IO[bytes], limits: TableLimits, stack: ExitStack) -> IO[bytes]:
    copy = stack.enter_context(tempfile.SpooledTemporaryFile(2**24))  # noqa: SIM115
    while block := stream.read(2**20):
        limits.check_bytes(copy.tell() + len(block))
        copy.write(block)
    return copy
