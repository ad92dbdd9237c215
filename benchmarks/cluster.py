"""The CPU cost of many running trials of one study, for the server and the database behind PgBouncer.

    python -m benchmarks.cluster --workers 125 --slots 4

The workers run the product's own slots, heartbeats and maintenance against real PostgreSQL, PgBouncer and
Redis on loopback. Only their subprocesses are simulated: each reads the changed trials as a real one does,
and its trial sleeps, logs and reports. The workers' own CPU time is not counted, as in a cluster.
"""

import gc
import multiprocessing
import os
import random
import resource
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import click
import psutil
import psycopg

from benchmarks.server import start_study
from benchmarks.workloads import SPACE
from hpo_web.compute import tasks
from hpo_web.compute.messages import TrialOutcome, TrialProposal
from hpo_web.compute.process.rpc import RpcHost
from optimizer import Trial
from tests.support.pgbouncer import PooledTeamServer
from tests.support.server import wait_until

SLOTS_PER_PROCESS = 50
POLL_SECONDS = 0.5  # also how often a real trial that reports reads other trials' curves
REPORT_COUNT = 12


class SimulatedWorkerProcess:
    """A stand-in for `WorkerProcess` and its `ProcessPool`, whose trials sleep, log and report."""

    def __init__(self, trial_seconds: float) -> None:
        self.trial_seconds, self.cursor, self.next_number = trial_seconds, (-1, 0), 0
        self.log, self.loaded_study_identity = "", None

    @contextmanager
    def acquire(self, affinity_key: object) -> Iterator["SimulatedWorkerProcess"]:
        yield self

    def measure_memory(self) -> int:
        return 0

    measure_descendant_memory = measure_memory

    def interrupt(self) -> None:
        pass

    def call(self, watch: Callable[[], None], task: Callable[..., Any], host: Any, *arguments: Any) -> Any:
        if isinstance(host, RpcHost):
            self._read_changes(host)
        if task is tasks.trials.propose_trial:  # like a real method, it depends only on the history
            rng = random.Random(self.next_number)
            return TrialProposal(Trial(self.next_number, {name: rng.random() for name in SPACE}))
        return self._evaluate(host, watch) if task is tasks.trials.evaluate_trial else None

    def _read_changes(self, host: Any) -> None:
        has_more = True
        while has_more:
            trials, self.cursor, has_more = host.read_changes(self.cursor)
            self.next_number = max([self.next_number, *(trial.number + 1 for trial in trials)])

    def _evaluate(self, host: Any, watch: Callable[[], None]) -> TrialOutcome:
        started_at, seconds = time.monotonic(), self.trial_seconds * random.uniform(0.8, 1.2)
        while (fraction := (time.monotonic() - started_at) / seconds) < 1:
            step = int(fraction * REPORT_COUNT) + 1
            self.log = "".join(f"epoch {epoch}: loss {1 / epoch:.4f}\n" for epoch in range(1, step + 1))
            host.report_value(step, 1 / step)
            self._read_changes(host)
            watch()
            time.sleep(POLL_SECONDS)
        return TrialOutcome((random.random(),))


def run_workers(
    environment: dict[str, str], worker_count: int, slot_count: int, trial_seconds: float
) -> None:
    """Start the slot and maintenance threads of `worker_count` workers in this process."""
    os.environ.update(environment, DJANGO_SETTINGS_MODULE="hpo_web.settings")
    import django

    django.setup()
    from django.db import connection

    from hpo_web.execution.maintenance import MaintenanceLoop, get_maintenance_interval
    from hpo_web.execution.slot import SharedSlotState, Slot
    from hpo_web.studies import reader

    # Hundreds of workers share this machine's cores. They fetch every row, but build no trial from it.
    reader._to_optimizer_trial = lambda row: SimpleNamespace(number=row["number"])
    sys.setswitchinterval(0.05)
    gc.disable()
    connect_lock, all_connected = threading.Lock(), threading.Barrier(worker_count * (slot_count + 1))

    def connect() -> None:
        """Connect one thread at a time, since hundreds at once would exceed the connection timeout."""
        with connect_lock:
            connection.ensure_connection()
        all_connected.wait()

    def run_slot(slot: Slot) -> None:
        connect()
        while True:
            slot.serve_queues(["default"])
            time.sleep(1)

    def run_maintenance(maintenance: MaintenanceLoop) -> None:
        connect()
        time.sleep(random.uniform(0, get_maintenance_interval()))
        while True:
            maintenance.run_once(idle_slot_count=0)
            time.sleep(get_maintenance_interval())

    for worker_index in range(worker_count):
        name, shared = f"simulated:{os.getpid()}.{worker_index}", SharedSlotState()
        threading.Thread(
            target=run_maintenance, args=[MaintenanceLoop(name, slot_count, ["default"])]
        ).start()
        for slot_index in range(slot_count):
            slot = Slot(f"{name}/{slot_index}", SimulatedWorkerProcess(trial_seconds), lambda: False, shared)
            threading.Thread(target=run_slot, args=[slot]).start()


