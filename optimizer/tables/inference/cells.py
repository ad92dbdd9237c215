"""Missing markers, predicates on cells, and helpers for Arrow arrays of cells."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Cells = Any  # a pyarrow Array or ChunkedArray

SPREADSHEET_ERRORS = frozenset({"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"})
# These mean "missing" in any column.
MISSING_MARKERS = frozenset(
    {"", "?", "na", "n/a", "n.a.", "nan", "null", "<na>", "nat", "\\n", "#na", "(null)"}
    | {error.lower() for error in SPREADSHEET_ERRORS}
)
# The additional markers mean "missing" only in number and date columns. Elsewhere they can be categories.
NUMERIC_MISSING_MARKERS = MISSING_MARKERS | {
    "none",
    "nil",
    "missing",
    "unknown",
    "n.a",
    "-",
    "--",
    "---",
    "–",
    "—",
    ".",
    "..",
}

MONTH_PATTERN = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_NUMBER_OR_DATE_PATTERN = re.compile(
    r"[-+−(]?[$€£¥₹]? ?[-+−]?[.,]?\d[-+\d\s.,'’/:]*(?:e[-+]?\d+|t\d[-+\d:.]*z?|[ap]m|z|utc)?[%$€£¥₹]?\)?"
    rf"|(?:\w+,? )?(?:\d\w*[-/ .]+)?(?:{MONTH_PATTERN})[a-z]{{0,6}}[-/ .,]+\d[-+\w\s.,/:]*",
    re.IGNORECASE,
)


def is_number_or_date(cell: str) -> bool:
    """Return whether the stripped `cell` looks like a number or a date in any notation."""
    return len(cell) < 60 and _NUMBER_OR_DATE_PATTERN.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    """Return whether the stripped `cell` is neither a missing marker, a number nor a date."""
    return cell.lower() not in NUMERIC_MISSING_MARKERS and not is_number_or_date(cell)


def is_number_or_date_column(cells: Sequence[str]) -> bool:
    """Return whether more than 60% of the stripped, non-missing `cells` look like numbers or dates."""
    values = [cell for cell in cells if cell.lower() not in NUMERIC_MISSING_MARKERS]
    return sum(map(is_number_or_date, values)) > 0.6 * len(values)


def is_text(cells: Cells) -> bool:
    """Return whether `cells` has the Arrow string type."""
    return bool(pa.types.is_string(cells.type))


def sample_cells(cells: Cells, count: int) -> Cells:
    """Return about `count` of `cells` as five evenly spaced slices, or the start of a short column."""
    if len(cells) <= 10 * count:
        return cells[:count]
    starts = np.linspace(0, len(cells) - count // 5, 5).astype(int)
    runs = [cells.slice(start, count // 5) for start in starts]
    return pa.chunked_array([chunk for run in runs for chunk in getattr(run, "chunks", [run])], cells.type)


def to_mask(flags: Cells) -> np.ndarray:
    """Convert the Arrow Booleans `flags` to a NumPy mask, with False for null."""
    return np.asarray(flags.fill_null(False) if flags.null_count else flags)


def match_pattern(cells: Cells, pattern: str) -> np.ndarray:
    """Return a mask of the `cells` that contain a match of `pattern`, which must be valid in RE2 and `re`."""
    if len(cells) > 300:
        return to_mask(pc.match_substring_regex(cells, pattern))
    # pyarrow compiles a pattern again on each call, which dominates the time for a wide table.
    search = re.compile(pattern, re.ASCII).search
    return np.array([cell is not None and search(cell) is not None for cell in cells.to_pylist()], bool)


def match_any_text(cells: Cells, texts: Any) -> np.ndarray:
    """Return a mask of the `cells` that equal one of the lower-case `texts`, ignoring ASCII case."""
    return to_mask(pc.is_in(pc.ascii_lower(cells), pa.array(list(texts), pa.string())))


def quote_text(text: str) -> str:
    """Return `text` quoted for a message, without control characters and truncated to 50 characters."""
    text = re.sub(r"[\x00-\x1f\x7f-\x9f]", "\ufffd", " ".join(text.split()))  # blocks terminal escapes
    return f"“{text if len(text) <= 50 else text[:47] + '…'}”"
