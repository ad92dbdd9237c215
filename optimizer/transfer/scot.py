"""Surrogate-based collaborative tuning, SCoT (Bardenet, Brendel, Kégl and Sebag, 2013).

A ranking SVM with a Gaussian kernel finds one latent cost that preserves each study's ranking. A Gaussian
process regresses that cost on hyperparameters and dataset features, and expected improvement is maximized.
"""

from collections.abc import Sequence

import numpy as np

from optimizer.bayesian.acquisition.improvement import LogExpectedImprovement
from optimizer.bayesian.numerics import compute_rbf_kernel, standardize
from optimizer.bayesian.surrogates.base import SurrogateTrainingData
from optimizer.bayesian.surrogates.gp import GaussianProcess
from optimizer.samplers.base import SuggestionRequest
from optimizer.samplers.observations import Observations
from optimizer.space import Space
from optimizer.transfer.past_study import DatasetFeatures
from optimizer.transfer.rankings import JointSpace, fit_latent_weights, load_kernel_parameters
from optimizer.transfer.sources import SourceTask, TransferProposal

SVM_PENALTY = 3.0  # the SVM's C


def compute_squared_hinge_loss(margins: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the squared hinge loss of `margins`, and its first and second derivatives."""
    slack = np.maximum(1 - margins, 0)
    return SVM_PENALTY * slack**2, -2 * SVM_PENALTY * slack, 2 * SVM_PENALTY * (slack > 0)


class ScotTransfer:
    """The `scot` strategy."""

    def __init__(self, space: Space, sources: Sequence[SourceTask], features: DatasetFeatures) -> None:
        self._joint_space = JointSpace(space, sources, features)

    def propose_candidates(self, request: SuggestionRequest, observations: Observations) -> TransferProposal:
        joint_space, comparisons = self._joint_space, self._joint_space.build_comparisons(observations)
        scaled_features = (
            comparisons.features / joint_space.get_initial_lengthscales()[joint_space.encoder.feature_columns]
        )
        kernel = compute_rbf_kernel(scaled_features, scaled_features)
        latent_costs = standardize(
            kernel @ fit_latent_weights(kernel, comparisons, compute_squared_hinge_loss)
        )
        memo, should_refit = load_kernel_parameters(request)
        data = SurrogateTrainingData(joint_space.encoder, comparisons.features, latent_costs, should_refit)
        model = GaussianProcess().fit(data, request.rng, memo)
        row_count = comparisons.target_row_count
        best_cost = latent_costs[-row_count:].min() if row_count else latent_costs.max()
        return joint_space.build_proposal(
            request, observations, LogExpectedImprovement(model, best_cost), model.lengthscales, model.memo
        )
