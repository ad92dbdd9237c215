"""Tests of greedy ensemble selection and diversity weights."""

import numpy as np
import pytest

from optimizer.workflows.finalization import ensemble_selection


def test_greedy_selection_combines_uncorrelated_models():
    errors, other_errors = np.random.default_rng(0).normal(size=(2, 500))
    predictions = [errors, 1.1 * errors, 1.05 * other_errors, 5 + other_errors]

    def select_weights(is_feasible):
        return ensemble_selection.select_weights(
            predictions, lambda mean, counts: counts @ mean**2, np.ones((6, 500)), is_feasible
        )

    assert select_weights(lambda members: True) == pytest.approx([0.5, 0, 0.5, 0], abs=0.1)
    assert np.count_nonzero(select_weights(lambda members: members.sum() <= 1)) == 1


@pytest.mark.parametrize(("hard_row_count", "is_diversified"), [(3, True), (3_000, False)])
def test_diversity_weights_apply_when_few_rows_dominate_loss(hard_row_count, is_diversified):
    rng = np.random.default_rng(0)
    losses = np.full((4, 5_000), 1e-5)
    losses[:, :hard_row_count] = rng.exponential(size=(4, hard_row_count)) * [[0.5], [1], [1], [1]]
    losses[3] += 0.5
    resampled = losses @ rng.poisson(size=(5_000, 100))
    weights = ensemble_selection.compute_diversity_weights(resampled, ["svm", "svm", "forest", "linear"])
    assert weights.sum() == pytest.approx(0.7 * is_diversified)
    assert weights[:2].sum() == weights[2]
    assert weights[3] == 0
