"""Tests that the files which users downloaded from a released version still work."""

import subprocess
import sys
import warnings

import joblib
import pandas as pd
import pytest

from tests.released.generate import FAMILY_TARGETS
from tests.support.released import assert_contains, assert_same_predictions, has_same_sklearn, read_answers


@pytest.mark.parametrize("name", [*FAMILY_TARGETS, "ensemble"])
def test_released_model_predicts_identically_or_requests_refit(released, name, tmp_path):
    from hpo_web.compute.tasks.predictions import predict
    from optimizer import InputError

    path = released / name / "model.joblib"
    with warnings.catch_warnings(action="ignore"):
        try:
            predict(path, released / "new.csv", tmp_path / "predictions.csv")
        except InputError as error:
            assert not has_same_sklearn(released)
            assert "hpo-web refit" in error.message
            return
        model = joblib.load(path)
    assert model.format_version == 1
    assert_same_predictions(pd.read_csv(tmp_path / "predictions.csv"), released, name)
    assert_same_predictions(model.predict_table(pd.read_csv(released / "new.csv")), released, name)


@pytest.mark.parametrize("name", ["linear", "svm", "neighbors"])
def test_released_script_reproduces_its_scores(released, name):
    command = [sys.executable, f"{name}/best.py"]
    lines = subprocess.check_output(command, cwd=released, text=True).splitlines()
    validation, test = (float(line.split()[-1]) for line in lines[-3:-1])
    best = read_answers(released, name)["/best"]
    assert (validation, test) == pytest.approx((best["value"], best["test_value"]), rel=0.02)


@pytest.mark.parametrize("name", ["ensemble", "own code"])
def test_released_study_archive_imports_completely(released, server, name):
    study_id = server.post("/imports", files={"file": (released / name / "study.zip").read_bytes()})["id"]
    responses = read_answers(released, name)
    for suffix, expected in responses.items():
        if suffix not in ("", "/sources") and not (suffix.startswith("/trials") and not expected["finished"]):
            assert_contains(server.get(f"/studies/{study_id}{suffix}"), expected, suffix)
    if name == "ensemble":
        report = server.wait_until_finished(study_id)["report"]
        assert report["test"]["rows"] == responses[""]["report"]["test"]["rows"]
        assert server.api.get(f"/studies/{study_id}/model.joblib").is_success
