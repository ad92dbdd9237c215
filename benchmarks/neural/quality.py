"""The quality of the final model from `hpo-web tune` with the neural workflow."""

import json
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd

from benchmarks.neural.problems import TABLES, Measurements, load_public_problem
from optimizer import Trial
from optimizer.evaluation import Run
from optimizer.neural.member_selection import NetworkCandidate, NetworkEnsemble
from optimizer.tables.samples import generate_sample_file
from optimizer.workflows.scoring.scorer import build_stored_scorers


class TuneResult(NamedTuple):
    """The final model and its report, with the counts of trials by state, of members and of seconds."""

    model: Any
    report: dict[str, Any]
    counts: dict[str, int]


def run_tune_command(name: str, content: bytes, *flags: str, **options: Any) -> TuneResult:
    """Run `hpo-web tune` on a file with this `name` and `content`."""
    with tempfile.TemporaryDirectory() as directory:
        (path := Path(directory, name)).write_bytes(content)
        output, started_at = Path(directory, "out"), time.perf_counter()
        options |= {"workflow": "neural", "output": output, "data-dir": Path(directory, "data")}
        flags += tuple(f"--{key}={value}" for key, value in options.items())
        process = subprocess.run([sys.executable, "-m", "hpo_web", "tune", path, *flags], capture_output=True)
        if process.returncode:
            sys.exit(process.stderr.decode())
        seconds, states = time.perf_counter() - started_at, pd.read_csv(output / "trials.csv")["state"]
        report = json.loads((output / "best.json").read_bytes())["final_model"]
        counts = {"members": len(report[report["recommended"]]["members"]), "seconds": round(seconds)}
        return TuneResult(
            joblib.load(output / "model.joblib"), report, states.value_counts().to_dict() | counts
        )


def _generate_noisy_table(rng: np.random.Generator, count: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Generate a regression table with heteroscedastic noise, and return it with the noise's true scale."""
    a, b = rng.uniform(-3, 3, (2, count))
    noise_std = 0.1 + 0.5 / (1 + np.exp(-2 * a))
    y = np.sin(2 * a) + 0.3 * a * b + np.cos(b) + rng.normal(0, noise_std)
    return pd.DataFrame({"a": a, "b": b, "y": y}), noise_std


def measure_uncertainty(seeds: list[int], seconds: float, worker_count: int) -> Measurements:
    """Measure accuracy and uncertainty on 20,000 new rows.

    The features lie within ±3, and `epistemic_away` is measured at distances 4, 5 and 6.
    """
    corners = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1], [1, 0], [-1, 0], [0, 1], [0, -1]])
    distant_tables = [pd.DataFrame(corners * distance, columns=["a", "b"]) for distance in (4.0, 5.0, 6.0)]
    for seed in seeds:
        rng, options = np.random.default_rng(seed), {"seed": seed, "workers": worker_count}
        content = _generate_noisy_table(rng, 3_000)[0].to_csv(index=False).encode()
        model, _, counts = run_tune_command("noise.csv", content, target="y", time=seconds, **options)
        new_rows, noise_std = _generate_noisy_table(rng, 20_000)
        predictions = model.predict_table(new_rows)
        mean_squared_error = np.mean((predictions.prediction - new_rows.y) ** 2)
        yield {
            "seed": seed,
            "rmse_over_floor": np.sqrt(mean_squared_error / np.mean(noise_std**2)),
            "coverage": new_rows.y.between(predictions.lower, predictions.upper).mean(),
            "width_correlation": np.corrcoef(predictions.upper - predictions.lower, noise_std)[0, 1],
            "epistemic_inside": predictions.epistemic.mean(),
            "epistemic_away": [
                round(model.predict_table(table).epistemic.mean(), 3) for table in distant_tables
            ],
        } | counts


def measure_digit_accuracy(seeds: list[int], seconds: float, worker_count: int) -> Measurements:
    """Measure the test accuracy on the digit images."""
    for seed in seeds:
        options = {"time": seconds, "seed": seed, "workers": worker_count}
        _, report, counts = run_tune_command(
            "digits.npz", generate_sample_file("digit_images"), target="label", **options
        )
        yield {
            "seed": seed,
            "accuracy": report["scores"]["accuracy"],
            "rows": report["test"]["rows"],
        } | counts


def measure_likelihoods(
    data_directory: Path, seeds: list[int], seconds: float, worker_count: int
) -> Measurements:
    """Measure the test negative log likelihood of the ensemble, the best network and five default ones.

    The variances of all three are scaled on validation.
    """
    for name in TABLES:
        for seed in seeds:
            problem = load_public_problem(data_directory, name, seed=seed, seconds=seconds)
            task, baseline_trial = problem.task, Trial(0, problem.plan.baseline)
            drop_flags = [f"--drop={c}" for c in problem.frame if c not in (task.target, *task.features)]
            options = {"task": "regression", "time": seconds, "seed": seed, "workers": worker_count}
            _, report, counts = run_tune_command(
                name, (data_directory / name).read_bytes(), *drop_flags, target=task.target, **options
            )
            evaluations = [
                problem.evaluator.evaluate(Run(baseline_trial.params, replicate=replicate))
                for replicate in range(5)
            ]
            if not math.isclose(evaluations[0].test_value or 0, report["baseline"]["test"], rel_tol=1e-3):
                sys.exit("The default networks were not trained on the study's own split.")
            scorers = build_stored_scorers(problem.frame, task, problem.split)
            default_ensemble = NetworkEnsemble.fit(
                [(0.2, NetworkCandidate(baseline_trial, result.arrays)) for result in evaluations],
                task,
                scorers["validation"],
            )
            yield {
                "table": name,
                "seed": seed,
                "ensemble": report[report["recommended"]]["likelihood_loss"]["test"],
                "best_single": report["single"]["likelihood_loss"]["test"],
                "five_defaults": default_ensemble.compute_negative_log_likelihood("test", scorers["test"]),
            } | counts
