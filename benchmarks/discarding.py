"""Early discarding compared with Optuna's pruners. Every tuner may train for the same number of steps.

    python -m benchmarks.discarding auto none optuna-none optuna-median optuna-halving optuna-hyperband

The entrants are the product's discarding rules, and Optuna's pruners with its default sampler. Only a
trial that reaches its last step can be the best. Regret is 0 at the best loss that any entrant
found, and 1 at the loss that random search reaches without discarding.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import click
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.curves import CURVE_PROBLEMS, CurveProblem
from benchmarks.output import print_row
from benchmarks.problems import Params, Spec
from benchmarks.race import MAX_REGRET
from benchmarks.tuners import OptunaTuner
from optimizer import Optimizer, Space
from optimizer.catalog.rules import DISCARDING_RULES

BUDGET_TRIALS = 30  # each entrant's budget of steps, in complete trials
PRUNERS = {"none": "Nop", "median": "Median", "halving": "SuccessiveHalving", "hyperband": "Hyperband"}
ENTRANTS = [*DISCARDING_RULES, *(f"optuna-{name}" for name in PRUNERS)]
_print_row = partial(print_row, width=17)


class HpoWebPruningTuner:
    """The product's optimizer with `ask`, `report` and `tell`. `settings` are passed to `Optimizer`."""

    def __init__(self, space: Spec, steps: int, seed: int, **settings: Any) -> None:
        self._search = Optimizer(Space.from_dict(space), max_steps=steps, seed=seed, **settings)
        self.report, self.tell = self._search.report, self._search.tell

    def ask(self) -> tuple[Any, Params]:
        trial = self._search.ask()
        return trial, trial.params


class OptunaPruningTuner(OptunaTuner):
    """Optuna's TPE sampler with one of its pruners, behind the same interface."""

    def __init__(self, space: Spec, steps: int, seed: int, pruner: str) -> None:
        import optuna

        super().__init__("TPESampler", space, seed)
        options = {"max_resource": steps} if pruner == "Hyperband" else {}
        pruner_class: Callable[..., Any] = getattr(optuna.pruners, f"{pruner}Pruner")
        self._study = optuna.create_study(
            study_name=str(seed), sampler=self._study.sampler, pruner=pruner_class(**options)
        )
        self._pruned_state, self.enqueue = optuna.trial.TrialState.PRUNED, self._study.enqueue_trial

    def report(self, trial: Any, step: int, loss: float) -> bool:
        """Report an intermediate value, and return whether the trial was pruned."""
        trial.report(loss, step)
        if is_pruned := trial.should_prune():
            self._study.tell(trial, state=self._pruned_state)
        return is_pruned


def _create_tuner(rule: str, problem: CurveProblem, seed: int) -> HpoWebPruningTuner | OptunaPruningTuner:
    if rule.startswith("optuna-"):
        return OptunaPruningTuner(problem.space, problem.steps, seed, PRUNERS[rule.removeprefix("optuna-")])
    settings = {"method": "random", "discarding": "none"} if rule == "random" else {"discarding": rule}
    return HpoWebPruningTuner(problem.space, problem.steps, seed, **settings)


def run_search(rule: str, problem: CurveProblem, seed: int) -> np.ndarray:
    """Run one search, and return the best final loss so far after every tenth of a trial's steps."""
    tuner, rng = _create_tuner(rule, problem, seed), np.random.default_rng(seed)
    step_budget = BUDGET_TRIALS * problem.steps
    final_losses: list[float] = []
    while len(final_losses) < step_budget:
        trial, params = tuner.ask()
        for step, loss in enumerate(problem.train(params, rng), 1):
            final_losses.append(loss if step == problem.steps else np.inf)
            if step == problem.steps:
                tuner.tell(trial, loss)
            if step == problem.steps or tuner.report(trial, step, loss):
                break
    return np.fmin.accumulate(final_losses)[np.arange(10, 10 * BUDGET_TRIALS + 1) * problem.steps // 10 - 1]


def compute_regrets(entrants: list[str], problem: CurveProblem, repeat_count: int) -> np.ndarray:
    """Return each entrant's mean regret curve on `problem`, over `repeat_count` seeds."""
    losses = np.array(
        [[run_search(name, problem, seed) for seed in range(repeat_count)] for name in [*entrants, "random"]]
    )
    excess_losses = losses - losses.min()
    return (excess_losses[:-1] / excess_losses[-1, :, -1].mean()).clip(0, MAX_REGRET).mean(axis=1)


@click.command(help=__doc__)
@click.argument("entrants", nargs=-1, required=True, type=click.Choice(ENTRANTS))
@click.option("--problem", "problems", type=click.Choice(CURVE_PROBLEMS), multiple=True)
@click.option("--repeats", "repeat_count", type=click.IntRange(2), default=4)
def main(entrants: tuple[str, ...], problems: tuple[str, ...], repeat_count: int) -> None:
    budgets, curves = np.arange(10, 10 * BUDGET_TRIALS + 1) / 10, []
    _print_row("regret at a third of the steps, and at all", list(entrants))
    for name in problems or CURVE_PROBLEMS:
        with threadpool_limits(1):
            curves.append(compute_regrets(list(entrants), CURVE_PROBLEMS[name], repeat_count))
        _print_row(
            name, [f"{curve[budgets <= BUDGET_TRIALS / 3][-1]:.3f} {curve[-1]:.3f}" for curve in curves[-1]]
        )
    means = np.mean(curves, axis=0)
    for reference, reference_curve in zip(entrants, means, strict=True):
        speedups = [
            BUDGET_TRIALS / budgets[curve <= reference_curve[-1]].min(initial=np.inf) for curve in means
        ]
        _print_row(
            f"times fewer steps than {reference}",
            [f"{speedup:.1f}" if speedup else "never" for speedup in speedups],
        )


if __name__ == "__main__":
    main()
