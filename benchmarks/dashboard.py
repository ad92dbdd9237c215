"""The time until the pages of a large study are drawn.

    python -m benchmarks.dashboard race     # 10,000 trials, compared with optuna-dashboard on SQLite
    python -m benchmarks.dashboard scale    # 100,000 trials: each page, an idle poll, and memory

Both need Chromium and the dev extra; the race also needs optuna-dashboard. Each tool's list of studies
is opened first, as a user would. "Cold" is a server's first view of the study.
"""

import shutil
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import click
import httpx
import numpy as np
import psutil
from playwright.sync_api import Browser, sync_playwright

from tests.support.server import Server, find_free_port, is_listening, wait_until

PARAMETER_NAMES = [f"x{index}" for index in range(8)]
SPACE = {name: {"type": "float", "low": 0, "high": 1} for name in PARAMETER_NAMES}
PAGES = [
    "",
    "?along=compute",
    "trials/",
    "trials/?sort=p:x3&max:p:x0=0.5",
    "trials/7/",
    "explore/",
    "overfitting/",
]
IS_DRAWN_SCRIPT = """[...document.querySelectorAll(".js-plotly-plot")].some(
    plot => plot.querySelector(".main-svg") && plot.data?.some(trace => trace.x?.length > 500))"""


def generate_results(count: int, seed: int = 0) -> list[dict[str, Any]]:
    """Generate `count` results of a noisy quadratic objective on `SPACE`, as the API accepts them."""
    rng = np.random.default_rng(seed)
    points = rng.random((count, len(PARAMETER_NAMES)))
    losses = (points - 0.3) ** 2 @ 0.5 ** np.arange(len(PARAMETER_NAMES))
    scores = losses[:, None] + rng.normal(0, 0.01, (count, 2))
    return [
        {
            "params": dict(zip(PARAMETER_NAMES, point, strict=True)),
            "value": value,
            "test_value": test,
            "seconds": 1,
        }
        for point, (value, test) in zip(points.tolist(), scores.tolist(), strict=True)
    ]


@contextmanager
def serve_hpo_web(results: list[dict[str, Any]]) -> Iterator[tuple[Server, str]]:
    """Start a server with a study of `results`, and yield it with the study's URL."""
    with tempfile.TemporaryDirectory() as directory, Server(Path(directory)) as server:
        study_id = server.post("/studies", {"name": "large", "space": SPACE, "direction": "minimize"})["id"]
        for start in range(0, len(results), 2_000):
            server.post(f"/studies/{study_id}/trials", results[start : start + 2_000])
        yield server, f"{server.url}/studies/{study_id}/"


def _store_in_optuna(path: Path, results: list[dict[str, Any]]) -> None:
    """Let Optuna create its tables and fill them with SQL, since adding trials by its API takes minutes."""
    import optuna

    optuna.create_study(study_name="large", storage=f"sqlite:///{path}")
    distribution = optuna.distributions.distribution_to_json(optuna.distributions.FloatDistribution(0, 1))
    with closing(sqlite3.connect(path)) as database, database:
        for number, result in enumerate(results):
            trial_id = database.execute(
                "INSERT INTO trials (number, study_id, state, datetime_start, datetime_complete) "
                "VALUES (?, 1, 'COMPLETE', datetime('now', '-1 second'), datetime('now'))",
                [number],
            ).lastrowid
            database.execute(
                "INSERT INTO trial_values (trial_id, objective, value, value_type) "
                "VALUES (?, 0, ?, 'FINITE')",
                [trial_id, result["value"]],
            )
            database.executemany(
                "INSERT INTO trial_params (trial_id, param_name, param_value, distribution_json) "
                "VALUES (?, ?, ?, ?)",
                [(trial_id, name, value, distribution) for name, value in result["params"].items()],
            )


@contextmanager
def serve_optuna_dashboard(results: list[dict[str, Any]]) -> Iterator[str]:
    """Start optuna-dashboard with a study of `results`, and yield its URL."""
    with tempfile.TemporaryDirectory() as directory:
        _store_in_optuna(path := Path(directory, "optuna.db"), results)
        storage, port = f"sqlite:///{path}", find_free_port()
        program = Path(sys.executable).with_name("optuna-dashboard")
        command = [str(program), storage, "--port", str(port), "-q"]
        # A new session, as for the hpo-web server, because Linux may divide CPU time between sessions.
        process = subprocess.Popen(command, stderr=subprocess.DEVNULL, start_new_session=True)
        try:
            wait_until(lambda: is_listening(port))
            yield f"http://127.0.0.1:{port}/dashboard"
        finally:
            process.terminate()
            process.wait()


