"""Detection and parsing of dates and times in common notations. Times with a zone are converted to UTC."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from optimizer.tables.inference.cells import MONTH_PATTERN, Cells, match_pattern, sample_cells, to_mask

TIMESTAMP_DTYPE = "datetime64[us]"
_MONTH_NAME = rf"(?:{MONTH_PATTERN})[a-z]{{0,6}}"
# The groups a, b and c are the three fields of a date in the order written.
_DATE_PATTERN = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?P<a>\d{{4}}|\d\d?|{_MONTH_NAME})(?:st|nd|rd|th)?(?P<separator>[-/.]|\.? )"
    rf"(?P<b>\d\d?|{_MONTH_NAME})(?:st|nd|rd|th)?"
    r"(?:[-/.]|[.,]? )(?P<c>\d{4}|\d\d?)"
    r"(?:(?:t|,? )(?P<hour>\d\d?)[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d(?:\.\d+)?))?"
    r" ?(?P<meridiem>[ap]m)?"
    r" ?(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?)?$"
)
_YEAR_MONTH_REWRITES = (
    (r"^((?:19|20)\d\d)[-/](0[1-9]|1[0-2])$", r"\1-\2-01"),
    (r"^(0?[1-9]|1[0-2])/((?:19|20)\d\d)$", r"\2-\1-01"),
    (rf"^({_MONTH_NAME})[- ](\d{{4}})$", r"1 \1 \2"),
)
_CENTURY_PIVOT = 40  # a two-digit year below this is in the 2000s


@dataclass(frozen=True)
class ParsedDates:
    """The result of parsing a column's distinct values as dates."""

    values: np.ndarray  # NaT for a value that is not a date
    day_first: bool | None  # the order inferred from this column, or None if it shows none
    is_ambiguous: np.ndarray  # marks values such as 03/04/2024 if the order is unknown
    has_two_digit_years: bool = False


def detect_dates(texts: Cells) -> bool:
    """Return whether at least half of a sample of `texts` looks like dates."""
    sample = _normalize_texts(sample_cells(texts.drop_null(), 50))
    return len(sample) > 0 and match_pattern(sample, _DATE_PATTERN).mean() >= 0.5


def parse_dates(texts: Cells, counts: np.ndarray, day_first: bool | None) -> ParsedDates:
    """Parse a column's distinct `texts`, whose row counts are `counts`, with one day and month order.

    The order is that of most unambiguous rows. If they show none, the file's `day_first` applies.
    """
    try:
        if len(texts) > 1000:  # a failing cast is slow, so try a sample first
            sample_cells(texts, 50).cast(pa.timestamp("us"))
        return ParsedDates(np.asarray(texts.cast(pa.timestamp("us"))), None, np.zeros(len(texts), bool))
    except pa.ArrowInvalid:
        fields = pc.extract_regex(_normalize_texts(texts), _DATE_PATTERN)

    def get_field(name: str) -> Cells:
        return pc.struct_field(fields, name).fill_null("")

    def parse_number(name: str) -> np.ndarray:
        cells = get_field(name)
        return np.asarray(pc.if_else(match_pattern(cells, r"^\d"), cells, "0").cast(pa.float64()))

    def parse_month_name(name: str) -> np.ndarray:
        prefixes = pc.utf8_slice_codeunits(get_field(name), 0, 3)
        return np.asarray(pc.index_in(prefixes, pa.array(MONTH_PATTERN.split("|"))).fill_null(-1)) + 1

    # A field is either a number or a month name. The other of its two values is 0.
    a, b, c = map(parse_number, "abc")
    a_month, b_month = map(parse_month_name, "ab")
    a_length, b_length, c_length = (np.asarray(pc.binary_length(get_field(name))) for name in "abc")
    is_year_first = a_length == 4
    has_month_name = (a_month > 0) | (b_month > 0)
    has_short_year = ~is_year_first & (c_length == 2)
    is_dotted = match_pattern(get_field("separator"), r"^\.")
    is_version = is_dotted & has_short_year & ((a_length < 2) | (b_length < 2))  # such as 1.2.10
    is_valid = to_mask(fields.is_valid()) & np.where(is_year_first, c_length <= 2, c_length >= 2)
    is_valid &= has_month_name | ~to_mask(pc.equal(get_field("separator"), " "))
    is_valid &= has_month_name | ~is_version
    needs_order = is_valid & ~is_year_first & ~has_month_name

    day_first_count = counts[needs_order & (a > 12) & (a <= 31) & (b <= 12)].sum()
    month_first_count = counts[needs_order & (b > 12) & (b <= 31) & (a <= 12)].sum()
    inferred_day_first = None
    if day_first_count != month_first_count:
        day_first = inferred_day_first = bool(day_first_count > month_first_count)
    # Dotted dates are day-first by convention.
    is_ambiguous = needs_order & ~is_dotted & (a != b) & (np.maximum(a, b) <= 12) & (day_first is None)

    is_month_first = (a_month > 0) | (needs_order & (day_first is False))
    year = np.where(is_year_first, a, c + has_short_year * np.where(c < _CENTURY_PIVOT, 2000, 1900))
    month = np.where(is_month_first, a + a_month, b + b_month)
    day = np.where(is_year_first, c, np.where(is_month_first, b, a))
    hour, minute, second = map(parse_number, ("hour", "minute", "second"))
    meridiem = get_field("meridiem")
    is_12_hour = to_mask(pc.not_equal(meridiem, ""))
    is_valid &= (minute < 60) & (second < 61) & (hour <= np.where(is_12_hour, 12, 24))
    hour = np.where(is_12_hour, hour % 12 + 12 * to_mask(pc.equal(meridiem, "pm")), hour)
    zone_sign = np.where(to_mask(pc.equal(get_field("sign"), "-")), -1, 1)
    zone_minutes = (60 * parse_number("zone_hour") + parse_number("zone_minute")) * zone_sign
    dates = _build_dates(np.where(is_valid, year, 0), month, day)
    times = np.round(((60 * hour + minute - zone_minutes) * 60 + second) * 1e6).astype("timedelta64[us]")
    has_two_digit_years = bool((has_short_year & is_valid).any())
    return ParsedDates(
        dates + times, inferred_day_first, is_ambiguous & ~np.isnat(dates), has_two_digit_years
    )


