"""Backup and restore between a single-machine server and a team's server."""

import json
import stat
import subprocess
import zipfile

import pytest

from hpo_web.cli.backup_archive import restore_archive
from hpo_web.studies.services import saved_spaces
from optimizer import InputError, Space
from tests.deployment.datasets import upload_customers
from tests.support.server import COMMAND, Server, wait_until
from tests.support.team import TeamServer


def fetch_exports(server, study_id):
    paths = ("/trials", "/best", "/trials.csv", "/model.joblib")
    return [server.api.get(f"/studies/{study_id}{path}").raise_for_status().content for path in paths]


@pytest.fixture(scope="module")
def backup(server, tmp_path_factory):
    """The path of a backup, the ids of a finished and a running study in it, and the expected exports."""
    request = {"dataset": upload_customers(server), "target": "churn", "workflow": "linear", "trials": 3}
    finished_id = server.post("/studies", request)["id"]
    server.wait_until_finished(finished_id)
    request = {"workflow": "slow", "trials": 10_000, "method": "random", "parallel": 1}
    running_id = server.post("/studies", request)["id"]
    wait_until(lambda: server.get(f"/studies/{running_id}")["counts"]["complete"])
    path = tmp_path_factory.mktemp("backups") / "local.zip"
    assert "Studies in it: " in server.run("backup", path).stdout
    server.post(f"/studies/{running_id}/stop")
    return path, finished_id, running_id, fetch_exports(server, finished_id)


def test_backup_moves_from_sqlite_to_postgresql_and_back(server, backup, tmp_path):
    path, finished_id, running_id, expected = backup
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    team = TeamServer(tmp_path / "team", HPO_WEB_LEASE_SECONDS="4")
    team.run("restore", path)
    team.api.headers.update(server.api.headers)
    with team:
        actual = fetch_exports(team, finished_id)
        assert list(map(json.loads, actual[:2])) == list(map(json.loads, expected[:2]))
        initial_count = team.get(f"/studies/{running_id}")["counts"]["complete"]
        wait_until(lambda: team.get(f"/studies/{running_id}")["counts"]["complete"] > initial_count)
        team.run("backup", tmp_path / "team.zip")
        assert team.post("/studies", {"workflow": "quadratic", "trials": 1})["id"] > running_id

    local_server = Server(tmp_path / "local")
    local_server.run("restore", tmp_path / "team.zip")
    local_server.api.headers.update(server.api.headers)
    with local_server:
        assert fetch_exports(local_server, finished_id)[2:] == expected[2:]


def test_restore_rejects_existing_data_and_invalid_backups(server, backup, tmp_path):
    def get_restore_error(path, *options):
        result = subprocess.run(
            [*COMMAND, "restore", path, *options], env=server.environment, capture_output=True, text=True
        )
        assert result.returncode != 0
        return result.stderr

    empty_directory_options = ("--data-dir", tmp_path / "empty")
    assert "already has data" in get_restore_error(backup[0])
    (tmp_path / "truncated.zip").write_bytes(backup[0].read_bytes()[:5_000])
    assert "not a complete backup" in get_restore_error(tmp_path / "truncated.zip", *empty_directory_options)
    with zipfile.ZipFile(tmp_path / "newer.zip", "w") as archive:
        archive.writestr("manifest.json", '{"format": 99}')
    assert "newer hpo-web" in get_restore_error(tmp_path / "newer.zip", *empty_directory_options)


def test_restore_does_not_overwrite_saved_space(owner, tmp_path):
    saved_spaces.save_space(owner, "Mine", Space.from_dict({"x": {"type": "float", "low": 0, "high": 1}}))
    with pytest.raises(InputError, match="already has data"):
        restore_archive(tmp_path / "any.zip")
