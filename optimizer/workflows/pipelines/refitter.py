"""The refit of trials on the training and validation rows, with a check that rejects a worse refit."""

import math
from collections.abc import Iterator

import numpy as np

from optimizer.confidence_intervals import Z_90
from optimizer.workflows.columns import Columns
from optimizer.workflows.evaluator import limit_threads_and_warnings
from optimizer.workflows.learning import Member
from optimizer.workflows.model import Blend
from optimizer.workflows.pipelines.config import PipelineConfig
from optimizer.workflows.pipelines.fitting import PreprocessedRows, derive_fit_seed, fit_staged
from optimizer.workflows.pipelines.member_selection import RESAMPLE_COUNT, PipelineCandidate, PipelineEnsemble
from optimizer.workflows.pipelines.preprocessing import fit_preprocessor
from optimizer.workflows.scoring.scorer import RowScorer
from optimizer.workflows.workflow import FinishedSearch

MIN_REFIT_ROWS = 2_000
MAX_CHECKED_ROWS = 2_000
# Ratios of a refit's loss to its trial's. Between the two, a bootstrap test decides.
TOLERATED_LOSS_RATIO, REJECTED_LOSS_RATIO = 1.1, 2.0


class Refitter:
    """A cache that refits each trial once, however many ensembles include it. It reads no test row."""

    def __init__(self, search: FinishedSearch, validation_scorer: RowScorer) -> None:
        frame, task, split = search.frame, search.task, search.split
        self.search, self.task = search, task
        self.columns = Columns.from_frame(frame, task, split.rows, search.reading)
        self.features = self.columns.encode_features_lazily(frame, split.rows)
        self.development_scorer = RowScorer.from_rows(frame, task, split, split.rows)
        self.fitted_members: dict[int, Member] = {}  # by trial number, here and below
        self.training_indices: dict[int, np.ndarray] = {}  # indices in `split.rows`
        self.rejected_numbers: set[int] = set()

        rng = np.random.default_rng(task.seed)
        self._check_indices = rng.permutation(len(validation_scorer.y_true))[:MAX_CHECKED_ROWS]
        # A smooth loss detects a failed fit on fewer rows than a metric of classes or ranks.
        metric = (
            "log_loss" if task.is_classification else "rmse" if task.metric in ("r2", "mse") else task.metric
        )
        self._check_scorer = validation_scorer.select_rows(self._check_indices).with_metric(metric)
        assert self._check_scorer.row_indices is not None
        self._check_features = self.columns.encode_features(frame, self._check_scorer.row_indices)

    @property
    def min_row_count(self) -> int:
        """The smallest number of training rows of any fit so far."""
        return min(map(len, self.training_indices.values()))

    def refit_ensemble(self, ensemble: PipelineEnsemble, row_fraction: float = 1.0) -> Blend:
        """Refit the members of `ensemble` on `row_fraction` of the rows, and return them as a predictor.

        A member whose refit is clearly worse than its trial is fitted on one of the trial's folds instead.
        """
        for _, candidate in ensemble.members:
            if candidate.trial.number not in self.fitted_members:
                self._refit_with_fallback(candidate, row_fraction)
        members = [
            (weight, self.fitted_members[candidate.trial.number], candidate.learned)
            for weight, candidate in ensemble.members
        ]
        return Blend(members, self.task.is_classification, ensemble.calibration)

    def _refit_with_fallback(self, candidate: PipelineCandidate, row_fraction: float) -> None:
        """Keep the first fit that passes the check or, if none does, the one with the lowest loss.

        A refit has trained on the validation rows, so it should predict them at least as well as the
        trial did without having seen them.
        """
        number, lowest_loss = candidate.trial.number, math.inf
        trial_predictions = candidate.get_predictions("validation")[self._check_indices]
        for attempt, (config, rows, seed) in enumerate(self._plan_fits(candidate, row_fraction)):
            try:
                member = self._fit_member(config, rows, seed)
                predictions = candidate.learned.adjust_predictions(
                    member.predict(self._check_features), self.task.is_classification
                )
            except (ValueError, FloatingPointError):  # how scikit-learn reports a fit that diverged
                if attempt:
                    raise
                continue
            if not (loss := self._check_scorer.score(predictions)) < lowest_loss:
                continue
            self.fitted_members[number], self.training_indices[number], lowest_loss = member, rows, loss
            if attempt:
                self.rejected_numbers.add(number)
            if not self._is_clearly_worse(predictions, trial_predictions):
                return
        if number not in self.fitted_members:
            raise FloatingPointError(f"Every refit of trial {number} gave predictions that are not finite.")

    def _is_clearly_worse(self, predictions: np.ndarray, trial_predictions: np.ndarray) -> bool:
        scorer = self._check_scorer
        loss, trial_loss = scorer.score(predictions), scorer.score(trial_predictions)
        if loss <= TOLERATED_LOSS_RATIO * trial_loss:
            return False
        if loss > REJECTED_LOSS_RATIO * trial_loss:
            return True
        resamples = scorer.draw_resamples(RESAMPLE_COUNT, self.task.seed)
        losses = scorer.compute_scores(predictions, resamples)
        differences = losses - scorer.compute_scores(trial_predictions, resamples)
        return bool(loss - trial_loss > Z_90 * differences.std())

    def _plan_fits(
        self, candidate: PipelineCandidate, row_fraction: float
    ) -> Iterator[tuple[PipelineConfig, np.ndarray, int]]:
        """Yield the configuration, rows and seed of the refit, and then those of the trial's own fits."""
        task, config, split = self.task, candidate.config, self.search.split
        iteration_key, iterations = config.family.iteration_parameter, candidate.learned.iterations

        def scale_iterations(factor: float) -> PipelineConfig:
            if iterations and iteration_key:
                return config.with_settings({iteration_key: math.ceil(iterations * factor)})
            return config

        row_count = min(
            task.shape.rows, config.family.max_row_count, max(MIN_REFIT_ROWS, row_fraction * task.shape.rows)
        )
        # More rows support more iterations. A trial that did not stop early never gets fewer.
        min_factor = (
            1 if iterations and iteration_key and iterations > 0.9 * config.settings[iteration_key] else 0
        )
        factor = min(max(math.sqrt(row_count / task.trial_row_count), min_factor), 2)
        yield scale_iterations(factor), np.arange(int(row_count)), task.seed

        folds = list(enumerate(split.iter_folds(task.row_limit)))[: task.folds]
        for fold, (training, _) in reversed(folds[-1:] if split.by_time else folds):
            seed = derive_fit_seed(task.seed, candidate.trial.replicate, fold)
            yield scale_iterations(1), training, seed

    def _fit_member(self, config: PipelineConfig, rows: np.ndarray, seed: int) -> Member:
        preprocessor, x = fit_preprocessor(config, self.features, rows, self.development_scorer.y_true)
        train = PreprocessedRows(
            x,
            self.development_scorer.y_true[rows],
            self.development_scorer.weights[rows] if self.task.weight else None,
        )
        threads = config.select_thread_count(self.search.threads)
        with limit_threads_and_warnings(threads):
            return next(fit_staged(config, preprocessor, train, None, seed=seed, threads=threads))
