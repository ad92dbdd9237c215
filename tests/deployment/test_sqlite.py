"""Support for old SQLite versions, and rejection of SQLite on a network file system."""

import os
import subprocess
import sys
from types import SimpleNamespace

import click
import psutil
import pytest

from hpo_web.cli import sqlite_check, startup
from tests.deployment.datasets import upload_customers
from tests.support.server import Server, skip_outside_ci


def test_studies_run_on_sqlite_without_returning_clause(tmp_path):
    old_library = os.environ.get("TEST_OLD_SQLITE") or skip_outside_ci(
        "TEST_OLD_SQLITE names no old libsqlite3"
    )
    # Python's module may link to newer functions that it never calls, so the system library is loaded second.
    system_libraries = [
        mapping.path for mapping in psutil.Process().memory_maps() if "libsqlite3" in mapping.path
    ]
    server = Server(tmp_path / "data", LD_PRELOAD=" ".join([old_library, *system_libraries]))
    version_check = "import sqlite3; assert sqlite3.sqlite_version_info < (3, 35)"
    subprocess.run([sys.executable, "-c", version_check], env=server.environment, check=True)
    with server:
        dataset_id = upload_customers(server)
        for _ in range(2):  # the second study is warm-started from the first
            request = {"dataset": dataset_id, "target": "churn", "workflow": "linear", "trials": 4}
            study = server.wait_until_finished(server.post("/studies", request)["id"])
            assert study["report"]["test"]["value"] > 0
        plugin_study_id = server.post("/studies", {"workflow": "slow", "trials": 10})["id"]
        assert server.wait_until_finished(plugin_study_id)["counts"]["complete"] == 10
        assert "Studies in it: 3" in server.run("backup", tmp_path / "backup.zip").stdout


def mock_mounts(monkeypatch, file_systems):
    mounts = [SimpleNamespace(mountpoint=str(path), fstype=name) for path, name in file_systems.items()]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)


@pytest.mark.parametrize("file_system", ["nfs4", "cifs", "lustre", "fuse.sshfs"])
def test_network_file_system_is_rejected_through_symlink(tmp_path, monkeypatch, file_system):
    mock_mounts(monkeypatch, {"/": "ext4", tmp_path / "home": file_system, tmp_path / "home/scratch": "xfs"})
    (tmp_path / "link").symlink_to(tmp_path / "home")
    with pytest.raises(click.ClickException, match=r"network file system.*--data-dir.*use PostgreSQL"):
        sqlite_check.check_sqlite_file(tmp_path / "link/data/hpo-web.sqlite3", "use PostgreSQL")
    for local_directory in ("home/scratch", "homestead"):
        sqlite_check.check_sqlite_file(tmp_path / local_directory / "hpo-web.sqlite3", "use PostgreSQL")


def test_commands_check_only_sqlite_files_in_use(monkeypatch, settings):
    monkeypatch.setenv("DJANGO_SETTINGS_MODULE", "tests.settings")  # so that it is restored
    mock_mounts(monkeypatch, {settings.DATA_DIR: "nfs"})
    database = settings.DATABASES["default"]
    monkeypatch.setitem(database, "ENGINE", "django.db.backends.sqlite3")
    monkeypatch.setitem(database, "NAME", settings.DATA_DIR / "hpo-web.sqlite3")
    with pytest.raises(click.ClickException, match="DATABASE_URL"):
        startup.start_django(migrate=False)
    monkeypatch.setitem(database, "ENGINE", "django.db.backends.postgresql")
    startup.start_django(migrate=False)
    with pytest.raises(click.ClickException, match="HPO_WEB_BROKER_URL"):
        startup.start_django(migrate=False, uses_broker=True)
