"""The Python client against a real server."""

import ast
import signal
import socket
import socketserver
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from hpo_web.client import ClientError, Finished, Refused, Unreachable, connect
from tests.support.server import TIMEOUT_SECONDS, Server, find_free_port, is_listening, wait_until

EXAMPLES = Path(__file__).parents[3] / "examples"
SPACE = {"x": {"type": "float", "low": -5, "high": 5}}


def test_client_does_not_import_heavy_dependencies(run_python):
    module_names = run_python("-c", "import sys, hpo_web.client; print(*sys.modules)").out.split()
    assert not {"django", "numpy", "optimizer", "click", "psutil"} & set(module_names)


@pytest.mark.parametrize(
    ("example", "name", "trial_count"),
    [("optimize.py", "A first function", 15), ("ask_and_tell.py", "Wine", 12)],
)
def test_example_finds_local_server_and_runs(run_python, remote_server, example, name, trial_count):
    best = ast.literal_eval(run_python(EXAMPLES / example).out)
    study = remote_server.study(name)
    assert best == study.best()
    assert study.info()["state"] == "finished"
    assert [trial["state"] in ("complete", "discarded") for trial in study.trials()] == [True] * trial_count


def test_connect_rejects_invalid_url_or_token_immediately(server, monkeypatch):
    monkeypatch.setenv("HPO_WEB_DATA_DIR", server.environment["HPO_WEB_DATA_DIR"])
    unused_url = f"http://127.0.0.1:{find_free_port()}"
    with pytest.raises(Refused, match="valid API token"):
        connect(server.url, "hpo_wrong")
    with pytest.raises(Unreachable):
        connect(unused_url, server.token)
    with pytest.raises(ClientError, match="is not a server URL"):
        connect("localhost:8000", server.token)
    # The local token is sent only to the local server.
    with pytest.raises(ClientError, match="Set HPO_WEB_TOKEN"):
        connect(unused_url)
    assert connect(server.url.replace("127.0.0.1", "localhost"))


def test_server_stores_reports_log_metrics_and_files(create_remote_study, server, tmp_path, capsys):
    study, checkpoint = create_remote_study(trials=1), tmp_path / 'größe "1".bin'
    checkpoint.write_bytes(bytes(range(256)) * 20_000)

    def objective(trial):
        for step in range(1_000):
            trial.report(np.int64(step), np.float32(step))
        trial.log("a line \0 \ud800")
        trial.record(test_value=np.float32(0.75), size=3, noise=np.nan)
        assert trial.attach(checkpoint)
        assert not trial.attach(tmp_path / "missing")
        return np.array(0.5)

    assert study.optimize(objective).items() >= {"value": 0.5, "test_value": 0.75}.items()
    stored = server.get(f"/studies/{study.id}/trials/0")
    assert stored["curve"] == [[step, step] for step in range(1_000)]
    assert stored["metrics"] == {"size": 3}
    assert stored["log"].startswith("a line")
    assert "missing was not attached" in stored["log"]
    (file,) = stored["files"]
    assert file == {"name": checkpoint.name, "size": checkpoint.stat().st_size}
    assert "Trial 0 scored 0.5 (1 of 1 done, best value 0.5)" in capsys.readouterr().err


def test_invalid_objective_fails_trial_and_study_continues(create_remote_study):
    study = create_remote_study(trials=5)
    outcomes = [lambda: 1 / 0, lambda: "0.5", lambda: [1, 2], lambda: float("nan"), lambda: 2]
    assert study.optimize(lambda trial: outcomes[trial.number]())["number"] == 4
    errors = [trial["error"] for trial in study.trials()]
    for error, cause in zip(errors, ["ZeroDivisionError", "'0.5'", "Expected 1 value", "nan"], strict=False):
        assert cause in error


def test_optimize_raises_after_consecutive_failures(create_remote_study):
    with pytest.raises(Refused, match=r"10 consecutive trials failed.*KeyError: 'typo'"):
        create_remote_study().optimize(lambda trial: trial.params["typo"])


def test_healthy_worker_waits_when_other_worker_pauses_study(create_remote_study, remote_server):
    study = create_remote_study(trials=12)
    study.optimize(lambda trial: 1, trials=1)
    remote_server.study(study.id).optimize(lambda trial: None, trials=10)
    threading.Timer(0.3, study.resume).start()
    assert study.optimize(lambda trial: 0)["number"] == 11


@pytest.mark.parametrize(("checks_stop", "state"), [(True, "cancelled"), (False, "complete")])
def test_result_after_stop_is_stored_only_if_objective_ran_to_end(create_remote_study, checks_stop, state):
    study = create_remote_study()

    def objective(trial):
        study.stop()
        trial.send_heartbeat()
        return 9 if checks_stop and trial.report(1, 9) else 1

    study.optimize(objective)
    assert [trial["state"] for trial in study.trials()] == [state]


