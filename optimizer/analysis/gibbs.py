"""A collapsed Gibbs sampler for a sum of terms plus noise, with a spike-and-slab prior on each term.

The trials of a search are clustered, so terms are often nearly collinear, and sampling the weights term
by term would mix slowly. The weights and the noise variance are therefore integrated out, and only each
term's signal-to-noise ratio is sampled, on a grid.

Each chain has its own target and omits a different fold of the trials. An effect that depends on one trial,
or on forecast scores, therefore differs between chains and gets a wide interval.

Notation:
    n, r       the number of a chain's trials, and the dimension of its data after a QR reduction
    k          the number of a term's basis functions
    c, s       the numbers of chains and of grid values
    ratios     (terms, c)  the prior variance of a term's weights, divided by the noise variance
    precision  (c, r, r)   (I + the sum over terms of ratio · basis · basisᵀ)⁻¹
    quadratic  (c,)        targetᵀ · precision · target, which is about n times the noise variance
"""

import math
from itertools import pairwise

import numpy as np

from optimizer.analysis.anova_terms import AnovaTerm

CHAIN_COUNT, SWEEP_COUNT, SAMPLING_SWEEP_COUNT, DRAWS_PER_SWEEP = 10, 9, 5, 6
VARIANCE_GRID_FACTOR = 4.0
SIGNAL_TO_NOISE_RATIOS = np.r_[0, 0.02 * VARIANCE_GRID_FACTOR ** np.arange(10)]
NOISE_FLOOR = 2e-3  # about the variance of the basis functions' approximation error on a smooth curve

# The prior. A present term's variance has a gamma distribution, in units of the target's variance.
GAMMA_SHAPE = 0.5
TOTAL_VARIANCE = 6.0  # of all main effects; the whole space has more variance than a search's trials
MAX_EXPECTED_MAIN_EFFECTS = 8
MAIN_EFFECT_PROBABILITY, INTERACTION_PROBABILITY = 0.9, 0.3  # that a term is present
INTERACTION_VARIANCE_RATIO = 0.5  # relative to a main effect


