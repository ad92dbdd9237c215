"""The terms of a functional ANOVA: main effects and pairwise interactions, each with a small basis.

Every basis function has zero mean over its parameter's range, and is zero where the parameter is inactive.
The difference between two branches is therefore attributed to the parent alone. A conditional parameter
gets only the variance within its branch, weighted by the branch's fraction of the space.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from optimizer.space import Categorical, Parameter, Space

BIN_COUNT = 128  # per range; a range with fewer values has one bin per value
BASIS_FUNCTION_COUNT = 10  # per range, in order of increasing frequency
LENGTHSCALE = 0.6
INTERACTION_BASIS_FUNCTION_COUNT = 4
MAX_CHOICES = 24  # the rarest choices beyond these share one effect
MAX_INTERACTION_BASIS_SIZE = 48
MIN_ACTIVE_TRIALS = 3


BasisFunctions = Callable[[np.ndarray], np.ndarray]  # maps points to shape (points, basis functions)


@dataclass(frozen=True)
class AnovaTerm:
    """A main effect or an interaction, as a linear model on basis functions."""

    columns: tuple[int, ...]  # the indices of its parameters in the space
    evaluate_basis: BasisFunctions
    design_matrix: np.ndarray  # the basis at the trials' points, centered so that no intercept is needed


def _build_term(columns: tuple[int, ...], evaluate_basis: BasisFunctions, points: np.ndarray) -> AnovaTerm:
    design_matrix = evaluate_basis(points)
    return AnovaTerm(columns, evaluate_basis, design_matrix - design_matrix.mean(axis=0))


@cache
def _compute_matern_basis(bin_count: int) -> np.ndarray:
    """Return the leading eigenfunctions of a centered Matérn-3/2 kernel, scaled to unit total variance."""
    centers = (np.arange(bin_count) + 0.5) / bin_count
    distance = np.sqrt(3) * np.abs(centers[:, None] - centers) / LENGTHSCALE
    centring_matrix = np.eye(bin_count) - 1 / bin_count
    eigenvalues, eigenvectors = np.linalg.eigh(
        centring_matrix @ ((1 + distance) * np.exp(-distance)) @ centring_matrix
    )
    indices = np.argsort(-eigenvalues)[: min(BASIS_FUNCTION_COUNT, bin_count - 1)]
    return eigenvectors[:, indices] * np.sqrt(bin_count * eigenvalues[indices] / eigenvalues[indices].sum())


def _compute_indicator_basis(parameter: Categorical, observed_units: np.ndarray) -> np.ndarray:
    """Return centered indicator functions, with one row for each choice."""
    counts = np.bincount(parameter.unnormalize(observed_units).astype(int), minlength=parameter.cardinality)
    frequency_ranks = np.minimum(np.argsort(np.argsort(-counts, kind="stable")), MAX_CHOICES - 1)
    fractions = np.bincount(frequency_ranks) / parameter.cardinality
    return (np.eye(len(fractions)) - fractions)[frequency_ranks]


def build_main_effect(parameter: Parameter, column: int, points: np.ndarray) -> AnovaTerm | None:
    """Build the term of the parameter in `column`, or return None if `points` barely use or vary it."""
    observed_units = points[~np.isnan(points[:, column]), column]
    if len(observed_units) < MIN_ACTIVE_TRIALS or np.ptp(observed_units) == 0:
        return None
    if isinstance(parameter, Categorical):
        basis_table = _compute_indicator_basis(parameter, observed_units)
    else:
        is_log = getattr(parameter, "log", False)
        basis_table = _compute_matern_basis(
            BIN_COUNT if is_log else min(parameter.cardinality or BIN_COUNT, BIN_COUNT)
        )
    bin_count = len(basis_table)
    # The last row is for an inactive parameter.
    basis_table = np.vstack([basis_table, np.zeros(basis_table.shape[1])])

    def evaluate_basis(query_points: np.ndarray) -> np.ndarray:
        bins = np.minimum(query_points[:, column] * bin_count, bin_count - 1)
        return basis_table[np.where(np.isnan(bins), bin_count, bins).astype(int)]

    return _build_term((column,), evaluate_basis, points)


def build_interaction(
    space: Space, main_effects: tuple[AnovaTerm, AnovaTerm], points: np.ndarray, uniform_points: np.ndarray
) -> AnovaTerm | None:
    """Build the tensor-product term of two `main_effects` in `space`, centered over `uniform_points`.

    Return None if `points` cannot identify the interaction, or if its basis would be too large.
    """
    main_effects = main_effects if main_effects[0].columns < main_effects[1].columns else main_effects[::-1]
    columns = [term.columns[0] for term in main_effects]

    def are_both_active(query_points: np.ndarray) -> np.ndarray:
        return ~np.isnan(query_points[:, columns]).any(axis=1)

    reference_points = uniform_points[are_both_active(uniform_points)]
    if are_both_active(points).sum() < 2 * MIN_ACTIVE_TRIALS or not len(reference_points):
        return None
    if not np.ptp(reference_points[:, columns], axis=0).all():  # one value of a parent activates the other
        return None
    widths = [
        None if isinstance(space.parameters[column], Categorical) else INTERACTION_BASIS_FUNCTION_COUNT
        for column in columns
    ]
    means = [
        term.evaluate_basis(reference_points)[:, :width].mean(axis=0)
        for term, width in zip(main_effects, widths, strict=True)
    ]
    if len(means[0]) * len(means[1]) > MAX_INTERACTION_BASIS_SIZE:
        return None

    def evaluate_basis(query_points: np.ndarray) -> np.ndarray:
        left_basis, right_basis = (
            term.evaluate_basis(query_points)[:, : len(mean)] - mean
            for term, mean in zip(main_effects, means, strict=True)
        )
        return (left_basis[:, :, None] * right_basis[:, None]).reshape(
            len(query_points), -1
        ) * are_both_active(query_points)[:, None]

    return _build_term(tuple(columns), evaluate_basis, points)
