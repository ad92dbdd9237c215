"""The sampler protocol, and the duplicate avoidance that all samplers share."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from optimizer.errors import SPACE_EXHAUSTED_MESSAGE, SpaceExhausted
from optimizer.history import History
from optimizer.space import Params, Space

MAX_ENUMERATED_POINTS = 200_000
DUPLICATE_TOLERANCE = 1e-12  # as a fraction of a parameter's range


@dataclass(frozen=True)
class SuggestionRequest:
    """The input of a sampler.

    Attributes:
        history: The trials so far.
        rng: A generator that is seeded from `seed` and the new trial's number.
        seed: The search's seed, for randomness that must be equal in all requests, such as Sobol scrambling.
        budget: The trial budget, if there is one.
    """

    history: History
    rng: np.random.Generator
    seed: int
    budget: int | None = None

    @property
    def space(self) -> Space:
        """The current search space."""
        return self.history.space


@dataclass(frozen=True)
class Suggestion:
    """A configuration to try, and optional JSON state that is stored as its `Trial.memo`."""

    params: Params
    memo: dict[str, Any] | None = None


class Sampler(Protocol):
    """A search method."""

    def suggest(self, request: SuggestionRequest) -> Suggestion:
        """Suggest an untried configuration that satisfies the space's constraints.

        Args:
            request: The history and the random generator, which fully determine the result.

        Returns:
            The configuration, and any state that later suggestions need.

        Raises:
            SpaceExhausted: If no such configuration can be found.
        """


def _is_near_duplicate(request: SuggestionRequest, point: np.ndarray, params: Params) -> bool:
    """Return whether `point` equals a tried point up to the rounding error of encoding and decoding."""
    space, tried_points = request.space, request.history.points
    continuous_columns = (
        column
        for column, parameter in enumerate(space.parameters)
        if not parameter.cardinality and parameter.name in params
    )
    if (column := next(continuous_columns, None)) is None:
        return False
    unit_value = min(max(point[column], 0), 1)
    tried_points = tried_points[np.abs(tried_points[:, column] - unit_value) < DUPLICATE_TOLERANCE]
    if not len(tried_points):
        return False
    projected_point = space.project_points(point[None])
    differences = np.nan_to_num(tried_points, nan=-1) - np.nan_to_num(projected_point, nan=-1)
    return bool((np.abs(differences) < DUPLICATE_TOLERANCE).all(axis=1).any())


def find_untried_params(request: SuggestionRequest, points: np.ndarray) -> Params | None:
    """Return the configuration of the first row of `points` that is valid and untried in `request`.

    Return None if there is no such row.
    """
    for point in points[request.space.satisfies_constraints(points)]:
        params = request.space.decode(point)
        if not request.history.count_runs(params) and not _is_near_duplicate(request, point, params):
            return params
    return None


def select_untried_params(request: SuggestionRequest, preferred_points: np.ndarray | None = None) -> Params:
    """Return the first valid and untried row of `preferred_points`, or else a random such configuration.

    `request` supplies the space, the history and the random generator.

    Raises:
        SpaceExhausted: If enumeration or rejection sampling finds no such configuration.
    """
    space, rng = request.space, request.rng
    if preferred_points is not None and (params := find_untried_params(request, preferred_points)):
        return params
    for count in (1, 16, 256):
        if params := find_untried_params(request, rng.random((count, len(space)))):
            return params
    if (all_points := space.enumerate_points(MAX_ENUMERATED_POINTS)) is not None:
        if params := find_untried_params(request, rng.permutation(all_points)):
            return params
        raise SpaceExhausted(SPACE_EXHAUSTED_MESSAGE)
    for _ in range(100):
        if params := find_untried_params(request, rng.random((2_000, len(space)))):
            return params
    raise SpaceExhausted("None of 200,000 random configurations was untried and satisfied the constraints.")
