"""Every command and service works through PgBouncer in transaction mode."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.deployment.datasets import upload_customers
from tests.support.pgbouncer import PooledTeamServer
from tests.support.server import Server


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    with PooledTeamServer(tmp_path_factory.mktemp("pooled")) as server:
        yield server


@pytest.fixture(scope="module")
def study_id(team):
    request = {"dataset": upload_customers(team), "target": "churn", "workflow": "linear", "trials": 6}
    return team.wait_until_finished(team.post("/studies", request)["id"])["id"]


def test_concurrent_study_reads_succeed(team, study_id):
    paths = ["", "/best", "/trials.csv", "/convergence", "/study.zip", "/model.joblib"] * 10
    with ThreadPoolExecutor(8) as executor:
        responses = executor.map(lambda path: team.api.get(f"/studies/{study_id}{path}"), paths)
    assert {response.status_code for response in responses} == {200}


def test_backup_is_complete(team, study_id, tmp_path):
    team.run("backup", tmp_path / "team.zip")
    local_server = Server(tmp_path / "local")
    local_server.run("restore", tmp_path / "team.zip")
    assert local_server.run("export", str(study_id)).stdout == team.run("export", str(study_id)).stdout


def test_concurrent_migrations_succeed_and_release_lock(team):
    with psycopg.connect(team.database_url, autocommit=True, prepare_threshold=None) as connection:
        connection.execute("CREATE DATABASE second")
        environment = team.environment | {"DATABASE_URL": f"{team.database_url.rpartition('/')[0]}/second"}
        commands = [subprocess.Popen([*team.command, "migrate"], env=environment) for _ in range(4)]
        assert [command.wait() for command in commands] == [0] * 4
        assert connection.execute("SELECT * FROM pg_locks WHERE locktype = 'advisory'").fetchall() == []


def test_idle_transaction_timeout_is_local_to_transaction(team):
    code = (
        "import django; django.setup()\n"
        "from django.db import connection, transaction\n"
        "show = lambda: print(connection.cursor().execute('SHOW idle_in_transaction_session_timeout')"
        ".fetchone()[0])\n"
        "transaction.atomic(show)(); show()"
    )
    environment = team.environment | {"DJANGO_SETTINGS_MODULE": "hpo_web.settings"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment).split() == [b"15s", b"0"]
