"""Asynchronous successive halving (ASHA), and Hyperband as several brackets of it."""

from dataclasses import dataclass

import numpy as np

from optimizer.discarding.base import DiscardingRule, IntermediateReport, get_default_first_step

INVERSE_GOLDEN_RATIO = 0.6180339887498949


@dataclass
class SuccessiveHalvingRule(DiscardingRule):
    """The `halving` rule. At each step `first_step * factor**k`, the best 1 / `factor` of trials continue."""

    factor: float
    first_step: int | None

    def should_discard(self, report: IntermediateReport) -> bool:
        is_at_rung = self._is_at_rung(report, self._compute_rungs(report))
        return is_at_rung and self._is_outside_top(report, report.get_peer_costs())

    def _compute_rungs(self, report: IntermediateReport) -> list[int]:
        rungs: list[int] = []
        step: float = self.first_step or get_default_first_step(report.context.max_steps)
        while step < report.context.max_steps:
            if int(step) not in rungs[-1:]:  # a factor below 2 can round down to the same step
                rungs.append(int(step))
            step *= self.factor
        return rungs

    def _is_at_rung(self, report: IntermediateReport, rungs: list[int]) -> bool:
        return any(report.previous_step < rung <= report.step for rung in rungs)

    def _is_outside_top(self, report: IntermediateReport, peer_costs: np.ndarray) -> bool:
        survivor_count = max(1, (int(np.count_nonzero(~np.isnan(peer_costs))) + 1) // self.factor)
        return bool(np.count_nonzero(peer_costs < report.cost) >= survivor_count)


class HyperbandRule(SuccessiveHalvingRule):
    """The `hyperband` rule. A trial is compared only with the trials in its bracket."""

    def should_discard(self, report: IntermediateReport) -> bool:
        rungs, history = self._compute_rungs(report), report.history
        if not self._is_at_rung(report, rungs):
            return False
        bracket = int(self._assign_brackets(np.array(report.trial.number), len(rungs)))
        if not self._is_at_rung(report, rungs[bracket:]):
            return False
        is_same_bracket = self._assign_brackets(history.numbers, len(rungs)) == bracket
        return self._is_outside_top(report, report.get_peer_costs()[is_same_bracket])

    def _assign_brackets(self, trial_numbers: np.ndarray, rung_count: int) -> np.ndarray:
        """Return each trial's bracket b, which skips the first b rungs. All brackets cost about the same."""
        remaining_rung_counts = rung_count - np.arange(rung_count)
        cumulative_weights = np.cumsum(float(self.factor) ** remaining_rung_counts / remaining_rung_counts)
        quantiles = trial_numbers * INVERSE_GOLDEN_RATIO % 1  # a low-discrepancy sequence
        return np.searchsorted(cumulative_weights / cumulative_weights[-1], quantiles)
