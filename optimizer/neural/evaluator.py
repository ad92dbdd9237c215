"""The evaluation of one network configuration. It trains one network per fold, in lockstep."""

import math
import time
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from optimizer.evaluation import Evaluation, Run
from optimizer.neural.blueprint import build_blueprint
from optimizer.neural.inputs import Encoding, build_columns
from optimizer.neural.network import DeviceInputs, Network, configure_torch, select_device
from optimizer.neural.sizing import get_epoch_count
from optimizer.neural.space import resolve_settings
from optimizer.neural.training import Trainer, TrainingData
from optimizer.neural.uncertainty import fit_variance_scale
from optimizer.tables.schema import Reading
from optimizer.workflows.calibration import apply_threshold, tune_threshold
from optimizer.workflows.columns import take_rows
from optimizer.workflows.evaluator import TRAIN_SAMPLE_SIZE, EvaluationBuilder, limit_threads_and_warnings
from optimizer.workflows.planning.splits import DataSplit
from optimizer.workflows.scoring.scorer import RowScorer
from optimizer.workflows.task import Task

PATIENCE_FRACTION = 0.4  # early stopping waits this fraction of the epochs for a better score
MIN_PATIENCE = 10  # in epochs
MIN_THREADED_MULTIPLICATIONS = 2e8  # per step; on smaller steps, threads mostly wait for each other
DIVERGENCE_THRESHOLD = 1e6  # no output of a working network is this large


@dataclass(frozen=True)
class NetworkFold:
    """One fold's encoded rows, on the device."""

    encoding: Encoding
    training_data: TrainingData
    validation: DeviceInputs
    test: DeviceInputs
    training_sample: DeviceInputs  # the first training rows

    def predict(self, network: Network, rows: DeviceInputs) -> np.ndarray:
        """Return the decoded outputs of `network` for `rows`.

        Raises:
            FloatingPointError: If the outputs for the validation rows show that training diverged.
        """
        outputs = network.predict(rows)
        if rows is self.validation and not np.abs(outputs).max() < DIVERGENCE_THRESHOLD:
            raise FloatingPointError("The network diverged. A lower learning rate may help.")
        return self.encoding.decode_outputs(outputs)


@dataclass(frozen=True)
class Checkpoint:
    """The weights and validation predictions of all folds' networks after one epoch."""

    epoch: int
    sort_key: tuple[float, float]  # the score as a loss, and the log loss to break ties
    predictions: np.ndarray
    threshold: float
    weights: list[torch.Tensor]


