"""The reader for Optuna's SQLite databases and journal files. It does not require Optuna."""

import json
import math
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import Enum, IntEnum
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from hpo_web.client.errors import ClientError
from hpo_web.client.import_sources import serialize_optuna_study
from hpo_web.importing.readers import optuna_studies
from hpo_web.importing.readers.parsed_study import ParsedStudy
from hpo_web.importing.schemas import check_trial_count
from optimizer import InputError
from optimizer.tables.names import format_names

SQLITE_SIGNATURE = b"SQLite format 3\0"
JOURNAL_SIGNATURE = b'{"op_code"'

_METRIC_NAMES_KEY = "study:metric_names"
_NON_FINITE_VALUES = {"INF_POS": math.inf, "INF_NEG": -math.inf, "NAN": math.nan}
_REQUIRED_TABLES = {
    *("studies", "study_directions", "study_system_attributes", "trials", "trial_params", "trial_values"),
    *("trial_intermediate_values", "trial_user_attributes", "trial_system_attributes"),
}

# The journal stores these enumerations by value, and the database by name.
_State = Enum("_State", "RUNNING COMPLETE PRUNED FAIL WAITING", start=0)
_Direction = Enum("_Direction", "MINIMIZE MAXIMIZE")


class _Operation(IntEnum):
    CREATE_STUDY = 0
    DELETE_STUDY = 1
    SET_STUDY_SYSTEM_ATTR = 3
    CREATE_TRIAL = 4
    SET_TRIAL_PARAM = 5
    SET_TRIAL_STATE_VALUES = 6
    SET_TRIAL_INTERMEDIATE_VALUE = 7
    SET_TRIAL_USER_ATTR = 8
    SET_TRIAL_SYSTEM_ATTR = 9


@dataclass
class _StoredTrial:
    """The attributes of Optuna's `FrozenTrial` that an import uses."""

    state: _State
    datetime_start: datetime | None
    datetime_complete: datetime | None
    values: list[float] = field(default_factory=list)
    params: dict[str, Any] = field(default_factory=dict)
    distributions: dict[str, Any] = field(default_factory=dict)
    intermediate_values: dict[int, float] = field(default_factory=dict)
    user_attrs: dict[str, Any] = field(default_factory=dict)
    system_attrs: dict[str, Any] = field(default_factory=dict)

    def set_param(self, name: str, internal_value: float, distribution_json: str) -> None:
        description = json.loads(distribution_json)
        kind, attributes = description["name"], description["attributes"]
        if "choices" in attributes:
            self.params[name] = attributes["choices"][int(internal_value)]
        else:
            number_type = int if "Int" in kind else float
            self.params[name] = number_type(internal_value)
            # Before Optuna 3, the class name specified the scale, and `q` the step.
            defaults = {"log": "Log" in kind, "step": attributes.get("q", 1 if "Int" in kind else None)}
            bounds = {key: number_type(attributes[key]) for key in ("low", "high")}
            attributes = defaults | attributes | bounds
        self.distributions[name] = SimpleNamespace(**attributes)


@dataclass
class _StoredStudy:
    study_name: str
    directions: list[_Direction] = field(default_factory=list)
    metric_names: list[str] | None = None
    trials: list[_StoredTrial] = field(default_factory=list)


def read_storage(path: Path, is_database: bool, study_name: str | None) -> ParsedStudy:
    """Read the study named `study_name`, or by default the one with the most trials.

    `path` is a SQLite database if `is_database` is true, and otherwise a journal file.

    Raises:
        InputError: If the file is damaged, is of an unknown version, or lacks the study.
    """
    try:
        studies = _read_database(path) if is_database else _replay_journal(path)
        study = _select_study(studies, study_name)
        document = json.dumps(serialize_optuna_study(study, study.trials)).encode()
    except InputError:
        raise
    except ClientError as error:
        raise InputError("file", str(error)) from None
    except (
        sqlite3.Error,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        ArithmeticError,
        RecursionError,
    ) as error:
        raise InputError(
            "file",
            f"The Optuna {'database' if is_database else 'journal'} is damaged or of an unknown version "
            f"({type(error).__name__}: {error}). Open it with optuna.load_study, and pass that study to "
            "connect().import_study.",
        ) from None
    parsed_study = optuna_studies.read_study_document(document)
    parsed_study.study_names = [study.study_name for study in studies if study.trials]
    return parsed_study


def _select_study(studies: list[_StoredStudy], name: str | None) -> _StoredStudy:
    if not studies:
        raise InputError("file", "The Optuna storage contains no study.")
    if name is None:
        return max(studies, key=lambda study: len(study.trials))
    names = [study.study_name for study in studies]
    if name not in names:
        raise InputError("study", f"The file has no study {name!r}. Its studies are {format_names(names)}.")
    return studies[names.index(name)]


def _parse_time(text: str | None) -> datetime | None:
    if not text:
        return None
    time = datetime.fromisoformat(text)
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def _read_database(path: Path) -> list[_StoredStudy]:
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?immutable=1", uri=True)) as connection:
        connection.execute("PRAGMA trusted_schema = OFF")
        # Only stored tables are read: a view or a virtual table could run without bound.
        tables = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0")
        if missing_tables := _REQUIRED_TABLES - {name for (name,) in tables}:
            raise InputError(
                "file",
                f"The SQLite database lacks the table {min(missing_tables)}, so it is not from Optuna 3 "
                "or later. Run `optuna storage upgrade` on an older one, or export a table as CSV.",
            )
        check_trial_count(connection.execute("SELECT count(*) FROM trials").fetchone()[0])
        return _query_studies(connection)


