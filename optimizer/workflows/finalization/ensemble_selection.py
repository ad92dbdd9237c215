"""Greedy ensemble selection (Caruana et al.) over stored validation predictions."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

GREEDY_ROUND_COUNT = 20
MAX_MEMBERS = 8
MIN_WEIGHT = 0.04
BAG_COUNT = 6
MAX_BAGGED_PREDICTIONS = 20_000  # with more validation predictions than this, bagging gains nothing
MAX_DIVERSITY_WEIGHT = 0.7  # of an ensemble's total weight
MAX_DIVERSE_MEMBERS = 4
SIGNIFICANCE_Z_SCORE = 3.0  # selection bias alone puts the best of many trials ahead by 1 or 2

LossFunction = Callable[[np.ndarray, np.ndarray], float]  # takes predictions and each group's multiplicity
T = TypeVar("T")


def rank_members(weights: np.ndarray, candidates: Sequence[T]) -> list[tuple[float, T]]:
    """Return (weight, candidate) for the `candidates` with nonzero `weights`, by descending weight."""
    order = np.argsort(-weights, kind="stable")
    return [(float(weights[index]), candidates[index]) for index in order if weights[index]]


def select_weights(
    predictions: Sequence[np.ndarray],
    loss: LossFunction,
    resamples: np.ndarray,
    is_feasible: Callable[[np.ndarray], bool],
    prior_weights: np.ndarray | float = 0.0,
) -> np.ndarray:
    """Select ensemble weights by bagged greedy selection.

    On few rows a single greedy pass overfits, so passes on bootstrap resamples are averaged with it.

    Args:
        predictions: The validation predictions of each candidate.
        loss: The loss to minimize.
        resamples: The multiplicity of each group in each resample, with shape (resamples, groups).
        is_feasible: Returns whether a boolean mask of members meets the study's limits.
        prior_weights: Weights that are assigned in advance. The greedy passes distribute the remainder.

    Returns:
        One weight per candidate. They sum to one, or are all zero if no candidate is feasible.
    """
    unit_counts = np.ones(resamples.shape[1])
    bags = resamples[: BAG_COUNT if predictions[0].size < MAX_BAGGED_PREDICTIONS else 0]
    weights = _select_greedily(predictions, loss, unit_counts, is_feasible)
    for counts in bags:
        weights += 2 / BAG_COUNT * _select_greedily(predictions, loss, counts, is_feasible)
    weights = prior_weights + (1 - np.sum(prior_weights)) * weights / (weights.sum() or 1)
    is_member = np.zeros(len(weights), bool)
    for index in np.argsort(-weights, kind="stable")[:MAX_MEMBERS]:
        is_member[index] = weights[index] > MIN_WEIGHT * weights.sum()
        is_member[index] &= is_feasible(is_member)
    return weights * is_member / ((weights * is_member).sum() or 1)


def is_significantly_higher(losses: np.ndarray, reference_losses: np.ndarray) -> bool:
    """Return whether `losses` significantly exceed `reference_losses` on the same resamples."""
    differences = losses - reference_losses
    return bool(np.nanmean(differences) > SIGNIFICANCE_Z_SCORE * np.nanstd(differences))


def compute_diversity_weights(losses: np.ndarray, families: Sequence[str]) -> np.ndarray:
    """Return equal prior weights for the best candidate of each family that ties with the overall best.

    Where classes are nearly separable or rows are few, a few rows dominate the loss. The best model then owes
    its rank to selection bias, and is overconfident on new rows. So the total weight grows with the relative
    standard error of the best loss.

    Args:
        losses: Each candidate's loss on each resample, with shape (candidates, resamples).
        families: The model family of each candidate.
    """
    order = np.argsort(losses.mean(axis=1), kind="stable")
    best_losses, family_best = losses[order[0]], {families[index]: index for index in order[::-1]}
    tied_indices = [
        index
        for index in order
        if index in family_best.values() and not is_significantly_higher(losses[index], best_losses)
    ][:MAX_DIVERSE_MEMBERS]
    weights = np.zeros(len(losses))
    total_weight = min(MAX_DIVERSITY_WEIGHT, SIGNIFICANCE_Z_SCORE * best_losses.std() / best_losses.mean())
    if len(tied_indices) > 1 and total_weight > MAX_DIVERSE_MEMBERS * MIN_WEIGHT:
        weights[tied_indices] = total_weight / len(tied_indices)
    return weights


def _select_greedily(
    predictions: Sequence[np.ndarray],
    loss: LossFunction,
    group_counts: np.ndarray,
    is_feasible: Callable[[np.ndarray], bool],
) -> np.ndarray:
    """Return the weights of the best round of forward selection with replacement."""
    counts, prediction_sum = np.zeros(len(predictions)), np.zeros(predictions[0].shape)
    best_weights, best_loss = counts.copy(), np.inf
    for size in range(1, GREEDY_ROUND_COUNT + 1):
        indices = [
            index
            for index in range(len(counts))
            if counts[index] or is_feasible(_build_member_mask(counts, index))
        ]
        if not indices:
            break
        losses = np.nan_to_num(
            [loss((prediction_sum + predictions[index]) / size, group_counts) for index in indices],
            nan=np.inf,
        )
        best_index = indices[losses.argmin()]
        counts[best_index] += 1
        prediction_sum += predictions[best_index]
        if losses.min() < best_loss:
            best_weights, best_loss = counts / size, losses.min()
    return best_weights


def _build_member_mask(counts: np.ndarray, index: int) -> np.ndarray:
    mask = counts > 0
    mask[index] = True
    return mask
