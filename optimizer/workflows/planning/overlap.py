"""Detection of rows shared by two tables, even if one was reordered, extended, rounded or renamed."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from optimizer.tables.schema import Column
from optimizer.workflows.planning.column_matching import match_columns

MAX_COLUMNS = 16
MAX_CHANCE_MATCH_FRACTION = 0.05  # columns identify rows if fewer than this fraction match by chance
MIN_Z_SCORE = 4  # of the number of matching rows, relative to its chance distribution
MIN_COLUMN_SIMILARITY = 0.4  # above this, columns with different names are paired
MIN_DISTINCT_VALUES = 20  # with fewer values, unrelated columns are similar too
MAX_DECIMALS = 6
MAX_LOW_CARDINALITY_COLUMNS = 100


def pair_columns(
    columns: Sequence[Column],
    other_columns: Sequence[Column],
    test_frame: pd.DataFrame,
    read_other_columns: Callable[[list[str]], pd.DataFrame],
) -> dict[str, str]:
    """Pair the columns of two tables by name, or if most names differ, by position or else by values.

    Args:
        columns: The columns of this table.
        other_columns: The columns of the other table.
        test_frame: The test rows of this table.
        read_other_columns: Loads the named columns of the other table.

    Returns:
        The other table's name for up to `MAX_COLUMNS` of `columns`, by descending cardinality. Columns
        that are not features are omitted if possible, because ids are often renumbered.
    """
    other_by_name = {column.name.casefold(): column for column in other_columns}
    pairs = [(column, other) for column in columns if (other := other_by_name.get(column.name.casefold()))]
    if 2 * len(pairs) <= len(columns):
        if [column.kind for column in columns] == [column.kind for column in other_columns]:
            pairs = list(zip(columns, other_columns, strict=True))
        else:
            paired_names = {column.name.casefold() for column, _ in pairs}
            unpaired, other_unpaired = (
                _select_high_cardinality(
                    [column for column in side if column.name.casefold() not in paired_names]
                )
                for side in (columns, other_columns)
            )
            pairs += _pair_by_values(unpaired, other_unpaired, test_frame, read_other_columns)
    pairs = [pair for pair in pairs if not pair[0].left_out] or pairs
    pairs.sort(key=lambda pair: -pair[0].distinct)
    return {column.name: other.name for column, other in pairs[:MAX_COLUMNS]}


def pair_low_cardinality_columns(
    columns: Sequence[Column],
    other_columns: Sequence[Column],
    frame: pd.DataFrame,
    read_other_columns: Callable[[list[str]], pd.DataFrame],
) -> dict[str, str]:
    """Pair columns regardless of name and order, if the low-cardinality ones indicate shared rows.

    Args:
        columns: The columns of `frame`.
        other_columns: The columns of the other table.
        frame: All rows of this table.
        read_other_columns: Loads the named columns of the other table.

    Returns:
        The other table's name for each paired column, or an empty mapping.
    """
    names, other_names = _list_low_cardinality_names(columns), _list_low_cardinality_names(other_columns)
    if min(len(names), len(other_names)) < 2:
        return {}
    matches = match_columns(
        {name: _hash_values(frame[name]) for name in names},
        {str(name): _hash_values(values) for name, values in read_other_columns(other_names).items()},
    )
    if not matches:
        return {}
    pairs = _pair_by_values(
        _select_high_cardinality(columns), _select_high_cardinality(other_columns), frame, read_other_columns
    )
    return {column.name: other.name for column, other in pairs} | matches


def _list_low_cardinality_names(columns: Sequence[Column]) -> list[str]:
    names = [column.name for column in columns if 1 < column.distinct < MIN_DISTINCT_VALUES]
    return names[:MAX_LOW_CARDINALITY_COLUMNS]


def _select_high_cardinality(columns: Sequence[Column]) -> list[Column]:
    candidates = (
        column for column in columns if not column.left_out and column.distinct >= MIN_DISTINCT_VALUES
    )
    return sorted(candidates, key=lambda column: -column.distinct)[:MAX_COLUMNS]


def _pair_by_values(
    columns: list[Column],
    other_columns: list[Column],
    frame: pd.DataFrame,
    read_other_columns: Callable[[list[str]], pd.DataFrame],
) -> list[tuple[Column, Column]]:
    """Pair each column greedily with one that contains most of its values and has a similar cardinality."""
    other_frame = read_other_columns([other.name for other in other_columns])
    other_hashes = {
        other.name: pd.Index(pd.unique(_hash_values(other_frame[other.name].dropna())))
        for other in other_columns
    }
    pairs = []
    for column in columns:
        hashes = pd.Index(pd.unique(_hash_values(frame[column.name].dropna())))
        similarities = [
            np.count_nonzero(other_hashes[other.name].get_indexer(hashes) >= 0)
            / max(1, len(hashes))
            * min(column.distinct, other.distinct)
            / max(column.distinct, other.distinct, 1)
            for other in other_columns
        ]
        if max(similarities, default=0) > MIN_COLUMN_SIMILARITY:
            pairs.append((column, other_columns.pop(int(np.argmax(similarities)))))
    return pairs


def _round_to_common_precision(left: pd.Series, right: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Round two numeric columns to the precision of the one that was saved with fewer decimals."""
    if all(map(pd.api.types.is_numeric_dtype, (left, right))):
        left, right = left.astype(float), right.astype(float)
        samples = [sample for column in (left, right) if len(sample := column.dropna().head(1_000))]
        with np.errstate(over="ignore", invalid="ignore"):
            for decimals in range(MAX_DECIMALS + 1):
                if any((sample.round(decimals) == sample).all() for sample in samples):
                    return left.round(decimals), right.round(decimals)
    return left, right


