"""A Bayesian functional ANOVA (fANOVA) of a study's costs, with main effects and pairwise interactions."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations

import numpy as np

from optimizer.analysis.anova_terms import AnovaTerm, build_interaction, build_main_effect
from optimizer.analysis.bayes_factor import compute_log_bayes_factor, compute_rank_scores, has_signal
from optimizer.analysis.findings import Findings
from optimizer.analysis.gibbs import CHAIN_COUNT, sample_posterior_weights
from optimizer.bayesian.numerics import standardize
from optimizer.discarding.final_costs import sample_final_costs
from optimizer.space import Space

MIN_TRIALS = 8
MAX_TRIALS = 2_000
UNIFORM_POINT_COUNT = 1_024
MAX_MAIN_EFFECTS = 30
MIN_INTERACTIONS, MAX_INTERACTIONS = 4, 8
# A fence's distance from the 80% quantile of the costs is the smaller of two multiples: of the distance
# from the 10% quantile to the 80% quantile, and of the distance from the 10% quantile to the median.
OUTLIER_FENCE = (2.5, 8.0)  # trials beyond it are omitted from the local model
CAP_FENCE = (10.0, 100.0)  # costs beyond it are clipped


@dataclass(frozen=True)
class AnovaEffect:
    """Posterior draws of one term, in standard deviations of the costs."""

    term: AnovaTerm
    weights: np.ndarray  # shape (basis functions, draws)
    variance: np.ndarray  # over the whole space, with shape (draws,)


@dataclass(frozen=True)
class AnovaModel:
    """The posterior of an additive model of the costs."""

    effects: list[AnovaEffect]
    explained_variance_ratio: float  # the share of the costs' variance that is not noise
    noise_std: float  # the standard deviation of the residuals, in the units of the costs

    def predict_along_parameter(self, point: np.ndarray, column: int, unit_values: np.ndarray) -> np.ndarray:
        """Predict the cost, up to a constant, as the parameter in `column` varies from `point`.

        The result has the shape (len(unit_values), draws).
        """
        line = np.tile(point, (len(unit_values), 1))
        line[:, column] = unit_values
        costs = np.zeros((len(unit_values), len(self.effects[0].variance)))
        for effect in self.effects:
            if column in effect.term.columns:
                costs += effect.term.evaluate_basis(line) @ effect.weights
        return costs


@dataclass(frozen=True)
class AnovaDecomposition:
    """The fitted models of one objective.

    Attributes:
        global_model: The model for the whole space.
        local_model: The model for the region near the optimum. It omits diverged trials, whose variance
            would hide all other effects.
        coverage_weights: The fraction of the space that each trial represents.
        active_fractions: The fraction of the space in which each parameter is active and can vary.
        excluded_outlier_count: The number of outliers omitted because the parameters do not explain them.
    """

    global_model: AnovaModel
    local_model: AnovaModel
    coverage_weights: np.ndarray
    active_fractions: np.ndarray
    excluded_outlier_count: int = 0


@lru_cache(maxsize=1)  # importance and the outlook both need it
def fit_decomposition(findings: Findings, objective: int) -> AnovaDecomposition | None:
    """Fit the fANOVA of `objective` in `findings`, or return None if no parameter shows an effect."""
    space, rng = findings.history.space, np.random.default_rng(findings.seed)
    rows, costs = findings.get_scored_trials(objective)
    if len(rows) > MAX_TRIALS:  # early trials cover the space best, so all of them are used
        early_count = MAX_TRIALS // 4
        late_indices = rng.choice(len(rows) - early_count, MAX_TRIALS - early_count, replace=False)
        indices = np.r_[:early_count, early_count + late_indices]
        rows, costs = rows[indices], costs[indices]
    if len(rows) < MIN_TRIALS:
        return None
    points, uniform_points = findings.history.points[rows], sample_uniform_points(space, rng)
    cost_draws = np.tile(costs, (CHAIN_COUNT, 1))
    if not objective:
        cost_draws = sample_final_costs(findings.history, rows, CHAIN_COUNT, rng)
    coverage = compute_coverage_weights(points, uniform_points)
    low, high = compute_fences(costs, coverage, CAP_FENCE)
    is_outlier = (costs > compute_fences(costs, coverage, OUTLIER_FENCE)[1]) & (low < high)
    clipped_costs, clipped_draws = (_clip_costs(values, low, high) for values in (costs, cost_draws))
    full_model = _fit_model(space, points, clipped_costs, clipped_draws, uniform_points, rng)
    if full_model is None:
        return None
    is_inlier, inlier_model = ~is_outlier, None
    if is_outlier.any():
        inlier_model = _fit_model(
            space,
            points[is_inlier],
            clipped_costs[is_inlier],
            clipped_draws[:, is_inlier],
            uniform_points,
            rng,
        )
    can_vary = [parameter.cardinality != 1 for parameter in space.parameters]
    active_fractions = (
        np.maximum((~np.isnan(uniform_points)).mean(axis=0), 1 / UNIFORM_POINT_COUNT) * can_vary
    )
    if inlier_model is None:
        return AnovaDecomposition(full_model, full_model, coverage, active_fractions)
    # The global model includes outliers only if the parameters explain them. Some term can always fit one
    # trial, so a single cost beyond `CAP_FENCE` is no evidence of that.
    is_isolated = is_outlier.sum() == 1 and costs.max() > high
    if not is_isolated and full_model.explained_variance_ratio >= 0.7 * inlier_model.explained_variance_ratio:
        return AnovaDecomposition(full_model, inlier_model, coverage, active_fractions)
    return AnovaDecomposition(inlier_model, inlier_model, coverage, active_fractions, int(is_outlier.sum()))


def _fit_model(
    space: Space,
    points: np.ndarray,
    costs: np.ndarray,
    cost_draws: np.ndarray,
    uniform_points: np.ndarray,
    rng: np.random.Generator,
) -> AnovaModel | None:
    if len(costs) < MIN_TRIALS or np.ptp(costs) == 0:
        return None
    scale = np.ptp(costs)  # squares of the unscaled costs may overflow or underflow
    costs, cost_draws = costs / scale, cost_draws / scale
    rank_scores = compute_rank_scores(costs, rng)
    main_effects = [
        term
        for column, parameter in enumerate(space.parameters)
        if (term := build_main_effect(parameter, column, points))
    ]
    main_effects.sort(key=lambda term: -compute_log_bayes_factor(term.design_matrix, rank_scores))
    strongest_effects = main_effects[: np.clip(len(costs) // 10, 8, 20)]
    interactions = [
        term
        for pair in combinations(strongest_effects, 2)
        if (term := build_interaction(space, pair, points, uniform_points))
    ]
    if not main_effects or not has_signal(main_effects, interactions, rank_scores):
        return None

    target, main_effects = standardize(costs), main_effects[:MAX_MAIN_EFFECTS]
    terms = main_effects + _select_interactions(interactions, main_effects, target)
    targets = (cost_draws - costs.mean()) / cost_draws.std()
    weights, noise_variance = sample_posterior_weights(terms, targets, rng)
    effects = [
        AnovaEffect(term, draws, _compute_variances(term.evaluate_basis(uniform_points), draws))
        for term, draws in zip(terms, weights, strict=True)
    ]
    return AnovaModel(
        effects, max(0.0, 1 - noise_variance), float(scale * cost_draws.std() * noise_variance**0.5)
    )


def _compute_variances(basis: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the variance over the rows of `basis @ weights`, for each column of `weights`."""
    centered = basis - basis.mean(axis=0)
    return np.maximum((centered.T @ centered @ weights * weights).sum(axis=0), 0) / len(basis)


