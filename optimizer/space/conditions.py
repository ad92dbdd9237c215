"""Conditions and constraints, evaluated on arrays of configurations.

Throughout, `numbers` has one row per configuration and one column per parameter. It holds a numeric
parameter's value or a choice's index, and NaN where the parameter is inactive.
"""

from dataclasses import dataclass

import numpy as np

from optimizer.space.parameters import Float, Parameter

RELATIVE_TOLERANCE = 1e-12  # rounding must not move a float outside an inclusive bound


def _get_tolerance(parameter: Parameter, numbers: np.ndarray) -> np.ndarray | float:
    """Return the rounding tolerance of `numbers`, which is always much smaller than the parameter's step."""
    if not isinstance(parameter, Float):
        return 0.0
    if parameter.step:
        return 1e-6 * parameter.step
    return RELATIVE_TOLERANCE * (numbers if parameter.log else max(abs(parameter.low), abs(parameter.high)))


def _is_in_range(values: np.ndarray, low: float, high: float, tolerance: np.ndarray | float) -> np.ndarray:
    return (values + tolerance >= low) & (values - tolerance <= high)


@dataclass(frozen=True)
class Clause:
    """A test that one parameter is active and either in `allowed_numbers` or between `low` and `high`."""

    column: int
    parameter: Parameter
    allowed_numbers: tuple[float, ...] | None = None
    low: float = -np.inf
    high: float = np.inf

    def is_satisfied(self, numbers: np.ndarray) -> np.ndarray:
        """Return a mask of the rows of `numbers` that pass the test."""
        column_numbers = numbers[:, self.column]
        tolerance = _get_tolerance(self.parameter, column_numbers)
        if self.allowed_numbers is None:
            values = self.parameter.to_numeric_values(column_numbers)
            return _is_in_range(values, self.low, self.high, tolerance)
        allowed = np.array(self.allowed_numbers)[:, None]
        return (np.abs(column_numbers - allowed) <= tolerance).any(axis=0)


def are_clauses_satisfied(clauses: tuple[Clause, ...], numbers: np.ndarray) -> np.ndarray:
    """Return a mask of the rows of `numbers` that satisfy all `clauses`."""
    return np.logical_and.reduce([clause.is_satisfied(numbers) for clause in clauses])


@dataclass(frozen=True)
class ForbiddenCombination:
    """A constraint that excludes the configurations that satisfy all of its clauses."""

    clauses: tuple[Clause, ...]

    def is_satisfied(self, numbers: np.ndarray) -> np.ndarray:
        """Return a mask of the rows of `numbers` that are not forbidden."""
        return ~are_clauses_satisfied(self.clauses, numbers)


@dataclass(frozen=True)
class ArithmeticConstraint:
    """Bounds on a weighted sum or a product of powers, which apply only if all terms are active."""

    terms: tuple[tuple[int, Parameter, float], ...]  # (column, parameter, coefficient or exponent)
    is_product: bool
    low: float
    high: float

    def is_satisfied(self, numbers: np.ndarray) -> np.ndarray:
        """Return a mask of the rows of `numbers` that are within the bounds or have an inactive term."""
        values = np.array(
            [parameter.to_numeric_values(numbers[:, column]) for column, parameter, _ in self.terms]
        ).T
        weights = np.array([weight for *_, weight in self.terms])
        with np.errstate(all="ignore"):
            totals = (values**weights).prod(axis=1) if self.is_product else values @ weights
            # The rounding error of a sum scales with its terms, which may cancel, and not with the result.
            magnitudes = np.abs(totals) if self.is_product else np.abs(values) @ np.abs(weights)
            tolerance = RELATIVE_TOLERANCE * magnitudes
            return np.isnan(values).any(axis=1) | _is_in_range(totals, self.low, self.high, tolerance)


Constraint = ForbiddenCombination | ArithmeticConstraint
