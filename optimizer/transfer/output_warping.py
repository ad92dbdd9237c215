"""Output warping of one study's costs.

Costs are normalized to run from 0 at the best to 1 at the worst. A logarithmic warp then expands the good
end (positive curvature) or the bad end (negative curvature).
"""

import numpy as np

# Both are multiples of the distance from the best cost to the upper quartile.
LOG_WARP_THRESHOLD = 5  # the default warp is about logarithmic beyond this distance
MAX_SCALED_COST = 1e9  # larger distances are clipped
MIN_CURVATURE, MAX_CURVATURE = 1e-4, 40.0


def normalize_costs(costs: np.ndarray) -> tuple[np.ndarray, float]:
    """Return `costs` scaled to [0, 1], and a curvature that keeps outliers from compressing the others."""
    distances = costs / 2 - costs.min() / 2  # halved so that the difference cannot overflow
    scale = np.quantile(distances, 0.75, method="lower") or np.min(
        distances, where=distances > 0, initial=np.inf
    )
    with np.errstate(over="ignore"):
        distances = np.minimum(distances / scale, MAX_SCALED_COST)
    return distances / (distances.max() or 1.0), float(np.log1p(distances.max() / LOG_WARP_THRESHOLD))


def apply_log_warp(
    normalized_costs: np.ndarray, curvature: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray]:
    """Warp `normalized_costs` from [0, 1] onto itself.

    The warp is linear at `curvature` 0, a logarithm above 0, and a mirrored logarithm below 0.

    Returns:
        The warped costs and the log Jacobians, which make likelihoods comparable between warps. The best
        and the worst cost only define the scale, so their log Jacobians are 0.
    """
    curvature = np.where(
        np.abs(curvature) < MIN_CURVATURE, MIN_CURVATURE, np.clip(curvature, -MAX_CURVATURE, MAX_CURVATURE)
    )
    log_values = np.log(1 - normalized_costs + normalized_costs * np.exp(curvature))
    is_interior = (normalized_costs > 0) & (normalized_costs < 1)
    return log_values / curvature, np.where(
        is_interior, np.log(np.expm1(curvature) / curvature) - log_values, 0.0
    )


def normalize_and_warp_costs(costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the warped costs and log Jacobians at the default curvature, for a model that fits none."""
    return apply_log_warp(*normalize_costs(costs))
