"""Tasks that validate and describe a search space and the settings of its search."""

from typing import Any

import numpy as np

from optimizer import InputError, Optimizer, Space, SpaceExhausted
from optimizer.space import Params
from optimizer.workflows.task import Task

PREVIEW_DRAW_COUNT = 2_000
PREVIEW_SAMPLE_COUNT = 6
MAX_HISTOGRAM_BINS = 16


def check_settings(space: Space, settings: dict[str, Any]) -> None:
    """Raise `InputError` if `Optimizer` rejects the keyword arguments `settings` for `space`."""
    Optimizer(space, **settings)


def adapt_to_space(
    task: dict[str, Any] | None, space: Space, settings: dict[str, Any]
) -> tuple[list[Params], Params | None]:
    """Adapt a study's initial configurations to a new space, and check that the space can be searched.

    Args:
        task: The fields of `Task`, or None if the study is not on a table.
        space: The new search space.
        settings: The keyword arguments of the study's `Optimizer`.

    Returns:
        The configurations to try first, and the baseline if the study is on a table.

    Raises:
        InputError: If the workflow or the settings do not support `space`, or no configuration is feasible.
    """
    baseline = None
    if task:
        from optimizer.workflows.planning import search_space

        initial_params = search_space.build_optimizer_arguments(Task.from_dict(task), space)["first"]
        baseline = search_space.get_baseline_params(Task.from_dict(task), space)
    else:
        initial_params = [
            params for params in settings.get("first", []) if _is_valid_configuration(space, params)
        ]
    try:
        Optimizer(space, **settings | {"first": initial_params}).propose()
    except SpaceExhausted:
        raise InputError(
            "constraints", "No configuration could be found that meets the constraints."
        ) from None
    return initial_params, baseline


def _is_valid_configuration(space: Space, params: Params) -> bool:
    try:
        space.check(params)
    except InputError:
        return False
    return True


def check_params(task: dict[str, Any], params: Params) -> None:
    """Raise `InputError` if the workflow of `task` cannot run the configuration `params`."""
    from optimizer.workflows.planning import search_space

    try:
        search_space.check_params(Task.from_dict(task), params)
    except InputError as error:
        raise InputError("params", error.message) from None


def find_unsupported_parameters(task: dict[str, Any] | None, space: Space) -> dict[str, str]:
    """Return the cause, by name, for each hyperparameter in `space` that the workflow of `task` rejects."""
    if not task:
        return {}
    from optimizer.workflows.planning import search_space

    return search_space.find_invalid_parameters(Task.from_dict(task), space)


def list_parameters(task: dict[str, Any]) -> dict[str, Any]:
    """Return (spec, whether it is tuned by default) for each hyperparameter of the workflow of `task`."""
    from optimizer.workflows.workflow import workflow_of

    parsed_task = Task.from_dict(task)
    hyperparameters = workflow_of(parsed_task).get_hyperparameters(parsed_task, include_untuned=True)
    return {
        name: (hyperparameter.spec, hyperparameter.is_tuned)
        for name, hyperparameter in hyperparameters.items()
    }


def preview_space(space: Space, seed: int) -> dict[str, Any]:
    """Summarize `PREVIEW_DRAW_COUNT` random draws from a space, for the space editor.

    Args:
        space: The space to sample.
        seed: The random seed.

    Returns:
        `samples`, a few configurations; `allowed`, the fraction of the draws that could be made under the
        constraints; and `spreads`, which gives each hyperparameter's `active` fraction and its histogram
        `bars`, scaled to a maximum of 1.
    """
    points = space.sample(np.random.default_rng(seed), PREVIEW_DRAW_COUNT)
    histograms = []
    for parameter, numbers in zip(space.parameters, space.unnormalize(points).T, strict=True):
        active_numbers = numbers[~np.isnan(numbers)]
        # The bins are linear in real units, so that a log scale appears as a skewed histogram.
        low, high = parameter.unit_transform.min_number, parameter.unit_transform.max_number
        bin_count = min(parameter.cardinality or MAX_HISTOGRAM_BINS, MAX_HISTOGRAM_BINS)
        counts, _ = np.histogram((active_numbers - low) / (high - low or 1), bin_count, (0, 1))
        bars = (counts / max(counts.max(), 1)).round(2).tolist()
        histograms.append({"active": len(active_numbers) / max(len(points), 1), "bars": bars})
    samples = [space.decode(point) for point in points[:PREVIEW_SAMPLE_COUNT]]
    return {"samples": samples, "spreads": histograms, "allowed": len(points) / PREVIEW_DRAW_COUNT}
