"""The default early discarding rule, which uses learning curve forecasts.

A trial is discarded once its forecast is significantly worse than the incumbent. Without a trial budget,
the cost of a search is its total number of steps, and most steps would go to completing trials that improve
little. The rule then also screens: it stops every trial after a fraction of its steps, and periodically
promotes the most promising one to run to completion.
"""

from dataclasses import dataclass

import numpy as np

from optimizer.discarding.base import DiscardingContext, DiscardingRule, IntermediateReport, was_promoted
from optimizer.discarding.forecast import LearningCurveForecaster
from optimizer.trials import State, Trial

DISCARD_Z_SCORE = 2.5  # discard if the forecast is this many standard deviations worse than the incumbent
PROMOTION_Z_SCORE = 1.5  # the width of the lower confidence bound that selects a trial to promote
MIN_TRAINING_TRIALS = 3
# A trial that beats every other forecast by this margin, in warped cost, passes screening immediately.
IMMEDIATE_PROMOTION_MARGIN = 1.0
SCREENING_BUDGET_PER_PROMOTION = 2  # in multiples of max_steps
# This many trials are screened at a sixth of their steps. Later ones are more similar, so they get a third.
SHORT_SCREENING_TRIAL_COUNT = 100


@dataclass
class AutoDiscardingRule(DiscardingRule):
    """The `auto` rule. `screening=False` turns screening off."""

    screening: bool | None

    def count_reserved_trials(self, context: DiscardingContext) -> int:
        return int(context.budget is None and self.screening is not False)

    def _is_screening_enabled(self, context: DiscardingContext) -> bool:
        """Return whether to screen. Outcome constraints prevent it: only complete trials report them."""
        incumbent_row = context.history.get_incumbent_row()
        return (
            bool(self.count_reserved_trials(context))
            and incumbent_row is not None
            and not context.history.trials[incumbent_row].violations
        )

    def should_discard(self, report: IntermediateReport) -> bool:
        context, history = report.context, report.history
        screening_step = _get_screening_step(context, report.trial.number)
        is_at_screening_step = (
            report.previous_step < screening_step <= report.step and self._is_screening_enabled(context)
        )
        if not (is_at_screening_step or _is_at_rung(report)) or history.get_incumbent_row() is None:
            return False
        forecaster = LearningCurveForecaster.from_history(history)
        forecast = forecaster.forecast_running_trial(report.trial)
        mean, std = float(forecast.mean[0]), float(forecast.std[0])
        if is_at_screening_step and forecast.training_trial_count:
            margin = float(np.nanmin(forecaster.means)) - mean
            passes_screening = margin > IMMEDIATE_PROMOTION_MARGIN or (
                margin > 0 and _is_promotion_due(context)
            )
            return not passes_screening
        return forecast.training_trial_count >= MIN_TRAINING_TRIALS and mean > DISCARD_Z_SCORE * std

    def select_trial_to_promote(
        self, context: DiscardingContext, is_final_phase: bool | None
    ) -> Trial | None:
        history = context.history
        if history.get_incumbent_row() is None:
            return None
        if not (is_final_phase or (self._is_screening_enabled(context) and _is_promotion_due(context))):
            return None
        forecaster, rows = LearningCurveForecaster.from_history(history), history.get_rows(State.DISCARDED)
        lower_bounds = forecaster.means[rows] - PROMOTION_Z_SCORE * forecaster.stds[rows]
        can_improve = lower_bounds < 0  # the incumbent's warped cost is 0
        candidates = (history.trials[row] for row in rows[can_improve][np.argsort(lower_bounds[can_improve])])
        return next((trial for trial in candidates if not was_promoted(history, trial)), None)


def _is_at_rung(report: IntermediateReport) -> bool:
    """Return whether the step has passed a power of two, with enough steps left to be worth saving."""
    has_passed_rung = report.previous_step < 0 or report.step.bit_length() > report.previous_step.bit_length()
    return has_passed_rung and report.step <= 0.8 * report.context.max_steps


def _get_screening_step(context: DiscardingContext, trial_number: int) -> int:
    return max(1, round(context.max_steps / (6 if trial_number < SHORT_SCREENING_TRIAL_COUNT else 3) - 0.01))


def _is_promotion_due(context: DiscardingContext) -> bool:
    """Return whether screening has used its step budget since the last complete or promoted trial."""
    screening_step_count = 0
    for trial in reversed(context.history.trials):
        if trial.state == State.COMPLETE or trial.continues is not None:
            break
        if trial.state == State.DISCARDED and trial.curve:
            screening_step_count += max(1, trial.curve[-1][0])
            if screening_step_count >= SCREENING_BUDGET_PER_PROMOTION * context.max_steps:
                return True
    return False
