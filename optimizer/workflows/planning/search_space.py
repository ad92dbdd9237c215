"""Validation of a possibly edited search space against its workflow, and its initial configurations."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from optimizer.errors import InputError
from optimizer.space import Choice, Float, Params, Space, compute_configuration_key
from optimizer.workflows.task import Task
from optimizer.workflows.workflow import workflow_of

MAX_PORTFOLIO_FRACTION = 0.6  # of a budget in trials
MIN_INITIAL_CONFIGS = 5  # with fewer results, a search method has no surrogate to suggest from


def build_optimizer_arguments(task: Task, space: Space) -> dict[str, Any]:
    """Build the keyword arguments of an `Optimizer` that searches `space` for `task`.

    Returns:
        `first`, with the baseline and the portfolio projected onto `space`; the workflow's arguments for
        early discarding; and cost-aware `options` if the budget is in seconds.

    Raises:
        InputError: If the workflow cannot run a hyperparameter of `space`.
    """
    workflow = workflow_of(task)
    for message in find_invalid_parameters(task, space).values():
        raise InputError("space", message)
    baseline, *portfolio = workflow.get_initial_configs(task)
    if "model" not in space.names:  # every trial then uses the baseline's model family
        portfolio = [config for config in portfolio if config.get("model") == baseline.get("model")]
    configs = [_project_config(space, baseline, exact=True)]
    configs += [_project_config(space, config) for config in portfolio]
    unique_configs = list(
        {compute_configuration_key(config): config for config in configs if config}.values()
    )
    max_count = task.trials and max(MIN_INITIAL_CONFIGS, round(MAX_PORTFOLIO_FRACTION * task.trials))
    arguments = {"first": unique_configs[:max_count], **workflow.get_discarding_arguments(task)}
    if task.seconds:  # with a budget in trials, measured durations would make the study irreproducible
        arguments["options"] = {"cost_aware": True}
    return arguments


def find_invalid_parameters(task: Task, space: Space) -> dict[str, str]:
    """Return an error message, by name, for each hyperparameter of `space` that `task` cannot run."""
    specs = workflow_of(task).get_hyperparameters(task, include_untuned=True)
    messages = {}
    for parameter in space.parameters:
        if parameter.name not in specs:
            messages[parameter.name] = _format_unknown_parameter(parameter.name, task)
            continue
        try:
            specs[parameter.name].check_parameter(parameter)
        except InputError as error:
            messages[parameter.name] = error.message
    return messages


def check_params(task: Task, params: Params) -> None:
    """Raise `InputError` if the workflow of `task` cannot run the configuration `params`."""
    specs = workflow_of(task).get_hyperparameters(task, include_untuned=True)
    for name, value in params.items():
        if name not in specs:
            raise InputError("space", _format_unknown_parameter(name, task))
        specs[name].check_value(name, value)


def get_baseline_params(task: Task, space: Space) -> Params:
    """Return the baseline configuration of `task`, which is trial 0.

    If `space` excludes the baseline's values, the result is in the workflow's default space instead.
    """
    workflow = workflow_of(task)
    baseline = workflow.get_initial_configs(task)[0]
    hyperparameters = workflow.get_hyperparameters(task)
    default_space = Space({name: hyperparameter.spec for name, hyperparameter in hyperparameters.items()})
    return _project_config(space, baseline, exact=True) or _project_config(default_space, baseline) or {}


def _format_unknown_parameter(name: str, task: Task) -> str:
    known_names = ", ".join(workflow_of(task).get_hyperparameters(task))
    return f"The workflow {task.workflow} has no hyperparameter named {name!r}. It has {known_names}."


def _project_config(space: Space, config: Mapping[str, Any], exact: bool = False) -> Params | None:
    """Return `config` as a valid configuration of `space`, or None if there is none.

    Unless `exact` is set, each number is first moved to the nearest value that `space` allows.
    """
    nearest = dict(config)
    for parameter in space.parameters:
        if (value := config.get(parameter.name)) is None or exact:
            continue
        if isinstance(parameter, Float):
            normalized = parameter.normalize(np.clip([value], parameter.low, parameter.high))
            nearest[parameter.name] = parameter.decode_number(parameter.unnormalize(normalized)[0])
        elif isinstance(parameter, Choice) and not isinstance(value, str):
            nearest[parameter.name] = min(parameter.choices, key=lambda choice: abs(choice - value))
    active_params = space.decode(space.encode([nearest])[0])
    try:
        return space.check({name: nearest.get(name, value) for name, value in active_params.items()})
    except InputError:
        return None
