"""Tests studies on a table end to end, from the stored split to the downloads."""

import csv
import io
import math

import joblib
import numpy as np
import pandas as pd
import pytest
import yaml
from django.core.files.base import ContentFile
from django.core.files.uploadedfile import SimpleUploadedFile

from hpo_web.compute.process.errors import ProcessCrashed
from hpo_web.compute.process.pool import foreground_pool
from hpo_web.compute.process.worker_process import WorkerProcess
from hpo_web.core import storage
from hpo_web.datasets import services
from hpo_web.execution import supervision
from hpo_web.studies.services import lifecycle, recommendation
from optimizer.workflows.planning.splits import DataSplit
from tests.support.studies import create_study, run_until_idle
from tests.support.tables import make_customers, to_csv_bytes


def create_table_study(owner, table, **fields):
    dataset = services.create_dataset(owner, "customers.csv", ContentFile(to_csv_bytes(table)))
    settings = {"target": "churn", "workflow": "gradient_boosting", "seed": 0, "folds": 2} | fields
    return create_study(owner, dataset=dataset.pk, **settings)


def read_body(response):
    return b"".join(response.streaming_content)


def test_shuffling_test_labels_changes_no_suggestion_or_recommendation(owner):
    original, shuffled = (create_table_study(owner, make_customers(), trials=14) for _ in range(2))
    test_rows = DataSplit.from_bytes(storage.get_local_path(shuffled.split).read_bytes()).test
    path = storage.get_local_path(shuffled.dataset.table)
    table = pd.read_parquet(path).copy()
    table.loc[test_rows, "churn"] = np.random.default_rng(0).permutation(table.churn[test_rows].to_numpy())
    table.to_parquet(path.with_suffix(".shuffled"))
    shuffled.dataset.table += ".shuffled"
    shuffled.dataset.save()

    def get_decisions(study):
        trials = list(study.trials.order_by("number").values_list("params", "state", "value"))
        final_model = study.report[study.report["recommended"]]
        best_number = recommendation.get_recommended_trial(study).trial.number
        return trials, best_number, final_model["members"], study.report["threshold"]

    original, shuffled = run_until_idle(original), run_until_idle(shuffled)
    assert get_decisions(original) == get_decisions(shuffled)
    assert (
        recommendation.get_recommended_trial(shuffled).trial.test_value
        > 1.5 * recommendation.get_recommended_trial(original).trial.test_value
    )


def test_finished_study_serves_configuration_trials_model_and_predictions(owner, owner_client):
    study = run_until_idle(create_table_study(owner, make_customers(), trials=3, name='=Churn\r\n"x"'))
    best, url = recommendation.get_recommended_trial(study).trial, study.get_absolute_url()
    json_response = owner_client.get(f"{url}best.json")
    assert (
        json_response.json()["params"]
        == yaml.safe_load(owner_client.get(f"{url}best.yaml").content)["params"]
        == best.params
    )
    assert json_response.headers["Content-Disposition"] == 'attachment; filename="churn-x-best.json"'

    rows = list(csv.DictReader(io.StringIO(read_body(owner_client.get(f"{url}trials.csv")).decode())))
    assert [float(row["value"]) for row in rows] == [trial.value for trial in study.trials.order_by("number")]

    new_rows = make_customers(100, seed=1)
    model = joblib.load(io.BytesIO(read_body(owner_client.get(f"{url}model.joblib"))))
    reordered = SimpleUploadedFile(
        "new.csv", new_rows[["fee", "plan", "tenure"]].to_csv(sep=";", index=False).encode()
    )
    predictions = pd.read_csv(io.BytesIO(read_body(owner_client.post(f"{url}predict/", {"file": reordered}))))
    assert list(predictions.prediction) == list(model.predict(new_rows))
    assert (predictions.prediction == new_rows.churn).mean() > 0.75

    incomplete_file = SimpleUploadedFile("new.csv", to_csv_bytes(new_rows[["fee", "plan"]]))
    assert b"tenure" in owner_client.post(f"{url}predict/", {"file": incomplete_file}, follow=True).content


def test_stopped_study_is_finalized(owner):
    study = create_table_study(owner, make_customers(), trials=50)
    run_until_idle(study, lambda: study.trials.filter(state="complete").exists())
    lifecycle.stop_study(study.pk)
    study = run_until_idle(study)
    assert (study.state, study.reason) == ("finished", "Stopped on request.")
    assert study.spent_trial_count < 50
    assert storage.get_local_path(study.model).exists()


def test_cancelled_trial_is_interrupted_without_killing_subprocess(owner, monkeypatch):
    monkeypatch.setattr(supervision, "CANCELLATION_GRACE_SECONDS", 1e6)
    monkeypatch.setattr(foreground_pool, "max_idle_bytes", math.inf)  # keep the subprocess at any size
    space = {"trees": {"type": "int", "low": 9_000, "high": 10_000}}
    study = create_table_study(owner, make_customers(), workflow="random_forest", space=space, trials=2)
    interrupt, interrupted_processes = WorkerProcess.interrupt, set()
    monkeypatch.setattr(
        WorkerProcess, "interrupt", lambda process: (interrupted_processes.add(process), interrupt(process))
    )

    def stop_during_slow_trial():
        if study.trials.filter(number=1, state="running").exists():
            lifecycle.stop_study(study.pk)

    study = run_until_idle(study, stop_during_slow_trial)
    assert (study.state, study.complete, study.cancelled, study.failed) == ("finished", 1, 1, 0)
    assert [process.is_alive for process in interrupted_processes] == [True]
    assert study.model


def test_scores_use_uploaded_test_file(owner):
    flipped_labels = make_customers(80, seed=2).replace({"churn": {"yes": "no", "no": "yes"}})
    test_dataset = services.create_dataset(owner, "test.csv", ContentFile(to_csv_bytes(flipped_labels)))
    study = run_until_idle(
        create_table_study(owner, make_customers(), trials=1, metric="accuracy", test_dataset=test_dataset.pk)
    )
    trial = study.trials.get()
    assert study.report["test"]["rows"] == 80
    assert trial.test_value < 0.3 < 0.7 < trial.value


def test_baseline_uses_defaults_outside_space(owner):
    space = {"learning_rate": {"type": "float", "low": 0.5, "high": 0.9}}
    study = run_until_idle(create_table_study(owner, make_customers(), trials=3, space=space))
    rates = [trial.params["learning_rate"] for trial in study.trials.order_by("number")]
    assert rates[0] == pytest.approx(0.1)
    assert min(rates[1:]) >= 0.5


def test_reader_crash_gives_input_error(owner, api, monkeypatch):
    study = run_until_idle(create_table_study(owner, make_customers(), workflow="linear", trials=1))

    def raise_crash(*_):
        raise ProcessCrashed(-9)

    monkeypatch.setattr(foreground_pool, "call", raise_crash)
    for path in ("datasets", "imports", f"studies/{study.pk}/predict"):
        response = api.post(f"/api/v1/{path}", {"file": SimpleUploadedFile("big.csv", b"a,b\n1,2\n")})
        assert "may not fit in memory" in response.json()["detail"][0]["message"]
