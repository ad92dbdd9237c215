"""The trials of a search, mirrored in arrays so that a suggestion does not have to re-encode them."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from optimizer.directions import get_direction_sign
from optimizer.learning_curves import LearningCurveTable
from optimizer.selection.eligibility import EligibleTrials, TrialColumns, select_eligible
from optimizer.space import Params, Space, compute_configuration_key
from optimizer.trials import State, Trial

_STATE_CODES = {state: code for code, state in enumerate(State)}
T = TypeVar("T")


class History:
    """The trials of a search. Row i of every array belongs to `trials[i]`.

    Attributes:
        space: The current search space.
        signs: For each objective, 1 if it is minimized and -1 if it is maximized. A cost is a score
            multiplied by its sign, so a lower cost is always better.
        trials: The trials in insertion order, which can differ from the order of their numbers.
        next_number: The number of the next new trial.
        learning_curves: The intermediate values of the trials, as costs.
    """

    def __init__(self, space: Space, directions: Sequence[str]) -> None:
        self.space = space
        self.signs = np.array([get_direction_sign(direction) for direction in directions], float)
        self.trials: list[Trial] = []
        self.next_number = 0
        self.learning_curves = LearningCurveTable(self.trials, float(self.signs[0]))
        self._rows_by_number: dict[int, int] = {}
        self._rows_by_key: dict[str, list[int]] = {}
        self._cache: dict[Any, Any] = {}
        self._repeated_keys: set[str] = set()
        self._points = np.empty((0, len(space)))
        self._costs = np.empty((0, len(directions)))
        self._states = np.empty(0, dtype=np.int8)
        self._is_feasible = np.empty(0, dtype=bool)
        self._first_run_rows = np.empty(0, dtype=int)  # the first row with the same configuration
        self._numbers = np.empty(0, dtype=int)

    def __len__(self) -> int:
        return len(self.trials)

    def upsert_trials(self, trials: Iterable[Trial]) -> None:
        """Add trials, or replace those with the same numbers."""
        previous_count, changed_rows = len(self), []
        for trial in trials:
            row = self._rows_by_number.setdefault(trial.number, len(self.trials))
            if row == len(self.trials):
                self.trials.append(trial)
                if trial.key in self._rows_by_key:
                    self._repeated_keys.add(trial.key)
                self._rows_by_key.setdefault(trial.key, []).append(row)
                self.next_number = max(self.next_number, trial.number + 1)
            if trial.state != State.RUNNING or self.trials[row].state != State.RUNNING:
                self._cache.clear()
            self.trials[row] = trial
            changed_rows.append(row)
        if len(self) > len(self._states):
            for name in ("_points", "_costs", "_states", "_is_feasible", "_first_run_rows", "_numbers"):
                array = getattr(self, name)
                setattr(self, name, np.resize(array, (2 * len(self), *array.shape[1:])))
        if len(self) > previous_count:
            new_params = [trial.params for trial in self.trials[previous_count:]]
            self._points[previous_count : len(self)] = self.space.encode(new_params)
        if changed_rows:
            self._copy_to_arrays(changed_rows)

    def _copy_to_arrays(self, changed_rows: list[int]) -> None:
        rows, objective_count = np.array(changed_rows), len(self.signs)
        trials = [self.trials[row] for row in changed_rows]
        # A discarded trial has one value, and a failed trial has none.
        scores = [trial.values or (np.nan,) for trial in trials]
        scores = [values if len(values) > 1 else values * objective_count for values in scores]
        self._costs[rows] = self.signs * scores
        self._states[rows] = [_STATE_CODES[trial.state] for trial in trials]
        self._is_feasible[rows] = [trial.is_feasible for trial in trials]
        self._numbers[rows] = [trial.number for trial in trials]
        self._first_run_rows[rows] = [self._rows_by_key[trial.key][0] for trial in trials]
        self.learning_curves.invalidate_rows(changed_rows)

    def get_or_compute(self, compute: Callable[["History"], T]) -> T:
        """Return `compute(self)`, cached until a finished trial is added or changed."""
        if compute not in self._cache:
            self._cache[compute] = compute(self)
        return self._cache[compute]

    def get_trial(self, number: int) -> Trial:
        """Return the trial with this `number`, or raise KeyError."""
        return self.trials[self._rows_by_number[number]]

    def find_memo(self, key: str, max_age: int | None = None) -> tuple[Any, int]:
        """Return the latest memo under `key` and its age in trials, from 1 to `max_age`; or (None, 0)."""
        for age, trial in enumerate(islice(reversed(self.trials), max_age), 1):
            if trial.memo and key in trial.memo:
                return trial.memo[key], age
        return None, 0

    def count_runs(self, params: Params) -> int:
        """Count the trials, in any state, whose configuration is `params`."""
        return len(self._rows_by_key.get(compute_configuration_key(params), ()))

    def get_runs(self, trial: Trial) -> list[Trial]:
        """Return all trials with the same configuration as `trial`, including `trial`."""
        return [self.trials[row] for row in self._rows_by_key[trial.key]]

    @property
    def configuration_count(self) -> int:
        """The number of distinct configurations."""
        return len(self._rows_by_key)

    @property
    def budgeted_trial_count(self) -> int:
        """The number of trials that count against the trial budget."""
        return int(np.count_nonzero(self._states[: len(self)] != _STATE_CODES[State.IGNORED]))

    @property
    def points(self) -> np.ndarray:
        """The configurations in the unit cube, with shape (trials, parameters); NaN where inactive."""
        return self._points[: len(self)]

    @property
    def costs(self) -> np.ndarray:
        """The costs, with shape (trials, objectives); NaN where a trial has no score."""
        return self._costs[: len(self)]

    @property
    def numbers(self) -> np.ndarray:
        """The trial number of each row."""
        return self._numbers[: len(self)]

    @property
    def is_feasible(self) -> np.ndarray:
        """A mask of the trials that violate no outcome constraint."""
        return self._is_feasible[: len(self)]

    @property
    def is_rerun(self) -> np.ndarray:
        """A mask of the trials whose configuration an earlier trial completed. Retries are not reruns."""
        if not self._repeated_keys:
            return np.zeros(len(self), dtype=bool)
        first_run_rows, is_complete = self._first_run_rows[: len(self)], self.has_state(State.COMPLETE)
        first_complete_numbers = np.full(len(self), self.next_number)
        np.minimum.at(first_complete_numbers, first_run_rows[is_complete], self.numbers[is_complete])
        return first_complete_numbers[first_run_rows] < self.numbers

    def has_state(self, state: State) -> np.ndarray:
        """Return a mask of the trials that are in `state`."""
        return self._states[: len(self)] == _STATE_CODES[state]

    def get_eligible_trials(self) -> EligibleTrials:
        """Return the trials that are eligible to be the best, with their mean costs over reruns."""
        return self.get_or_compute(History._select_eligible)

    def _select_eligible(self) -> EligibleTrials:
        columns = TrialColumns(
            numbers=self.numbers,
            configuration_ids=self._first_run_rows[: len(self)],
            is_complete=self.has_state(State.COMPLETE),
            is_failed=self.has_state(State.FAILED),
            is_feasible=self.is_feasible,
            costs=self.costs,
        )
        return select_eligible(columns)

    def get_first_result_rows(self) -> np.ndarray:
        """Return the rows of the complete, feasible trials that are not reruns.

        Early discarding, stop conditions and the choice of finalists use them, so that a rerun cannot
        reverse those decisions. Reported results use `get_eligible_trials` instead.
        """
        return np.flatnonzero(self.has_state(State.COMPLETE) & self.is_feasible & ~self.is_rerun)

    def get_incumbent_row(self) -> int | None:
        """Return the row of the first result with the lowest cost in the first objective."""
        rows = self.get_first_result_rows()
        return int(rows[self.costs[rows, 0].argmin()]) if len(rows) else None

    def find_row(self, number: int) -> int | None:
        """Return the row of the trial with this `number`, or None if there is no such trial."""
        return self._rows_by_number.get(number)

    def get_rows(self, *states: State) -> np.ndarray:
        """Return the rows of the trials that are in any of `states`, in ascending order."""
        is_selected = np.array([state in states for state in State])
        return np.flatnonzero(is_selected[self._states[: len(self)]])
