"""Conversion of another tool's file to an import proposal and trial rows, in a subprocess."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from hpo_web.core.sanitization import sanitize_json
from hpo_web.importing import space_inference
from hpo_web.importing.archive.records import TrialRow
from hpo_web.importing.readers import (
    export_rows,
    export_tables,
    optuna_storage,
    optuna_studies,
    result_tables,
    wandb_sweeps,
)
from hpo_web.importing.readers.layouts import find_export_layout
from hpo_web.importing.readers.literals import parse_literal
from hpo_web.importing.readers.parsed_study import BLANK, ParsedStudy, append_to_log
from hpo_web.importing.schemas import MAX_STEPS, ImportProposal, ImportRequest
from hpo_web.spaces.text_formats import MAX_CHARACTERS
from hpo_web.studies.schemas import MAX_NAME_LENGTH
from optimizer import InputError, Space
from optimizer.number_format import MAX_SCORE_MAGNITUDE
from optimizer.space import Choice, Integer, Parameter, compute_configuration_key
from optimizer.space.conditions import are_clauses_satisfied
from optimizer.space.parameters import get_choice_key, index_choices, is_number
from optimizer.tables.limits import TableLimits
from optimizer.tables.names import format_names
from optimizer.tables.reader import read_table
from optimizer.tables.schema import Reading

_SWEEP_PATTERN = re.compile(
    rb"^(\xef\xbb\xbf)?parameters\s*:\s*([#{&*].*)?$|\"parameters\"\s*:\s*\{", re.MULTILINE
)


@dataclass
class ConvertedStudy:
    """The result of a conversion. Only `proposal` is set for a preview, or while settings are missing.

    Attributes:
        proposal: The description of the import that the user confirms.
        settings: The fields of the new study's `StudyRequest`.
        rows: The trials to insert.
        initial_space: The proposed space, if some trials lie outside the requested one. It is stored as
            the first version of the space.
    """

    proposal: ImportProposal
    settings: dict[str, Any] = field(default_factory=dict)
    rows: list[TrialRow] = field(default_factory=list)
    initial_space: dict[str, Any] | None = None


def _parse_file(path: Path, request: ImportRequest, limits: TableLimits) -> ParsedStudy:
    """Detect the format of the file at `path`, and parse it with that format's reader."""
    with path.open("rb") as file:
        head = file.read(MAX_CHARACTERS + 1)
    is_database = head.startswith(optuna_storage.SQLITE_SIGNATURE)
    if is_database or head.startswith(optuna_storage.JOURNAL_SIGNATURE):
        return optuna_storage.read_storage(path, is_database, request.study)
    if request.study is not None:
        raise InputError("study", "This setting applies only to an Optuna database or journal.")
    if head.startswith(optuna_studies.DOCUMENT_SIGNATURE):
        return optuna_studies.read_study_document(path.read_bytes())
    reading = Reading().merged(request.reading)
    if path.suffix.lower() in (".yaml", ".yml"):
        return wandb_sweeps.read_sweep(head)
    if (rows := export_rows.read_original_export(path, reading, limits)) is None:
        if _SWEEP_PATTERN.search(head):
            return wandb_sweeps.read_sweep(head)
        table = read_table(path, reading, **asdict(limits))
        if not find_export_layout([column.name for column in table.columns]):
            return result_tables.read_result_table(table, path, request, reading, limits)
        rows = export_rows.read_resaved_export(path, reading, limits)
    return export_tables.read_export(rows, request, reading, limits)


