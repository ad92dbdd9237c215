"""Compare the search methods with other tuners, side by side in one run.

    python -m benchmarks.race regret auto optuna-tpe
    python -m benchmarks.race regret auto auto:8 --trials 150    # auto:8 keeps 8 trials running
    python -m benchmarks.race cpu auto optuna-tpe

Peers are optuna-tpe, optuna-gp and deephyper, where installed. Regret is 0 at the best loss known,
and 1 at the loss that random search reaches in 100 trials.
"""

import time
import zlib

import click
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.output import print_row
from benchmarks.problems import HELD_OUT, PROBLEMS, TUNING, Params, Problem
from benchmarks.tuners import Tuner, get_installed_tuners
from optimizer import Space

REFERENCE_TRIALS = 100
MAX_REGRET = 10.0  # so that one very poor run cannot dominate a mean
MIN_REGRET_UNIT = 0.01  # so that a difference of a few validation rows cannot dominate it
PROBLEM_SETS = {"all": PROBLEMS, "tuning": TUNING, "held-aside": HELD_OUT}


def _create_tuner(name: str, problem: Problem, seed: int) -> Tuner:
    tuners = get_installed_tuners()
    if name not in tuners:
        raise click.UsageError(f"{name} is unknown or not installed. Choose from {', '.join(tuners)}.")
    return tuners[name](problem.space, seed)


def run_search(entrant: str, problem: Problem, trial_count: int, seed: int) -> np.ndarray:
    """Run one search, and return the true loss of the incumbent after each trial.

    `entrant` is a tuner's name, optionally with `:N` for N concurrent trials, which end in random order.
    """
    name, _, slot_count = entrant.partition(":")
    tuner, rng = _create_tuner(name, problem, seed), np.random.default_rng(seed)
    running: list[tuple[object, Params]] = []
    best_score, best_loss, losses = np.inf, np.inf, []
    for finished_count in range(trial_count):
        while len(running) < min(int(slot_count or 1), trial_count - finished_count):
            running.append(tuner.ask())
        handle, params = running.pop(rng.integers(len(running)))
        loss = problem.loss(params)
        score = loss + problem.noise * rng.standard_normal()
        tuner.tell(handle, score)
        if score < best_score:
            best_score, best_loss = score, loss
        losses.append(best_loss)
    return np.array(losses)


def compute_regrets(
    entrants: list[str], name: str, trial_count: int, repeat_count: int
) -> dict[str, np.ndarray]:
    """Return each entrant's mean regret after each trial, on the problem `name`."""
    problem = PROBLEMS[name]
    seeds = [zlib.crc32(f"{name}/{repeat}".encode()) >> 1 for repeat in range(repeat_count)]
    losses = {
        entrant: np.array([run_search(entrant, problem, trial_count, seed) for seed in seeds])
        for entrant in entrants
    }
    best = min(runs.min() for runs in losses.values()) if problem.best is None else problem.best
    regret_unit = max(losses["random"][:, REFERENCE_TRIALS - 1].mean() - best, MIN_REGRET_UNIT)
    return {
        entrant: ((runs - best) / regret_unit).clip(0, MAX_REGRET).mean(axis=0)
        for entrant, runs in losses.items()
    }


@click.group(help=__doc__)
@click.pass_context
def main(context: click.Context) -> None:
    context.with_resource(threadpool_limits(1))


@main.command("regret")
@click.argument("entrants", nargs=-1, required=True)
@click.option("--problems", type=click.Choice([*PROBLEM_SETS, *PROBLEMS]), default="all")
@click.option("--trials", "trial_count", type=click.IntRange(REFERENCE_TRIALS), default=REFERENCE_TRIALS)
@click.option("--repeats", "repeat_count", type=click.IntRange(1), default=4)
def compare_regret(entrants: tuple[str, ...], problems: str, trial_count: int, repeat_count: int) -> None:
    """Print the regret by problem and by trial, and the trial at which each entrant matches the others."""
    names = list(dict.fromkeys([*entrants, "random"]))
    print_row(f"regret after {REFERENCE_TRIALS} trials", names)
    curves = []
    for problem in PROBLEM_SETS.get(problems, [problems]):
        curves.append(compute_regrets(names, problem, trial_count, repeat_count))
        print_row(problem, [f"{curves[-1][name][REFERENCE_TRIALS - 1]:.3f}" for name in names])
    means = {name: np.mean([curve[name] for curve in curves], axis=0) for name in names}
    for count in sorted({25, 50, REFERENCE_TRIALS, trial_count}):
        print_row(f"mean after {count} trials", [f"{means[name][count - 1]:.3f}" for name in names])
    for reference in names:
        match_indices = [
            np.flatnonzero(means[name] <= means[reference][REFERENCE_TRIALS - 1]) for name in names
        ]
        print_row(
            f"trials to match {reference}",
            [str(indices[0] + 1) if indices.size else "never" for indices in match_indices],
        )


def _measure_suggestion_seconds(name: str, problem: Problem, history_size: int) -> float:
    """Return the mean CPU seconds of an ask, including refits, after about `history_size` trials."""
    space, rng, tuner = (
        Space.from_dict(problem.space),
        np.random.default_rng(0),
        _create_tuner(name, problem, 0),
    )
    for point in space.sample(rng, history_size - 20):
        params = space.decode(point)
        tuner.add(params, problem.loss(params))
    durations = []
    for _ in range(50):
        started_at = time.process_time()
        handle, params = tuner.ask()
        durations.append(time.process_time() - started_at)
        tuner.tell(handle, problem.loss(params))
    return float(np.mean(durations[10:]))  # the first asks import and warm up


@main.command("cpu")
@click.argument("entrants", nargs=-1, required=True)
@click.option("--history", "sizes", type=click.IntRange(30), multiple=True, default=(100, 1_000, 10_000))
def compare_cpu_time(entrants: tuple[str, ...], sizes: tuple[int, ...]) -> None:
    """Print the CPU milliseconds per suggestion."""
    print_row("problem, trials of history", list(entrants))
    for name in ("noisy-bowl", "families-4", "sparse-30"):
        for size in sizes:
            times = [_measure_suggestion_seconds(entrant, PROBLEMS[name], size) for entrant in entrants]
            print_row(f"{name}, {size:,}", [f"{1000 * seconds:.2f}" for seconds in times])


if __name__ == "__main__":
    main()
