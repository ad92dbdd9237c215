"""Dictionary-encoded columns, and their conversion to categories or free text with normalized spellings."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from optimizer.tables.inference.booleans import map_booleans, parse_boolean
from optimizer.tables.inference.cells import (
    MISSING_MARKERS,
    Cells,
    match_any_text,
    match_pattern,
    sample_cells,
    to_mask,
)
from optimizer.tables.names import fold_text

# Case variants of these short labels are never distinct codes.
_CASE_INSENSITIVE_LABELS = ("m", "f", "y", "n", "t", "no", "ok")
_REGION_CODES = ("emea", "apac", "apj", "apjc", "latam", "mea", "mena", "anz", "eu", "euw", "eune")
_NORTH_AMERICA_NAMES = ("north america", "americas", "america", "amer", "nam", "noram", "us", "usa")
_AMBIGUOUS_MARKERS = ("na", "n/a", "null")


@dataclass(frozen=True)
class DictionaryColumn:
    """A dictionary-encoded string column, so that each distinct value is processed once."""

    texts: Cells  # the distinct values, stripped, with null for a missing value
    codes: np.ndarray  # each row's index into `texts`
    counts: np.ndarray  # the row count of each text

    @classmethod
    def from_cells(cls, cells: Cells) -> "DictionaryColumn":
        """Encode the strings `cells`, and normalize their Unicode form and special spaces."""
        encoded_cells = pc.dictionary_encode(cells, null_encoding="encode").combine_chunks()
        codes = np.asarray(encoded_cells.indices)
        texts = encoded_cells.dictionary
        if (is_non_ascii := to_mask(pc.invert(pc.string_is_ascii(texts)))).any():
            normalized_texts = [
                unicodedata.normalize("NFC", text)
                .replace("\u200b", "")
                .replace("\xa0", " ")
                .replace("\u202f", " ")
                for text in texts.filter(is_non_ascii).to_pylist()
            ]
            texts = pc.replace_with_mask(
                texts, pa.array(is_non_ascii), pa.array(normalized_texts, pa.string())
            )
        return cls(pc.utf8_trim_whitespace(texts), codes, np.bincount(codes, minlength=len(texts)))

    @property
    def is_present(self) -> np.ndarray:
        """A mask of the `texts` that are not missing."""
        return to_mask(self.texts.is_valid())

    def mask_values(self, is_missing: np.ndarray) -> "DictionaryColumn":
        """Return the column with null for each text that the mask `is_missing` selects."""
        return replace(self, texts=pc.if_else(is_missing, None, self.texts)) if is_missing.any() else self

    def find_first_row(self, is_selected: np.ndarray) -> tuple[int, str]:
        """Return the index and the text of the first row whose text the mask `is_selected` selects."""
        row_index = int(np.argmax(is_selected[self.codes]))
        return row_index, self.texts[int(self.codes[row_index])].as_py()


def mask_missing_markers(
    column: DictionaryColumn, levels: Sequence[str] | None, keep_values: Collection[str] = ()
) -> DictionaryColumn:
    """Return `column` with null for each missing marker that is not in `keep_values`.

    "NA" is kept among two-letter codes (Namibia) and "Na" among chemical symbols (sodium). In a second file,
    it is kept if it is one of `levels`, the training categories.
    """
    is_missing = match_any_text(
        column.texts, MISSING_MARKERS - {text.strip().lower() for text in keep_values}
    )
    if (is_na := match_any_text(column.texts, ["na"])).any():
        if levels is None:
            other_texts = column.texts.filter(column.is_present & ~is_missing)
            code_pattern = "^[A-Z]{2}$" if match_pattern(column.texts, "^NA$").any() else "^[A-Z][a-z]?$"
            is_category = len(other_texts) > 2 and match_pattern(other_texts, code_pattern).mean() > 0.9
        else:
            is_category = "na" in map(fold_text, levels)
        if is_category:
            is_missing = is_missing & ~is_na
    return column.mask_values(is_missing)


def has_region_named_na(column: DictionaryColumn) -> bool:
    """Return whether `column` has "NA" among region codes that include no other name for North America."""
    return bool(
        to_mask(pc.equal(column.texts, "NA")).any()
        and match_any_text(column.texts, _REGION_CODES).any()
        and not match_any_text(column.texts, _NORTH_AMERICA_NAMES).any()
    )


def count_ambiguous_markers(original: DictionaryColumn, cleaned: DictionaryColumn) -> dict[str, int]:
    """Return the row count of each missing marker that is about as frequent as a category.

    Args:
        original: The column with its missing markers.
        cleaned: The same column after `mask_missing_markers`.
    """
    is_marker = match_any_text(original.texts, _AMBIGUOUS_MARKERS) & ~cleaned.is_present
    if not is_marker.any():
        return {}
    categories = pc.unique(cleaned.texts.drop_null())
    if len(categories) <= 2 and None not in map(parse_boolean, categories.to_pylist()):
        return {}
    row_counts: Counter[str] = Counter()
    for text, count in zip(
        original.texts.filter(is_marker).to_pylist(), original.counts[is_marker], strict=True
    ):
        row_counts[text] += int(count)
    # Among upper-case codes, a rarer NA is plausible too.
    fraction = 0.2 if match_pattern(categories, "^[A-Z]{2,5}$").all() else 0.5
    min_count = max(3, fraction * cleaned.counts[cleaned.is_present].sum() / len(categories))
    return {text: count for text, count in row_counts.items() if count >= min_count}


def is_free_text(column: DictionaryColumn) -> bool:
    """Return whether the values of `column` are phrases that rarely repeat, rather than categories."""
    sample = sample_cells(column.texts.drop_null(), 100).to_pylist()
    # Chinese and Japanese have no spaces, and about two characters to a word.
    mean_word_count = np.mean(
        [len(text.split()) + len(re.findall("[\u3040-\u9fff]{2}", text[:200])) for text in sample]
    )
    counts = column.counts[column.is_present]
    if len(counts) <= 200:  # with few values, a single case variant could change the result
        spellings = [fold_text(text) for text in column.texts.drop_null().to_pylist()]
        counts = np.bincount(np.unique(np.array(spellings, object), return_inverse=True)[1], counts)
    if mean_word_count >= 4 and len(counts) >= 8 and (len(counts) > 200 or np.mean(counts == 1) >= 0.5):
        return True
    return bool(mean_word_count >= 2.5 and len(counts) > max(50, counts.sum() / 2))


def to_text_array(column: DictionaryColumn) -> pd.api.extensions.ExtensionArray:
    """Decode `column` to a pandas string array."""
    return pd.array(column.texts.cast(pa.large_string()).take(column.codes), dtype="str")


def to_categorical(column: DictionaryColumn) -> pd.Categorical:
    """Convert `column` to a categorical with sorted categories, merging texts that are equal."""
    encoded_texts = pc.dictionary_encode(column.texts)
    order = np.asarray(pc.sort_indices(encoded_texts.dictionary))
    rank = np.full(len(order) + 1, -1, np.int32)
    rank[order] = np.arange(len(order))
    codes = rank[np.asarray(encoded_texts.indices.fill_null(-1))][column.codes]
    levels = pd.Index(pd.array(encoded_texts.dictionary.take(order), dtype="str"))
    return pd.Categorical.from_codes(codes, dtype=pd.CategoricalDtype(levels), validate=False)


def collapse_label_whitespace(column: DictionaryColumn) -> DictionaryColumn:
    """Return `column` with each tab, line break or run of whitespace replaced by one space."""
    pattern = r"\s\s+|[\t\n\r]"
    if not match_pattern(column.texts, pattern).any():
        return column
    return replace(column, texts=pc.replace_substring_regex(column.texts, pattern, " "))


@dataclass(frozen=True)
class CaseVariants:
    """The spelling variants among a column's categories."""

    merged: DictionaryColumn  # the column with each category in its most frequent spelling
    example: tuple[str, str]  # a variant, and the spelling that replaces it
    is_intentional: bool  # whether they are short codes, such as Aa and aa, that are each frequent


