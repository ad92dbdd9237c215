"""Detection of ranges whose best values are at a bound, and conservative widening of them."""

import math
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, Literal

import numpy as np

from optimizer.analysis.anova import AnovaModel
from optimizer.analysis.findings import Findings
from optimizer.space import Float, Integer
from optimizer.space.parsing import MAX_EXACT_INTEGER

BoundSide = Literal["low", "high"]

BOUND_PROXIMITY = 0.1  # as a fraction of the range
INTERIOR_OFFSET = 0.25  # from a bound to the point that it is compared with, as a fraction of the range
MIN_SLOPE_PROBABILITY = 0.9
# In standard deviations of the costs. A search also moves parameters without effect to their bounds.
MIN_COST_DIFFERENCE = 0.1


def find_parameters_at_bound(findings: Findings, anova: AnovaModel) -> Iterator[tuple[Float, BoundSide]]:
    """Yield each parameter and bound that the recommended trial of `findings` is near.

    A bound is yielded only if `anova` predicts that the cost falls towards it.
    """
    point = findings.history.points[findings.recommended_row]
    for column, parameter in enumerate(findings.history.space.parameters):
        if not isinstance(parameter, Float) or parameter.cardinality == 1 or np.isnan(point[column]):
            continue
        bounds = parameter.unit_bounds
        offset = max(INTERIOR_OFFSET, 1 / (parameter.cardinality or math.inf))
        sides: tuple[tuple[BoundSide, float, int], ...] = (("low", bounds[0], 1), ("high", bounds[1], -1))
        for side, bound, inward_sign in sides:
            if abs(point[column] - bound) <= BOUND_PROXIMITY:
                units = np.array([bound, bound + inward_sign * offset]).clip(0, 1)
                bound_costs, interior_costs = anova.predict_along_parameter(point, column, units)
                if (
                    np.mean(interior_costs > bound_costs) >= MIN_SLOPE_PROBABILITY
                    and np.median(interior_costs - bound_costs) >= MIN_COST_DIFFERENCE
                ):
                    yield parameter, side


def widen_range(parameter: Float, spec: dict[str, Any], side: BoundSide) -> dict[str, Any] | None:
    """Return the `spec` of `parameter` with the bound on `side` moved out, or None at its natural limit.

    A linear range grows by half, and a logarithmic one by a factor of 2 to 10.
    """
    bound, outward_sign = getattr(parameter, side), 1 if side == "high" else -1
    if parameter.log:
        new_bound = bound * min(10.0, max(2.0, math.sqrt(parameter.high / parameter.low))) ** outward_sign
    else:
        new_bound = bound + outward_sign * (parameter.high - parameter.low) / 2
    limit = _get_natural_limit(parameter, side)
    if limit is not None and outward_sign * (new_bound - limit) >= 0:
        # A limit itself, such as a rate of zero or a dropout of one, is often not allowed either.
        new_bound = limit if isinstance(parameter, Integer) else (bound + limit) / 2
    if parameter.step:  # a multiple of the step, so that all existing trials remain in the space
        step_count = max(1, math.floor(outward_sign * (new_bound - bound) / parameter.step + 1e-9))
        new_bound = float(Decimal(str(bound)) + outward_sign * step_count * Decimal(str(parameter.step)))
    else:
        decimals = 2 - math.floor(math.log10(abs(new_bound - bound) or 1))
        new_bound = round(new_bound, decimals)
    overshoot = -1.0 if limit is None else outward_sign * (new_bound - limit)
    if new_bound == bound or overshoot > 0 or (overshoot == 0 and not isinstance(parameter, Integer)):
        return None
    if abs(new_bound) > MAX_EXACT_INTEGER:
        return None
    return spec | {side: round(new_bound) if isinstance(parameter, Integer) else new_bound}


def _get_natural_limit(parameter: Float, side: BoundSide) -> float | None:
    """Return the likely end of the valid values: ranges keep their sign, and fractions stay below 1."""
    is_integer = isinstance(parameter, Integer)
    if side == "low":
        if is_integer and parameter.low >= -1:  # many counts start at 2, and -1 means "no limit"
            return min(parameter.low, 2)
        return 0.0 if parameter.low >= 0 else None
    if parameter.high <= 0:
        return 0.0
    return 1.0 if not is_integer and parameter.low >= 0 and parameter.high <= 1 else None