def sample_posterior_weights(
    terms: list[AnovaTerm], targets: np.ndarray, rng: np.random.Generator
) -> tuple[list[np.ndarray], float]:
    """Sample the posterior of the terms' weights.

    Args:
        terms: At least one main effect, and any number of interactions.
        targets: Standardized costs, with shape (CHAIN_COUNT, trials).
        rng: The source of all randomness.

    Returns:
        Each term's weights, with shape (basis functions, draws), and the mean noise variance.
    """
    basis_sizes = [term.design_matrix.shape[1] for term in terms]
    term_slices = [slice(*ends) for ends in pairwise(np.cumsum([0, *basis_sizes]).tolist())]
    basis, target, n = _reduce_folds(np.hstack([term.design_matrix for term in terms]), targets, rng)
    log_priors, gamma_rates = _compute_priors(terms)

    ratios = np.zeros((len(terms), CHAIN_COUNT))
    precision = np.tile(np.eye(basis.shape[1]), (CHAIN_COUNT, 1, 1))
    quadratic = (target**2).sum(axis=(1, 2)) + n[:, 0] * NOISE_FLOOR
    chains, draws, noise_draws = np.arange(CHAIN_COUNT), [], []
    for sweep in range(SWEEP_COUNT):
        # The largest ratio grows with each sweep. Otherwise the first term would absorb all the variance.
        grid = SIGNAL_TO_NOISE_RATIOS[: 4 + 2 * sweep]
        for index, term_slice in enumerate(term_slices):
            # The marginal likelihood of each grid value, by the Woodbury identity.
            weighted_basis = precision @ basis[:, :, term_slice]  # (c, r, k)
            eigenvalues, eigenvectors = np.linalg.eigh(basis[:, :, term_slice].mT @ weighted_basis)
            rotated_basis = weighted_basis @ eigenvectors
            deltas = grid - ratios[index][:, None]  # (c, s)
            factors = np.maximum(1 + deltas[:, :, None] * eigenvalues[:, None], 1e-12)  # (c, s, k)
            reductions = deltas * ((target.mT @ rotated_basis) ** 2 / factors).sum(axis=2)  # (c, s)
            quadratics = np.maximum(quadratic[:, None] - reductions, n * NOISE_FLOOR)
            logits = -(np.log(factors).sum(axis=2) + (n - 1) * np.log(quadratics)) / 2

            # A term's variance is its ratio times the noise variance, so every term's prior is affected.
            noise_variances = quadratics / n
            other_term_counts = np.count_nonzero(ratios, axis=0) - (ratios[index] > 0)
            logits += log_priors[index, : len(grid)]
            logits += GAMMA_SHAPE * (other_term_counts[:, None] + (grid > 0)) * np.log(noise_variances)
            logits -= ((gamma_rates @ ratios)[:, None] + gamma_rates[index] * deltas) * noise_variances

            choices = np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)  # Gumbel-max sampling
            scaled_basis = rotated_basis * (deltas[chains, choices, None] / factors[chains, choices])[:, None]
            for chain in np.flatnonzero(deltas[chains, choices]):
                precision[chain] -= scaled_basis[chain] @ rotated_basis[chain].T
            ratios[index], quadratic = grid[choices], quadratics[chains, choices]
        if sweep >= SWEEP_COUNT - SAMPLING_SWEEP_COUNT:
            # Matheron's rule: a draw from the prior, updated by its residuals, is a draw from the posterior.
            chi_squares = rng.chisquare(n - 1, (CHAIN_COUNT, DRAWS_PER_SWEEP))
            noise_stds = np.sqrt(quadratic[:, None] / chi_squares)[:, None]
            weight_ratios = np.repeat(ratios, basis_sizes, axis=0).T[:, :, None]
            weight_normals = rng.standard_normal((CHAIN_COUNT, basis.shape[2], DRAWS_PER_SWEEP))
            noise_normals = rng.standard_normal((CHAIN_COUNT, basis.shape[1], DRAWS_PER_SWEEP))
            prior_weights = noise_stds * np.sqrt(weight_ratios) * weight_normals
            residuals = target - basis @ prior_weights - noise_stds * noise_normals
            draws.extend(prior_weights + weight_ratios * (basis.mT @ (precision @ residuals)))
            noise_draws.append(noise_stds**2)
    weights = np.hstack(draws)
    return [weights[term_slice] for term_slice in term_slices], float(np.mean(noise_draws))


def _reduce_folds(
    basis: np.ndarray, targets: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each chain's centred basis (c, r, functions), target (c, r, 1) and trial count (c, 1)."""
    fold_masks = rng.permutation(len(basis)) % CHAIN_COUNT != np.arange(CHAIN_COUNT)[:, None]
    factors = []
    for target, mask in zip(targets, fold_masks, strict=True):
        columns = np.column_stack([basis, target])
        factors.append(np.linalg.qr((columns - columns[mask].mean(axis=0)) * mask[:, None], mode="r"))
    reduced = np.array(factors)
    return reduced[:, :, :-1], reduced[:, :, -1:], fold_masks.sum(axis=1, keepdims=True)


def _compute_priors(terms: list[AnovaTerm]) -> tuple[np.ndarray, np.ndarray]:
    """Return the log priors (terms, s) without their noise-dependent factors, and the gamma rates."""
    is_main_effect = np.array([len(term.columns) == 1 for term in terms])
    expected_count = min(MAIN_EFFECT_PROBABILITY * is_main_effect.sum(), MAX_EXPECTED_MAIN_EFFECTS)
    probabilities = np.where(is_main_effect, expected_count / is_main_effect.sum(), INTERACTION_PROBABILITY)[
        :, None
    ]
    rates = (
        GAMMA_SHAPE
        * expected_count
        / TOTAL_VARIANCE
        / np.where(is_main_effect, 1, INTERACTION_VARIANCE_RATIO)
    )
    # The ratios form a geometric grid, so each represents an equal interval of the log variance.
    scaled_ratios = rates[:, None] * SIGNAL_TO_NOISE_RATIOS[1:]
    log_densities = GAMMA_SHAPE * np.log(scaled_ratios) - math.lgamma(GAMMA_SHAPE)
    slab_log_priors = np.log(probabilities * math.log(VARIANCE_GRID_FACTOR)) + log_densities
    return np.hstack([np.log1p(-probabilities), slab_log_priors]), rates
