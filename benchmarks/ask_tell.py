"""Ask and tell over loopback HTTP with random search, compared with Optuna on SQLite in the same run.

    python -m benchmarks.ask_tell rate      # the two alternate, so that noise affects both
    python -m benchmarks.ask_tell growth    # the rate at 100 trials and at 10,000
    python -m benchmarks.ask_tell agents    # twenty agents on one study

Both store every result durably, in the same directory. CPU time includes every process involved.
"""

import http.client
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import click
import psutil

from hpo_web.cli.launcher import find_free_port
from hpo_web.client import Server, Study, connect, local_server

COMMAND = [sys.executable, "-m", "hpo_web"]
WARM_UP_TRIAL_COUNT = 20
TrialStep = Callable[[], Any]


@contextmanager
def _start_server() -> Iterator[tuple[Server, Path]]:
    with tempfile.TemporaryDirectory() as directory:
        os.environ["HPO_WEB_DATA_DIR"] = directory
        arguments = [*COMMAND, "serve", "--no-browser", "--port", str(find_free_port(0))]
        with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            try:
                assert process.stdout
                process.stdout.readline()
                _wait_until_idle()
                connection = local_server.read_connection_file()
                yield connect(connection["url"], connection["token"]), Path(directory)
            finally:
                process.terminate()


def _measure_cpu_seconds() -> float:
    children = psutil.Process().children(recursive=True)
    return time.process_time() + sum(sum(child.cpu_times()[:2]) for child in children)


def _wait_until_idle() -> None:
    """Wait for the worker's imports, which would otherwise count against the first measurement."""
    previous_seconds = -1.0
    while (cpu_seconds := _measure_cpu_seconds()) - previous_seconds > 0.05:
        previous_seconds = cpu_seconds
        time.sleep(2)


def _create_study(server: Server, parameter_count: int, **settings: Any) -> Study:
    space = {f"x{index}": {"type": "float", "low": 0, "high": 1} for index in range(parameter_count)}
    return server.create_study("benchmark", space, direction="minimize", method="random", **settings)


def _make_client_step(study: Study) -> TrialStep:
    def step() -> None:
        trial = study.ask()
        trial.tell(sum(trial.params.values()))

    return step


def _make_http_step(study: Study) -> TrialStep:
    connection = http.client.HTTPConnection(urlsplit(study.url).netloc)
    headers = {"Authorization": f"Bearer {local_server.read_connection_file()['token']}"}

    def post(path: str, body: bytes | None = None) -> Any:
        connection.request("POST", f"/api/v1/studies/{study.id}/{path}", body, headers)
        response = connection.getresponse()
        assert response.status == 200
        return json.load(response)

    def step() -> None:
        trial = post("ask")
        post(f"trials/{trial['number']}/tell", json.dumps({"value": sum(trial["params"].values())}).encode())

    return step


def _make_optuna_step(directory: Path, parameter_count: int) -> TrialStep:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    storage = f"sqlite:///{directory}/optuna-{parameter_count}.db"
    study = optuna.create_study(storage=storage, sampler=optuna.samplers.RandomSampler())

    def step() -> None:
        trial = study.ask()
        study.tell(trial, sum(trial.suggest_float(f"x{index}", 0, 1) for index in range(parameter_count)))

    return step


def _compare_rates(steps: dict[str, TrialStep], round_count: int, trial_count: int) -> None:
    """Print the median rate and the CPU time of each of `steps`, with ratios to the first."""
    wall_seconds, cpu_seconds = {name: [] for name in steps}, dict.fromkeys(steps, 0.0)
    for step in steps.values():
        for _ in range(WARM_UP_TRIAL_COUNT):
            step()
    for _ in range(round_count):
        for name, step in steps.items():
            cpu_seconds[name] -= _measure_cpu_seconds()
            started_at = time.perf_counter()
            for _ in range(trial_count):
                step()
            wall_seconds[name].append((time.perf_counter() - started_at) / trial_count)
            cpu_seconds[name] += _measure_cpu_seconds()
    reference = next(iter(steps))
    rates = {name: 1 / statistics.median(seconds) for name, seconds in wall_seconds.items()}
    cpu_ms = {name: 1000 * seconds / round_count / trial_count for name, seconds in cpu_seconds.items()}
    for name in steps:
        click.echo(
            f"  {name:24}{rates[name]:7.1f} trials/s ({rates[name] / rates[reference]:4.2f}x)"
            f"{cpu_ms[name]:8.2f} ms of CPU each ({cpu_ms[reference] / cpu_ms[name]:4.2f}x)"
        )


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command("rate")
@click.option(
    "--parameters", "parameter_counts", multiple=True, type=int, default=(2, 5, 10), show_default=True
)
@click.option("--rounds", "round_count", default=5, show_default=True)
@click.option("--trials", "trial_count", default=100, show_default=True, help="Trials in each round.")
def measure_rate(parameter_counts: tuple[int, ...], round_count: int, trial_count: int) -> None:
    """Compare the rate of ask and tell with Optuna's."""
    with _start_server() as (server, directory):
        for parameter_count in parameter_counts:
            click.echo(f"{parameter_count} parameters")
            steps = {
                "Optuna on SQLite": _make_optuna_step(directory, parameter_count),
                "hpo-web, Python client": _make_client_step(_create_study(server, parameter_count)),
                "hpo-web, plain HTTP": _make_http_step(_create_study(server, parameter_count)),
            }
            _compare_rates(steps, round_count, trial_count)


@main.command("growth")
@click.option("--large", "large_trial_count", default=10_000, show_default=True)
def measure_growth(large_trial_count: int) -> None:
    """Compare the rate in a small study and in a large one."""
    with _start_server() as (server, _):
        steps = {size: _make_client_step(_create_study(server, 5)) for size in (100, large_trial_count)}
        for size, step in steps.items():
            for _ in range(size):
                step()
        _compare_rates(
            {f"from {size:,} trials": step for size, step in steps.items()}, round_count=5, trial_count=60
        )


@main.command("agents")
@click.option("--count", "agent_count", default=20, show_default=True)
@click.option("--trials", "trial_count", default=1_000, show_default=True)
def measure_agents(agent_count: int, trial_count: int) -> None:
    """Count lost and duplicate trials with many agents, against a log that each run appends to."""
    with _start_server() as (server, directory):
        study, log_path = _create_study(server, 2, trials=trial_count), directory / "runs.txt"
        script = 'echo "$HPO_TRIAL_NUMBER $1" >> "$2"; echo "value=$1"'
        program = ["sh", "-c", script, "sh", "{x0}", log_path]
        arguments = [*COMMAND, "agent", str(study.id), "--quiet", "--", *program]
        started_at = time.perf_counter()
        processes = [subprocess.Popen(arguments) for _ in range(agent_count)]
        exit_codes = [process.wait() for process in processes]
        seconds, trials = time.perf_counter() - started_at, list(study.trials())
        runs = Counter(log_path.read_text().splitlines())
    stored_runs = {f"{trial['number']} {trial['value']}" for trial in trials if trial["state"] == "complete"}
    duplicate_count = runs.total() - len({json.dumps(trial["params"]) for trial in trials})
    worker_count = len({trial["worker"] for trial in trials})
    click.echo(
        f"{worker_count} agents ran {runs.total():,} trials in {seconds:.1f} s: {len(stored_runs):,} stored, "
        f"{duplicate_count} duplicates, {len(runs.keys() - stored_runs)} lost, "
        f"{sum(map(bool, exit_codes))} agents failed."
    )


if __name__ == "__main__":
    main()
