"""The request that creates a study, and its limits. The form, the API and the command line all build one."""

from collections.abc import Iterable
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from hpo_web.core.validation import to_input_errors
from optimizer.catalog.learning import METRICS, TASK_TYPES, VALIDATION_SCHEMES, WORKFLOWS
from optimizer.catalog.methods import METHODS
from optimizer.catalog.rules import DISCARDING_RULES
from optimizer.catalog.transfer import TRANSFER_STRATEGIES

DEFAULT_TRIALS = 50
DEFAULT_TRIAL_SECONDS = 3600
MAX_TRIALS = 10_000_000
MAX_SECONDS = 10 * 365 * 86_400
MAX_PARALLEL = 1024
MAX_SOURCES = 100
MAX_NAME_LENGTH = 200  # of a study, a job or a saved space
MAX_SEED = 2**32 - 1

Id = Annotated[int, Field(ge=1, lt=2**63)]
Seconds = Annotated[float, Field(gt=0, le=MAX_SECONDS)]
PastStudySelection = Literal["auto", "proposed", "none"] | Annotated[list[Id], Field(max_length=MAX_SOURCES)]


def _build_choice_field(names: Iterable[str], default: str | None = None) -> Any:
    return Field(default, description=f"One of {', '.join(names)}.")


class RequestBody(BaseModel):
    """The base of every API request body. Unknown fields are rejected, and null selects the default."""

    model_config = ConfigDict(extra="forbid")

    # Optional fields in which null clears a stored value, and so differs from omitting the field.
    clearable_fields: ClassVar[frozenset[str]] = frozenset()

    @model_validator(mode="before")
    @classmethod
    def _drop_null_fields(cls, data: Any) -> Any:
        """Treat null as omitted, since many JSON libraries serialize unset fields as null."""
        if not isinstance(data, dict):
            return data
        fields = cls.model_fields
        return {
            name: value
            for name, value in data.items()
            if value is not None
            or name not in fields
            or fields[name].is_required()
            or name in cls.clearable_fields
        }


class StudyRequest(RequestBody):
    """The settings of a new study.

    Give `dataset` and `target` to tune on a table, a plug-in's name as `workflow` to tune that plug-in, or
    `space` and `direction` for a study that you evaluate yourself.
    """

    model_config = ConfigDict(allow_inf_nan=False)

    name: str = Field("", max_length=MAX_NAME_LENGTH)
    project: Id | None = Field(None, description="If omitted, the study is private to you.")

    dataset: Id | None = None
    target: str | None = None
    workflow: str = _build_choice_field([*WORKFLOWS, "or a plug-in"], "auto")
    task: str | None = _build_choice_field(TASK_TYPES)
    metric: str | None = Field(None, max_length=100, description=f"For a table, one of {', '.join(METRICS)}.")
    positive: str | int | None = Field(None, description="The positive class for precision, recall and F1.")
    features: list[str] | None = Field(
        None, description="Use exactly these columns, even with target leakage."
    )
    keep: list[str] = Field([], description="Columns to use that would be dropped by default.")
    drop: list[str] = Field([], description="Columns to drop.")
    weight: str | None = None
    validation: str | None = _build_choice_field(VALIDATION_SCHEMES)
    split_by: str | None = None
    folds: int | None = None
    repeats: int | None = None
    test_share: float | None = None
    test_dataset: Id | None = None
    objectives: list[str] = Field([], max_length=10, description="Names of the additional objectives.")
    limits: dict[str, float] = Field({}, max_length=100, description="The maximum of each named metric.")

    space: dict[str, Any] | None = None
    constraints: list[Any] = []
    direction: str | list[str] | None = Field(
        None, max_length=11, description="minimize or maximize, or a list with one per objective."
    )
    by_hand: bool = Field(False, description="You enter the results manually, and trials never expire.")

    method: str = _build_choice_field(METHODS, "auto")
    options: dict[str, Any] = {}
    max_steps: int | None = Field(None, le=10**9)
    discarding: str | None = _build_choice_field(DISCARDING_RULES)
    discarding_options: dict[str, Any] = {}
    stop: dict[str, Any] = {}
    reruns: dict[str, Any] | bool | None = None
    seed: int | None = Field(None, ge=0, le=MAX_SEED)

    past: PastStudySelection = Field(
        "auto",
        description="The past studies for transfer learning: their ids, `proposed` or `none`. `auto` uses "
        "the proposed ones unless a seed is given, since other past studies would give other results.",
    )
    past_except: list[Id] = Field(
        [], max_length=10 * MAX_SOURCES, description="Proposed past studies to omit."
    )
    transfer: str = _build_choice_field(TRANSFER_STRATEGIES, "auto")
    dataset_features: dict[Annotated[str, Field(max_length=100)], float] = Field(
        {}, max_length=100, description="Meta-features of your data. For a table, they are computed."
    )

    trials: int | None = Field(None, ge=1, le=MAX_TRIALS)
    seconds: Seconds | None = None
    trial_seconds: Seconds = DEFAULT_TRIAL_SECONDS
    parallel: int | None = Field(None, ge=1, le=MAX_PARALLEL)
    queue: str | None = Field(
        None, pattern=r"^[\w-]{1,50}$", description="Only workers of this queue run the study."
    )

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Self:
        """Build a request from `fields`, the values of a form or a command, in which None means omitted.

        Raises:
            InputError: For the first invalid field.
        """
        try:
            return cls(**{name: value for name, value in fields.items() if value is not None})
        except ValidationError as error:
            raise to_input_errors(error)[0] from None
