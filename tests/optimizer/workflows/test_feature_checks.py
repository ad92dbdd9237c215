"""An unrecognized feature is recoded, rejected or reported, but never silently ignored."""

import warnings
from copy import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from optimizer import InputError
from optimizer.tables.reader import read_table
from optimizer.workflows import prediction
from optimizer.workflows.feature_checks import (
    UnrecognizedFeatureError,
    UnrecognizedFeatureWarning,
    emit_warnings,
)
from optimizer.workflows.planning.planner import plan_study
from optimizer.workflows.prediction import compute_predictions
from optimizer.workflows.task import Setup

pytestmark = pytest.mark.filterwarnings(
    "error::optimizer.workflows.feature_checks.UnrecognizedFeatureWarning"
)


def make_table(row_count=200):
    rng = np.random.default_rng(0)
    words = ["the", "service", "was", "really", "quite", "slow", "fine", "today", "again", "with", "staff"]
    frame = pd.DataFrame(
        {
            "size": rng.normal(size=row_count).round(3),
            "smoker": rng.choice(["TRUE", "FALSE"], row_count),
            "sex": rng.choice(["male", "female"], row_count),
            "city": rng.choice([f"city{index}" for index in range(15)], row_count),
            "sparse": np.where(rng.random(row_count) < 0.9, np.nan, rng.random(row_count)),
            "age": pd.to_timedelta(rng.integers(1_000, 4_000_000, row_count), "s"),
            "comment": [" ".join(rng.choice(words, 8)) for _ in range(row_count)],
        }
    )
    signal = 5_000 * (frame["smoker"] == "TRUE") + 900 * frame["size"] + 30 * frame["age"].dt.days
    return frame.assign(charges=(signal + rng.normal(1_400, 300, row_count)).round())


ROWS = make_table()[:40].drop(columns="charges")


@pytest.fixture(scope="module", params=["linear", "neural"])
def model(request, run_study, tmp_path_factory):
    if request.param == "neural":
        pytest.importorskip("torch")
    make_table().to_parquet(path := tmp_path_factory.mktemp("table") / "table.parquet")
    table = read_table(path)
    plan = plan_study(
        table.frame, table.columns, Setup("charges", workflow=request.param, validation="holdout")
    )
    return run_study(table.frame, plan, 1, table.reading).finalization.model


@pytest.fixture(params=["frame", "table", "file"])
def predict(request, model, tmp_path):
    def predict_csv(frame):
        frame.to_csv(tmp_path / "new.csv", index=False)
        predictions = compute_predictions(model, tmp_path / "new.csv")
        emit_warnings(predictions.mismatches)
        return predictions.frame["prediction"].to_numpy()

    def predict_table(frame):
        return model.predict_table(frame)["prediction"].to_numpy()

    return {"frame": model.predict, "table": predict_table, "file": predict_csv}[request.param]


@pytest.mark.parametrize("coding", [(1, 0), (1.0, 0.0), (True, False), ("yes", "no"), ("Y", "N")])
@pytest.mark.parametrize("row_count", [1, 40])
def test_boolean_codings_give_same_predictions(model, predict, coding, row_count):
    rows = ROWS[:row_count]
    recoded = rows.assign(smoker=np.where(rows["smoker"] == "TRUE", *coding))
    assert predict(recoded) == pytest.approx(model.predict(rows))


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (ROWS.assign(sex=ROWS["sex"].str[0]), "“sex” .* 40 of 40 rows: “[fm]”, “[fm]”. .* “female”, “male”"),
        (ROWS[:2].assign(sex=["M", "F"]), "“sex” .* 2 of 2 rows"),
        (ROWS.assign(smoker=[1, 2] * 20), "“smoker” .* “1”, “2”. .* “FALSE”, “TRUE”"),
        (ROWS.assign(sex=["male", *["w"] * 39]), "“sex” .* 39 of 40 rows"),
        (ROWS.assign(city=range(40)), "“city” .* and 35 more"),
        (ROWS.assign(sex=None), "“sex” is empty in all 40 rows"),
        (ROWS.assign(size=np.nan), "“size” is empty"),
        (ROWS.assign(size="n/a"), "“size” is empty"),
        (ROWS.assign(comment=None), "“comment” is empty"),
        (ROWS.assign(comment="ganz andere Sprache"), "“comment” .* knows no word"),
    ],
)
def test_unknown_or_empty_feature_raises(predict, rows, expected):
    with pytest.raises(UnrecognizedFeatureError, match=expected):
        predict(rows)


@pytest.mark.parametrize(
    "rows",
    [
        ROWS.assign(city=ROWS["city"].mask(ROWS.index < 30, "new")),
        ROWS[:2].assign(city=["new", "newer"]),
        ROWS[:1].assign(sex="other"),
        ROWS[:2].assign(size=np.nan),
    ],
)
def test_partly_unknown_feature_warns(predict, rows):
    with pytest.warns(UnrecognizedFeatureWarning, match="city|sex|size"):
        assert np.isfinite(predict(rows)).all()


