"""The reader for tables that Optuna, DeepHyper, scikit-learn, Ray Tune or hpo-web exported."""

import re
from collections.abc import Callable
from typing import Any

from hpo_web.importing.readers.export_cells import ExportCells
from hpo_web.importing.readers.export_rows import ExportRows
from hpo_web.importing.readers.layouts import (
    HPO_WEB,
    RAY_TUNE,
    ResultLayout,
    apply_request,
    find_export_layout,
)
from hpo_web.importing.readers.literals import is_plain_number_column, parse_number, parse_params_cell
from hpo_web.importing.readers.parsed_study import BLANK, ParsedStudy
from hpo_web.importing.readers.trial_columns import find_state, read_trials, sort_trials
from hpo_web.importing.schemas import ImportRequest
from optimizer import InputError
from optimizer.tables.formats.grid import to_string_array
from optimizer.tables.inference.cells import NUMERIC_MISSING_MARKERS, SPREADSHEET_ERRORS, quote_text
from optimizer.tables.inference.numbers import infer_decimal_mark
from optimizer.tables.limits import TableLimits
from optimizer.tables.schema import Notice, Reading

# Infinity, or a score such as `sys.float_info.max`, with which a program marks a failure.
_OVERFLOW = re.compile(r"[-+]?inf(inity)?|-?[\d.,]+e\+?3\d\d", re.IGNORECASE)
_AMBIGUOUS_COMMA = re.compile(r"-?\d+,\d{3}")
_GROUPED_DIGITS = re.compile(r"-?[1-9]\d{0,2}(\.\d{3})+")


def read_export(
    rows: ExportRows, request: ImportRequest, reading: Reading, limits: TableLimits
) -> ParsedStudy:
    """Convert the rows of an export to trials. A row that cannot be parsed exactly becomes a question.

    Args:
        rows: The cells of a table whose header `find_export_layout` recognizes.
        request: The user's import settings.
        reading: The table's reading options.
        limits: The limits on the table's size.

    Raises:
        InputError: If the table has no usable trials, or contradicts `request`.
    """
    names = list(rows.columns)
    layout = find_export_layout(names, request.score)
    assert layout
    if not request.score and layout.source == RAY_TUNE:  # a trainable may also report text
        text_names = {name for name in layout.score_candidates if not _has_number(rows.columns[name])}
        layout = find_export_layout([name for name in names if name not in text_names]) or layout
        layout.metrics |= {name: name for name in names if name in text_names}
    apply_request(layout, names, request)
    params_column = layout.fields.get("params")
    if params_column and not any(text.startswith("{") for text in rows.columns[params_column]):
        del layout.fields["params"]
    decimal = reading.decimal or _detect_decimal_mark(rows, layout)
    _reject_invalid_rows(rows, layout, decimal)
    cells = ExportCells(rows, layout, reading, decimal)
    parsed_study = read_trials(layout, cells)
    parsed_study.null_is_blank = layout.source != HPO_WEB
    for name in sorted(layout.fields.keys() & {"started", "finished"}):
        for trial, time in zip(parsed_study.trials, cells.get_times(layout.fields[name]), strict=True):
            trial |= {name: time} if time else {}
    space = request.space or {}
    if "params" in layout.fields:
        _read_params_column(parsed_study, rows, layout, cells, space, limits)
    else:
        parsed_study.parameter_columns = {
            name: cells.get_parameter_values(column, space.get(name))
            for name, column in layout.params.items()
        }
    parsed_study.parameter_columns = {
        name: values for name, values in parsed_study.parameter_columns.items() if set(values) != {BLANK}
    }
    if not parsed_study.parameter_columns:
        raise InputError("file", "No trial in the file has a hyperparameter value.")
    if "trial_id" in layout.fields:
        _check_distinct_trials(rows, layout.fields["trial_id"])
    if "number" in layout.fields:
        numbers = cells.get_numbers(layout.fields["number"])
        sort_trials(parsed_study, list(zip(rows.part_indexes, numbers, strict=True)))
    parsed_study.add_notices(rows.notices)
    return parsed_study


def _has_number(texts: list[str]) -> bool:
    return any(parse_number(text.strip(), ",") is not None for text in texts)


def _detect_decimal_mark(rows: ExportRows, layout: ResultLayout) -> str:
    """Infer the decimal mark from the scores first, because a hyperparameter such as 64,64 may be text."""
    scores = [rows.columns[column] for column in layout.scores.values()]
    decimal = infer_decimal_mark(map(to_string_array, scores))
    if not decimal and rows.is_resaved:
        decimal = infer_decimal_mark(map(to_string_array, rows.columns.values()))
    if not decimal and (example := next(filter(_AMBIGUOUS_COMMA.fullmatch, scores[0]), None)):
        fixes = [("A decimal comma", {"decimal": ","}), ("A thousands separator", {"decimal": "."})]
        rows.notices.append(Notice(f"The comma in the score {example} is ambiguous.", True, fixes))
        return ","
    return decimal or "."


