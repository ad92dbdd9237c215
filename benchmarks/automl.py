"""From a table to a model: `hpo-web tune` against FLAML and untuned gradient boosting, on one core.

\b
    python -m benchmarks.automl --public DIRECTORY       # the public tables in docs/benchmarks.md
    python -m benchmarks.automl                          # bundled and synthetic tables
    python -m benchmarks.automl --table houses.csv price --table churn.csv left

FLAML gets twice the time. The loss, log loss or RMSE, is measured on a quarter of each table that
no tuner is given. Run it on an idle machine, because the budgets are in wall time.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import click
import joblib
import numpy as np
import pandas as pd
import psutil
from scipy.stats import gmean
from sklearn import datasets, ensemble, metrics, model_selection
from threadpoolctl import threadpool_limits

from optimizer.tables.reader import read_table
from optimizer.workflows.planning.planner import plan_study
from optimizer.workflows.task import Setup

TARGET = "target"


@dataclass(frozen=True)
class Problem:
    """A table whose target column is `TARGET`."""

    name: str
    frame: pd.DataFrame
    is_classification: bool

    @property
    def metric(self) -> str:
        """The loss that every tuner minimizes."""
        return "log_loss" if self.is_classification else "rmse"


@dataclass(frozen=True)
class PublicTable:
    """How to load one public table. `read_options` are passed to `pandas.read_csv`."""

    file_name: str
    target: str | int
    is_classification: bool
    read_options: dict[str, Any] = field(default_factory=dict)
    dropped_columns: tuple[str, ...] = ()  # ids, dates, and columns that leak the target


PUBLIC_TABLES = {
    "german": PublicTable("german.csv", 20, True, {"header": None}),
    "bank": PublicTable("bank-additional.csv", "y", True, {"sep": ";"}, ("duration",)),
    "churn": PublicTable("Telco-Customer-Churn.csv", "Churn", True, {"na_values": " "}, ("customerID",)),
    "letter": PublicTable("letter-recognition.data", 0, True, {"header": None}),
    "wine": PublicTable("winequality-white.csv", "quality", False, {"sep": ";"}),
    "abalone": PublicTable("abalone.csv", 8, False, {"header": None}),
    "student": PublicTable("student-por.csv", "G3", False, {"sep": ";"}, ("G1", "G2")),
    "bikes": PublicTable("hour.csv", "cnt", False, {}, ("instant", "dteday", "casual", "registered")),
}


def _build_frame(x: np.ndarray, y: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(x).add_prefix("x").assign(**{TARGET: y})


def _generate_shops(rows: int = 8_000) -> pd.DataFrame:
    """Generate counts that depend on categories, a threshold and an interaction, with missing values."""
    rng = np.random.default_rng(0)
    shop, weekday, price = rng.integers(60, size=rows), rng.integers(7, size=rows), rng.lognormal(size=rows)
    rate = np.exp(2 + rng.normal(0, 0.6, 60)[shop] + (weekday > 4) * (price < 1) - 0.4 * np.log(price))
    return pd.DataFrame(
        {
            "shop": pd.Categorical([f"shop {number}" for number in shop]),
            "weekday": weekday,
            "price": np.where(rng.random(rows) < 0.1, np.nan, price),
            "rain": rng.random(rows),
            TARGET: rng.poisson(rate),
        }
    )


def generate_bundled_problems() -> Iterator[Problem]:
    """Yield three tables that scikit-learn bundles, and three synthetic ones."""
    for name in ("breast_cancer", "digits", "diabetes"):
        yield Problem(
            name, _build_frame(*getattr(datasets, f"load_{name}")(return_X_y=True)), name != "diabetes"
        )
    clusters = datasets.make_classification(
        6_000, 25, n_informative=8, n_classes=3, n_clusters_per_class=4, flip_y=0.05, random_state=0
    )
    yield Problem("clusters", _build_frame(*clusters), True)
    yield Problem(
        "friedman", _build_frame(*datasets.make_friedman1(4_000, 15, noise=1, random_state=0)), False
    )
    yield Problem("shops", _generate_shops(), False)


def load_public_problems(directory: Path) -> Iterator[Problem]:
    """Load each of PUBLIC_TABLES that is in `directory`, and report the missing ones."""
    for name, table in PUBLIC_TABLES.items():
        path = directory / table.file_name
        if not path.exists():
            click.echo(f"Skipping {name}: {path} does not exist.", err=True)
            continue
        frame = pd.read_csv(path, **table.read_options).drop(columns=list(table.dropped_columns))
        frame = frame.drop_duplicates()
        features = frame.drop(columns=table.target).rename(columns=_get_column_name)
        text_columns = features.select_dtypes(exclude="number").columns
        features = features.astype(dict.fromkeys(text_columns, "category"))
        yield Problem(name, features.assign(**{TARGET: frame[table.target]}), table.is_classification)


def _get_column_name(label: str | int) -> str:
    return label if isinstance(label, str) else f"c{label}"


def load_user_problem(path: Path, target: str) -> Problem:
    """Load the number and category features that a study would use, since all three tuners accept those."""
    table = read_table(path)
    task = plan_study(table.frame, table.columns, Setup(target)).task
    features = [task.features[index] for index in task.get_feature_indices("number", "category")]
    frame = table.frame[[*features, target]].dropna(subset=target).drop_duplicates()
    return Problem(
        path.stem,
        frame.set_axis([*(f"x{n}" for n in range(len(features))), TARGET], axis=1),
        task.is_classification,
    )


def fit_untuned(problem: Problem, train: pd.DataFrame, seconds: float) -> Any:
    """Fit gradient boosting with its defaults and early stopping. `seconds` is ignored."""
    model_classes = (ensemble.HistGradientBoostingRegressor, ensemble.HistGradientBoostingClassifier)
    model = model_classes[problem.is_classification](early_stopping=True, random_state=0)
    return model.fit(train.drop(columns=TARGET), train[TARGET])


def fit_flaml(problem: Problem, train: pd.DataFrame, seconds: float) -> Any:
    """Fit FLAML's AutoML with a time budget of twice `seconds`."""
    from flaml import AutoML

    model, task = AutoML(), "classification" if problem.is_classification else "regression"
    options: dict[str, Any] = {
        "task": task,
        "metric": problem.metric,
        "time_budget": 2 * seconds,
        "n_jobs": 1,
        "verbose": 0,
    }
    model.fit(train.drop(columns=TARGET), train[TARGET], **options)
    return model