def convert_numbers_to_dates(numbers: np.ndarray) -> np.ndarray:
    """Convert `numbers` to timestamps, with NaT for those that are out of range.

    Their median selects the notation: years, YYYYMMDD, spreadsheet serial numbers, or Unix time in seconds or
    milliseconds.
    """
    is_valid = np.isfinite(numbers) & (np.abs(numbers) < 1e14)
    median = np.median(numbers[is_valid]) if is_valid.any() else 0
    numbers = np.where(is_valid, numbers, 0)
    if 1000 <= median <= 2200:
        dates = _build_dates(numbers, np.ones(len(numbers)), np.ones(len(numbers)))
    elif 1e7 <= median < 3e7:
        dates = _build_dates(numbers // 10_000, numbers // 100 % 100, numbers % 100)
    else:
        if median < 1e5:
            seconds = np.round((numbers - 25_569) * 86_400)  # serial number 25,569 is 1970-01-01
        else:
            seconds = numbers / (1 if median < 1e11 else 1000)
        is_valid &= (np.abs(seconds) < 3e10) & (median > 2200)
        dates = np.round(np.where(is_valid, seconds, 0) * 1e6).astype(np.int64).astype(TIMESTAMP_DTYPE)
    return np.where(is_valid, dates, np.datetime64("NaT", "us"))


def _normalize_texts(texts: Cells) -> Cells:
    """Lower-case `texts`, and rewrite a column of months such as 2024-03 as the first day of each month."""
    texts = pc.ascii_lower(texts)
    for pattern, replacement in _YEAR_MONTH_REWRITES:
        if match_pattern(sample_cells(texts.drop_null(), 50), pattern).all():
            return pc.replace_substring_regex(texts, pattern, replacement)
    return texts


def _build_dates(year: np.ndarray, month: np.ndarray, day: np.ndarray) -> np.ndarray:
    """Return the timestamps of the given dates, with NaT for a date that does not exist."""
    month_start = ((year - 1970) * 12 + month - 1).astype(np.int64).astype("datetime64[M]")
    dates = month_start.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    is_valid = (
        (year >= 1000)
        & (year <= 9999)
        & (month >= 1)
        & (month <= 12)
        & (dates.astype("datetime64[M]") == month_start)
    )
    return np.where(is_valid, dates.astype(TIMESTAMP_DTYPE), np.datetime64("NaT", "us"))