def _reject_invalid_rows(rows: ExportRows, layout: ResultLayout, decimal: str) -> None:
    """Reject the rows that no tool writes: totals, notes, and cells changed by a spreadsheet or a person."""

    def check_column(column: str, is_valid: Callable[[str], Any], expected: str) -> None:
        texts = rows.columns[column]
        if decimal == "." and is_plain_number_column(texts) and all(map(is_valid, {"0", min(texts)})):
            return  # the smallest text is the empty one, if there is any
        if invalid_texts := {text for text in set(texts) if not is_valid(text.strip())}:
            indexes = [index for index, text in enumerate(texts) if text in invalid_texts]
            actual = quote_text(texts[indexes[0]]) if texts[indexes[0]].strip() else "nothing"
            cause = f"has {actual} in the column {column}, where {layout.source} writes {expected}."
            rows.reject_lines([rows.line_numbers[index] for index in indexes], cause)

    def is_damaged(text: str) -> bool:
        # With a decimal comma, a spreadsheet parses the original 1.234 as 1234, and formats it as 1.234.
        return text in SPREADSHEET_ERRORS or (decimal == "," and bool(_GROUPED_DIGITS.fullmatch(text)))

    def is_score(text: str) -> bool:
        if parse_number(text, decimal) is not None:
            return not is_damaged(text)
        is_failure = "failure" in layout.fields and text.startswith("F")
        is_missing = text.lower() in NUMERIC_MISSING_MARKERS and not is_damaged(text)
        return is_failure or is_missing or bool(_OVERFLOW.fullmatch(text))

    checks: dict[str, tuple[Callable[[str], Any], str]] = {
        "number": (lambda text: parse_number(text, decimal) is not None, "a trial number"),
        "state": (lambda text: text and find_state(text), "a trial state"),
        "job_status": (bool, "a job status"),
        "trial_id": (bool, "a trial id"),
        "params": (lambda text: text.startswith("{"), "a dict of parameters"),
    }
    for role, (is_valid, expected) in checks.items():
        if role in layout.fields:
            check_column(layout.fields[role], is_valid, expected)
    for column in layout.scores.values():
        check_column(column, is_score, "a plain number")
    for column in () if "params" in layout.fields else layout.params.values():
        check_column(column, lambda text: not is_damaged(text), "a plain value")


def _read_params_column(
    parsed_study: ParsedStudy,
    rows: ExportRows,
    layout: ResultLayout,
    cells: ExportCells,
    space: dict[str, Any],
    limits: TableLimits,
) -> None:
    """Read the hyperparameters from scikit-learn's `params` column.

    It preserves the types that NumPy, pandas or a spreadsheet change in the `param_NAME` columns.
    """
    texts = rows.columns[layout.fields["params"]]
    configurations = list(map(parse_params_cell, texts))
    names = dict.fromkeys(name for params in configurations for name in params or ())
    if None in configurations:
        if not layout.params or names.keys() - layout.params.keys():
            line = rows.line_numbers[configurations.index(None)]
            raise InputError(
                "file", f"The params on {rows.row_term} {line} cannot be parsed. Keep all param_ columns."
            )
        names = dict.fromkeys(layout.params)
    limits.check_columns(len(names))
    limits.check_bytes(len(names) * len(configurations))
    parsed_study.null_is_blank = False
    for name in names:
        values = [(params or {}).get(name, BLANK) for params in configurations]
        if None in configurations:
            printed_values = cells.get_parameter_values(layout.params[name], space.get(name))
            for index in (index for index, params in enumerate(configurations) if params is None):
                values[index] = None if f"{name!r}: None" in texts[index] else printed_values[index]
        parsed_study.parameter_columns[name] = values


def _check_distinct_trials(rows: ExportRows, column: str) -> None:
    first_lines: dict[tuple[int, str], int] = {}
    for line, part_index, trial_id in zip(
        rows.line_numbers, rows.part_indexes, rows.columns[column], strict=True
    ):
        if (first_line := first_lines.setdefault((part_index, trial_id), line)) != line:
            raise InputError(
                "file",
                f"The trial {quote_text(trial_id)} is on {rows.row_term}s {first_line} and {line}. "
                "Export one row per trial, as ResultGrid.get_dataframe() does.",
            )
