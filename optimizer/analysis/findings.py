"""The input of every analysis: a study's trials, with their test and training scores."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from optimizer.discarding.final_costs import estimate_final_costs
from optimizer.evaluation import Arrays, PredictionScorer
from optimizer.history import History
from optimizer.selection.recommendation import Recommendation, recommend_trial
from optimizer.space import Space
from optimizer.trials import State


@dataclass(frozen=True, eq=False)
class Findings:
    """A snapshot of a study, which every analysis takes. Create a new one when the history changes.

    Attributes:
        history: The trials, such as an `Optimizer`'s `history`.
        test_values: The test score of each history row, in the metric's direction, or NaN.
        train_values: The training score of each history row, or NaN.
        baseline: The trial number of the baseline, if there is one.
        scorers: The scorers of stored predictions, under the keys `"validation"` and `"test"`.
        load_arrays: Returns the stored predictions of a trial number under the same keys, or `None`.
        seed: The seed of all randomness in the analyses.
        supports_space: Returns whether the workflow accepts a space with a widened range.
    """

    history: History
    test_values: np.ndarray
    train_values: np.ndarray
    baseline: int | None = None
    scorers: Mapping[str, PredictionScorer] = field(default_factory=dict)
    load_arrays: Callable[[int], Arrays | None] = lambda number: None
    seed: int = 0
    supports_space: Callable[[Space], bool] = lambda space: True

    @property
    def sign(self) -> float:
        """The factor, 1 or -1, that converts a score of the first objective to a cost and back."""
        return float(self.history.signs[0])

    @cached_property
    def recommendation(self) -> Recommendation | None:
        """The recommended trial's number and score, or None if no trial is eligible."""
        return recommend_trial(self.history.get_eligible_trials(), self.history.signs)

    @cached_property
    def recommended_row(self) -> int | None:
        """The history row of the recommended trial."""
        return self.history.find_row(self.recommendation.number) if self.recommendation else None

    @cached_property
    def eligible_rows(self) -> np.ndarray:
        """The history rows of the eligible trials, by ascending trial number."""
        return self.history.get_eligible_trials().rows

    @cached_property
    def eligible_costs(self) -> np.ndarray:
        """The first objective's mean cost over reruns, by history row; NaN if a trial is not eligible."""
        costs = np.full(len(self.history), np.nan)
        costs[self.eligible_rows] = self.history.get_eligible_trials().costs[:, 0]
        return costs

    def get_scored_trials(self, objective: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Return the history rows and costs of the trials with a score for `objective`, by trial number.

        For the first objective, a discarded trial has a forecast of its final cost, because omitting it
        would hide the bad regions of the space.
        """
        rows = self.history.get_rows(State.COMPLETE)
        if objective or not len(rows):
            rows = self._sort_by_trial_number(rows)
            return rows, self.history.costs[rows, objective]
        costs = estimate_final_costs(self.history)
        rows = self._sort_by_trial_number(np.flatnonzero(np.isfinite(costs)))
        return rows, costs[rows]

    def select_best_row(self, rows: np.ndarray, costs: np.ndarray, objective: int = 0) -> int:
        """Return the row of `rows` with the lowest of `costs`, which has one value per row.

        If `objective` is 0 and the recommended row is in `rows`, return that row instead.
        """
        if not objective and self.recommended_row is not None and self.recommended_row in rows:
            return self.recommended_row
        return int(rows[np.argmin(costs)])

    def _sort_by_trial_number(self, rows: np.ndarray) -> np.ndarray:
        return rows[np.argsort(self.history.numbers[rows])]
