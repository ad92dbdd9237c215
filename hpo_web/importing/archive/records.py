"""The schemas of a study archive's records. Archives are untrusted, so every field is constrained."""

from typing import Annotated, Any, Literal, NotRequired

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    StrictBool,
    StrictFloat,
    StrictInt,
    StrictStr,
    with_config,
)
from typing_extensions import TypedDict

from hpo_web.importing.schemas import Direction
from hpo_web.studies.schemas import MAX_NAME_LENGTH, MAX_PARALLEL, MAX_TRIALS, Seconds
from optimizer import Space
from optimizer.catalog.learning import METRICS
from optimizer.number_format import MAX_SCORE_MAGNITUDE

MANIFEST_MEMBER, TRIALS_MEMBER, SPLIT_MEMBER = "study.json", "trials.jsonl", "split.npz"
DATASET_MEMBERS = ("dataset", "test_dataset")

TRIAL_KEYS = {"lease_expiry_count": "losses"}  # the archive's key, where it differs from the field's name
TrialRow = dict[str, Any]  # the fields of a trial that differ from their defaults
Value = StrictBool | StrictInt | StrictFloat | Annotated[StrictStr, Field(pattern=r"^[^\x00]*$")] | None
Count = Annotated[int, Field(ge=0, lt=2**30)]
Step = Annotated[int, Field(ge=0, le=2**53)]
Score = Annotated[float, Field(ge=-MAX_SCORE_MAGNITUDE, le=MAX_SCORE_MAGNITUDE)]
ElapsedSeconds = Annotated[float, Field(ge=0, le=1e12)]
Name = Annotated[str, Field(max_length=200)]
_FORBID_EXTRA = ConfigDict(extra="forbid", allow_inf_nan=False)


def _validate_year(timestamp: Any) -> Any:
    if not 1900 < timestamp.year < 9000:
        raise ValueError("the year is out of range")
    return timestamp


Timestamp = Annotated[AwareDatetime, AfterValidator(_validate_year)]


@with_config(_FORBID_EXTRA)
class TrialRecord(TypedDict, total=False):
    """One line of trials.jsonl: the fields of the `Trial` model that differ from their defaults."""

    number: Count
    state: Literal["queued", "running", "complete", "discarded", "failed", "cancelled"]
    params: dict[str, Value]
    replicate: Count
    continues: Count
    space_version: Count
    memo: dict[str, JsonValue]
    requested: bool
    value: float
    other_values: list[Score]
    test_value: float
    train_value: float
    noise: float
    folds: list[float | None]
    violations: list[Score]
    metrics: dict[str, float | None]
    curve: list[tuple[Step, float | None]]
    excluded: str
    error: str
    worker: Name
    attempt: Count
    lease_expiry_count: Annotated[Count, Field(alias=TRIAL_KEYS["lease_expiry_count"])]
    request_id: Name
    started: Timestamp
    finished: Timestamp
    seconds: float
    elapsed: float
    log: str


class _Record(BaseModel):
    model_config = _FORBID_EXTRA


class SpaceRecord(_Record):
    """One version of the search space. `parameters` is a list of pairs, to preserve their order."""

    parameters: list[tuple[str, dict[str, JsonValue]]]
    constraints: list[Any]
    created: Timestamp

    def build_space(self) -> Space:
        """Parse the record into a `Space`, raising `InputError` if it is invalid."""
        return Space.from_dict(dict(self.parameters), self.constraints)


class DatasetRecord(_Record):
    """A dataset's file name, bundled sample name if any, row count and reading options (`overrides`)."""

    name: str = Field(max_length=255)
    sample: str = Field(max_length=50)
    rows: int
    overrides: dict[str, JsonValue]


class AttachmentRecord(_Record):
    """An attached file's name and the number of its trial."""

    trial: Count
    name: str = Field(min_length=1, max_length=255)


@with_config(_FORBID_EXTRA)
class ObjectiveRecord(TypedDict):
    """An objective's name and direction."""

    name: str
    direction: Direction


# A workflow may add keys to the report, so only those that the pages compute with are constrained.
_ALLOW_EXTRA = ConfigDict(extra="allow", allow_inf_nan=False)


