"""The reader for the JSON document that `serialize_optuna_study` creates from an Optuna study."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from hpo_web.core.validation import validate_record
from hpo_web.importing.archive.records import Step, Value
from hpo_web.importing.readers.parsed_study import BLANK, ParsedStudy
from hpo_web.importing.schemas import MAX_IMPORTED_TRIALS, Direction
from optimizer.space.parsing import MAX_PARAMETERS

DOCUMENT_SIGNATURE = b'{"optuna_study"'


class _TrialDocument(BaseModel):
    model_config = ConfigDict(extra="forbid")

    state: Literal["complete", "discarded", "failed", "cancelled"]
    params: dict[str, Value]
    values: list[float | None]
    curve: list[tuple[Step, float | None]]
    metrics: dict[str, float]
    log: str
    started: Annotated[float, Field(ge=0, lt=1e11)] | None
    finished: Annotated[float, Field(ge=0, lt=1e11)] | None


class _StudyDocument(BaseModel):
    model_config = ConfigDict(extra="forbid")

    optuna_study: str
    objectives: list[str] = Field(min_length=1, max_length=11)
    directions: list[Direction]
    space: dict[str, dict[Literal["type", "low", "high", "log", "step", "choices"], Any]] = Field(
        max_length=MAX_PARAMETERS
    )
    limited: list[str]
    trials: list[_TrialDocument] = Field(max_length=MAX_IMPORTED_TRIALS)


def read_study_document(content: bytes) -> ParsedStudy:
    """Parse the JSON document in `content`, raising `InputError` if it is invalid."""
    study = validate_record(_StudyDocument.model_validate_json, content, "The study")
    parsed_study = ParsedStudy("Optuna", study.objectives, list(study.directions), study.optuna_study)
    parsed_study.space = dict(study.space)
    parsed_study.constraint_metrics = study.limited
    parsed_study.null_is_blank = False
    parsed_study.parameter_columns = {
        name: [trial.params.get(name, BLANK) for trial in study.trials] for name in study.space
    }
    for trial in study.trials:
        times = {name: getattr(trial, name) for name in ("started", "finished")}
        parsed_study.trials.append(
            {name: getattr(trial, name) for name in ("state", "values", "curve", "metrics", "log")}
            | {name: datetime.fromtimestamp(time, UTC) for name, time in times.items() if time is not None}
        )
    return parsed_study
