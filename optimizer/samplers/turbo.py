"""TuRBO: Thompson sampling in a trust region that grows after successes and shrinks after failures."""

from typing import cast

import numpy as np

from optimizer.bayesian.surrogates.gp import GaussianProcessPosterior
from optimizer.samplers.base import Suggestion, SuggestionRequest, select_untried_params
from optimizer.samplers.bayesian import BayesianSampler
from optimizer.samplers.fitted_surrogates import FittedSurrogates
from optimizer.samplers.initial_design import suggest_initial_params
from optimizer.samplers.observations import collect_observations

INITIAL_SIDE_LENGTH, MAX_SIDE_LENGTH, MIN_SIDE_LENGTH = 0.8, 1.6, 2.0**-7
SUCCESS_TOLERANCE = 3
MIN_RELATIVE_IMPROVEMENT = 1e-3  # as a fraction of the best cost


def compute_trust_region(costs: np.ndarray, initial_trials: int, failure_tolerance: int) -> tuple[int, float]:
    """Replay TuRBO's trust region updates, including its restarts.

    Args:
        costs: The costs of the finished trials, in order.
        initial_trials: The number of trials after each restart that do not change the region.
        failure_tolerance: The number of consecutive trials without improvement that halves the region.

    Returns:
        The index in `costs` at which the current region started, and its base side length.
    """
    start_index, side_length, best_cost, success_count, failure_count = 0, INITIAL_SIDE_LENGTH, np.inf, 0, 0
    for index, cost in enumerate(costs.tolist()):
        if index >= start_index + initial_trials:
            is_success = cost < best_cost - MIN_RELATIVE_IMPROVEMENT * abs(best_cost)
            success_count, failure_count = (success_count + 1, 0) if is_success else (0, failure_count + 1)
        best_cost = min(best_cost, cost)
        if success_count == SUCCESS_TOLERANCE:
            side_length, success_count = min(2 * side_length, MAX_SIDE_LENGTH), 0
        elif failure_count == failure_tolerance:
            side_length, failure_count = side_length / 2, 0
        if side_length < MIN_SIDE_LENGTH:
            start_index, side_length, best_cost = index + 1, INITIAL_SIDE_LENGTH, np.inf
    return start_index, side_length


class TurboSampler:
    """The `turbo` method, with one trust region."""

    def __init__(self, initial_trials: int | None = None, initial_design: str = "centre") -> None:
        self._local_sampler = BayesianSampler(
            "gp", "thompson", initial_trials=initial_trials, initial_design=initial_design
        )

    def suggest(self, request: SuggestionRequest) -> Suggestion:
        sampler, observations = self._local_sampler, collect_observations(request)
        if sampler.is_in_initial_design(len(request.history), observations):
            return Suggestion(suggest_initial_params(request, sampler.initial_design, sampler.initial_trials))
        failure_tolerance = max(4, len(request.space))
        start_index, side_length = compute_trust_region(
            observations.penalized_costs, sampler.initial_trials, failure_tolerance
        )
        observations = observations.select_subset(np.arange(start_index, len(observations)))
        started_count = len(observations) + len(observations.pending_points)
        if start_index and sampler.is_in_initial_design(started_count, observations):
            return Suggestion(select_untried_params(request))
        surrogates = FittedSurrogates(request, observations, sampler.surrogate)
        lengthscales = cast(GaussianProcessPosterior, surrogates.objective_model).lengthscales
        radii = side_length / 2 * lengthscales / np.exp(np.log(lengthscales).mean())
        return sampler.optimize_acquisition(request, surrogates, radii)
