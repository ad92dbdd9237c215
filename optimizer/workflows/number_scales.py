"""The magnitude of a numeric feature, used to detect new rows in another unit, such as 0.12 for 12%."""

from dataclasses import dataclass

import numpy as np

MIN_SCALE_RATIO = 30  # of the median magnitudes; a percentage and its fraction differ by 100
MIN_OUTSIDE_FRACTION = 0.9
BINARY_CODINGS = ((0, 1), (1, 2), (-1, 1))


@dataclass(frozen=True)
class NumberScale:
    """The range of a feature in the training rows, and quantiles of its nonzero absolute values."""

    minimum: float
    maximum: float
    low_magnitude: float  # the 5% quantile
    median_magnitude: float
    high_magnitude: float  # the 95% quantile
    is_binary: bool  # whether its values are exactly those of one of `BINARY_CODINGS`

    def is_rescaled(self, numbers: np.ndarray) -> bool:
        """Return whether the nonzero `numbers` have another order of magnitude than the training rows."""
        magnitudes = np.abs(numbers)
        if not _is_mostly_outside(magnitudes, self.low_magnitude, self.high_magnitude):
            return False
        low, high = sorted([float(np.median(magnitudes)), self.median_magnitude])
        return high >= MIN_SCALE_RATIO * low

    def is_out_of_range(self, numbers: np.ndarray) -> bool:
        """Return whether nearly all `numbers` lie outside the range of the training rows."""
        return _is_mostly_outside(numbers, self.minimum, self.maximum)


def measure_scale(numbers: np.ndarray) -> NumberScale | None:
    """Return the scale of `numbers`, or None if all of them are zero or missing."""
    finite = numbers[np.isfinite(numbers)]
    if not len(magnitudes := np.sort(np.abs(finite[finite != 0]))):
        return None
    low, median, high = (float(magnitudes[int(level * len(magnitudes))]) for level in (0.05, 0.5, 0.95))
    bounds = float(finite.min()), float(finite.max())
    is_binary = bounds in BINARY_CODINGS and bool(np.isin(finite, bounds).all())
    return NumberScale(*bounds, low, median, high, is_binary)


def _is_mostly_outside(numbers: np.ndarray, low: float, high: float) -> bool:
    return len(numbers) > 0 and bool(np.mean((numbers < low) | (numbers > high)) >= MIN_OUTSIDE_FRACTION)
