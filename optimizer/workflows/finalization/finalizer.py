"""The finalization of every workflow: select on validation rows, build the model, and only then test it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from optimizer.errors import InputError
from optimizer.evaluation import Arrays, Evaluator, Run
from optimizer.trials import State, Trial
from optimizer.workflows.calibration import apply_threshold
from optimizer.workflows.drift import fit_drift
from optimizer.workflows.evaluator import evaluator, limit_threads_and_warnings
from optimizer.workflows.finalization import reports
from optimizer.workflows.finalization.candidates import CandidateT, WeightedEnsemble
from optimizer.workflows.model import TunedClassifier, TunedModel, TunedRegressor
from optimizer.workflows.scoring.pooled_bootstrap import HeldOutPredictions
from optimizer.workflows.scoring.scorer import RowScorer, build_stored_scorers
from optimizer.workflows.workflow import FinalizationResult, FinishedSearch

MULTI_OBJECTIVE_REASON = "The study has additional objectives, and an ensemble is larger and slower."

EnsembleT = TypeVar("EnsembleT", bound=WeightedEnsemble)


@dataclass(frozen=True)
class FinalModel:
    """The model that a workflow has built from the recommended ensemble."""

    model: TunedModel
    training_rows: np.ndarray  # the table rows that its first member was fitted on
    test_predictions: np.ndarray  # for all test rows, before the decision threshold shifts them
    fit_description: str  # one sentence of the report's summary
    report: dict[str, Any]  # "refit_rows", and the entries that only this workflow has


class Finalizer(ABC, Generic[CandidateT, EnsembleT]):
    """The steps from a finished search to a model and its report. A workflow implements the abstract ones."""

    required_array: str  # a trial is a candidate only if it has stored this array

    def __init__(self, search: FinishedSearch) -> None:
        self.search, self.task = search, search.task
        self.stored_scorers = build_stored_scorers(search.frame, search.task, search.split)
        self.validation_scorer = self.stored_scorers["validation"]
        self.test_scorer = RowScorer.from_rows(search.frame, search.task, search.split, search.split.test)
        self._evaluator: Evaluator | None = None

    @abstractmethod
    def create_candidate(self, trial: Trial, arrays: Arrays) -> CandidateT:
        """Return the ensemble candidate for `trial` and the `arrays` of its evaluation."""

    @abstractmethod
    def create_single(self, candidate: CandidateT) -> EnsembleT:
        """Return the ensemble whose only member is `candidate`."""

    @abstractmethod
    def select_ensemble(self, best: CandidateT, baseline: CandidateT | None) -> EnsembleT | None:
        """Select an ensemble of two or more trials.

        Args:
            best: The recommended trial.
            baseline: Trial 0, or None if it is not complete or its arrays are no longer stored.

        Returns:
            The ensemble, or None if the study's limits allow none.
        """

    @abstractmethod
    def recommend_option(self, single: EnsembleT, ensemble: EnsembleT | None) -> tuple[str, str]:
        """Choose between `single` and `ensemble`, and return "single" or "ensemble" with the reason."""

    @abstractmethod
    def build_model(self, ensemble: EnsembleT) -> FinalModel:
        """Build the final model from `ensemble`. `finalize` then sets its decision threshold or drift."""

    def predict_refitted_baseline(self, baseline: EnsembleT) -> np.ndarray | None:
        """Predict the test rows with a baseline that is refitted as the final model was, if there is one."""
        return None

    def finalize(self) -> FinalizationResult:
        """Select, build and test the final model, and return it with its report.

        Raises:
            InputError: If the recommended trial is not complete.
        """
        with limit_threads_and_warnings(1):  # only fits gain from more threads, and they set their own limit
            best, baseline_candidate = self._load_best_and_baseline()
            single = self.create_single(best)
            baseline = self.create_single(baseline_candidate) if baseline_candidate else None
            ensemble = self.select_ensemble(best, baseline_candidate)
            self._evaluator = None  # frees its preprocessed folds before the model is built
            options = {"baseline": baseline, "single": single, "ensemble": ensemble}
            report: dict[str, Any] = {
                name: option and option.summarize(self.stored_scorers) for name, option in options.items()
            }
            report["recommended"], report["reason"] = self.recommend_option(single, ensemble)
            recommended = options[report["recommended"]]
            assert recommended

            final_model = self.build_model(recommended)
            gain = self._estimate_gain(recommended, final_model, baseline) if baseline else None
            predictions = HeldOutPredictions(recommended.predict("validation"), final_model.test_predictions)
            self._calibrate_model(final_model, predictions.validation, recommended.threshold)
            report |= final_model.report | reports.build_test_report(
                self.task, self.validation_scorer, self.test_scorer, predictions, recommended.threshold
            )
        report["errors_drift"] = (
            isinstance(final_model.model, TunedRegressor) and final_model.model.drift_ is not None
        )
        report |= {
            "gain": gain,
            "verdict": reports.describe_gain(gain),
            "versions": final_model.model.versions,
        }
        report["summary"] = reports.summarize_report(self.task, report, final_model.fit_description)
        return FinalizationResult(final_model.model, report)

    def load_candidate(self, trial: Trial) -> CandidateT | None:
        """Return the trial as a candidate, or None if its arrays are no longer stored."""
        arrays = self.search.load_arrays(trial.number)
        return self.create_candidate(trial, arrays) if arrays and self.required_array in arrays else None

    def reevaluate_trial(self, trial: Trial, replicate: int) -> CandidateT:
        """Evaluate the trial's configuration again, with the seed of `replicate`."""
        self._evaluator = self._evaluator or evaluator(self.search.frame, self.task, self.search.split)
        run = Run(trial.params, replicate=replicate, threads=self.search.threads)
        return self.create_candidate(trial, self._evaluator.evaluate(run).arrays)

    def _load_best_and_baseline(self) -> tuple[CandidateT, CandidateT | None]:
        complete_trials = {
            trial.number: trial for trial in self.search.trials if trial.state == State.COMPLETE
        }
        if (number := self.search.recommended_number) not in complete_trials:
            raise InputError("recommended", f"Trial {number} is not complete, so it has no model.")
        trial = complete_trials[number]
        best = self.load_candidate(trial) or self.reevaluate_trial(trial, trial.replicate)
        return best, self.load_candidate(complete_trials[0]) if 0 in complete_trials else None

    def _estimate_gain(
        self, recommended: EnsembleT, final_model: FinalModel, baseline: EnsembleT
    ) -> dict[str, Any]:
        """Report the gain with both models refitted or neither, so that they have seen the same rows."""
        refitted = self.predict_refitted_baseline(baseline)
        if refitted is None:
            scorer = self.stored_scorers["test"]
            test_predictions = recommended.predict("test"), baseline.predict("test")
        else:
            scorer, test_predictions = self.test_scorer, (final_model.test_predictions, refitted)
        held_out = (
            HeldOutPredictions(
                option.predict_thresholded("validation"), apply_threshold(test, option.threshold)
            )
            for option, test in zip((recommended, baseline), test_predictions, strict=True)
        )
        gain = reports.build_gain_report(self.task, self.validation_scorer, scorer, *held_out)
        return gain | {"refitted": refitted is not None}

    def _calibrate_model(self, final_model: FinalModel, validation: np.ndarray, threshold: float) -> None:
        model, frame, split = final_model.model, self.search.frame, self.search.split
        if isinstance(model, TunedClassifier):
            model.threshold_ = threshold
        elif isinstance(model, TunedRegressor):
            model.drift_ = fit_drift(
                frame,
                self.task,
                split,
                model.columns,
                self.validation_scorer,
                validation,
                final_model.training_rows,
            )
