"""Grid search. A grid is itself a space, in which each numeric range is replaced by an ordinal parameter.

Its points are visited in the order of their first occurrence in a Sobol sequence, so a search that stops
early has still covered every parameter and branch evenly.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from optimizer.errors import SpaceExhausted
from optimizer.samplers.base import (
    MAX_ENUMERATED_POINTS,
    Suggestion,
    SuggestionRequest,
    select_untried_params,
)
from optimizer.samplers.sobol import (
    MAX_ARRAY_ELEMENTS,
    compute_log2_length,
    deduplicate_points,
    find_unvisited_indices,
    generate_sobol_points,
    hash_points,
)
from optimizer.space import Float, Space, Value
from optimizer.space.conditions import ForbiddenCombination
from optimizer.space.parsing import MAX_CHOICES

GridResolutions = tuple[int, ...]  # the number of values of each numeric range, in the order of the space


class GridSampler:
    """The `grid` method. Without a `resolution`, the grid fits the budget and is refined when exhausted."""

    def __init__(self, resolution: int | None = None) -> None:
        self.resolution = resolution

    def suggest(self, request: SuggestionRequest) -> Suggestion:
        space = request.space
        ranges = _get_range_parameters(space)
        if self.resolution:
            resolutions = (self.resolution,) * len(ranges)
        else:
            resolutions = _fit_resolutions_to_budget(space, request.budget)
        log2_length = compute_log2_length(request)
        while True:
            grid, points, point_hashes = _build_grid_sequence(space, resolutions, request.seed, log2_length)
            for point in points[find_unvisited_indices(request, point_hashes)]:
                if not request.history.count_runs(params := grid.decode(point)):
                    return Suggestion(params)
            if self.resolution:
                raise SpaceExhausted("Every configuration on the grid has been tried.")
            refined = tuple(
                min(2 * n - 1, _get_max_resolution(p)) for n, p in zip(resolutions, ranges, strict=True)
            )
            if refined == resolutions:
                return Suggestion(select_untried_params(request))
            resolutions = refined  # halving the spacing keeps the tried points on the grid


def _get_range_parameters(space: Space) -> list[Float]:
    return [parameter for parameter in space.parameters if isinstance(parameter, Float)]


def _get_max_resolution(parameter: Float) -> int:
    return min(parameter.cardinality or MAX_CHOICES, MAX_CHOICES // 2)


def _enumerate_grid(grid: Space, max_points: int) -> np.ndarray | None:
    """Return the points of `grid`, or None if too many. Constraints may prune it, so they relax the limit."""
    hard_limit = min(MAX_ENUMERATED_POINTS, MAX_ARRAY_ELEMENTS // len(grid))
    return grid.enumerate_points(min(hard_limit, 64 * max_points if grid.constraints else max_points))


@lru_cache(maxsize=2)
def _fit_resolutions_to_budget(space: Space, budget: int | None) -> GridResolutions:
    """Return the finest resolutions within `budget`, or three values per range if no grid fits."""
    range_count = len(_get_range_parameters(space))

    def get_resolutions(increment_count: int) -> GridResolutions:
        """Start with two values per range, and distribute `increment_count` more in round-robin order."""
        return tuple(
            2 + (increment_count + range_count - 1 - index) // range_count for index in range(range_count)
        )

    def exceeds_budget(increment_count: int) -> bool:
        points = _enumerate_grid(_build_grid(space, get_resolutions(increment_count)), budget or 0)
        return points is None or len(points) > (budget or 0)

    if not range_count or exceeds_budget(0):
        return (3,) * range_count
    upper_bound = 1
    while upper_bound < range_count * max(
        map(_get_max_resolution, _get_range_parameters(space))
    ) and not exceeds_budget(upper_bound):
        upper_bound *= 2
    first_too_large = bisect_right(range(upper_bound + 1), False, lo=upper_bound // 2, key=exceeds_budget)
    return get_resolutions(first_too_large - 1)


def _compute_grid_values(parameter: Float, resolution: int) -> list[Value]:
    """Return up to `resolution` values from bound to bound, evenly spaced on the parameter's scale."""
    if parameter.cardinality and parameter.cardinality <= min(resolution, _get_max_resolution(parameter)):
        return [parameter.decode_number(number) for number in parameter.enumerate_levels().tolist()]
    start, end = parameter.unit_bounds
    unit_values = np.linspace(start, end, min(resolution, _get_max_resolution(parameter)))
    inner_numbers = parameter.unnormalize(unit_values[1:-1]).tolist()
    if not parameter.step:  # remove rounding error, so that 0.3 and 0 are exact
        digits = 12 - int(np.log10(parameter.high - parameter.low))
        inner_numbers = [
            float(f"{number:.12g}") if parameter.log else round(number, digits) + 0.0
            for number in inner_numbers
        ]
    max_number = float(parameter.unnormalize(np.ones(1))[0]) if parameter.step else parameter.high
    return [parameter.decode_number(number) for number in (parameter.low, *inner_numbers, max_number)]


def _collect_clause_values(space: Space) -> Mapping[str, list[Value]]:
    """Return the values that clauses list and the midpoints of their ranges, so that no branch is missed."""
    values_by_name: dict[str, list[Value]] = defaultdict(list)
    forbidden_clauses = [
        constraint.clauses for constraint in space.constraints if isinstance(constraint, ForbiddenCombination)
    ]
    for clause in (clause for clauses in space.conditions + forbidden_clauses for clause in clauses):
        if isinstance(parameter := clause.parameter, Float):
            numbers = np.array(clause.allowed_numbers or [])
            if parameter.low < clause.low and clause.high < parameter.high:
                midpoint = np.array([(clause.low + clause.high) / 2])
                numbers = parameter.unnormalize(parameter.normalize(midpoint))
            values_by_name[parameter.name] += map(parameter.decode_number, numbers.tolist())
    return values_by_name


def _build_grid(space: Space, resolutions: GridResolutions) -> Space:
    spec, values_by_name = space.to_dict(), _collect_clause_values(space)
    for parameter, resolution in zip(_get_range_parameters(space), resolutions, strict=True):
        values: set[Any] = {*_compute_grid_values(parameter, resolution), *values_by_name[parameter.name]}
        when = spec[parameter.name].get("when")
        spec[parameter.name] = {"type": "ordinal", "choices": sorted(values), "when": when}
    return Space(spec, space.constraints_to_list())


@lru_cache(maxsize=16)
def _build_grid_sequence(
    space: Space, resolutions: GridResolutions, seed: int, log2_length: int
) -> tuple[Space, np.ndarray, np.ndarray]:
    """Return a grid, its points in visiting order, and the hashes of the equivalent points of `space`."""
    grid = _build_grid(space, resolutions)
    points = deduplicate_points(generate_sobol_points(grid, seed, log2_length))
    if len(points) < 2 ** (log2_length - 1):  # the history may soon contain all of these points
        extra_points = _enumerate_grid(grid, MAX_ENUMERATED_POINTS)
        if extra_points is None:
            extra_points = generate_sobol_points(grid, seed, log2_length + 4)
        else:
            extra_points = np.random.default_rng(seed).permutation(extra_points)
        points = deduplicate_points(np.vstack([points, extra_points]))[: 2**log2_length]
    numbers = grid.unnormalize(points)
    for column, parameter in enumerate(space.parameters):
        if isinstance(parameter, Float):
            numbers[:, column] = grid.parameters[column].to_numeric_values(numbers[:, column])
    return grid, points, hash_points(space.normalize(numbers))
