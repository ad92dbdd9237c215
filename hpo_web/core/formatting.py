"""Template filters that format numbers and durations. They are built into every template."""

import math
from typing import Any

from django import template

from optimizer import number_format

register = template.Library()


@register.filter
def format_number(value: Any, significant_digits: int = 4) -> str:
    """Format a float to `significant_digits`, a missing value as a dash, and anything else as text."""
    if value is None or value == "":
        return "–"
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, int | float):
        return str(value)
    if isinstance(value, int) and abs(value) < 1e12:
        return f"{value:,}"
    return number_format.format_number(value, significant_digits)


@register.filter
def format_parameter(value: Any) -> str:
    """Format a hyperparameter's value, for which None and the empty string are valid choices."""
    return "none" if value is None else '""' if value == "" else format_number(value)


@register.simple_tag
def get_precision(*values: Any) -> int:
    """Return the number of significant digits that distinguishes `values`, which are numbers or lists."""
    items = (item for value in values for item in (value if isinstance(value, list) else [value]))
    return number_format.count_distinguishing_digits(item for item in items if isinstance(item, int | float))


@register.filter
def format_duration(seconds: float | None) -> str:
    """Format `seconds` in suitable units, such as "250 ms" or "3 min 20 s", or None as a dash."""
    if not isinstance(seconds, int | float):
        return "–"
    if seconds < 1:
        return f"{math.ceil(seconds * 1000)} ms"
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, remaining_seconds = divmod(round(seconds), 60)
    return f"{minutes} min {remaining_seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"
