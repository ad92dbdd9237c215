"""Tests of the downloaded model on new DataFrames and files."""

import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest

from optimizer import InputError
from optimizer.tables.reader import read_table
from optimizer.workflows.feature_checks import UnrecognizedFeatureWarning
from optimizer.workflows.planning.planner import plan_study
from optimizer.workflows.prediction import compute_predictions
from optimizer.workflows.task import Setup


def test_model_accepts_any_column_order_dtype_and_spelling(table, customers, classification_study):
    model = classification_study[1].finalization.model
    expected = model.predict_proba(table.frame)
    respelled = customers.assign(
        plan=" " + customers["plan"].str.upper(), joined=customers["joined"].dt.strftime("%d %b %Y")
    )
    for frame in (customers.iloc[:, ::-1], customers.astype("category"), respelled.astype(str).fillna("?")):
        assert model.predict_proba(frame) == pytest.approx(expected)
    assert model.predict_proba(customers[3:4]) == pytest.approx(expected[3:4], abs=1e-5)
    with pytest.warns(UnrecognizedFeatureWarning):
        unusual = customers[:3].assign(plan="new", size=np.nan, joined=None, comment=None)
        assert np.isfinite(model.predict_proba(unusual)).all()
    assert len(model.predict(customers[:0])) == 0
    with pytest.raises(InputError, match="'age', 'plan'"):
        model.predict(customers.drop(columns=["age", "plan"]))
    with pytest.raises(InputError, match="large"):
        model.predict(customers.assign(size="large"))


@pytest.mark.parametrize("header", [["", "a", "a", "y"], False])
def test_pandas_frame_and_file_give_same_predictions(customers, run_study, tmp_path, header):
    extras, path = customers["tier"].replace("low", "None"), tmp_path / "table.csv"
    frame = customers[["age", "size"]].assign(extras=extras, y=customers["spend"])
    frame.to_csv(path, index=False, header=header)
    table = read_table(path)
    setup = Setup(table.columns[-1].name, workflow="linear", folds=2, keep=[table.columns[2].name])
    plan = plan_study(table.frame, table.columns, setup)
    model = run_study(table.frame, plan, 1, table.reading).finalization.model
    pandas_frame = pd.read_csv(path, header=0 if header else None).iloc[:, :3]
    assert pandas_frame.iloc[:, 2].isna().any()
    for features in (pandas_frame, pandas_frame.iloc[:, ::-1]):
        assert model.predict(features) == pytest.approx(
            compute_predictions(model, path).frame["prediction"].to_numpy()
        )


def test_new_file_with_other_delimiter_gives_same_predictions(
    table, customers, classification_study, tmp_path
):
    model, path = classification_study[1].finalization.model, tmp_path / "new.csv"
    customers[["comment", "joined", "plan", "age", "size"]].to_csv(path, index=False, sep=";", decimal=",")
    predictions = compute_predictions(model, path).frame
    assert predictions.columns.tolist() == ["prediction", "probability_no", "probability_yes"]
    pd.testing.assert_frame_equal(predictions, model.predict_table(table.frame))


def test_saved_model_loads_without_django(classification_study, customers, tmp_path):
    model = classification_study[1].finalization.model
    joblib.dump((model, customers[:5]), tmp_path / "model.joblib")
    program = (
        "import sys, joblib; sys.modules.update(django=None, hpo_web=None);"
        "model, rows = joblib.load(sys.argv[1]); print(*model.predict(rows))"
    )
    stdout = subprocess.check_output([sys.executable, "-c", program, tmp_path / "model.joblib"], text=True)
    assert stdout.split() == model.predict(customers[:5]).tolist()


def test_integer_labels_keep_their_type(upload_table, customers, run_study):
    labels = customers["tier"].map({"low": 10, "mid": 2, "top": 1}).where(customers.index > 3)
    table = upload_table(customers[["size"]].assign(y=labels))
    plan = plan_study(table.frame, table.columns, Setup("y", workflow="linear"))
    model = run_study(table.frame, plan, 1).finalization.model
    assert repr(model.classes_.tolist()) == "[1, 2, 10]"
    assert model.score(customers[4:], labels[4:]) > 0.6
