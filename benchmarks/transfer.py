"""The benefit of past studies: a warm-started search against a cold one, on families of related problems.

    python -m benchmarks.transfer regret auto scot preference-gp misled elsewhere
    python -m benchmarks.transfer cpu auto scot preference-gp

Each search has ten past studies of 50 trials on other members of the family, half of them random searches.
"misled" is auto with the past scores reversed, and "elsewhere" is auto with the past points shifted by half
of each range. Regret is 0 at the best loss that any entrant found, and 1 at the loss that 30 random trials
reach. Develop a method on `--families tuning`, and only then check it on `--families held-aside`.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import click
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.output import print_row
from benchmarks.race import MAX_REGRET
from optimizer import Optimizer, PastStudy, Space
from optimizer.catalog.transfer import TRANSFER_STRATEGIES

SOURCE_COUNT, SOURCE_TRIAL_COUNT, TRIAL_COUNT = 10, 50, 30
REPORTED_TRIAL_COUNTS = (1, 5, 10, 20, 30)
LossFunction = Callable[[np.ndarray], float]


def _compute_quadratic(x: np.ndarray) -> float:
    return np.geomspace(4, 0.4, len(x)) @ x**2


def _compute_valley(x: np.ndarray) -> float:
    return np.sum(10 * (x[1:] - 2 * x[:-1] ** 2) ** 2 + x[:-1] ** 2)


def _compute_wells(x: np.ndarray) -> float:
    """Return a loss with a narrow minimum at zero, and two wider and shallower local minima."""
    centers = np.array(
        [np.zeros(len(x)), 0.35 * np.cos(np.arange(len(x))), 0.35 * np.sin(2 * np.arange(len(x)))]
    )
    return -np.array([1, 0.5, 0.4]) @ np.exp(-np.array([10, 5, 5]) * ((x - centers) ** 2).sum(axis=1))


def _compute_cliff(x: np.ndarray) -> float:
    """Return a loss that depends on four parameters, and grows exponentially in the first."""
    return np.abs(x[:4]) ** 1.5 @ [1, 1, 0.5, 0.3] + np.exp(25 * (x[0] - 0.2))


def _compute_ridge(x: np.ndarray) -> float:
    """Return a loss with strongly correlated parameters, which flattens far from the optimum."""
    return np.log1p(20 * np.sum(np.cumsum(x) ** 2))


def _compute_ripples(x: np.ndarray) -> float:
    return np.sum(4 * x**2 - 0.1 * np.cos(18 * x))


def _compute_cone(x: np.ndarray) -> float:
    return np.linalg.norm(np.linspace(1, 2, len(x)) * x).item()


def _compute_asymmetric(x: np.ndarray) -> float:
    """Return a loss that is steep on one side of each optimum, as with a learning rate."""
    return np.linspace(1, 0.1, len(x)) @ (np.exp(5 * x) - 5 * x)


def _compute_crescent(x: np.ndarray) -> float:
    return 30 * (np.linalg.norm(x - 0.2) - 0.2 * len(x) ** 0.5) ** 2 + x @ x


TUNING = {
    "bowl-6": (_compute_quadratic, 6),
    "valley-4": (_compute_valley, 4),
    "wells-5": (_compute_wells, 5),
    "cliff-8": (_compute_cliff, 8),
}
HELD_OUT = {
    "ridge-5": (_compute_ridge, 5),
    "ripples-3": (_compute_ripples, 3),
    "cone-7": (_compute_cone, 7),
    "lopsided-10": (_compute_asymmetric, 10),
    "crescent-2": (_compute_crescent, 2),
}
FAMILIES = TUNING | HELD_OUT
FAMILY_SETS = {"tuning": TUNING, "held-aside": HELD_OUT, "all": FAMILIES}
MISLEADING_ENTRANTS = ("misled", "elsewhere")


def _make_space(family: str) -> Space:
    return Space({f"x{axis}": {"type": "float", "low": 0, "high": 1} for axis in range(FAMILIES[family][1])})


def _make_member(family: str, number: int) -> tuple[LossFunction, dict[str, float]]:
    """Return the loss function and the dataset features of one member of a family.

    Members differ in their optimum, the scale of each axis, and the offset and scale of the loss.
    """
    function, dimension_count = FAMILIES[family]
    rng = np.random.default_rng([dimension_count, number])
    shift = rng.normal(0, 0.07, dimension_count)
    optimum = np.random.default_rng(dimension_count).uniform(0.2, 0.8, dimension_count) + shift
    axis_scales, offset, scale = (
        rng.lognormal(0, 0.2, dimension_count),
        rng.normal(0, 10),
        rng.lognormal(0, 1),
    )
    features = {"hint": shift[0] + rng.normal(0, 0.03), "idle": rng.normal()}
    return lambda x: offset + scale * function(axis_scales * (x - optimum)), features


def _run_study(family: str, member: int, trial_count: int, **settings: Any) -> PastStudy:
    loss, features = _make_member(family, member)
    search = Optimizer(_make_space(family), budget=trial_count, seed=member, features=features, **settings)
    search.optimize(lambda trial: loss(np.array(list(trial.params.values()))))
    return search.as_past()


@cache
def _build_past_studies(family: str) -> list[PastStudy]:
    return [
        _run_study(family, m, SOURCE_TRIAL_COUNT, method=("auto", "random")[m % 2])
        for m in range(SOURCE_COUNT)
    ]


def _shift_params(params: dict[str, Any]) -> dict[str, Any]:
    return {name: (value + 0.5) % 1 for name, value in params.items()}


def run_search(entrant: str, family: str, repeat: int) -> np.ndarray:
    """Run one search, and return the best loss so far after each trial."""
    settings: dict[str, Any] = {"method": "random"} if entrant == "random" else {}
    if entrant == "misled":
        settings["past"] = [replace(study, direction="maximize") for study in _build_past_studies(family)]
    elif entrant == "elsewhere":
        settings["past"] = [
            replace(study, params=[*map(_shift_params, study.params)])
            for study in _build_past_studies(family)
        ]
    elif entrant in TRANSFER_STRATEGIES:
        settings = {"past": _build_past_studies(family), "transfer": entrant}
    return np.minimum.accumulate(
        np.array(_run_study(family, SOURCE_COUNT + repeat, TRIAL_COUNT, **settings).values)
    )


def compute_regrets(entrants: list[str], family: str, repeat_count: int) -> np.ndarray:
    """Return each entrant's mean regret after each trial, on new members of `family`."""
    losses = np.array(
        [
            [run_search(name, family, repeat) for name in [*entrants, "random"]]
            for repeat in range(repeat_count)
        ]
    )
    scales = np.array([_compute_loss_scale(family, SOURCE_COUNT + repeat) for repeat in range(repeat_count)])
    excess_losses = (losses - losses.min(axis=(1, 2), keepdims=True)) / scales[:, None, None]
    return (excess_losses[:, :-1] / excess_losses[:, -1, -1].mean()).clip(0, MAX_REGRET).mean(axis=0)


