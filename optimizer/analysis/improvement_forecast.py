"""A forecast of whether doubling the number of trials will improve on the recommended trial.

It uses no test scores. The constants are calibrated on continued searches, by
`python -m benchmarks.importance`.
"""

from typing import Literal, TypedDict

import numpy as np
from scipy.spatial.distance import cdist

from optimizer.analysis.anova import AnovaDecomposition
from optimizer.analysis.convergence import improvements
from optimizer.analysis.findings import Findings
from optimizer.analysis.range_widening import BOUND_PROXIMITY
from optimizer.confidence_intervals import Z_90
from optimizer.history import History
from optimizer.number_format import format_count, format_number
from optimizer.space import Categorical
from optimizer.stopping.rules import StopRules
from optimizer.trials import State

ImprovementVerdict = Literal["likely", "unlikely", "unknown"]

RECENT_FRACTION = 0.4  # of the trials
LARGE_GAIN, SMALL_GAIN = 0.25, 0.1  # the recent gain, as a fraction of the total gain
CONVERGED_SPREAD = 0.15  # of the best quarter of the trials, as a fraction of the total gain
STANDARD_ERROR_FRACTION = 0.25  # trials share their rows, so differences are more precise than scores
MIN_TRIALS_FOR_NOISE = 30
MAX_NOISE_SAMPLE = 200
# Fractions of a range that lie beyond all tried values: anywhere, and next to the recommended trial.
UNEXPLORED_FRACTION, ADJACENT_UNEXPLORED_FRACTION = 0.25, 0.05


class ImprovementForecast(TypedDict):
    """The answer to "Will more trials help?"."""

    verdict: ImprovementVerdict  # that doubling the number of trials adds over 3% to the total gain
    message: str
    since_improvement: int | None  # trials since the best score last improved
    recent_gain: float | None  # during the latest 40% of the trials, in the units of the metric


def forecast_improvement(findings: Findings, decomposition: AnovaDecomposition | None) -> ImprovementForecast:
    """Forecast whether more trials will improve the search in `findings`.

    `decomposition` is the importance model of the first objective, or None if there is no signal.
    """
    history, rows = findings.history, findings.eligible_rows
    if findings.recommended_row is None:
        message = "No trial has a usable score yet."
        return {"verdict": "unknown", "message": message, "since_improvement": None, "recent_gain": None}
    finished_rows = history.get_rows(State.COMPLETE, State.DISCARDED, State.FAILED)
    finished_numbers = np.sort(history.numbers[finished_rows[~history.is_rerun[finished_rows]]])
    costs, numbers = findings.eligible_costs[rows], history.numbers[rows]
    stalled_count = int(np.sum(finished_numbers > numbers[improvements(costs, "minimize")[-1]]))
    trial_count = len(finished_numbers)
    recent_count, earlier_costs = int(RECENT_FRACTION * trial_count), costs
    if recent_count:
        earlier_costs = costs[: max(1, np.searchsorted(numbers, finished_numbers[-recent_count]))]
    recent_gain, total_gain = float(earlier_costs.min() - costs.min()), compute_total_gain(findings)
    noise_std = _estimate_noise(findings, decomposition) if decomposition else np.inf
    standard_error = history.trials[findings.recommended_row].noise or 0.0
    noise_std = max(noise_std, STANDARD_ERROR_FRACTION * standard_error)

    active_count = np.mean(~np.isnan(history.points[rows])) * len(history.space)  # per trial
    recent_trials = f"the last {format_count(recent_count, 'trial')}"
    verdict: ImprovementVerdict = "unknown"
    if StopRules(history, None).is_space_exhausted():
        verdict, reason = "unlikely", "Every configuration in the space has been tried."
    elif trial_count < np.clip(2 * active_count, 12, 40):
        reason = "It is too early to tell whether more trials will help."
    elif recent_gain > max(LARGE_GAIN * total_gain, Z_90 * noise_std):
        verdict = "likely"
        reason = f"More trials are likely to help: {recent_trials} gained {format_number(recent_gain, 3)}."
    elif (name := _find_unexplored_parameter(history, findings.recommended_row, finished_rows)) is not None:
        reason = f"It is too early to tell whether more trials will help: “{name}” has unexplored values."
    elif not decomposition and trial_count >= max(MIN_TRIALS_FOR_NOISE, 5 * active_count):
        verdict = "unlikely"
        reason = "More trials are unlikely to help: the differences between trials look like noise."
    elif not decomposition:
        reason = "It is too early to tell: no hyperparameter shows an effect yet."
    elif recent_gain > SMALL_GAIN * total_gain or not _has_converged(findings, trial_count, active_count):
        reason = "It is too early to tell whether more trials will help: the recent progress is inconclusive."
    elif recent_gain > 0:
        verdict, reason = "unlikely", f"More trials are unlikely to help much: {recent_trials} gained little."
    else:
        verdict = "unlikely"
        reason = f"More trials are unlikely to help much: the last {stalled_count:,} brought no improvement."
    return {
        "verdict": verdict,
        "message": reason,
        "since_improvement": stalled_count,
        "recent_gain": recent_gain,
    }