def sample_uniform_points(space: Space, rng: np.random.Generator) -> np.ndarray:
    """Draw a Latin hypercube sample of `space` with `rng`, without forbidden points unless 90% are."""
    strata = np.tile((np.arange(UNIFORM_POINT_COUNT)[:, None] + 0.5) / UNIFORM_POINT_COUNT, len(space))
    points = space.project_points(rng.permuted(strata, axis=0))
    is_allowed = space.satisfies_constraints(points)
    return points[is_allowed] if is_allowed.mean() > 0.1 else points


def compute_coverage_weights(points: np.ndarray, uniform_points: np.ndarray) -> np.ndarray:
    """Return the fraction of `uniform_points` nearest to each of `points`, with additive smoothing.

    These weights correct for a search that concentrates its trials near the optimum.
    """
    points, uniform_points = np.nan_to_num(points, nan=0.5), np.nan_to_num(uniform_points, nan=0.5)
    nearest_indices = np.argmin((points**2).sum(axis=1) - 2 * uniform_points @ points.T, axis=1)
    return np.bincount(nearest_indices, minlength=len(points)) / len(uniform_points) + 0.1 / len(points)


def compute_fences(
    costs: np.ndarray, weights: np.ndarray, multiples: tuple[float, float]
) -> tuple[float, float]:
    """Compute the range beyond which a cost is extreme, such as that of a diverged run.

    Args:
        costs: The costs of a sample of configurations.
        weights: The fraction of the space that each configuration represents.
        multiples: `OUTLIER_FENCE` or `CAP_FENCE`.

    Returns:
        The lower and the upper fence. They are equal if most of the space has one cost.
    """
    q10, median, q80 = np.quantile(costs, [0.1, 0.5, 0.8], weights=weights, method="inverted_cdf")
    margin = min(multiples[0] * (q80 - q10), multiples[1] * (median - q10) or np.inf)
    return q10 - multiples[0] * (q80 - q10), min(q80, median + margin) + margin


def _clip_costs(costs: np.ndarray, low: float, high: float) -> np.ndarray:
    """Clip costs to the fences `low` and `high`."""
    if low == high:  # a plateau: preserve each cost's side of it, at the median distance
        distances = np.abs(costs - low)
        return np.sign(costs - low) * (np.median(distances[distances > 0]) if distances.any() else 0.0)
    return np.clip(costs, low, high)


def _select_interactions(
    interactions: list[AnovaTerm], main_effects: list[AnovaTerm], target: np.ndarray
) -> list[AnovaTerm]:
    """Return the interactions that best explain the residuals of a ridge regression on the main effects.

    The interaction of the two strongest main effects always ranks first.
    """
    interaction_count = int(np.clip(len(target) // 10, MIN_INTERACTIONS, MAX_INTERACTIONS))
    if len(interactions) <= interaction_count:
        return interactions
    basis = np.hstack([term.design_matrix for term in main_effects])
    regularized_gram = basis.T @ basis + len(main_effects) * np.eye(basis.shape[1])
    residuals = target - basis @ np.linalg.solve(regularized_gram, target @ basis)
    top_columns = {term.columns[0] for term in main_effects[:2]}

    def get_sort_key(term: AnovaTerm) -> tuple[bool, float]:
        return set(term.columns) != top_columns, -compute_log_bayes_factor(term.design_matrix, residuals)

    return sorted(interactions, key=get_sort_key)[:interaction_count]
