"""Tests of predictions for CSV and Excel files with footers, blank rows and ID columns."""

import io

import numpy as np
import openpyxl
import pandas as pd
import pytest

from optimizer import InputError
from optimizer.tables.export import write_csv
from optimizer.tables.reader import read_table
from optimizer.tables.schema import Reading
from optimizer.workflows import prediction
from optimizer.workflows.planning.planner import plan_study
from optimizer.workflows.prediction import compute_predictions
from optimizer.workflows.task import Setup

FOOTER = [["Total", 60, 90], [], ["* provisional figures"]]


def make_contracts(row_count, labels=("no", "yes")):
    rows = [[f"C-{row}", row * 7 % 20, row % 3, labels[row * 7 % 20 > 12]] for row in range(row_count)]
    return [["contract", "seats", "tickets", "renewed"], *rows]


def write_rows(rows, path):
    if path.suffix == ".csv":
        write_csv([[*row, *[None] * (4 - len(row))] for row in rows], path)
    else:
        workbook = openpyxl.Workbook()
        for row in rows:
            workbook.active.append(row)
        workbook.save(path)
    return path


@pytest.fixture
def train_model(run_study):
    def train_model(path, reading=None, **options):
        table = read_table(path, reading)
        plan = plan_study(table.frame, table.columns, Setup("renewed", workflow="linear", folds=2, **options))
        return run_study(table.frame, plan, 1, table.reading).finalization.model

    return train_model


@pytest.mark.parametrize(
    "labels", [("False", "True"), ("FALSE", "TRUE"), ("false", "true"), ("false", "TRUE")]
)
def test_boolean_labels_match_pandas(train_model, tmp_path, labels):
    path = write_rows(make_contracts(60, labels), tmp_path / "table.csv")
    model, frame = train_model(path, metric="f1", positive=True), pd.read_csv(path)
    assert (model.classes_.dtype, model.classes_.tolist(), model.task.positive) == (bool, [False, True], 1)
    assert model.score(frame, frame["renewed"]) > 0.9
    assert np.corrcoef(model.predict_proba(frame)[:, 1], frame["renewed"])[0, 1] > 0.7


@pytest.mark.parametrize(("suffix", "id_columns"), [(".csv", ["contract"]), (".xlsx", ["row", "contract"])])
def test_new_file_drops_same_footer_and_keeps_ids(train_model, tmp_path, suffix, id_columns):
    model = train_model(
        write_rows(make_contracts(60) + FOOTER, tmp_path / f"old{suffix}"), Reading(drop_lines=[62, 64])
    )
    rows = make_contracts(20)
    rows.insert(3, [])
    path = write_rows(rows + FOOTER, tmp_path / f"new{suffix}")
    write_csv(compute_predictions(model, path).frame, text := io.StringIO())
    predictions = pd.read_csv(io.StringIO(text.getvalue()))
    assert list(predictions) == [*id_columns, "prediction", "probability_no", "probability_yes"]
    assert predictions["contract"].dropna().tolist() == [row[0] for row in rows[1:] if row]
    assert len(predictions) == 21 if suffix == ".csv" else predictions["row"].tolist()[:3] == [2, 3, 5]


def test_unconfirmed_footer_raises(train_model, tmp_path):
    model = train_model(write_rows(make_contracts(60), tmp_path / "old.csv"))
    with pytest.raises(InputError, match="row of totals"):
        compute_predictions(model, write_rows(make_contracts(20) + FOOTER, tmp_path / "new.csv"))


def test_chunked_predictions_equal_unchunked(train_model, tmp_path, monkeypatch):
    model = train_model(path := write_rows(make_contracts(60), tmp_path / "table.csv"))
    expected = compute_predictions(model, path).frame
    monkeypatch.setattr(prediction, "CHUNK_ROW_COUNT", 7)
    pd.testing.assert_frame_equal(compute_predictions(model, path, threads=3).frame, expected)