def convert_file(
    path: Path, request: ImportRequest, limits: Mapping[str, int], preview: bool
) -> ConvertedStudy:
    """Parse another tool's file, infer its search space and convert its trials.

    Args:
        path: The uploaded file.
        request: The user's import settings.
        limits: The fields of `TableLimits`.
        preview: Whether to return only the proposal.

    Returns:
        The proposal and, unless `preview` is set or a setting is missing, the settings and trial rows.

    Raises:
        InputError: If the file cannot be parsed, or contradicts `request`.
    """
    parsed_study = _parse_file(path, request, TableLimits(**limits))
    # This includes the pruned trials without a score, which _normalize_states marks as cancelled.
    is_pruned = np.array([trial["state"] == "discarded" for trial in parsed_study.trials], bool)
    _normalize_states(parsed_study)
    _infer_max_steps(parsed_study)
    proposed_space = space_inference.infer_space(parsed_study, is_pruned)
    requested_directions = [request.direction] if isinstance(request.direction, str) else request.direction
    directions: Any = requested_directions or parsed_study.directions
    if requested_directions and len(requested_directions) != len(parsed_study.objectives):
        raise InputError("direction", f"Give one direction for each of {', '.join(parsed_study.objectives)}.")
    if (
        requested_directions
        and parsed_study.directions
        and list(requested_directions) != parsed_study.directions
    ):
        raise InputError(
            "direction", f"The file specifies the direction {' and '.join(parsed_study.directions)}."
        )
    if parsed_study.space is not None and not request.space:
        Space.from_dict(proposed_space)  # validates the file's bounds
    proposal = ImportProposal(
        source=parsed_study.source,
        name=parsed_study.name[:MAX_NAME_LENGTH],
        counts=dict(Counter(trial["state"] for trial in parsed_study.trials)),
        objectives=parsed_study.objectives,
        direction=parsed_study.directions,
        space=proposed_space,
        missing=_find_missing_settings(parsed_study, request, directions),
        score=parsed_study.score,
        score_columns=parsed_study.score_columns,
        studies=parsed_study.study_names,
        notes=parsed_study.notes,
        questions=parsed_study.questions,
    )
    if preview or proposal.missing:
        return ConvertedStudy(proposal)
    space = Space.from_dict(request.space or proposed_space, request.constraints)
    rows, outside_count = _build_trial_rows(parsed_study, space)
    if outside_count:
        parsed_study.notes.append(
            f"{outside_count:,} of the trials lie outside the space. They are kept, and can be the best."
        )
    settings = parsed_study.settings | request.model_dump(
        include={"by_hand", "method", "seed", "max_steps"}, exclude_none=True
    )
    if not settings.get("max_steps"):
        settings |= {"discarding": None, "discarding_options": None}
    settings |= {
        "space": space.to_dict(),
        "constraints": request.constraints,
        "direction": directions,
        "metric": parsed_study.objectives[0][:100],
        "objectives": parsed_study.objectives[1:],
        "limits": dict.fromkeys(parsed_study.constraint_metrics, 0),
    }
    return ConvertedStudy(
        proposal, settings, rows, proposed_space if outside_count and request.space else None
    )


def _find_missing_settings(
    parsed_study: ParsedStudy, request: ImportRequest, directions: list[str] | None
) -> dict[str, str]:
    missing = {}
    if parsed_study.questions:
        missing["reading"] = parsed_study.questions[0]["message"]
    if len(parsed_study.study_names) > 1 and request.study is None:
        missing["study"] = f"Name the study to import, one of {format_names(parsed_study.study_names)}."
    if parsed_study.score_is_guessed:
        missing["score"] = f"Name the column to optimize, such as {parsed_study.score}."
    if not directions:
        missing["direction"] = (
            f"The file does not specify whether to minimize or maximize {', '.join(parsed_study.objectives)}."
        )
    if parsed_study.space is None and not (request.space or request.accept_space):
        missing["space"] = "The file specifies no bounds. Give a space, or accept the proposed one."
    return missing


def _is_valid_score(score: Any) -> bool:
    return score is not None and abs(score) <= MAX_SCORE_MAGNITUDE


def _normalize_states(parsed_study: ParsedStudy) -> None:
    """Set each trial's final state and scores. A complete trial needs a valid score for every objective."""
    for trial in parsed_study.trials:
        values, state = trial.pop("values"), trial["state"]
        has_all_scores = len(values) == len(parsed_study.objectives) and all(map(_is_valid_score, values))
        if state == "complete" and has_all_scores:
            trial["value"], *other_values = map(float, values)
            trial |= {"other_values": other_values} if other_values else {}
        elif state == "discarded" and values and _is_valid_score(values[0]):
            trial["value"] = float(values[0])
        elif state in ("complete", "failed"):
            trial |= {"state": "failed", "error": trial.get("error") or "The trial has no valid score."}
        else:
            trial |= {"state": "cancelled", "error": trial.get("error") or "The trial ended without a score."}


def _infer_max_steps(parsed_study: ParsedStudy) -> None:
    """Set `max_steps` to the length of the longest curve, which enables early discarding."""
    curves = (trial["curve"] for trial in parsed_study.trials if trial.get("curve"))
    # Steps may start at 0.
    max_steps = max((curve[-1][0] + (curve[0][0] == 0) for curve in curves), default=0)
    if 1 < max_steps <= MAX_STEPS and len(parsed_study.objectives) == 1:
        parsed_study.settings["max_steps"] = max_steps
        parsed_study.notes.append(
            f"The longest trial ran {max_steps:,} steps. Unless you give max_steps, that is a full run."
        )