def _hash_values(column: pd.Series) -> np.ndarray:
    if pd.api.types.is_numeric_dtype(column):  # compare as float32, which another format may have stored
        with np.errstate(over="ignore"):
            numbers = column.to_numpy(float).astype(np.float32) + np.float32(0)
        column = pd.Series(np.where(np.isnan(numbers), np.float32("nan"), numbers))
    return pd.util.hash_pandas_object(column, index=False).to_numpy()


def has_shared_rows(
    test_frame: pd.DataFrame, other_frame: pd.DataFrame, targets: Sequence[str], column_count: int
) -> bool:
    """Return whether more rows of `test_frame` occur in `other_frame` than chance would explain.

    If the columns cannot identify rows, any equal row counts, provided that more than half of the columns
    were compared.

    Args:
        test_frame: The test rows of one table.
        other_frame: Rows of another table, with the same column names.
        targets: The target columns. They may have been relabelled, so they are compared only if the other
            columns cannot identify rows.
        column_count: The column count of the narrower of the two tables.
    """
    row_hashes, other_row_hashes = np.zeros(len(test_frame), np.uint64), np.zeros(len(other_frame), np.uint64)
    # The expected number of rows equal to each test row, if the columns were independent.
    expected_matches = np.full(len(test_frame), float(len(other_frame)))
    compared_count = 0
    for name in sorted(test_frame.columns, key=lambda name: name in targets):
        if (
            name in targets
            and compared_count > 1
            and np.minimum(expected_matches, 1).mean() < MAX_CHANCE_MATCH_FRACTION
        ):
            break
        hashes, other_hashes = map(
            _hash_values, _round_to_common_precision(test_frame[name], other_frame[name])
        )
        frequencies = (
            pd.Series(other_hashes).value_counts(normalize=True).reindex(hashes, fill_value=0).to_numpy()
        )
        if frequencies[test_frame[name].notna()].any():  # skip a column that was rescaled or recoded
            row_hashes = row_hashes * np.uint64(1_000_003) + hashes
            other_row_hashes = other_row_hashes * np.uint64(1_000_003) + other_hashes
            expected_matches *= frequencies
            compared_count += 1
    match_count = pd.Index(row_hashes).isin(other_row_hashes).sum()
    chance_count = np.minimum(expected_matches, 1).sum()
    if compared_count > 1 and match_count > chance_count + MIN_Z_SCORE * math.sqrt(chance_count):
        return True
    can_identify_rows = compared_count > 1 and chance_count < MAX_CHANCE_MATCH_FRACTION * len(test_frame)
    return bool(match_count and not can_identify_rows and 2 * compared_count > min(column_count, MAX_COLUMNS))