class NetworkEvaluator:
    """An evaluator that reports the validation score after each epoch, and keeps the best epoch."""

    def __init__(self, frame: pd.DataFrame, task: Task, split: DataSplit) -> None:
        self.task, self.device = task, select_device()
        development_scorer = RowScorer.from_rows(frame, task, split, split.rows)
        columns = build_columns(frame, task, split.rows, Reading())
        features = columns.encode_features(frame, np.concatenate([split.rows, split.test]))
        fold_indices = split.iter_folds(task.row_limit)
        self.test_indices = split.assign_test_rows()

        def build_fold(training: np.ndarray, validation: np.ndarray, test: np.ndarray) -> NetworkFold:
            encoding = Encoding.fit(task, features, development_scorer.y_true, training)
            parts = (training, validation, len(split.rows) + test, training[:TRAIN_SAMPLE_SIZE])
            training_inputs, *other_inputs = (
                DeviceInputs(encoding.inputs(take_rows(features, part)), self.device) for part in parts
            )
            targets = encoding.encode_targets(development_scorer.y_true[training])
            weights = development_scorer.weights[training]
            weights = (weights / weights.mean()).astype(np.float32)
            tensors = (torch.tensor(array, device=self.device) for array in (targets, weights))
            return NetworkFold(encoding, TrainingData(training_inputs, *tensors), *other_inputs)

        with limit_threads_and_warnings(1):
            self.folds = [
                build_fold(*rows, test) for rows, test in zip(fold_indices, self.test_indices, strict=True)
            ]
        self.builder = EvaluationBuilder(frame, task, split)
        self.scorer = self.builder.validation_scorer

    def evaluate(self, run: Run) -> Evaluation:
        task, settings = self.task, resolve_settings(self.task, run.params)
        blueprint = build_blueprint(task, settings)
        epochs = get_epoch_count(task, settings, blueprint)
        if epochs < settings["epochs"]:
            print(f"To fit the time budget, the network trains for {epochs} epochs.")
        # Each configuration has its own initial weights, which decorrelates the ensemble members' errors.
        entropy = [task.seed, run.replicate, *repr(sorted(settings.items())).encode()]
        is_large = settings["batch_size"] * blueprint.multiplication_count >= MIN_THREADED_MULTIPLICATIONS
        with configure_torch(run.threads if is_large else 1):
            torch.manual_seed(int(np.random.default_rng(entropy).integers(2**31)))
            started_at, best = time.perf_counter(), None
            trainers = [Trainer(blueprint, settings, fold.training_data, epochs) for fold in self.folds]
            networks = [trainer.averaged_network for trainer in trainers]
            for epoch in range(1, epochs + 1):
                for trainer in trainers:
                    trainer.run_epoch()
                checkpoint = self._create_checkpoint(epoch, networks)
                if best is None or checkpoint.sort_key < best.sort_key:
                    best = checkpoint
                if run.report(epoch, value := task.sign * checkpoint.sort_key[0]):
                    return Evaluation(value)
                if epoch - best.epoch >= max(MIN_PATIENCE, PATIENCE_FRACTION * epochs):
                    break
            assert best
            for network, weights in zip(networks, best.weights, strict=True):
                network.weights.copy_(weights)
            return self._build_evaluation(best, networks, time.perf_counter() - started_at)

    def _create_checkpoint(self, epoch: int, networks: list[Network]) -> Checkpoint:
        pairs = zip(self.folds, networks, strict=True)
        predictions = np.concatenate([fold.predict(network, fold.validation) for fold, network in pairs])
        threshold = tune_threshold(predictions, self.scorer) if self.task.is_classification else 0.5
        value = self.builder.score_validation(self._to_y_pred(predictions, threshold))
        tie_breaker = (
            self.scorer.with_metric("log_loss").score(predictions) if self.task.is_classification else 0.0
        )
        weights = [network.weights.clone() for network in networks]
        return Checkpoint(epoch, (self.task.sign * value, tie_breaker), predictions, threshold, weights)

    def _to_y_pred(self, predictions: np.ndarray, threshold: float) -> np.ndarray:
        """Return `predictions` as they are scored and stored, so that a stored trial scores the same."""
        if self.task.is_classification:
            return apply_threshold(predictions, threshold).astype(np.float32)
        return predictions[:, 0]

    def _build_evaluation(self, best: Checkpoint, networks: list[Network], fit_seconds: float) -> Evaluation:
        task, last_fold = self.task, self.folds[-1]
        test = np.empty((sum(map(len, self.test_indices)), *best.predictions.shape[1:]))
        for fold, network, rows in zip(self.folds, networks, self.test_indices, strict=True):
            test[rows] = fold.predict(network, fold.test)
        started_at = time.perf_counter()
        train = self._to_y_pred(last_fold.predict(networks[-1], last_fold.training_sample), best.threshold)
        weights = torch.stack(best.weights).cpu().numpy()
        metrics = {
            "fit_seconds": fit_seconds,
            "predict_seconds": 1_000 * len(networks) * (time.perf_counter() - started_at) / len(train),
            "model_bytes": float(weights.nbytes),
            "parameters": float(networks[0].blueprint.parameters),
            "best_epoch": float(best.epoch),
        }
        std_scale, arrays = 1.0, {"weights": weights}
        if not task.is_classification:
            means, stds = best.predictions.T
            std_scale = math.sqrt(
                fit_variance_scale(self.scorer.y_true - means, stds**2, self.scorer.weights)
            )
            for part, predictions in (("validation", best.predictions), ("test", test)):
                arrays[f"{part}_deviations"] = std_scale * predictions[self.builder.stored_indices[part], 1]
        arrays["learned"] = np.array([best.threshold, std_scale])
        validation, test = (
            self._to_y_pred(predictions, best.threshold) for predictions in (best.predictions, test)
        )
        return self.builder.build_evaluation(validation, test, train, metrics, arrays)
