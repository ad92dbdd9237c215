"""The median stopping rule."""

from dataclasses import dataclass

import numpy as np

from optimizer.discarding.base import DiscardingRule, IntermediateReport, get_default_first_step
from optimizer.trials import State


@dataclass
class MedianRule(DiscardingRule):
    """The `median` rule: discard a trial whose best cost so far is worse than the median at this step.

    The median is over the complete trials. The rule applies from `first_step`, once there are `after` of
    them.
    """

    after: int
    first_step: int | None

    def should_discard(self, report: IntermediateReport) -> bool:
        first_step = self.first_step or get_default_first_step(report.context.max_steps)
        if report.step < first_step or not report.is_in_new_bin:
            return False
        costs = report.get_peer_costs()[report.history.has_state(State.COMPLETE)]
        costs = costs[~np.isnan(costs)]
        return len(costs) >= self.after and bool(report.get_finite_curve()[1].min() > np.median(costs))
