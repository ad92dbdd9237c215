"""Fixtures that import a file through the API, and an Optuna study to import."""

import json

import optuna
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from hpo_web.studies.models import Study

optuna.logging.set_verbosity(optuna.logging.ERROR)


@pytest.fixture
def post_import(api):
    """A function that posts a file's content to the import API, and returns the response."""

    def post(content, route="", file_name="results.csv", **settings):
        upload = SimpleUploadedFile(file_name, content.encode() if isinstance(content, str) else content)
        return api.post(f"/api/v1/imports{route}", {"file": upload, "settings": json.dumps(settings)})

    return post


@pytest.fixture
def import_study(post_import):
    """A function that imports a file's content, and returns the new study."""

    def import_content(content, **settings):
        response = post_import(content, **settings)
        assert response.status_code == 201, response.content
        return Study.objects.get(pk=response.json()["id"])

    return import_content


def objective(trial):
    loss = abs(trial.suggest_float("rate", 1e-5, 1, log=True) - 0.01) + trial.suggest_float("drop", 0.2, 0.5)
    if trial.suggest_categorical("model", ["svm", "mlp"]) == "svm":
        trial.suggest_categorical("weights", [None, "balanced"])
    elif trial.suggest_int("layers", 1, 3) >= 2:
        trial.suggest_int("units", 16, 256, step=16)
    trial.suggest_categorical("bias", [True, False])
    trial.set_user_attr("size", 3.5)
    trial.set_user_attr("host", "gpu-1")
    trial.report(-5.0, 0)
    if trial.number % 10 == 3:
        raise optuna.TrialPruned
    trial.report(loss, 1)
    return float("nan") if trial.number % 10 == 7 else loss


@pytest.fixture(scope="session")
def optuna_study():
    """48 complete trials, 6 failed ones, and 6 pruned ones with the lowest intermediate values."""
    study = optuna.create_study(study_name="nets", sampler=optuna.samplers.RandomSampler(0))
    study.optimize(objective, n_trials=60)
    return study
