"""Tests predictions on a file with unrecognized feature values, through the API, the page and the command."""

import io
import json

import pandas as pd
import pytest
from click.testing import CliRunner
from django.contrib.messages import get_messages
from django.core.files.base import ContentFile
from django.core.files.uploadedfile import SimpleUploadedFile

from hpo_web.cli.tuning import predict_table
from hpo_web.core import storage
from hpo_web.datasets import services
from tests.support.studies import create_study, run_until_idle
from tests.support.tables import make_customers, to_csv_bytes

ALL_UNKNOWN_PLANS = make_customers(30, seed=1).assign(plan=["B", "P", "X"] * 10)
SOME_UNKNOWN_PLANS = make_customers(30, seed=1).assign(plan=["basic", "plus", "new"] * 10)


@pytest.fixture
def study(owner):
    dataset = services.create_dataset(owner, "customers.csv", ContentFile(to_csv_bytes(make_customers())))
    return run_until_idle(
        create_study(owner, dataset=dataset.pk, target="churn", workflow="linear", trials=1)
    )


def post_file(client, url, frame, **fields):
    return client.post(url, {"file": SimpleUploadedFile("new.csv", to_csv_bytes(frame))} | fields)


def read_response(response):
    return pd.read_csv(io.BytesIO(b"".join(response.streaming_content)))


def test_api_rejects_or_warns_about_unrecognized_features(api, study, settings):
    url = f"/api/v1/studies/{study.pk}/predict"
    [detail] = post_file(api, url, ALL_UNKNOWN_PLANS).json()["detail"]
    assert detail["field"] == "file"
    assert "“B”, “P”, “X”. The training rows have “basic”, “plus”, “pro”." in detail["message"]
    for response in (
        post_file(api, f"{url}?allow_unrecognized=true", ALL_UNKNOWN_PLANS),
        post_file(api, url, SOME_UNKNOWN_PLANS),
    ):
        [warning] = json.loads(response["Prediction-Warnings"])
        assert "“plan”" in warning
        assert read_response(response).shape == (30, 4)
    assert "Prediction-Warnings" not in post_file(api, url, make_customers(30))
    settings.MAX_TABLE_COLUMNS = 6
    response = post_file(api, url, make_customers(30).assign(a=1, b=2))
    assert "the limit is 6" in response.json()["detail"][0]["message"]


def test_page_rejects_or_marks_unrecognized_features(owner_client, study):
    url = f"/studies/{study.pk}/predict/"
    [message] = get_messages(post_file(owner_client, url, ALL_UNKNOWN_PLANS).wsgi_request)
    assert "No predictions were made. Column “plan”" in str(message)
    assert len(read_response(post_file(owner_client, url, ALL_UNKNOWN_PLANS, allow_unrecognized="on"))) == 30
    unrecognized_features = read_response(post_file(owner_client, url, SOME_UNKNOWN_PLANS))[
        "unrecognized_features"
    ]
    assert unrecognized_features.fillna("").tolist() == ["", "", "plan"] * 10


def test_command_rejects_or_warns_about_unrecognized_features(study, tmp_path, monkeypatch):
    (table := tmp_path / "new.csv").write_bytes(to_csv_bytes(ALL_UNKNOWN_PLANS))
    arguments = [str(storage.get_local_path(study.model)), str(table), "--output", str(tmp_path / "out.csv")]
    rejected_result = CliRunner().invoke(predict_table, arguments)
    assert (rejected_result.exit_code, (tmp_path / "out.csv").exists()) == (1, False)
    allowed_result = CliRunner().invoke(predict_table, [*arguments, "--allow-unrecognized"])
    assert (allowed_result.exit_code, "Warning: Column “plan”" in allowed_result.stderr) == (0, True)
    monkeypatch.setenv("HPO_WEB_MAX_TABLE_BYTES", "100")
    assert "limit of 100 bytes" in CliRunner().invoke(predict_table, arguments).stderr
