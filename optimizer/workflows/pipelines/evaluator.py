"""The evaluation of one pipeline configuration."""

import math
import pickle
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from optimizer.evaluation import Evaluation, Run
from optimizer.workflows.calibration import apply_threshold, fit_calibration_and_threshold
from optimizer.workflows.evaluator import TRAIN_SAMPLE_SIZE, EvaluationBuilder, limit_threads_and_warnings
from optimizer.workflows.learning import Learned, Member
from optimizer.workflows.pipelines import portfolio
from optimizer.workflows.pipelines.config import PipelineConfig
from optimizer.workflows.pipelines.fidelity import get_fidelity_schedule
from optimizer.workflows.pipelines.fitting import derive_fit_seed, fit_staged
from optimizer.workflows.pipelines.folds import FoldCache, PreprocessedFold
from optimizer.workflows.planning.splits import DataSplit
from optimizer.workflows.task import Task

SQUARED_METRICS = ("rmse", "mse", "r2")


@dataclass
class FoldFit:
    """One fold's fitted model and its predictions."""

    fold: PreprocessedFold
    member: Member | None
    fit_seconds: float
    losses: np.ndarray | None  # the validation loss per boosting iteration
    iterations: int | None = None
    validation: np.ndarray = field(default_factory=lambda: np.empty(0))
    test: np.ndarray | None = None
    predict_seconds: float = 0.0  # per 1,000 rows

    def predict_validation(self, iterations: int | None) -> None:
        """Predict the validation rows with `iterations` boosting iterations, unless already done.

        Raises:
            FloatingPointError: If a prediction is not finite.
        """
        if self.member and (iterations != self.iterations or not len(self.validation)):
            started_at = time.perf_counter()
            self.validation = self.member.predict_preprocessed(self.fold.validation.x, iterations)
            row_seconds = (time.perf_counter() - started_at) / len(self.validation)
            self.iterations = iterations
            self.predict_seconds = 1_000 * (row_seconds + self.fold.seconds_per_row)
            if not np.isfinite(self.validation).all():
                raise FloatingPointError("The model diverged: its predictions are not finite.")

    def release_model(self) -> None:
        """Predict the fold's test rows, and then free the model."""
        if self.member and len(self.fold.test):
            self.test = self.member.predict_preprocessed(self.fold.test, self.iterations)
        self.member = None


def select_iteration_count(fits: list[FoldFit]) -> int | None:
    """Return the iteration count with the lowest validation loss summed over `fits`, if they have one.

    All folds share the count, because stopping each at its own optimum would make the score optimistic.
    """
    curves = [fit.losses for fit in fits if fit.losses is not None]
    if not curves:
        return None
    max_length = max(map(len, curves))
    padded = [np.pad(curve, (0, max_length - len(curve)), "edge") for curve in curves]
    return int(np.sum(padded, axis=0).argmin()) + 1


def measure_pickle_bytes(member: Member) -> int:
    """Return the size of the pickled `member`, without copying its arrays."""
    sizes: list[int] = []
    payload = pickle.dumps(member, 5, buffer_callback=lambda buffer: sizes.append(buffer.raw().nbytes))
    return len(payload) + sum(sizes)


