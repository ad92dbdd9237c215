"""The choice of model families, row limit and initial configurations for a table and a budget.

All times come from the families' cost models and none is measured, so that plans are reproducible.
"""

import json
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

from optimizer.catalog.learning import WORKFLOWS
from optimizer.workflows.families.base import Settings
from optimizer.workflows.pipelines.config import (
    PipelineConfig,
    get_pipeline_hyperparameters,
    list_installed_families,
    require_libraries,
)
from optimizer.workflows.task import Task

TRIALS_IN_BUDGET = 14  # a time budget allows this many portfolio trials
DEFAULT_TRIAL_SECONDS = 2.5
MAX_OVERRUN_FACTOR = 2.5  # under a time budget, a fit's estimate may reach this many fit budgets
MAX_BOOSTING_BASELINE_CLASSES = 10
MIN_ROW_LIMIT = 5_000
LEARNED_PORTFOLIO_PATH = Path(__file__).with_name("portfolios.json")  # written by benchmarks/portfolios.py


def compute_fit_budget(task: Task) -> float:
    """Return the seconds that one fit of a portfolio configuration may take in `task`."""
    if task.seconds:
        return task.seconds / TRIALS_IN_BUDGET / task.fit_count
    return max(
        DEFAULT_TRIAL_SECONDS / task.fit_count,
        2 * get_baseline_config(task).estimate_fit_seconds(task.trial_row_count),
    )


def get_baseline_config(task: Task) -> PipelineConfig:
    """Return the configuration of trial 0: the defaults of the first family of `task`."""
    return PipelineConfig.from_defaults(task, task.families[0])


def apply_time_budget(config: PipelineConfig) -> PipelineConfig:
    """Return `config` with its iterations limited to fit the time budget. The baseline is unchanged."""
    if not config.task.seconds or config.has_same_settings(get_baseline_config(config.task)):
        return config
    return config.limit_iterations(MAX_OVERRUN_FACTOR * compute_fit_budget(config.task))


def apply_resource_limits(task: Task) -> Task:
    """Return `task` with its families, and with a `row_limit` if the table is too large for the baseline."""
    if task.workflow != "auto":
        require_libraries([task.workflow])
        return _apply_row_limit(replace(task, families=(task.workflow,)))
    # Boosting grows one tree per class, which makes it too slow a baseline for many classes.
    baseline = "random_forest" if task.output_count > MAX_BOOSTING_BASELINE_CLASSES else "gradient_boosting"
    task = _apply_row_limit(replace(task, families=(baseline,)))
    suitable = [
        name for name in list_installed_families() if name != baseline and _is_family_suitable(task, name)
    ]
    importable = [name for name in suitable if not WORKFLOWS[name].find_import_error()]
    return replace(task, families=(baseline, *importable))


def _apply_row_limit(task: Task) -> Task:
    baseline = get_baseline_config(task)
    row_count = int(min(task.shape.training_rows, baseline.family.max_row_count))
    while (
        task.seconds
        and row_count > MIN_ROW_LIMIT
        and baseline.estimate_fit_seconds(row_count) > MAX_OVERRUN_FACTOR * compute_fit_budget(task)
    ):
        row_count = max(MIN_ROW_LIMIT, int(0.8 * row_count))
    return replace(task, row_limit=row_count if row_count < task.shape.training_rows else None)


def _is_family_suitable(task: Task, name: str) -> bool:
    family = PipelineConfig.from_defaults(task, name).family
    if task.shape.rows > family.max_row_count or (task.weight and not family.supports_sample_weights):
        return False
    return bool(_build_family_portfolio(task, name))


def _build_family_portfolio(
    task: Task, name: str, entries: list[Settings] | None = None
) -> list[PipelineConfig]:
    """Return `entries`, or the portfolio of the family `name`, with iterations limited to the fit budget.

    An entry that would be left with too few iterations, or that is too slow, is omitted.
    """
    defaults, budget_seconds = PipelineConfig.from_defaults(task, name), compute_fit_budget(task)
    configs: list[PipelineConfig] = []
    family, specs = defaults.family, get_pipeline_hyperparameters(task, defaults.family)
    for entry in entries or family.get_portfolio(task):
        changes: dict[str, Any] = {key: specs[key].clip_value(value) for key, value in entry.items()}
        # Boosting usually stops early, so its limit can be more generous.
        config = defaults.with_settings(changes).limit_iterations(
            budget_seconds * (MAX_OVERRUN_FACTOR if family.handles_raw_features else 1)
        )
        if iteration_key := family.iteration_parameter:
            # Later entries are worth their time only with at least a quarter of their iterations.
            min_iterations = max(
                specs[iteration_key].spec["low"], changes.get(iteration_key, 0) / 4 if configs else 0
            )
            is_affordable = config.settings[iteration_key] >= min_iterations
        else:
            is_affordable = (
                config.estimate_fit_seconds(task.trial_row_count) <= MAX_OVERRUN_FACTOR * budget_seconds
            )
        if is_affordable:
            configs.append(config.with_settings(family.compensate_for_fewer_iterations(config.settings)))
    return configs


def build_portfolio(task: Task) -> list[PipelineConfig]:
    """Return the first portfolio entry of each family of `task` in catalog order, then the second, etc."""
    names = [name for name in list_installed_families() if name in task.families]
    if "lightgbm" in names:  # it fits models similar to those of the other two, faster
        names = [name for name in names if name not in ("gradient_boosting", "xgboost")]
    rounds = zip_longest(*(_build_family_portfolio(task, name) for name in names))
    return [config for configs in rounds for config in configs if config]


def load_learned_portfolio(task: Task) -> list[PipelineConfig]:
    """Return the configurations for `task` that most improved on the built-in portfolio on other tables."""
    if task.workflow == "auto" and task.seconds:  # the built-in portfolio already takes much of the budget
        return []
    entries = json.loads(LEARNED_PORTFOLIO_PATH.read_text()).get(task.workflow, [])
    usable_entries = [(name, settings) for name, settings in entries if name in task.families]
    return [
        config
        for name, settings in usable_entries
        for config in _build_family_portfolio(task, name, [settings])
    ]
