"""How often the diagnostics are right, on simulated studies with a known ground truth.

python -m benchmarks.diagnostics signal         # false signals on noise, and detection of an effect
python -m benchmarks.diagnostics shares         # error of the importances, beside Optuna's fANOVA
python -m benchmarks.diagnostics overfitting    # verdicts on simulated scores and predictions
python -m benchmarks.diagnostics tables         # verdicts on real training, with true and random labels
python -m benchmarks.diagnostics cost           # CPU time and size of each analysis
"""

import json
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import click
import numpy as np
from scipy.special import expit
from threadpoolctl import threadpool_limits

from optimizer import Optimizer, Space
from optimizer.analysis.findings import Findings
from optimizer.analysis.importance import importance
from optimizer.analysis.outlook import outlook
from optimizer.analysis.overfitting import overfitting
from optimizer.analysis.slices import contour, slice_of
from optimizer.catalog.learning import METRICS
from optimizer.evaluation import Run
from optimizer.tables.schema import Column
from optimizer.workflows.scoring.scorer import RowScorer

Objective = Callable[[np.ndarray], float]
SPLIT_NAMES = ("validation", "test")


def make_cube_space(dimension_count: int) -> Space:
    """Return a space of `dimension_count` floats in [0, 1]."""
    return Space({f"x{column}": {"type": "float", "low": 0, "high": 1} for column in range(dimension_count)})


CONDITIONAL_SPACE = Space(
    {
        "model": {"type": "categorical", "choices": list(range(6))},
        "scaling": {"type": "categorical", "choices": [0, 1, 2]},
        "depth": {"type": "int", "low": 1, "high": 8, "when": {"model": [0, 1, 2]}},
    }
    | {f"p{n}": {"type": "float", "low": 0, "high": 1, "when": {"model": [n % 6]}} for n in range(12)}
)


def run_search(objective: Objective, space: Space, trial_count: int, method: str, seed: int) -> Findings:
    """Run a seeded search on `objective`, and return it without test scores."""
    optimizer = Optimizer(space, method=method, seed=seed)
    for _ in range(trial_count):
        trial = optimizer.ask()
        optimizer.tell(trial, objective(np.array(list(trial.params.values()))))
    return Findings(
        optimizer.history, np.full(trial_count, np.nan), np.full(trial_count, np.nan), baseline=0, seed=seed
    )


def compute_quadratic_loss(x: np.ndarray) -> float:
    """Return a quadratic loss that depends strongly on `x[1]` and weakly on `x[2]`."""
    return float(4 * (x[1] - 0.2) ** 2 + (x[2] - 0.7) ** 2)


def simulate_noise_study(trial_count: int, method: str, seed: int) -> Findings:
    """Simulate a search on pure noise.

    By seed, the noise is normal, heavy-tailed or mostly tied, and the space is plain or conditional.
    """
    rng = np.random.default_rng([seed, 1, 1])
    noise_samplers = (rng.normal, rng.standard_cauchy, partial(rng.poisson, 0.3))
    return run_search(
        lambda x: float(noise_samplers[seed % 3]()),
        CONDITIONAL_SPACE if seed % 2 else make_cube_space(5),
        trial_count,
        method,
        seed,
    )


def simulate_effect_study(trial_count: int, method: str, seed: int, noise_std: float = 0.25) -> Findings:
    """Simulate a search in which two of five parameters have an effect.

    The default `noise_std` gives a tenth of the variance over the space.
    """
    rng = np.random.default_rng([seed, 1, 1])
    return run_search(
        lambda x: compute_quadratic_loss(x) + noise_std * rng.normal(),
        make_cube_space(5),
        trial_count,
        method,
        seed,
    )


# The noise standard deviation, and the function from true losses to expected test losses.
SCORE_STUDIES: dict[str, tuple[float, Callable[[np.ndarray], np.ndarray]]] = {
    "healthy": (0.02, lambda losses: losses),
    "healthy, noisier": (0.06, lambda losses: losses),
    "healthy, unlucky split": (0.02, lambda losses: losses + 0.5),
    "pure noise": (5.0, lambda losses: losses),
    "gain is not real": (0.02, lambda losses: np.full(len(losses), 0.6)),
    "overtuned": (0.02, lambda losses: 0.3 + np.abs(losses - 0.3)),
}


def simulate_score_study(kind: str, trial_count: int, method: str, seed: int) -> Findings:
    """Simulate a study of a kind in `SCORE_STUDIES`, with one test score per trial."""
    rng, (noise_std, compute_test_losses), true_losses = (
        np.random.default_rng([seed, 1, 1]),
        SCORE_STUDIES[kind],
        [],
    )

    def objective(x: np.ndarray) -> float:
        true_losses.append(compute_quadratic_loss(x))
        return true_losses[-1] + noise_std * rng.normal()

    findings = run_search(objective, make_cube_space(5), trial_count, method, seed)
    return replace(
        findings,
        test_values=compute_test_losses(np.array(true_losses)) + noise_std * rng.normal(size=trial_count),
    )


