"""The format-independent representation that every reader returns."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any

from optimizer.tables.schema import Notice

BLANK = ...  # the sentinel for an empty cell, because None is a valid choice


@dataclass
class ParsedStudy:
    """A study as it was parsed from another tool's file.

    Attributes:
        source: The tool or format, as shown to the user.
        objectives: The names of the objectives.
        directions: The direction of each objective, if the file specifies it.
        name: The study's name, if the file has one.
        trials: Each trial's fields except its hyperparameters. The key `values` holds its scores.
        parameter_columns: For each hyperparameter, its value or `BLANK` in each trial.
        space: The search space, if the file specifies bounds.
        imputes_inactive: Whether an inactive hyperparameter holds its lower bound instead of a blank.
        null_is_blank: Whether the file writes the choice `None` as a blank, like an inactive value.
        study_names: The names of all studies in a file that can contain several.
        constraint_metrics: The names of the metrics that must be at most zero.
        settings: Additional fields of the `StudyRequest`.
        score: The column of the first objective.
        score_columns: The columns that could be the score, if there is a choice.
        score_is_guessed: Whether the user must confirm `score`.
        notes: Observations that need no action.
        questions: The blocking notices, as dicts, which the user must resolve.
    """

    source: str
    objectives: list[str]
    directions: list[str] | None = None
    name: str = ""
    trials: list[dict[str, Any]] = field(default_factory=list)
    parameter_columns: dict[str, list[Any]] = field(default_factory=dict)
    space: dict[str, Any] | None = None
    imputes_inactive: bool = False
    null_is_blank: bool = True
    study_names: list[str] = field(default_factory=list)
    constraint_metrics: list[str] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)
    score: str | None = None
    score_columns: list[str] = field(default_factory=list)
    score_is_guessed: bool = False
    notes: list[str] = field(default_factory=list)
    questions: list[dict[str, Any]] = field(default_factory=list)

    def add_notices(self, notices: Iterable[Notice]) -> None:
        """Add the blocking `notices` to `questions`, and the messages of the others to `notes`."""
        for notice in notices:
            if notice.blocking:
                self.questions.append(asdict(notice))
            elif notice.message not in self.notes:
                self.notes.append(notice.message)


def append_to_log(trial: dict[str, Any], name: str, value: Any) -> None:
    """Append `name: value` to the log of `trial`, for a value that is not a hyperparameter or metric."""
    trial["log"] = f"{trial.get('log', '')}{name}: {value}\n"