def test_keyboard_interrupt_in_optimize_releases_trial(create_remote_study):
    study = create_remote_study(trials=1)

    def raise_interrupt(trial):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        study.optimize(raise_interrupt)
    assert study.optimize(lambda trial: 1)["number"] == 0


def test_keyboard_interrupt_after_ask_releases_trial(create_remote_study, run_python):
    study = create_remote_study()
    script = f"from hpo_web.client import connect; connect().study({study.id}).ask(); raise KeyboardInterrupt"
    run_python("-c", script, code=-signal.SIGINT)
    assert [trial["state"] for trial in study.trials()] == ["queued"]


def test_forked_subprocess_exit_does_not_release_trial(create_remote_study, run_python):
    study = create_remote_study(trials=1)
    script = f"""if True:
        import os, sys
        from hpo_web.client import connect

        def objective(trial):
            os.waitpid(os.fork() or sys.exit(), 0)
            return None if trial.report(1, 0.5) else 0.5

        connect().study({study.id}).optimize(objective, trials=1)"""
    run_python("-c", script)
    assert study.best()["value"] == 0.5


def test_ask_waits_for_resume_and_heartbeats_renew_lease_until_stop(create_remote_study, server):
    study = create_remote_study(trials=1)
    study.lease_seconds = 2
    study.pause()
    with pytest.raises(Refused, match="paused"):
        study.ask(wait=False)
    threading.Timer(0.3, study.resume).start()
    trial = study.ask()
    trial.log("alive")
    time.sleep(2.5)
    wait_until(lambda: server.get(f"/studies/{study.id}/trials/0")["log"] == "alive\n")
    wait_until(lambda: study.info()["counts"]["running"])
    study.stop()
    wait_until(lambda: trial.should_stop)
    with pytest.raises(Finished):
        study.ask()


def test_concurrent_workers_neither_duplicate_nor_lose_trials(remote_server):
    space, runs = {name: {"type": "int", "low": 1, "high": 12} for name in "ab"}, []

    def objective(trial):
        runs.append((trial.number, trial.params))
        return 100 * trial.params["a"] + trial.params["b"]

    def run_worker(_):
        study = remote_server.study("twenty", space, direction="minimize", method="random")
        return study.optimize(objective, progress=False)["value"]

    with ThreadPoolExecutor(20) as executor:
        assert set(executor.map(run_worker, range(20))) == {101}
    stored = list(remote_server.study("twenty").trials())
    assert sorted(runs, key=lambda run: run[0]) == [(trial["number"], trial["params"]) for trial in stored]
    assert len(stored) == len({trial["value"] for trial in stored}) == 144


def test_retry_after_lost_response_is_idempotent(server, create_remote_study):
    """A proxy forwards every request and drops every second response."""
    requests = []

    class LossyProxyHandler(socketserver.StreamRequestHandler):
        def handle(self):
            headers = b"".join(iter(self.rfile.readline, b"\r\n"))
            content_length = int(headers.partition(b"Content-Length: ")[2].split(b"\r")[0] or 0)
            with socket.create_connection(("127.0.0.1", server.port)) as upstream:
                upstream.sendall(headers + b"Connection: close\r\n\r\n" + self.rfile.read(content_length))
                response = upstream.makefile("rb").read()
            requests.append(headers)
            if len(requests) % 2 == 0:
                self.wfile.write(response)

    with socketserver.TCPServer(("127.0.0.1", 0), LossyProxyHandler) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        direct_study = create_remote_study()
        study = connect(f"http://127.0.0.1:{proxy.server_address[1]}", server.token).study(direct_study.id)
        study.optimize(lambda trial: trial.number, trials=3, progress=False)
        study.add([{"params": {"x": np.float32(1)}, "value": 3}])
        proxy.shutdown()
    assert [trial["value"] for trial in direct_study.trials()] == [0, 1, 2, 3]
    assert sum(b"/tell" in headers for headers in requests) == 6


def test_result_is_sent_after_server_restart(tmp_path):
    with Server(tmp_path) as server, ThreadPoolExecutor(1) as executor:
        client = connect(server.url, server.token, patience=TIMEOUT_SECONDS)
        study = client.study("s", SPACE, direction="minimize", trials=3, method="random")
        study.lease_seconds, server_killed = 1, threading.Event()

        def objective(trial):
            if trial.number == 1:
                server.stop(signal.SIGKILL)
                wait_until(lambda: not is_listening(server.port))
                assert not trial.report(1, 5.0)
                server_killed.set()
            return 10 + trial.number

        future = executor.submit(study.optimize, objective)
        wait_until(server_killed.is_set)
        server.start()
        future.result()
        assert [trial["value"] for trial in study.trials()] == [10, 11, 12]
        assert server.get(f"/studies/{study.id}/trials/1")["curve"] == [[1, 5.0]]