def find_case_variants(column: DictionaryColumn) -> CaseVariants | None:
    """Find the values of `column` that differ only in case, character width or a trailing full stop."""
    folded_texts = pc.utf8_lower(column.texts)
    if not pc.all(pc.string_is_ascii(folded_texts)).as_py():
        folded_texts = pc.utf8_normalize(folded_texts, "NFKC")
    if pc.any(pc.ends_with(folded_texts, ".")).as_py():
        folded_texts = pc.replace_substring_regex(folded_texts, r"([^.])\.$", r"\1")
    keys = pc.dictionary_encode(folded_texts, null_encoding="encode")
    if len(keys.dictionary) - keys.dictionary.null_count == column.is_present.sum():
        return None
    groups = np.asarray(keys.indices)
    spellings = np.asarray(pc.dictionary_encode(column.texts, null_encoding="encode").indices)
    row_counts = np.bincount(spellings, column.counts)[spellings]
    order = np.lexsort((-row_counts, groups))
    canonical_indexes = order[np.unique(groups[order], return_index=True)[1]][groups]
    is_variant = spellings[canonical_indexes] != spellings
    if not is_variant.any():
        return None
    example_index = int(np.argmax(is_variant))
    is_short_code = to_mask(pc.less_equal(pc.utf8_length(folded_texts), 2)) & ~match_any_text(
        folded_texts, _CASE_INSENSITIVE_LABELS
    )
    has_variants = np.isin(groups, groups[is_variant])
    is_frequent = column.counts[is_variant].sum() >= 0.2 * column.counts[has_variants].sum()
    return CaseVariants(
        replace(column, texts=column.texts.take(canonical_indexes)),
        (column.texts[example_index].as_py(), column.texts[int(canonical_indexes[example_index])].as_py()),
        bool(is_frequent and is_short_code[is_variant].mean() > 0.5),
    )


def match_level_spelling(
    column: DictionaryColumn, levels: Sequence[str], *, match_case: bool
) -> DictionaryColumn:
    """Respell the values of `column` like the training `levels`: YES as Yes, 2.0 as 2, and 501 as 00501.

    With `match_case`, only numbers are respelled.
    """

    def make_key(text: str) -> str:
        if match := re.fullmatch(r"0*([0-9]+?)(?:[.,]0+)?", text):
            return match[1]
        return text if match_case else fold_text(text).removesuffix(".")

    level_by_key = {make_key(level): level for level in reversed(levels)}
    level_set = set(levels)
    texts = [
        text if text is None or text in level_set else level_by_key.get(make_key(text), text)
        for text in column.texts.to_pylist()
    ]
    return replace(column, texts=pa.array(texts, pa.string()))


def recode_booleans(column: DictionaryColumn, levels: Sequence[str]) -> DictionaryColumn:
    """Recode a Boolean `column` like the training `levels`, such as 1 and 0 to TRUE and FALSE."""
    if len(levels) != 2:
        return column
    texts = column.texts.to_pylist()
    mapping = map_booleans(set(texts) - {None, *levels}, levels)
    recoded_texts = pa.array([mapping.get(text, text) for text in texts], pa.string())
    return replace(column, texts=recoded_texts)
