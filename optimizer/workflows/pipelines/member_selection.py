"""The selection of an ensemble of pipelines from their stored validation predictions."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from optimizer.catalog.learning import RESOURCE_METRICS, WORKFLOWS
from optimizer.selection.eligibility import rank_trials
from optimizer.trials import Trial
from optimizer.workflows.calibration import fit_calibration_and_threshold
from optimizer.workflows.finalization import ensemble_selection
from optimizer.workflows.finalization.candidates import EnsembleCandidate, WeightedEnsemble
from optimizer.workflows.learning import Learned
from optimizer.workflows.pipelines.config import PipelineConfig
from optimizer.workflows.pipelines.fidelity import estimate_refit_cost_ratio
from optimizer.workflows.scoring.scorer import RowScorer
from optimizer.workflows.task import Task

SHORTLIST_SIZE = 10
SHORTLIST_SIZE_PER_FAMILY = 2
RESAMPLE_COUNT = 100


@dataclass(frozen=True)
class PipelineCandidate(EnsembleCandidate):
    """A complete pipeline trial, with the configuration that it ran."""

    config: PipelineConfig

    @property
    def label(self) -> str:
        return WORKFLOWS[self.config.family_name].label

    @property
    def learned(self) -> Learned:
        """The settings that the trial fitted on its validation rows."""
        return Learned.from_array(self.arrays["learned"])

    @property
    def resource_metrics(self) -> dict[str, float]:
        """The trial's value for each of `RESOURCE_METRICS`."""
        return dict(zip(RESOURCE_METRICS, self.arrays["measures"].tolist(), strict=True))

    @property
    def refit_seconds(self) -> float:
        """The estimated time to refit the trial and predict the test rows."""
        task = self.config.task
        fit_seconds = self.resource_metrics["fit_seconds"] * estimate_refit_cost_ratio(
            task, self.config.family.max_row_count
        )
        test_row_count = task.test_rows or task.shape.rows * task.test_share / (1 - task.test_share)
        return fit_seconds + self.resource_metrics["predict_seconds"] * test_row_count / 1_000

    def get_predictions(self, part: str) -> np.ndarray:
        """Return the stored predictions for `part`, with the threshold shift undone."""
        return self.arrays[part].astype(float) + (self.learned.threshold - 0.5)


@dataclass(frozen=True)
class PipelineEnsemble(WeightedEnsemble[PipelineCandidate]):
    """A weighted mean of the predictions of pipeline trials."""

    has_diversity_weights: bool = False  # whether `compute_diversity_weights` gave any member a weight

    def predict(self, part: str) -> np.ndarray:
        mean = np.asarray(sum(weight * member.get_predictions(part) for weight, member in self.members))
        return self.calibration(mean) if self.calibration else mean


def shortlist_candidates(
    trials: Sequence[Trial], task: Task, load_candidate: Callable[[Trial], PipelineCandidate | None]
) -> list[PipelineCandidate]:
    """Return the best eligible `trials` and the best of each family, whose errors may be complementary.

    `task` sets the direction of the score. A trial is skipped if `load_candidate` returns None for it.
    """
    family_counts: Counter[object] = Counter()
    candidates: list[PipelineCandidate] = []
    for trial in rank_trials(trials, task.sign):
        family = trial.params.get("model")
        is_needed = len(candidates) < SHORTLIST_SIZE or family_counts[family] < SHORTLIST_SIZE_PER_FAMILY
        if is_needed and (candidate := load_candidate(trial)):
            candidates.append(candidate)
            family_counts[family] += 1
    return candidates


def select_pipeline_ensemble(
    candidates: list[PipelineCandidate],
    task: Task,
    scorer: RowScorer,
    refit_seconds: dict[int, float],
    max_refit_seconds: float,
) -> PipelineEnsemble | None:
    """Select the greedy ensemble whose members together meet the limits of `task`.

    Args:
        candidates: The shortlisted trials.
        task: Gives the limits and the seed.
        scorer: Scores the stored validation predictions.
        refit_seconds: The estimated refit time, by trial number.
        max_refit_seconds: The limit on the sum of the members' refit times.

    Returns:
        The ensemble, or None if fewer than two members are selected.
    """
    if len(candidates) < 2:
        return None
    # A smooth loss finds better weights than a metric of classes or ranks.
    loss_scorer = (
        scorer.with_metric("log_loss") if task.is_classification and task.metric != "brier" else scorer
    )
    sign = 1.0 if task.is_classification else task.sign
    costs = np.array(
        [
            [refit_seconds[candidate.trial.number], *map(candidate.resource_metrics.get, task.limits)]
            for candidate in candidates
        ]
    )
    limits = np.array([max_refit_seconds, *task.limits.values()])
    stored_predictions = [candidate.get_predictions("validation") for candidate in candidates]
    diversity_weights = np.zeros(len(candidates))
    if task.is_classification:
        resamples = loss_scorer.draw_resamples(RESAMPLE_COUNT, task.seed)
        losses = np.array([loss_scorer.compute_scores(y_pred, resamples) for y_pred in stored_predictions])
        diversity_weights = ensemble_selection.compute_diversity_weights(
            losses, [candidate.config.family_name for candidate in candidates]
        )
    weights = ensemble_selection.select_weights(
        stored_predictions,
        lambda predictions, counts: sign * loss_scorer.compute_scores(predictions, counts[None])[0],
        scorer.draw_resamples(ensemble_selection.BAG_COUNT, task.seed),
        lambda mask: bool((mask @ costs <= limits).all()),
        diversity_weights,
    )
    if len(members := ensemble_selection.rank_members(weights, candidates)) < 2:
        return None
    if not task.is_classification:
        return PipelineEnsemble(members)
    calibration, threshold = fit_calibration_and_threshold(
        PipelineEnsemble(members).predict("validation"), scorer
    )
    return PipelineEnsemble(members, calibration, threshold, bool(diversity_weights.any()))


def is_significantly_worse(
    ensemble: PipelineEnsemble, reference: PipelineEnsemble, task: Task, scorer: RowScorer
) -> bool:
    """Return whether `ensemble` scores significantly worse than `reference` on the rows of `scorer`.

    `task` sets the direction of the score, and seeds the bootstrap.
    """
    resamples = scorer.draw_resamples(RESAMPLE_COUNT, task.seed)
    return ensemble_selection.is_significantly_higher(
        *(
            task.sign * scorer.compute_scores(option.predict_thresholded("validation"), resamples)
            for option in (ensemble, reference)
        )
    )
