"""`hpo-web agent` against a real server, running real programs."""

import json
import signal
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.server import TIMEOUT_SECONDS, wait_until

EXAMPLES = Path(__file__).parents[3] / "examples"
DIGIT_SPEC = {"type": "int", "low": 1, "high": 9}
AGENT_COMMAND = ("-m", "hpo_web", "agent")


def get_trial_details(server, study):
    return [server.get(f"/studies/{study.id}/trials/{trial['number']}") for trial in study.trials()]


def has_exited(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_agent_tunes_python_script_with_url_and_token(run_python, create_remote_study, server, tmp_path):
    space = {
        "lr": {"type": "float", "low": 0.001, "high": 0.4, "log": True},
        "heavy": {"type": "categorical", "choices": [True, False]},
        "momentum": {"type": "float", "low": 0, "high": 0.9, "when": {"heavy": [True]}},
    }
    study = create_remote_study(space, metric="loss", trials=6, seed=0)
    command = (sys.executable, EXAMPLES / "train.py", "--lr={lr}", "--momentum", "{momentum}")
    remote_environment = {"HPO_WEB_TOKEN": server.token, "HPO_WEB_DATA_DIR": str(tmp_path)}
    process = run_python(*AGENT_COMMAND, study.id, "--url", server.url, "--", *command, **remote_environment)
    assert "6 of 6 done" in process.err
    trials = get_trial_details(server, study)
    assert {trial["params"]["heavy"] for trial in trials} == {True, False}
    for trial in trials:
        assert len(trial["curve"]) == 10
        assert trial["log"].endswith(f"loss={trial['value']}\n")
        if not trial["params"]["heavy"]:
            assert trial["value"] == pytest.approx(9 * (1 - 2 * trial["params"]["lr"]) ** 20, abs=1e-12)


def test_concurrent_agents_run_shell_script_and_attach_files(start_python, create_remote_study, server):
    study = create_remote_study(trials=30)
    agents = [
        start_python(*AGENT_COMMAND, study.id, "--parallel", 5, "--", "sh", EXAMPLES / "simulate.sh")
        for _ in range(4)
    ]
    assert [agent.wait(TIMEOUT_SECONDS) for agent in agents] == [0] * 4
    trials = list(study.trials())
    assert [trial["attempt"] for trial in trials] == [1] * 30
    for trial in trials:
        assert trial["value"] == pytest.approx((trial["params"]["x"] - 1) ** 2, rel=1e-4)
    notes = server.api.get(f"/studies/{study.id}/trials/7/files/notes.txt").text
    assert notes == f"x was {trials[7]['params']['x']}\n"


def test_values_are_not_executed_and_slots_get_distinct_gpus(
    run_python, create_remote_study, server, tmp_path
):
    choices = [f"$(touch {tmp_path}/ran); {{PATH}}", "two words"]
    study = create_remote_study({"PATH": {"type": "categorical", "choices": choices}})
    script = (
        'printf "%s\\n" "$1" "$HPO_PARAM_PATH"; cat "$HPO_PARAMS_FILE"; echo; '
        'echo "token ${HPO_WEB_TOKEN:-none}"; '
        'touch "$2/$CUDA_VISIBLE_DEVICES"; until [ -e "$2/3" -a -e "$2/5" ]; do sleep 0.05; done; '
        'echo "$CUDA_VISIBLE_DEVICES"'
    )
    command = ("sh", "-c", script, "sh", "{PATH}", tmp_path)
    run_python(*AGENT_COMMAND, study.id, "--gpus", "3,5", "--", *command, HPO_WEB_TOKEN=server.token)
    trials = get_trial_details(server, study)
    assert {trial["value"] for trial in trials} == {3, 5}
    for trial in trials:
        argument, variable, file, token, _ = trial["log"].splitlines()
        assert {"PATH": argument} == {"PATH": variable} == json.loads(file) == trial["params"]
        assert token == "token none"
    assert not (tmp_path / "ran").exists()


def test_program_failures_are_recorded_with_cause(run_python, create_remote_study, server):
    causes_by_script = {
        "echo value=1; echo out of memory >&2; exit 3": "exit code 3. Its last output was: out of memory",
        "kill -SEGV $$": "signal 11",
        "echo accuracy: 0.9": "printed no value=NUMBER. It printed accuracy",
        "echo value=nan": "nan",
        "echo value=0,5": "not a plain number",
        "yes | head -c 300000": "printed no value",
    }
    study = create_remote_study({"script": {"type": "categorical", "choices": list(causes_by_script)}})
    process = run_python(
        *AGENT_COMMAND, study.id, "--parallel", 2, "--", "sh", "-c", 'eval "$HPO_PARAM_script"', code=1
    )
    assert "No trial is complete" in process.err
    trials = get_trial_details(server, study)
    assert len(trials) == len(causes_by_script)
    for trial in trials:
        assert causes_by_script[trial["params"]["script"]] in trial["error"]


def test_timeout_terminates_process_tree(run_python, create_remote_study, server, tmp_path):
    study = create_remote_study(trials=1, trial_seconds=2)
    run_python(
        *AGENT_COMMAND, study.id, "--", "sh", "-c", f"sleep 600 & echo $! > {tmp_path}/pid; wait", code=1
    )
    assert "time limit of 2 s" in get_trial_details(server, study)[0]["error"]
    wait_until(lambda: has_exited(int((tmp_path / "pid").read_text())))


def test_progress_bar_updates_are_omitted_from_log_and_error(run_python, create_remote_study, server):
    script = """if True:
        print("\\x1b[1mset up\\x1b[0m", end="\\r\\n")
        for index in range(5000):
            print(f"\\r{index}it [00:01, 9it/s, value=9]", end="")
        print("\\nOut of memory\\n5000it [00:01, 9it/s, value=9]")
        raise SystemExit(1)"""
    study = create_remote_study(trials=1)
    run_python(*AGENT_COMMAND, study.id, "--", sys.executable, "-c", script, code=1)
    [trial] = get_trial_details(server, study)
    assert [line[:6] for line in trial["log"].splitlines()] == ["set up", "4999it", "Out of", "5000it"]
    assert trial["error"].endswith("Its last output was: Out of memory")


def test_agent_exits_with_error_if_all_its_trials_fail(run_python, create_remote_study):
    study = create_remote_study(trials=2)
    study.ask().tell(1)
    assert (
        "Every trial of this agent failed" in run_python(*AGENT_COMMAND, study.id, "--", "false", code=1).err
    )
    run_python(*AGENT_COMMAND, study.id, "--", "false")


def test_program_of_discarded_trial_is_terminated(run_python, create_remote_study):
    study = create_remote_study(trials=3, max_steps=5, discarding="median", discarding_options={"after": 2})
    script = "for step in 1 2 3; do echo step=$step value=$((N / 2)); done; [ $N -lt 2 ] || sleep 600"
    run_python(*AGENT_COMMAND, study.id, "--", "sh", "-c", "N={trial_number}; " + script)
    assert [trial["state"] for trial in study.trials()] == ["complete", "complete", "discarded"]


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_signal_terminates_program_and_requeues_trial(
    start_python, create_remote_study, tmp_path, signal_number
):
    study, pid_file = create_remote_study(trials=1), tmp_path / "pid"
    command = ("sh", "-c", f"echo $$ > {pid_file}; exec sleep 600")
    agent = start_python(*AGENT_COMMAND, study.id, "--lease-seconds", 2, "--parallel", 2, "--", *command)
    wait_until(lambda: pid_file.exists() and pid_file.read_text())
    agent.send_signal(signal_number)
    assert agent.wait(TIMEOUT_SECONDS) == (130 if signal_number == signal.SIGINT else -signal_number)
    wait_until(lambda: has_exited(int(pid_file.read_text())))
    assert study.optimize(lambda trial: 1, progress=False)["number"] == 0


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [(["no-such-program"], "was not found"), (["echo", "--x={y}"], "no hyperparameter named 'y'")],
)
def test_invalid_command_starts_no_trial(run_python, create_remote_study, command, expected_message):
    study = create_remote_study()
    assert expected_message in run_python(*AGENT_COMMAND, study.id, "--", *command, code=1).err
    assert not list(study.trials())


