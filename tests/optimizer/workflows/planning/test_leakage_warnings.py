"""Features that leak the target, exactly or in part, get a warning."""

import numpy as np
import pandas as pd
import pytest

from optimizer.workflows.planning.planner import plan_study
from optimizer.workflows.task import Setup


@pytest.fixture
def find_leaks(upload_table):
    """Return a function that gives the columns of a frame that have a leakage warning."""

    def find_leaks(frame, target="y"):
        table = upload_table(frame)
        warnings = plan_study(table.frame, table.columns, Setup(target)).warnings
        return {warning.column for warning in warnings if warning.kind == "leak"}

    return find_leaks


def test_columns_derived_from_target_are_reported(find_leaks, customers):
    features, left, spend = customers[["size", "age", "plan"]], customers["left"], customers["spend"]
    refund = np.where(left == "yes", customers["size"], np.nan)
    assert find_leaks(features.assign(y=left, status=left + "!", refund=refund)) == {"status", "refund"}
    assert find_leaks(features.assign(y=spend, logged=np.log(spend))) == {"logged"}
    first, second = np.random.default_rng(0).integers(100, size=(2, len(features)))
    assert find_leaks(features.assign(y=first + second, first=first, second=second)) == {"first", "second"}
    assert not find_leaks(features.assign(y=left.sort_values().to_numpy(), flag=np.arange(240) % 7 == 0))


def test_partial_leaks_are_reported_but_strong_features_are_not(find_leaks, customers):
    features, left, rng = customers[["size", "age", "plan"]], customers["left"], np.random.default_rng(0)
    reason = np.where((left == "yes") & (rng.random(240) < 0.5), rng.choice(["price", "moved"], 240), None)
    refund = np.where(pd.isna(reason), 0, rng.uniform(1, 9, 240))
    assert find_leaks(features.assign(y=left, reason=reason, refund=refund)) == {"reason", "refund"}

    price, count = rng.uniform(1, 50, 240).round(2), rng.integers(1, 9, 240)
    assert find_leaks(features.assign(y=price * count, price=price, count=count)) == {"price", "count"}

    final_grade, first_grade, effort = rng.normal(size=240) + 0.3 * rng.normal(size=(3, 240))
    grades = features.assign(
        Grade3=final_grade, grade1=first_grade, effort=effort, schoolGrade=rng.random(240)
    )
    assert find_leaks(grades, "Grade3") == {"grade1"}
    assert not find_leaks(grades.set_axis([f"x{index}" for index in range(7)], axis=1), "x3")
