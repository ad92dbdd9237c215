"""Ensemble candidates and weighted ensembles, built from the predictions that trials stored."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from optimizer.evaluation import Arrays
from optimizer.number_format import replace_non_finite
from optimizer.trials import Trial
from optimizer.workflows.calibration import Calibration, apply_threshold
from optimizer.workflows.scoring.scorer import RowScorer


@dataclass(frozen=True)
class EnsembleCandidate(ABC):
    """A complete trial with its stored arrays."""

    trial: Trial
    arrays: Arrays

    @property
    @abstractmethod
    def label(self) -> str:
        """The kind of model, for the report."""


CandidateT = TypeVar("CandidateT", bound=EnsembleCandidate)


@dataclass(frozen=True)
class WeightedEnsemble(ABC, Generic[CandidateT]):
    """Candidates with weights that sum to one. A single model is an ensemble with one member."""

    members: Sequence[tuple[float, CandidateT]]
    calibration: Calibration | None = None  # of a classifier's mean probabilities
    threshold: float = 0.5  # a binary classifier's decision threshold

    @abstractmethod
    def predict(self, part: str) -> np.ndarray:
        """Combine the members' stored predictions for `part`, which is "validation" or "test"."""

    def predict_thresholded(self, part: str) -> np.ndarray:
        """Return the predictions for `part`, shifted so that the metrics apply `threshold`."""
        return apply_threshold(self.predict(part), self.threshold)

    def summarize(self, scorers: dict[str, RowScorer]) -> dict[str, Any]:
        """Return the ensemble's entry in the report: its score on each part in `scorers`, and members."""
        scores = {
            part: replace_non_finite(scorer.score(self.predict_thresholded(part)))
            for part, scorer in scorers.items()
        }
        members = [
            {"number": member.trial.number, "family": member.label, "weight": weight}
            for weight, member in self.members
        ]
        return scores | {"members": members}
