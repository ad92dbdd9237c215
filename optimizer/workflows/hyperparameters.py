"""The hyperparameters of a workflow: their default search ranges and their valid values."""

import math
from dataclasses import dataclass, replace
from typing import Any

from optimizer.errors import InputError
from optimizer.space import Choice, Float, Parameter, Value
from optimizer.space.parameters import is_number

PIECEWISE_BIN_COUNT = 8  # of a numeric feature in the piecewise scaling; it is not tuned


@dataclass(frozen=True)
class HyperparameterSpec:
    """The definition of one hyperparameter.

    Attributes:
        spec: Its entry in a JSON search space. The entry's default is the baseline's value.
        min_value: The smallest valid value, which may lie outside the default range.
        max_value: The largest valid value.
        is_tuned: Whether the default search space includes it.
    """

    spec: dict[str, Any]
    min_value: float = 0.0
    max_value: float = math.inf
    is_tuned: bool = True

    @property
    def default(self) -> Value:
        """The baseline's value."""
        return self.spec["default"]

    def with_condition(self, **conditions: Any) -> "HyperparameterSpec":
        """Return a copy that is active only when `conditions` also hold."""
        return replace(self, spec=self.spec | {"when": self.spec.get("when", {}) | conditions})

    def tune_if(self, condition: object) -> "HyperparameterSpec":
        """Return a copy that the default search space includes only if `condition` is true."""
        return replace(self, is_tuned=bool(condition))

    def clip_value(self, value: Any) -> Value:
        """Return the value in the default search space that is closest to `value`."""
        if not self.is_tuned:
            return self.default
        return value if "choices" in self.spec else min(max(value, self.spec["low"]), self.spec["high"])

    def check_parameter(self, parameter: Parameter) -> None:
        """Raise `InputError` if the user's `parameter` allows an invalid value."""
        values: tuple[Value, ...] = ()
        if isinstance(parameter, Choice):
            values = parameter.choices
        elif isinstance(parameter, Float):
            values = (parameter.low, parameter.high)
            if self.spec["type"] == "int" and not float(parameter.step or 0.5).is_integer():
                raise InputError("space", f"{parameter.name} takes integers, so its type must be int.")
        for value in values:
            self.check_value(parameter.name, value)

    def check_value(self, name: str, value: Value) -> None:
        """Raise `InputError` if `value` is not valid for the hyperparameter `name`."""
        is_integer = self.spec["type"] == "int"
        if "choices" in self.spec:
            if value in self.spec["choices"]:
                return
            expected = f"one of {', '.join(map(str, self.spec['choices']))}"
        elif (
            is_number(value)
            and self.min_value <= value <= self.max_value
            and (not is_integer or value == int(value))
        ):
            return
        else:
            expected = f"{'an integer' if is_integer else 'a number'} of at least {self.min_value:g}"
            expected += f" and at most {self.max_value:g}" if self.max_value < math.inf else ""
        raise InputError("space", f"{name} cannot be {value!r}. It must be {expected}.")


HyperparameterSpecs = dict[str, HyperparameterSpec]


def define_float(
    default: float, low: float, high: float, *, log: bool = True, min_value: float = 1e-12
) -> HyperparameterSpec:
    """Define a float with the value `default`, which is valid from `min_value`.

    It is searched from `low` to `high`, on a logarithmic scale if `log`.
    """
    return HyperparameterSpec(
        {"type": "float", "low": low, "high": high, "log": log, "default": default}, min_value
    )


def define_fraction(default: float, low: float, *, log: bool = False) -> HyperparameterSpec:
    """Define a float in (0, 1] with `default`, searched from `low` to 1, logarithmically if `log`."""
    return replace(define_float(default, low, 1.0, log=log, min_value=1e-6), max_value=1.0)


def define_integer(
    default: int, low: int, high: float, *, log: bool = True, min_value: int = 1, max_value: float = 1e6
) -> HyperparameterSpec:
    """Define an integer that is searched from `low` to `high`, extended to include `default`.

    The scale is logarithmic if `log`. Values from `min_value` to `max_value` are valid.
    """
    bounds = {"low": min(low, default), "high": max(int(high), default)}
    return HyperparameterSpec({"type": "int", **bounds, "log": log, "default": default}, min_value, max_value)


def define_categorical(*choices: Value) -> HyperparameterSpec:
    """Define a categorical hyperparameter whose default is the first of `choices`."""
    return HyperparameterSpec({"type": "categorical", "choices": list(choices), "default": choices[0]})
