"""Benchmarks of the server itself, with real Celery workers.

    python -m benchmarks.server rate     # empty trials, compared with Optuna on the same database
    python -m benchmarks.server slots    # the utilization of 32 slots with one-second trials
    python -m benchmarks.server pages    # a study with and without 100 open pages
    python -m benchmarks.server idle     # the CPU time of an installation without work
    python -m benchmarks.server soak     # memory over half an hour of studies and page views

With --team, each runs on PostgreSQL and Redis, which must be installed.
"""

import statistics
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import click
import httpx
import psutil

from benchmarks.workloads import SPACE
from tests.support.server import Server, filter_running, wait_until
from tests.support.team import TeamServer

team_option = click.option("--team", "is_team", is_flag=True, help="Run on PostgreSQL and Redis.")


@contextmanager
def start_server(is_team: bool, slot_count: int = 2) -> Iterator[Server]:
    """Start a server with the benchmark workflows, and warm it up with a short study."""
    settings = {
        "HPO_WEB_WORKFLOWS": "benchmarks.workloads",
        "HPO_WEB_SLOTS": str(slot_count),
        "HPO_WEB_LOG_LEVEL": "WARNING",
    }
    with (
        tempfile.TemporaryDirectory() as directory,
        (TeamServer if is_team else Server)(Path(directory), **settings) as server,
    ):
        run_study(server, "noop", trials=20)
        yield server


def start_study(server: Server, workflow: str, **settings: Any) -> int:
    """Start a study of `workflow`, by default with random search, and return its id."""
    return server.post("/studies", {"workflow": workflow, "method": "random"} | settings)["id"]


def run_study(server: Server, workflow: str, **settings: Any) -> float:
    """Run a study to its end, and return the seconds that the study itself recorded."""
    study_id = start_study(server, workflow, **settings)
    while (info := server.get(f"/studies/{study_id}"))["state"] != "finished":
        time.sleep(1)
    return info["seconds_spent"]


def measure_cpu_seconds(server: Server) -> float:
    """Return the total CPU seconds of the server's running processes."""
    processes = server.list_descendants()
    if not isinstance(server, TeamServer):
        processes = [*processes, psutil.Process(server.process.pid)]
    return sum(sum(process.cpu_times()[:2]) for process in filter_running(processes))


@click.group(help=__doc__)
def main() -> None:
    pass


def _measure_optuna_rate(storage: str, trial_count: int, job_count: int) -> float:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study_id = optuna.create_study(storage=storage, sampler=optuna.samplers.RandomSampler())
    started_at = time.perf_counter()
    study_id.optimize(
        lambda trial: sum(trial.suggest_float(name, 0, 1) for name in SPACE), trial_count, n_jobs=job_count
    )
    return trial_count / (time.perf_counter() - started_at)


@main.command("rate")
@team_option
@click.option("--rounds", "round_count", default=3, show_default=True)
def measure_rate(is_team: bool, round_count: int) -> None:
    """Compare the rate of empty trials with Optuna's."""
    with start_server(is_team) as server:
        storage = server.environment.get("DATABASE_URL", "").replace("postgres:", "postgresql+psycopg:")
        storage = storage or f"sqlite:///{server.environment['HPO_WEB_DATA_DIR']}/optuna.db"
        rates: dict[str, list[float]] = {}
        for _ in range(round_count):
            for parallel in (1, 2):
                optuna_rate = _measure_optuna_rate(storage, 150, parallel)
                rates.setdefault(f"Optuna, {parallel} at once", []).append(optuna_rate)
                seconds = run_study(server, "noop", trials=1_500, parallel=parallel)
                rates.setdefault(f"hpo-web, {parallel} at once", []).append(1_500 / seconds)
    medians = {name: statistics.median(values) for name, values in sorted(rates.items())}
    best_peer = max(value for name, value in medians.items() if name.startswith("Optuna"))
    for name, value in medians.items():
        click.echo(f"{name:24}{value:7.1f} trials/s ({value / best_peer:.2f}x Optuna's best)")


def _count_complete_trials(server: Server, study_id: int) -> int:
    return server.get(f"/studies/{study_id}")["counts"]["complete"]


def _measure_trial_rate(server: Server, study_id: int, seconds: float) -> float:
    initial_count, started_at = _count_complete_trials(server, study_id), time.perf_counter()
    time.sleep(seconds)
    return (_count_complete_trials(server, study_id) - initial_count) / (time.perf_counter() - started_at)


