"""The regret-based termination criterion of Makarova et al. (2022)."""

import numpy as np

from optimizer.bayesian.numerics import standardize
from optimizer.bayesian.surrogates.base import SurrogateTrainingData
from optimizer.bayesian.surrogates.encoding import PointEncoder
from optimizer.bayesian.surrogates.gp import GaussianProcess
from optimizer.discarding.final_costs import estimate_final_costs
from optimizer.history import History

MIN_TRIALS = 20
MAX_TRIALS = 100
CANDIDATE_COUNT = 500


def is_regret_below_noise(history: History) -> bool:
    """Return whether an upper bound on the simple regret in `history` is below the best score's noise.

    The bound is the lowest upper confidence bound among the best trials minus the lowest lower confidence
    bound in the space. The noise is the incumbent's standard error, or else the Gaussian process's
    estimate.
    """
    costs, incumbent_row = estimate_final_costs(history), history.get_incumbent_row()
    rows = np.flatnonzero(np.isfinite(costs) & history.is_feasible & ~history.is_rerun)
    if incumbent_row is None or len(rows) < MIN_TRIALS:
        return False
    space, trial_count, rng = history.space, len(rows), np.random.default_rng(0)
    rows = rows[np.argsort(costs[rows], kind="stable")[: min(max(trial_count // 2, MIN_TRIALS), MAX_TRIALS)]]
    cost_std, noise = costs[rows].std(), history.trials[incumbent_row].noise
    if not 0 < cost_std < np.inf:
        return cost_std == 0 and bool(noise)

    encoder, points = PointEncoder(space), history.points[rows]
    data = SurrogateTrainingData(encoder, encoder.encode_points(points), standardize(costs[rows]))
    centers = rng.choice(points[:10], CANDIDATE_COUNT)
    neighbors = space.project_points(centers + rng.normal(0, 0.1, (CANDIDATE_COUNT, len(space))))
    candidates = np.vstack(
        [points, neighbors[space.satisfies_constraints(neighbors)], space.sample(rng, CANDIDATE_COUNT)]
    )
    prediction = GaussianProcess().fit(data, rng).predict(encoder.encode_points(candidates))
    beta = 0.4 * np.log(len(space) * trial_count**2 * np.pi**2 / 0.6)
    margins = np.sqrt(beta * prediction.epistemic_variance)
    regret_bound = (prediction.mean + margins)[: len(rows)].min() - (prediction.mean - margins).min()
    threshold = np.sqrt(prediction.aleatoric_variance[0]) if noise is None else noise / cost_std
    return bool(regret_bound < threshold)
