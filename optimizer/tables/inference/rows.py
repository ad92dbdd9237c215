"""Detection of rows that are not data: empty or ragged rows, repeated headers, units, totals and notes."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile

import numpy as np
import pyarrow.compute as pc

from optimizer.number_format import format_count
from optimizer.tables.formats.grid import CellGrid, get_blank_mask
from optimizer.tables.inference.cells import (
    Cells,
    is_number_or_date,
    is_number_or_date_column,
    is_text,
    is_word,
    quote_text,
    to_mask,
)
from optimizer.tables.schema import Fix, Notice

_TOTAL_PATTERN = re.compile(
    r"((grand|sub)[- ]?)?(totals?|totale|totaal|sum|summe|suma|somme|gesamt|mean|average|итого|合計|合计)"
    r"( général| general| \(.*\))?\W*",
    re.IGNORECASE,
)


def drop_non_data_rows(grid: CellGrid, *, keep_empty_rows: bool = False, drop_footer: bool = False) -> None:
    """Drop the rows of `grid` that are not data, and add a blocking notice for each uncertain case.

    Args:
        grid: The cells, which are modified in place.
        keep_empty_rows: Whether to keep empty rows between other rows.
        drop_footer: Whether to drop trailing totals and notes without asking.
    """
    grid.drop_rows(np.flatnonzero(np.isin(grid.line_numbers, grid.reading.drop_lines)))
    empty_rows = _find_empty_rows(grid)
    if keep_empty_rows:  # drop only trailing ones, and none from Parquet, where `skip_lines` is None
        is_trailing = empty_rows - np.arange(len(empty_rows)) == len(grid.line_numbers) - len(empty_rows)
        empty_rows = empty_rows[is_trailing & (grid.reading.skip_lines is not None)]
    grid.drop_rows(empty_rows)
    _handle_ragged_rows(grid)
    if not len(grid.line_numbers) or not all(len(cells) for cells in grid.columns):
        return
    if any(map(is_word, grid.header)) and len(grid.header) > 1:
        header_rows = _find_matching_rows(grid, _match_text)
        if len(header_rows):
            locations = _format_locations(grid, grid.line_numbers[header_rows])
            grid.notices.append(Notice(f"The repeated header on {locations} is skipped."))
            grid.drop_rows(header_rows)
    if drop_footer:
        _drop_footer(grid)
    suspect_rows: list[int] = []
    resolved_lines = grid.ragged_cell_counts.keys() | grid.reading.keep_lines
    for rows, cause in _find_suspect_rows(grid):
        if rows := [
            row for row in rows if row not in suspect_rows and grid.line_numbers[row] not in resolved_lines
        ]:
            grid.notices.append(_build_row_question(grid, rows, cause))
            suspect_rows += rows
    grid.drop_rows(suspect_rows)


def _drop_footer(grid: CellGrid) -> None:
    """Drop the totals, notes and empty rows below the last row of data."""
    suspect_rows = {row for rows, _ in _find_suspect_rows(grid) for row in rows}
    suspect_rows.update(_find_empty_rows(grid).tolist())
    grid.drop_rows(list(takewhile(suspect_rows.__contains__, range(len(grid.line_numbers) - 1, 0, -1))))


def find_unlabeled_totals(grid: CellGrid, number_columns: Sequence[np.ndarray]) -> list[Notice]:
    """Return a blocking notice if the last row of `grid` sums at least half of the `number_columns`."""
    if len(grid.line_numbers) < 4 or grid.line_numbers[-1] in grid.reading.keep_lines:
        return []
    candidates = [values for values in number_columns if not np.isnan(values[-1])][:50]
    match_count = 0
    for values in candidates:
        with np.errstate(over="ignore", invalid="ignore"):
            total = float(np.nansum(values[:-1], dtype=float))
        match_count += bool(
            total and abs(total - float(values[-1])) < 1e-4 * abs(total) and np.count_nonzero(values) > 3
        )
    # A single sum can match by chance in a short table of small numbers.
    min_match_count = 1 if len(grid.line_numbers) > 10 else 2
    if match_count >= max(min_match_count, len(candidates) / 2):
        cause = "a row of totals: its numbers are the sums of those above"
        return [_build_row_question(grid, [len(grid.line_numbers) - 1], cause)]
    return []


def _find_empty_rows(grid: CellGrid) -> np.ndarray:
    return _find_matching_rows(grid, lambda cells, _: get_blank_mask(cells))


def _find_matching_rows(grid: CellGrid, predicate: Callable[[Cells, str], np.ndarray]) -> np.ndarray:
    """Return the indexes of the rows for which `predicate(cells, column_name)` is true in every column."""
    rows = np.flatnonzero(predicate(grid.columns[0], grid.header[0]))
    for cells, name in zip(grid.columns[1:], grid.header[1:], strict=True):
        if not len(rows):
            break
        span = cells.slice(rows[0], rows[-1] - rows[0] + 1)
        rows = rows[predicate(span, name)[rows - rows[0]]]
    return rows


def _match_text(cells: Cells, text: str) -> np.ndarray:
    """Return a mask of the `cells` that equal `text` after stripping. Blank cells match an empty `text`."""
    if not text or not is_text(cells):
        return get_blank_mask(cells) & (not text)
    return to_mask(pc.equal(pc.utf8_trim_whitespace(cells), text))


def _format_locations(grid: CellGrid, lines: Sequence[int] | np.ndarray) -> str:
    items = [str(line) for line in lines[:4]] + ([f"{len(lines) - 4:,} more"] if len(lines) > 4 else [])
    if len(items) == 1:
        return f"{grid.row_term} {items[0]}"
    return f"{grid.row_term}s {', '.join(items[:-1])} and {items[-1]}"


def _build_row_question(grid: CellGrid, rows: list[int], cause: str) -> Notice:
    """Return a blocking notice that asks whether to drop `rows`, which look like `cause`."""
    lines = sorted(int(grid.line_numbers[row]) for row in rows)
    verb, pronoun = ("looks", "it") if len(lines) == 1 else ("look", "them")
    fixes: list[Fix] = [
        (f"Drop {pronoun}", {"drop_lines": grid.reading.drop_lines + lines}),
        (f"Keep {pronoun} as data", {"keep_lines": grid.reading.keep_lines + lines}),
    ]
    return Notice(f"{_format_locations(grid, lines).capitalize()} {verb} like {cause}.", True, fixes)


def _handle_ragged_rows(grid: CellGrid) -> None:
    """Apply the `ragged` option and report ragged rows, including those with cells in unnamed columns."""
    width, row_count = len(grid.header), len(grid.line_numbers)
    while grid.reading.header and width > 1 and not grid.header[width - 1]:
        overflow_rows = np.flatnonzero(~get_blank_mask(grid.columns[width - 1]))
        if len(overflow_rows) > max(1, row_count // 20) or len(overflow_rows) == row_count:
            break
        overflow_lines = grid.line_numbers[overflow_rows].tolist()
        grid.ragged_cell_counts = dict.fromkeys(overflow_lines, width) | grid.ragged_cell_counts
        width -= 1
    del grid.header[width:], grid.columns[width:]
    lines = sorted(grid.ragged_cell_counts.keys() - set(grid.reading.drop_lines))
    if not lines:
        return
    policy = grid.reading.ragged
    is_every_row = len(lines) >= row_count  # dropping them would leave nothing to preview
    if policy == "drop" or not (policy or is_every_row):
        grid.drop_rows(np.flatnonzero(np.isin(grid.line_numbers, lines)))
    cell_count = grid.ragged_cell_counts[lines[0]]
    message = f"{grid.row_term.title()} {lines[0]} has {format_count(cell_count, 'cell')}, but the table has "
    message += f"{format_count(width, 'column')}."
    if len(lines) > 1:
        message += f" Also ragged: {_format_locations(grid, lines[1:])}."
    if policy:
        action = "dropped" if policy == "drop" else "padded or truncated"
        grid.notices.append(Notice(f"{message} Such rows are {action}."))
        return
    if cell_count > width and grid.row_term == "line":
        message += " A cell that holds the separator needs quotes around it."
    cell_counts = [grid.ragged_cell_counts[line] for line in lines]
    actions = []
    if min(cell_counts) < width:
        actions.append("pad with missing values")
    if max(cell_counts) > width:
        actions.append("truncate the extra cells")
    drop_fix = ("Drop the row" if len(lines) == 1 else f"Drop these {len(lines):,} rows", {"ragged": "drop"})
    keep_fix = (" or ".join(actions).capitalize(), {"ragged": "keep"})
    grid.notices.append(Notice(message, True, [keep_fix] if is_every_row else [drop_fix, keep_fix]))


def _find_suspect_rows(grid: CellGrid) -> Iterator[tuple[list[int], str]]:
    """Yield the indexes of rows that look like units, totals or notes, each group with its description."""
    row_count = len(grid.line_numbers)
    if row_count < 3 or len(grid.columns) < 2:
        return
    column_indexes = range(min(len(grid.columns), 60))
    head_columns = [grid.get_texts(index, 0, 20) for index in column_indexes]
    first_row = [cells[0] for cells in head_columns]
    if grid.reading.header and (unit := _find_unit(first_row, [cells[1:] for cells in head_columns])):
        yield [0], f"a row of units or a second header: it has {quote_text(unit)} above numbers"

    tail_start = max(row_count - 20, 0)
    tail_columns = [grid.get_texts(index, tail_start, 20) for index in column_indexes]
    tail_rows = dict(enumerate(zip(*tail_columns, strict=True), tail_start))
    last_row = row_count - 1  # the last row that is not a note
    # A row with a single cell stands out only if the table's rows usually have several.
    if sum(sum(map(bool, cells)) for cells in head_columns) > 2.5 * len(head_columns[0]):
        while (
            last_row > tail_start
            and _is_note(tail_rows[last_row])
            and _is_unique_in_column(grid, 0, tail_rows[last_row][0])
        ):
            last_row -= 1
    candidates = {row: tail_rows[row] for row in range(max(last_row - 2, tail_start), last_row + 1)}
    if row_count > 10:
        candidates[0] = tuple(first_row)
    for row, cells in candidates.items():
        label_index = next((index for index, cell in enumerate(cells) if cell), 0)
        if _TOTAL_PATTERN.fullmatch(label := cells[label_index]) and any(map(is_number_or_date, cells)):
            is_rating = (
                label.lower() in ("mean", "average")
                and all(cells)
                and not is_number_or_date_column(head_columns[label_index])
            )
            if not is_rating and _is_unique_in_column(grid, label_index, label):
                yield [row], f"a row of totals: it starts with {quote_text(label)}"
    if is_text(grid.columns[0]):
        is_subtotal = to_mask(pc.match_substring_regex(grid.columns[0], r"(?i)^ *sub[- ]?total\b"))
        yield np.flatnonzero(is_subtotal)[:10_000].tolist(), "subtotals"
    if last_row < row_count - 1:
        note = quote_text("".join(tail_rows[last_row + 1]))
        yield list(range(last_row + 1, row_count)), f"a note below the table: {note}"


def _find_unit(row: list[str], columns: list[list[str]]) -> str | None:
    """Return a cell of `row` that looks like the unit of a numeric column in `columns`, or None."""
    candidates = [
        cell for cell, cells in zip(row, columns, strict=True) if cell and is_number_or_date_column(cells)
    ]
    if any(is_number_or_date(cell) for cell in row if cell != "1"):
        return None
    if not "".join(row).strip("-–:"):
        return next(iter(candidates), None)
    has_category = any(is_word(cell) and cell in cells for cell, cells in zip(row, columns, strict=True))
    return None if has_category else next(filter(is_word, candidates), None)


def _is_unique_in_column(grid: CellGrid, column_index: int, text: str) -> bool:
    return bool(_match_text(grid.columns[column_index], text).sum() == 1)


def _is_note(cells: Sequence[str]) -> bool:
    return bool(cells[0]) and not any(cells[1:]) and is_word(cells[0]) and " " in cells[0]