def _query_studies(connection: sqlite3.Connection) -> list[_StoredStudy]:
    query = connection.execute
    studies = {
        key: _StoredStudy(name) for key, name in query("SELECT study_id, study_name FROM studies ORDER BY 1")
    }
    trials: dict[int, _StoredTrial] = {}

    def select_rows(owners: dict[int, Any], statement: str) -> Iterable[tuple[Any, ...]]:
        """Yield rows with their leading id replaced by its object in `owners`, skipping orphaned rows."""
        return ((owners[key], *cells) for key, *cells in query(f"SELECT {statement}") if key in owners)

    for study, direction in select_rows(
        studies, "study_id, direction FROM study_directions ORDER BY objective"
    ):
        study.directions.append(_Direction[direction])
    for study, key, value in select_rows(studies, 'study_id, "key", value_json FROM study_system_attributes'):
        if key == _METRIC_NAMES_KEY:
            study.metric_names = json.loads(value)
    for study, trial_id, state, *times in select_rows(
        studies, "study_id, trial_id, state, datetime_start, datetime_complete FROM trials ORDER BY number"
    ):
        trials[trial_id] = _StoredTrial(_State[state], _parse_time(times[0]), _parse_time(times[1]))
        study.trials.append(trials[trial_id])
    for trial, *param in select_rows(
        trials, "trial_id, param_name, param_value, distribution_json FROM trial_params ORDER BY param_id"
    ):
        trial.set_param(*param)
    for trial, value, kind in select_rows(
        trials, "trial_id, value, value_type FROM trial_values ORDER BY objective"
    ):
        trial.values.append(_NON_FINITE_VALUES.get(kind, value))
    for trial, step, value, kind in select_rows(
        trials, "trial_id, step, intermediate_value, intermediate_value_type FROM trial_intermediate_values"
    ):
        trial.intermediate_values[step] = _NON_FINITE_VALUES.get(kind, value)
    for scope in ("user", "system"):
        for trial, key, value in select_rows(
            trials, f'trial_id, "key", value_json FROM trial_{scope}_attributes'
        ):
            getattr(trial, f"{scope}_attrs")[key] = json.loads(value)
    return list(studies.values())


def _replay_journal(path: Path) -> list[_StoredStudy]:
    """Replay a journal's operations. As in Optuna, a rejected one is skipped and consumes no id."""
    studies: dict[int, _StoredStudy] = {}
    study_names: set[str] = set()
    trials: list[_StoredTrial] = []
    next_study_id = 0
    with path.open("rb") as file:
        for line in file:
            try:
                entry = json.loads(line)
            except ValueError:
                if line.endswith(b"\n") and line.strip():
                    raise
                continue  # the last line may be incomplete
            study = studies.get(entry.get("study_id"))
            match entry["op_code"]:
                case _Operation.CREATE_STUDY if entry["study_name"] not in study_names:
                    studies[next_study_id] = _StoredStudy(
                        entry["study_name"], list(map(_Direction, entry["directions"]))
                    )
                    study_names.add(entry["study_name"])
                    next_study_id += 1
                case _Operation.DELETE_STUDY if study:
                    study_names.remove(studies.pop(entry["study_id"]).study_name)
                case _Operation.SET_STUDY_SYSTEM_ATTR if study:
                    study.metric_names = entry["system_attr"].get(_METRIC_NAMES_KEY, study.metric_names)
                case _Operation.CREATE_TRIAL if study:
                    trials.append(_create_trial(entry))
                    study.trials.append(trials[-1])
                    check_trial_count(len(trials))
                case _ if 0 <= entry.get("trial_id", -1) < len(trials):
                    _update_trial(trials[entry["trial_id"]], entry)
    return list(studies.values())


def _create_trial(entry: dict[str, Any]) -> _StoredTrial:
    trial = _StoredTrial(
        _State(entry.get("state", _State.RUNNING.value)),
        _parse_time(entry.get("datetime_start")),
        _parse_time(entry.get("datetime_complete")),
        entry.get("values") or ([] if entry.get("value") is None else [entry["value"]]),
        intermediate_values={
            int(step): value for step, value in entry.get("intermediate_values", {}).items()
        },
        user_attrs=entry.get("user_attrs", {}),
        system_attrs=entry.get("system_attrs", {}),
    )
    for name, internal_value in entry.get("params", {}).items():
        trial.set_param(name, internal_value, entry["distributions"][name])
    return trial


def _update_trial(trial: _StoredTrial, entry: dict[str, Any]) -> None:
    if trial.state not in (_State.RUNNING, _State.WAITING):
        return
    match entry["op_code"]:
        case _Operation.SET_TRIAL_PARAM:
            trial.set_param(entry["param_name"], entry["param_value_internal"], entry["distribution"])
        case _Operation.SET_TRIAL_STATE_VALUES if _State(entry["state"]) != trial.state:
            trial.state, trial.values = _State(entry["state"]), entry["values"] or trial.values
            trial.datetime_start = _parse_time(entry.get("datetime_start")) or trial.datetime_start
            trial.datetime_complete = _parse_time(entry.get("datetime_complete"))
        case _Operation.SET_TRIAL_INTERMEDIATE_VALUE:
            trial.intermediate_values[entry["step"]] = entry["intermediate_value"]
        case _Operation.SET_TRIAL_USER_ATTR:
            trial.user_attrs |= entry["user_attr"]
        case _Operation.SET_TRIAL_SYSTEM_ATTR:
            trial.system_attrs |= entry["system_attr"]