def test_sparse_feature_may_be_empty(predict):
    assert np.isfinite(predict(ROWS[:20].assign(sparse=np.nan))).all()


def test_dates_in_numeric_feature_raise(predict):
    with pytest.raises(InputError, match="“size”"):
        predict(ROWS.assign(size=pd.Timestamp("2024-01-31")))


def test_on_unrecognized_warn_replaces_error(model):
    warning_model = copy(model)
    warning_model.on_unrecognized = "warn"
    with pytest.warns(UnrecognizedFeatureWarning, match="“sex” is empty"):
        assert len(warning_model.predict(ROWS.assign(sex=None))) == 40


def test_model_without_missing_rates_is_checked(model):
    old_model = copy(model)
    old_model.columns = replace(model.columns, missing_rates=None)
    assert len(old_model.predict(ROWS[:20].assign(sparse=np.nan))) == 20
    for rows in (ROWS[:10].assign(sex=None), ROWS.assign(size=np.nan)):
        with pytest.raises(UnrecognizedFeatureError):
            old_model.predict(rows)


def test_file_is_checked_before_chunking_and_rows_are_marked(model, tmp_path, monkeypatch):
    monkeypatch.setattr(prediction, "CHUNK_ROW_COUNT", 10)
    rows = ROWS.assign(city=ROWS["city"].mask(ROWS.index < 20, "new"), sex=["other", *ROWS["sex"][1:]])
    rows.to_csv(tmp_path / "new.csv", index=False)
    with warnings.catch_warnings(action="error", category=UnrecognizedFeatureWarning):
        frame = compute_predictions(model, tmp_path / "new.csv", threads=2).mark_unrecognized()
    assert frame["unrecognized_features"].tolist() == ["sex, city", *["city"] * 19, *[""] * 20]


def test_id_columns_of_new_file_are_copied_verbatim(model, tmp_path):
    ids = {"ticket": [f"{index:05}" for index in range(40)], "shop_id": [7, 8] * 20}
    ROWS.assign(**ids, weight=np.linspace(0.5, 9, 40), colour="red").to_csv(tmp_path / "new.csv", index=False)
    predictions = compute_predictions(model, tmp_path / "new.csv")
    assert not predictions.mismatches
    assert predictions.frame.iloc[:, :2].to_dict("list") == ids
    assert predictions.frame.columns[2] == "prediction"


@pytest.fixture(scope="module")
def rate_model(run_study, upload_table):
    rng = np.random.default_rng(0)
    rates, amounts = rng.integers(0, 60, 300), rng.lognormal(5, 2.5, 300).round(2)
    frame = pd.DataFrame({"rate": [f"{rate}%" for rate in rates], "amount": amounts})
    table = upload_table(
        frame.assign(share=rng.random(300), member=rng.integers(2, size=300), y=rates + rng.normal(size=300))
    )
    plan = plan_study(table.frame, table.columns, Setup("y", workflow="linear", validation="holdout"))
    return run_study(table.frame, plan, 1, table.reading).finalization.model, table.frame


@pytest.mark.parametrize(("name", "factor"), [("rate", 0.01), ("share", 100), ("share", 1_000)])
def test_rescaled_feature_raises(rate_model, name, factor):
    model, frame = rate_model
    rescaled = frame.assign(**{name: frame[name] * factor})
    with pytest.raises(UnrecognizedFeatureError, match=f"“{name}” seems to be on another scale"):
        model.predict(rescaled[:40])
    with pytest.warns(UnrecognizedFeatureWarning, match="another scale"):
        model.predict(rescaled[:2])


def test_training_distribution_is_not_reported_as_rescaled(rate_model):
    model, frame = rate_model
    for rows in (
        frame,
        frame.assign(rate=0, share=0.01),
        *(frame[index : index + 1] for index in range(300)),
    ):
        assert not model.find_mismatches(rows)
    for rows in (frame.nlargest(12, "amount"), frame.nsmallest(12, "amount"), frame.assign(share=1e-6)):
        assert not any(mismatch.is_error for mismatch in model.find_mismatches(rows))


def test_recoded_binary_feature_raises(rate_model):
    model, frame = rate_model
    for codes in (frame["member"] + 1, 2 * frame["member"] - 1):
        with pytest.raises(UnrecognizedFeatureError, match="training rows have only 0 and 1"):
            model.predict(frame.assign(member=codes))
    [mismatch] = model.find_mismatches(frame.assign(member=frame["member"].mask(frame.index == 7, 2)))
    assert (mismatch.is_error, np.flatnonzero(mismatch.row_mask).tolist()) == (False, [7])
