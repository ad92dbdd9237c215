"""Confidence intervals, and their JSON and text forms."""

import math
from collections.abc import Sequence
from typing import NotRequired, TypedDict

import numpy as np

from optimizer.number_format import format_number, format_range, replace_non_finite


class Interval(TypedDict):
    """An estimate with its 90% confidence interval. The bounds are None if the uncertainty is unknown."""

    value: float
    low: float | None
    high: float | None
    no_interval_reason: NotRequired[str]  # why the test set allows no interval with 90% coverage


CONFIDENCE_LEVEL, Z_90 = 0.9, 1.645  # used for every interval in the product


def build_interval(value: float, margins: Sequence[float] | np.ndarray) -> Interval:
    """Build the interval from `margins[0]` below `value` to `margins[1]` above it, None if unbounded."""
    return {
        "value": float(value),
        "low": replace_non_finite(value - margins[0]),
        "high": replace_non_finite(value + margins[1]),
    }


def build_normal_interval(value: float, standard_error: float | None) -> Interval:
    """Build a normal interval around `value`, which has no bounds if `standard_error` is None."""
    margin = math.nan if standard_error is None else Z_90 * standard_error
    return build_interval(value, (margin, margin))


def build_bootstrap_interval(value: float, deviations: np.ndarray) -> Interval:
    """Build a percentile bootstrap interval from the resampled `deviations` from `value`.

    It is asymmetric if the deviations are, for example near a loss of zero, and it always contains `value`.
    """
    low, high = value + np.quantile(deviations, [0.05, 0.95])
    return {"value": float(value), "low": float(min(low, value)), "high": float(max(high, value))}


def to_json_list(values: np.ndarray) -> list[float | None]:
    """Convert the one-dimensional `values` to a list, with None for each non-finite value."""
    return [replace_non_finite(value) for value in values.tolist()]


def format_interval(low: float, high: float, value: float) -> str:
    """Format `low` and `high` as "90% interval 0.1 to 0.3", with enough digits to differ from `value`."""
    return f"{CONFIDENCE_LEVEL:.0%} interval {format_range(low, high, value)}"


def format_estimate(estimate: Interval) -> str:
    """Format an estimate, followed by its interval in parentheses if it has one."""
    value, low, high = format_number(estimate["value"], 3), estimate["low"], estimate["high"]
    if low is None or high is None:
        return value
    return f"{value} ({format_interval(low, high, estimate['value'])})"
