"""Parsing of the values that a tool wrote to an exported table. See docs/reference/importing.md."""

import json
import re
from collections.abc import Mapping
from datetime import UTC
from functools import cached_property
from typing import Any

import pandas as pd

from hpo_web.core.csv_text import NULL_CELL, unescape_text
from hpo_web.importing.readers.export_rows import ExportRows
from hpo_web.importing.readers.layouts import HPO_WEB, SCIKIT_LEARN, ResultLayout
from hpo_web.importing.readers.literals import cast_whole_floats, is_plain_number_column, parse_number
from hpo_web.importing.readers.parsed_study import BLANK
from optimizer import InputError
from optimizer.space.parameters import is_number
from optimizer.tables.inference.booleans import parse_boolean
from optimizer.tables.reader import convert_series
from optimizer.tables.schema import Notice, Reading

MAX_TEXT_CHOICES = 20  # a column with more distinct numbers is continuous, whatever their format

_BOOLEANS = ["True", "False", "TRUE", "FALSE"]  # from Python and from spreadsheets
_LOCALIZED_BOOLEANS = ["WAHR", "FALSCH", "VRAI", "FAUX", "VERDADERO", "FALSO"]
_PANDAS_MISSING = {"nan", "NaN", "<NA>"}
# Python never prints a number as 007, 3.10, 3.9.1, 64,128 or 64-64.
_NUMERIC_TEXT = re.compile(r"[-+]?(0\d[\d.]*|\d+\.\d+0|\d+([-,]|\.\d+\.)\d[-,.\d]*)")
_SIZE_LIST = re.compile(r"[1-9]\d{1,3}(,[1-9]\d{1,3})+")  # such as the layer sizes 64,128
_GROUPED_NUMBERS = {  # by decimal mark
    ".": re.compile(r"-?[1-9]\d{0,2}([,' \xa0\u202f]\d{3})+(\.\d+)?"),
    ",": re.compile(r"-?[1-9]\d{0,2}([.' \xa0\u202f]\d{3})+(,\d+)?"),
}


