"""Thompson sampling: minimize one sample path of the surrogate's posterior."""

from dataclasses import dataclass

import numpy as np

from optimizer.bayesian.acquisition.base import AcquisitionContext, AcquisitionFactory, AcquisitionFunction
from optimizer.bayesian.surrogates.base import SamplePath


@dataclass(frozen=True)
class NegativePosteriorSample:
    """A posterior sample path, negated so that higher is better."""

    sample_path: SamplePath

    def evaluate(self, features: np.ndarray) -> np.ndarray:
        return -self.sample_path(features)


class ThompsonSamplingFactory(AcquisitionFactory):
    """The `thompson` acquisition."""

    is_differentiable = False

    def build_function(self, context: AcquisitionContext) -> AcquisitionFunction:
        return NegativePosteriorSample(context.model.draw_sample_path(context.rng))
