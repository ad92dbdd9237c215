"""Tests for optimism and overtuning, by a bootstrap over rows or from the spread between trials.

All values are costs, and a gap is the test cost minus the validation cost. All trials share one split,
whose sampling error shifts every gap equally, so a gap alone is no evidence. An effect is reported only
if it is both statistically significant and large.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from optimizer.analysis.convergence import improvements, select_evenly_spaced
from optimizer.analysis.findings import Findings
from optimizer.analysis.resampling import (
    SelectionBiasEstimate,
    bootstrap_costs,
    compute_skill,
    load_predictions,
)
from optimizer.confidence_intervals import Z_90
from optimizer.number_format import format_number

OVERTUNING_FALSE_ALARM_RATE = 0.03
Z_99 = 2.33  # the 99% quantile of the standard normal distribution
LARGE_BIAS_FRACTION = 0.4  # of the skill, which is the cost saved compared with guessing
MIN_EFFECT_FRACTION = 0.1
MAX_INCUMBENTS = 24
EARLY_TRIAL_COUNT = 10
MAD_TO_STD = 1.4826  # converts the median absolute deviation of a normal sample to its standard deviation
MEDIAN_VARIANCE_RATIO = np.pi / 2  # the variance of a sample median divided by that of a mean


@dataclass(frozen=True)
class ValidationTestCosts:
    """The costs of the eligible trials that have a test score, by ascending trial number."""

    rows: np.ndarray
    validation: np.ndarray
    test: np.ndarray
    recommended_index: int  # an index into these arrays, not a history row

    @property
    def gaps(self) -> np.ndarray:
        """Each trial's test cost minus its validation cost."""
        return self.test - self.validation

    @property
    def earlier_incumbents(self) -> np.ndarray:
        """The indices of the trials that were the incumbent on validation before the recommended trial."""
        incumbents = improvements(self.validation, "minimize")
        return incumbents[incumbents < self.recommended_index]

    @property
    def best_incumbent_test_cost(self) -> float:
        """The lowest test cost of the recommended trial and the earlier incumbents."""
        return float(self.test[[*self.earlier_incumbents, self.recommended_index]].min())

    @property
    def overtuning(self) -> float:
        """The recommended trial's test cost minus the best test cost of any incumbent."""
        return float(self.test[self.recommended_index] - self.best_incumbent_test_cost)

    @property
    def max_test_gain(self) -> float:
        """The largest gain in test cost of any incumbent over the first trial."""
        return float(self.test[0] - self.best_incumbent_test_cost)


@dataclass(frozen=True)
class GapAssessment:
    """The outcome of the tests for the recommended trial.

    Attributes:
        selection_bias: The amount by which selection lowers its validation cost.
        gap_error: The standard error of its gap.
        overtuning_error: The standard error of the overtuning.
        is_overtuned: Whether its test cost is clearly higher than an earlier incumbent's.
        optimism_reason: A sentence for the user if its validation score is optimistic, or else None.
        is_at_chance_level: Whether neither validation nor test shows that it is better than guessing.
    """

    selection_bias: float
    gap_error: float
    overtuning_error: float
    is_overtuned: bool
    optimism_reason: str | None
    is_at_chance_level: bool = False


def _is_overtuned(
    costs: ValidationTestCosts, incumbents: np.ndarray, noise_margins: np.ndarray, min_effect: float
) -> bool:
    differences = costs.test[costs.recommended_index] - costs.test[incumbents]
    min_effect = max(min_effect, MIN_EFFECT_FRACTION * costs.max_test_gain)
    return bool((differences > np.maximum(noise_margins, min_effect)).any())


