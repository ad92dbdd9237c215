"""The settings of an import, and the proposal that the user confirms."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, ValidationError

from hpo_web.core.validation import to_input_errors
from hpo_web.studies.schemas import MAX_NAME_LENGTH, MAX_SEED, Id, RequestBody
from optimizer import InputError

MAX_IMPORTED_TRIALS = 1_000_000
MAX_STEPS = 10**9

Direction = Literal["minimize", "maximize"]


def check_trial_count(count: int) -> None:
    """Raise `InputError` if `count` exceeds the number of trials that one import may have."""
    if count > MAX_IMPORTED_TRIALS:
        raise InputError("file", f"The file has more than the limit of {MAX_IMPORTED_TRIALS:,} trials.")


class ImportRequest(RequestBody):
    """The settings of an import.

    Only settings that the file lacks are required. A study archive accepts only `name` and `project`.
    """

    model_config = ConfigDict(allow_inf_nan=False)

    name: str = Field("", max_length=MAX_NAME_LENGTH)
    project: Id | None = None
    direction: Direction | Annotated[list[Direction], Field(max_length=11)] | None = None
    space: dict[str, Any] | None = None
    constraints: list[Any] = []
    accept_space: bool = Field(False, description="Use the proposed search space unchanged.")
    score: str | None = Field(None, description="The column to optimize.")
    test_score: str | None = Field(None, description="A column of test scores, which the search never uses.")
    study: str | None = Field(None, description="The study to import from an Optuna database or journal.")
    reading: dict[str, Any] = Field({}, description="The table's reading options, as for a dataset.")
    by_hand: bool = Field(False, description="Continue as a manual study.")
    method: str | None = None
    max_steps: int | None = Field(None, ge=1, le=MAX_STEPS)
    seed: int | None = Field(None, ge=0, le=MAX_SEED)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Parse the settings from JSON `text`, raising `InputError` for the first invalid field."""
        try:
            return cls.model_validate_json(text)
        except ValidationError as error:
            raise to_input_errors(error, "settings")[0] from None


@dataclass(frozen=True)
class ImportProposal:
    """What an import would create from a file, and which settings it still needs.

    Attributes:
        source: The tool or format that the file comes from.
        name: The study's name in the file, or an empty string.
        counts: The number of trials in each state.
        objectives: The names of the objectives.
        direction: The direction of each objective, if the file specifies it.
        space: The search space in the file, or the one inferred from its trials.
        missing: The reason why each missing setting is needed, by the setting's name.
        score: The column that is read as the score.
        score_columns: The columns that could be the score, if there is a choice.
        studies: The names of the studies in an Optuna database or journal.
        notes: Observations about the file that need no action.
        questions: Ambiguities in the table, each with its possible `fixes` for the `reading` setting.
    """

    source: str
    name: str
    counts: dict[str, int]
    objectives: list[str]
    direction: list[str] | None
    space: dict[str, Any]
    missing: dict[str, str] = field(default_factory=dict)
    score: str | None = None
    score_columns: list[str] = field(default_factory=list)
    studies: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    questions: list[dict[str, Any]] = field(default_factory=list)


class UnconfirmedImportError(Exception):
    """Neither the file nor the request supplies a required setting. `proposal.missing` lists them."""

    def __init__(self, proposal: ImportProposal) -> None:
        super().__init__(" ".join(proposal.missing.values()))
        self.proposal = proposal
