"""Tuning problems whose loss is known at every configuration, read from a data directory.

The directory has `yahpo/SCENARIO/{model.onnx,encoding.json}` from YAHPO Gym (Pfisterer, Schneider et al.)
and `tabulated/tab-NAME.npz`: an array `loss` with one axis per parameter and a last axis of training seeds,
from FCNet (Klein and Hutter), HPOBench (Eggensperger et al.) and NAS-Bench-201 (Dong and Yang).
"""

import json
import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from optimizer import Space

Spec = dict[str, Any]


def _make_range(kind: str, low: float, high: float, log: bool = False, **when: list[str]) -> Spec:
    return {"type": kind, "low": low, "high": high, "log": log, "when": when}


def _make_choice(*choices: str) -> Spec:
    return {"type": "categorical", "choices": list(choices)}


def _make_grid(level_count: int) -> Spec:
    return _make_range("int", 0, level_count - 1)


@dataclass(frozen=True)
class Scenario:
    """A YAHPO Gym network's space, inputs and output."""

    space: dict[str, Spec]
    instance_key: str
    instance_count: int  # the number of its instances that the benchmark uses
    numeric_inputs: tuple[str, ...]
    fidelities: dict[str, np.ndarray]  # by step; the last step gives the final loss
    accuracy_column: int
    accuracy_scale: float


_TREES = ["gbtree", "dart"]
_IMPUTE = _make_choice("impute.mean", "impute.median", "impute.hist")
_TRAINING_FRACTIONS = {"trainsize": np.linspace(0.1, 1, 10), "repl": np.full(10, 10)}
_XGBOOST_RANGES = {
    "nrounds": _make_range("int", 7, 2981, log=True),
    "eta": _make_range("float", math.exp(-7), 1, log=True, booster=_TREES),
    "gamma": _make_range("float", math.exp(-10), math.exp(2), log=True, booster=_TREES),
    "lambda": _make_range("float", math.exp(-7), math.exp(7), log=True),
    "alpha": _make_range("float", math.exp(-7), math.exp(7), log=True),
    "subsample": _make_range("float", 0.1, 1),
    "max_depth": _make_range("int", 1, 15, booster=_TREES),
    "min_child_weight": _make_range("float", math.e, math.exp(5), log=True, booster=_TREES),
    "colsample_bytree": _make_range("float", 0.01, 1, booster=_TREES),
    "colsample_bylevel": _make_range("float", 0.01, 1, booster=_TREES),
    "rate_drop": _make_range("float", 0, 1, booster=["dart"]),
    "skip_drop": _make_range("float", 0, 1, booster=["dart"]),
}
_RPART_RANGES = {
    "cp": _make_range("float", math.exp(-7), 1, log=True),
    "maxdepth": _make_range("int", 1, 30),
    "minbucket": _make_range("int", 1, 100),
    "minsplit": _make_range("int", 1, 100),
}
_LCBENCH_RANGES = {
    "batch_size": _make_range("int", 16, 512, log=True),
    "learning_rate": _make_range("float", 1e-4, 0.1, log=True),
    "momentum": _make_range("float", 0.1, 0.99),
    "weight_decay": _make_range("float", 1e-5, 0.1),
    "num_layers": _make_range("int", 1, 5),
    "max_units": _make_range("int", 64, 1024, log=True),
    "max_dropout": _make_range("float", 0, 1),
}
SCENARIOS = {
    "lcbench": Scenario(
        _LCBENCH_RANGES,
        "OpenML_task_id",
        24,
        ("epoch", *_LCBENCH_RANGES),
        {"epoch": np.arange(4, 53, 3)},
        1,
        100,
    ),
    "rbv2_xgboost": Scenario(
        {"booster": _make_choice("gblinear", *_TREES), "impute": _IMPUTE, **_XGBOOST_RANGES},
        "task_id",
        16,
        (*_XGBOOST_RANGES, *_TRAINING_FRACTIONS),
        _TRAINING_FRACTIONS,
        0,
        1,
    ),
    "rbv2_rpart": Scenario(
        {"impute": _IMPUTE, **_RPART_RANGES},
        "task_id",
        12,
        (*_RPART_RANGES, *_TRAINING_FRACTIONS),
        _TRAINING_FRACTIONS,
        0,
        1,
    ),
}
# An ordered parameter is an index into its grid. Parameters are in the order of the array's axes.
TABLE_SPACES = {
    "tab-fcnet": {
        "activation_1": _make_choice("relu", "tanh"),
        "activation_2": _make_choice("relu", "tanh"),
        "batch_size": _make_grid(4),
        "dropout_1": _make_grid(3),
        "dropout_2": _make_grid(3),
        "learning_rate": _make_grid(6),
        "schedule": _make_choice("cosine", "const"),
        "units_1": _make_grid(6),
        "units_2": _make_grid(6),
    },
    "tab-mlp": {
        "alpha": _make_grid(10),
        "batch_size": _make_grid(10),
        "depth": _make_grid(3),
        "learning_rate": _make_grid(10),
        "width": _make_grid(10),
    },
    "tab-nb201": {
        f"edge_{index}": _make_choice("avg_pool", "conv_1x1", "conv_3x3", "none", "skip")
        for index in range(6)
    },
}


