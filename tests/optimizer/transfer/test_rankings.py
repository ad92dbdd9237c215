"""Tests of the pairwise ranking models against independent references."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.svm import LinearSVC

from optimizer.bayesian.numerics import compute_rbf_kernel
from optimizer.transfer import rankings, scot
from optimizer.transfer.preference_gp import LaplaceApproximation


def test_pairs_skip_ties_and_point_from_winner_to_loser():
    pairs = set(map(tuple, rankings.build_comparison_pairs(np.array([3.0, 1.0, 1.0, 2.0])).T.tolist()))
    assert pairs == {(2, 3), (3, 0), (1, 3), (2, 0)}


@pytest.fixture
def comparisons(monkeypatch):
    monkeypatch.setattr(rankings, "NEWTON_TOLERANCE", 1e-14)
    rng = np.random.default_rng(0)
    features = rng.random((20, 3))
    costs = np.sin(5 * features[:, 0]) + features[:, 1] + rng.normal(0, 0.2, 20)
    return rankings.PairwiseComparisons(features, *rankings.build_comparison_pairs(costs), target_row_count=0)


def test_ranking_svm_matches_scikit_learn(comparisons):
    kernel = compute_rbf_kernel(comparisons.features * 4, comparisons.features * 4)
    kernel_features = np.linalg.cholesky(kernel)
    differences = kernel_features[comparisons.losers] - kernel_features[comparisons.winners]
    signs = (-1) ** np.arange(len(differences))
    svm = LinearSVC(C=scot.SVM_PENALTY, fit_intercept=False, tol=1e-10).fit(
        differences * signs[:, None], signs
    )
    latent_costs = kernel @ rankings.fit_latent_weights(kernel, comparisons, scot.compute_squared_hinge_loss)
    assert latent_costs == pytest.approx(kernel_features @ svm.coef_[0], abs=1e-4)


def test_laplace_evidence_gradient_matches_finite_differences(comparisons):
    def compute_evidence(theta):
        return LaplaceApproximation(comparisons, np.array([0, 1, 1]), theta).compute_negative_log_evidence()

    theta = np.log([0.3, 0.6, 4.0])
    assert compute_evidence(theta)[1] == pytest.approx(
        approx_fprime(theta, lambda t: compute_evidence(t)[0], 1e-5), abs=1e-2
    )
