"""Initial designs: the trials that are chosen before there are enough results to fit a model."""

import numpy as np

from optimizer.bayesian.surrogates.encoding import get_point_encoder
from optimizer.samplers.base import SuggestionRequest, select_untried_params
from optimizer.space import Params

CENTRAL_RANGE_FRACTION = 0.7  # values near the bounds are seldom good, and often slow or unstable


def suggest_initial_params(request: SuggestionRequest, design: str, design_size: int) -> Params:
    """Return the next configuration of an initial design, or a random one after its end.

    Args:
        request: The sampler's input. All trials in its history count towards `design_size`.
        design: "centre", "sobol", "latin" or "random".
        design_size: The number of points in the design.
    """
    index, dimension_count = len(request.history), len(request.space)
    design_rng = np.random.default_rng(request.seed)
    if design == "random" or index >= design_size:
        return select_untried_params(request)
    if design == "sobol":
        from scipy.stats import qmc  # takes half a second to import

        point = qmc.Sobol(dimension_count, rng=design_rng).random_base2(index.bit_length())[index]
    elif design == "latin":
        point = _sample_latin_hypercube(design_rng, design_size, dimension_count)[index]
    else:
        point = _sample_central_point(request, design_rng, design_size, index)
    return select_untried_params(request, point[None])


def _sample_latin_hypercube(rng: np.random.Generator, design_size: int, dimension_count: int) -> np.ndarray:
    strata = rng.permuted(np.tile(np.arange(design_size), (dimension_count, 1)), axis=1).T
    return (strata + rng.random((design_size, dimension_count))) / design_size


def _sample_central_point(
    request: SuggestionRequest, rng: np.random.Generator, design_size: int, index: int
) -> np.ndarray:
    """Return the defaults first, then central Latin hypercube points with the least-tried categories."""
    encoder = get_point_encoder(request.space)
    if not index:
        return encoder.default_point
    point = _sample_latin_hypercube(rng, design_size - 1, len(request.space))[index - 1]
    point = 0.5 + CENTRAL_RANGE_FRACTION * (point - 0.5)
    # Start each branch at its defaults, since one random point could misrepresent it.
    if encoder.disjoint_branch_count:
        point = np.where(np.isnan(request.history.points).all(axis=0), encoder.default_point, point)
    for column, category_count in zip(encoder.categorical_columns, encoder.category_counts, strict=True):
        tried_values = request.history.points[:, column]
        tried_categories = (tried_values[~np.isnan(tried_values)] * category_count).astype(int)
        trial_counts = np.bincount(tried_categories, minlength=category_count)
        point[column] = (np.argmin(trial_counts + request.rng.random(category_count)) + 0.5) / category_count
    return point
