"""Escapes text in trials.csv, so that neither a spreadsheet nor an import reads it as another type."""

import re

from optimizer.tables.export import escape_cell

NULL_CELL = "null"  # the choice None; an empty cell is an inactive hyperparameter

_DAY_OR_MONTH = r"(?:[0-2]?\d|3[01])"
_NON_TEXT_PATTERN = re.compile(
    r"|\s.*|null|true|false|nan|<na>|#.*[!?]|#n/a"
    r"|[-+]?[.,]?\d[\d.,]*(?:e[-+]?\d+)?%?\s*"
    rf"|{_DAY_OR_MONTH}[-/]{_DAY_OR_MONTH}(?:[-/]\d+)?|\d{{4}}(?:-\d\d?){{1,2}}|\d+:\d+",
    re.IGNORECASE | re.DOTALL,
)


def _needs_escape(text: str) -> bool:
    text = text.lstrip("'")
    return bool(_NON_TEXT_PATTERN.fullmatch(text)) or escape_cell(text) != text


def escape_text(text: str) -> str:
    """Prefix an apostrophe to text that looks like a formula, number, date, boolean or missing value."""
    return f"'{text}" if _needs_escape(text) else text


def unescape_text(cell: str) -> str:
    """Return the text from which `escape_text` produced `cell`."""
    return cell[1:] if cell.startswith("'") and _needs_escape(cell) else cell
