"""The `Workflow` protocol and its loader. `PipelineWorkflow` implements it for all model families."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from optimizer.catalog.learning import WORKFLOWS
from optimizer.evaluation import Arrays, Evaluator
from optimizer.space import Params
from optimizer.tables.schema import Reading
from optimizer.trials import Trial
from optimizer.workflows.families.base import ModelFamily
from optimizer.workflows.hyperparameters import HyperparameterSpecs
from optimizer.workflows.task import Setup, Task


@dataclass(frozen=True)
class FinishedSearch:
    """The input of finalization.

    Attributes:
        frame: The whole table, including its test rows.
        task: The resolved learning problem.
        split: The `DataSplit` of `frame`.
        trials: All trials, in any state.
        load_arrays: Returns the stored arrays for a trial number, or None if they are no longer stored.
        recommended_number: The number of the recommended trial.
        seconds: The time budget of finalization, or None for no limit.
        threads: The maximum number of threads for one fit.
        reading: The table's reading options, which the final model applies to new files.
        ended_at: The value of `time.monotonic` when the search ended.
    """

    frame: Any
    task: Task
    split: Any
    trials: Sequence[Trial]
    load_arrays: Callable[[int], Arrays | None]
    recommended_number: int
    seconds: float | None
    threads: int
    reading: Reading
    ended_at: float = field(default_factory=time.monotonic)

    @property
    def seconds_left(self) -> float:
        """The remaining time budget, which may be negative. Library imports count against it."""
        return math.inf if self.seconds is None else self.ended_at + self.seconds - time.monotonic()


@dataclass(frozen=True)
class FinalizationResult:
    """The final model of a study and its report.

    Attributes:
        model: A `TunedClassifier` or a `TunedRegressor`.
        report: The JSON-serializable report that `Finalizer.finalize` builds.
    """

    model: Any
    report: dict[str, Any]


class Workflow(Protocol):
    """A kind of model, with its search space, its evaluator and its finalization."""

    def apply_defaults(self, setup: Setup, row_count: int) -> Setup:
        """Return `setup` with the workflow's defaults for a table of `row_count` rows filled in."""

    def apply_resource_limits(self, task: Task) -> Task:
        """Return `task` with the fields that depend on its shape and budget, such as `row_limit`."""

    def get_hyperparameters(self, task: Task, *, include_untuned: bool = False) -> HyperparameterSpecs:
        """Return the hyperparameters of the default search space for `task`, by name.

        With `include_untuned`, the result also has those that a user may add to the space.
        """

    def get_constraints(self, task: Task) -> list[dict[str, Any]]:
        """Return the constraints of the default search space for `task`, in their JSON form."""

    def get_initial_configs(self, task: Task) -> list[Params]:
        """Return the baseline and then the portfolio for `task`, with inactive hyperparameters too."""

    def get_discarding_arguments(self, task: Task) -> dict[str, Any]:
        """Return `max_steps` and any other `Optimizer` arguments for early discarding in `task`."""

    def get_notes(self, task: Task) -> list[str]:
        """Return the sentences that the workflow adds to the plan of `task`."""

    def create_evaluator(self, frame: Any, task: Task, split: Any) -> Evaluator:
        """Return an evaluator that trains and scores configurations of `task` on `split` of `frame`."""

    def finalize_study(self, search: FinishedSearch) -> FinalizationResult:
        """Build the final model of `search`, and its report."""

    def estimate_finalization_seconds(self, task: Task, trials: Sequence[Trial]) -> float:
        """Estimate how long finalization would take if the search for `task` ended with `trials`."""

    def describe(self, task: Task, params: Params) -> str:
        """Return a readable description of the model that `params` configure for `task`."""


def load_workflow(name: str) -> Workflow:
    """Return the workflow that runs the catalog entry `name`.

    Raises:
        InputError: If the entry is unknown or its library is not installed.
    """
    implementation = WORKFLOWS.get_available_entry(name).load_implementation()
    if issubclass(implementation, ModelFamily):
        implementation = WORKFLOWS["auto"].load_implementation()
    return implementation()


def workflow_of(task: Task) -> Workflow:
    """Return the workflow of `task`. Downloaded `best.py` scripts import it by this name."""
    return load_workflow(task.workflow)
