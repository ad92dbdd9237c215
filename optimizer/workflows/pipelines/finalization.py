"""The finalization of a pipeline study."""

from functools import cached_property

import numpy as np

from optimizer.catalog.learning import WORKFLOWS
from optimizer.evaluation import Arrays
from optimizer.trials import Trial
from optimizer.versions import get_installed_versions
from optimizer.workflows.calibration import Intervals
from optimizer.workflows.columns import FeatureMatrix
from optimizer.workflows.finalization.finalizer import MULTI_OBJECTIVE_REASON, Finalizer, FinalModel
from optimizer.workflows.model import TunedClassifier, TunedRegressor
from optimizer.workflows.pipelines import portfolio
from optimizer.workflows.pipelines.config import PipelineConfig
from optimizer.workflows.pipelines.member_selection import (
    PipelineCandidate,
    PipelineEnsemble,
    is_significantly_worse,
    select_pipeline_ensemble,
    shortlist_candidates,
)
from optimizer.workflows.pipelines.refitter import Refitter
from optimizer.workflows.workflow import FinishedSearch

GRACE_SECONDS = 2.5  # finalization may overrun by this much rather than refit on a sample


class PipelineFinalizer(Finalizer[PipelineCandidate, PipelineEnsemble]):
    """A finalizer that refits the recommended members on the training and validation rows."""

    required_array = "learned"

    def __init__(self, search: FinishedSearch) -> None:
        super().__init__(search)
        self._refitter = Refitter(search, self.validation_scorer)

    def create_candidate(self, trial: Trial, arrays: Arrays) -> PipelineCandidate:
        return PipelineCandidate(
            trial, arrays, portfolio.apply_time_budget(PipelineConfig.from_params(self.task, trial.params))
        )

    def create_single(self, candidate: PipelineCandidate) -> PipelineEnsemble:
        return PipelineEnsemble([(1.0, candidate)], threshold=candidate.learned.threshold)

    def select_ensemble(
        self, best: PipelineCandidate, baseline: PipelineCandidate | None
    ) -> PipelineEnsemble | None:
        candidates = shortlist_candidates(self.search.trials, self.task, self.load_candidate)
        refit_seconds = {candidate.trial.number: candidate.refit_seconds for candidate in candidates}
        budget_seconds = self.search.seconds_left
        if baseline and baseline.refit_seconds + best.refit_seconds <= budget_seconds:
            budget_seconds -= baseline.refit_seconds
            refit_seconds[baseline.trial.number] = 0.0
        return select_pipeline_ensemble(
            candidates,
            self.task,
            self.validation_scorer,
            refit_seconds,
            max(budget_seconds, GRACE_SECONDS / 3),
        )

    def recommend_option(
        self, single: PipelineEnsemble, ensemble: PipelineEnsemble | None
    ) -> tuple[str, str]:
        task, scorer = self.task, self.validation_scorer
        if ensemble is None:
            return "single", "No ensemble within the study's limits improves on the best single model."
        if task.objectives:
            return "single", MULTI_OBJECTIVE_REASON
        ensemble_loss, single_loss = (
            task.sign * scorer.score(option.predict_thresholded("validation"))
            for option in (ensemble, single)
        )
        if ensemble_loss < single_loss:
            return (
                "ensemble",
                f"The ensemble of {len(ensemble.members)} models has the best validation score.",
            )
        if ensemble.has_diversity_weights and not is_significantly_worse(ensemble, single, task, scorer):
            reason = "The best single model leads on only a few validation rows, so an ensemble is safer."
            return "ensemble", reason
        return "single", "The ensemble's validation score is no better than the best single model's."

    def build_model(self, ensemble: PipelineEnsemble) -> FinalModel:
        refitter, members = self._refitter, [member for _, member in ensemble.members]
        budget_seconds = max(self.search.seconds_left, 0) + GRACE_SECONDS
        predictor = refitter.refit_ensemble(
            ensemble, min(1.0, budget_seconds / sum(member.refit_seconds for member in members))
        )
        libraries = {
            library for member in members if (library := WORKFLOWS[member.config.family_name].required_module)
        }
        model_class = TunedClassifier if self.task.is_classification else TunedRegressor
        model = model_class(
            self.task, refitter.columns, predictor, get_installed_versions(*sorted(libraries))
        )
        if isinstance(model, TunedRegressor):
            model.intervals_ = Intervals.fit(ensemble.predict("validation"), self.validation_scorer)
        return FinalModel(
            model,
            training_rows=self.search.split.rows[refitter.training_indices[members[0].trial.number]],
            test_predictions=predictor.predict(self._test_features),
            fit_description=self._describe_refit(),
            report={
                "rejected_refits": sorted(refitter.rejected_numbers),
                "refit_rows": refitter.min_row_count,
            },
        )

    def predict_refitted_baseline(self, baseline: PipelineEnsemble) -> np.ndarray | None:
        refitter, candidate = self._refitter, baseline.members[0][1]
        has_time = candidate.refit_seconds <= self.search.seconds_left + GRACE_SECONDS / 3
        used_all_rows = refitter.min_row_count == self.task.shape.rows
        if candidate.trial.number in refitter.fitted_members or (has_time and used_all_rows):
            return refitter.refit_ensemble(baseline).predict(self._test_features)
        return None

    @cached_property
    def _test_features(self) -> FeatureMatrix:
        return self._refitter.columns.encode_features(self.search.frame, self.search.split.test)

    def _describe_refit(self) -> str:
        row_count, total_row_count = self._refitter.min_row_count, self.task.shape.rows
        if numbers := sorted(self._refitter.rejected_numbers):
            subject = f"trial{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"
            return (
                f"The refit of {subject} was clearly worse, so the model is fitted as it was in the search."
            )
        if row_count < total_row_count:
            return f"Refitted on a sample of {row_count:,} of the {total_row_count:,} rows, to save time."
        return f"Refitted on {row_count:,} training and validation rows."
