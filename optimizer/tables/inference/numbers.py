"""Parsing of numbers with a decimal point or comma, thousands separators, signs and units."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from optimizer.tables.inference.cells import (
    NUMERIC_MISSING_MARKERS,
    Cells,
    match_pattern,
    sample_cells,
    to_mask,
)

THOUSANDS_SEPARATOR_BY_DECIMAL = {".": ",", ",": "."}


def _build_number_pattern(decimal: str) -> str:
    point, group = re.escape(decimal), re.escape(THOUSANDS_SEPARATOR_BY_DECIMAL[decimal])
    integer = rf"\d+|[1-9]\d?\d?(?:{group}\d\d\d)+|[1-9]\d?\d?(?:[ ']\d\d\d)+"
    if decimal == ".":
        integer += r"|[1-9]\d?(?:,\d\d)+,\d\d\d"  # Indian digit grouping, as in 12,34,567
    return rf"^[-+]?(?:(?:{integer})(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?$"


_PATTERN_BY_DECIMAL = {mark: _build_number_pattern(mark) for mark in THOUSANDS_SEPARATOR_BY_DECIMAL}
_MATCHER_BY_DECIMAL = {
    mark: re.compile(pattern, re.ASCII).match for mark, pattern in _PATTERN_BY_DECIMAL.items()
}
_AFFIXED_NUMBER_PATTERN = re.compile(
    r"(?P<open>\(?)(?P<sign>[-+]?) ?(?P<prefix>[A-Z]{0,2}[$€£¥₹]|) ?(?P<inner_sign>[-+]?)"
    r"(?P<digits>[\d.,][\d.,' ]*?(?:[eE][-+]?\d+)?)(?P<minus>-?)"
    r"(?: ?(?P<suffix>[%$€£¥₹])| (?P<word>[^\W\d][\w/]{0,9}))?(?P<close>\)?)",
    re.ASCII,
)
_CURRENCY_SIGNS = tuple("$€£¥₹")
_ASCII_TRANSLATION = str.maketrans("−–’", "--'")
_MISSING_MARKER_SPELLINGS = pa.array(
    sorted({spelling for text in NUMERIC_MISSING_MARKERS for spelling in (text, text.upper(), text.title())})
)


@dataclass(frozen=True)
class ParsedNumbers:
    """The result of parsing a column's distinct values as numbers."""

    values: np.ndarray  # NaN for a value that is not a number
    decimal: str | None  # the mark inferred from this column, or None if it shows none
    is_ambiguous: np.ndarray  # marks values such as 1,234 if the decimal mark is unknown
    unit: str  # the unit or currency sign that was stripped, or ""


def infer_decimal_mark(columns: Iterable[Cells]) -> str | None:
    """Return the decimal mark that unambiguous cells sampled from the string `columns` show, or None."""
    votes: Counter[str] = Counter()
    ambiguous_counts: Counter[str] = Counter()
    for cells in columns:
        sample = [cell for cell in sample_cells(cells, 50).to_pylist() if cell and len(cell) < 40]
        numbers = [_split_unit(cell)[0] for cell in sample if "." in cell or "," in cell]
        valid_marks = [
            [mark for mark in THOUSANDS_SEPARATOR_BY_DECIMAL if _MATCHER_BY_DECIMAL[mark](cell)]
            for cell in numbers
        ]
        if all(valid_marks):
            for cell, marks in zip(numbers, valid_marks, strict=True):
                if len(marks) == 1:
                    votes[marks[0]] += 1
                else:
                    ambiguous_counts["." if "." in cell else ","] += 1
        if votes.total() > 300:
            break
    return _select_decimal_mark(votes, ambiguous_counts)


def _select_decimal_mark(votes: Mapping[str, int], ambiguous_counts: Mapping[str, int]) -> str | None:
    """Return the mark with more `votes`, or None if they tie or are few relative to the ambiguous cells.

    One mistyped 3,5 must not turn a column of values like 1.125 into thousands.
    """
    mark = max(THOUSANDS_SEPARATOR_BY_DECIMAL, key=votes.__getitem__)
    other_mark = THOUSANDS_SEPARATOR_BY_DECIMAL[mark]
    return mark if votes[mark] > max(votes[other_mark], ambiguous_counts[other_mark] / 10) else None


def parse_plain_numbers(cells: Cells, decimal: str | None) -> np.ndarray | None:
    """Parse `cells` with the decimal mark `decimal` in one fast cast.

    Return None unless all are plain numbers or missing markers.
    """
    if decimal != "." and pc.any(pc.match_substring(cells, ".")).as_py():
        return None

    def cast_to_float(texts: Cells) -> Cells:
        return (pc.replace_substring(texts, ",", ".") if decimal == "," else texts).cast(pa.float64())

    def mask_markers(texts: Cells) -> Cells:
        texts = pc.ascii_trim_whitespace(texts)
        return pc.if_else(pc.is_in(texts, _MISSING_MARKER_SPELLINGS), None, texts)

    for preprocess in (lambda texts: texts, mask_markers):
        try:
            if len(cells) > 1000:  # a failing cast is slow, so try a sample first
                cast_to_float(preprocess(sample_cells(cells, 100)))
            return np.asarray(cast_to_float(preprocess(cells)))
        except pa.ArrowInvalid:
            continue
    return None


