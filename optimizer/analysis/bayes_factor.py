"""A test of whether the costs depend on the parameters at all.

The test is a Bayes factor of a few simple models against pure noise. Unlike a permutation test or a
cross-validated fit, it remains valid under adaptive sampling: the sampler's suggestions are equally
likely under both hypotheses, so they cancel.
"""

import math

import numpy as np
from scipy.special import ndtri

from optimizer.analysis.anova_terms import AnovaTerm

# Signal variance divided by noise variance. The prior is uniform over these values.
SIGNAL_TO_NOISE_RATIOS = np.array([0.03, 0.25, 1.0, 4.0, 16.0, 64.0])[:, None]
RANK_SCORE_SKEW = 0.3
MIN_BAYES_FACTOR = 3.0  # pure noise reaches this Bayes factor in a few percent of studies


def compute_rank_scores(costs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return centered scores of the ranks of `costs`.

    Ties are broken at random with `rng`, so that noise of any distribution gives the same scores. The scores
    are normal quantiles, skewed towards high costs: once a search has converged, its few poor trials hold
    most of the evidence.
    """
    ranks = np.argsort(np.lexsort((rng.random(len(costs)), costs)))
    scores = np.exp(RANK_SCORE_SKEW * ndtri((ranks + 0.5) / len(costs)))
    return scores - scores.mean()


def _compute_log_mean_exp(log_values: np.ndarray) -> float:
    return float(np.logaddexp.reduce(log_values)) - math.log(len(log_values))


def compute_log_bayes_factor(basis: np.ndarray, scores: np.ndarray) -> float:
    """Return the log Bayes factor of a linear model of `scores` on a centred `basis`, against pure noise.

    The noise variance is integrated out.
    """
    if basis.shape[1] > len(basis):
        eigenvalues, eigenvectors = np.linalg.eigh(basis @ basis.T)
        projections = eigenvalues * (scores @ eigenvectors) ** 2
    else:
        eigenvalues, eigenvectors = np.linalg.eigh(basis.T @ basis)
        projections = (scores @ basis @ eigenvectors) ** 2
    r_squared = (projections / (eigenvalues + 1 / SIGNAL_TO_NOISE_RATIOS)).sum(axis=1) / (scores @ scores)
    log_determinants = np.log1p(SIGNAL_TO_NOISE_RATIOS * eigenvalues).sum(axis=1)
    return _compute_log_mean_exp(-(log_determinants + (len(scores) - 1) * np.log1p(-r_squared)) / 2)


def has_signal(main_effects: list[AnovaTerm], interactions: list[AnovaTerm], scores: np.ndarray) -> bool:
    """Return whether the rank `scores` depend on any of the `main_effects` or `interactions`.

    Three hypotheses have equal prior weight: one parameter has an effect, two interact, or all have a small
    effect.
    """
    bases = {term.columns[0]: term.design_matrix for term in main_effects}
    log_factors = [
        _compute_log_mean_exp(np.array([compute_log_bayes_factor(basis, scores) for basis in bases.values()]))
    ]
    if log_factors[0] > math.log(3 * MIN_BAYES_FACTOR):
        return True
    joint_basis = np.hstack(list(bases.values())) / math.sqrt(len(bases))
    log_factors.append(compute_log_bayes_factor(joint_basis, scores))
    if interactions:
        pair_log_factors = [
            compute_log_bayes_factor(
                np.hstack([pair.design_matrix, *(bases[column] for column in pair.columns)]) / 2, scores
            )
            for pair in interactions
        ]
        # Pairs that were screened out count as zero, so that the screening cannot inflate the evidence.
        log_factors.append(float(np.logaddexp.reduce(pair_log_factors)) - math.log(math.comb(len(bases), 2)))
    return _compute_log_mean_exp(np.array(log_factors)) > math.log(MIN_BAYES_FACTOR)
