"""The finalization of a neural study."""

from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np

from optimizer.evaluation import Arrays
from optimizer.neural import diagnostics
from optimizer.neural.blueprint import build_blueprint
from optimizer.neural.inputs import Encoding, build_columns
from optimizer.neural.member_selection import NetworkCandidate, NetworkEnsemble, select_network_ensemble
from optimizer.neural.model import DeepEnsemble, Member, NeuralClassifier, NeuralRegressor
from optimizer.neural.network import configure_torch
from optimizer.neural.sizing import get_replicate_count
from optimizer.neural.space import resolve_settings
from optimizer.neural.uncertainty import compute_conformal_quantile
from optimizer.selection.eligibility import rank_trials
from optimizer.trials import Trial
from optimizer.versions import get_installed_versions
from optimizer.workflows.calibration import INTERVAL_COVERAGE
from optimizer.workflows.columns import Columns
from optimizer.workflows.evaluator import limit_threads_and_warnings
from optimizer.workflows.finalization.finalizer import MULTI_OBJECTIVE_REASON, Finalizer, FinalModel
from optimizer.workflows.planning.targets import encode_y_true

MAX_SHORTLISTED_TRIALS = 23  # besides the best trial; the catalog's `max_stored_trials` keeps their weights


class NetworkFinalizer(Finalizer[NetworkCandidate, NetworkEnsemble]):
    """A finalizer that builds a deep ensemble from the trials' stored weights, with no refit."""

    required_array = "weights"

    def create_candidate(self, trial: Trial, arrays: Arrays) -> NetworkCandidate:
        return NetworkCandidate(trial, arrays)

    def create_single(self, candidate: NetworkCandidate) -> NetworkEnsemble:
        return NetworkEnsemble.fit([(1.0, candidate)], self.task, self.validation_scorer)

    def select_ensemble(
        self, best: NetworkCandidate, baseline: NetworkCandidate | None
    ) -> NetworkEnsemble | None:
        replicates = [best, *self._train_replicates(best.trial)]
        ranked_trials = rank_trials(self.search.trials, self.task.sign)
        candidates = (self.load_candidate(trial) for trial in ranked_trials if trial is not best.trial)
        shortlist = islice(filter(None, candidates), MAX_SHORTLISTED_TRIALS)
        return select_network_ensemble(
            [*replicates, *shortlist], replicates, self.task, self.validation_scorer
        )

    def recommend_option(self, single: NetworkEnsemble, ensemble: NetworkEnsemble | None) -> tuple[str, str]:
        if self.task.objectives:
            return "single", MULTI_OBJECTIVE_REASON
        if ensemble is None:
            return (
                "single",
                "No ensemble fits the study's time and limits, so epistemic uncertainty is unknown.",
            )
        count = len(ensemble.members)
        return "ensemble", f"The disagreement between its {count} members measures epistemic uncertainty."

    def build_model(self, ensemble: NetworkEnsemble) -> FinalModel:
        frame, task, split = self.search.frame, self.task, self.search.split
        with limit_threads_and_warnings(self.search.threads), configure_torch(self.search.threads):
            columns = build_columns(frame, task, split.rows, self.search.reading)
            predictor = self._build_predictor(ensemble, columns)
            model_class = NeuralClassifier if task.is_classification else NeuralRegressor
            model = model_class(task, columns, predictor, get_installed_versions("torch"))
            if isinstance(model, NeuralRegressor):
                model.reach_ = float(
                    compute_conformal_quantile(
                        ensemble.predict_distribution("validation"), self.validation_scorer, INTERVAL_COVERAGE
                    )
                )
            test = predictor.predict_distribution(columns.encode_features(frame, split.test))
            uncertainty = {
                "calibration": diagnostics.compute_calibration_curve(
                    ensemble, self.validation_scorer, test, self.test_scorer
                ),
                "parts": diagnostics.summarize_uncertainty(test, task),
                "map": diagnostics.predict_on_grid(model, frame.iloc[split.rows]),
            }
        *_, (last_fold_training, _) = split.iter_folds()
        return FinalModel(
            model,
            training_rows=split.rows[last_fold_training],
            test_predictions=test.prediction,
            fit_description="Each network keeps the weights of its best epoch.",
            report={"uncertainty": uncertainty, "refit_rows": None},
        )

    def _train_replicates(self, trial: Trial) -> list[NetworkCandidate]:
        """Train the configuration of `trial` with new seeds while the time budget allows."""
        replicates = []
        first_replicate = 1 + max(other.replicate for other in self.search.trials)
        for replicate in range(first_replicate, first_replicate + get_replicate_count(self.task)):
            if (trial.seconds or 0) > self.search.seconds_left:
                break
            with suppress(FloatingPointError):
                replicates.append(replace(self.reevaluate_trial(trial, replicate), is_replicate=True))
        return replicates

    def _build_predictor(self, ensemble: NetworkEnsemble, columns: Columns) -> DeepEnsemble:
        frame, task, split = self.search.frame, self.task, self.search.split
        features = columns.encode_features(frame, split.rows)
        y_true = encode_y_true(frame[task.target].iloc[split.rows], task)
        # In a split by time, only the last fold's network has trained on the latest rows.
        folds = list(enumerate(split.iter_folds(task.row_limit)))[-1 if split.by_time else 0 :]
        encodings = {fold: Encoding.fit(task, features, y_true, training) for fold, (training, _) in folds}
        members = [
            Member(
                weight / len(folds),
                build_blueprint(task, resolve_settings(task, candidate.trial.params)),
                np.array(candidate.arrays["weights"][fold]),
                fold,
                float(candidate.arrays["learned"][1]),
            )
            for weight, candidate in ensemble.members
            for fold in encodings
        ]
        return DeepEnsemble(members, encodings, ensemble.adjustment)
