"""Inference of the separator and the column count from the first records of delimited text."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice

from optimizer.tables.formats.csv_parser import Record, parse_records
from optimizer.tables.inference.cells import is_number_or_date

_SEPARATORS = "\t;,| "  # in order of preference when scores tie


def collapse_whitespace(text: str) -> str:
    """Strip each line of `text`, and replace each run of whitespace within it by one space."""
    return "\n".join(" ".join(line.split()) for line in text.split("\n"))


def parse_head_records(lines: Sequence[str], separator: str, first_line: int) -> list[Record]:
    """Return the first records of `lines`, split at `separator` and numbered from `first_line`.

    The cells are stripped. There are about 120 records, or fewer for a wide table.
    """
    text = "\n".join(lines) + "\n"
    if separator == " ":
        text = collapse_whitespace(text)
    head: list[Record] = []
    row_count = cell_count = 0
    for line, cells in parse_records(text, separator, first_line):
        stripped_cells = [cell.strip() for cell in cells]
        head.append((line, stripped_cells))
        if any(stripped_cells):
            row_count += not is_comment(stripped_cells)
            cell_count += len(cells)
            if row_count >= 120 or (cell_count > 20_000 and row_count >= 12):
                break
    return head


def is_comment(cells: Sequence[str]) -> bool:
    """Return whether a row's `cells` start with "#" as a separate word."""
    return cells[0] == "#" or cells[0].startswith("# ")


def infer_column_count(rows: Sequence[Sequence[str]]) -> int:
    """Return the most frequent length of `rows`, discounting short rows, which may be titles or notes."""
    counts = Counter(len(row) for row in rows if not is_comment(row)) or Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width] * (min(width, 4) - 0.9), -list(counts).index(width)))


def find_separator(lines: Sequence[str]) -> str:
    """Return the separator with the best score on `lines`, or a comma if none splits them."""
    candidates = [separator for separator in _SEPARATORS if any(separator in line for line in lines)]
    scores: dict[str, float] = {}
    for separator in candidates:
        if separator != " " or max(scores.values(), default=0) < 1.8:
            scores[separator] = _score_separator(lines, separator)
    return max((separator for separator in scores if scores[separator]), key=scores.__getitem__, default=",")


def _score_separator(lines: Sequence[str], separator: str) -> float:
    """Score how well `separator` gives rows of equal width, whose cells are values or plain words."""
    rows = [
        cells for _, cells in parse_head_records(lines, separator, 1) if any(cells) and not is_comment(cells)
    ]
    if not rows or (width := infer_column_count(rows)) < 2:
        return 0
    regular_rows = [row for row in rows if len(row) == width]
    start = next(index for index, row in enumerate(rows) if len(row) == width)
    regular_fraction = len(regular_rows) / (len(rows) - start + min(start, 1))
    cells = [cell for row in regular_rows[-10:] for cell in islice(row, 30)]
    value_count = sum(
        is_number_or_date(cell) and not re.search(r",\d*,\d?\d?(,|$)|,$|, |\t|\d \d\d?$", cell)
        for cell in cells
    )
    # Tabs rarely occur by chance, so tab-separated cells may contain other separators.
    other_separators = '"|  |[;,]$' if separator == "\t" else '[\t;,|"]'
    word_count = sum(not is_number_or_date(cell) and not re.search(other_separators, cell) for cell in cells)
    if separator == " ":
        if 2 * value_count < len(cells):  # space-separated words may be prose
            word_count //= 2
        if regular_fraction < 0.7 or (not value_count and (regular_fraction < 1 or len(rows) < 3)):
            return 0
    if len(regular_rows) == 1 and len(rows) > 2:
        return 0
    return regular_fraction * (0.2 + (1.8 * value_count + word_count) / len(cells))