def parse_numbers(
    texts: Cells, counts: np.ndarray, decimal: str | None, *, expect_unit: bool = False
) -> ParsedNumbers:
    """Parse a column's distinct `texts`, whose row counts are `counts`, with one decimal mark and one unit.

    The file's `decimal` applies unless the column shows another mark. With `expect_unit`, a word after the
    numbers is a unit even if the column has few distinct values.
    """
    matches = {mark: match_pattern(texts, pattern) for mark, pattern in _PATTERN_BY_DECIMAL.items()}
    unit = ""
    if (is_unmatched := ~(matches["."] | matches[","]) & to_mask(texts.is_valid())).any():
        texts, unit = _strip_column_unit(texts, is_unmatched, counts, expect_unit or len(texts) > 20)
        matches = {mark: match_pattern(texts, pattern) for mark, pattern in _PATTERN_BY_DECIMAL.items()}
    matches_both = matches["."] & matches[","]
    is_ambiguous = matches_both & match_pattern(texts, "[.,]")
    votes = {mark: counts[matches[mark] & ~matches_both].sum() for mark in THOUSANDS_SEPARATOR_BY_DECIMAL}
    if decimal:
        votes[decimal] += counts[is_ambiguous].sum()
    has_point = is_ambiguous & to_mask(pc.match_substring(texts, "."))
    ambiguous_counts = {".": counts[has_point].sum(), ",": counts[is_ambiguous & ~has_point].sum()}
    inferred_mark = _select_decimal_mark(votes, ambiguous_counts)
    mark = inferred_mark or decimal or "."
    digits = pc.if_else(matches[mark], texts, None)
    for separator in (THOUSANDS_SEPARATOR_BY_DECIMAL[mark], " ", "'"):
        digits = pc.replace_substring(digits, separator, "")
    values = np.array(pc.replace_substring(digits, ",", ".").cast(pa.float64()))
    values[match_pattern(texts, r"(?i)^[-+]?(inf|infinity|∞)$")] = np.inf
    return ParsedNumbers(values, inferred_mark, is_ambiguous & (not inferred_mark and not decimal), unit)


def _split_unit(cell: str) -> tuple[str, str]:
    """Split `cell` into a number with a plain minus sign, and its unit. Return (`cell`, "") if that fails."""
    text = unicodedata.normalize("NFKC", cell).translate(_ASCII_TRANSLATION).strip()
    match = _AFFIXED_NUMBER_PATTERN.fullmatch(text) if len(text) < 60 else None
    if not match or len(match["open"]) != len(match["close"]):
        return cell, ""
    signs = match["open"] + match["sign"] + match["inner_sign"] + match["minus"]
    if len(signs) > 1:
        return cell, ""
    unit = match["prefix"] + (match["suffix"] or match["word"] or "")
    return ("-" if signs in ("-", "(") else "") + match["digits"], unit


def _strip_column_unit(
    texts: Cells, is_unmatched: np.ndarray, counts: np.ndarray, allow_words: bool
) -> tuple[Cells, str]:
    """Return `texts` without the column's unit, and that unit. Values in any other unit become null.

    `is_unmatched` marks the texts that are not plain numbers. A word can be a unit only with `allow_words`.
    """
    numbers, units = texts, np.full(len(texts), "", object)
    unit_counts: Counter[str] = Counter({"": counts[~is_unmatched & to_mask(texts.is_valid())].sum()})
    # Most cells are a number with the most common unit, which is stripped by vectorized operations.
    sample = texts.filter(is_unmatched)[:20].to_pylist()
    [(common_unit, _)] = Counter(_split_unit(cell)[1] for cell in sample).most_common(1)
    if common_unit:
        stripped = pc.ascii_trim_whitespace(pc.replace_substring(texts, common_unit, "", max_replacements=1))
        suffix = f" {common_unit}" if common_unit[-1].isalpha() else common_unit
        has_unit = to_mask(pc.ends_with(texts, suffix))
        if common_unit[-1] in _CURRENCY_SIGNS:
            has_unit = has_unit | to_mask(pc.starts_with(texts, common_unit))
        has_unit = has_unit & is_unmatched & match_pattern(stripped, "|".join(_PATTERN_BY_DECIMAL.values()))
        numbers = pc.if_else(has_unit, stripped, texts)
        units[has_unit] = common_unit
        unit_counts[common_unit] = counts[has_unit].sum()
        is_unmatched = is_unmatched & ~has_unit
    if cells := texts.filter(is_unmatched).to_pylist():
        digits, units[is_unmatched] = zip(*map(_split_unit, cells), strict=True)
        numbers = pc.replace_with_mask(numbers, pa.array(is_unmatched), pa.array(digits, pa.string()))
        for cell, number, unit, count in zip(
            cells, digits, units[is_unmatched], counts[is_unmatched], strict=True
        ):
            unit_counts[unit] += count * (number != cell)
    # A few values such as "36 months" and "60 months" are categories.
    candidates = [
        unit for unit, _ in unit_counts.most_common() if not unit[:1].isalpha() or "$" in unit or allow_words
    ]
    column_unit = candidates[0]
    currency = next((unit for unit in candidates if unit[-1:] in _CURRENCY_SIGNS), None)
    if currency and column_unit in ("", currency):  # the currency sign is often omitted from some amounts
        units[units == ""] = column_unit = currency
    has_other_unit = (units != column_unit) & ~to_mask(pc.equal(numbers, "0"))
    return pc.if_else(has_other_unit, None, numbers), column_unit


def parse_numeric_markers(texts: Iterable[str]) -> list[float]:
    """Return the values of the missing markers in `texts` that are numbers."""
    return [
        float(text) for text in texts if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?(e[-+]?[0-9]+)?", text.strip())
    ]
