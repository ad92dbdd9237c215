"""Fault tolerance of a team's server: PostgreSQL, Redis, and separate web and worker processes."""

import signal
import time

import pytest
import redis

from tests.deployment import faults
from tests.deployment.faults import assert_study_survives
from tests.support.server import filter_running, wait_until
from tests.support.team import TeamServer


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    directory = tmp_path_factory.mktemp("team")
    environment = faults.build_environment(tmp_path_factory.mktemp("gate"))
    with (
        faults.mount_small_disk(directory) as (command, disk),
        TeamServer(directory, command, **environment) as server,
    ):
        server.disk = disk
        yield server
        processes = server.list_descendants()
    wait_until(lambda: not filter_running(processes))


def restart_worker_if_exited(team):
    if team.processes["worker"].poll() is not None:
        team.start_service("worker")


def test_study_runs_over_redis_and_health_checks_pass(team):
    study_id = team.post("/studies", {"workflow": "quadratic", "trials": 12})["id"]
    assert team.wait_until_finished(study_id)["counts"]["complete"] == 12
    command_stats = redis.from_url(team.environment["HPO_WEB_BROKER_URL"]).info("commandstats")
    assert command_stats["cmdstat_lpush"]["calls"] >= 1
    wait_until(lambda: team.is_healthy("web") and team.is_healthy("worker"))


def test_study_survives_killed_worker(team):
    def kill_and_restart_worker(study_id):
        faults.kill_process(team.get_service_process("worker"))
        team.stop_service("worker")
        team.start_service("worker")

    assert_study_survives(team, kill_and_restart_worker, expect_lease_expiry=True)


def test_study_survives_killed_trial_subprocesses(team):
    assert_study_survives(
        team, lambda study_id: faults.kill_trial_subprocesses(team), expect_lease_expiry=True
    )


@pytest.mark.parametrize(
    ("service", "signal_number"),
    [("web", signal.SIGKILL), ("redis", signal.SIGKILL), ("postgres", signal.SIGTERM)],
)
def test_study_survives_service_restart(team, service, signal_number):
    def restart_service(study_id):
        if service == "redis":
            redis.from_url(team.environment["HPO_WEB_BROKER_URL"]).flushall()
        team.stop_service(service, signal_number)
        faults.open_gate(team)  # the trials end while the service is unavailable
        time.sleep(2)
        team.start_service(service)

    assert_study_survives(team, restart_service)
    assert_study_survives(team, lambda study_id: None)  # both slots still take new work


def test_study_survives_suspended_worker(team):
    assert_study_survives(
        team, lambda study_id: faults.suspend_worker(team, study_id), expect_lease_expiry=True
    )


def test_study_survives_duplicate_wakeups(team):
    assert_study_survives(team, lambda study_id: faults.send_duplicate_wakeups(team))


def test_trial_faults_are_isolated_and_reported(team):
    faults.assert_trial_faults_are_reported(team, lambda: restart_worker_if_exited(team))


def test_study_survives_full_disk(team):
    faults.assert_study_survives_full_disk(team, team.disk)


def test_long_study_does_not_starve_new_study(team):
    request = {"workflow": "slow", "trials": 10_000, "method": "random", "parallel": 8}
    long_study_id = team.post("/studies", request)["id"]
    wait_until(lambda: team.get(f"/studies/{long_study_id}")["counts"]["running"] == 2)
    team.wait_until_finished(team.post("/studies", {"workflow": "slow", "trials": 4})["id"])
    assert team.get(f"/studies/{long_study_id}")["state"] == "running"
    team.post(f"/studies/{long_study_id}/stop")


def test_study_on_custom_queue_waits_for_matching_worker(team):
    study_id = team.post("/studies", {"workflow": "quadratic", "trials": 3, "queue": "gpu"})["id"]
    team.wait_until_finished(team.post("/studies", {"workflow": "quadratic", "trials": 3})["id"])
    assert "hpo-web worker --queues gpu" in faults.get_page(team, f"/studies/{study_id}/")
    team.worker_environment = {"HPO_WEB_QUEUES": "gpu"}
    team.start_service("worker 2")
    team.worker_environment = {}
    assert team.wait_until_finished(study_id)["counts"]["complete"] == 3
    assert "gpu" in faults.get_page(team, "/workers/")
