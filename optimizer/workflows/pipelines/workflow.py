"""The pipeline workflow's implementation of the `Workflow` protocol."""

from collections.abc import Sequence
from typing import Any

from optimizer.catalog.learning import WORKFLOWS
from optimizer.evaluation import Evaluator
from optimizer.space import Params
from optimizer.trials import State, Trial
from optimizer.workflows.hyperparameters import HyperparameterSpecs
from optimizer.workflows.pipelines import portfolio
from optimizer.workflows.pipelines.config import (
    PipelineConfig,
    get_all_hyperparameters,
    list_installed_families,
    load_family,
)
from optimizer.workflows.pipelines.fidelity import estimate_refit_cost_ratio, get_fidelity_schedule
from optimizer.workflows.task import Setup, Task
from optimizer.workflows.workflow import FinalizationResult, FinishedSearch

FINALIZATION_SECONDS = 0.7  # to choose an ensemble, score it and save it
MAX_RESERVE_FRACTION = 0.45  # of a time budget
ENSEMBLE_RESERVE_FRACTION = 0.2


class PipelineWorkflow:
    """A search over preprocessing and the hyperparameters of one model family, or of all for "auto"."""

    def apply_defaults(self, setup: Setup, row_count: int) -> Setup:
        return setup

    def apply_resource_limits(self, task: Task) -> Task:
        return portfolio.apply_resource_limits(task)

    def get_hyperparameters(self, task: Task, *, include_untuned: bool = False) -> HyperparameterSpecs:
        if not include_untuned:
            hyperparameters = get_all_hyperparameters(task, task.families)
            return {name: spec for name, spec in hyperparameters.items() if spec.is_tuned}
        return get_all_hyperparameters(
            task, list_installed_families() if task.workflow == "auto" else task.families
        )

    def get_constraints(self, task: Task) -> list[dict[str, Any]]:
        return []

    def get_initial_configs(self, task: Task) -> list[Params]:
        configs = (
            portfolio.get_baseline_config(task),
            *portfolio.build_portfolio(task),
            *portfolio.load_learned_portfolio(task),
        )
        return [config.to_params() for config in configs]

    def get_discarding_arguments(self, task: Task) -> dict[str, Any]:
        last_step = get_fidelity_schedule(task)[1][-1]
        arguments: dict[str, Any] = {"max_steps": last_step if last_step > 1 else None}
        if task.fit_count > 1 and not task.trials and not task.objectives:
            # The default rule would screen every trial by its first fold. That overfits the fold,
            # and leaves the ensemble few complete trials.
            arguments["discarding"] = "median"
        return arguments

    def get_notes(self, task: Task) -> list[str]:
        notes = []
        if task.workflow == "auto":
            notes.append(f"Trial 0, the baseline, is untuned {WORKFLOWS[task.families[0]].label.lower()}.")
            excluded = [WORKFLOWS[name] for name in list_installed_families() if name not in task.families]
            notes += [
                f"{entry.label} is not searched: {error}"
                for entry in excluded
                if (error := entry.find_import_error())
            ]
            if unsuitable_labels := [entry.label for entry in excluded if not entry.find_import_error()]:
                notes.append(
                    f"Not searched, as unsuitable for this table and budget: {', '.join(unsuitable_labels)}."
                )
        elif task.weight and not load_family(task.workflow).supports_sample_weights:
            notes.append("This model cannot train on sample weights, so they affect only the scores.")
        return notes

    def create_evaluator(self, frame: Any, task: Task, split: Any) -> Evaluator:
        from optimizer.workflows.pipelines.evaluator import PipelineEvaluator

        return PipelineEvaluator(frame, task, split)

    def finalize_study(self, search: FinishedSearch) -> FinalizationResult:
        from optimizer.workflows.pipelines.finalization import PipelineFinalizer

        return PipelineFinalizer(search).finalize()

    def estimate_finalization_seconds(self, task: Task, trials: Sequence[Trial]) -> float:
        complete_trials = [trial for trial in trials if trial.state == State.COMPLETE]
        complete_trials.sort(key=lambda trial: task.sign * trial.values[0])
        family_best = {trial.params.get("model"): trial for trial in reversed(complete_trials)}
        required_trials = {
            trial.number: trial for trial in complete_trials if trial.number in (0, complete_trials[0].number)
        }
        ensemble_trials = {
            trial.number: trial for trial in (*complete_trials[:3], *family_best.values())
        } | required_trials

        def estimate_seconds(refitted_trials: dict[int, Trial]) -> float:
            trial_seconds = sum(trial.seconds or 0 for trial in refitted_trials.values())
            return FINALIZATION_SECONDS + estimate_refit_cost_ratio(task) / task.fit_count * trial_seconds

        if not task.seconds:
            return estimate_seconds(ensemble_trials)
        ensemble_seconds = min(estimate_seconds(ensemble_trials), ENSEMBLE_RESERVE_FRACTION * task.seconds)
        reserve_seconds = max(estimate_seconds(required_trials), ensemble_seconds)
        return min(reserve_seconds, MAX_RESERVE_FRACTION * task.seconds)

    def describe(self, task: Task, params: Params) -> str:
        from optimizer.workflows.pipelines.fitting import build_unfitted_pipeline

        config = portfolio.apply_time_budget(PipelineConfig.from_params(task, params))
        return build_unfitted_pipeline(config).__repr__(N_CHAR_MAX=10_000)
