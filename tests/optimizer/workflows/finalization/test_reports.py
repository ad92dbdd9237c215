"""Tests of the verdict on the gain over the baseline."""

import numpy as np

from optimizer.workflows.finalization import reports
from optimizer.workflows.scoring.pooled_bootstrap import HeldOutPredictions
from optimizer.workflows.scoring.scorer import RowScorer


def test_gain_from_one_row_is_not_significant(plan_customers):
    task = plan_customers("spend", metric="mae").task
    scorer = RowScorer("mae", np.zeros(50), np.ones(50), np.arange(50))
    one_outlier, uniformly_worse = np.full(50, 1.001), np.random.default_rng(0).uniform(1, 1.2, 50)
    one_outlier[0] = 9

    def get_verdict(*outputs):
        model, baseline = (HeldOutPredictions(output, output) for output in outputs)
        return reports.describe_gain(reports.build_gain_report(task, scorer, scorer, model, baseline))

    assert "not clearly" in get_verdict(np.ones(50), one_outlier)
    assert "has beaten" in get_verdict(np.ones(50), uniformly_worse)
    assert "worse" in get_verdict(uniformly_worse, np.ones(50))