@main.command("slots")
@team_option
@click.option("--count", "slot_count", default=32, show_default=True)
@click.option("--seconds", default=40, show_default=True)
def measure_slot_utilization(is_team: bool, slot_count: int, seconds: int) -> None:
    """Measure the utilization of the slots, once each has started its subprocess."""
    with start_server(is_team, slot_count) as server:
        study_id = start_study(server, "sleeping", method="auto", trials=100_000, parallel=slot_count)

        def count_workers() -> int:
            trials = server.get(f"/studies/{study_id}/trials?limit=2000")["items"]
            return len({trial["worker"] for trial in trials})

        wait_until(lambda: count_workers() >= slot_count or time.sleep(2))
        time.sleep(10)
        utilization = _measure_trial_rate(server, study_id, seconds) / slot_count
        trials = server.get(f"/studies/{study_id}/trials?limit=100000")["items"]
    duplicate_count = len(trials) - len({str(trial["params"]) for trial in trials})
    click.echo(f"{slot_count} slots were {utilization:.1%} busy.")
    click.echo(f"{duplicate_count} of {len(trials):,} configurations were duplicates.")


@contextmanager
def open_pages(server: Server, study_id: int, count: int) -> Iterator[list[int]]:
    """Simulate `count` viewers that poll as the page's script does, and yield their status codes."""
    stop_event, statuses = threading.Event(), []
    browser = httpx.Client(base_url=server.url, trust_env=False, timeout=120, limits=httpx.Limits())
    browser.get(server.link)

    def poll_page(delay: float) -> None:
        headers: dict[str, str] = {}
        while not stop_event.wait(delay):
            response = browser.get(f"/studies/{study_id}/", headers=headers)
            statuses.append(response.status_code)
            headers = {"If-None-Match": response.headers["ETag"]} if "ETag" in response.headers else headers
            delay = float(response.headers.get("Poll-After", 500)) / 1000

    viewers = [threading.Thread(target=poll_page, args=[index / 20]) for index in range(count)]
    for viewer in viewers:
        viewer.start()
    try:
        yield statuses
    finally:
        stop_event.set()
        for viewer in viewers:
            viewer.join()


@main.command("pages")
@team_option
@click.option("--count", "page_count", default=100, show_default=True)
@click.option("--seconds", default=30, show_default=True)
def measure_page_load(is_team: bool, page_count: int, seconds: int) -> None:
    """Measure how much open pages slow a study that uses both cores. The viewers run on this machine."""
    with start_server(is_team) as server:
        study_id = start_study(server, "computing", trials=100_000, parallel=2)
        time.sleep(5)
        initial_rate = _measure_trial_rate(server, study_id, seconds)
        with open_pages(server, study_id, page_count) as statuses:
            time.sleep(20)
            statuses.clear()
            loaded_rate, poll_count = _measure_trial_rate(server, study_id, seconds), len(statuses)
        base_rate = (initial_rate + _measure_trial_rate(server, study_id, seconds)) / 2
    click.echo(
        f"{base_rate:.2f} trials/s alone and {loaded_rate:.2f} with {page_count} pages: "
        f"{1 - loaded_rate / base_rate:.1%} slower. "
        f"Each page polled every {page_count * seconds / poll_count:.1f} s."
    )


@main.command("idle")
@team_option
def measure_idle_cpu(is_team: bool) -> None:
    """Measure the CPU use of a server without work."""
    with start_server(is_team) as server:
        time.sleep(15)
        initial_seconds = measure_cpu_seconds(server)
        time.sleep(30)
        core_fraction = (measure_cpu_seconds(server) - initial_seconds) / 30
        click.echo(f"The idle server uses {core_fraction:.2%} of a core.")


@main.command("soak")
@team_option
@click.option("--minutes", default=30, show_default=True)
def run_soak_test(is_team: bool, minutes: int) -> None:
    """Track memory over consecutive studies with the default method, each with a page open."""
    with start_server(is_team) as server:
        started_at, trial_count = time.monotonic(), 0
        while (minute := (time.monotonic() - started_at) / 60) < minutes:
            study_id = start_study(server, "sleeping", method="auto", trials=120)
            with open_pages(server, study_id, 1):
                while server.get(f"/studies/{study_id}")["state"] != "finished":
                    time.sleep(2)
            megabytes, trial_count = (
                {"web": 0, "worker": 0},
                trial_count + _count_complete_trials(server, study_id),
            )
            for name in megabytes:
                for process in (root := server.get_service_process(name), *root.children(recursive=True)):
                    with suppress(psutil.NoSuchProcess):
                        megabytes[name] += process.memory_info().rss // 2**20
            click.echo(f"minute {minute:4.1f}: {trial_count:6,} trials, megabytes {megabytes}")


if __name__ == "__main__":
    main()
