"""The base class of the early discarding rules, and the checks that apply to all of them."""

import math
from dataclasses import dataclass

import numpy as np

from optimizer.history import History
from optimizer.learning_curves import get_step_bin
from optimizer.trials import State, Trial


@dataclass(frozen=True)
class DiscardingContext:
    """The search that a rule is applied to: its trials, its steps per trial and its trial budget."""

    history: History
    max_steps: int
    budget: int | None


@dataclass(frozen=True)
class IntermediateReport:
    """A running trial at its latest intermediate value.

    Attributes:
        context: The search that the trial belongs to.
        trial: The trial, with its curve so far.
        step: The step of the latest intermediate value.
        previous_step: The step of the previous finite value, or -1 if there is none.
        cost: The latest value, as a cost.
    """

    context: DiscardingContext
    trial: Trial
    step: int
    previous_step: int
    cost: float

    @property
    def history(self) -> History:
        """The trials of the search."""
        return self.context.history

    @property
    def step_bin(self) -> int:
        """The learning curve bin that contains `step`."""
        return get_step_bin(self.step)

    @property
    def is_in_new_bin(self) -> bool:
        """Whether this is the first report in its bin.

        Checking only these reports keeps long curves cheap, and limits false discards from repeated tests.
        """
        return self.previous_step < 0 or get_step_bin(self.previous_step) < self.step_bin

    def get_finite_curve(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the steps and the costs of the trial's finite intermediate values."""
        steps, values = np.array([report for report in self.trial.curve if math.isfinite(report[1])]).T
        return steps, self.history.signs[0] * values

    def get_peer_costs(self) -> np.ndarray:
        """Return all costs at this step; NaN for this trial and for ignored, excluded or infeasible ones."""
        history = self.history
        is_omitted = history.has_state(State.IGNORED) | history.has_state(State.EXCLUDED)
        is_omitted |= ~history.is_feasible
        costs = np.where(is_omitted, np.nan, history.learning_curves.get_bin_costs(self.step_bin))
        if (row := history.find_row(self.trial.number)) is not None:
            costs[row] = np.nan
        return costs


class DiscardingRule:
    """The base class of the rules. It is also the `none` rule, which discards nothing."""

    def count_reserved_trials(self, context: DiscardingContext) -> int:
        """Return how many trials to reserve for promotions at the end of the search in `context`."""
        return 0

    def should_discard(self, report: IntermediateReport) -> bool:
        """Return whether to discard the trial at the finite intermediate value in `report`."""
        return False

    def select_trial_to_promote(
        self, context: DiscardingContext, is_final_phase: bool | None
    ) -> Trial | None:
        """Select a discarded trial to run to completion as the next trial.

        Args:
            context: The search's trials and limits.
            is_final_phase: Whether the search is about to end, or None if it has no trial or time budget.

        Returns:
            The discarded trial, or None to suggest a new configuration.
        """
        return None


def get_default_first_step(max_steps: int) -> int:
    """Return the default first step at which a trial can be discarded: a fiftieth of `max_steps`."""
    return max(1, max_steps // 50)


def was_promoted(history: History, trial: Trial) -> bool:
    """Return whether `history` has a run of the discarded `trial`'s configuration that was not discarded."""
    return any(run.state != State.DISCARDED for run in history.get_runs(trial))


def should_discard_trial(rule: DiscardingRule, context: DiscardingContext, trial: Trial) -> bool:
    """Return whether to discard the running `trial` at the last step of its curve.

    Trial 0, repeats and trials at their final step are never discarded, and a diverged trial is discarded by
    every rule except `none`. All other cases are decided by `rule`, from the history in `context`.
    """
    if type(rule) is DiscardingRule or not trial.curve or trial.number == 0 or trial.replicate:
        return False
    step, value = trial.curve[-1]
    if step >= context.max_steps - (trial.curve[0][0] == 0):  # zero-based steps end at max_steps - 1
        return False
    if not math.isfinite(value):
        return _has_diverged(context.history, trial)
    earlier_reports = (
        report for report in reversed(trial.curve) if report[0] < step and math.isfinite(report[1])
    )
    previous_step = next(earlier_reports, (-1, 0.0))[0]
    cost = float(context.history.signs[0]) * value
    return rule.should_discard(IntermediateReport(context, trial, step, previous_step, cost))


def _has_diverged(history: History, trial: Trial) -> bool:
    """Return whether the previous value is non-finite too, although the incumbent has no such values."""
    if len(trial.curve) < 2 or math.isfinite(trial.curve[-2][1]):
        return False
    if (incumbent_row := history.get_incumbent_row()) is None:
        return False
    return all(math.isfinite(value) for _, value in history.trials[incumbent_row].curve)
