"""Workers that share no disk with the web server."""

import io

import boto3
import joblib
import pytest
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from moto.server import ThreadedMotoServer

from hpo_web.core import storage
from tests.deployment.datasets import upload_customers
from tests.support.server import find_free_port
from tests.support.tables import make_customers
from tests.support.team import TeamServer


@pytest.fixture
def bucket(monkeypatch):
    """A mock of S3 on loopback. With explicit keys and an endpoint, boto3 contacts no other host."""
    mock = ThreadedMotoServer("127.0.0.1", port := find_free_port(), verbose=False)
    mock.start()
    for name, value in {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }.items():
        monkeypatch.setenv(name, value)
    yield boto3.Session().resource("s3").create_bucket(Bucket=f"files-{port}").name
    mock.stop()


def test_worker_without_shared_disk_tunes_uploaded_table(tmp_path, bucket):
    worker_environment = {"HPO_WEB_DATA_DIR": str(tmp_path / "worker")}
    with TeamServer(
        tmp_path / "web", worker_environment=worker_environment, HPO_WEB_S3_BUCKET=bucket
    ) as team:
        request = {"dataset": upload_customers(team), "target": "churn", "workflow": "linear", "trials": 2}
        study_id = team.post("/studies", request)["id"]
        team.wait_until_finished(study_id)
        model = joblib.load(io.BytesIO(team.api.get(f"/studies/{study_id}/model.joblib").content))
    unseen_rows = make_customers(100, seed=1)
    assert (model.predict(unseen_rows) == unseen_rows.churn).mean() > 0.75
    assert not list(tmp_path.glob("*/files"))


def test_cache_rejects_corrupt_file_and_respects_size_limit(settings, tmp_path, monkeypatch):
    settings.STORAGES = settings.STORAGES | {
        "default": {"BACKEND": "django.core.files.storage.InMemoryStorage"}
    }
    settings.DATA_DIR, settings.CACHE_BYTES = tmp_path, 2_500
    monkeypatch.setattr(storage, "IN_USE_SECONDS", -1)
    names = [storage.store_file("tables", ContentFile(bytes([index]) * 1_000)) for index in range(5)]
    default_storage.delete(names[0])
    default_storage.save(names[0], ContentFile(b"something else"))
    with pytest.raises(storage.StorageUnavailable, match="damaged"):
        storage.get_local_path(names[0])
    for index in range(1, 5):
        assert storage.get_local_path(names[index]).read_bytes() == bytes([index]) * 1_000
    assert len(list((tmp_path / "cache").iterdir())) == 2