def measure_first_plot(browser: Browser, home_url: str, url: str) -> tuple[float, float]:
    """Return the seconds until a plot of the trials is drawn, and the uncompressed megabytes loaded."""
    with browser.new_context() as context:
        context.set_default_timeout(600_000)
        page = context.new_page()
        page.goto(home_url)
        page.get_by_text("large").first.wait_for()
        started_at = time.perf_counter()
        page.goto(url, wait_until="commit")
        while not page.evaluate(IS_DRAWN_SCRIPT):
            page.wait_for_timeout(20)
        seconds = time.perf_counter() - started_at
        byte_count = page.evaluate(
            """performance.getEntries()
            .filter(entry => ["navigation", "fetch", "xmlhttprequest"].includes(entry.initiatorType))
            .reduce((sum, entry) => sum + entry.decodedBodySize, 0)"""
        )
    return seconds, byte_count / 1e6


def measure_update_delays(browser: Browser, server: Server, url: str) -> list[float]:
    """Return, for ten new best results, the seconds until an open page draws each."""
    with browser.new_context() as context:
        page, delays = context.new_page(), []
        page.goto(server.link)
        page.goto(url)
        for step in range(1, 11):
            page.wait_for_timeout(1000 + 70 * step)  # at each phase of the poll
            result = generate_results(1, seed=step)[0] | {"value": -step}
            server.post(f"{url.removeprefix(server.url)}trials", [result])
            started_at = time.perf_counter()
            while page.evaluate("document.getElementById('convergence').data?.at(-1).y[0]") != -step:
                page.wait_for_timeout(20)
            delays.append(time.perf_counter() - started_at)
    return delays


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command("race")
@click.option("--trials", "trial_count", default=10_000)
def compare_with_optuna(trial_count: int) -> None:
    """Compare the time to the first plot with optuna-dashboard's."""
    results = generate_results(trial_count)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        with serve_optuna_dashboard(results) as home_url:
            peer_loads = [measure_first_plot(browser, home_url, f"{home_url}/studies/1") for _ in range(2)]
        with serve_hpo_web(results) as (server, url):
            loads = [measure_first_plot(browser, server.link, url) for _ in range(2)]
            delay_seconds = measure_update_delays(browser, server, url)
    for name, (seconds, megabytes), (peer_seconds, peer_megabytes) in zip(
        ("cold", "warm"), loads, peer_loads, strict=True
    ):
        click.echo(
            f"{name}: hpo-web {seconds:.2f} s and {megabytes:.2f} MB, optuna-dashboard {peer_seconds:.2f} s "
            f"and {peer_megabytes:.1f} MB: {peer_seconds / seconds:.1f}x sooner"
        )
    median_delay = statistics.median(delay_seconds)
    click.echo(f"a new result is drawn after {median_delay:.2f} s, at most {max(delay_seconds):.2f} s")


def _time_request(client: httpx.Client, url: str, **headers: str) -> tuple[float, httpx.Response]:
    """Request `url`, and return the milliseconds taken and the response."""
    started_at = time.perf_counter()
    response = client.get(url, headers=headers)
    return 1000 * (time.perf_counter() - started_at), response


@main.command("scale")
@click.option("--trials", "trial_count", default=100_000)
def measure_scale(trial_count: int) -> None:
    """Measure each page, polls and memory for a very large study."""
    with (
        serve_hpo_web(generate_results(trial_count)) as (server, url),
        httpx.Client(timeout=600, trust_env=False) as client,
    ):
        client.get(server.link)
        for page in [f"{server.url}/", *(url + path for path in PAGES)]:
            (cold_ms, response), (warm_ms, _) = _time_request(client, page), _time_request(client, page)
            megabytes = len(response.raise_for_status().content) / 1e6
            label = page.removeprefix(server.url)
            click.echo(f"{label:45} {cold_ms:5.0f} ms, then {warm_ms:4.0f} ms; {megabytes:.2f} MB")
        report_ms, report = _time_request(client, f"{url}report.html")
        report.raise_for_status()
        click.echo(f"report, which waits for every analysis: {report_ms / 1000:.1f} s")

        headers = {"If-None-Match": client.get(url).headers["ETag"]}
        polls = [_time_request(client, url, **headers) for _ in range(50)]
        statuses = {response.status_code for _, response in polls}
        click.echo(f"idle poll: {statuses} in {statistics.median(poll_ms for poll_ms, _ in polls):.1f} ms")
        server.post(f"{url.removeprefix(server.url)}trials", generate_results(1, seed=1))
        click.echo(f"poll after one more result: {_time_request(client, url, **headers)[0]:.0f} ms")

        descendants = psutil.Process(server.process.pid).children(recursive=True)
        web_processes = [process for process in descendants if "granian" in " ".join(process.cmdline())]
        web_processes += [
            child
            for process in web_processes
            for child in process.children()
            if "hpo_web.compute.process.rpc_server" not in child.cmdline()
        ]
        click.echo(f"web process: {max(process.memory_info().rss for process in web_processes) / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
