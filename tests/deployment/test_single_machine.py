"""Fault tolerance of `hpo-web serve`: SQLite, the embedded broker and the launcher."""

import signal

import pytest

from tests.deployment import faults
from tests.deployment.faults import assert_study_survives
from tests.support.server import Server, filter_running, wait_until


@pytest.fixture(scope="module")
def local_server(tmp_path_factory):
    directory = tmp_path_factory.mktemp("local")
    environment = faults.build_environment(tmp_path_factory.mktemp("gate"))
    with (
        faults.mount_small_disk(directory) as (command, disk),
        Server(directory, command, **environment) as server,
    ):
        server.disk = disk
        yield server
        processes = server.list_descendants()
    wait_until(lambda: not filter_running(processes))


def test_study_survives_killed_worker(local_server):
    assert_study_survives(
        local_server,
        lambda study_id: faults.kill_process(local_server.get_service_process("worker")),
        expect_lease_expiry=True,
    )


def test_study_survives_killed_trial_subprocesses(local_server):
    assert_study_survives(
        local_server, lambda study_id: faults.kill_trial_subprocesses(local_server), expect_lease_expiry=True
    )


def test_study_survives_killed_web_server(local_server):
    assert_study_survives(
        local_server, lambda study_id: faults.kill_process(local_server.get_service_process("web"))
    )


@pytest.mark.parametrize(
    ("signal_number", "exit_code"), [(signal.SIGKILL, -signal.SIGKILL), (signal.SIGINT, 0)]
)
def test_study_survives_killed_or_interrupted_launcher(local_server, signal_number, exit_code):
    def restart_launcher(study_id):
        processes = local_server.list_descendants()
        assert (local_server.stop(signal_number), local_server.remaining_output) == (exit_code, "")
        wait_until(lambda: not filter_running(processes))
        local_server.start()

    assert_study_survives(local_server, restart_launcher, expect_lease_expiry=signal_number == signal.SIGKILL)


def test_study_survives_suspended_worker(local_server):
    assert_study_survives(
        local_server, lambda study_id: faults.suspend_worker(local_server, study_id), expect_lease_expiry=True
    )


def test_study_survives_duplicate_wakeups(local_server):
    assert_study_survives(local_server, lambda study_id: faults.send_duplicate_wakeups(local_server))


def test_trial_faults_are_isolated_and_reported(local_server):
    faults.assert_trial_faults_are_reported(local_server)


def test_study_survives_full_disk(local_server):
    faults.assert_study_survives_full_disk(local_server, local_server.disk)