def fit_hpo_web(problem: Problem, train: pd.DataFrame, seconds: float) -> Any:
    """Run `hpo-web tune` for `seconds`, and load its final model."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        train.to_csv(directory / "train.csv", index=False)
        options = {"target": TARGET, "metric": problem.metric, "time": seconds, "workers": 1, "seed": 0}
        options |= {"output": directory / "out", "data-dir": directory / "data"}
        command = [sys.executable, "-m", "hpo_web", "tune", str(directory / "train.csv")]
        subprocess.run(
            [*command, *(f"--{key}={value}" for key, value in options.items())],
            check=True,
            stdout=subprocess.DEVNULL,
        )
        return joblib.load(directory / "out" / "model.joblib")


TUNERS: dict[str, Callable[[Problem, pd.DataFrame, float], Any]] = {
    "untuned": fit_untuned,
    "flaml": fit_flaml,
    "hpo-web": fit_hpo_web,
}


def measure_tuner(problem: Problem, tuner: str, seconds: float) -> tuple[float, float]:
    """Return the held-out loss and the wall time in seconds."""
    strata = problem.frame[TARGET] if problem.is_classification else None
    train, test = model_selection.train_test_split(
        problem.frame, test_size=0.25, random_state=0, stratify=strata
    )
    started_at = time.perf_counter()
    model = TUNERS[tuner](problem, train, seconds)
    wall_seconds, features = time.perf_counter() - started_at, test.drop(columns=TARGET)
    if problem.is_classification:
        return metrics.log_loss(test[TARGET], model.predict_proba(features)), wall_seconds
    return metrics.root_mean_squared_error(test[TARGET], model.predict(features)), wall_seconds


def summarize_comparison(results: np.ndarray, peer_results: np.ndarray) -> str:
    """Compare hpo-web with a peer. Both arrays have a row of (loss, wall time) for each table."""
    loss_ratios = np.sort(results[:, 0] / peer_results[:, 0])
    parts = [f"loss x{gmean(loss_ratios):.3f} (geometric mean)"]
    if len(loss_ratios) > 1:
        parts.append(f"x{gmean(loss_ratios[1:]):.3f} without the largest win")
    parts += [
        f"worst x{loss_ratios[-1]:.3f}",
        f"{(loss_ratios < 1).sum()} of {len(loss_ratios)} won",
        f"wall time x{results[:, 1].sum() / peer_results[:, 1].sum():.2f}",
    ]
    return ", ".join(parts)


@click.command(help=__doc__)
@click.argument("tuners", nargs=-1, type=click.Choice(list(TUNERS)))
@click.option("--seconds", default=30.0, show_default=True, help="The time that hpo-web gets for a table.")
@click.option("--table", "tables", type=(Path, str), multiple=True, help="A file of yours, and its target.")
@click.option(
    "--public",
    "public_directory",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A directory with the public tables that docs/benchmarks.md lists.",
)
def main(
    tuners: Sequence[str], seconds: float, tables: Sequence[tuple[Path, str]], public_directory: Path | None
) -> None:
    problems = [load_user_problem(path, target) for path, target in tables]
    if public_directory:
        problems += load_public_problems(public_directory)
        if not problems:
            raise click.ClickException(f"{public_directory} contains none of the public tables.")
    if hasattr(process := psutil.Process(), "cpu_affinity"):
        process.cpu_affinity(process.cpu_affinity()[-1:])  # subprocesses inherit it
    results: dict[str, list[tuple[float, float]]] = {tuner: [] for tuner in tuners or TUNERS}
    for problem in problems or generate_bundled_problems():
        with threadpool_limits(1):
            for tuner, measurements in results.items():
                measurements.append(measure_tuner(problem, tuner, seconds))
        cells = (
            f"{tuner} {measurements[-1][0]:.4g} ({measurements[-1][1]:.0f} s)"
            for tuner, measurements in results.items()
        )
        click.echo(f"{problem.name:16}" + "   ".join(cells))
    if hpo_web_results := results.pop("hpo-web", None):
        for peer, peer_results in results.items():
            summary = summarize_comparison(np.array(hpo_web_results), np.array(peer_results))
            click.echo(f"against {peer}: {summary}")


if __name__ == "__main__":
    main()
