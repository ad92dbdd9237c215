"""Benchmarks of suggestions, by each search method and with past studies."""

from typing import Any

from benchmarks.dashboard import SPACE, generate_results
from benchmarks.features.environment import Environment
from hpo_web.client import Study
from optimizer import Optimizer, Space
from optimizer.catalog.methods import METHODS
from optimizer.catalog.transfer import TRANSFER_STRATEGIES

HISTORY_SIZE = 100
ASK_COUNT = 10
SOURCE_COUNT = 2


def _ask_and_tell(search: Optimizer | Study, count: int = ASK_COUNT) -> None:
    for _ in range(count):
        trial = search.ask()
        search.tell(trial, sum((value - 0.3) ** 2 for value in trial.params.values()))


def _create_optimizer(results: list[dict[str, Any]], **settings: Any) -> Optimizer:
    search = Optimizer(Space.from_dict(SPACE), **settings)
    for result in results:
        search.add(result["params"], result["value"])
    return search


def measure_methods(environment: Environment) -> None:
    """Measure ask and tell with each search method, and an agent."""
    results = generate_results(environment.scale_size(HISTORY_SIZE), environment.seed)
    with environment.measure_step("add results", "library"):
        _create_optimizer(results)
    for method in METHODS:
        study = environment.client.create_study(
            method, SPACE, direction="minimize", method=method, seed=environment.seed
        )
        study.add(results)
        searches = {
            "library": _create_optimizer(results, method=method, seed=environment.seed),
            "client": study,
        }
        for interface, search in searches.items():
            _ask_and_tell(search, 1)  # imports the method
            with environment.measure_step(f"{ASK_COUNT} trials of {method}", interface):
                _ask_and_tell(search)
    study = environment.client.create_study(
        "agent", SPACE, direction="minimize", trials=environment.scale_size(ASK_COUNT)
    )
    environment.measure_command(f"agent, {ASK_COUNT} trials", "agent", study.id, "--", "echo", "value={x0}")


def measure_transfer(environment: Environment) -> None:
    """Measure the first trials of a search with each transfer strategy."""
    sources = [
        generate_results(HISTORY_SIZE, environment.seed + index)
        for index in range(environment.scale_size(SOURCE_COUNT))
    ]
    past = [_create_optimizer(results).as_past(str(index)) for index, results in enumerate(sources)]
    for results in sources:
        study = environment.client.create_study("source", SPACE, direction="minimize", past="none")
        study.add(results)
    study.ask()  # imports the default method
    _ask_and_tell(_create_optimizer(sources[0]), 1)
    for name in TRANSFER_STRATEGIES:
        settings = {"direction": "minimize", "transfer": name, "seed": environment.seed}
        with environment.measure_step(f"first {ASK_COUNT} trials, transfer by {name}", "library"):
            _ask_and_tell(_create_optimizer([], past=past, **settings))
        with environment.measure_step(f"first {ASK_COUNT} trials, transfer by {name}", "client"):
            _ask_and_tell(environment.client.create_study(name, SPACE, past="proposed", **settings))
