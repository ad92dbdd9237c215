"""Fault injection into real processes, shared by test_single_machine.py and test_team.py."""

import random
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from tests.deployment.datasets import upload_customers
from tests.support.server import (
    COMMAND,
    TIMEOUT_SECONDS,
    filter_running,
    require_program,
    skip_outside_ci,
    wait_until,
)

LEASE_SECONDS = 4
TRIAL_BUDGET = 16


@contextmanager
def mount_small_disk(directory):
    """Mount a 64 MB tmpfs at `directory` in a new mount namespace.

    Yields:
        The command that runs hpo-web in that namespace, and the path of the disk from outside it, which
        is None if mounting failed.
    """
    script = f"mount -t tmpfs -o size=64m disk '{directory}' && echo ready && read _"
    arguments = [require_program("unshare"), "--map-root-user", "--mount", "sh", "-c", script]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as namespace_process:
        if not namespace_process.stdout.readline():
            yield COMMAND, None
            return
        nsenter_command = [
            require_program("nsenter"),
            f"--target={namespace_process.pid}",
            "--user",
            "--mount",
            "--preserve-credentials",
        ]
        yield [*nsenter_command, *COMMAND], Path(f"/proc/{namespace_process.pid}/root{directory}")


def get_page(server, path):
    """Return the HTML at `path`, signing in on the first call."""
    if not hasattr(server, "browser"):
        server.browser = httpx.Client(
            base_url=server.url, follow_redirects=True, trust_env=False, timeout=TIMEOUT_SECONDS
        )
        server.browser.get(server.link)
    return server.browser.get(path).text


def get_trials(server, study_id):
    return server.get(f"/studies/{study_id}/trials?limit=1000")["items"]


def build_environment(gate_directory):
    return {
        "HPO_WEB_LEASE_SECONDS": str(LEASE_SECONDS),
        "HPO_WEB_TRIAL_MEMORY_BYTES": str(380 * 1024**2),
        "TEST_GATE": str(gate_directory),
    }


def open_gate(server):
    """Unblock all trials of the `gated` workflow."""
    Path(server.environment["TEST_GATE"], "open").touch()


def create_blocked_study(server, complete_count):
    """Create a study with `complete_count` complete trials, and two that block until the gate opens."""
    gate_directory = Path(server.environment["TEST_GATE"])
    (gate_directory / "open").unlink(missing_ok=True)
    for number in range(complete_count):
        (gate_directory / f"permit {number}").touch()
    request = {"workflow": "gated", "trials": TRIAL_BUDGET, "method": "random", "parallel": 2}
    study_id = server.post("/studies", request)["id"]
    expected_counts = {"complete": complete_count, "running": 2}
    wait_until(lambda: server.get(f"/studies/{study_id}")["counts"].items() >= expected_counts.items())
    return study_id


def assert_study_survives(server, inject_fault, *, expect_lease_expiry=False):
    """Call `inject_fault(study_id)` at a seeded point of a study, and check that no result is lost."""
    study_id = create_blocked_study(server, random.Random(inject_fault.__qualname__).randrange(2, 6))
    acknowledged_trials = [trial for trial in get_trials(server, study_id) if trial["state"] == "complete"]
    inject_fault(study_id)
    open_gate(server)
    wait_until(server.is_responding)
    assert server.wait_until_finished(study_id)["counts"]["complete"] == TRIAL_BUDGET
    trials = get_trials(server, study_id)
    assert [trial["number"] for trial in trials] == list(range(TRIAL_BUDGET))
    assert len({str(trial["params"]) for trial in trials}) == TRIAL_BUDGET
    assert all(trial in trials for trial in acknowledged_trials)
    if expect_lease_expiry:
        pages = (get_page(server, f"/studies/{study_id}/trials/{number}/") for number in range(TRIAL_BUDGET))
        assert any("stopped responding" in page for page in pages)


def kill_process(process):
    """Send SIGKILL to `process`, and wait until all its descendants have exited too."""
    descendants = process.children(recursive=True)
    process.kill()
    wait_until(lambda: not filter_running(descendants))


