"""The mapping between search spaces. Parameters are matched by name, and values in real units."""

from collections.abc import Hashable, Sequence
from typing import Any, cast

import numpy as np

from optimizer.space import Choice, Float, Ordinal, Parameter, Params, Space
from optimizer.space.parameters import get_choice_key, index_choices, is_number, to_python_scalar

GOOD_MATCH = 0.5  # the minimum result of `match` at which a past study is proposed
OUT_OF_RANGE_MARGIN = 0.5  # as a fraction of a range; trials up to this far beyond a bound are still used


def match(space: Space, other: Space) -> float:
    """Rate how well the space of a past study covers a new space, without fitting a model.

    Hyperparameters are matched by name, and their ranges and choices are compared in real units.

    Args:
        space: The space of the new study.
        other: The space of the past study. Hyperparameters that only it has lower the result.

    Returns:
        A number from 0, for no overlap, to 1, for full coverage. A past study is worth using from
        `GOOD_MATCH`, which is 0.5.
    """
    other_parameters = dict(zip(other.names, other.parameters, strict=True))
    coverage = sum(
        _compute_coverage(parameter, other_parameters[parameter.name])
        for parameter in space.parameters
        if parameter.name in other_parameters
    )
    return coverage / (len(space) + len(other_parameters.keys() - set(space.names)) / 2)


def _compute_coverage(parameter: Parameter, other: Parameter) -> float:
    """Return how well `other` covers `parameter`. Any overlap gives at least 0.5, as it is already useful."""
    values = (other.low, other.high) if isinstance(other, Float) else cast(Choice, other).choices
    units = normalize_values(parameter, values)
    units = units[~np.isnan(units)]
    if isinstance(parameter, Choice) and isinstance(other, Choice):
        overlap = len(np.unique(units[(units > 0) & (units < 1)])) / parameter.cardinality
    elif len(units) and units.min() <= 1 and units.max() >= 0:
        overlap = np.ptp(units.clip(0, 1)) + 1 / (parameter.cardinality or 1e9)
    else:
        overlap = 0.0
    return float(min(1.0, 0.5 + overlap / 2)) if overlap else 0.0


def normalize_values(parameter: Parameter, values: Sequence[Any]) -> np.ndarray:
    """Map `values` to the unit scale of `parameter`: outside [0, 1] beyond its bounds, and NaN if invalid."""
    values = [to_python_scalar(value) for value in values]
    numbers = np.array([value if is_number(value) else np.nan for value in values], dtype=float)
    if isinstance(parameter, Float):
        with np.errstate(all="ignore"):
            return parameter.normalize(np.maximum(numbers, 0) if parameter.log else numbers)
    assert isinstance(parameter, Choice)
    index_by_key = index_choices(parameter.choices)
    keys = [get_choice_key(value) if isinstance(value, Hashable) else None for value in values]
    choice_indices = np.array([index_by_key.get(key, np.nan) for key in keys], dtype=float)
    if isinstance(parameter, Ordinal) and all(map(is_number, parameter.choices)):
        order = np.argsort(choices := np.array(parameter.choices, dtype=float))
        choice_indices = np.interp(numbers, choices[order], order, left=np.nan, right=np.nan)
    return parameter.normalize(choice_indices)


def map_configurations(
    space: Space, configurations: Sequence[Params]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Encode configurations from another space. A parameter that one lacks takes its default.

    Returns:
        The points, a mask of the configurations that are usable in `space`, and a mask of the parameters
        for which any configuration has a usable value.
    """
    points = np.empty((len(configurations), len(space)))
    is_present = np.empty(points.shape, dtype=bool)
    for column, parameter in enumerate(space.parameters):
        is_present[:, column] = [parameter.name in params for params in configurations]
        points[:, column] = normalize_values(
            parameter, [params.get(parameter.name, ...) for params in configurations]
        )
    is_in_range = np.abs(points - 0.5) <= 0.5 + OUT_OF_RANGE_MARGIN
    has_parameter = np.count_nonzero(is_in_range, axis=0) > 0
    projected_points = space.project_points(np.where(is_in_range, points, space.encode([space.defaults])))
    is_active = ~np.isnan(projected_points)
    is_usable = ~(is_present & is_active & ~is_in_range & has_parameter).any(axis=1)
    return np.where(is_in_range & is_active, points, projected_points), is_usable, has_parameter
