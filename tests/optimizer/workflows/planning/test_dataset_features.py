"""Meta-features describe a dataset without reading its test rows."""

import numpy as np
import pandas as pd
import pytest

from optimizer.workflows.planning.dataset_features import compute_meta_features
from optimizer.workflows.planning.planner import plan_study
from optimizer.workflows.task import Setup
from tests.support.tables import make_customers

SETUP = Setup("churn", workflow="linear")


def test_meta_features_ignore_test_rows(upload_table):
    table = upload_table(make_customers(400).assign(twice=lambda frame: 2 * frame.tenure, constant=1.0))
    frame, plan = table.frame.copy(), plan_study(table.frame, table.columns, SETUP)
    features = compute_meta_features(frame, plan.task, plan.split)
    assert features["classes"] == 2
    assert features["category_share"] == 0.25
    assert features["log_rows"] == pytest.approx(np.log(340), abs=0.01)
    assert features["missing_share"] == pytest.approx(0.025, abs=0.01)
    assert features["components_share"] == pytest.approx(2 / 3, abs=0.001)
    frame.loc[plan.split.test, ["tenure", "fee"]] = [1e9, np.nan]
    assert compute_meta_features(frame, plan.task, plan.split) == features


def test_table_without_numbers_has_no_pca_features(upload_table):
    answers = np.random.default_rng(0).choice(["yes", "no"], (400, 4))
    table = upload_table(pd.DataFrame(answers, columns=["q0", "q1", "q2", "churn"]))
    plan = plan_study(table.frame, table.columns, SETUP)
    features = compute_meta_features(table.frame, plan.task, plan.split)
    assert features["category_share"] == 1
    assert "components_share" not in features
