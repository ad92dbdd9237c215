"""The deep ensemble that users download. It holds NumPy arrays, and builds its networks when it predicts.

model.joblib pickles these classes, so their import paths and attribute names must not change.
"""

from collections import ChainMap
from collections.abc import Container
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from optimizer.neural.blueprint import Blueprint
from optimizer.neural.inputs import Encoding
from optimizer.neural.network import DeviceInputs, Network, select_device
from optimizer.neural.uncertainty import PredictiveDistribution, combine_predictions
from optimizer.workflows.calibration import Calibration
from optimizer.workflows.columns import FeatureMatrix, take_rows
from optimizer.workflows.model import TunedClassifier, TunedModel, TunedRegressor

BATCH_ROW_COUNT = 20_000


@dataclass(frozen=True)
class Member:
    """One trained network of a deep ensemble.

    Attributes:
        weight: Its weight in the ensemble.
        blueprint: Its architecture.
        numbers: Its parameters and batch norm statistics, as the flat vector `Network.weights`.
        fold: The fold that it was trained on, which selects its `Encoding`.
        widening: The factor on its predicted standard deviations.
    """

    weight: float
    blueprint: Blueprint
    numbers: np.ndarray
    fold: int
    widening: float


@dataclass(frozen=True)
class Adjustment:
    """The calibration of a whole ensemble, fitted on the validation rows."""

    calibration: Calibration | None = None  # for classification
    threshold: float = 0.5
    widening: float = 1.0  # the factor on both variances, for regression

    def __call__(self, distribution: PredictiveDistribution) -> PredictiveDistribution:
        prediction = (
            self.calibration(distribution.prediction) if self.calibration else distribution.prediction
        )
        return PredictiveDistribution(
            prediction, self.widening * distribution.aleatoric, self.widening * distribution.epistemic
        )


@dataclass(frozen=True)
class DeepEnsemble:
    """The `Predictor` of a neural model: its networks, each fold's encoding, and their calibration."""

    members: list[Member]
    encodings: dict[int, Encoding]
    adjustment: Adjustment

    def predict_distribution(self, features: FeatureMatrix) -> PredictiveDistribution:
        """Return the calibrated prediction and its uncertainty for each row of `features`."""
        device = select_device()
        networks = [Network(member.blueprint, device, member.numbers) for member in self.members]
        batch_results = []
        for start in range(0, len(features), BATCH_ROW_COUNT):
            batch = take_rows(features, slice(start, start + BATCH_ROW_COUNT))
            inputs = {
                fold: DeviceInputs(encoding.inputs(batch), device)
                for fold, encoding in self.encodings.items()
            }
            weighted_predictions = []
            for member, network in zip(self.members, networks, strict=True):
                encoding = self.encodings[member.fold]
                predictions = encoding.decode_outputs(network.predict(inputs[member.fold]))
                if not encoding.classes:
                    predictions = predictions * [1, member.widening]
                weighted_predictions.append((member.weight, predictions))
            batch_results.append(
                vars(combine_predictions(weighted_predictions, bool(encoding.classes))).values()
            )
        return self.adjustment(PredictiveDistribution(*map(np.concatenate, zip(*batch_results, strict=True))))

    def predict(self, features: FeatureMatrix) -> np.ndarray:
        return self.predict_distribution(features).prediction

    def get_vocabulary(self, feature_index: int) -> Container[str]:
        encoders = (encoding.inputs.topics[feature_index] for encoding in self.encodings.values())
        return ChainMap(*(encoder.words_.vocabulary_ for encoder in encoders))


class NeuralModel(TunedModel):
    """The final model of a neural study. An image model also accepts an array or a list of images."""

    predictor: DeepEnsemble

    def _to_table(self, data: Any) -> Any:
        if self.task.shape.image and isinstance(data, np.ndarray | list):
            images = np.fromiter(data, object, len(data))
            return pd.DataFrame({self.task.features[0]: pd.Series(images, dtype=object)})
        return data

    def _predict_raw(self, table: pd.DataFrame) -> np.ndarray:
        return super()._predict_raw(self._to_table(table))

    def predict_table(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return the predictions with their aleatoric and epistemic uncertainty, and each image's file."""
        table = self._to_table(table)
        if isinstance(table, pd.DataFrame) and len(table):
            distribution = self.predictor.predict_distribution(self._encode_table(table))
        else:
            distribution = PredictiveDistribution(self._predict_raw(table), np.empty(0), np.empty(0))
        result = self._build_result_frame(distribution).set_index(table.index)
        if self.task.shape.image and "file" in table:
            result.insert(0, "file", table["file"])
        return result

    def _build_result_frame(self, distribution: PredictiveDistribution) -> pd.DataFrame:
        raise NotImplementedError


class NeuralClassifier(NeuralModel, TunedClassifier):
    """A deep ensemble for classification. Its uncertainties are entropies, in nats."""

    def _build_result_frame(self, distribution: PredictiveDistribution) -> pd.DataFrame:
        result = self.build_prediction_frame(self.to_class_probabilities(distribution.prediction))
        return result.assign(aleatoric=distribution.aleatoric, epistemic=distribution.epistemic)


class NeuralRegressor(NeuralModel, TunedRegressor):
    """A deep ensemble for regression. Its uncertainties are standard deviations, in the target's units.

    Attributes:
        reach_: The half-width of a prediction interval, in standard deviations. It is the conformal quantile
            that covers 90% of the validation rows.
    """

    reach_: float

    def predict_table(self, table: pd.DataFrame) -> pd.DataFrame:
        result = super().predict_table(table)
        return self.drift_.widen_bounds(result, table) if self.drift_ else result

    def _build_result_frame(self, distribution: PredictiveDistribution) -> pd.DataFrame:
        half_width = self.reach_ * distribution.standard_deviation
        return pd.DataFrame(
            {
                "prediction": distribution.prediction,
                "lower": distribution.prediction - half_width,
                "upper": distribution.prediction + half_width,
                "aleatoric": np.sqrt(distribution.aleatoric),
                "epistemic": np.sqrt(distribution.epistemic),
            }
        )
