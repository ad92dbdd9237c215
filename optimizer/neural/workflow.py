"""The neural workflow's implementation of the `Workflow` protocol."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from optimizer.evaluation import Evaluator
from optimizer.neural import sizing
from optimizer.neural.blueprint import build_blueprint
from optimizer.neural.space import build_portfolio, get_all_hyperparameters, resolve_settings
from optimizer.space import Params
from optimizer.trials import State, Trial
from optimizer.workflows.hyperparameters import HyperparameterSpecs
from optimizer.workflows.task import Setup, Task
from optimizer.workflows.workflow import FinalizationResult, FinishedSearch

FINALIZATION_SECONDS = 1.5  # to select the members, compute the diagnostics and save the model
MAX_RESERVE_FRACTION = 0.25  # of a time budget
MIN_HOLDOUT_ROWS = 500  # a smaller table is cross-validated


class NeuralWorkflow:
    """A search over network architectures and training settings."""

    def apply_defaults(self, setup: Setup, row_count: int) -> Setup:
        """Return `setup` with a holdout set or, if `row_count` is small, three folds, unless it has folds.

        The folds are few because each trains a network that the final model must hold.
        """
        if setup.validation in ("kfold", "repeated") or setup.folds or setup.repeats:
            return setup
        return replace(setup, folds=1 if row_count >= MIN_HOLDOUT_ROWS else 3, repeats=1)

    def apply_resource_limits(self, task: Task) -> Task:
        return sizing.apply_resource_limits(task)

    def get_hyperparameters(self, task: Task, *, include_untuned: bool = False) -> HyperparameterSpecs:
        hyperparameters = get_all_hyperparameters(task)
        return {name: spec for name, spec in hyperparameters.items() if include_untuned or spec.is_tuned}

    def get_constraints(self, task: Task) -> list[dict[str, Any]]:
        return []

    def get_initial_configs(self, task: Task) -> list[Params]:
        return [resolve_settings(task, changes) for changes in ({}, *build_portfolio(task))]

    def get_discarding_arguments(self, task: Task) -> dict[str, Any]:
        # Promoting a screened trial would train it again, and the ensemble needs complete trials.
        return {"max_steps": task.epochs, "discarding": "auto", "discarding_options": {"screening": False}}

    def get_notes(self, task: Task) -> list[str]:
        notes = [f"Each network trains for up to {task.epochs} epochs, and keeps its best epoch's weights."]
        if limit := task.limits.get("parameters"):
            notes.append(f"A network with over {limit:,.0f} parameters is narrowed to fit before it trains.")
        return notes

    def create_evaluator(self, frame: Any, task: Task, split: Any) -> Evaluator:
        from optimizer.neural.evaluator import NetworkEvaluator

        return NetworkEvaluator(frame, task, split)

    def finalize_study(self, search: FinishedSearch) -> FinalizationResult:
        from optimizer.neural.finalization import NetworkFinalizer

        return NetworkFinalizer(search).finalize()

    def estimate_finalization_seconds(self, task: Task, trials: Sequence[Trial]) -> float:
        complete_trials = [trial for trial in trials if trial.state == State.COMPLETE]
        best = min(complete_trials, key=lambda trial: task.sign * trial.values[0], default=None)
        replicate_seconds = sizing.get_replicate_count(task) * ((best and best.seconds) or 0)
        return min(
            FINALIZATION_SECONDS + replicate_seconds, MAX_RESERVE_FRACTION * (task.seconds or math.inf)
        )

    def describe(self, task: Task, params: Params) -> str:
        return str(build_blueprint(task, resolve_settings(task, params)))