@with_config(_ALLOW_EXTRA)
class _EstimateRecord(TypedDict):
    value: float | None
    low: float | None
    high: float | None
    level: NotRequired[float]
    rows: NotRequired[int]
    baseline: NotRequired[float | None]


@with_config(_ALLOW_EXTRA)
class _MemberRecord(TypedDict):
    number: Count
    family: str
    weight: float


@with_config(_ALLOW_EXTRA)
class _CandidateRecord(TypedDict):
    validation: float | None
    test: float | None
    members: list[_MemberRecord]


@with_config(_FORBID_EXTRA)
class _ConfusionRecord(TypedDict):
    classes: list[Value]
    counts: list[list[Count]]


@with_config(_FORBID_EXTRA)
class _ResidualsRecord(TypedDict):
    actual: list[float | None]
    predicted: list[float | None]


@with_config(_ALLOW_EXTRA)
class ReportRecord(TypedDict, total=False):
    """The finalization report of a study on a table, or the `error` with which finalization failed."""

    error: str
    summary: list[str]
    baseline: _CandidateRecord | None
    single: _CandidateRecord | None
    ensemble: _CandidateRecord | None
    test: _EstimateRecord
    gain: _EstimateRecord | None
    refit_rows: Count | None
    scores: dict[str, float]
    threshold: dict[Literal["value", "positive"], Value] | None
    confusion: _ConfusionRecord | None
    residuals: _ResidualsRecord | None
    versions: dict[str, str]


def _validate_report(report: ReportRecord) -> ReportRecord:
    if "error" not in report and not report.keys() >= {"test", "scores"}:
        raise ValueError("it needs either error, or both test and scores")
    if unknown_metrics := report.get("scores", {}).keys() - METRICS.keys():
        raise ValueError(f"there is no metric named {min(unknown_metrics)!r}")
    if confusion := report.get("confusion"):
        class_count = len(confusion["classes"])
        if not class_count or [len(row) for row in confusion["counts"]] != [class_count] * class_count:
            raise ValueError("its confusion matrix is not square")
    residuals = report.get("residuals")
    if residuals and not 0 < len(residuals["actual"]) == len(residuals["predicted"]):
        raise ValueError("its actual and predicted values must have the same nonzero length")
    return report


class StudyRecord(_Record):
    """The fields of the `Study` model that are copied. Counts, costs and keys are recomputed on import."""

    name: str = Field(min_length=1, max_length=MAX_NAME_LENGTH)
    notes: str = Field(max_length=100_000)
    tags: list[Annotated[str, Field(max_length=50, pattern="^[^,]+$")]] = Field(max_length=30)
    archived: bool
    created: Timestamp
    runner: Literal["workers", "caller", "hand"]
    objectives: list[ObjectiveRecord] = Field(min_length=1, max_length=11)
    limits: list[tuple[str, float]] = Field(max_length=100)
    search: dict[str, Any]
    baseline: Count | None
    task: dict[str, JsonValue] | None
    plan_notes: list[str]
    plugin: str = Field(max_length=100)
    queue: str = Field(pattern=r"^[\w-]{1,50}$")
    budget_trials: int | None = Field(ge=1, le=MAX_TRIALS)
    budget_seconds: Seconds | None
    trial_seconds: Seconds | None
    parallel: int | None = Field(ge=1, le=MAX_PARALLEL)
    state: Literal["running", "paused", "finishing", "finished"]
    reason: str
    failure_streak: Count
    seconds_spent: ElapsedSeconds
    seconds_reserved: ElapsedSeconds
    report: Annotated[ReportRecord, AfterValidator(_validate_report)] | None


class ArchiveManifest(_Record):
    """The contents of study.json.

    Attributes:
        format: The version of the archive format.
        study: The study's settings and state.
        trials: The number of lines in trials.jsonl.
        spaces: Every version of the search space, from the oldest.
        datasets: The datasets, by the name of the member that holds the original file.
        attachments: The attached files. The one at index `i` is the member `attachments/i`.
        arrays: The numbers of the trials whose predictions are in `arrays/NUMBER.npz`.
    """

    format: int
    study: StudyRecord
    trials: Count
    spaces: list[SpaceRecord] = Field(min_length=1, max_length=10_000)
    datasets: dict[Literal["dataset", "test_dataset"], DatasetRecord]
    attachments: list[AttachmentRecord]
    arrays: list[Count]
