"""The samplers' view of a history: one scalar cost for each complete, discarded or failed trial."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from optimizer.bayesian.surrogates.encoding import get_point_encoder
from optimizer.discarding.final_costs import estimate_final_costs
from optimizer.history import History
from optimizer.number_format import MAX_SCORE_MAGNITUDE
from optimizer.samplers.base import SuggestionRequest
from optimizer.trials import State


@dataclass(frozen=True)
class Observations:
    """The finished trials, in the order of the history.

    Attributes:
        rows: Each observation's row in the history.
        points: The configurations, projected onto the current space.
        scores: The cost of the objective, or a scalarization of several; NaN for a failure.
        violations: One column per outcome constraint; NaN where unknown.
        pending_points: The points of the running trials.
    """

    rows: np.ndarray
    points: np.ndarray
    scores: np.ndarray
    violations: np.ndarray
    pending_points: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def select_subset(self, indices: np.ndarray) -> "Observations":
        """Return the observations at `indices`, with the same pending points."""
        return replace(
            self,
            rows=self.rows[indices],
            points=self.points[indices],
            scores=self.scores[indices],
            violations=self.violations[indices],
        )

    @cached_property
    def is_failed(self) -> np.ndarray:
        """A mask of the observations that have no score."""
        return np.isnan(self.scores)

    @property
    def scored_count(self) -> int:
        """The number of observations that have a score."""
        return len(self) - int(np.count_nonzero(self.is_failed))

    @cached_property
    def is_feasible(self) -> np.ndarray:
        """A mask of the observations that have a score and violate no outcome constraint."""
        return ~self.is_failed & ~(self.violations > 0).any(axis=1)

    @cached_property
    def penalized_costs(self) -> np.ndarray:
        """Finite costs that rank feasible trials by score, then others by violation, then failures."""
        if self.is_feasible.all():
            return self.scores
        feasible_costs = self.scores[self.is_feasible] if self.is_feasible.any() else np.zeros(1)
        excess = np.fmax(self.violations, 0)
        excess = (excess / np.maximum(excess.max(axis=0), 1e-300)).sum(axis=1)
        penalty = np.where(self.is_failed, 1.0, 0.5 + 0.4 * excess / (excess.max() or 1.0))
        cost_range = np.ptp(feasible_costs) or abs(feasible_costs[0]) or 1
        return np.where(self.is_feasible, self.scores, feasible_costs.max() + penalty * cost_range)


def collect_observations(request: SuggestionRequest) -> Observations:
    """Collect the finished trials of `request`. Several objectives are scalarized with random weights."""
    history = request.history
    rows, points = _project_to_current_space(history, _select_finished_rows(history))
    costs = history.costs[rows]
    costs[:, 0] = estimate_final_costs(history)[rows]
    # Some objectives report the largest float for a bad run.
    costs = costs.clip(-MAX_SCORE_MAGNITUDE, MAX_SCORE_MAGNITUDE)
    violations = _collect_violations(history, rows)
    if costs.shape[1] == 1:
        scores = costs[:, 0]
    else:
        scores = _scalarize_costs(costs, history.is_feasible[rows], request.rng)
    return Observations(rows, points, scores, violations, history.points[history.get_rows(State.RUNNING)])


def warp_costs(costs: np.ndarray) -> np.ndarray:
    """Map `costs` to [0, 1), so that outliers cannot mask the differences among good ones.

    Each cost becomes u / (1 + u), where u is its distance from the minimum divided by the upper quartile of
    those distances.
    """
    distances = costs / 4 - costs.min() / 4  # dividing by 4 prevents overflow, here and in the sum below
    sorted_distances = np.sort(distances)
    upper_quartile = sorted_distances[3 * (len(distances) - 1) // 4]
    scale = upper_quartile or sorted_distances[min(np.sum(distances == 0), len(distances) - 1)] or 1.0
    return distances / (distances + scale)


def _select_finished_rows(history: History) -> np.ndarray:
    """Return the rows of the finished trials, omitting discarded ones that have a complete continuation."""
    rows = history.get_rows(State.COMPLETE, State.DISCARDED, State.FAILED)
    # Failures before the first score usually indicate a broken program and not a bad configuration.
    numbers, is_scored = history.numbers[rows], ~history.has_state(State.FAILED)[rows]
    if is_scored.any():
        rows = rows[numbers >= numbers[is_scored].min()]
    if history.configuration_count == len(history):
        return rows
    continued_numbers = {history.trials[row].continues for row in history.get_rows(State.COMPLETE)} - {None}
    return rows[~np.isin(history.numbers[rows], np.array(list(continued_numbers)))]


def _project_to_current_space(history: History, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fill parameters that were added with their defaults, and omit rows whose values were removed."""
    space, points = history.space, history.points[rows]
    is_missing = np.isnan(points)
    if not is_missing.any():
        return rows, points
    points = space.project_points(np.where(is_missing, get_point_encoder(space).default_point, points))
    is_valid = np.ones(len(rows), dtype=bool)
    for index, column in np.argwhere(is_missing & ~np.isnan(points)).tolist():
        if space.names[column] in history.trials[rows[index]].params:
            is_valid[index] = False
    return rows[is_valid], points[is_valid]


def _collect_violations(history: History, rows: np.ndarray) -> np.ndarray:
    violations = [trial.violations for trial in history.trials]
    constraint_count = max(map(len, violations), default=0)
    if not constraint_count:
        return np.empty((len(rows), 0))
    unknown_values = (np.nan,) * constraint_count
    violations = [values if len(values) == constraint_count else unknown_values for values in violations]
    return np.array(violations, dtype=float)[rows].clip(-MAX_SCORE_MAGNITUDE, MAX_SCORE_MAGNITUDE)


def _scalarize_costs(costs: np.ndarray, is_feasible: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Apply an augmented Chebyshev scalarization with random weights, as in ParEGO.

    Unlike a weighted sum, it can favour any point of a non-convex Pareto front.
    """
    is_scored = ~np.isnan(costs).any(axis=1)
    if not is_scored.any():
        return costs.sum(axis=1)
    reference_costs = costs[is_scored & is_feasible] if (is_scored & is_feasible).any() else costs[is_scored]
    ideal_point = reference_costs.min(axis=0)
    nadir_point = reference_costs[reference_costs.argmin(axis=0)].max(axis=0)  # from the front's extremes
    span = nadir_point - ideal_point
    span = np.where(span > 0, span, np.ptp(reference_costs, axis=0))
    normalized_costs = (costs - ideal_point) / np.where(span > 0, span, 1.0)
    weights = rng.dirichlet(np.ones(costs.shape[1]))
    return (weights * (normalized_costs + 0.1)).max(axis=1) + 0.03 * normalized_costs.mean(axis=1)
