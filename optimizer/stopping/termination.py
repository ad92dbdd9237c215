"""The end of a search: its budgets, and the trials that are reserved for promotions and reruns."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from optimizer.catalog.entries import validate_options
from optimizer.catalog.rules import RERUN_OPTIONS
from optimizer.discarding.base import DiscardingContext, DiscardingRule
from optimizer.errors import SPACE_EXHAUSTED_MESSAGE, format_budget_stop_reason
from optimizer.history import History
from optimizer.stopping.rules import StopRules
from optimizer.trials import State, Trial


@dataclass(frozen=True)
class RerunPolicy:
    """How many of the best configurations are rerun (`finalists`), and how often each (`repeats`)."""

    finalists: int = 0
    repeats: int = 0

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any] | bool | None) -> "RerunPolicy":
        """Parse `settings`, the `reruns` of `Optimizer`: True selects the defaults, None or False none."""
        if settings is None or settings is False:
            return cls()
        return cls(**validate_options("reruns", RERUN_OPTIONS, {} if settings is True else settings))

    def select_finalist(self, history: History) -> Trial | None:
        """Return the finalist in `history` with the fewest runs, or None if all have had their reruns."""
        if not self.finalists:
            return None
        rows = history.get_first_result_rows()
        best_rows = rows[np.argsort(history.costs[rows, 0], kind="stable")[: self.finalists]]
        finalists = [history.trials[row] for row in best_rows]
        run_counts = [
            sum(run.state != State.DISCARDED for run in history.get_runs(trial)) for trial in finalists
        ]
        if not run_counts or min(run_counts) > self.repeats:
            return None
        return finalists[run_counts.index(min(run_counts))]


@dataclass(frozen=True)
class TerminationPolicy:
    """The policy that decides when a search ends, and which promotions and reruns precede the end.

    At most half of the trial budget or time budget is reserved for them.
    """

    context: DiscardingContext
    time_budget_seconds: float | None
    stop_rules: StopRules
    discarding_rule: DiscardingRule
    rerun_policy: RerunPolicy

    @property
    def has_stop_condition(self) -> bool:
        """Whether a trial budget, a time budget or a stop condition is set."""
        return self._has_budget or self.stop_rules.is_enabled

    @property
    def _has_budget(self) -> bool:
        return self.context.budget is not None or self.time_budget_seconds is not None

    @property
    def _reserved_trial_count(self) -> int:
        return (
            self.discarding_rule.count_reserved_trials(self.context)
            + self.rerun_policy.finalists * self.rerun_policy.repeats
        )

    def get_stop_reason(self, elapsed_seconds: float | None) -> str | None:
        """Return why the search should end after `elapsed_seconds`, or None if it should continue.

        A spent budget ends it immediately. Any other reason waits for the pending promotions and reruns.
        """
        budget = self.context.budget
        if budget is not None and self.context.history.budgeted_trial_count >= budget:
            return format_budget_stop_reason(budget)
        if (
            self.time_budget_seconds is not None
            and elapsed_seconds is not None
            and elapsed_seconds >= self.time_budget_seconds
        ):
            return f"The time budget of {self.time_budget_seconds:,g} seconds is spent."
        reason = self.stop_rules.get_stop_reason() or (
            SPACE_EXHAUSTED_MESSAGE if self.stop_rules.is_space_exhausted() else None
        )
        if reason is None and self.rerun_policy.finalists and self._is_time_reserve_reached(elapsed_seconds):
            reason = "The finalists have been rerun, and too little time is left to rerun a new one."
        return None if reason is None or self.create_repeat_trial(is_final_phase=True) else reason

    def get_priority_trial(self, elapsed_seconds: float | None) -> Trial | None:
        """Return the promotion or rerun that precedes new configurations at `elapsed_seconds`, or None."""
        if not self._reserved_trial_count:
            return None
        if (
            self._is_trial_reserve_reached()
            or self._is_time_reserve_reached(elapsed_seconds)
            or self.stop_rules.get_stop_reason()
        ):
            return self.create_repeat_trial(is_final_phase=True)
        return self.create_repeat_trial(is_final_phase=False if self._has_budget else None)

    def create_repeat_trial(self, is_final_phase: bool | None) -> Trial | None:
        """Return a promotion or, if `is_final_phase`, a rerun as the next trial, or None if none is due.

        `is_final_phase` is None if the search has no trial or time budget.
        """
        history = self.context.history
        promoted_trial = None
        if not self.stop_rules.is_target_reached():
            promoted_trial = self.discarding_rule.select_trial_to_promote(self.context, is_final_phase)
        source_trial = promoted_trial or (
            self.rerun_policy.select_finalist(history) if is_final_phase else None
        )
        if source_trial is None:
            return None
        continues = promoted_trial.number if promoted_trial else None
        replicate = history.count_runs(source_trial.params)
        return Trial(history.next_number, dict(source_trial.params), replicate=replicate, continues=continues)

    def _is_trial_reserve_reached(self) -> bool:
        """Return whether only the reserved trials are left in the trial budget."""
        budget = self.context.budget
        if budget is None:
            return False
        remaining_count = budget - self.context.history.budgeted_trial_count
        return remaining_count <= min(self._reserved_trial_count, budget // 2)

    def _is_time_reserve_reached(self, elapsed_seconds: float | None) -> bool:
        """Return whether the remaining time suffices only for the reserved trials, with a safety margin."""
        history = self.context.history
        budget_seconds = self.time_budget_seconds
        if budget_seconds is None or elapsed_seconds is None or elapsed_seconds < budget_seconds / 2:
            return False
        rows = history.get_first_result_rows()
        if not len(rows):
            return False
        best_rows = rows[np.argsort(history.costs[rows, 0])[: self._reserved_trial_count]]
        durations = [seconds for row in best_rows if (seconds := history.trials[row].seconds) is not None]
        seconds_per_trial = fmean(durations) if durations else elapsed_seconds / len(rows)
        concurrency = 1 + int(np.count_nonzero(history.has_state(State.RUNNING)))
        required_seconds = seconds_per_trial * (1.2 * self._reserved_trial_count / concurrency + 1)
        return budget_seconds - elapsed_seconds <= required_seconds
