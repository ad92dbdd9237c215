"""Assembly of trials from the columns of a table, for tool exports and other tables alike."""

import re
from typing import Any, Protocol

from hpo_web.importing.readers.layouts import ResultLayout
from hpo_web.importing.readers.parsed_study import BLANK, ParsedStudy, append_to_log
from optimizer import InputError
from optimizer.space.parameters import is_number
from optimizer.tables.inference.cells import quote_text

_STATE_ALIASES = {
    **dict.fromkeys(("complete", "completed", "finished", "done", "ok", "success", ""), "complete"),
    **dict.fromkeys(("pruned", "discarded"), "discarded"),
    **dict.fromkeys(("fail", "failed", "crashed", "error"), "failed"),
    **dict.fromkeys(("running", "waiting", "queued", "cancelled", "canceled", "killed"), "cancelled"),
}
_NUMBER_FIELDS = ("test_value", "train_value", "seconds", "elapsed", "continues")
_TEXT_FIELDS = ("excluded", "error")
_LIST_ITEM_NUMBER = re.compile(
    r"(?<![\w.])-?(?:inf|\d+\.?\d*(?:e[-+]?\d+)?)"
)  # the numbers in a printed list


class ColumnAccessor(Protocol):
    """Typed access to a table's columns by name. Each method returns one item per row."""

    def get_texts(self, column: str) -> list[str]:
        """Return the cells of `column` as strings, with an empty string for a missing value."""

    def get_numbers(self, column: str) -> list[Any]:
        """Return the cells of `column` as numbers, with None for any that is missing or not numeric."""

    def get_values(self, column: str) -> list[Any]:
        """Return the cells of `column` as numbers, Booleans, strings or None, with `BLANK` if missing."""


def read_trials(layout: ResultLayout, cells: ColumnAccessor) -> ParsedStudy:
    """Read every trial field except the hyperparameters from the `cells` that `layout` names."""
    parsed_study = ParsedStudy(
        layout.source,
        list(layout.scores),
        [layout.direction] * len(layout.scores) if layout.direction else None,
        imputes_inactive=layout.imputes_inactive,
        score=next(iter(layout.scores.values())),
        score_columns=layout.score_candidates,
        score_is_guessed=layout.score_is_guessed,
    )
    scores = zip(*(cells.get_numbers(column) for column in layout.scores.values()), strict=True)
    trials: list[dict[str, Any]] = [{"state": "complete", "values": list(row)} for row in scores]
    if all(trial["values"][0] is None for trial in trials) and layout.score_candidates:
        raise InputError("score", f"{parsed_study.score} contains no numbers, so it cannot be the score.")

    def set_field(name: str, values: Any) -> None:
        for trial, value in zip(trials, values, strict=True):
            if value is not None and value != "":
                trial[name] = value

    fields = layout.fields
    for names, get_column in ((_NUMBER_FIELDS, cells.get_numbers), (_TEXT_FIELDS, cells.get_texts)):
        for name in fields.keys() & names:
            set_field(name, get_column(fields[name]))
    if "state" in fields:
        set_field("state", map(_parse_state, cells.get_texts(fields["state"])))
    if layout.folds:
        folds = zip(*map(cells.get_numbers, layout.folds), strict=True)
        set_field("folds", (None if None in row else list(row) for row in folds))
    if "fit_time" in fields:
        fold_count = len(layout.folds) or 1
        set_field("seconds", (time and time * fold_count for time in cells.get_numbers(fields["fit_time"])))
    if "submitted" in fields and "elapsed" in fields:
        pairs = zip(cells.get_numbers(fields["submitted"]), cells.get_numbers(fields["elapsed"]), strict=True)
        set_field("seconds", (None if None in pair else pair[1] - pair[0] for pair in pairs))
    if "failure" in fields:
        set_field(
            "error", (text if text.startswith("F") else "" for text in cells.get_texts(fields["failure"]))
        )
    if "job_status" in fields:  # a cancelled job may have returned a score from a partial run
        statuses = cells.get_texts(fields["job_status"])
        set_field(
            "state", ("cancelled" if status.upper().startswith("CANCEL") else None for status in statuses)
        )
    if "resources" in fields:  # successive halving scores most candidates on a subsample
        resources = [amount or 0 for amount in cells.get_numbers(fields["resources"])]
        max_resources = max(resources)
        set_field("state", ("discarded" if amount < max_resources else None for amount in resources))
    if layout.curve:
        reports = zip(*map(cells.get_numbers, layout.curve.values()), strict=True)
        curves = (
            sorted(pair for pair in zip(layout.curve, row, strict=True) if pair[1] is not None)
            for row in reports
        )
        set_field("curve", (curve or None for curve in curves))
    parsed_study.trials = trials
    _add_metrics_and_logs(parsed_study, layout, cells)
    return parsed_study


def find_state(text: str) -> str | None:
    """Return the trial state that corresponds to another tool's state `text`, or None if it is unknown."""
    return _STATE_ALIASES.get(text.strip().lower().removeprefix("trialstate."))


def _parse_state(text: str) -> str:
    if (state := find_state(text)) is None:
        known_states = "complete, pruned, failed, running or cancelled"
        raise InputError("file", f"A trial's state is {quote_text(text)}. It must be {known_states}.")
    return state


def _add_metrics_and_logs(parsed_study: ParsedStudy, layout: ResultLayout, cells: ColumnAccessor) -> None:
    """Store the numeric cells of the metric and constraint columns as metrics, and others as log lines."""
    constraints = {f"constraint {name}": column for name, column in layout.constraints.items()}
    parsed_study.constraint_metrics = list(constraints)
    for name, column in (layout.metrics | constraints).items():
        for trial, value in zip(parsed_study.trials, cells.get_values(column), strict=True):
            if is_number(value):
                trial.setdefault("metrics", {})[name] = value
            elif value is not BLANK:
                append_to_log(trial, name, value)
    if "constraints" in layout.fields:
        for trial, text in zip(
            parsed_study.trials, cells.get_texts(layout.fields["constraints"]), strict=True
        ):
            for index, number_text in enumerate(_LIST_ITEM_NUMBER.findall(text)):
                name = f"constraint {index}"
                trial.setdefault("metrics", {})[name] = float(number_text)
                if name not in parsed_study.constraint_metrics:
                    parsed_study.constraint_metrics.append(name)


def sort_trials(parsed_study: ParsedStudy, keys: list[tuple[int, Any]]) -> None:
    """Sort the trials of `parsed_study` in place by `keys`, and remap `continues`.

    Tools write trials in the order in which they finish, and users may sort the rows. Each key is a pair of
    export index and trial number.
    """
    order = sorted(range(len(keys)), key=keys.__getitem__)
    parsed_study.trials = [parsed_study.trials[row] for row in order]
    parsed_study.parameter_columns = {
        name: [cells[row] for row in order] for name, cells in parsed_study.parameter_columns.items()
    }
    index_by_key = {keys[row]: index for index, row in enumerate(order)}
    for index, (row, trial) in enumerate(zip(order, parsed_study.trials, strict=True)):
        original_key = keys[row][0], trial.pop("continues", None)
        if (original_index := index_by_key.get(original_key, index)) < index:
            trial["continues"] = original_index
    if any(keys[row][1] != index for index, row in enumerate(order)):
        parsed_study.notes.append("The trials are renumbered from 0, in the order of their numbers.")
