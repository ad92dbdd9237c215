"""The four parameter types, and their mapping to the unit interval.

A parameter value has three forms: the *value* that users see, a *number* (the numeric value itself, or a
choice's index) and a *unit value* in [0, 1]. Each value of a discrete parameter covers one cell of the unit
interval, so uniform sampling reaches both bounds.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, TypeGuard

import numpy as np

from optimizer.space.unit_transform import UnitTransform

Value = int | float | str | bool | None


def is_number(value: Any) -> TypeGuard[float]:
    """Return whether `value` is an int or a float, but not a bool, with a magnitude below 1e300."""
    return isinstance(value, (float, int)) and type(value) is not bool and abs(value) < 1e300


def is_full_fraction(value: Any) -> bool:
    """Return whether `value` is the float 1.0, which can mean "all features" where the int 1 means "one"."""
    return isinstance(value, float) and value == 1


def get_choice_key(value: Any) -> tuple[Any, type | None]:
    """Return the key that identifies the choice `value`: 1, 1.0 and True all differ, but 2 equals 2.0."""
    return value, bool if isinstance(value, bool) else float if is_full_fraction(value) else None


def index_choices(choices: Iterable[Any]) -> dict[Any, int]:
    """Map the `get_choice_key` of each value that selects one of `choices` to that choice's index.

    1 selects the choice 1.0 unless 1 is a choice too, and vice versa.
    """
    indexes: dict[Any, int] = {}
    for index, choice in enumerate(choices):
        if is_number(choice) and choice == 1:
            indexes = {get_choice_key(1): index, get_choice_key(1.0): index} | indexes
        indexes[get_choice_key(choice)] = index
    return indexes


def to_python_scalar(value: Any) -> Any:
    """Convert a NumPy scalar to the equivalent Python scalar, and return any other value unchanged."""
    return value.item() if isinstance(value, np.generic) else value


@dataclass(frozen=True)
class Parameter(ABC):
    """One hyperparameter of a search space, without its condition or default."""

    name: str

    @property
    @abstractmethod
    def cardinality(self) -> int | None:
        """The number of distinct values, or None for a continuous parameter."""

    @property
    @abstractmethod
    def unit_transform(self) -> UnitTransform:
        """The mapping between unit values and numbers."""

    def unnormalize(self, unit_values: np.ndarray) -> np.ndarray:
        """Map unit values to numbers, rounded to the parameter's step and clipped to its bounds."""
        return self.unit_transform.unnormalize(unit_values)

    def normalize(self, numbers: np.ndarray) -> np.ndarray:
        """Map numbers to unit values."""
        return self.unit_transform.normalize(numbers)

    @property
    def unit_bounds(self) -> np.ndarray:
        """The unit values of the lowest and the highest value."""
        return self.normalize(self.unnormalize(np.array([0.0, 1.0])))

    @abstractmethod
    def encode_value(self, value: Any) -> float:
        """Return the number for `value`, or raise ValueError if `value` is not in the parameter's domain."""

    @abstractmethod
    def decode_number(self, number: float) -> Value:
        """Return the value for `number`, as a plain Python scalar."""

    @abstractmethod
    def enumerate_levels(self) -> np.ndarray:
        """Return the numbers of all values of a discrete parameter."""

    def to_numeric_values(self, numbers: np.ndarray) -> np.ndarray:
        """Convert numbers to values for comparisons and arithmetic, or raise ValueError if not numeric."""
        return numbers


@dataclass(frozen=True)
class Float(Parameter):
    """A real-valued parameter with inclusive bounds, an optional log scale and an optional step."""

    low: float
    high: float
    log: bool = False
    step: float | None = None

    @property
    def cardinality(self) -> int | None:
        return math.floor((self.high - self.low) / self.step + 1e-9) + 1 if self.step else None

    @cached_property
    def unit_transform(self) -> UnitTransform:
        step = self.step or 0.0
        max_number = self.low + (self.cardinality - 1) * step if self.cardinality else self.high
        start, end = self.low - step / 2, max_number + step / 2
        if self.log:
            start, end = math.log(max(start, self.low / 2)), math.log(end)
        return UnitTransform(start, end - start, self.log, self.low, max_number, step)

    def encode_value(self, value: Any) -> float:
        if not is_number(value):
            raise ValueError(f"{value!r} is not a number")
        if not self.low <= float(value) <= self.high:  # a database may return 1e23 as 10**23
            raise ValueError(f"{value!r} is outside the range {self.low:g} to {self.high:g}")
        if self.step and abs(math.remainder(value - self.low, self.step)) > 1e-6 * self.step:
            raise ValueError(f"{value!r} is not {self.low:g} plus a multiple of the step {self.step:g}")
        return value

    def decode_number(self, number: float) -> Value:
        if self.step:  # decimal arithmetic makes three steps of 0.1 exactly 0.3
            step_count = round((number - self.low) / self.step)
            number = float(Decimal(str(self.low)) + step_count * Decimal(str(self.step)))
        elif self.log:  # rounding restores a bound or default after the log and exp round trip
            number = float(f"{number:.13g}")
        return float(min(max(number, self.low), self.high))

    def enumerate_levels(self) -> np.ndarray:
        return self.low + np.arange(self.cardinality or 0) * (self.step or 0.0)


@dataclass(frozen=True)
class Integer(Float):
    """An integer parameter with inclusive bounds."""

    step: float | None = 1

    def decode_number(self, number: float) -> Value:
        return round(number)


@dataclass(frozen=True)
class Choice(Parameter):
    """A parameter that takes one of a list of values."""

    choices: tuple[Value, ...]

    @property
    def cardinality(self) -> int:
        return len(self.choices)

    @cached_property
    def unit_transform(self) -> UnitTransform:
        return UnitTransform(-0.5, self.cardinality, False, 0, self.cardinality - 1, 1)

    @cached_property
    def _indexes(self) -> dict[Any, int]:
        return index_choices(self.choices)

    def encode_value(self, value: Any) -> float:
        try:
            return self._indexes[get_choice_key(value)]
        except (KeyError, TypeError):  # TypeError: the value is unhashable
            raise ValueError(f"{value!r} is not one of its choices") from None

    def decode_number(self, number: float) -> Value:
        return self.choices[int(number)]

    def enumerate_levels(self) -> np.ndarray:
        return np.arange(self.cardinality, dtype=float)

    def to_numeric_values(self, numbers: np.ndarray) -> np.ndarray:
        if not all(is_number(choice) for choice in self.choices):
            raise ValueError(f"the choices of {self.name} are not all numbers")
        values = np.array([*self.choices, np.nan], dtype=float)
        return values[np.where(np.isnan(numbers), -1, numbers).astype(int)]


class Ordinal(Choice):
    """A parameter whose choices are ordered."""


class Categorical(Choice):
    """A parameter whose choices are unordered."""
