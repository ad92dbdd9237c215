"""The reader for a table of results that no known tool wrote, which is parsed like a dataset."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from hpo_web.importing.readers.layouts import apply_request, infer_table_layout
from hpo_web.importing.readers.literals import cast_whole_floats, parse_literal, parse_number
from hpo_web.importing.readers.parsed_study import BLANK, ParsedStudy
from hpo_web.importing.readers.trial_columns import read_trials
from hpo_web.importing.schemas import ImportRequest, check_trial_count
from optimizer import InputError
from optimizer.tables.inference.cells import quote_text
from optimizer.tables.limits import TableLimits
from optimizer.tables.reader import read_table
from optimizer.tables.schema import Reading, Table

_BRACKETED = r"^\s*[(\[]"  # the tuple (100,) must not be parsed as the accounting notation for -100


def read_result_table(
    table: Table, path: Path, request: ImportRequest, reading: Reading, limits: TableLimits
) -> ParsedStudy:
    """Convert `table`, which was read from `path` with `reading` and `limits`, into trials."""
    names = [column.name for column in table.columns]
    check_trial_count(len(table.frame))
    layout = infer_table_layout(table.columns, request)
    apply_request(layout, names, request)
    if not layout.params:
        raise InputError(
            "file", "No column looks like a hyperparameter. Give a space that names the columns."
        )
    text_kinds = {name: "text" for name in names if name not in layout.scores.values()}
    text_table = read_table(path, reading.merged({"kinds": text_kinds}), **asdict(limits))
    cells = _TableCells(table, text_table.frame)
    parsed_study = read_trials(layout, cells)
    cells.ignored_columns |= set(layout.metrics.values())
    for name, column in layout.params.items():
        values = cells.get_values(column)
        if any(value is not BLANK for value in values):
            parsed_study.parameter_columns[name] = cast_whole_floats(values)
    if metric_names := [name for name in layout.metrics if name not in layout.fields.values()]:
        parsed_study.notes.append(
            f"Kept with each trial, but not as hyperparameters: {', '.join(metric_names)}."
        )
    ignored_prefixes = tuple(f"Column {quote_text(name)}" for name in cells.ignored_columns)
    parsed_study.add_notices(
        notice for notice in table.notices if not notice.message.startswith(ignored_prefixes)
    )
    return parsed_study


class _TableCells:
    """A `ColumnAccessor` over a table's parsed values and the original text of its cells."""

    def __init__(self, table: Table, text_frame: Any) -> None:
        self._frame, self._text_frame, self._decimal = table.frame, text_frame, table.reading.decimal
        self._kinds = {column.name: column.kind for column in table.columns}
        self.ignored_columns: set[str] = set()  # the reader's notices about these do not apply

    def get_texts(self, column: str) -> list[str]:
        return self._text_frame[column].astype("str").fillna("").tolist()

    def get_numbers(self, column: str) -> list[Any]:
        if self._kinds[column] == "number":
            return [number if number == number else None for number in self._frame[column].tolist()]
        return [parse_number(text, self._decimal) for text in self.get_texts(column)]

    def get_values(self, column: str) -> list[Any]:
        texts = self._text_frame[column].astype("str").fillna("")
        if self._kinds[column] == "number" and not texts.str.contains(_BRACKETED).any():
            pairs = zip(self._frame[column].tolist(), texts.tolist(), strict=True)
            return [
                number if number == number else None if text == "None" else BLANK for number, text in pairs
            ]
        if self._kinds[column] == "category":  # the reader has merged spelling variants
            texts = self._frame[column].astype("str").fillna("")
        else:
            self.ignored_columns.add(column)
        values = {text: parse_literal(text, self._decimal) if text else BLANK for text in texts.unique()}
        return [values[text] for text in texts.tolist()]
