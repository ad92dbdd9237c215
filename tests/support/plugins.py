"""Workflow plug-ins for tests: fast objectives, and objectives that fail in each way that user code can."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from hpo_web.compute.plugins import Plugin
from optimizer.evaluation import Evaluation

PLANE = {
    "x": {"type": "float", "low": -5, "high": 5, "default": 3},
    "y": {"type": "float", "low": -5, "high": 5, "default": 3},
}


def _evaluate_quadratic(run):
    value = (run.params["x"] - 1) ** 2 + 0.1 * run.params["y"] ** 2
    print(f"evaluating {run.params}")
    return Evaluation(value, test_value=value + 0.5, metrics={"size": abs(run.params["x"])})


def _evaluate_slowly(run):
    time.sleep(0.3)
    return _evaluate_quadratic(run)


def _evaluate_when_released(run):
    """Wait until the directory TEST_GATE has a permit file to consume or a file named `open`."""
    gate_directory = Path(os.environ["TEST_GATE"])
    while not (gate_directory / "open").exists():
        for permit in gate_directory.glob("permit*"):
            with suppress(FileNotFoundError):
                permit.unlink()
                return _evaluate_quadratic(run)
        time.sleep(0.05)
    return _evaluate_quadratic(run)


def _evaluate_with_curve(run):
    final_value = _evaluate_quadratic(run).value
    for step in range(1, 10):
        if run.report(step, final_value + 1 / step):
            return None
    return final_value


def _inject_fault(run):
    match run.params["fault"]:
        case "raise":
            print("about to raise")
            raise ZeroDivisionError("the objective \0 broke")
        case "nan":
            return float("nan")
        case "minus-infinity":
            return float("-inf")
        case "text":
            return "0.5"
        case "hang":
            time.sleep(600)
        case "segfault":
            ctypes.string_at(0)
        case "exit":
            os._exit(3)
        case "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        case "terminated":
            os.kill(os.getpid(), signal.SIGTERM)
        case "kill-worker":
            os.kill(os.getppid(), signal.SIGKILL)
            time.sleep(600)
        case "flood":
            for _ in range(5_000):
                print("x" * 1_000)
        case "memory":
            buffer = b"x" * 400 * 1024**2
            time.sleep(600)
            return len(buffer)
        case "memory-in-a-program":
            script = "import time; buffer = b'x' * 400 * 1024**2; time.sleep(600)"
            subprocess.run([sys.executable, "-c", script])
    return 1.0


quadratic = Plugin("quadratic", PLANE, _evaluate_quadratic)
slow = Plugin("slow", PLANE, _evaluate_slowly)
gated = Plugin("gated", PLANE, _evaluate_when_released)
curves = Plugin("curves", PLANE, _evaluate_with_curve, max_steps=10)
broken = Plugin("broken", PLANE, lambda run: 1 / 0)
faults = Plugin("faults", {"fault": {"type": "categorical", "choices": ["none"]}}, _inject_fault)
