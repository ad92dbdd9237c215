"""The product's search against Optuna's default sampler with Hyperband, on the same space and trainer."""

from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.discarding import HpoWebPruningTuner, OptunaPruningTuner
from benchmarks.neural.problems import TABLES, Measurements, Problem, load_public_problem
from optimizer.evaluation import Run


def create_hpo_web_tuner(problem: Problem) -> HpoWebPruningTuner:
    """Create the product's tuner, with the search settings of the problem's plan."""
    settings = dict(problem.plan.search)
    return HpoWebPruningTuner(problem.plan.space, settings.pop("max_steps"), problem.task.seed, **settings)


def create_optuna_tuner(problem: Problem) -> OptunaPruningTuner:
    """Create Optuna's tuner. Like the product's, it starts from the baseline network."""
    tuner = OptunaPruningTuner(problem.plan.space, problem.task.epochs, problem.task.seed, "Hyperband")
    tuner.enqueue(problem.plan.baseline)
    return tuner


def _run_trial(tuner: HpoWebPruningTuner | OptunaPruningTuner, problem: Problem) -> list[float]:
    """Run one trial, and return a loss per epoch: infinite except at the end of a complete trial."""
    (trial, params), decisions = tuner.ask(), []

    def report(epoch: int, value: float) -> bool:
        decisions.append(tuner.report(trial, epoch, value))
        return decisions[-1]

    try:
        value = problem.evaluator.evaluate(Run(params, report)).value
    except FloatingPointError:
        value = np.nan
    if any(decisions):
        return [np.inf] * len(decisions)
    tuner.tell(trial, value)
    return [np.inf] * (len(decisions) - 1) + [value]


def run_tuner(
    tuner: HpoWebPruningTuner | OptunaPruningTuner, problem: Problem, epoch_count: int
) -> np.ndarray:
    """Run trials for `epoch_count` epochs in total, and return the best final loss after each epoch."""
    losses: list[float] = []
    while len(losses) < epoch_count:
        losses += _run_trial(tuner, problem)
    return np.fmin.accumulate(losses[:epoch_count])


def compare_curves(curve: np.ndarray, optuna_curve: np.ndarray) -> dict[str, Any]:
    """Compare the epochs that each tuner needs to reach the lowest loss that both reach."""
    loss = max(curve[-1], optuna_curve[-1])
    epochs_needed, optuna_epochs = (int(np.argmax(losses <= loss)) + 1 for losses in (curve, optuna_curve))
    return {
        "ours_at_half": curve[len(optuna_curve) // 2 - 1],
        "ours_at_end": curve[-1],
        "optuna_at_end": optuna_curve[-1],
        "our_epochs": epochs_needed,
        "optuna_epochs": optuna_epochs,
        "ratio": optuna_epochs / epochs_needed,
    }


def compare_with_optuna(data_directory: Path, seeds: list[int], training_count: int) -> Measurements:
    """Compare the best validation RMSE so far, averaged over the seeds. Each seed has its own split."""
    for name in TABLES:
        problems = [load_public_problem(data_directory, name, seed=seed) for seed in seeds]
        epoch_count = training_count * problems[0].task.epochs
        curves = np.array(
            [
                [run_tuner(create_tuner(problem), problem, epoch_count) for problem in problems]
                for create_tuner in (create_hpo_web_tuner, create_optuna_tuner)
            ]
        )
        ratios = [round(compare_curves(*pair)["ratio"], 1) for pair in zip(*curves, strict=True)]
        comparison = compare_curves(*curves.mean(axis=1))
        yield {"table": name, "epochs": epoch_count, **comparison, "ratio_by_seed": ratios}
