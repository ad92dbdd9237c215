"""Features that leak the target exactly are dropped, and strong features are not."""

import numpy as np
import pandas as pd
import pytest

from optimizer import InputError
from optimizer.workflows.planning.planner import plan_study
from optimizer.workflows.task import Setup

ROW_COUNT = 400
RNG = np.random.default_rng(0)
FEATURES = pd.DataFrame(RNG.normal(size=(ROW_COUNT, 2)).round(3), columns=["a", "b"])
NOISE = RNG.normal(size=ROW_COUNT)
AMOUNT = (50 + 5 * FEATURES["a"] + 5 * NOISE).round(2).to_numpy()
GRADE = np.digitize(AMOUNT, [44, 48, 52, 56])
LABEL = np.where(AMOUNT > 52, "yes", "no")
FEE, COUNT = RNG.uniform(1, 9, ROW_COUNT).round(2), RNG.integers(1, 9, ROW_COUNT)


def plan_table(upload_table, target, columns, **options):
    table = upload_table(FEATURES.assign(y=target, **columns))
    return plan_study(table.frame, table.columns, Setup("y", **options))


@pytest.mark.parametrize(
    ("target", "columns"),
    [
        (LABEL, {"status": np.where(LABEL == "yes", "closed", "open")}),
        (LABEL, {"flag": (LABEL == "yes") ^ (np.arange(ROW_COUNT) == 7)}),
        (LABEL, {"status": np.char.add(LABEL, (COUNT % 3).astype(str))}),
        (LABEL, {"refund": np.where(LABEL == "yes", FEE, 0)}),
        (LABEL, {"reason": np.where(LABEL == "yes", COUNT, np.nan)}),
        (LABEL, {"amount": AMOUNT}),
        (np.array(list("abcde"))[GRADE], {"code": GRADE * 7 % 5}),
        (np.array(list("abcde"))[GRADE], {"band": np.array(list("xxyzz"))[GRADE]}),
        (AMOUNT, {"copy": np.where(COUNT == 1, np.nan, AMOUNT)}),
        (AMOUNT, {"inverse": (1000 / AMOUNT).round(1)}),
        (AMOUNT, {"band": np.array(list("abcde"))[GRADE]}),
        (AMOUNT, {"net": (AMOUNT - FEE).round(2), "fee": FEE}),
        (AMOUNT, {"unit_price": (AMOUNT / COUNT).round(2), "count": COUNT}),
    ],
)
def test_exact_leaks_are_dropped(upload_table, target, columns):
    plan = plan_table(upload_table, target, columns)
    assert plan.task.features == ("a", "b")
    assert {(warning.column, warning.applied) for warning in plan.warnings} == {
        (name, True) for name in columns
    }


@pytest.mark.parametrize(
    ("target", "columns"),
    [
        (AMOUNT, {"estimate": AMOUNT + 0.1 * FEE}),
        (AMOUNT + 100 * (COUNT > 4), {"smoker": COUNT > 4}),
        (np.where(COUNT > 1, AMOUNT, 0), {"is_open": COUNT > 1}),
        (LABEL, {"length": NOISE[::-1] + 20 * (LABEL == "yes")}),
        (np.array(list("abcde"))[GRADE], {"has_feathers": GRADE == 2}),
        (1000 * FEATURES["a"] + 900 * FEATURES["b"] + 0.1 * NOISE, {"fee": FEE}),
        (
            FEATURES @ [3.217, 1.873] + 0.6341 * FEE + 0.9187 * COUNT,
            {"fee": FEE, "count": COUNT, "idle": NOISE},
        ),
    ],
)
def test_strong_features_are_kept(upload_table, target, columns):
    assert plan_table(upload_table, target, columns).task.features == ("a", "b", *columns)


@pytest.mark.parametrize("options", [{"keep": ["status"]}, {"features": ["a", "status"]}])
def test_requested_leak_is_used_and_reported(upload_table, options):
    plan = plan_table(upload_table, LABEL, {"status": np.char.upper(LABEL)}, **options)
    assert "status" in plan.task.features
    assert [(warning.column, warning.applied) for warning in plan.warnings] == [("status", False)]


def test_test_file_may_lack_a_leaking_column(upload_table):
    table = upload_table(FEATURES.assign(y=LABEL, status=np.char.upper(LABEL)))
    plan = plan_study(table.frame[:300], table.columns, Setup("y"), table.frame[300:].drop(columns="status"))
    assert plan.task.features == ("a", "b")


def test_formula_terms_are_kept_if_no_other_feature_exists(upload_table):
    plan = plan_table(upload_table, (FEATURES["a"] + FEATURES["b"]).round(3), {})
    assert plan.task.features == ("a", "b")
    assert [warning.applied for warning in plan.warnings] == [False, False]


@pytest.mark.parametrize("field", ["keep", "drop"])
def test_unknown_column_is_rejected(upload_table, field):
    with pytest.raises(InputError, match="no column named “c”") as error:
        plan_table(upload_table, LABEL, {}, **{field: ["c"]})
    assert error.value.field == field
