"""Tests of the backend that runs study commands on the local data directory."""

import io

import pytest

from hpo_web.accounts.models import Membership, Project, Role, User
from hpo_web.cli.local import LocalBackend, translate_errors
from hpo_web.client import Refused
from hpo_web.core import storage
from hpo_web.studies.schemas import StudyRequest
from hpo_web.studies.services import creation

SPACE = {"x": {"type": "float", "low": 0, "high": 1}}


def test_local_owner_needs_a_project_role_to_read_or_change_a_study(db):
    teammate = User.objects.create(username="teammate")
    study = creation.create_study(teammate, StudyRequest(name="Shared", space=SPACE, direction="minimize"))
    backend = LocalBackend()
    with pytest.raises(Refused, match="does not exist"):
        backend.study(study.pk)

    study.project = Project.objects.create(name="Team")
    study.save()
    Membership.objects.create(user=User.get_local_owner(), project=study.project, role=Role.VIEWER)
    backend.study("Shared").download_file("report.html", report := io.BytesIO())
    assert b"Shared" in report.getvalue()
    with pytest.raises(Refused, match="read-only"):
        backend.study("Shared").apply_action("stop")


def test_import_rejects_a_file_over_the_upload_limit(db, settings, tmp_path):
    settings.MAX_TABLE_BYTES = 10
    (path := tmp_path / "results.csv").write_text("x,score\n1,2\n3,4\n")
    with pytest.raises(Refused, match="file: The file is larger than the limit"), translate_errors():
        LocalBackend().import_study(path)


def test_unavailable_storage_is_reported_with_its_cause():
    with pytest.raises(Refused, match="no route to the bucket"), translate_errors():
        raise storage.StorageUnavailable("no route to the bucket")
