"""Lower confidence bound (LCB) acquisition functions."""

from dataclasses import dataclass

import numpy as np

from optimizer.bayesian.acquisition.base import (
    AcquisitionContext,
    AcquisitionFactory,
    AcquisitionFunction,
    AnalyticAcquisitionFunction,
    PartialDerivatives,
)

DECAY_PERIOD = 10
FINAL_KAPPA_FRACTION = 0.005


@dataclass(frozen=True)
class NegativeLowerConfidenceBound(AnalyticAcquisitionFunction):
    """The bound `mean - kappa * std`, negated so that higher is better."""

    kappa: float

    def evaluate_moments(self, mean: np.ndarray, std: np.ndarray) -> np.ndarray:
        return self.kappa * std - mean

    def differentiate_moments(self, mean: np.ndarray, std: np.ndarray) -> PartialDerivatives:
        return -1.0, self.kappa


class LowerConfidenceBoundFactory(AcquisitionFactory):
    """The `lcb` acquisition, with a constant kappa."""

    option_name = "kappa"

    def build_function(self, context: AcquisitionContext) -> AcquisitionFunction:
        return NegativeLowerConfidenceBound(context.model, context.kappa)


class DecayingConfidenceBoundFactory(AcquisitionFactory):
    """The `lcb-decay` acquisition. Kappa decays periodically, so a search of any length keeps exploring."""

    option_name = "kappa"

    def build_function(self, context: AcquisitionContext) -> AcquisitionFunction:
        decay = FINAL_KAPPA_FRACTION ** (context.iteration % DECAY_PERIOD / DECAY_PERIOD)
        return NegativeLowerConfidenceBound(context.model, context.kappa * decay)
