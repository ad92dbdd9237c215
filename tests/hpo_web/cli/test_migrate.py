"""Tests the migrate command."""

import sqlite3
import subprocess

from tests.support.server import COMMAND


def test_migrate_rejects_database_from_newer_version(tmp_path, monkeypatch):
    monkeypatch.delenv("DATABASE_URL", raising=False)
    command = [*COMMAND, "migrate", "--data-dir", tmp_path]
    subprocess.run(command, check=True)
    with sqlite3.connect(tmp_path / "hpo-web.sqlite3") as database:
        database.execute("INSERT INTO django_migrations VALUES (999, 'studies', '0999_future', '2030-01-01')")
    assert "newer hpo-web" in subprocess.run(command, capture_output=True, text=True).stderr