def measure_cpu_seconds(team: PooledTeamServer) -> dict[str, float]:
    """Return the CPU seconds of each service, including its live and exited descendants."""
    roots = {name: team.get_service_process(name) for name in team.processes}
    process_trees = {name: [root, *root.children(recursive=True)] for name, root in roots.items()}

    def measure_process(process: psutil.Process) -> float:
        try:
            return sum(process.cpu_times()[:4])
        except psutil.NoSuchProcess:
            return 0.0

    return {name: sum(map(measure_process, tree)) for name, tree in process_trees.items()}


@click.command(help=__doc__)
@click.option("--workers", "worker_count", default=125, show_default=True)
@click.option("--slots", "slot_count", default=4, show_default=True, help="Slots of each worker.")
@click.option("--trial-seconds", default=60.0, show_default=True)
@click.option("--seconds", default=90, show_default=True, help="How long to measure.")
def main(worker_count: int, slot_count: int, trial_seconds: float, seconds: int) -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    PooledTeamServer.pool_size, parallel = 20, worker_count * slot_count
    settings = {"HPO_WEB_WORKFLOWS": "benchmarks.workloads", "HPO_WEB_LOG_LEVEL": "WARNING"}
    with tempfile.TemporaryDirectory() as directory, PooledTeamServer(Path(directory), **settings) as team:
        team.stop_service("worker")
        study_id = start_study(team, "noop", trials=1_000_000, parallel=parallel)
        workers_per_process = max(1, SLOTS_PER_PROCESS // slot_count)
        worker_counts = [
            min(workers_per_process, worker_count - offset)
            for offset in range(0, worker_count, workers_per_process)
        ]
        spawn_context = multiprocessing.get_context("spawn")
        processes = [
            spawn_context.Process(
                target=run_workers, args=(team.environment, count, slot_count, trial_seconds)
            )
            for count in worker_counts
        ]
        try:
            started_at = time.monotonic()
            for process in processes:
                process.start()
            wait_until(
                lambda: time.sleep(2) or _read_counts(team, study_id)["running"] >= 0.95 * parallel, 900
            )
            click.echo(f"95% of the slots were busy after {time.monotonic() - started_at:.0f} s.")
            time.sleep(trial_seconds / 2)
            _measure_load(team, study_id, seconds)
        finally:
            for process in processes:
                process.kill()


def _read_counts(team: PooledTeamServer, study_id: int) -> dict[str, int]:
    return team.get(f"/studies/{study_id}")["counts"]


def _measure_load(team: PooledTeamServer, study_id: int, seconds: int) -> None:
    samples, before, started_at = [], measure_cpu_seconds(team), time.monotonic()
    while time.monotonic() - started_at < seconds:
        samples.append(_read_counts(team, study_id))
        time.sleep(5)
    after, elapsed = measure_cpu_seconds(team), time.monotonic() - started_at
    with psycopg.connect(team.database_url) as connection:
        (expiry_count,) = connection.execute("SELECT sum(lease_expiry_count) FROM studies_trial").fetchone()
    cores = {name: (after[name] - before[name]) / elapsed for name in after}
    running_count = sum(sample["running"] for sample in samples) / len(samples)
    result_count = samples[-1]["complete"] - samples[0]["complete"]
    click.echo(f"{running_count:.0f} trials ran on average, and {result_count:,} ended in {elapsed:.0f} s.")
    click.echo(f"Leases expired since the start: {expiry_count}.")
    parts = ", ".join(f"{name} {core_count:.3f}" for name, core_count in cores.items())
    click.echo(f"The server and the database used {sum(cores.values()):.2f} cores: {parts}.")


if __name__ == "__main__":
    main()
