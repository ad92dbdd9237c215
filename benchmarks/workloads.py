"""Plug-in workflows with a known cost per trial, for benchmarks of the server itself."""

import time

from hpo_web.compute.plugins import Plugin
from optimizer.evaluation import Run

SPACE = {f"x{index}": {"type": "float", "low": 0, "high": 1} for index in range(5)}


def compute_loss(run: Run) -> float:
    """Return a quadratic loss of the run's parameters."""
    return sum((float(value or 0) - 0.3) ** 2 for value in run.params.values())


def _sleep_one_second(run: Run) -> float:
    time.sleep(1)
    return compute_loss(run)


def _spin_half_second(run: Run) -> float:
    deadline = time.process_time() + 0.5
    while time.process_time() < deadline:
        pass
    return compute_loss(run)


noop = Plugin("noop", SPACE, compute_loss)
sleeping = Plugin("sleeping", SPACE, _sleep_one_second)
computing = Plugin("computing", SPACE, _spin_half_second)
