"""Tests refitting a final model that the installed packages cannot load."""

import io
import subprocess
import sys

import joblib
import pytest
from django.core.files.base import ContentFile

from hpo_web.compute.tasks import predictions
from hpo_web.core import storage
from hpo_web.datasets import services
from hpo_web.execution.models import Worker
from hpo_web.studies.models import Study
from hpo_web.studies.services import trial_actions
from optimizer import InputError
from optimizer.catalog import entries
from tests.support.server import COMMAND
from tests.support.studies import create_study, run_until_idle
from tests.support.tables import make_customers, to_csv_bytes


@pytest.fixture
def study(owner):
    dataset = services.create_dataset(owner, "customers.csv", ContentFile(to_csv_bytes(make_customers())))
    return run_until_idle(
        create_study(owner, dataset=dataset.pk, target="churn", workflow="linear", trials=3, seed=0)
    )


def post_prediction(api, study):
    upload = ContentFile(to_csv_bytes(make_customers(20, seed=1)), name="new.csv")
    return api.post(f"/api/v1/studies/{study.pk}/predict", {"file": upload})


def simulate_upgrade(study):
    """Make the pickle refer to a module that scikit-learn lacks, and the report to an older version."""
    path = storage.get_local_path(study.model)
    path.write_bytes(path.read_bytes().replace(b"sklearn.pipeline", b"sklearn.obsolete"))
    study.report["versions"]["scikit-learn"] = "0.24.0"
    study.save(update_fields=["report"])


def test_refit_replaces_unloadable_model(study, api, owner_client):
    expected, trials = post_prediction(api, study).getvalue(), list(study.trials.order_by("number").values())
    assert 'id="refit"' not in owner_client.get(f"/studies/{study.pk}/model/").text
    simulate_upgrade(study)
    response = post_prediction(api, study)
    assert (response.status_code, response.json()["reason"]) == (409, "refit_needed")
    assert "saved with scikit-learn 0.24.0" in owner_client.get(f"/studies/{study.pk}/model/").text

    for _ in range(2):
        assert owner_client.post(f"/studies/{study.pk}/refit/").status_code == 302
    study = run_until_idle(study)
    assert (study.state, study.config_version) == ("finished", 1)
    assert post_prediction(api, study).getvalue() == expected
    assert list(study.trials.order_by("number").values()) == trials
    assert 'id="refit"' not in owner_client.get(f"/studies/{study.pk}/model/").text


def test_failed_refit_keeps_model_unless_results_changed(study, api, owner_client):
    def fail_refit():
        Study.objects.filter(pk=study.pk).update(finalization_attempt=3)
        return run_until_idle(study)

    api.post(f"/api/v1/studies/{study.pk}/refit")
    failed_study = fail_refit()
    assert (failed_study.model, failed_study.report["test"]) == (study.model, study.report["test"])
    assert "The refit failed" in owner_client.get(f"/studies/{study.pk}/model/").text

    api.post(f"/api/v1/studies/{study.pk}/refit")
    trial_actions.exclude_trial(study, 0, "A wrong result")
    assert fail_refit().model == ""


def test_refit_requires_ended_table_study(study, owner, api):
    running_study = create_study(owner, workflow="quadratic")
    assert api.post(f"/api/v1/studies/{running_study.pk}/refit").json()["reason"] == "no_result"
    api.post(f"/api/v1/studies/{study.pk}/extend", {"trials": 5}, content_type="application/json")
    assert "has not ended" in api.post(f"/api/v1/studies/{study.pk}/refit").text


def test_refit_is_rejected_while_no_worker_has_library(study, api, monkeypatch):
    Study.objects.update(queue="boosting", task=study.task | {"families": ["linear", "lightgbm"]})
    monkeypatch.setattr(entries, "find_spec", lambda module: None)
    response = api.post(f"/api/v1/studies/{study.pk}/refit")
    assert (response.status_code, Study.objects.get().state) == (409, "finished")
    assert "make boosting" in response.text
    Worker.record_heartbeat("another machine", 1, ["boosting"])
    assert api.post(f"/api/v1/studies/{study.pk}/refit").json()["state"] == "finishing"


def test_missing_library_error_suggests_extra_instead_of_refit(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    (tmp_path / "model.joblib").write_bytes(b"clightgbm\nBooster\n.")  # a pickle of that class
    with pytest.raises(InputError, match=r"needs lightgbm.*make boosting$"):
        predictions.predict(tmp_path / "model.joblib", tmp_path / "table.csv", tmp_path / "output.csv")


def test_newer_model_format_is_rejected_before_unpickling_estimators(study):
    model, buffer = joblib.load(storage.get_local_path(study.model)), io.BytesIO()
    model.format_version = 99
    joblib.dump(model, buffer)
    with pytest.raises(InputError, match="format 99, from a newer hpo-web"):
        joblib.load(io.BytesIO(buffer.getvalue().replace(b"sklearn.pipeline", b"sklearn.invented")))


def test_refit_command_works_without_server(tmp_path):
    def run_command(*arguments):
        command = [*COMMAND, *arguments, "--data-dir", tmp_path / "data"]
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    (tmp_path / "table.csv").write_bytes(to_csv_bytes(make_customers()))
    run_command(
        "tune", "table.csv", "--target", "churn", "--workflow", "linear", "--trials", "1", "--output", "out"
    )
    (model_path,) = tmp_path.glob("data/files/models/*")
    model_path.write_bytes(b"damaged")
    assert "test rows" in run_command("refit", "1")
    run_command("export", "1", "--output", "model.joblib")
    assert len(joblib.load(tmp_path / "model.joblib").predict(make_customers(5))) == 5