def _coerce_cells(
    parameter: Parameter, cells: list[Any], null_is_blank: bool
) -> tuple[list[Any], np.ndarray]:
    """Convert `cells` to the type of `parameter`.

    Returns:
        The converted values, and their numeric encoding: the number or the index of the choice. A cell
        that cannot be converted is returned unchanged, and encoded as NaN.
    """
    # If the file has both 1 and 1.0, they are different values, and neither is converted to the other.
    type_sensitive_values = {1} if {int, float} <= {type(cell) for cell in cells if cell == 1} else set()
    if isinstance(parameter, Choice):  # CSV does not distinguish "1" from 1, or None from a blank
        choices = parameter.choices
        literals = [parse_literal(choice) if isinstance(choice, str) else choice for choice in choices]
        index_by_key: dict[Any, int] = {}
        for variants in (literals, choices):
            for key, index in index_choices(variants).items():
                if key[0] not in type_sensitive_values or key == get_choice_key(variants[index]):
                    index_by_key[key] = index
        if null_is_blank and None in choices:
            index_by_key[get_choice_key(BLANK)] = choices.index(None)
        indices = [index_by_key.get(get_choice_key(cell)) for cell in cells]
        values = [
            cell if index is None else choices[index] for cell, index in zip(cells, indices, strict=True)
        ]
        return values, np.array(indices, float)
    number_type = int if isinstance(parameter, Integer) else float
    numbers = [
        cell if is_number(cell) and (type(cell) is number_type or cell not in type_sensitive_values) else None
        for cell in cells
    ]
    values = [
        number_type(cell) if number is not None and number_type(cell) == cell else cell
        for cell, number in zip(cells, numbers, strict=True)
    ]
    return values, np.array(numbers, float)


def _build_trial_rows(parsed_study: ParsedStudy, space: Space) -> tuple[list[TrialRow], int]:
    """Return the trial rows to insert, and the number of complete trials that lie outside `space`."""
    rows, columns = parsed_study.trials, parsed_study.parameter_columns
    if not rows:
        return [], 0
    if unknown_names := [name for name in space.names if name not in columns]:
        raise InputError(
            "space",
            f"The file has no values of {unknown_names[0]!r}. Its hyperparameters are {', '.join(columns)}.",
        )
    for row in rows:
        row["params"] = {}
    encoded, is_outside = np.full((len(rows), len(space)), np.nan), np.zeros(len(rows), bool)
    for parameter_index in space.topological_order:
        parameter, clauses = space.parameters[parameter_index], space.conditions[parameter_index]
        cells = columns[parameter.name]
        values, numbers = _coerce_cells(parameter, cells, parsed_study.null_is_blank)
        active_mask = are_clauses_satisfied(clauses, encoded) if clauses else np.ones(len(rows), bool)
        encoded[:, parameter_index] = np.where(active_mask, numbers, np.nan)
        low, high = parameter.unit_transform.min_number, parameter.unit_transform.max_number
        tolerance = 1e-9 * np.abs(numbers)
        is_outside |= active_mask & ~((numbers + tolerance >= low) & (numbers - tolerance <= high))
        for row, value, cell, is_active in zip(rows, values, cells, active_mask.tolist(), strict=True):
            # An inactive hyperparameter's value is dropped only if it is blank or the tool imputed it.
            if value is not BLANK and (is_active or not (parsed_study.imputes_inactive or cell is BLANK)):
                row["params"][parameter.name] = value
    for name in columns.keys() - space.names:
        for row, value in zip(rows, columns[name], strict=True):
            if value is not BLANK:
                append_to_log(row, name, value)
    _add_derived_fields(rows, parsed_study.constraint_metrics)
    return rows, int((is_outside & [row["state"] == "complete" for row in rows]).sum())


def _add_derived_fields(rows: list[TrialRow], constraint_metrics: list[str]) -> None:
    """Sanitize `rows`, and add each trial's number, key, replicate, violations and timing in place."""
    run_counts: Counter[str] = Counter()
    first_start_time = min((row["started"] for row in rows if "started" in row), default=None)
    total_seconds = 0.0
    for number, row in enumerate(rows):
        if constraint_metrics and row["state"] == "complete":
            violations = (row.get("metrics", {}).get(name, 0.0) for name in constraint_metrics)
            row["violations"] = [
                max(-MAX_SCORE_MAGNITUDE, min(violation, MAX_SCORE_MAGNITUDE)) for violation in violations
            ]
        for name in row.keys() & {"metrics", "curve", "log", "error", "excluded"}:
            row[name] = sanitize_json(row[name])
        for name in row.keys() & {"test_value", "train_value", "seconds", "elapsed"}:
            if not _is_valid_score(row[name]):
                del row[name]
        if "started" in row and "finished" in row:
            row.setdefault("seconds", max(0.0, (row["finished"] - row["started"]).total_seconds()))
            row.setdefault("elapsed", max(0.0, (row["finished"] - first_start_time).total_seconds()))
        total_seconds += row.get("seconds", 0.0)
        row.setdefault("elapsed", total_seconds)
        key = compute_configuration_key(row["params"])
        row |= {"number": number, "key": key, "replicate": run_counts[key], "space_version": 1}
        run_counts[key] += 1
