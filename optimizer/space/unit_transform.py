"""The mapping between the unit interval and a parameter's numbers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

FloatOrArray = float | np.ndarray


class UnitTransform(NamedTuple):
    """A linear or logarithmic mapping for one parameter or, with array fields, for all columns of a space."""

    start: FloatOrArray  # the number that 0 maps to, or its logarithm on a log scale
    width: FloatOrArray
    log: FloatOrArray
    min_number: FloatOrArray
    max_number: FloatOrArray
    step: FloatOrArray  # zero for a continuous parameter

    @classmethod
    def stack(cls, transforms: Sequence["UnitTransform"]) -> "UnitTransform":
        """Combine per-parameter transforms into one that maps arrays of shape (rows, parameters)."""
        return cls(*np.array(transforms, dtype=float).T.copy())

    def unnormalize(self, unit_values: np.ndarray) -> np.ndarray:
        """Map unit values to numbers, rounded to the step and clipped to the bounds."""
        numbers = self.start + unit_values * self.width
        numbers = np.where(self.log, np.exp(numbers * self.log), numbers)
        step_counts = np.floor((numbers - self.min_number) / np.where(self.step, self.step, np.inf) + 0.5)
        numbers = np.where(self.step, self.min_number + step_counts * self.step, numbers)
        return np.minimum(np.maximum(numbers, self.min_number), self.max_number)

    def normalize(self, numbers: np.ndarray) -> np.ndarray:
        """Map numbers to unit values."""
        log_numbers = np.log(np.where(self.log, numbers, 1.0))
        return (np.where(self.log, log_numbers, numbers) - self.start) / self.width