def test_all_subprocesses_get_sigterm_and_grace_period(start_python, create_remote_study, tmp_path):
    script = tmp_path / "process_tree.py"
    script.write_text("""if True:
        import os, signal, sys, time
        name = "parent" if os.fork() else "child" if os.fork() else "detached"
        if name == "detached":
            os.setsid()
        def save_checkpoint(*_):
            while os.getppid() == parent_pid and name == "child":  # outlive the parent
                time.sleep(0.01)
            os.rename(f"{sys.argv[1]}/{name}.running", f"{sys.argv[1]}/{name}.saved")
            os._exit(0)
        parent_pid = os.getppid()
        signal.signal(signal.SIGTERM, save_checkpoint)
        open(f"{sys.argv[1]}/{name}.running", "w").close()
        time.sleep(600)""")
    study = create_remote_study()
    agent = start_python(*AGENT_COMMAND, study.id, "--", sys.executable, script, tmp_path)
    wait_until(lambda: len(list(tmp_path.glob("*.running"))) == 3)
    agent.send_signal(signal.SIGINT)
    agent.wait(TIMEOUT_SECONDS)
    assert {path.stem for path in tmp_path.glob("*.saved")} == {"parent", "child", "detached"}


def test_agent_warns_about_omitted_parameter(run_python, create_remote_study):
    study = create_remote_study({name: {"type": "int", "low": 0, "high": 9} for name in "xy"}, trials=1)
    process = run_python(*AGENT_COMMAND, study.id, "--", "echo", "{x}")
    assert "omits y. The program must read HPO_PARAM_y" in process.err


