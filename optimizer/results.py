"""Validation of reported results and intermediate values, and their application to trials."""

import math
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from optimizer.errors import InputError
from optimizer.history import History
from optimizer.space.parameters import to_python_scalar
from optimizer.trials import State, Trial

Score = float | Sequence[float] | np.ndarray | None
MAX_STEP = 10**15


def parse_number(value: Any, field: str) -> float:
    """Convert a number or a scalar tensor to a float, and None to NaN.

    Raises:
        InputError: For `field`, if `value` is a string or cannot be converted.
    """
    if value is None:
        return math.nan
    try:
        if not isinstance(value, str | bytes):
            return float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(field, f"{field} must be a number, not {value!r}.")


def parse_numbers(values: Any, field: str) -> tuple[float, ...]:
    """Apply `parse_number` to `values`, a scalar or a sequence. Errors are attributed to `field`."""
    is_sequence = isinstance(values, list | tuple) or getattr(values, "ndim", 0) > 0
    return tuple(parse_number(value, field) for value in (values if is_sequence else [values]))


def _parse_non_negative(value: float | None, field: str) -> float | None:
    if value is None:
        return None
    if not 0 <= (number := parse_number(value, field)) < math.inf:
        raise InputError(field, f"{field} must be finite and at least 0, not {value!r}.")
    return number


def describe_invalid_value(values: Iterable[Any], max_magnitude: float = sys.float_info.max) -> str:
    """Return why a result with these objective and constraint `values` is a failure, or "" if valid.

    A valid value is a number whose absolute value is at most `max_magnitude`.
    """
    for value in map(to_python_scalar, values):
        if value is None:
            return "The trial returned no score."
        if not isinstance(value, int | float) or isinstance(value, bool) or not abs(value) <= max_magnitude:
            return f"The trial's score was {value!r}, which is not a usable number."
    return ""


def check_value_count(values: Sequence[Any], objective_count: int) -> None:
    """Raise InputError unless `values` has `objective_count` elements."""
    if len(values) != objective_count:
        raise InputError("value", f"Expected {objective_count} value(s), but got {len(values)}.")


def _check_constraint_count(violations: tuple[float, ...], history: History) -> None:
    """Raise InputError if the count differs from earlier results, since an omitted one would count as met."""
    is_complete = history.has_state(State.COMPLETE)
    if not is_complete.any():
        return
    expected_count = len(history.trials[is_complete.argmax()].violations)
    if len(violations) != expected_count:
        raise InputError(
            "constraints",
            f"Earlier results have {expected_count} constraint(s), but this result has {len(violations)}. "
            "Pass the same constraints with every result.",
        )


def apply_result(
    trial: Trial,
    history: History,
    value: Score,
    constraints: Score,
    seconds: float | None,
    noise: float | None,
) -> Trial:
    """Return a copy of `trial` that is complete, or failed if a value is None or not finite.

    Args:
        trial: The trial that the result belongs to.
        history: The search's trials, which determine the number of objectives and constraints.
        value: The score, or one score per objective.
        constraints: The outcome constraint values, or None if there are none.
        seconds: The trial's duration, if known.
        noise: The standard error of the first score, if known.

    Raises:
        InputError: If an argument is not a number, is out of range or has the wrong length.
    """
    values = parse_numbers(value, "value")
    if len(values) != 1 or math.isfinite(values[0]):  # one NaN reports a failure for any objective count
        check_value_count(values, len(history.signs))
    violations = () if constraints is None else parse_numbers(constraints, "constraints")
    trial = replace(
        trial, seconds=_parse_non_negative(seconds, "seconds"), noise=_parse_non_negative(noise, "noise")
    )
    if not describe_invalid_value(values + violations):
        _check_constraint_count(violations, history)
        return replace(trial, state=State.COMPLETE, values=values, violations=violations)
    return replace(trial, state=State.FAILED, values=(), violations=())


def apply_report(trial: Trial, step: int, value: float | None) -> Trial:
    """Return a copy of `trial` with the intermediate `value` at `step`, which may repeat the last step.

    Raises:
        InputError: If `step` is invalid or lower than the last step, or `value` is not a number.
    """
    if not isinstance(step, Integral) or isinstance(step, bool) or not 0 <= step <= MAX_STEP:
        raise InputError("step", f"step must be an integer from 0 to 10^15, not {step!r}.")
    curve = trial.curve
    if curve and step < curve[-1][0]:
        raise InputError("step", f"Steps must increase, but step {step} comes after step {curve[-1][0]}.")
    return replace(trial, curve=merge_reports(curve, [(int(step), parse_number(value, "value"))]))


def merge_reports(
    curve: Sequence[tuple[int, float]], reports: Sequence[tuple[int, float]]
) -> tuple[tuple[int, float], ...]:
    """Return `curve` with the (step, value) `reports`, sorted by step. A step keeps its latest value."""
    if len(reports) == 1 and curve:  # the usual case needs no sorting
        step, last_step = reports[0][0], curve[-1][0]
        if step >= last_step:
            return (*(curve[:-1] if step == last_step else curve), reports[0])
    return tuple(sorted((dict(curve) | dict(reports)).items()))


def mark_discarded(trial: Trial, seconds: float | None) -> Trial:
    """Return a discarded copy of `trial` that ran for `seconds`.

    Its value is its last intermediate value, if that is finite.
    """
    last_value = trial.curve[-1][1]
    return replace(
        trial,
        state=State.DISCARDED,
        values=(last_value,) if math.isfinite(last_value) else (),
        seconds=seconds,
    )