def assess_by_bootstrap(
    findings: Findings, costs: ValidationTestCosts, bias_estimate: SelectionBiasEstimate, gap_error: float
) -> GapAssessment | None:
    """Test `costs` for optimism and overtuning by a paired bootstrap over the test rows of `findings`.

    `bias_estimate` is the result of `estimate_selection_bias`, and `gap_error` is the standard error of the
    gap. If it is infinite, no difference in test scores is reported. Return None if the test predictions are
    not stored or cannot be resampled.
    """
    recommended, earlier = costs.recommended_index, costs.earlier_incumbents
    indices = [recommended, *earlier[select_evenly_spaced(len(earlier), MAX_INCUMBENTS)]]
    predictions = load_predictions(findings, "test", costs.rows[indices])
    indices = [index for index in indices if costs.rows[index] in predictions]
    if recommended not in indices:
        return None
    test_costs = bootstrap_costs(findings, "test", list(predictions.values()))
    if test_costs is None:
        return None

    incumbents = np.array(indices[1:], dtype=int)
    differences = test_costs.in_bag[0] - test_costs.in_bag[1:]
    errors = differences.std(axis=1, ddof=1)
    # The best of several incumbents has selection bias too, so the max-T method sets the critical value.
    z_scores = (differences - differences.mean(axis=1, keepdims=True)) / np.where(errors, errors, 1)[:, None]
    max_z_scores = z_scores.max(axis=0, initial=0)
    critical_value = max(2.0, float(np.quantile(max_z_scores, 1 - OVERTUNING_FALSE_ALARM_RATE)))

    bias, skill = bias_estimate.bias, bias_estimate.skill
    gap, has_interval = costs.gaps[recommended], bool(np.isfinite(gap_error))
    test_error = test_costs.compute_standard_error(0)
    test_skill = compute_skill(findings, "test", predictions[costs.rows[recommended]])
    has_test_skill = test_skill > Z_99 * test_error
    gap_increase = gap - costs.gaps[incumbents[0]] if len(incumbents) else 0.0
    optimism_reason = None
    if bias > 0 and bias >= LARGE_BIAS_FRACTION * skill and not has_test_skill:
        optimism_reason = (
            "After correcting for the selection bias from picking the best of many trials, the model is "
            f"{'no' if bias >= skill else 'little'} better than guessing."
        )
    elif gap > max(Z_99 * gap_error, MIN_EFFECT_FRACTION * skill / 2):
        optimism_reason = f"The gap of {format_number(gap, 3)} exceeds the sampling error of the split."
    elif test_skill <= 0 < skill and gap > Z_90 * gap_error:
        optimism_reason = "The model is better than guessing on validation, but not on test."
    elif has_interval and len(incumbents):
        threshold = max(Z_99 * errors[0], Z_90 * bias_estimate.standard_error, MIN_EFFECT_FRACTION * skill)
        if min(gap, gap_increase) > threshold:
            optimism_reason = (
                f"Of the gain on validation, {format_number(gap_increase, 3)} is absent on test."
            )
    return GapAssessment(
        selection_bias=bias,
        gap_error=gap_error,
        overtuning_error=float(errors[np.argmin(costs.test[incumbents])]) if len(incumbents) else 0.0,
        is_overtuned=has_interval
        and _is_overtuned(costs, incumbents, critical_value * errors, test_error / 2),
        optimism_reason=optimism_reason,
        is_at_chance_level=skill - bias <= Z_90 * bias_estimate.skill_error and not has_test_skill,
    )


def estimate_gap_noise(validation_costs: np.ndarray, gaps: np.ndarray) -> tuple[float, int]:
    """Return the standard deviation of a good trial's gap, and the estimate's degrees of freedom.

    The estimate uses winsorized differences between the `gaps` of trials that are adjacent when sorted by
    `validation_costs`. It includes the noise of both scores, so it overestimates the noise of either.
    """
    best_indices = np.argsort(validation_costs, kind="stable")[: max(10, len(gaps) // 2)]
    differences = np.abs(np.diff(gaps[best_indices]))
    differences = np.minimum(differences, 3 * np.quantile(differences, 0.75) or np.inf)
    return float(np.hypot.reduce(differences) / np.sqrt(2 * len(differences))), max(
        2, 2 * len(differences) // 3
    )


def assess_by_trial_spread(costs: ValidationTestCosts) -> GapAssessment:
    """Test from `costs` alone whether the best trials' gain on validation is also present on test."""
    recommended, gaps, incumbents = costs.recommended_index, costs.gaps, costs.earlier_incumbents
    noise_std, degrees_of_freedom = estimate_gap_noise(costs.validation, gaps)
    order = np.argsort(costs.validation, kind="stable")
    best_indices, other_indices = np.split(order, [max(3, min(len(order) // 5, 20))])
    median_gap = float(np.median(gaps[other_indices]))
    gap_std = max(noise_std, MAD_TO_STD * float(np.median(np.abs(gaps[other_indices] - median_gap))))
    # Gains are measured from the worse half of the early trials, since later trials cluster near the best.
    early_indices = np.argsort(costs.validation[:EARLY_TRIAL_COUNT], kind="stable")[EARLY_TRIAL_COUNT // 2 :]
    early_cost = float(np.median(costs.validation[early_indices]))
    early_gap = float(np.median(gaps[early_indices]))

    optimism_reason, bias = None, max(0.0, float(np.mean(gaps[best_indices])) - median_gap)
    for group, z in ((best_indices, Z_99), (np.array([recommended]), 3.0)):
        gap, gain = float(np.mean(gaps[group])), early_cost - float(np.mean(costs.validation[group]))
        excess = gap - early_gap
        early_margin = z * noise_std * np.sqrt(1 / len(group) + MEDIAN_VARIANCE_RATIO / len(early_indices))
        other_margin = z * gap_std * np.sqrt(1 / len(group) + MEDIAN_VARIANCE_RATIO / len(other_indices))
        if (excess > early_margin or gap - median_gap > other_margin) and excess > gain / 2 > 0:
            bias = max(bias, gap - float(np.median(gaps[: EARLY_TRIAL_COUNT // 2])))
            test_gain = "nothing" if excess >= gain else f"only {format_number(gain - excess, 3)}"
            optimism_reason = (
                f"Compared with the weaker early trials, the best trials gain {format_number(gain, 3)} "
                f"on validation, but {test_gain} on test."
            )
    # A one-sided t test for each earlier incumbent, with the Bonferroni correction.
    critical_value = -stdtrit(degrees_of_freedom, OVERTUNING_FALSE_ALARM_RATE / max(1, len(incumbents)))
    noise_margins = np.full(len(incumbents), critical_value * np.sqrt(2) * noise_std)
    return GapAssessment(
        selection_bias=bias,
        gap_error=gap_std,
        overtuning_error=noise_std * np.sqrt(2) if len(incumbents) else 0.0,
        is_overtuned=_is_overtuned(costs, incumbents, noise_margins, 0.0),
        optimism_reason=optimism_reason,
    )