def test_ambiguous_output_fails_first_trial_and_stops_agent(run_python, create_remote_study):
    study = create_remote_study(metric="rmse", trials=5)
    command = ("--", "echo", "[0] validation_0-rmse:0.4 validation_1-rmse:0.6 test-rmse:0.7")
    assert (
        "validation_0-rmse, validation_1-rmse" in run_python(*AGENT_COMMAND, study.id, *command, code=1).err
    )
    [trial] = study.trials()
    assert "validation_0-rmse, validation_1-rmse" in trial["error"]
    run_python(*AGENT_COMMAND, study.id, "--trials", 1, "--metric", "validation_1-rmse", *command)
    assert (study.best()["value"], study.best()["test_value"]) == (0.6, 0.7)


@pytest.fixture
def add_parameter_during_run(start_python, create_remote_study, server, tmp_path):
    """Start an agent on a shell script, and add the parameter `y` during its first trial."""

    def run_agent(script):
        study = create_remote_study({"x": DIGIT_SPEC}, trials=3)
        wait_script = f"touch {tmp_path}/started; until [ -e {tmp_path}/edited ]; do sleep 0.05; done; "
        agent = start_python(*AGENT_COMMAND, study.id, "--", "sh", "-c", wait_script + script)
        wait_until((tmp_path / "started").exists)
        server.api.put(
            f"/studies/{study.id}/space", json={"space": {"x": DIGIT_SPEC, "y": DIGIT_SPEC}}
        ).raise_for_status()
        (tmp_path / "edited").touch()
        return study, agent.communicate(timeout=TIMEOUT_SECONDS)[1], agent.returncode

    return run_agent


def test_agent_stops_if_command_omits_new_parameter(add_parameter_during_run, run_python):
    study, error, exit_code = add_parameter_during_run("echo {x}")
    assert (exit_code, "gained y" in error) == (1, True)
    assert [(trial["state"], "y" in trial["params"]) for trial in study.trials()] == [
        ("complete", False),
        ("queued", True),
    ]
    run_python(*AGENT_COMMAND, study.id, "--", "echo", "x={x}", "value={y}")
    assert [trial["value"] == trial["params"]["y"] for trial in list(study.trials())[1:]] == [True, True]


def test_queued_trial_fails_if_new_parameter_was_removed(add_parameter_during_run, run_python, server):
    study, _, _ = add_parameter_during_run("echo {x}")
    server.api.put(f"/studies/{study.id}/space", json={"space": {"x": DIGIT_SPEC}}).raise_for_status()
    run_python(*AGENT_COMMAND, study.id, "--", "echo", "{x}")
    assert [trial["state"] for trial in study.trials()] == ["complete", "failed", "complete"]


@pytest.mark.parametrize(
    "script", ["echo ${HPO_PARAM_y:-0}", "echo x={x}; echo 0; sed s/y/value/ {params_file}"]
)
def test_agent_continues_if_program_can_read_new_parameter(add_parameter_during_run, script):
    study, _, exit_code = add_parameter_during_run(script)
    trials = list(study.trials())
    assert exit_code == 0
    assert [trial["value"] for trial in trials] == [0, *(trial["params"]["y"] for trial in trials[1:])]