def _compute_loss_scale(family: str, member: int) -> float:
    loss, _ = _make_member(family, member)
    losses = [loss(x) for x in np.random.default_rng(0).random((200, FAMILIES[family][1]))]
    return float(np.median(losses) - min(losses))


@click.group(help=__doc__)
@click.pass_context
def main(context: click.Context) -> None:
    context.with_resource(threadpool_limits(1))


@main.command("regret")
@click.argument(
    "entrants", nargs=-1, required=True, type=click.Choice([*TRANSFER_STRATEGIES, *MISLEADING_ENTRANTS])
)
@click.option("--repeats", "repeat_count", type=click.IntRange(1), default=8)
@click.option("--families", type=click.Choice(FAMILY_SETS), default="all")
def compare_regret(entrants: tuple[str, ...], repeat_count: int, families: str) -> None:
    """Print the regret by trial, and the trial at which each entrant matches 30 cold trials."""
    names = ["cold", *entrants]
    curves = {family: compute_regrets(names, family, repeat_count) for family in FAMILY_SETS[families]}
    print_row("regret after trials", [*map(str, REPORTED_TRIAL_COUNTS), "match cold"])
    for family, means in (curves | {"mean": np.mean(list(curves.values()), axis=0)}).items():
        for name, curve in zip(names, means, strict=True):
            match_indices = np.flatnonzero(curve <= means[0, -1])
            cells = [f"{curve[count - 1]:.3f}" for count in REPORTED_TRIAL_COUNTS]
            print_row(
                f"{family}, {name}", [*cells, str(match_indices[0] + 1) if match_indices.size else "never"]
            )


@main.command("cpu")
@click.argument("entrants", nargs=-1, required=True, type=click.Choice(TRANSFER_STRATEGIES))
def measure_cpu_time(entrants: tuple[str, ...]) -> None:
    """Print the CPU seconds of suggestions with 100 past studies of 200 trials."""
    past = [_run_study("cliff-8", member, 200, method="random") for member in range(100)]
    loss, features = _make_member("cliff-8", len(past))
    print_row("seconds of CPU", ["start-up", "mean ask", "slowest ask"])
    for entrant in entrants:
        timestamps = [time.process_time()]
        search = Optimizer(_make_space("cliff-8"), past=past, features=features, transfer=entrant, seed=0)
        for _ in range(60):
            trial = search.ask()
            timestamps.append(time.process_time())
            search.tell(trial, loss(np.array(list(trial.params.values()))))
        start_up_seconds, *ask_seconds = np.diff(timestamps)
        print_row(
            entrant,
            [f"{seconds:.3f}" for seconds in (start_up_seconds, np.mean(ask_seconds), max(ask_seconds))],
        )


if __name__ == "__main__":
    main()
