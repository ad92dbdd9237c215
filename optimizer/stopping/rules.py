"""Stop conditions that end a search before its budget is spent."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from optimizer.catalog.entries import validate_options
from optimizer.catalog.rules import STOP_OPTIONS
from optimizer.history import History
from optimizer.samplers.base import MAX_ENUMERATED_POINTS
from optimizer.selection.pareto import find_pareto_front
from optimizer.trials import State


class StopRules:
    """The stop conditions of one search. `settings` has the keys of `STOP_OPTIONS`."""

    def __init__(self, history: History, settings: Mapping[str, Any] | None) -> None:
        options = validate_options("stop", STOP_OPTIONS, {} if settings is None else settings)
        self.history = history
        self.target, self.patience = options["target"], options["patience"]
        self.stops_at_noise_level = options["noise"]
        self.is_enabled = self.target is not None or bool(self.patience or self.stops_at_noise_level)

    def get_stop_reason(self) -> str | None:
        """Return the reason if a condition holds, or None. Reruns are ignored, so they cannot undo a stop."""
        if not self.is_enabled:
            return None
        if self.is_target_reached():
            return f"The target of {self.target:g} is reached."
        if self.patience and self._count_trials_since_improvement() >= self.patience:
            return f"The last {self.patience:,} trials brought no improvement."
        if self.stops_at_noise_level:
            from optimizer.stopping.regret import is_regret_below_noise  # SciPy is slow to import

            if self.history.get_or_compute(is_regret_below_noise):
                return "The possible remaining improvement is less than the noise in the best score."
        return None

    def is_target_reached(self) -> bool:
        """Return whether a `target` is set and the incumbent's score is at least as good."""
        history = self.history
        if self.target is None or (incumbent_row := history.get_incumbent_row()) is None:
            return False
        return bool(history.costs[incumbent_row, 0] <= history.signs[0] * self.target)

    def _count_trials_since_improvement(self) -> int:
        """Count the finished trials since the last one that added a point to the Pareto front."""
        history, rows = self.history, self.history.get_first_result_rows()
        if not len(rows):
            return len(history.get_rows(State.COMPLETE, State.DISCARDED, State.FAILED))
        costs = history.costs[rows]
        front = find_pareto_front(costs)
        _, first_indices = np.unique(costs[front], axis=0, return_index=True)
        is_finished = (
            history.has_state(State.COMPLETE)
            | history.has_state(State.DISCARDED)
            | history.has_state(State.FAILED)
        )
        is_finished &= ~history.is_rerun
        return int(np.count_nonzero(is_finished[rows[front[first_indices]].max() + 1 :]))

    @cached_property
    def _all_points(self) -> np.ndarray | None:
        return self.history.space.enumerate_points(MAX_ENUMERATED_POINTS)

    @property
    def is_space_finite(self) -> bool:
        """Whether the space is discrete and small enough to enumerate."""
        return self._all_points is not None

    def is_space_exhausted(self) -> bool:
        """Return whether the space is finite and every configuration has been tried."""
        history = self.history
        if self._all_points is None or history.configuration_count < len(self._all_points):
            return False
        # The count is not sufficient, since it includes trials from earlier versions of the space.
        return all(history.count_runs(history.space.decode(point)) for point in self._all_points)
