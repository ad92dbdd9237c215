"""Column names: derivation from a header, lookup of a name that a user typed, and formatting."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence

from optimizer.errors import InputError


def make_unique_names(header: Sequence[str]) -> list[str]:
    """Return a unique name for each `header` cell: `column_3` for an empty one, `x_2` for a second `x`."""
    cells = [_clean_name(cell) for cell in header]
    reserved_names = set(cells)
    use_counts: dict[str, int] = {}
    names = []
    for position, cell in enumerate(cells, 1):
        name = stem = cell or f"column_{position}"
        while name in use_counts or (name != cell and name in reserved_names):
            use_counts[stem] = use_counts.get(stem, 1) + 1
            name = f"{stem}_{use_counts[stem]}"
        use_counts[name] = 1
        names.append(name)
    return names


def fold_text(text: str) -> str:
    """Return `text` normalized for comparison, ignoring case, Unicode form and extra whitespace."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def find_column(names: Iterable[str], requested_name: str | int) -> str:
    """Return the column name that `requested_name` refers to.

    Args:
        names: The table's column names.
        requested_name: A name, which is matched exactly and then with `fold_text`. If the table has no
            header, it may be a zero-based index, or a negative index from the end.

    Raises:
        InputError: If no column matches, or several do. The message suggests similar names.
    """
    names, requested_name = list(names), str(requested_name)
    for spelling in (requested_name, _clean_name(requested_name)):
        if spelling in names:
            return spelling
    matches = [name for name in names if fold_text(name) == fold_text(requested_name)]
    if len(matches) == 1:
        return matches[0]
    if names == make_unique_names([""] * len(names)) and re.fullmatch(r"-?\d{1,9}", requested_name.strip()):
        if -len(names) <= int(requested_name) < len(names):
            return names[int(requested_name)]
        raise InputError(
            "column", f"There is no column {requested_name}: indexes run from 0 to {len(names) - 1}."
        )
    raise InputError(
        "column", f"There is no column {requested_name!r}. {format_column_suggestion(names, requested_name)}"
    )


def format_column_suggestion(names: Sequence[str], requested_name: str) -> str:
    """Return a sentence that suggests the `names` similar to `requested_name`, or else lists the columns."""
    keys = [fold_text(name) for name in names]
    close_keys = dict.fromkeys(difflib.get_close_matches(fold_text(requested_name), keys, n=3))
    if not close_keys:
        return f"The columns are {format_names(names)}."
    suggestions = [
        name for close_key in close_keys for name, key in zip(names, keys, strict=True) if key == close_key
    ]
    return f"Did you mean {' or '.join(map(repr, suggestions))}?"


def format_names(names: Sequence[str], max_count: int = 12) -> str:
    """Return the first `max_count` of `names`, quoted and comma-separated, with a count of the others."""
    suffix = f" and {len(names) - max_count:,} more" if len(names) > max_count else ""
    return ", ".join(map(repr, names[:max_count])) + suffix


def _clean_name(cell: str) -> str:
    visible_text = re.sub("[\0\ufeff\u200b]", "", unicodedata.normalize("NFC", cell))
    return re.sub(r"[\x01-\x1f\xa0]+", " ", visible_text).strip()
