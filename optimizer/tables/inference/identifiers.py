"""Detection of id columns, which are not features and are copied into the predictions."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from optimizer.tables.formats.grid import CellGrid
from optimizer.tables.inference.cells import Cells, is_text, match_pattern
from optimizer.tables.names import make_unique_names

MIN_ROW_COUNT = 20  # with fewer rows, unique values alone are no sign of an id
SAMPLE_ROW_COUNT = 1_000

_ID_NAME_PATTERN = re.compile(
    r"(?i:(^|[^a-z])(id|uuid|guid)$|^id[^a-z]|^(index|idx|row|key|no\.?|nr\.?|#|unnamed: 0)$)|[a-z](Id|ID)$"
    r"|(?i:(user|customer|client|order|patient|record|row|sample|serial|account)[ _]?(id|no\.?|number)$)"
)
# These names also suit counts and measurements, so the values must be unique and of one length.
_SERIAL_NAME_PATTERN = re.compile(
    r"(?i)(num+er|number|kennung|kennzeichen|nr\.?|#)$|(^|[^a-z])"
    r"(nr|no|num|n[uú]m[eé]ro|n[°º]|code|c[oó]digo|codice|key|ref|reference|identifi\w+|serial|matr[ií]cul\w"
    r"|sku|ean|isbn|mrn|ssn|номер)($|[^a-z])|(番号|编号)$"
)


def is_label_id(name: str, row_count: int, distinct_count: int) -> bool:
    """Return whether the category column `name` is an id.

    It has `row_count` non-missing values, of which `distinct_count` are distinct.
    """
    return _has_id_name(name, row_count, distinct_count) or (
        row_count >= MIN_ROW_COUNT and distinct_count >= 0.95 * row_count
    )


def is_number_id(name: str, values: np.ndarray, distinct_count: int) -> bool:
    """Return whether the sorted `values` are integers that have an id's `name` or are consecutive.

    `distinct_count` is the number of distinct `values`. Consecutive years are not an id.
    """
    if distinct_count <= len(values) / 2 or not np.array_equal(values, np.rint(values)):
        return False
    if _has_id_name(name, len(values), distinct_count):
        return True
    if distinct_count < max(MIN_ROW_COUNT, 0.98 * len(values)):
        return False
    low, high = float(values[0]), float(values[-1])
    if high - low < 1.05 * distinct_count:
        return not 1800 <= low <= high <= 2100
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return low >= 1_000 and high < 10 * low and _SERIAL_NAME_PATTERN.search(words) is not None


def extract_ids(
    grid: CellGrid, column_indexes: Mapping[str, int], id_columns: Collection[str]
) -> dict[str, Any]:
    """Return the id columns of a second file, with their values as the file spells them.

    Args:
        grid: The file's cells.
        column_indexes: The index in `grid` of each training column that the file has.
        id_columns: The training table's ids. Extra columns of the file are tested by name and values.
    """
    ids = {name: grid.columns[index] for name, index in column_indexes.items() if name in id_columns}
    matched_indexes = set(column_indexes.values())
    for index, name in enumerate(make_unique_names(grid.header)):
        if index not in matched_indexes and _is_extra_id(name, grid.columns[index]):
            ids.setdefault(name, grid.columns[index])
    return {name: _convert_id(cells) for name, cells in ids.items()}


def _has_id_name(name: str, row_count: int, distinct_count: int) -> bool:
    return distinct_count > max(2, row_count / 2) and _ID_NAME_PATTERN.search(name) is not None


def _is_extra_id(name: str, cells: Cells) -> bool:
    sample = cells[:SAMPLE_ROW_COUNT].drop_null()
    if _ID_NAME_PATTERN.search(name) or not len(sample):
        return len(sample) > 0
    texts = sample.cast(pa.string())
    is_measurement = match_pattern(texts, r"^\s*-?\d*[.,]\d+\s*$").any()
    return not is_measurement and len(pc.unique(texts)) > len(texts) / 2


def _convert_id(cells: Cells) -> Any:
    """Convert `cells` to integers only if that is lossless, so that an id such as 007 stays text."""
    with suppress(pa.ArrowException):
        integers = cells.cast(pa.int64())
        if not pa.types.is_timestamp(cells.type) and integers.cast(cells.type).equals(cells):
            return integers.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get).array
    return (pc.utf8_trim_whitespace(cells) if is_text(cells) else cells).to_pandas().array
