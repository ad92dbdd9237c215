"""The top-K rule: run every trial for a few steps, then run the best K to completion."""

from dataclasses import dataclass

import numpy as np

from optimizer.discarding.base import (
    DiscardingContext,
    DiscardingRule,
    IntermediateReport,
    get_default_first_step,
    was_promoted,
)
from optimizer.trials import State, Trial

# Without a trial or time budget, the top K are promoted after every K times this many discarded trials.
DISCARDED_TRIALS_PER_PROMOTION = 10


@dataclass
class TopKRule(DiscardingRule):
    """The `top-k` rule, which discards every trial after `steps` steps and promotes the best `k`."""

    steps: int | None
    k: int

    def count_reserved_trials(self, context: DiscardingContext) -> int:
        return self.k

    def should_discard(self, report: IntermediateReport) -> bool:
        return report.step >= (self.steps or get_default_first_step(report.context.max_steps))

    def select_trial_to_promote(
        self, context: DiscardingContext, is_final_phase: bool | None
    ) -> Trial | None:
        if is_final_phase is False:
            return None
        history = context.history
        rows = history.get_rows(State.DISCARDED)
        if is_final_phase is None:
            rows = rows[: len(rows) - len(rows) % (DISCARDED_TRIALS_PER_PROMOTION * self.k)]
        rows = rows[np.isfinite(history.costs[rows, 0])]
        top_rows = rows[np.argsort(history.costs[rows, 0], kind="stable")[: self.k]]
        top_trials = (history.trials[row] for row in top_rows)
        return next((trial for trial in top_trials if not was_promoted(history, trial)), None)
