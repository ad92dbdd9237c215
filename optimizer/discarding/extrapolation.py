"""Early discarding by parametric learning curve extrapolation.

A curve is modelled as `intercept + slope * shape(t)`, where t is the fraction of the steps that are done,
and the shape is one of a grid of saturating Hill functions. For a fixed shape this is a linear regression,
so the posterior of the final cost is a mixture of Student's t distributions and needs no sampling.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from optimizer.discarding.base import DiscardingRule, IntermediateReport

MIN_REPORTS = 4
MAX_REPORTS = 64
_POWERS, _MIDPOINTS = (
    grid.reshape(-1, 1) for grid in np.meshgrid([0.5, 1, 1.5, 2, 3], np.geomspace(1e-3, 2, 24))
)


@dataclass
class ExtrapolationRule(DiscardingRule):
    """The `extrapolation` rule: discard if P(final cost > the incumbent's cost) exceeds `confidence`."""

    confidence: float

    def should_discard(self, report: IntermediateReport) -> bool:
        if not report.is_in_new_bin or (incumbent_row := report.history.get_incumbent_row()) is None:
            return False
        steps, costs = report.get_finite_curve()
        if len(steps) < MIN_REPORTS:
            return _is_outlier(report)
        indices = np.unique(np.geomspace(1, len(steps), MAX_REPORTS).round().astype(int)) - 1
        best_cost = report.history.costs[incumbent_row, 0]
        step_fractions = (steps[indices] + 1) / (report.context.max_steps + 1)
        return compute_exceedance_probability(best_cost, step_fractions, costs[indices]) > self.confidence


def _is_outlier(report: IntermediateReport) -> bool:
    """Return whether the cost is above Tukey's upper fence of at least ten other trials at this step."""
    peer_costs = report.get_peer_costs()
    peer_costs = peer_costs[~np.isnan(peer_costs)]
    if len(peer_costs) < 10:
        return False
    lower_quartile, upper_quartile = np.quantile(peer_costs, [0.25, 0.75])
    return bool(report.cost > upper_quartile + 1.5 * (upper_quartile - lower_quartile))


def compute_exceedance_probability(threshold: float, step_fractions: np.ndarray, costs: np.ndarray) -> float:
    """Return the probability that a curve with `costs` at `step_fractions` ends above `threshold`."""
    scale = max(np.abs(costs).max(), abs(threshold)) or 1.0  # normalizing prevents overflow in the squares
    threshold, costs = threshold / scale, costs / scale
    shapes = 1 / (1 + (np.append(step_fractions, 1.0) / _MIDPOINTS) ** _POWERS)
    shapes -= shapes[:, :-1].mean(axis=1, keepdims=True)
    observed_shapes, final_shapes = shapes[:, :-1], shapes[:, -1]
    sum_of_squares = (observed_shapes**2).sum(axis=1)
    centered_costs = costs - costs.mean()
    dof = len(costs) - 2
    slopes = observed_shapes @ centered_costs / sum_of_squares
    errors = centered_costs - slopes[:, None] * observed_shapes
    rss = (errors**2).sum(axis=1) + 1e-12 * (centered_costs @ centered_costs) + 1e-30
    final_means = costs.mean() + slopes * final_shapes
    variances = rss / dof * (1 + 1 / len(costs) + final_shapes**2 / sum_of_squares)
    # To allow for model misspecification, a fifth of the predicted change is added to the standard error.
    stds = np.sqrt(variances + (0.2 * (final_means - costs[-1])) ** 2)
    weights = (rss.min() / rss) ** (dof / 2)
    return float(weights @ stdtr(dof, (final_means - threshold) / stds) / weights.sum())