class ExportCells:
    """Typed access to the columns of an export. It implements `ColumnAccessor`."""

    def __init__(self, rows: ExportRows, layout: ResultLayout, reading: Reading, decimal: str) -> None:
        self._rows, self._layout, self._reading, self._decimal = rows, layout, reading, decimal
        self._is_escaped = layout.source == HPO_WEB
        self._is_reformatted = rows.is_resaved or any(rows.part_indexes)
        boolean_words = _BOOLEANS + _LOCALIZED_BOOLEANS if decimal == "," else _BOOLEANS
        self._constants: dict[str, Any] = {word: parse_boolean(word) for word in boolean_words}
        if layout.source == SCIKIT_LEARN:
            self._constants["None"] = None
        elif self._is_escaped:
            self._constants[NULL_CELL] = None

    def get_texts(self, column: str) -> list[str]:
        texts = self._rows.columns[column]
        return list(map(unescape_text, texts)) if self._is_escaped else texts

    def get_numbers(self, column: str) -> list[Any]:
        return [value if type(value) in (int, float) else None for value in self.get_values(column)]

    def get_values(self, column: str) -> list[Any]:
        texts = self._rows.columns[column]
        if is_plain_number_column(texts):  # much faster than parsing each cell
            numbers = json.loads(f"[{','.join(text or 'null' for text in texts)}]")
            return [BLANK if number is None else number for number in numbers]
        values = {text: self._parse_cell(text) for text in set(texts)}
        return [values[text] for text in texts]

    def get_times(self, column: str) -> list[Any]:
        """Return the UTC datetime or None in each row. An unparsable column adds a notice."""
        texts = pd.Series([text or None for text in self._rows.columns[column]], name=column, dtype="str")
        try:
            times = convert_series(texts, "date", self._reading).dt.tz_localize(UTC).dt.to_pydatetime()
        except InputError as error:
            self._rows.notices.append(Notice(f"The times in {column} are not imported. {error.message}"))
            return [None] * len(texts)
        return [None if pd.isna(time) else time for time in times]

    def get_parameter_values(self, column: str, spec: Any) -> list[Any]:
        """Return the hyperparameter values in `column`. `spec`, from the user's space, decides the types."""
        choices = spec.get("choices") if isinstance(spec, Mapping) else None
        choices = choices if isinstance(choices, list) else []  # the space has not been validated yet
        kind = self._reading.kinds.get(column)
        if not kind and isinstance(spec, Mapping):
            kind = "number" if not choices or any(map(is_number, choices)) else None
        has_settings = choices or kind not in (None, "number") or column in self._reading.missing
        if not has_settings and is_plain_number_column(self._rows.columns[column]):
            cells = self.get_values(column)
        else:
            cells = self._parse_parameter_cells(column, kind, choices)
        if self._may_hold_integers_as_floats(cells):
            cells = cast_whole_floats(cells)
        if self._is_reformatted and {type(cell) for cell in cells if cell is not BLANK} == {int, float}:
            return [cell if cell is BLANK else float(cell) for cell in cells]  # 1.0 was saved as 1
        return cells

    def _parse_parameter_cells(self, column: str, kind: str | None, choices: list[Any]) -> list[Any]:
        texts = self._rows.columns[column]
        missing_markers = set(self._reading.missing.get(column, ()))
        values = {
            text: BLANK if text in missing_markers else self._parse_cell(text)
            for text in dict.fromkeys(texts)
        }
        if all(
            is_number(value) or value is BLANK or text in _PANDAS_MISSING for text, value in values.items()
        ):
            values |= dict.fromkeys(_PANDAS_MISSING & values.keys(), BLANK)
        if (kind == "number" or not (kind or choices)) and not self._is_escaped:
            values |= self._parse_grouped_numbers(column, values, is_numeric=bool(kind))
        if kind in ("text", "category") or (not kind and self._is_text_column(column, values, bool(choices))):
            values |= {text: text for text, value in values.items() if is_number(value)}
        for choice in choices:  # in trials.csv, the text "1" is escaped where the number 1 is not
            is_in_column = isinstance(choice, str) and choice != "" and choice in values
            if is_in_column and not (self._is_escaped and values[choice] in choices):
                values[choice] = choice
        return [values[text] for text in texts]

    def _parse_cell(self, text: str) -> Any:
        if text in self._constants:
            return self._constants[text]
        if (number := parse_number(text.strip(), self._decimal)) is not None:
            return number
        return (unescape_text(text) if self._is_escaped else text) if text else BLANK

    def _parse_grouped_numbers(self, column: str, values: dict[str, Any], is_numeric: bool) -> dict[str, Any]:
        """Return the values of the cells with thousands separators, if all other cells are numbers."""
        texts = [text for text, value in values.items() if value is not BLANK and not is_number(value)]
        if not texts or not all(map(_GROUPED_NUMBERS[self._decimal].fullmatch, texts)):
            return {}
        if not is_numeric and all(map(_SIZE_LIST.fullmatch, texts)):
            return {}
        if not is_numeric and all(re.fullmatch(r"[\d,]+", text) for text in texts):
            self._add_kind_question(column, texts[0])
        return {
            text: parse_number(re.sub(rf"[^-\d{self._decimal}]", "", text), self._decimal) for text in texts
        }

    def _add_kind_question(self, column: str, example: str) -> None:
        fixes = [(f"Read it as {kind}", {"kinds": {column: kind}}) for kind in ("text", "number")]
        self._rows.notices.append(
            Notice(f"In the column {column}, {example} could be a number or text.", True, fixes)
        )

    def _is_text_column(self, column: str, values: dict[str, Any], has_choices: bool) -> bool:
        """Return whether the format of any cell shows that the column's numeric cells were strings."""
        numbers = {text: value for text, value in values.items() if is_number(value)}
        if not numbers or self._is_escaped:
            return False
        if self._decimal == ",":  # the spreadsheet has reformatted every number
            if not has_choices and all(map(_SIZE_LIST.fullmatch, numbers)):
                self._add_kind_question(column, next(iter(numbers)))
            return False
        # A number with a comma has been parsed as one with thousands separators.
        candidates = (text for text in values if text not in numbers or "," not in text)
        if not (example := next(filter(_NUMERIC_TEXT.fullmatch, candidates), None)):
            return False
        if example in numbers and _has_number_format(numbers):
            return False
        if not has_choices:
            message = f"{column} is read as text, because Python never prints a number as {example}."
            self._rows.notices.append(Notice(message))
        return True

    def _may_hold_integers_as_floats(self, cells: list[Any]) -> bool:
        """Return whether pandas may have written 2 as 2.0, as it does in a column that has or had blanks."""
        if self._is_escaped or all(cell is BLANK or cell == 1 for cell in cells):
            return False  # 1.0 alone is usually a fraction, as in max_features
        types = {type(cell) for cell in cells if cell is not BLANK}
        if any(self._rows.part_indexes):  # each concatenated file has its own number format
            return types <= {int, float}
        return types == {float} and (BLANK in cells or self._has_filtered_rows)

    @cached_property
    def _has_filtered_rows(self) -> bool:
        column = self._layout.fields.get("number")
        return column is not None and max(self.get_numbers(column)) >= len(self._rows.line_numbers)


def _has_number_format(numbers: dict[str, Any]) -> bool:
    """Return whether trailing zeros come from a format such as %.4f, and not from strings such as 3.10."""
    if len(set(numbers.values())) < len(numbers):
        return False
    digit_counts = {len(text.strip().partition(".")[2]) for text in numbers}
    is_fixed = len(digit_counts) == 1 and (min(digit_counts) > 2 or max(map(abs, numbers.values())) < 1)
    return is_fixed or len(numbers) > MAX_TEXT_CHOICES
