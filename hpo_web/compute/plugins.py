"""Workflow plug-ins that the server's administrator registers. Requests can only select one by name."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from typing import Any

from hpo_web.core import environment
from optimizer import InputError, Optimizer, Space
from optimizer.catalog.learning import WORKFLOWS
from optimizer.evaluation import Evaluation, Run

ENTRY_POINT_GROUP = "hpo_web.workflows"


@dataclass(frozen=True)
class Plugin:
    """A Python workflow that the server's workers can tune.

    Register the module that defines it in `HPO_WEB_WORKFLOWS`, or as an entry point in the group
    `hpo_web.workflows`.

    Attributes:
        name: The name that users select. It must differ from those of the built-in workflows and other
            plug-ins.
        space: The default search space, in the form that `Space.from_dict` takes. If it has defaults, they
            are the baseline.
        objective: The function that evaluates a trial. It is called once per trial in a worker subprocess,
            receives a `Run`, and returns a number or an `Evaluation`.
        direction: `"minimize"` or `"maximize"`.
        metric: The name under which the objective's value is shown.
        summary: A short description, shown where users choose a plug-in.
        constraints: The constraints between hyperparameters, in the form that `Space.from_dict` takes.
        max_steps: The number of steps in a full trial. Setting it turns on early discarding.
    """

    name: str
    space: dict[str, Any]
    objective: Callable[[Run], float | Evaluation]
    direction: str = "minimize"
    metric: str = "value"
    summary: str = ""
    constraints: list[Any] = field(default_factory=list)
    max_steps: int | None = None

    def evaluate(self, run: Run) -> Evaluation:
        """Call `objective` with `run`, and return its result as an `Evaluation`."""
        result = self.objective(run)
        return result if isinstance(result, Evaluation) else Evaluation(result)


@cache
def list_targets() -> list[str]:
    """Return the import paths of plug-ins, from `HPO_WEB_WORKFLOWS` and from entry points."""
    configured_targets = environment.get_list_variable("HPO_WEB_WORKFLOWS")
    return [
        *configured_targets,
        *(entry_point.value for entry_point in entry_points(group=ENTRY_POINT_GROUP)),
    ]


def _load_target(target: str, plugins: dict[str, Plugin]) -> dict[str, Plugin]:
    """Import `target`, a `Plugin` or a module that defines some, and validate each against `plugins`."""
    resolved, new_plugins = pkgutil.resolve_name(target), dict[str, Plugin]()
    for member in (resolved, *vars(resolved).values()):
        if isinstance(member, Plugin):
            if member.name in WORKFLOWS or (plugins | new_plugins).get(member.name, member) is not member:
                raise ValueError(f"the name {member.name!r} is already in use")
            space = Space.from_dict(member.space, member.constraints)
            Optimizer(space, "random", member.direction, max_steps=member.max_steps)
            new_plugins[member.name] = member
    if not new_plugins:
        raise ValueError("it defines no Plugin")
    return new_plugins


@cache
def load_plugins() -> tuple[dict[str, Plugin], list[str]]:
    """Return the plug-ins by name, and an error message for each target that failed to load."""
    plugins: dict[str, Plugin] = {}
    errors = []
    for target in list_targets():
        try:
            plugins |= _load_target(target, plugins)
        except (Exception, SystemExit) as error:
            errors.append(f"{target} could not be loaded: {type(error).__name__}: {error}")
    return plugins, errors


def get_plugin(name: str) -> Plugin:
    """Return the plug-in registered as `name`, or raise `InputError` if there is none."""
    plugins, errors = load_plugins()
    if name not in plugins:
        raise InputError("workflow", " ".join([f"No workflow named {name!r} is registered here.", *errors]))
    return plugins[name]
