"""End-to-end tests of the installation in TEST_INSTALLATION, or of the current one if that is unset.

`.ci/check-installations` runs them with other Python versions, dependency versions and installation
methods.
"""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from django.urls import reverse

from tests.released.generate import FAMILY_TARGETS, FEATURES, make_table
from tests.support.server import TIMEOUT_SECONDS, Server, wait_until


@pytest.fixture(scope="module")
def installed_server(tmp_path_factory):
    directory = tmp_path_factory.mktemp("installed")
    (directory / "table.csv").write_text(make_table(150, seed=2))
    if environment := os.environ.get("TEST_INSTALLATION"):
        command, settings = [f"{environment}/bin/hpo-web"], {"PYTHONPATH": ""}
    else:
        command, settings = [sys.executable, "-m", "hpo_web"], {}
    with Server(directory / "data", command, HPO_WEB_WORKFLOWS="", **settings) as server:
        server.table = directory / "table.csv"
        server.dataset_id = server.post("/datasets", files={"file": server.table.read_bytes()})["id"]
        yield server


def run_study(server, **fields):
    request = {"dataset": server.dataset_id, "features": FEATURES, "folds": 2, "past": "none"} | fields
    study = server.wait_until_finished(server.post("/studies", request)["id"])
    assert study["counts"]["failed"] == 0, server.get(f"/studies/{study['id']}/trials?state=failed")
    assert study["report"]["test"]["value"] > 0, study["report"]
    predictions = server.api.post(
        f"/studies/{study['id']}/predict", files={"file": server.table.read_bytes()}
    )
    assert len(predictions.raise_for_status().text.splitlines()) == 151
    return study


def test_tune_and_predict(installed_server, tmp_path):
    arguments = ["--target", "churn", "--trials", "4", "--folds", "2", "--output", tmp_path]
    installed_server.run("tune", installed_server.table, *arguments, "--data-dir", tmp_path / "data")
    assert json.loads((tmp_path / "best.json").read_text())["params"]
    installed_server.run(
        "predict", tmp_path / "model.joblib", installed_server.table, "--output", tmp_path / "out.csv"
    )
    with (tmp_path / "out.csv").open() as file:
        assert {row["prediction"] for row in csv.DictReader(file)} == {"yes", "no"}


def test_served_study_has_analyses_downloads_and_pages(installed_server):
    study_id = run_study(installed_server, target="spend", workflow="linear", trials=20)["id"]
    for name in ("importance", "overfitting", "best.py", "report.html", "study.zip"):
        path = f"/studies/{study_id}/{name}"
        wait_until(lambda path=path: installed_server.api.get(path).raise_for_status().status_code == 200)
    options = {"follow_redirects": True, "trust_env": False, "timeout": TIMEOUT_SECONDS}
    with httpx.Client(base_url=installed_server.url, **options) as browser:
        assert "New study" in browser.get(installed_server.link).text
        tabs = [reverse(name, args=[study_id]) for name in ("study", "study-explore", "study-model")]
        for path in (*tabs, reverse("new-study"), "/static/css/base.css", "/api/v1/docs"):
            browser.get(path).raise_for_status()


@pytest.mark.skipif("TEST_INSTALLATION" not in os.environ, reason="other tests cover this installation")
def test_every_installed_model_family_can_be_tuned(installed_server):
    python = Path(installed_server.command[0]).with_name("python")
    for workflow, target in FAMILY_TARGETS.items():
        module = {"neural": "torch", "lightgbm": "lightgbm", "xgboost": "xgboost"}.get(workflow, "sklearn")
        exit_1_if_installed = f"import importlib.util as u, sys; sys.exit(bool(u.find_spec('{module}')))"
        if subprocess.run([python, "-c", exit_1_if_installed]).returncode:
            run_study(installed_server, target=target, workflow=workflow, trials=2)