ROW_STUDIES = ("healthy", "equal", "random labels", "overtuned")


def simulate_row_study(
    kind: str, row_count: int, trial_count: int, seed: int, metric: str = "accuracy"
) -> Findings:
    """Simulate classifiers with stored predictions, whose errors are partly shared and partly independent.

    `kind` is one of `ROW_STUDIES`. In "equal", all are as good as the baseline. In "overtuned", later ones
    fit the validation labels better and the true probabilities worse.
    """
    rng, sizes = (
        np.random.default_rng([seed, 1, 1]),
        {"validation": row_count - row_count // 5, "test": row_count // 5},
    )
    logits = {split: rng.normal(0, 3, size) for split, size in sizes.items()}
    labels = {
        split: (rng.random(size) < (0.5 if kind == "random labels" else expit(logits[split]))).astype(int)
        for split, size in sizes.items()
    }
    scorers = {
        split: RowScorer(metric, labels[split], np.ones(size), np.arange(size))
        for split, size in sizes.items()
    }
    optimizer, arrays = Optimizer(make_cube_space(2), "random", METRICS[metric].direction, seed=seed), []
    for number in range(trial_count):
        trial, progress = optimizer.ask(), number / trial_count
        healthy_std = 4 * trial.params["x0"] if number else 4
        noise_std = {"healthy": healthy_std, "equal": 1, "overtuned": 5 * progress}.get(kind, 3)
        noisy_logits = {
            split: logits[split] + noise_std * rng.normal(size=size) for split, size in sizes.items()
        }
        if kind == "overtuned":
            noisy_logits["validation"] += 8 * progress * (2 * labels["validation"] - 1)
        arrays.append({split: expit(noisy_logits[split] / (1 + noise_std**2 / 9)) for split in SPLIT_NAMES})
        optimizer.tell(trial, scorers["validation"].score(arrays[-1]["validation"]))
    test_values = np.array([scorers["test"].score(predictions["test"]) for predictions in arrays])
    return Findings(
        optimizer.history, test_values, np.full(trial_count, np.nan), 0, scorers, arrays.__getitem__, seed
    )


def run_table_study(
    has_random_labels: bool, row_count: int, trial_count: int, seed: int, metric: str, workflow: str
) -> Findings:
    """Tune `workflow` with the default method, on a sample of scikit-learn's breast cancer table."""
    from sklearn.datasets import load_breast_cancer

    from optimizer.workflows.evaluator import evaluator
    from optimizer.workflows.planning.planner import plan_study
    from optimizer.workflows.scoring.scorer import build_stored_scorers
    from optimizer.workflows.task import Setup

    rng = np.random.default_rng(seed)
    frame = load_breast_cancer(as_frame=True).frame.sample(row_count, random_state=seed, ignore_index=True)
    frame = frame.iloc[:, -11:]
    if has_random_labels:
        frame = frame.assign(target=rng.integers(2, size=row_count))
    columns = [Column(name, "number", 0, frame[name].nunique()) for name in frame]
    plan = plan_study(
        frame, columns, Setup("target", metric=metric, workflow=workflow, seed=seed, trials=trial_count)
    )
    space = Space(plan.space, plan.constraints)
    optimizer = Optimizer(space, seed=seed, direction=plan.task.direction, first=plan.search["first"])
    trial_evaluator, results = evaluator(frame, plan.task, plan.split), []
    for _ in range(trial_count):
        trial = optimizer.ask()
        results.append(trial_evaluator.evaluate(Run(trial.params)))
        optimizer.tell(trial, results[-1].value)
    test_values, train_values = np.array(
        [(result.test_value, result.train_value) for result in results], dtype=float
    ).T
    scorers = build_stored_scorers(frame, plan.task, plan.split)
    return Findings(
        optimizer.history, test_values, train_values, 0, scorers, lambda number: results[number].arrays, seed
    )


def _print_counts(label: str, outcomes: Iterable[str]) -> None:
    counts = Counter(outcomes)
    click.echo(
        f"{label:48} " + "  ".join(f"{name} {counts[name]}/{counts.total()}" for name in sorted(counts))
    )


def _print_verdicts(label: str, studies: Iterable[Findings]) -> None:
    _print_counts(label, (overfitting(findings)["verdict"] for findings in studies))


@click.group()
def main() -> None:
    """Measure how often the diagnostics are right."""
    threadpool_limits(1)


@main.command("signal")
@click.option("--studies", "study_count", default=100)
def count_signals(study_count: int) -> None:
    """Count how often importance finds a signal, in pure noise and with a real effect."""
    for label, simulate, trial_counts in (
        ("noise", simulate_noise_study, (15, 60)),
        ("effect", simulate_effect_study, (15, 30)),
    ):
        for method in ("random", "auto"):
            for trial_count in trial_counts:
                reports = (importance(simulate(trial_count, method, seed)) for seed in range(study_count))
                outcomes = ("signal" if report["signal"] else "none" for report in reports)
                _print_counts(f"{label}, {method}, {trial_count} trials", outcomes)


def _compute_ishigami(x: np.ndarray) -> float:
    a, b, c = np.pi * (2 * x[:3] - 1)
    return float(np.sin(a) * (1 + 0.1 * c**4) + 7 * np.sin(b) ** 2)


def _compute_optuna_shares(findings: Findings) -> dict[str, float]:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study()
    ranges = dict.fromkeys(findings.history.space.names, optuna.distributions.FloatDistribution(0, 1))
    for trial in findings.history.trials:
        study.add_trial(optuna.create_trial(params=trial.params, distributions=ranges, value=trial.value))
    return optuna.importance.FanovaImportanceEvaluator(seed=0).evaluate(study)


@main.command("shares")
@click.option("--studies", "study_count", default=5)
def measure_share_errors(study_count: int) -> None:
    """Measure the total variation distance from the true shares, and the coverage of the intervals."""
    problems: dict[str, tuple[Objective, list[float]]] = {
        "linear": (lambda x: 4 * x[0] + 2 * x[1] + x[2], [16 / 21, 4 / 21, 1 / 21, 0, 0, 0]),
        "bowl": (compute_quadratic_loss, [0, 0.968, 0.032, 0, 0, 0]),
        "ishigami": (_compute_ishigami, [0.436, 0.442, 0.122, 0, 0, 0]),
    }
    for name, (objective, true_shares) in problems.items():
        for method in ("random", "auto"):
            results = []
            for seed in range(study_count):
                findings = run_search(objective, make_cube_space(len(true_shares)), 60, method, seed)
                parameters = sorted(importance(findings)["parameters"], key=lambda row: row["name"])
                shares = [row["importance"] for row in parameters]
                optuna_shares = [share for _, share in sorted(_compute_optuna_shares(findings).items())]
                errors = np.abs(np.array([shares, optuna_shares]) - true_shares).sum(axis=1) / 2
                is_covered = [
                    row["low"] - 0.01 <= true_share <= row["high"] + 0.01
                    for row, true_share in zip(parameters, true_shares, strict=True)
                ]
                results.append([*errors, np.mean(is_covered[:3])])
            error, optuna_error, coverage = np.mean(results, axis=0)
            label = f"{name}, {method}"
            click.echo(f"{label:18} error {error:.3f}  Optuna {optuna_error:.3f}  coverage {coverage:.0%}")


@main.command("overfitting")
@click.option("--studies", "study_count", default=100)
def count_simulated_verdicts(study_count: int) -> None:
    """Count the overfitting verdicts on simulated scores and predictions."""
    for kind in SCORE_STUDIES:
        for method, seed_count in (("random", study_count), ("auto", study_count // 2)):
            studies = (simulate_score_study(kind, 40, method, seed) for seed in range(seed_count))
            _print_verdicts(f"scores: {kind}, {method}", studies)
    metrics = ("accuracy", "log_loss", "roc_auc")
    for kind in ROW_STUDIES:
        for row_count in (150, 1_000):
            studies = (
                simulate_row_study(kind, row_count, 40, seed, metrics[seed % 3])
                for seed in range(study_count)
            )
            _print_verdicts(f"rows: {kind}, {row_count} rows", studies)


@main.command("tables")
@click.option("--studies", "study_count", default=5)
@click.option("--workflow", default="svm")
def count_table_verdicts(study_count: int, workflow: str) -> None:
    """Count the overfitting verdicts on real training, with true and random labels."""
    for metric in ("accuracy", "log_loss"):
        for is_random in (False, True):
            studies = (
                run_table_study(is_random, 120, 25, seed, metric, workflow) for seed in range(study_count)
            )
            _print_verdicts(f"{metric}, {'random' if is_random else 'true'} labels", studies)


@main.command("cost")
def measure_cost() -> None:
    """Measure the CPU time and JSON size of each analysis."""
    analyses = {
        "importance": importance,
        "overfitting": overfitting,
        "outlook": outlook,
        "slice": partial(slice_of, name="x1"),
        "contour": partial(contour, x="x1", y="x2"),
    }
    studies = {"100 trials, 10,000 rows": simulate_row_study("healthy", 10_000, 100, 0, "log_loss")}
    for trial_count in (100, 100_000):
        rng = np.random.default_rng(0)

        def objective(x: np.ndarray, rng: np.random.Generator = rng) -> float:
            return compute_quadratic_loss(x) + 0.1 * rng.normal()

        findings = run_search(objective, make_cube_space(10), trial_count, "random", 0)
        test_values = findings.history.costs[:, 0] + 0.1 * rng.normal(size=trial_count)
        studies[f"{trial_count:,} trials, 10 parameters"] = replace(findings, test_values=test_values)
    for label, findings in studies.items():
        for name, analysis in analyses.items():
            if not findings.scorers or name in ("overfitting", "outlook"):
                started_at = time.process_time()
                byte_count = len(json.dumps(analysis(replace(findings))))
                seconds = time.process_time() - started_at
                click.echo(f"{label:32} {name:12} {seconds:6.3f} s {byte_count / 1000:6.1f} kB")


if __name__ == "__main__":
    main()
