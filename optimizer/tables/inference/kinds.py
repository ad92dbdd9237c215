"""Inference of each column's kind, and conversion of its values. The kind applies to the whole column."""

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from optimizer.errors import InputError
from optimizer.number_format import format_count
from optimizer.tables.formats.grid import CellGrid
from optimizer.tables.inference import labels
from optimizer.tables.inference.cells import (
    NUMERIC_MISSING_MARKERS,
    Cells,
    is_text,
    match_any_text,
    match_pattern,
    quote_text,
    sample_cells,
    to_mask,
)
from optimizer.tables.inference.dates import (
    TIMESTAMP_DTYPE,
    convert_numbers_to_dates,
    detect_dates,
    parse_dates,
)
from optimizer.tables.inference.durations import (
    DURATION_UNIT,
    detect_durations,
    get_unit_seconds,
    parse_durations,
)
from optimizer.tables.inference.labels import DictionaryColumn
from optimizer.tables.inference.numbers import (
    ParsedNumbers,
    parse_numbers,
    parse_numeric_markers,
    parse_plain_numbers,
)
from optimizer.tables.schema import Column, Fix, Kind, Notice, Reading

_LEADING_DIGIT_PATTERN = re.compile(r"\W{0,4}([A-Z]{1,2}\$\W{0,2})?\d")
_MAX_EXACT_INTEGER = 2**53  # float64 represents every integer up to this


@dataclass
class TypedColumn:
    """A column whose cells have been converted to its kind.

    Attributes:
        kind: The type of the values.
        values: A NumPy array of numbers or timestamps, a `pd.Categorical`, or a pandas string array.
        notices: Messages about the conversion. A question about `unresolved_field` is the last.
        decimal: The decimal mark inferred from this column, if any.
        day_first: The date order inferred from this column, if any.
        unresolved_field: The field of `Reading` that is needed to resolve ambiguous values, if any.
        unit: The unit or currency sign that was stripped from the numbers.
        ambiguous_markers: The row count of each missing marker that may be a category.
    """

    kind: Kind
    values: Any
    notices: list[Notice]
    decimal: str | None = None
    day_first: bool | None = None
    unresolved_field: str | None = None
    unit: str = ""
    ambiguous_markers: dict[str, int] = field(default_factory=dict)


