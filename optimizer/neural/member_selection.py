"""The selection of a deep ensemble's members by the likelihood of their stored validation predictions."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from optimizer.catalog.learning import RESOURCE_METRICS
from optimizer.neural.model import Adjustment
from optimizer.neural.uncertainty import (
    PredictiveDistribution,
    combine_predictions,
    compute_gaussian_nll,
    fit_variance_scale,
)
from optimizer.number_format import replace_non_finite
from optimizer.workflows.calibration import fit_calibration_and_threshold
from optimizer.workflows.evaluator import NOISE_RESAMPLE_COUNT
from optimizer.workflows.finalization import ensemble_selection
from optimizer.workflows.finalization.candidates import EnsembleCandidate, WeightedEnsemble
from optimizer.workflows.scoring.scorer import RowScorer
from optimizer.workflows.task import Task

TIED_MEMBERS_WEIGHT = 0.4  # of a regression ensemble's weight


@dataclass(frozen=True)
class NetworkCandidate(EnsembleCandidate):
    """A complete network trial with its stored predictions and weights."""

    is_replicate: bool = False  # whether finalization trained it, from the trial's configuration

    @property
    def label(self) -> str:
        return "Reseeded network" if self.is_replicate else "Network"

    def get_predictions(self, part: str) -> np.ndarray:
        """Return the means and standard deviations for `part`, or probabilities with no threshold shift."""
        if (stds := self.arrays.get(f"{part}_deviations")) is not None:
            return np.column_stack([self.arrays[part], stds])
        return (self.arrays[part].astype(float) + (self.arrays["learned"][0] - 0.5)).clip(0, 1)


@dataclass(frozen=True)
class NetworkEnsemble(WeightedEnsemble[NetworkCandidate]):
    """A weighted mixture of network trials, calibrated on the validation rows."""

    is_classification: bool = True
    variance_scale: float = 1.0

    @classmethod
    def fit(
        cls, members: list[tuple[float, NetworkCandidate]], task: Task, scorer: RowScorer
    ) -> "NetworkEnsemble":
        """Build the ensemble of weighted `members` for `task`, and calibrate it on the rows of `scorer`."""
        uncalibrated = cls(members, is_classification=task.is_classification).predict_distribution(
            "validation"
        )
        if task.is_classification:
            return cls(members, *fit_calibration_and_threshold(uncalibrated.prediction, scorer))
        variance_scale = fit_variance_scale(
            scorer.y_true - uncalibrated.prediction, uncalibrated.standard_deviation**2, scorer.weights
        )
        return cls(members, is_classification=False, variance_scale=variance_scale)

    @property
    def adjustment(self) -> Adjustment:
        """The calibration in the form that the final model stores."""
        return Adjustment(self.calibration, self.threshold, self.variance_scale)

    def predict_distribution(self, part: str) -> PredictiveDistribution:
        """Return the calibrated mixture of the members' stored predictions for `part`."""
        predictions = ((weight, member.get_predictions(part)) for weight, member in self.members)
        return self.adjustment(combine_predictions(predictions, self.is_classification))

    def predict(self, part: str) -> np.ndarray:
        return self.predict_distribution(part).prediction

    def summarize(self, scorers: dict[str, RowScorer]) -> dict[str, Any]:
        losses = {
            part: replace_non_finite(self.compute_negative_log_likelihood(part, scorer))
            for part, scorer in scorers.items()
        }
        return super().summarize(scorers) | {"likelihood_loss": losses}

    def compute_negative_log_likelihood(self, part: str, scorer: RowScorer) -> float:
        """Return the mean negative log likelihood per row of `part`, whose targets `scorer` holds."""
        distribution = self.predict_distribution(part)
        if self.is_classification:
            return scorer.with_metric("log_loss").score(distribution.prediction)
        return compute_gaussian_nll(
            scorer.y_true - distribution.prediction, distribution.standard_deviation**2, scorer.weights
        )


def _compute_log_loss(scorer: RowScorer, probabilities: np.ndarray, counts: np.ndarray) -> float:
    return float(scorer.with_metric("log_loss").compute_scores(probabilities, counts[None])[0])


