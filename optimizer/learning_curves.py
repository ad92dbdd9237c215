"""Learning curves in one table, so that one array operation compares a trial with all others.

Steps are grouped into bins: one per step at first, and then geometrically wider ones. A bin holds the cost
of the trial's first intermediate value in it. Bins between two intermediate values are interpolated, so
trials that report at different steps are comparable. Bins outside a trial's reported steps are NaN.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from optimizer.trials import Trial

LINEAR_BIN_COUNT = 8
BIN_GROWTH_FACTOR = 1.125


def get_step_bin(step: int) -> int:
    """Return the index of the bin that contains `step`."""
    if step <= LINEAR_BIN_COUNT:
        return step
    return LINEAR_BIN_COUNT + int(math.log(step / LINEAR_BIN_COUNT, BIN_GROWTH_FACTOR) + 1e-9)


def get_first_step(step_bin: int) -> int:
    """Return the approximate first step of the bin `step_bin`."""
    if step_bin <= LINEAR_BIN_COUNT:
        return step_bin
    return math.ceil(LINEAR_BIN_COUNT * BIN_GROWTH_FACTOR ** (step_bin - LINEAR_BIN_COUNT))


class LearningCurveTable:
    """A lazily updated table of the binned learning curves of `trials`, multiplied by `sign`."""

    def __init__(self, trials: Sequence[Trial], sign: float) -> None:
        self._trials = trials
        self._sign = sign
        self._costs = np.empty((0, 0), order="F")
        self._last_bins = np.empty(0, dtype=int)
        self._stale_rows: set[int] = set()

    def invalidate_rows(self, rows: Iterable[int]) -> None:
        """Mark `rows` to be recomputed on the next read."""
        self._stale_rows.update(rows)

    def compute_binned_costs(self, trial: Trial) -> np.ndarray:
        """Return the cost of `trial` in each bin, up to its last finite intermediate value."""
        # Iterating in reverse leaves the first value of each bin.
        values_by_bin = {
            get_step_bin(step): value for step, value in reversed(trial.curve) if math.isfinite(value)
        }
        if not values_by_bin:
            return np.empty(0)
        bins, values = list(values_by_bin)[::-1], list(values_by_bin.values())[::-1]
        return self._sign * np.interp(np.arange(bins[-1] + 1), bins, values, left=np.nan)

    @property
    def costs(self) -> np.ndarray:
        """The costs, with shape (trials, bins)."""
        self._refresh()
        return self._costs[: len(self._trials)]

    @property
    def last_bins(self) -> np.ndarray:
        """The last filled bin of each row, or -1 if the row is empty."""
        self._refresh()
        return self._last_bins[: len(self._trials)]

    def get_bin_costs(self, step_bin: int) -> np.ndarray:
        """Return each trial's cost in the bin `step_bin`, or NaN if it has none."""
        costs = self.costs
        return costs[:, step_bin] if step_bin < costs.shape[1] else np.full(len(costs), np.nan)

    def _refresh(self) -> None:
        if not self._stale_rows:
            return
        costs_by_row = {row: self.compute_binned_costs(self._trials[row]) for row in self._stale_rows}
        self._stale_rows.clear()
        height, width = self._costs.shape
        bin_count = max(map(len, costs_by_row.values()))
        if len(self._trials) > height or bin_count > width:
            resized = np.full((2 * len(self._trials), max(width, bin_count)), np.nan, order="F")
            resized[:height, :width] = self._costs
            self._costs, self._last_bins = resized, np.resize(self._last_bins, len(resized))
        for row, costs in costs_by_row.items():
            self._costs[row, : len(costs)] = costs
            self._costs[row, len(costs) :] = np.nan
            self._last_bins[row] = len(costs) - 1
