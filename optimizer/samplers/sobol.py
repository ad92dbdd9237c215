"""Quasi-random search with a scrambled Sobol sequence, which is more uniform than random sampling."""

from functools import lru_cache

import numpy as np
from scipy.stats import qmc

from optimizer.samplers.base import Suggestion, SuggestionRequest, select_untried_params
from optimizer.space import Space

MAX_ARRAY_ELEMENTS = 2**24  # the limit on points times parameters, which bounds memory use


class SobolSampler:
    """The `sobol` method."""

    def suggest(self, request: SuggestionRequest) -> Suggestion:
        points, point_hashes = _build_sequence(request.space, request.seed, compute_log2_length(request))
        unvisited_points = points[find_unvisited_indices(request, point_hashes)]
        return Suggestion(select_untried_params(request, unvisited_points))


@lru_cache(maxsize=2)
def _build_sequence(space: Space, seed: int, log2_length: int) -> tuple[np.ndarray, np.ndarray]:
    points = deduplicate_points(generate_sobol_points(space, seed, log2_length))
    return points, hash_points(points)


def compute_log2_length(request: SuggestionRequest) -> int:
    """Return log2 of a sequence length that exceeds the history of `request`.

    The length leaves a margin for duplicate and invalid points.
    """
    return max(10, len(request.history).bit_length() + 2)


def generate_sobol_points(space: Space, seed: int, log2_length: int) -> np.ndarray:
    """Return the valid ones of the first 2^`log2_length` Sobol points in `space`, scrambled by `seed`."""
    log2_length = min(log2_length, (MAX_ARRAY_ELEMENTS // len(space)).bit_length() - 1)
    points = qmc.Sobol(len(space), rng=np.random.default_rng(seed)).random_base2(log2_length)
    return space.project_points(points[space.satisfies_constraints(points)])


def hash_points(points: np.ndarray) -> np.ndarray:
    """Return one integer per row of the projected `points`, insensitive to the rounding of stored values."""
    quantized = np.rint(np.nan_to_num(points, nan=-1.0) * 2.0**32).astype(np.int64)
    return quantized @ np.random.default_rng(0).integers(2**62, size=points.shape[1])


def deduplicate_points(points: np.ndarray) -> np.ndarray:
    """Return the first occurrence of each distinct row of `points`, in the original order."""
    return points[np.sort(np.unique(hash_points(points), return_index=True)[1])]


def find_unvisited_indices(request: SuggestionRequest, point_hashes: np.ndarray) -> np.ndarray:
    """Return the first indices of `point_hashes` whose points are not in the history of `request`.

    Comparing points, instead of indexing by the trial count, skips nothing when results are added or the
    space changes.
    """
    point_hashes = point_hashes[: len(request.history) + 64]
    return np.flatnonzero(~np.isin(point_hashes, hash_points(request.history.points)))
