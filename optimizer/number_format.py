"""Number formatting for pages, messages and JSON."""

import math
from collections.abc import Iterable

MAX_SIGNIFICANT_DIGITS = 10  # beyond this, a difference is rounding error
MAX_SCORE_MAGNITUDE = 1e150  # its square, which a variance needs, is still a finite float
PERFECT_SCORES = (1, 100)


def format_number(value: float, digits: int = 4) -> str:
    """Format `value` with `digits` significant digits, or more if it would round to a perfect score."""
    for precision in range(digits, max(digits, MAX_SIGNIFICANT_DIGITS) + 1):
        rounded = float(f"{value:.{precision}g}")
        if abs(rounded) not in PERFECT_SCORES or rounded == value:
            break
    return (
        f"{value:,.0f}" if 10 ** (precision - 1) <= abs(rounded) < 1e12 else f"{value + 0.0:,.{precision}g}"
    )


def count_distinguishing_digits(values: Iterable[float | None], min_digits: int = 4) -> int:
    """Return the fewest significant digits, from `min_digits`, that format distinct `values` differently."""
    finite_values = {value for value in values if value is not None and math.isfinite(value)}
    distinct_count = len({f"{value:.{MAX_SIGNIFICANT_DIGITS}g}" for value in finite_values})
    for digits in range(min_digits, MAX_SIGNIFICANT_DIGITS):
        if len({format_number(value, digits) for value in finite_values}) >= distinct_count:
            return digits
    return MAX_SIGNIFICANT_DIGITS


def format_range(low: float, high: float, estimate: float) -> str:
    """Format "low to high" with enough digits to distinguish `low`, `high` and `estimate`."""
    digits = count_distinguishing_digits([low, high, estimate], 3)
    return f"{format_number(low, digits)} to {format_number(high, digits)}"


def format_count(count: int, noun: str) -> str:
    """Format `count` with the singular or regular plural of `noun`, as in "1,200 trials"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def replace_non_finite(value: float) -> float | None:
    """Return `value` as a float, or None if it is NaN or infinite, which JSON cannot represent."""
    return float(value) if math.isfinite(value) else None