@cache
def _load_network(directory: Path) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(directory / "model.onnx", options)


@cache
def _load_codes(directory: Path) -> dict[str, dict[str, int]]:
    codes = json.loads((directory / "encoding.json").read_text())
    return codes | {"impute": codes.get("num.impute.selected.cpo")}


class SurrogateProblem:
    """An instance of a YAHPO Gym scenario. Its loss is the error rate, with a learning curve and no noise."""

    def __init__(self, directory: Path, instance: str) -> None:
        self.family, self.name = directory.name, f"{directory.name}_{instance}"
        self._directory, self._instance, self._scenario = directory, instance, SCENARIOS[directory.name]
        self.space = Space(self._scenario.space)
        self.max_steps: int | None = len(next(iter(self._scenario.fidelities.values())))

    def compute_losses(self, points: np.ndarray) -> np.ndarray:
        """Return the final losses, with shape (points, training seeds)."""
        return self._predict(points, np.full(len(points), -1))[:, None]

    def run_trial(self, point: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return the loss at each step."""
        return self._predict(np.tile(point, (self.max_steps, 1)), np.arange(self.max_steps))

    def _predict(self, points: np.ndarray, step_indices: np.ndarray) -> np.ndarray:
        scenario, codes = self._scenario, _load_codes(self._directory)
        inputs = dict(zip(self.space.names, np.nan_to_num(self.space.unnormalize(points)).T, strict=True))
        inputs |= {name: values[step_indices] for name, values in scenario.fidelities.items()}
        categories = [np.full(len(points), codes[scenario.instance_key][self._instance])]
        categories += [
            np.array([codes[name][choice] for choice in spec["choices"]])[inputs[name].astype(int)]
            for name, spec in scenario.space.items()
            if "choices" in spec
        ]
        feed = {
            "x_cat": np.column_stack(categories).astype("i4"),
            "x_cont": np.column_stack([inputs[name] for name in scenario.numeric_inputs]).astype("f4"),
        }
        accuracy = _load_network(self._directory).run(None, feed)[0][:, scenario.accuracy_column]
        return 1 - accuracy.astype(float) / scenario.accuracy_scale


class TableProblem:
    """A lookup table. A trial observes the loss of one random training seed, and has no learning curve."""

    max_steps = None

    def __init__(self, path: Path) -> None:
        self.family, self.name = "tabulated", path.stem
        self.space = Space(TABLE_SPACES[path.stem.partition("_")[0]])
        self._losses = np.load(path)["loss"].astype(float)

    def compute_losses(self, points: np.ndarray) -> np.ndarray:
        """Return the final losses, with shape (points, training seeds)."""
        return self._losses[tuple(self.space.unnormalize(points).astype(int).T)]

    def run_trial(self, point: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return the loss at the only step."""
        return rng.choice(self.compute_losses(point[None])[0], 1)


RecordedProblem = SurrogateProblem | TableProblem


def load_problems(data_directory: Path) -> list[RecordedProblem]:
    """Load a seeded sample of each scenario's instances, and every lookup table.

    Args:
        data_directory: The directory that contains `yahpo` and `tabulated`.

    Returns:
        The problems, family by family. Each family has an even count, so alternate problems form two halves.
    """
    problems: list[RecordedProblem] = []
    for name, scenario in SCENARIOS.items():
        directory = data_directory / "yahpo" / name
        instances = sorted(key for key in _load_codes(directory)[scenario.instance_key] if key.isdigit())
        sample = np.random.default_rng(0).permutation(instances)[: scenario.instance_count]
        problems += [SurrogateProblem(directory, str(instance)) for instance in sample]
    return problems + [TableProblem(path) for path in sorted((data_directory / "tabulated").glob("*.npz"))]
