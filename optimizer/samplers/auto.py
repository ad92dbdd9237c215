"""The default search method: GP-based Bayesian optimization with a schedule of acquisition functions.

docs/reference/auto.md explains the design.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from optimizer.bayesian.acquisition.base import AcquisitionFunction, WeightedAcquisitionSum
from optimizer.bayesian.acquisition.exploration import BranchMask, WeightedUncertainty
from optimizer.bayesian.acquisition.improvement import LogExpectedImprovement
from optimizer.bayesian.maximizers.local_search import LocalSearchMaximizer
from optimizer.bayesian.surrogates.encoding import get_point_encoder
from optimizer.bayesian.surrogates.gp import GaussianProcess
from optimizer.samplers.base import Suggestion, SuggestionRequest
from optimizer.samplers.fitted_surrogates import FittedSurrogates
from optimizer.samplers.initial_design import suggest_initial_params
from optimizer.samplers.observations import collect_observations

MIN_INITIAL_TRIALS, MAX_INITIAL_TRIALS = 5, 12
IMPROVEMENT_MARGIN = 0.1  # in standard deviations of the targets
GOOD_QUANTILE = 0.25
COST_EXPONENT = 0.5  # dividing by the full duration would exclude slow models even if they score best
LOCAL_SEARCH_STEP_SIZES = (0.3, 0.12, 0.2, 0.06, 0.1, 0.03)


def _build_expected_improvement(surrogates: FittedSurrogates) -> AcquisitionFunction:
    return LogExpectedImprovement(surrogates.objective_model, surrogates.best_target)


def _build_improvement_with_margin(surrogates: FittedSurrogates) -> AcquisitionFunction:
    # The floor on std makes the lowest mean win if no candidate is likely to improve by the margin.
    threshold = surrogates.best_target - IMPROVEMENT_MARGIN
    return LogExpectedImprovement(surrogates.objective_model, threshold, min_std=IMPROVEMENT_MARGIN / 6)


def _build_weighted_uncertainty(surrogates: FittedSurrogates) -> AcquisitionFunction:
    quantile = np.sort(surrogates.targets)[int(GOOD_QUANTILE * len(surrogates.targets))]
    threshold = max(quantile, surrogates.best_target + IMPROVEMENT_MARGIN)
    return WeightedUncertainty(surrogates.objective_model, threshold)


def _build_other_branch_acquisition(
    surrogates: FittedSurrogates,
) -> tuple[AcquisitionFunction, np.ndarray] | None:
    """Build expected improvement restricted to the branches other than the incumbent's.

    The incumbent's branch has had the most tuning, so the surrogate alone would seldom leave it. The
    threshold is halfway between the other branches' best target and the incumbent's, because the
    incumbent's own target would favour only the most uncertain candidates.

    Returns:
        The acquisition function and the other branches' feasible points, best first; or None if there are
        no such points.
    """
    encoder, observations = surrogates.encoder, surrogates.observations
    incumbent_features = encoder.encode_points(surrogates.ranked_points[:1])
    branch_mask = BranchMask(incumbent_features, encoder.feature_columns == encoder.branch_column)
    is_in_other_branch = observations.is_feasible & np.isfinite(branch_mask.evaluate(surrogates.features))
    if not is_in_other_branch.any():
        return None
    targets = surrogates.targets[is_in_other_branch[~observations.is_failed]]
    threshold = (targets.min() + surrogates.best_target) / 2
    improvement = LogExpectedImprovement(surrogates.objective_model, threshold)
    ranked_points = observations.points[is_in_other_branch][np.argsort(targets, kind="stable")]
    return WeightedAcquisitionSum([(1.0, improvement), (1.0, branch_mask)]), ranked_points


class ScheduleEntry(NamedTuple):
    """The acquisition function, search radius and GP prior offset of one suggestion."""

    build_acquisition: Callable[[FittedSurrogates], AcquisitionFunction]
    radius: float  # around the incumbent, as a fraction of each range
    prior_mean_offset: float = 0.0


# Suggestions cycle through these, since no single one suits both rough and smooth objectives.
ACQUISITION_SCHEDULE: tuple[ScheduleEntry, ...] = (
    ScheduleEntry(_build_expected_improvement, 0.25),
    ScheduleEntry(_build_weighted_uncertainty, 0.3),
    ScheduleEntry(_build_improvement_with_margin, 0.6, 0.4),
    ScheduleEntry(_build_weighted_uncertainty, 1.0),
)
# In a space with branches, a search of the other branches replaces the last schedule entry.
OTHER_BRANCH_RADIUS, OTHER_BRANCH_PRIOR_MEAN_OFFSET = 0.5, 0.2


class AutoSampler:
    """The `auto` method. With `cost_aware`, it penalizes configurations by their predicted duration."""

    def __init__(self, cost_aware: bool = False) -> None:
        self.cost_aware = cost_aware

    def suggest(self, request: SuggestionRequest) -> Suggestion:
        observations, encoder = collect_observations(request), get_point_encoder(request.space)
        design_size = max(MIN_INITIAL_TRIALS, min(encoder.disjoint_branch_count, MAX_INITIAL_TRIALS))
        if len(request.history) < design_size or observations.scored_count < 2:
            return Suggestion(suggest_initial_params(request, "centre", design_size))
        entry = ACQUISITION_SCHEDULE[len(request.history) % len(ACQUISITION_SCHEDULE)]
        is_branch_step = entry is ACQUISITION_SCHEDULE[-1] and encoder.branch_column is not None
        prior_mean_offset = OTHER_BRANCH_PRIOR_MEAN_OFFSET if is_branch_step else entry.prior_mean_offset
        surrogates = FittedSurrogates(request, observations, GaussianProcess(prior_mean_offset))
        if is_branch_step and (branch_search := _build_other_branch_acquisition(surrogates)):
            acquisition, ranked_points = branch_search
            radius = OTHER_BRANCH_RADIUS
        else:
            acquisition, ranked_points = entry.build_acquisition(surrogates), surrogates.ranked_points
            radius = entry.radius
        terms = [(1.0, acquisition), *surrogates.build_feasibility_terms()]
        if self.cost_aware:
            terms += surrogates.build_cost_penalty_terms(COST_EXPONENT)
        # More parameters need more rounds of local search, and each round is slower with more observations.
        round_count = max(2, int(30 * encoder.mean_active_count / len(surrogates.observations)))
        maximizer = LocalSearchMaximizer(LOCAL_SEARCH_STEP_SIZES[:round_count])
        return surrogates.maximize_acquisition(
            WeightedAcquisitionSum(terms), maximizer, radius, ranked_points
        )
