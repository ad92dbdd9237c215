"""Parsing of durations in the notations of pandas, Python, databases, spreadsheets and ISO 8601."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from optimizer.tables.inference.cells import Cells, match_pattern, sample_cells, to_mask

DURATION_UNIT = "seconds"

_SECONDS_BY_UNIT = {
    **dict.fromkeys(("d", "day", "days"), 86_400.0),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3_600.0),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), 60.0),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    "ms": 0.001,
}
_FIELD_SECONDS = {"days": 86_400, "hours": 3_600, "minutes": 60, "seconds": 1}
_DECIMAL = r"\d+(?:[.,]\d+)?"
_CLOCK = r"(?P<hours>\d+):(?P<minutes>[0-5]\d):(?P<seconds>[0-5]\d(?:[.,]\d+)?)"
# In "-1 days +23:00:00" the sign belongs to the days alone. `sign` negates the whole duration.
_PATTERNS = (
    rf"^(?P<days>-?\d+) days?,? \+?{_CLOCK}$",
    r"^(?P<days>-?\d+) days?$",
    rf"^(?P<sign>-?)(?:(?P<days>\d+)\.)?{_CLOCK}$",
    r"^(?P<sign>-?)p(?:(?P<days>-?\d+)d)?"
    rf"(?:t(?:(?P<hours>\d+)h)?(?:(?P<minutes>\d+)m)?(?:(?P<seconds>{_DECIMAL})s)?)?$",
    r"^(?P<sign>-?)(?:(?P<days>\d+) ?d(?:ays?)?,? ?)?"
    rf"(?:(?P<hours>{_DECIMAL}) ?h(?:ours?|rs?)?,? ?)?"
    rf"(?:(?P<minutes>{_DECIMAL}) ?m(?:inutes?|ins?)?,? ?)?"
    rf"(?:(?P<seconds>{_DECIMAL}) ?s(?:econds?|ecs?)?)?$",
)
# Unlike "3m", "P1D" or "10:30:00", these forms cannot be a code, another quantity or a time of day.
_UNAMBIGUOUS_PATTERN = r"^-?\d+ days?,? \+?\d+:\d\d:\d\d|^-?p(-?\d+d)?t\d|^\d+ ?(d|h)[a-z]*,? ?\d+ ?[hm]"
_COMPOUND_PATTERN = r"\d:\d\d:\d\d|\d ?[dhm][a-z]*,? ?\d"
MIN_DISTINCT_COUNT = 21  # with fewer distinct values, clock times are categories


def get_unit_seconds(unit: str) -> float | None:
    """Return the length of a time `unit` such as "days" in seconds, or None for any other unit."""
    return _SECONDS_BY_UNIT.get(unit.lower())


def detect_durations(texts: Cells) -> bool:
    """Return whether a sample of a column's distinct `texts` has durations of several fields.

    A single field, such as "39 days", is a number with a unit.
    """
    sample = pc.ascii_lower(sample_cells(texts.drop_null(), 50))
    pattern = _UNAMBIGUOUS_PATTERN
    if len(texts) >= MIN_DISTINCT_COUNT:
        pattern += f"|{_COMPOUND_PATTERN}"
    if not len(sample) or match_pattern(sample, pattern).mean() < 0.2:
        return False
    return bool(np.isfinite(parse_durations(sample)).mean() >= 0.5)


def parse_durations(texts: Cells) -> np.ndarray:
    """Return each of `texts` in seconds, or NaN where it is not a duration."""
    texts = pc.ascii_lower(texts)
    seconds = np.full(len(texts), np.nan)
    unparsed_indexes = np.flatnonzero(match_pattern(texts, r"\d"))
    for pattern in _PATTERNS:
        if not len(unparsed_indexes):
            break
        fields = pc.extract_regex(texts.take(unparsed_indexes), pattern)
        is_match = to_mask(fields.is_valid())
        seconds[unparsed_indexes[is_match]] = _sum_fields(fields.filter(is_match))
        unparsed_indexes = unparsed_indexes[~is_match]
    return seconds


def _sum_fields(fields: Cells) -> np.ndarray:
    names = {field.name for field in fields.type}
    total = np.zeros(len(fields))
    for name, factor in _FIELD_SECONDS.items():
        if name in names:
            digits = pc.replace_substring(pc.struct_field(fields, name), ",", ".")
            total += factor * np.asarray(pc.if_else(pc.equal(digits, ""), "0", digits).cast(pa.float64()))
    if "sign" in names:
        total[to_mask(pc.equal(pc.struct_field(fields, "sign"), "-"))] *= -1
    return total
