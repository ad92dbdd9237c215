"""Detection and grouping of near-duplicate rows, such as noisy repeated measurements of one entity."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

MAX_ROWS = 50_000  # linking the rows of a larger table takes too long
MAX_SEARCHED_COLUMNS = 60
MIN_COLUMNS, MAX_COLUMNS = 3, 16
MIN_DISTINCT_VALUES = 20
QUERY_ROWS = 150
MIN_SPREAD = 0.02  # of a column within a group, in its standard deviations
RADIUS_FACTORS = (1.3, 1.6, 2.0, 2.5, 3.2, 4.0, 5.0)  # of the median distance to the nearest row
SHELL_FACTOR = 1.3
MAX_SHELL_FRACTION = 0.2  # the rows just outside the radius, as a fraction of those inside it
MIN_GROUPS = 25
LINKED_NEIGHBORS = 8


def find_near_duplicates(frame: pd.DataFrame, target: str) -> dict[str, float]:
    """Find numeric columns in which the rows form many small, well-separated clusters.

    Args:
        frame: The rows to search.
        target: The target column, which is not read.

    Returns:
        The tolerance of each such column, for `link_near_duplicates`. It is empty if there are no clusters.
    """
    if len(frame) > MAX_ROWS:
        return {}
    numbers = frame.select_dtypes("number").drop(columns=target, errors="ignore")
    numbers = numbers.iloc[:, :MAX_SEARCHED_COLUMNS]
    is_usable = (numbers.abs() < 1e100).all() & (numbers[:2_000].nunique() >= MIN_DISTINCT_VALUES)
    numbers = numbers.loc[:, is_usable]
    numbers = numbers.loc[:, numbers.std() > 0]
    if numbers.shape[1] < MIN_COLUMNS:
        return {}
    standard_deviations = numbers.std().to_numpy()
    points = (numbers - numbers.mean()).to_numpy(float) / standard_deviations
    queries = np.random.default_rng(0).permutation(len(points))[:QUERY_ROWS]

    # Learn a diagonal metric: each iteration upweights the columns in which nearest neighbours agree.
    spreads = np.ones(points.shape[1])
    for _ in range(3):
        nearest = _compute_squared_distances(points / spreads, queries).argmin(axis=1)
        spreads = np.abs(points[queries] - points[nearest]).mean(axis=0)
        spreads = spreads.clip(max(MIN_SPREAD, np.sort(spreads)[MIN_COLUMNS - 1]))
    column_indexes = np.sort(np.argsort(spreads, kind="stable")[:MAX_COLUMNS])
    column_indexes = column_indexes[spreads[column_indexes] <= 2.5 * spreads.min()]
    distances = _compute_squared_distances(points[:, column_indexes] / spreads[column_indexes], queries)
    median_distance = np.sqrt(np.median(distances.min(axis=1)))
    if median_distance <= 0.01:
        return {}
    for radius in median_distance * np.array(RADIUS_FACTORS):
        inner_counts = (distances < radius**2).sum(axis=1)
        outer_counts = (distances < (radius * SHELL_FACTOR) ** 2).sum(axis=1)
        if inner_counts.mean() > len(points) / MIN_GROUPS:
            break
        shell_fraction = np.mean((outer_counts - inner_counts) / outer_counts.clip(1))
        if shell_fraction <= MAX_SHELL_FRACTION / (1 + MAX_SHELL_FRACTION):
            tolerances = (radius * np.sqrt(SHELL_FACTOR) * spreads * standard_deviations)[column_indexes]
            return {
                name: float(f"{value:.4g}")
                for name, value in zip(numbers.columns[column_indexes], tolerances, strict=True)
            }
    return {}


def _compute_squared_distances(points: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Return the squared distance from each row in `queries` to every row, with infinity to itself."""
    norms = (points**2).sum(axis=1)
    distances = points[queries] @ (-2 * points.T)
    distances += norms
    distances += norms[queries, None]
    distances[np.arange(len(queries)), queries] = np.inf
    return distances.clip(0, out=distances)


def link_near_duplicates(
    frame: pd.DataFrame, names: Sequence[str], tolerances: Sequence[float]
) -> np.ndarray:
    """Label the connected components of the rows that lie within distance 1, in units of `tolerances`.

    Args:
        frame: The table.
        names: The numeric columns that define the distance.
        tolerances: The scale of each of these columns, from `find_near_duplicates`.

    Returns:
        Each row's group, or -1 for a row with a missing value in one of the columns.
    """
    from scipy.sparse import coo_array, csgraph
    from scipy.spatial import KDTree

    points = frame[list(names)].to_numpy(float) / tolerances
    is_complete = (np.abs(points) < 1e100).all(axis=1)
    points = points[is_complete]
    neighbors = KDTree(points).query(points, LINKED_NEIGHBORS, distance_upper_bound=1)[1]
    rows, ranks = np.nonzero(neighbors < len(points))
    links = coo_array((np.ones(len(rows)), (rows, neighbors[rows, ranks])), shape=(len(points), len(points)))
    groups = np.full(len(frame), -1)
    groups[is_complete] = csgraph.connected_components(links, directed=False)[1]
    return groups