class PipelineEvaluator:
    """An evaluator that reports intermediate values over folds, iterations or sample sizes."""

    def __init__(self, frame: pd.DataFrame, task: Task, split: DataSplit) -> None:
        self.task, self.folds = task, FoldCache(frame, task, split)
        self.fidelity, self.steps = get_fidelity_schedule(task)
        self.builder = EvaluationBuilder(frame, task, split)
        self.scorer = self.builder.validation_scorer
        self.portfolio_configs = [portfolio.get_baseline_config(task), *portfolio.build_portfolio(task)]

    def evaluate(self, run: Run) -> Evaluation:
        requested = PipelineConfig.from_params(self.task, run.params)
        config = portfolio.apply_time_budget(requested)
        if (key := config.family.iteration_parameter) and config.settings[key] != requested.settings[key]:
            print(f"To fit the time budget, {key} is cut to {config.settings[key]:,}.")
        run = replace(run, threads=config.select_thread_count(run.threads))
        with limit_threads_and_warnings(run.threads):
            for step, fits in self._iter_steps(config, run):
                learned, predictions = self._fit_adjustments(config, fits)
                value = self.scorer.select_rows(slice(len(predictions))).score(predictions)
                if step < self.steps[-1] and math.isfinite(value) and run.report(step, value):
                    return Evaluation(value)
            run.report(step, value)
            return self._build_evaluation(fits, learned, predictions)

    def _iter_steps(self, config: PipelineConfig, run: Run) -> Iterator[tuple[int, list[FoldFit]]]:
        """Yield each step of the fidelity schedule with the fits that its intermediate value is based on."""
        fractions = [step / self.steps[-1] for step in self.steps]
        if self.fidelity == "folds":
            fits: list[FoldFit] = []
            for fold_index, step in enumerate(self.steps):
                if fits and fits[-1].losses is None:
                    fits[-1].release_model()
                fits += self._fit_fold(config, run, fold_index)
                yield step, fits
        elif self.fidelity == "iterations":
            stages = self._fit_fold(config, run, 0, fractions=fractions)
            for step, fit in zip(self.steps, stages, strict=True):
                yield step, [fit]
        else:
            # Replicates and portfolio configurations are never discarded, so they skip the subsamples.
            skips_subsamples = run.replicate or any(map(config.has_same_settings, self.portfolio_configs))
            schedule = list(zip(self.steps, fractions, strict=True))
            for step, fraction in schedule[-1:] if skips_subsamples else schedule:
                yield step, list(self._fit_fold(config, run, 0, row_fraction=fraction))

    def _fit_fold(
        self,
        config: PipelineConfig,
        run: Run,
        fold_index: int,
        row_fraction: float = 1.0,
        fractions: list[float] | None = None,
    ) -> Iterator[FoldFit]:
        fold = self.folds.get_fold(config, fold_index, row_fraction)
        seed = derive_fit_seed(self.task.seed, run.replicate, fold_index)
        members = fit_staged(
            config,
            fold.preprocessor,
            fold.train,
            fold.validation,
            seed=seed,
            threads=run.threads,
            fractions=fractions or [1.0],
        )
        fit_seconds, resumed_at = fold.fit_seconds, time.perf_counter()
        for member in members:
            fit_seconds += time.perf_counter() - resumed_at
            yield FoldFit(fold, member, fit_seconds, config.family.get_validation_losses(member.estimator))
            resumed_at = time.perf_counter()

    def _fit_adjustments(self, config: PipelineConfig, fits: list[FoldFit]) -> tuple[Learned, np.ndarray]:
        """Fit `Learned` on the validation rows of `fits`, and return it with the adjusted predictions."""
        learned = Learned(select_iteration_count(fits))
        has_all_folds = len(fits) == len(self.folds.fold_indices)
        for fit in fits if has_all_folds else fits[-1:]:
            fit.predict_validation(learned.iterations)
        raw_predictions = np.concatenate([fit.validation for fit in fits])
        scorer = self.scorer.select_rows(slice(len(raw_predictions)))
        if self.task.is_classification:
            calibration, threshold = fit_calibration_and_threshold(raw_predictions, scorer)
            learned = replace(learned, calibration=calibration, threshold=threshold)
        elif config.settings["target_transform"] != "none" and self.task.metric in SQUARED_METRICS:
            weighted = scorer.weights * raw_predictions
            factor = weighted @ scorer.y_true / (weighted @ raw_predictions or 1.0)  # weighted least squares
            learned = replace(learned, factor=float(np.clip(factor, 0.5, 2)))
        return learned, self._adjust_predictions(raw_predictions, learned)

    def _adjust_predictions(self, raw_predictions: np.ndarray, learned: Learned) -> np.ndarray:
        """Apply `learned`. Probabilities are cast to float32, so that a stored trial scores the same."""
        predictions = apply_threshold(
            learned.adjust_predictions(raw_predictions, self.task.is_classification), learned.threshold
        )
        return predictions.astype(np.float32) if self.task.is_classification else predictions

    def _build_evaluation(self, fits: list[FoldFit], learned: Learned, validation: np.ndarray) -> Evaluation:
        last_fit = fits[-1]
        assert last_fit.member
        train_sample = last_fit.fold.train.x[:TRAIN_SAMPLE_SIZE]
        raw_train = last_fit.member.predict_preprocessed(train_sample, last_fit.iterations)
        train = self._adjust_predictions(raw_train, learned)
        metrics = {
            "fit_seconds": float(np.mean([fit.fit_seconds for fit in fits])),
            "predict_seconds": float(np.mean([fit.predict_seconds for fit in fits])),
            "model_bytes": float(measure_pickle_bytes(last_fit.member)),
        }
        raw_test = np.empty((sum(map(len, self.folds.test_indices)), *validation.shape[1:]))
        for fit, rows in zip(fits, self.folds.test_indices, strict=True):
            fit.release_model()
            if fit.test is not None:
                raw_test[rows] = fit.test
        test = self._adjust_predictions(raw_test, learned)
        return self.builder.build_evaluation(
            validation, test, train, metrics, {"learned": learned.to_array()}
        )