def _compute_scaled_nll(scorer: RowScorer, moments: np.ndarray, counts: np.ndarray) -> float:
    errors, weights = moments[:, 0], scorer.weights * counts[scorer.groups]
    variances = moments[:, 1] - errors**2
    return compute_gaussian_nll(errors, variances * fit_variance_scale(errors, variances, weights), weights)


def _compute_error_moments(predictions: np.ndarray, scorer: RowScorer) -> np.ndarray:
    """Return each row's mean error and mean squared error, which are linear in the mixture weights."""
    errors = predictions[:, 0] - scorer.y_true
    return np.column_stack([errors, errors**2 + predictions[:, 1] ** 2])


def _compute_activation_weights(
    candidates: list[NetworkCandidate], predictions: list[np.ndarray], task: Task, scorer: RowScorer
) -> np.ndarray:
    """Return diversity weights, with activations as families, since they decide how networks extrapolate."""
    loss_scorer = scorer.with_metric("log_loss")
    resamples = loss_scorer.draw_resamples(NOISE_RESAMPLE_COUNT, task.seed)
    activations = [str(candidate.trial.params.get("activation")) for candidate in candidates]
    return ensemble_selection.compute_diversity_weights(
        np.array([loss_scorer.compute_scores(y_pred, resamples) for y_pred in predictions]), activations
    )


def _compute_tied_weights(moments: list[np.ndarray], task: Task, scorer: RowScorer) -> np.ndarray:
    """Return equal weights for the first few candidates that tie with the best.

    Two members alone disagree too little to estimate epistemic uncertainty.
    """
    resamples = scorer.draw_resamples(NOISE_RESAMPLE_COUNT, task.seed)
    losses = np.array(
        [[_compute_scaled_nll(scorer, errors, counts) for counts in resamples] for errors in moments]
    )
    best_losses = losses[losses.mean(axis=1).argmin()]
    is_tied = np.array([not ensemble_selection.is_significantly_higher(row, best_losses) for row in losses])
    is_tied &= is_tied.cumsum() <= ensemble_selection.MAX_DIVERSE_MEMBERS
    return TIED_MEMBERS_WEIGHT * is_tied / is_tied.sum()


def select_network_ensemble(
    candidates: list[NetworkCandidate], replicates: list[NetworkCandidate], task: Task, scorer: RowScorer
) -> NetworkEnsemble | None:
    """Select the greedy ensemble of `candidates` that together meet the resource limits of `task`.

    `scorer` holds the validation rows. One network gives no epistemic uncertainty. So if greedy selection
    picks only one, the ensemble consists of `replicates`: the best configuration trained with several seeds.
    Returns None if the limits allow fewer than two members.
    """
    limits = np.array([task.limits.get(name, np.inf) for name in RESOURCE_METRICS])
    costs = np.array([candidate.arrays["measures"] for candidate in candidates])
    predictions = [candidate.get_predictions("validation") for candidate in candidates]
    if task.is_classification:
        loss = partial(_compute_log_loss, scorer)
        prior_weights = _compute_activation_weights(candidates, predictions, task, scorer)
    else:
        predictions = [_compute_error_moments(y_pred, scorer) for y_pred in predictions]
        loss = partial(_compute_scaled_nll, scorer)
        prior_weights = _compute_tied_weights(predictions, task, scorer)
    weights = ensemble_selection.select_weights(
        predictions,
        loss,
        scorer.draw_resamples(ensemble_selection.BAG_COUNT, task.seed),
        lambda mask: bool((mask @ costs <= limits).all()),
        prior_weights,
    )
    members = ensemble_selection.rank_members(weights, candidates)
    if len(members) < 2:
        cumulative_costs = np.cumsum([candidate.arrays["measures"] for candidate in replicates], axis=0)
        count = int((cumulative_costs <= limits).all(axis=1).sum())
        members = [(1 / count, candidate) for candidate in replicates[:count]]
    return NetworkEnsemble.fit(members, task, scorer) if len(members) > 1 else None
