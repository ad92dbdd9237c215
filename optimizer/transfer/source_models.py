"""An independent Gaussian process for each source."""

from collections.abc import Sequence

import numpy as np

from optimizer.bayesian.numerics import compute_squared_distances, standardize
from optimizer.bayesian.surrogates.base import SurrogateTrainingData
from optimizer.bayesian.surrogates.encoding import PointEncoder
from optimizer.bayesian.surrogates.gp import GaussianProcess, GaussianProcessPosterior
from optimizer.space import Space
from optimizer.transfer.candidates import TransferCandidates
from optimizer.transfer.output_warping import normalize_and_warp_costs
from optimizer.transfer.sources import SourceTask

MAX_TOTAL_ROWS = 6_000
MIN_ROWS_PER_SOURCE, MAX_ROWS_PER_SOURCE = 60, 200


class SourceModels:
    """The sources' models. Predictions have one row per source, standardized over the candidates."""

    def __init__(self, space: Space, sources: Sequence[SourceTask]) -> None:
        self.encoder = encoder = PointEncoder(space)
        self.candidates = TransferCandidates(encoder, sources)
        max_rows = min(max(MAX_TOTAL_ROWS // len(sources), MIN_ROWS_PER_SOURCE), MAX_ROWS_PER_SOURCE)
        # A source's model is constant in the parameters that the source lacks.
        self._masks = [source.has_parameter[encoder.feature_columns] for source in sources]
        self._models: list[GaussianProcessPosterior] = []
        for source, mask in zip(sources, self._masks, strict=True):
            rows = source.select_training_rows(max_rows)
            targets = standardize(normalize_and_warp_costs(source.costs)[0])
            features = encoder.encode_points(source.points[rows]) * mask
            data = SurrogateTrainingData(encoder, features, targets[rows])
            self._models.append(GaussianProcess().fit(data, np.random.default_rng(0)))
        lengthscales = np.median([model.lengthscales for model in self._models], axis=0)
        self._inverse_lengthscales = 1 / lengthscales[encoder.feature_columns]
        predictions = self._predict_unscaled(self.candidates.features)
        self._means, self._stds = (
            predictions.mean(axis=1)[:, None],
            np.maximum(predictions.std(axis=1), 0.1)[:, None],
        )
        self.candidate_predictions = (predictions - self._means) / self._stds

    def _predict_unscaled(self, features: np.ndarray) -> np.ndarray:
        pairs = zip(self._models, self._masks, strict=True)
        return np.array([model.predict(features * mask).mean for model, mask in pairs])

    def predict(self, features: np.ndarray) -> np.ndarray:
        """Return the standardized predictions at `features`, with shape (sources, points)."""
        if features is self.candidates.features:
            return self.candidate_predictions
        return (self._predict_unscaled(features) - self._means) / self._stds

    def compute_residual_kernel(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Return the kernel of a study's specific residual between the rows of `a` and `b`.

        It is a Matérn-5/2 kernel with the median lengthscales.
        """
        r = np.sqrt(
            5 * compute_squared_distances(a * self._inverse_lengthscales, b * self._inverse_lengthscales)
        )
        return (1 + r + r * r / 3) * np.exp(-r)
