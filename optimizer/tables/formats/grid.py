"""The untyped grid of cells that every file format is read into."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from optimizer.tables.inference.cells import Cells, is_text, to_mask
from optimizer.tables.schema import Column, Notice, Reading


@dataclass(frozen=True)
class TrainingSchema:
    """The columns and reading options of the training table, which a second file is aligned with."""

    columns: Sequence[Column]
    reading: Reading


@dataclass
class CellGrid:
    """The cells of a file, before the column kinds are inferred.

    Attributes:
        header: The name of each column, or "" for an unnamed column.
        columns: An Arrow array per column: strings, or numbers and timestamps if the format stores them.
        line_numbers: The one-based line or sheet row on which each row starts.
        reading: The reading options, with those inferred so far filled in.
        notices: The notices collected so far.
        sheets: The names of a workbook's sheets.
        ragged_cell_counts: The cell count of each ragged row, by line number.
        categorical_columns: The names of the columns that the file stores as categories.
        duration_columns: The names of the columns that the file stores as durations. They hold seconds.
        row_term: The word for a location in messages: "line" for text, and "row" for other formats.
    """

    header: list[str]
    columns: list[Cells]
    line_numbers: np.ndarray
    reading: Reading
    notices: list[Notice] = field(default_factory=list)
    sheets: list[str] = field(default_factory=list)
    ragged_cell_counts: dict[int, int] = field(default_factory=dict)
    categorical_columns: set[str] = field(default_factory=set)
    duration_columns: set[str] = field(default_factory=set)
    row_term: str = "line"

    def format_location(self, row_index: int) -> str:
        """Return the location in the file of the row at `row_index`, such as "line 12"."""
        return f"{self.row_term} {self.line_numbers[row_index]}"

    def get_texts(self, column_index: int, start: int, count: int) -> list[str]:
        """Return `count` cells of column `column_index` from row `start`, stripped, with "" for null."""
        cells = self.columns[column_index].slice(start, count).to_pylist()
        return ["" if cell is None else str(cell).strip() for cell in cells]

    def drop_rows(self, row_indexes: Sequence[int] | np.ndarray) -> None:
        """Remove the rows at `row_indexes` in place."""
        if len(row_indexes):
            mask = np.ones(len(self.line_numbers), bool)
            mask[row_indexes] = False
            self.line_numbers = self.line_numbers[mask]
            arrow_mask = pa.array(mask)
            for index, cells in enumerate(self.columns):  # one at a time, so that memory use does not double
                self.columns[index] = cells.filter(arrow_mask)

    def drop_unnamed_empty_columns(self) -> None:
        """Remove the columns that have neither a name nor a value, in place."""
        indexes = [
            i for i, name in enumerate(self.header) if name or not get_blank_mask(self.columns[i]).all()
        ]
        self.header = [self.header[i] for i in indexes]
        self.columns = [self.columns[i] for i in indexes]


def get_blank_mask(cells: Cells) -> np.ndarray:
    """Return a Boolean mask of the `cells` that are null or contain only whitespace."""
    is_null = to_mask(cells.is_null())
    return is_null | to_mask(pc.utf8_is_space(cells)) if is_text(cells) else is_null


def to_string_array(cells: Sequence[str]) -> Cells:
    """Return `cells` as an Arrow string array, with null for an empty string."""
    return pa.array([cell or None for cell in cells], pa.string())


def normalize_arrow_type(cells: Cells) -> Cells:
    """Cast `cells` to strings, int64, float64 or UTC timestamps. Durations become seconds."""
    if pa.types.is_dictionary(cells.type):
        return normalize_arrow_type(cells.dictionary).take(cells.indices)
    data_type = cells.type
    if pa.types.is_boolean(data_type):
        return pc.if_else(cells, "True", "False")
    if pa.types.is_integer(data_type) and data_type != pa.uint64():
        return cells.cast(pa.int64())
    if pa.types.is_floating(data_type):
        return cells.cast(pa.float64())
    if pa.types.is_timestamp(data_type) or pa.types.is_date(data_type):
        times = np.asarray(cells.cast(pa.timestamp("us"), safe=False))
        # Databases store infinity as a timestamp outside the years 1 to 9999, which is read as missing.
        return pa.array(times, mask=~((times >= np.datetime64("0001")) & (times < np.datetime64("10000"))))
    if pa.types.is_duration(data_type):
        microseconds = cells.cast(pa.duration("us"), safe=False).cast(pa.int64())
        return pc.divide(microseconds.cast(pa.float64(), safe=False), 1e6)
    if pa.types.is_decimal(data_type):
        return cells.cast(pa.string()).cast(pa.float64())
    strings = pc.replace_substring(cells.cast(pa.string()), "\0", "")
    return pc.if_else(pc.equal(strings, ""), None, strings)
