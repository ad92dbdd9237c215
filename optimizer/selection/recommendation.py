"""The choice of the recommended trial."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from optimizer.selection.eligibility import EligibleTrials


@dataclass(frozen=True)
class Recommendation:
    """The recommended trial of a search.

    Attributes:
        number: The trial's number.
        values: One score per objective, each the mean over the configuration's runs.
        rule: The reason for the choice, as text for the user.
    """

    number: int
    values: tuple[float, ...]
    rule: str

    @property
    def value(self) -> float:
        """The mean score of the first objective."""
        return self.values[0]


def recommend_trial(eligible: EligibleTrials, signs: ArrayLike) -> Recommendation | None:
    """Recommend the earliest eligible trial with the best mean of the first objective.

    Args:
        eligible: The result of `select_eligible`.
        signs: For each objective, 1 if it is minimized and -1 if it is maximized.

    Returns:
        The recommendation, or None if no trial is eligible.
    """
    if not len(eligible):
        return None
    costs = eligible.costs[:, 0]
    index = costs.argmin()
    if (tie_count := np.count_nonzero(costs == costs[index])) > 1:
        rule = f"{tie_count:,} trials tie for the best score; this is the earliest of them."
    elif eligible.run_counts[index] > 1:
        rule = f"It has the best mean score, over {eligible.run_counts[index]:,} runs."
    else:
        rule = "It has the best score."
    if eligible.all_reruns_failed:
        rule += " Its reruns failed, as did all others."
    if eligible.rejected_number is not None:
        rule += f" Trial {eligible.rejected_number} scored better once, but its reruns failed."
    values = np.multiply(signs, eligible.costs[index])
    return Recommendation(int(eligible.numbers[index]), tuple(values.tolist()), rule)
