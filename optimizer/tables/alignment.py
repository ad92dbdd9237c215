"""Matching of a second file's columns to the training table's columns, by name or by position."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import combinations, islice

from optimizer.errors import InputError
from optimizer.number_format import format_count
from optimizer.tables.formats.grid import CellGrid, TrainingSchema
from optimizer.tables.inference.cells import NUMERIC_MISSING_MARKERS, is_number_or_date
from optimizer.tables.names import fold_text, format_column_suggestion, format_names, make_unique_names
from optimizer.tables.schema import Column


def align_columns(
    grid: CellGrid, training_schema: TrainingSchema, optional: Collection[str]
) -> dict[str, int]:
    """Return the index in `grid` of each column of `training_schema` that the file contains.

    Raises:
        InputError: If a column that is not `optional` is missing, or the match is ambiguous.
    """
    columns = training_schema.columns
    indexes = _match_by_name(grid, columns) if grid.reading.header else {}
    has_named_match = any(grid.header[index] for index in indexes.values())
    if not has_named_match and (not grid.reading.header or training_schema.reading.header is False):
        return _match_by_position(grid, columns, optional)
    missing_names = [
        column.name for column in columns if column.name not in indexes and column.name not in optional
    ]
    if missing_names:
        plural = "s" if len(missing_names) > 1 else ""
        message = f"The file lacks the column{plural} {format_names(missing_names)}."
        matched_indexes = set(indexes.values())
        extra_names = [
            name for index, name in enumerate(grid.header) if name and index not in matched_indexes
        ]
        if extra_names:
            suggestion = format_column_suggestion(extra_names, missing_names[0])
            message += " " + suggestion.replace("The columns", "Its other columns")
        raise InputError("file", message)
    return indexes


def _match_by_name(grid: CellGrid, columns: Sequence[Column]) -> dict[str, int]:
    grid.drop_unnamed_empty_columns()
    unmatched = {name: index for index, name in enumerate(make_unique_names(grid.header))}
    indexes = {column.name: unmatched.pop(column.name) for column in columns if column.name in unmatched}
    # After exact matches, ignore letter case, and then punctuation too ("Body mass" matches "body_mass").
    for normalize in (fold_text, lambda name: re.sub(r"[\s_.()-]", "", fold_text(name))):
        key_counts = Counter(map(normalize, unmatched))
        name_by_key = {normalize(name): name for name in unmatched if key_counts[normalize(name)] == 1}
        for column in columns:
            if column.name not in indexes and normalize(column.name) in name_by_key:
                indexes[column.name] = unmatched.pop(name_by_key.pop(normalize(column.name)))
    return indexes


def _match_by_position(
    grid: CellGrid, columns: Sequence[Column], optional: Collection[str]
) -> dict[str, int]:
    """Match a headerless file, assuming the training order with some `optional` columns omitted."""
    if len(grid.columns) > len(columns):
        grid.drop_unnamed_empty_columns()
    omitted_count = len(columns) - len(grid.columns)
    # The target is the most likely to be omitted, followed by the columns that are not features.
    optional_columns = sorted(
        (column for column in columns if column.name in optional), key=lambda column: bool(column.left_out)
    )
    if not 0 <= omitted_count <= len(optional_columns):
        expected_count = (
            f"{len(columns) - len(optional_columns)} to {len(columns)}" if optional_columns else len(columns)
        )
        raise InputError(
            "file",
            f"The file has {format_count(len(grid.columns), 'column')} and no header, but needs "
            f"{expected_count}: {format_names([column.name for column in columns])}.",
        )
    samples = [grid.get_texts(index, 0, 20) for index in range(len(grid.columns))]
    candidates = []
    for omitted_columns in islice(combinations(optional_columns, omitted_count), 30):
        omitted_names = {column.name for column in omitted_columns}
        present_columns = [column for column in columns if column.name not in omitted_names]
        rank = (
            sum(map(_count_mismatches, present_columns, samples)),
            sum(bool(column.left_out) for column in omitted_columns),
        )
        candidates.append((rank, {column.name: index for index, column in enumerate(present_columns)}))
    best_rank = min(rank for rank, _ in candidates)
    best_match, *tied_matches = [indexes for rank, indexes in candidates if rank == best_rank]
    required_names = [column.name for column in columns if column.name not in optional]
    if any(match[name] != best_match[name] for match in tied_matches for name in required_names):
        raise InputError("file", "The file has no header, so it is unclear which columns it lacks.")
    return best_match


def _count_mismatches(column: Column, cells: list[str]) -> int:
    """Count the `cells` that contradict the kind or the known categories of `column`."""
    cells = [cell for cell in cells if cell.lower() not in NUMERIC_MISSING_MARKERS]
    if column.kind in ("number", "date"):
        return sum(not is_number_or_date(cell) for cell in cells)
    if column.kind == "category" and len(column.levels) == column.distinct and not column.left_out:
        levels = set(map(fold_text, column.levels))
        return sum(fold_text(cell) not in levels for cell in cells)
    return 0