def compute_total_gain(findings: Findings) -> float:
    """Return the 30% quantile of the first ten eligible costs in `findings` minus the best cost.

    If it were measured from the worst of those trials, any later gain would look small.
    """
    costs = findings.eligible_costs[findings.eligible_rows]
    return float(np.quantile(costs[:10], 0.3) - costs.min())


def _has_converged(findings: Findings, trial_count: int, active_count: float) -> bool:
    """Return whether the best quarter of the trials have similar costs, or the search is long.

    Length is relative to `active_count`, the mean number of active parameters. A short search that has
    only stalled often improves again.
    """
    if trial_count >= min(12 * active_count, 200):
        return True
    spread = np.quantile(findings.get_scored_trials()[1], 0.25) - np.nanmin(findings.eligible_costs)
    is_narrow = bool(spread <= CONVERGED_SPREAD * compute_total_gain(findings))
    return is_narrow and trial_count >= min(4 * active_count, 100)


def _estimate_noise(findings: Findings, decomposition: AnovaDecomposition) -> float:
    """Return the standard deviation that noise gives to the difference between two scores.

    The model's residuals include its own error, and differences between neighbouring trials include real
    effects. Both overestimate the noise, so the smaller one is used.
    """
    history = findings.history
    rows = history.get_rows(State.COMPLETE)[-MAX_NOISE_SAMPLE:]
    noise_std = decomposition.local_model.noise_std
    if len(rows) > 1:
        points, costs = np.nan_to_num(history.points[rows], nan=0.5), history.costs[rows, 0]
        distances = cdist(points, points) + np.diag(np.full(len(rows), np.inf))
        # The median absolute difference of two normal draws is about their standard deviation.
        noise_std = min(noise_std, float(np.median(np.abs(costs - costs[distances.argmin(axis=1)]))))
    return 2**0.5 * noise_std


def _find_unexplored_parameter(history: History, best_row: int, rows: np.ndarray) -> str | None:
    """Return a parameter, active in `best_row`, with a choice or an end of its range untried in `rows`."""
    space, points = history.space, history.points
    best_point = space.project_points(points[[best_row]])[0]
    for column in np.flatnonzero(~np.isnan(best_point)):
        parameter, units = space.parameters[column], points[rows, column]
        if parameter.cardinality == 1:
            continue
        tried_units = np.unique(units[~np.isnan(units)])
        if isinstance(parameter, Categorical):
            is_unexplored = len(tried_units) < parameter.cardinality
        elif not len(tried_units):
            is_unexplored = True
        else:
            bounds, extremes = parameter.unit_bounds, tried_units[[0, -1]]
            is_adjacent = np.abs(extremes - best_point[column]) <= BOUND_PROXIMITY
            limits = np.where(is_adjacent, ADJACENT_UNEXPLORED_FRACTION, UNEXPLORED_FRACTION)
            is_unexplored = bool((np.abs(bounds - extremes) >= limits).any())
        if is_unexplored:
            return parameter.name
    return None
