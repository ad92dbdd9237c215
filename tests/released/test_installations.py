"""Tests that a released data directory and backup open without loss, and that their studies continue."""

import io
import json
import shutil
import sqlite3
import zipfile
from contextlib import closing

import pandas as pd
import pytest

from optimizer.space import compute_configuration_key
from tests.support.released import assert_contains, assert_same_predictions, has_same_sklearn, read_answers
from tests.support.server import Server
from tests.support.team import TeamServer


@pytest.fixture(scope="module", params=["data-directory", "backup on SQLite", "backup on PostgreSQL"])
def installation(request, released, tmp_path_factory):
    data_directory = tmp_path_factory.mktemp("installation") / "data"
    source = request.param.split()[0]
    if source == "data-directory":
        shutil.copytree(released / source, data_directory)
    server = (TeamServer if "PostgreSQL" in request.param else Server)(data_directory)
    if source == "backup":
        server.run("restore", released / "backup.zip")
        server.api.headers["Authorization"] = f"Bearer {server.run('token').stdout.strip()}"
    with server:
        server.ids = {study["name"]: study["id"] for study in server.get("/studies")["items"]}
        server.mid_run_trials = json.loads((released / f"{source}-mid-run.json").read_text())
        assert len(server.ids) == (14 if source == "data-directory" else 4)
        yield server


def remove_lease_state(responses):
    """Remove the fields that change when the running trial's one-day lease expires."""
    responses[""]["counts"] = {
        state: count for state, count in responses[""]["counts"].items() if state not in ("running", "queued")
    }
    for response in responses.values():
        if isinstance(response, dict) and "attempt" in response and response["state"] == "running":
            del response["state"]
    if responses[""]["state"] == "running":
        del responses[""]["seconds_spent"]
    return responses


def request_predictions(server, study_id, released):
    return server.api.post(
        f"/studies/{study_id}/predict", files={"file": (released / "new.csv").read_bytes()}
    )


def test_studies_and_trials_match_released_responses(installation, released):
    for name in installation.ids.keys() - {"mid-run"}:
        for suffix, expected in remove_lease_state(read_answers(released, name)).items():
            assert_contains(installation.get(f"/studies/{installation.ids[name]}{suffix}"), expected, name)
    attachment = installation.api.get(f"/studies/{installation.ids['own code']}/trials/4/files/weights.bin")
    assert attachment.content == bytes(range(5))
    (saved_space,) = installation.get("/spaces")["items"]
    assert saved_space["space"] == read_answers(released, "own code")[""]["space"]


def test_stored_configuration_keys_match_current_hash(installation, tmp_path):
    installation.run("backup", tmp_path / "backup.zip")
    with zipfile.ZipFile(tmp_path / "backup.zip") as backup:
        path = backup.extract("database.sqlite3", tmp_path)
    with closing(sqlite3.connect(path)) as database:
        rows = database.execute("SELECT key, params FROM studies_trial").fetchall()
    assert [key for key, _ in rows] == [compute_configuration_key(json.loads(params)) for _, params in rows]


def test_stored_models_predict_identically_or_can_be_refitted(installation, released):
    for name, study_id in installation.ids.items():
        if not (released / name / "model.joblib").exists():
            continue
        downloaded = installation.api.get(f"/studies/{study_id}/model.joblib").content
        assert downloaded == (released / name / "model.joblib").read_bytes()
        response = request_predictions(installation, study_id, released)
        if response.status_code == 200:
            assert_same_predictions(pd.read_csv(io.BytesIO(response.content)), released, name)
            continue
        assert response.json()["reason"] == "refit_needed"
        assert not has_same_sklearn(released)
        installation.post(f"/studies/{study_id}/refit")
        assert (
            installation.wait_until_finished(study_id)["counts"] == read_answers(released, name)[""]["counts"]
        )
        refitted = pd.read_csv(io.BytesIO(request_predictions(installation, study_id, released).content))
        expected = pd.read_csv(released / name / "predictions.csv")
        assert (refitted["probability_yes"] - expected["probability_yes"]).abs().mean() < 0.1


def test_interrupted_study_finishes(installation):
    study_id = installation.ids["mid-run"]
    study = installation.wait_until_finished(study_id)
    assert study["counts"]["complete"] + study["counts"]["discarded"] == 6
    assert study["report"]["test"]["value"] > 0
    for expected in installation.mid_run_trials:
        assert_contains(installation.get(f"/studies/{study_id}/trials/{expected['number']}"), expected)


def test_finished_table_study_can_be_extended(installation):
    study_id = installation.ids["ensemble"]
    installation.post(f"/studies/{study_id}/extend", {"trials": 2})
    study = installation.wait_until_finished(study_id)
    assert study["counts"]["complete"] + study["counts"]["discarded"] == 10
    assert study["report"]["test"]["value"] > 0


@pytest.mark.parametrize("name", ["own code", "transfer"])
def test_external_study_continues(installation, name):
    path = f"/studies/{installation.ids[name]}"
    for value in (-1.0, -2.0):
        trial = installation.post(f"{path}/ask")
        installation.post(f"{path}/trials/{trial['number']}/tell", {"value": value})
    assert ("dropout" in trial["params"]) == (name == "own code")
    assert installation.get(f"{path}/best")["number"] == trial["number"]
