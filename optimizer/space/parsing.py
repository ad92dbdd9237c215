"""Parsing of a search space's JSON form. Errors are ValueErrors, to which `Space` adds the location."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from optimizer.space.conditions import ArithmeticConstraint, Clause, Constraint, ForbiddenCombination
from optimizer.space.parameters import (
    Categorical,
    Float,
    Integer,
    Ordinal,
    Parameter,
    get_choice_key,
    is_number,
    to_python_scalar,
)

MAX_PARAMETERS = 1_000
MAX_CHOICES = 10_000
MAX_CONSTRAINTS = 1_000
MAX_EXACT_INTEGER = 2**53  # larger integers are not exactly representable as floats

_RANGE_KEYS = {"type", "low", "high", "log", "step", "default", "when"}
_CHOICE_KEYS = {"type", "choices", "default", "when"}
ParameterLookup = Mapping[str, tuple[int, Parameter]]  # (column, parameter) by name


def parse_parameter(name: Any, spec: Any) -> Parameter:
    """Build the parameter `name` from its JSON `spec`, ignoring the keys `default` and `when`."""
    if not isinstance(name, str) or not name.strip() or not name.isprintable():
        raise ValueError("a hyperparameter's name must be printable and not blank")
    if not isinstance(spec, Mapping):
        raise ValueError('expected a mapping such as {"type": "float", "low": 0, "high": 1}')
    type_name = spec.get("type")
    if type_name in ("float", "int"):
        _check_keys(spec, _RANGE_KEYS)
        return _parse_range(name, spec, is_integer=type_name == "int")
    if type_name in ("categorical", "ordinal"):
        _check_keys(spec, _CHOICE_KEYS)
        return (Ordinal if type_name == "ordinal" else Categorical)(name, _parse_choices(spec.get("choices")))
    raise ValueError(f"the type must be float, int, ordinal or categorical, not {type_name!r}")


def _check_keys(spec: Mapping[str, Any], allowed_keys: set[str]) -> None:
    if unknown_keys := [key for key in spec if key not in allowed_keys]:
        raise ValueError(f"{unknown_keys[0]!r} is not a valid key; use {', '.join(sorted(allowed_keys))}")


def _parse_number(spec: Mapping[str, Any], key: str, is_integer: bool = False) -> float:
    value = to_python_scalar(spec.get(key))
    if not is_number(value):
        raise ValueError(f"{key} must be a finite number, not {value!r}")
    if is_integer and (value != int(value) or abs(value) > MAX_EXACT_INTEGER):
        raise ValueError(f"{key} must be an integer of at most 2^53, not {value!r}")
    return int(value) if is_integer else float(value)


def _parse_range(name: str, spec: Mapping[str, Any], is_integer: bool) -> Parameter:
    low, high = _parse_number(spec, "low", is_integer), _parse_number(spec, "high", is_integer)
    log = spec.get("log", False)
    default_step = 1 if is_integer else None
    step = default_step if spec.get("step") is None else _parse_number(spec, "step", is_integer)
    if not isinstance(log, bool):
        raise ValueError(f"log must be true or false, not {log!r}")
    if low > high:
        raise ValueError(f"the range is empty, since low ({low:g}) is above high ({high:g})")
    if log and low <= 0:
        raise ValueError(f"a log scale cannot reach zero or below, but low is {low:g}")
    if step is not None and (step <= 0 or (high - low) / step > 2 * MAX_EXACT_INTEGER):
        raise ValueError(f"step must be positive and at least 2^-54 of the range, but is {step:g}")
    if low == high:  # a fixed value is a discrete range with one level
        step = 1 if is_integer else abs(low) or 1.0
    return (Integer if is_integer else Float)(name, low, high, log, step)


def _parse_choices(choices: Any) -> tuple[Any, ...]:
    if not isinstance(choices, list | tuple) or not choices:
        raise ValueError("choices must be a list with at least one value")
    if len(choices) > MAX_CHOICES:
        raise ValueError(f"it has {len(choices):,} choices, and the limit is {MAX_CHOICES:,}")
    choice_keys = set()
    for choice in map(to_python_scalar, choices):
        if not (choice is None or isinstance(choice, str | bool) or is_number(choice)):
            raise ValueError(f"a choice must be a string, finite number, true, false or null, not {choice!r}")
        if isinstance(choice, str) and "\0" in choice:
            raise ValueError("a choice cannot contain a NUL character")
        if get_choice_key(choice) in choice_keys:
            raise ValueError(f"the choice {choice!r} is listed twice")
        choice_keys.add(get_choice_key(choice))
    return tuple(map(to_python_scalar, choices))


def _get_parameter(name: Any, parameters_by_name: ParameterLookup) -> tuple[int, Parameter]:
    if name not in parameters_by_name:
        raise ValueError(f"there is no hyperparameter named {name!r}")
    return parameters_by_name[name]


def _parse_bounds(spec: Mapping[str, Any]) -> tuple[float, float]:
    if "min" not in spec and "max" not in spec:
        raise ValueError("expected min, max or both")
    low = _parse_number(spec, "min") if "min" in spec else -np.inf
    high = _parse_number(spec, "max") if "max" in spec else np.inf
    if low > high:
        raise ValueError(f"min ({low:g}) is above max ({high:g})")
    return low, high


def parse_clauses(spec: Any, parameters_by_name: ParameterLookup) -> tuple[Clause, ...]:
    """Build one clause for each entry of `spec`, a `when` or `forbid` mapping.

    Its keys are looked up in `parameters_by_name`.
    """
    if not isinstance(spec, Mapping):
        raise ValueError('expected a condition such as {"model": ["svm"]} or {"layers": {"min": 2}}')
    return tuple(
        _parse_clause(*_get_parameter(name, parameters_by_name), condition)
        for name, condition in spec.items()
    )


def _parse_clause(column: int, parameter: Parameter, condition: Any) -> Clause:
    try:
        if isinstance(condition, Mapping):
            _check_keys(condition, {"min", "max"})
            parameter.to_numeric_values(np.zeros(0))  # raises if the parameter is not numeric
            return Clause(column, parameter, None, *_parse_bounds(condition))
        if not isinstance(condition, list | tuple) or not condition:
            raise ValueError("expected a list of values, or min and max")
        numbers = tuple(parameter.encode_value(to_python_scalar(value)) for value in condition)
        return Clause(column, parameter, numbers)
    except ValueError as error:
        raise ValueError(f"in the condition on {parameter.name}, {error}") from None


def parse_constraint(spec: Any, parameters_by_name: ParameterLookup) -> Constraint:
    """Build a constraint on `parameters_by_name` from a `spec` with the key `forbid`, `sum` or `product`."""
    if isinstance(spec, Mapping) and spec.get("forbid"):
        _check_keys(spec, {"forbid"})
        return ForbiddenCombination(parse_clauses(spec["forbid"], parameters_by_name))
    for operation in ("sum", "product"):
        if isinstance(spec, Mapping) and isinstance(weights := spec.get(operation), Mapping) and weights:
            _check_keys(spec, {operation, "min", "max"})
            terms = tuple(
                (*_get_parameter(name, parameters_by_name), _parse_number(weights, name)) for name in weights
            )
            for _, parameter, _ in terms:
                parameter.to_numeric_values(np.zeros(0))  # raises if the parameter is not numeric
            return ArithmeticConstraint(terms, operation == "product", *_parse_bounds(spec))
    raise ValueError(
        'expected a form such as {"forbid": {"a": ["x"], "b": ["y"]}} or {"sum": {"a": 1, "b": -1}, "max": 0}'
    )