class ColumnReader:
    """A single-use converter for the column `name` of `grid`.

    In a second file, the kind and the categories of `training_column` are applied.
    """

    def __init__(
        self, grid: CellGrid, reading: Reading, name: str, training_column: Column | None = None
    ) -> None:
        self.grid = grid
        self.reading = reading
        self.name = name
        self.training_column = training_column
        self.message_prefix = f"Column {quote_text(name)}"
        self.requested_kind = reading.kinds.get(name)
        self.kind = (
            training_column.kind
            if training_column
            else self.requested_kind or ("category" if name in grid.categorical_columns else None)
        )
        self.missing_markers = reading.missing.get(name, [])
        self.keep_values = reading.keep_values.get(name, [])
        self.training_unit = reading.units.get(name, "") if training_column else ""
        self.notices: list[Notice] = []

    def read_column(self, cells: Cells) -> TypedColumn:
        """Convert `cells` to the requested or inferred kind, and to the training table's unit."""
        result = self._read_cells(cells)
        if result.kind == "number" and self.name in self.grid.duration_columns:
            result.unit = DURATION_UNIT
        if result.unit and self.training_unit and result.unit != self.training_unit:
            self._convert_unit(result)
        return result

    def _convert_unit(self, result: TypedColumn) -> None:
        """Convert between time units in place. Any other change of unit adds a blocking notice."""
        seconds, training_seconds = get_unit_seconds(result.unit), get_unit_seconds(self.training_unit)
        if seconds and training_seconds:
            result.values = result.values * seconds / training_seconds
        elif result.unit.lower() != self.training_unit.lower():
            message = (
                f"{self.message_prefix} is in {quote_text(result.unit)}, but the training table has it in "
                f"{quote_text(self.training_unit)}."
            )
            result.notices.insert(0, Notice(message, blocking=True))

    def _read_cells(self, cells: Cells) -> TypedColumn:
        if pa.types.is_timestamp(cells.type) and self.kind in (None, "date"):
            return TypedColumn("date", np.asarray(cells).astype(TIMESTAMP_DTYPE), [])
        if not is_text(cells):
            if self.kind in (None, "number") and not pa.types.is_timestamp(cells.type):
                return self._build_number_column(np.asarray(cells))
            cells, self.reading = cells.cast(pa.string()), replace(self.reading, decimal=".")
        values = parse_plain_numbers(cells, self.reading.decimal) if self.kind in (None, "number") else None
        if values is not None:
            if result := self._read_numbers_unless_codes(cells, values):
                return result
            self.kind = "category"
        column = DictionaryColumn.from_cells(cells)
        column = column.mask_values(
            match_any_text(column.texts, [marker.strip().lower() for marker in self.missing_markers])
        )
        if self.kind in (None, "number", "date"):
            masked_column = column.mask_values(match_any_text(column.texts, NUMERIC_MISSING_MARKERS))
            for read in (self._read_dates, self._read_durations, self._read_numbers):
                if result := read(masked_column):
                    return result
        return self._read_labels(column)

    def _add_notice(self, predicate: str, *fixes: Fix, blocking: bool = False) -> None:
        """Add a notice whose message is the column's name followed by `predicate`."""
        self.notices.append(Notice(f"{self.message_prefix} {predicate}", blocking, list(fixes)))

    def _make_kind_fix(self, label: str, kind: Kind) -> Fix:
        return label, {"kinds": self.reading.kinds | {self.name: kind}}

    def _read_numbers_unless_codes(self, cells: Cells, values: np.ndarray) -> TypedColumn | None:
        """Return a number column, or None for integers that are zero-padded or too long to store exactly."""
        present_values = values[~np.isnan(values)]
        if len(present_values) and np.array_equal(present_values, np.rint(present_values)):
            if not self.kind and self._report_leading_zeros(cells, values):
                return None
            is_inexact = np.abs(present_values).max() >= _MAX_EXACT_INTEGER
            if is_inexact and not match_pattern(cells, "(?i)[.,e]|inf").any():
                if len(present_values) == len(values):
                    with suppress(pa.ArrowInvalid):
                        integers = pc.ascii_trim_whitespace(cells).cast(pa.int64())
                        return self._build_number_column(np.asarray(integers))
                if not self.kind:
                    return None
        return self._build_number_column(values)

    def _report_leading_zeros(self, cells: Cells, values: np.ndarray) -> bool:
        """Return whether the integers `cells` are zero-padded codes, and add a notice if so."""
        is_padded = to_mask(pc.starts_with(pc.ascii_ltrim_whitespace(cells), "0")) & (values >= 1)
        if not is_padded.any() or match_pattern(cells, r"\d[.,eE]").any():
            return False
        example = quote_text(cells[int(np.argmax(is_padded))].as_py())
        fix = self._make_kind_fix("Read it as numbers", "number")
        self._add_notice(f"is read as categories, since codes such as {example} start with a zero.", fix)
        return True

    def _build_number_column(self, values: np.ndarray) -> TypedColumn:
        """Replace missing markers and infinities in `values` by NaN, and use int64 if all are integers."""
        if self.missing_markers:
            is_marker = np.isin(values, parse_numeric_markers(self.missing_markers))
            if is_marker.any():
                values = np.where(is_marker, np.nan, values)
        if values.dtype.kind == "f":
            if (is_infinite := np.isinf(values)).any():
                location = self.grid.format_location(int(np.argmax(is_infinite)))
                count = format_count(int(is_infinite.sum()), "infinite value")
                self._add_notice(f"has {count}, first on {location}, read as missing.")
                values = np.where(is_infinite, np.nan, values)
            if np.array_equal(values, np.rint(values)) and np.abs(values).max(initial=0) < _MAX_EXACT_INTEGER:
                values = values.astype(np.int64)
        return TypedColumn("number", values, self.notices)

    def _read_durations(self, column: DictionaryColumn) -> TypedColumn | None:
        if self.kind == "date":
            return None
        has_time_unit = get_unit_seconds(self.training_unit) is not None
        if not self.reading.has_rules(2):
            # Version 1 rejected durations in a second file, and recorded no unit for a Parquet duration.
            if not self.training_column or self.requested_kind or not detect_durations(column.texts):
                return None
        elif not has_time_unit and (self.training_column or not detect_durations(column.texts)):
            return None
        if has_time_unit and not np.isnan(self._parse_numbers(column).values[column.is_present]).any():
            return None
        seconds = parse_durations(column.texts)
        if np.isnan(seconds).all():
            return None
        seconds[match_any_text(column.texts, ["0"])] = 0
        if not self._accept_kind(column, column.is_present & np.isnan(seconds), "number"):
            return None
        self._add_notice("holds durations, which are read as seconds.")
        return replace(self._build_number_column(seconds[column.codes]), unit=DURATION_UNIT)

    def _parse_numbers(self, column: DictionaryColumn) -> ParsedNumbers:
        expect_unit = bool(self.training_unit)
        return parse_numbers(column.texts, column.counts, self.reading.decimal, expect_unit=expect_unit)

    def _read_numbers(self, column: DictionaryColumn) -> TypedColumn | None:
        if not self.kind and column.is_present.any():
            sample = sample_cells(column.texts.drop_null(), 100).to_pylist()
            if sum(bool(_LEADING_DIGIT_PATTERN.match(text)) for text in sample) < 0.4 * len(sample):
                return None
        numbers = self._parse_numbers(column)
        is_unparsable = column.is_present & np.isnan(numbers.values)
        if not self._accept_kind(column, is_unparsable, "number"):
            return None
        values = numbers.values[column.codes]
        result: TypedColumn | None
        if is_unparsable.any():
            result = self._build_number_column(values)
        else:
            result = self._read_numbers_unless_codes(column.texts.take(column.codes), values)
        if not result:
            return None
        if numbers.unit:
            self._add_notice(f"is read as numbers, without the {quote_text(numbers.unit)}.")
        if not self.kind and numbers.decimal and self.reading.decimal not in (None, numbers.decimal):
            fix = self._make_kind_fix("Read it as categories", "category")
            self._add_notice(f"has its own decimal mark, {quote_text(numbers.decimal)}.", fix)
        if numbers.is_ambiguous.any():
            _, text = column.find_first_row(numbers.is_ambiguous)
            mark, name = (",", "comma") if "," in text else (".", "point")
            fixes: list[Fix] = [
                (f"The {name} marks decimals", {"decimal": mark}),
                (f"The {name} marks thousands", {"decimal": "." if mark == "," else ","}),
            ]
            self._add_question(column, numbers.is_ambiguous, f"the {name} marks decimals or thousands", fixes)
            result.unresolved_field = "decimal"
        result.decimal, result.unit = numbers.decimal, numbers.unit
        return result

    def _read_dates(self, column: DictionaryColumn) -> TypedColumn | None:
        if self.kind == "number" or not (self.kind or detect_dates(column.texts)):
            return None
        dates = parse_dates(column.texts, column.counts, self.reading.day_first)
        values = dates.values
        if self.kind and np.isnat(values).all():
            numbers = parse_numbers(column.texts, column.counts, self.reading.decimal)
            values = convert_numbers_to_dates(numbers.values)
        if not self._accept_kind(column, column.is_present & np.isnat(values), "date"):
            return None
        result = TypedColumn("date", values[column.codes], self.notices, day_first=dates.day_first)
        if dates.has_two_digit_years:
            self._add_notice("has two-digit years, which are read as 1940 to 2039.")
        if dates.is_ambiguous.any():
            fixes: list[Fix] = [("Day first", {"day_first": True}), ("Month first", {"day_first": False})]
            self._add_question(column, dates.is_ambiguous, "the day or the month comes first", fixes)
            result.unresolved_field = "day_first"
        return result

    def _add_question(
        self, column: DictionaryColumn, is_ambiguous: np.ndarray, question: str, fixes: list[Fix]
    ) -> None:
        """Add a blocking notice that names the first ambiguous cell and the `question` that it raises."""
        row_index, text = column.find_first_row(is_ambiguous)
        example = f"{quote_text(text)} on {self.grid.format_location(row_index)}"
        predicate = f"has {example}, and nothing in the file shows whether {question}."
        self._add_notice(predicate, *fixes, blocking=True)

    def _accept_kind(self, column: DictionaryColumn, is_unparsable: np.ndarray, kind: Kind) -> bool:
        """Return whether to read `column` as `kind` despite its unparsable values, and report them.

        Raises:
            InputError: If the user requested `kind` for the training table, but no value can be parsed.
        """
        if not is_unparsable.any():
            return True
        unparsable_counts = column.counts[is_unparsable]
        parsed_counts = column.counts[column.is_present & ~is_unparsable]
        unparsable_row_count, parsed_row_count = int(unparsable_counts.sum()), int(parsed_counts.sum())
        row_index, text = column.find_first_row(is_unparsable)
        location = self.grid.format_location(row_index)
        cause = f"{quote_text(text)} on {location} is not a {kind}"
        if unparsable_row_count > 2:
            cause += f", nor are {format_count(unparsable_row_count - 1, 'other cell')}"
        elif unparsable_row_count == 2:
            cause += ", nor is one other cell"
        if self.requested_kind:
            if not parsed_row_count and not self.training_column:
                raise InputError("kinds", f"{self.message_prefix} holds no {kind}s: {cause}.")
            self.notices.append(Notice(f"{self.message_prefix}: {cause}. Such cells are read as missing."))
            return True
        kind_fix = self._make_kind_fix(f"Read it as {kind}s, and such cells as missing", kind)
        if not self.kind:
            if len(parsed_counts) <= 12 and unparsable_counts.min() >= max(2, 0.005 * parsed_row_count):
                return False  # ordinal categories such as 0, 1, 2 and 3+
            is_rare = unparsable_row_count <= max(1, 0.15 * parsed_row_count) and parsed_row_count >= 2
            has_few_forms = len(unparsable_counts) <= 3 and len(parsed_counts) >= 5 * len(unparsable_counts)
            if not is_rare and not has_few_forms:
                if parsed_row_count > unparsable_row_count:
                    self._add_notice(f"is not read as {kind}s: {cause}.", kind_fix)
                return False
        fixes = [kind_fix, self._make_kind_fix("Read it as categories", "category")]
        if unparsable_row_count == 1:
            lines = [*self.reading.drop_lines, int(self.grid.line_numbers[row_index])]
            fixes.append((f"Drop {location}", {"drop_lines": lines}))
        self._add_notice(f"holds {kind}s, but {cause}.", *fixes, blocking=True)
        return True

    def _read_labels(self, column: DictionaryColumn) -> TypedColumn:
        """Read `column` as categories or free text. If every value is missing, it becomes a number column."""
        unmasked_column, keep_values = column, self.keep_values
        if not self.training_column and self.reading.has_rules(2) and labels.has_region_named_na(column):
            keep_values = [*keep_values, "NA"]
        levels = self.training_column.levels if self.training_column else None
        column = labels.mask_missing_markers(column, levels, keep_values)
        if not column.is_present.any() and not self.training_column:
            return self._build_number_column(np.full(len(column.codes), np.nan))
        if self.kind == "text" or (not self.kind and labels.is_free_text(column)):
            return TypedColumn("text", labels.to_text_array(column), self.notices)
        ambiguous_markers = labels.count_ambiguous_markers(unmasked_column, column)
        column = labels.collapse_label_whitespace(column)
        match_case = self.reading.match_case
        if levels is not None:
            column = labels.match_level_spelling(column, levels, match_case=bool(match_case))
            if self.reading.has_rules(2):
                column = labels.recode_booleans(column, levels)
        elif not match_case and (variants := labels.find_case_variants(column)):
            spellings = " and ".join(map(quote_text, variants.example))
            if match_case is None and variants.is_intentional:
                outcome, fix = "They stay distinct.", ("Merge them", {"match_case": False})
            else:
                outcome, fix = "They are merged.", ("Keep them distinct", {"match_case": True})
                column = variants.merged
            self._add_notice(f"has both {spellings}. {outcome}", fix)
        return TypedColumn(
            "category", labels.to_categorical(column), self.notices, ambiguous_markers=ambiguous_markers
        )
