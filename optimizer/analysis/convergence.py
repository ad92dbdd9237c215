"""Array functions for convergence plots. The web process calls them, so they import only NumPy."""

from dataclasses import dataclass

import numpy as np

from optimizer.directions import get_direction_sign

AXIS_MARGIN = 0.05
MIN_SCORES_FOR_FENCE = 8
OUTLIER_FENCE = 2.0  # in multiples of the distance from the best score to the worse quartile


def improvements(values: np.ndarray, direction: str) -> np.ndarray:
    """Return the indices at which the best score so far improves.

    Args:
        values: Scores in plot order, with NaN for a trial that has no score or is not eligible.
        direction: `"minimize"` or `"maximize"`.

    Returns:
        Ascending indices into `values`. A tie is not an improvement.
    """
    costs = np.where(np.isfinite(values), get_direction_sign(direction) * values, np.inf)
    return np.flatnonzero(costs < np.r_[np.inf, np.minimum.accumulate(costs)[:-1]])


@dataclass(frozen=True)
class ScoreAxisRange:
    """The range of a plot's score axis.

    Attributes:
        low: The lower end, including a margin.
        high: The upper end, including a margin.
        outside: The indices of the scores beyond the worse end, which a plot marks at its edge.
    """

    low: float
    high: float
    outside: np.ndarray


def useful_axis(values: np.ndarray, direction: str, include: float | None = None) -> ScoreAxisRange | None:
    """Compute a range for the score axis that excludes outliers and always contains the best score.

    Args:
        values: Scores, with NaN for a trial that has none.
        direction: `"minimize"` or `"maximize"`.
        include: Another score to include, such as the baseline's, unless that would compress the other
            scores into less than a tenth of the axis.

    Returns:
        An object with the axis limits `low` and `high` and the indices of the outliers, `outside`,
        or `None` if there are no scores.
    """
    sign = get_direction_sign(direction)
    costs = sign * values
    finite_costs = costs[np.isfinite(costs)]
    if not len(finite_costs):
        return None
    best = finite_costs.min()
    # Scores that tie with the best would shrink the range to nothing, so they count once.
    worse_costs = finite_costs[finite_costs > best]
    fence = best
    if len(worse_costs):
        median, quartile = np.quantile(worse_costs - best, [0.5, 0.75], method="lower")
        # The bound from the median still holds if over a quarter of the trials diverged.
        fence = best + (1 + OUTLIER_FENCE) * min(quartile, 10 * median)
    if len(finite_costs) < MIN_SCORES_FOR_FENCE:
        # Quantiles of so few scores are unreliable, so only a score of another magnitude is an outlier.
        fence = max(fence, best + abs(best))
    worst = finite_costs[finite_costs <= fence].max()
    if include is not None and worst < sign * include <= best + 10 * (worst - best):
        worst = sign * include
    margin = AXIS_MARGIN * ((worst - best) or abs(best) or 1.0)
    low, high = sorted((float(sign * (best - margin)), float(sign * (worst + margin))))
    return ScoreAxisRange(low, high, np.flatnonzero(np.isfinite(costs) & (costs > worst + margin)))


def select_evenly_spaced(count: int, limit: int) -> np.ndarray:
    """Return at most `limit` evenly spaced indices below `count`, including the first and the last."""
    return np.linspace(0, count - 1, min(count, limit)).round().astype(int)


def thin(x: np.ndarray, values: np.ndarray, direction: str, limit: int = 3_000) -> np.ndarray:
    """Subsample the points of a scatter plot while preserving its appearance.

    The sample has the improvements (evenly subsampled to at most half of `limit`), the extremes, one point
    from each occupied cell of a grid, which preserves the outline and isolated points, and a uniform sample
    of the others, which preserves the density.

    Args:
        x: The horizontal coordinate of each point.
        values: Scores in plot order, with NaN for a trial that has none.
        direction: `"minimize"` or `"maximize"`.
        limit: The maximum number of points.

    Returns:
        Ascending indices of points with a finite `x` and score.
    """
    finite_indices = np.flatnonzero(np.isfinite(values) & np.isfinite(x))
    x, values = x[finite_indices], values[finite_indices]
    if len(finite_indices) <= limit or not (axis := useful_axis(values, direction)):
        return finite_indices
    improvement_indices = improvements(values, direction)
    is_selected = np.zeros(len(finite_indices), dtype=bool)
    is_selected[improvement_indices[select_evenly_spaced(len(improvement_indices), limit // 2)]] = True
    is_selected[[x.argmin(), x.argmax(), values.argmin(), values.argmax()]] = True

    grid_size = max(1, int(np.sqrt(0.6 * (limit - is_selected.sum()))))
    unit_x = (x - x.min()) / (np.ptp(x) or 1)
    unit_y = (values.clip(axis.low, axis.high) - axis.low) / (axis.high - axis.low)
    column, row = ((units * grid_size).astype(int).clip(0, grid_size - 1) for units in (unit_x, unit_y))
    # Without shuffling, the points that represent the cells would line up along the cell edges.
    order = np.random.default_rng(0).permutation(len(finite_indices))
    index_by_cell = np.full(grid_size * grid_size, -1)
    index_by_cell[(column * grid_size + row)[order]] = order
    is_selected[index_by_cell[index_by_cell >= 0]] = True
    is_selected[order[~is_selected[order]][: max(0, limit - is_selected.sum())]] = True
    return finite_indices[is_selected]
