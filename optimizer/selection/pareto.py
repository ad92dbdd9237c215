"""Pareto fronts and hypervolumes. `costs` has the shape (points, objectives), and lower is better."""

import numpy as np


def find_pareto_front(costs: np.ndarray) -> np.ndarray:
    """Return the indices of the non-dominated rows of `costs`, with duplicates, by ascending first cost."""
    remaining_rows, front_rows = np.lexsort(costs.T[::-1]), []
    if costs.shape[1] == 2:
        return remaining_rows[_is_non_dominated(costs[remaining_rows])]
    while len(remaining_rows):
        remaining_costs, pivot = costs[remaining_rows], costs[remaining_rows[0]]
        front_rows.append(remaining_rows[(remaining_costs == pivot).all(axis=1)])
        remaining_rows = remaining_rows[(remaining_costs < pivot).any(axis=1)]
    return np.concatenate(front_rows) if front_rows else remaining_rows


def _is_non_dominated(sorted_costs: np.ndarray) -> np.ndarray:
    """Mark the front of two objectives in linear time. `sorted_costs` is in lexicographic order."""
    first_costs, second_costs = sorted_costs.T
    is_improvement = second_costs < np.r_[np.inf, np.minimum.accumulate(second_costs)][:-1]
    last_improvements = np.maximum.accumulate(np.where(is_improvement, np.arange(len(first_costs)), 0))
    return (first_costs == first_costs[last_improvements]) & (second_costs == second_costs[last_improvements])


def compute_reference_point(costs: np.ndarray) -> np.ndarray:
    """Return the point that lies a tenth of each objective's range in `costs` beyond its worst cost."""
    spans = np.ptp(costs, axis=0)
    return costs.max(axis=0) + 0.1 * np.where(spans > 0, spans, 1.0)


def compute_hypervolume(costs: np.ndarray, reference_point: np.ndarray) -> float:
    """Return the volume that `costs` dominates, bounded by `reference_point`."""
    return _compute_dominated_volume(costs[(costs < reference_point).all(axis=1)], reference_point)


def _compute_dominated_volume(costs: np.ndarray, reference_point: np.ndarray) -> float:
    if len(costs) <= 1 or costs.shape[1] == 1:
        return float((reference_point - costs).prod(axis=1).max(initial=0.0))
    if costs.shape[1] == 2:
        first_costs, second_costs = costs[np.argsort(costs[:, 0])].T
        widths = np.diff(first_costs, append=reference_point[0])
        return float(widths @ (reference_point[1] - np.minimum.accumulate(second_costs)))
    # WFG algorithm: each point adds a slab whose base is its face minus what earlier points cover.
    costs = costs[find_pareto_front(costs)]
    faces, depths = costs[:, 1:], reference_point[0] - costs[:, 0]
    return sum(
        float(depths[row]) * _compute_exclusive_volume(face, faces[:row], reference_point[1:])
        for row, face in enumerate(faces)
    )


def _compute_exclusive_volume(point: np.ndarray, others: np.ndarray, reference_point: np.ndarray) -> float:
    """Return the volume that `point` dominates and no row of `others` does."""
    shared_volume = _compute_dominated_volume(np.maximum(others, point), reference_point)
    return float((reference_point - point).prod()) - shared_volume
