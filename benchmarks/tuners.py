"""Each tuner at its defaults, behind one ask-and-tell interface. A peer is imported only when it is used."""

import math
import tempfile
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any, Protocol

import click

from benchmarks.problems import Params, Spec
from optimizer import Optimizer, Space
from optimizer.catalog.methods import METHODS


class Tuner(Protocol):
    """The interface through which the benchmarks run a tuner."""

    def ask(self) -> tuple[Any, Params]:
        """Return a handle for `tell`, and the configuration to evaluate."""

    def tell(self, handle: Any, loss: float) -> None:
        """Report the loss of a trial from `ask`. NaN is a failure."""

    def add(self, params: Params, loss: float) -> None:
        """Add a result that the tuner did not suggest."""


def _is_active(spec: dict[str, Any], params: Params) -> bool:
    return all(
        parent in params
        and (
            params[parent] in condition if isinstance(condition, list) else params[parent] >= condition["min"]
        )
        for parent, condition in spec.get("when", {}).items()
    )


class HpoWebTuner:
    """One of the product's search methods."""

    def __init__(self, method: str, space: Spec, seed: int) -> None:
        self._search = Optimizer(Space.from_dict(space), method, seed=seed)

    def ask(self) -> tuple[Any, Params]:
        trial = self._search.ask()
        return trial, trial.params

    def tell(self, handle: Any, loss: float) -> None:
        self._search.tell(handle, loss)

    def add(self, params: Params, loss: float) -> None:
        self._search.add(params, loss)


class OptunaTuner:
    """Optuna with the sampler class of the given name."""

    def __init__(self, sampler: str, space: Spec, seed: int) -> None:
        import optuna
        from optuna import distributions

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._space = space
        self._study = optuna.create_study(sampler=getattr(optuna.samplers, sampler)(seed=seed))
        self._create_trial, self._failed_state = optuna.trial.create_trial, optuna.trial.TrialState.FAIL
        range_classes = {"int": distributions.IntDistribution, "float": distributions.FloatDistribution}
        self._distributions = {
            name: range_classes[spec["type"]](spec["low"], spec["high"], log=spec["log"])
            if spec["type"] in range_classes
            else distributions.CategoricalDistribution(spec["choices"])
            for name, spec in space.items()
        }

    def ask(self) -> tuple[Any, Params]:
        trial = self._study.ask()
        for name, spec in self._space.items():
            if not _is_active(spec, trial.params if spec.get("when") else {}):
                continue
            if spec["type"] == "categorical":
                trial.suggest_categorical(name, spec["choices"])
            else:
                getattr(trial, f"suggest_{spec['type']}")(name, spec["low"], spec["high"], log=spec["log"])
        return trial, trial.params

    def tell(self, handle: Any, loss: float) -> None:
        if math.isnan(loss):
            self._study.tell(handle, state=self._failed_state)
        else:
            self._study.tell(handle, loss)

    def add(self, params: Params, loss: float) -> None:
        distributions = {name: self._distributions[name] for name in params}
        self._study.add_trial(self._create_trial(params=params, distributions=distributions, value=loss))


class DeepHyperTuner:
    """DeepHyper's centralized Bayesian optimization."""

    def __init__(self, space: Spec, seed: int) -> None:
        import ConfigSpace as cs
        from deephyper.hpo import CBO, HpProblem

        config_space = cs.ConfigurationSpace(seed=seed)
        for name, spec in space.items():
            if spec["type"] == "categorical":
                config_space.add(cs.Categorical(name, spec["choices"]))
            else:
                range_class = cs.Integer if spec["type"] == "int" else cs.Float
                config_space.add(range_class(name, (spec["low"], spec["high"]), log=spec["log"]))
            for parent, values in spec.get("when", {}).items():
                config_space.add(cs.InCondition(config_space[name], config_space[parent], values))
        self._space, self._log_directory = space, tempfile.TemporaryDirectory()
        self._search = CBO(HpProblem(config_space), random_state=seed, log_dir=self._log_directory.name)

    def ask(self) -> tuple[Any, Params]:
        values = self._search.ask(1)[0]
        return values, {name: values[name] for name, spec in self._space.items() if _is_active(spec, values)}

    def tell(self, handle: Any, loss: float) -> None:
        self._search.tell([(handle, "F" if math.isnan(loss) else -loss)])

    def add(self, params: Params, loss: float) -> None:
        raise click.UsageError("DeepHyper refits at every result, which is too slow to fill a history.")


def get_installed_tuners() -> dict[str, Callable[[Spec, int], Tuner]]:
    """Return a factory, which takes a space and a seed, for each installed tuner by name."""
    tuners: dict[str, Callable[[Spec, int], Tuner]] = {
        name: partial(HpoWebTuner, name) for name, entry in METHODS.items() if not entry.missing_extra_message
    }
    if find_spec("optuna"):
        tuners["optuna-tpe"] = partial(OptunaTuner, "TPESampler")
        if find_spec("torch"):
            tuners["optuna-gp"] = partial(OptunaTuner, "GPSampler")
    if find_spec("deephyper"):
        tuners["deephyper"] = DeepHyperTuner
    return tuners