def kill_trial_subprocesses(server):
    for child in filter_running(server.get_service_process("worker").children()):
        if "hpo_web.compute.process.rpc_server" in child.cmdline():
            child.kill()


def _try_suspend_outside_transaction(server, worker, study_id):
    worker.suspend()
    try:
        server.api.patch(f"/studies/{study_id}", json={"notes": "suspended"}, timeout=5).raise_for_status()
    except httpx.TimeoutException:  # the worker was suspended while it held the study's lock
        worker.resume()
        return False
    return True


def suspend_worker(server, study_id):
    """Suspend the worker until a second one finishes the study, and check that stale results are ignored."""
    worker, command = server.get_service_process("worker"), [*server.command, "worker", "--workers", "1"]
    try:
        wait_until(lambda: _try_suspend_outside_transaction(server, worker, study_id))
        open_gate(server)
        with subprocess.Popen(command, env=server.environment) as second_worker:
            try:
                server.wait_until_finished(study_id)
            finally:
                second_worker.send_signal(signal.SIGTERM)
        expected_trials = get_trials(server, study_id)
    finally:
        worker.resume()
    probe_id = create_blocked_study(server, 0)  # returns once both slots have sent their stale results
    open_gate(server)
    server.wait_until_finished(probe_id)
    assert get_trials(server, study_id) == expected_trials


def send_duplicate_wakeups(server):
    code = "import django; django.setup()\n"
    code += "from hpo_web.studies.services.wakeups import send_wakeups; send_wakeups('default', 50)"
    python_command = server.command[:-2]
    subprocess.run(
        [*python_command, "-c", code],
        env=server.environment | {"DJANGO_SETTINGS_MODULE": "hpo_web.settings"},
        check=True,
    )


def assert_trial_faults_are_reported(server, on_poll=lambda: None):
    """Run trials that crash, hang or exhaust resources, and check that each page names the cause."""
    causes = {
        "segfault": "Segmentation fault",
        "hang": "time limit",
        "memory": "memory limit",
        "kill-worker": "lease expired",
    }
    for faults in (["segfault", "memory", "flood"], ["hang"], ["kill-worker"]):
        space = {"fault": {"type": "categorical", "choices": [*faults, "none"]}}
        request = {
            "workflow": "faults",
            "space": space,
            "method": "random",
            "trial_seconds": 2 if faults == ["hang"] else TIMEOUT_SECONDS,
            "parallel": 1,
        }
        study_id = server.post("/studies", request)["id"]
        wait_until(
            lambda study_id=study_id: on_poll() or server.get(f"/studies/{study_id}")["state"] == "finished"
        )
        for trial in get_trials(server, study_id):
            cause = causes.get(trial["params"]["fault"], "")
            assert trial["state"] == ("failed" if cause else "complete")
            assert cause in get_page(server, f"/studies/{study_id}/trials/{trial['number']}/")


def assert_study_survives_full_disk(server, disk):
    """Fill `disk` during a study, and check that the study waits and then finishes."""
    if disk is None:
        skip_outside_ci("a small disk cannot be mounted here")
    dataset_id = upload_customers(server)
    get_page(server, "/")
    blocking_study_id = create_blocked_study(server, 0)  # occupies both slots until the disk is full
    request = {"dataset": dataset_id, "target": "churn", "workflow": "linear", "trials": 5, "parallel": 1}
    study_id, filler_path = server.post("/studies", request)["id"], disk / "filler"
    with suppress(OSError), filler_path.open("wb", buffering=0) as file:
        while file.write(bytes(2**20)):
            pass
    try:
        open_gate(server)
        wait_until(lambda: "disk is full" in get_page(server, f"/studies/{study_id}/"))
        time.sleep(LEASE_SECONDS)
        assert server.get(f"/studies/{study_id}")["state"] != "finished"
    finally:
        filler_path.unlink()
    server.wait_until_finished(blocking_study_id)
    finished_study = server.wait_until_finished(study_id)
    assert finished_study["counts"]["complete"] + finished_study["counts"]["discarded"] == 5
    assert "error" not in finished_study["report"]
