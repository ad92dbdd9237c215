"""Limits on the size of a table."""

import sys
from dataclasses import dataclass

from optimizer.errors import InputError
from optimizer.tables.schema import MAX_BYTES, MAX_COLUMNS

NO_LIMITS = {"max_bytes": sys.maxsize, "max_columns": sys.maxsize}  # for an already accepted file


@dataclass(frozen=True)
class TableLimits:
    """The maximum size of a table in bytes, before and after decompression, and its maximum width."""

    max_bytes: int = MAX_BYTES
    max_columns: int = MAX_COLUMNS

    def check_bytes(self, size_bytes: int, *, unpacked: bool = True) -> None:
        """Raise `InputError` if `size_bytes` exceeds `max_bytes`. `unpacked` marks a decompressed size."""
        if size_bytes > self.max_bytes:
            subject = "Once unpacked, the file" if unpacked else "The file"
            limit = _format_byte_count(self.max_bytes)
            raise InputError(
                "file", f"{subject} is larger than the limit of {limit}. Use fewer rows or columns."
            )

    def check_columns(self, column_count: int) -> None:
        """Raise `InputError` if `column_count` exceeds `max_columns`."""
        if column_count > self.max_columns:
            raise InputError(
                "file", f"The table has {column_count:,} columns, and the limit is {self.max_columns:,}."
            )


def _format_byte_count(byte_count: int) -> str:
    for unit, power in (("GB", 3), ("MB", 2), ("kB", 1)):
        for scale in (1000**power, 1024**power):
            if byte_count % scale == 0:
                return f"{byte_count // scale:,} {unit}"
    return f"{byte_count:,} bytes"
