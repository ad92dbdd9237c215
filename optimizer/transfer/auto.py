"""The default transfer strategy: a portfolio from the sources, then the likeliest model of the new results.

To prevent negative transfer, the sources are used only while they remain plausible against models in which
they are unrelated to the new study or rank it in reverse.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax

from optimizer.bayesian.acquisition.base import AcquisitionFunction, WeightedAcquisitionSum
from optimizer.bayesian.numerics import compute_squared_distances
from optimizer.samplers.base import SuggestionRequest
from optimizer.samplers.observations import Observations
from optimizer.space import Space
from optimizer.transfer.candidates import LocalPenalization
from optimizer.transfer.output_warping import normalize_and_warp_costs
from optimizer.transfer.past_study import DatasetFeatures
from optimizer.transfer.shared_gp_fitting import fit_shared_gp
from optimizer.transfer.source_models import SourceModels
from optimizer.transfer.sources import SourceTask, TransferProposal, embed_dataset_features
from optimizer.transfer.target_models import SourceEnsembleGP, TargetData, WarpedTargetGP
from optimizer.trials import Trial

PORTFOLIO_TRIALS = 3
INTERLEAVING_START_TRIAL = 10  # from this trial on, the base sampler suggests every third trial
MIN_TRANSFER_PROBABILITY = 0.25  # the sources are ignored below this posterior probability that they apply
FEATURE_DISTANCE_PENALTY = 0.3  # the log weight that a source loses at the median squared feature distance
MIN_RELATIVE_WEIGHT = 0.01  # of the highest weight; a source with less is dropped
RESTART_DESIGN_TRIALS = 3
MAX_SHARED_GP_SOURCES, MAX_SHARED_GP_FEATURES = 12, 20
# The log prior odds of the shared GP over the source ensemble. The shared GP explains all sources jointly,
# which is evidence that a few new results cannot provide.
SHARED_GP_LOG_PRIOR_ODDS = 5.0


def _has_source_weights(trial: Trial) -> bool:
    return bool((trial.memo or {}).get("transfer"))


class AutoTransfer:
    """The `auto` strategy. "Target" means the new study, as opposed to the sources."""

    def __init__(self, space: Space, sources: Sequence[SourceTask], features: DatasetFeatures) -> None:
        self._models = models = SourceModels(space, sources)
        distances = ((embed_dataset_features(sources, features)[:-1] - 0.5) ** 2).sum(axis=1)
        self._log_priors = -FEATURE_DISTANCE_PENALTY * distances / (np.median(distances) or 1.0)
        has_all_parameters = [source.has_parameter.all() for source in sources]
        self._aligned_indices = np.flatnonzero(has_all_parameters)[:MAX_SHARED_GP_SOURCES]
        is_alignable = not models.candidates.is_exhaustive and len(models.encoder) <= MAX_SHARED_GP_FEATURES
        aligned_sources = [sources[index] for index in self._aligned_indices]
        self._shared_gp = fit_shared_gp(models, aligned_sources) if is_alignable and aligned_sources else None

    def propose_candidates(self, request: SuggestionRequest, observations: Observations) -> TransferProposal:
        models, space, trials = self._models, request.space, request.history.trials
        features = models.encoder.encode_points(observations.points)
        pending_features = models.encoder.encode_points(observations.pending_points)
        started_features = np.vstack([features, pending_features])
        predictions = models.predict(started_features)
        target_data = TargetData(features, observations.penalized_costs, predictions[:, : len(observations)])
        weights = self._compute_source_weights(target_data)
        if len(trials) == 1 and _has_source_weights(trials[0]) and not models.candidates.is_exhaustive:
            # Trials near the sources' optimum cannot reveal that the sources mislead, but the defaults can.
            return TransferProposal(space.encode([space.default_params()]), weights)
        acquisition: AcquisitionFunction = _PortfolioImprovement(models, weights, predictions)
        is_initial_design = len(observations) < PORTFOLIO_TRIALS
        has_distinct_costs = len(np.unique(observations.penalized_costs)) > 1
        probability = (
            self._compute_transfer_probability(target_data)
            if has_distinct_costs
            else float(is_initial_design)
        )
        if probability < MIN_TRANSFER_PROBABILITY:
            return TransferProposal(
                self._sample_restart_design(request, started_features), np.zeros(len(weights))
            )
        if not is_initial_design:
            if len(trials) >= INTERLEAVING_START_TRIAL and len(trials) % 3 == 2:
                return TransferProposal(None, weights * probability)
            acquisition, weights = self._select_model(weights, target_data)
        acquisition = WeightedAcquisitionSum([(1.0, acquisition), (1.0, LocalPenalization(pending_features))])
        best_points = observations.points[np.argsort(observations.penalized_costs, kind="stable")[:3]]
        points = models.candidates.maximize(acquisition, 5, request.rng, best_points)
        return TransferProposal(points, weights * probability)

    def _compute_source_weights(self, target_data: TargetData) -> np.ndarray:
        """Weight each source by its rank agreement with the new results. Near ties count little."""
        costs, predictions = target_data.costs, target_data.source_predictions
        warped_costs = normalize_and_warp_costs(costs)[0] if len(costs) else costs
        differences = warped_costs[:, None] - warped_costs
        agreement = (np.sign(predictions[:, :, None] - predictions[:, None]) * differences).sum(axis=(1, 2))
        rank_scores = np.sqrt(len(differences)) * agreement / max(1, np.abs(differences).sum())
        weights = softmax(self._log_priors + rank_scores)
        weights[weights < MIN_RELATIVE_WEIGHT * weights.max()] = 0
        return weights / weights.sum()

    def _compute_transfer_probability(self, target_data: TargetData) -> float:
        """Return the posterior probability that the sources apply to the new study.

        It uses the prior weights, because weights fitted to `target_data` would overstate the evidence.
        """
        weights = softmax(self._log_priors)
        log_likelihood, *alternative_log_likelihoods = (
            SourceEnsembleGP(self._models, weights, target_data, sign).log_likelihood for sign in (1, 0, -1)
        )
        if warped_gp := self._fit_warped_gp(weights, target_data):
            log_likelihood = np.logaddexp(log_likelihood, warped_gp.log_likelihood)
        return float(expit(log_likelihood - np.logaddexp.reduce(alternative_log_likelihoods)))

    def _fit_warped_gp(self, weights: np.ndarray, target_data: TargetData) -> WarpedTargetGP | None:
        """Fit the shared GP's warp to `target_data`, or return None if none of its sources has weight."""
        aligned_weights = weights[self._aligned_indices]
        if not (self._shared_gp and aligned_weights.any()):
            return None
        return WarpedTargetGP(
            self._shared_gp, self._models, aligned_weights / aligned_weights.sum(), target_data
        )

    def _select_model(
        self, weights: np.ndarray, target_data: TargetData
    ) -> tuple[AcquisitionFunction, np.ndarray]:
        """Return the more probable model of `target_data`, and the weights of the sources that it uses."""
        ensemble_gp = SourceEnsembleGP(self._models, weights, target_data)
        warped_gp = self._fit_warped_gp(weights, target_data)
        if not (
            warped_gp and warped_gp.log_likelihood + SHARED_GP_LOG_PRIOR_ODDS > ensemble_gp.log_likelihood
        ):
            return ensemble_gp, weights
        weights = weights * np.isin(np.arange(len(weights)), self._aligned_indices)
        return warped_gp, weights / weights.sum()

    def _sample_restart_design(
        self, request: SuggestionRequest, started_features: np.ndarray
    ) -> np.ndarray | None:
        """Return space-filling points, or None once `RESTART_DESIGN_TRIALS` trials have ignored the sources.

        Misleading sources cluster the first trials, which is a poor initial design for the base sampler.
        """
        space = request.space
        if sum(not _has_source_weights(trial) for trial in request.history.trials) >= RESTART_DESIGN_TRIALS:
            return None
        points = space.project_points(request.rng.uniform(0.15, 0.85, (20, len(space))))
        features = self._models.encoder.encode_points(points)
        min_distances = compute_squared_distances(features, started_features).min(axis=1)
        return np.vstack([space.encode([space.default_params()]), points[np.argsort(-min_distances)]])


@dataclass(frozen=True)
class _PortfolioImprovement:
    """The log of a point's weighted improvement over all started trials, in the sources' models."""

    models: SourceModels
    weights: np.ndarray
    started_predictions: np.ndarray

    def evaluate(self, features: np.ndarray) -> np.ndarray:
        predictions, pool_predictions = self.models.predict(features), self.models.candidate_predictions
        ranges = np.maximum(np.ptp(pool_predictions, axis=1), 0.1)
        best_predictions = np.minimum(
            self.started_predictions.min(axis=1, initial=np.inf), pool_predictions.max(axis=1)
        )
        improvements = (self.weights / ranges) @ np.maximum(best_predictions[:, None] - predictions, 0)
        return np.log(improvements + 1e-6 * np.exp(-self.weights @ predictions))
