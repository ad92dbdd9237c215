"""The coverage of the 90% intervals, on generated tables whose distribution can be sampled again.

python -m benchmarks.coverage scores         # test scores and gains, for every metric
python -m benchmarks.coverage predictions    # `lower` and `upper` of a regression model

Both use the product's split and fixed linear models. The true value is the fitted model's score on a large
new sample or, for a drifting source, on the period after the test rows.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import click
import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit, softmax

from optimizer.catalog.learning import METRICS
from optimizer.confidence_intervals import Interval
from optimizer.directions import get_direction_sign
from optimizer.workflows.calibration import Intervals
from optimizer.workflows.columns import Columns
from optimizer.workflows.drift import fit_drift
from optimizer.workflows.planning.splits import DataSplit, make_split
from optimizer.workflows.scoring.intervals import estimate_gain, estimate_score
from optimizer.workflows.scoring.pooled_bootstrap import HeldOutPredictions
from optimizer.workflows.scoring.scorer import RowScorer
from optimizer.workflows.task import Task

FEATURES = ("a", "b", "c", "d")
COEFFICIENTS = np.array([0.8, 0.5, 0.3, 0.0])
TEST_FRACTION = 0.15
POPULATION_ROWS = 40_000
GROUP_ROWS = 8
AUTOCORRELATION = 0.7

TargetFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]  # maps unit-variance signal and noise to y


@dataclass(frozen=True)
class Source:
    """A distribution of tables."""

    target: TargetFunction
    class_count: int = 0  # zero for regression
    structure: str = "independent"  # or "grouped", "dated" or "drifting"


def generate_table(source: Source, row_count: int, rng: np.random.Generator) -> pd.DataFrame:
    """Draw a table with the features, the target `y` and, for a structured source, the column `key`."""
    draws, key = rng.normal(size=(row_count, len(FEATURES) + 1)), np.arange(row_count)
    if source.structure == "grouped":  # 60% of the variance of each feature and of the noise is the group's
        key = np.sort(rng.integers(row_count // GROUP_ROWS, size=row_count))
        draws = np.sqrt(0.4) * draws + np.sqrt(0.6) * rng.normal(size=draws.shape)[key]
    elif source.structure == "dated":
        draws = lfilter([np.sqrt(1 - AUTOCORRELATION**2)], [1, -AUTOCORRELATION], draws, axis=0)
    elif source.structure == "drifting":  # a random walk
        draws[:, -1] += 0.3 * rng.normal(size=row_count).cumsum()
    y = source.target(draws[:, :-1] @ COEFFICIENTS, draws[:, -1])
    return pd.DataFrame(draws[:, :-1], columns=FEATURES).assign(y=y, key=key)


def _add_noise(signal: np.ndarray, noise: np.ndarray) -> np.ndarray:
    return 100 + 5 * (signal + noise)


def _make_class_target(*thresholds: float, noise_scale: float = 0.7) -> TargetFunction:
    return lambda signal, noise: np.digitize(signal + noise_scale * noise, thresholds)


SOURCES = {
    "normal": Source(_add_noise),
    "skewed": Source(lambda signal, noise: np.exp(0.5 * signal + noise)),
    "extreme": Source(lambda signal, noise: np.exp(0.5 * signal + 2 * noise)),
    "grouped": Source(_add_noise, structure="grouped"),
    "dated": Source(_add_noise, structure="dated"),
    "drifting": Source(lambda signal, noise: 1_000 + _add_noise(signal, noise), structure="drifting"),
    "balanced": Source(_make_class_target(0), 2),
    "imbalanced": Source(_make_class_target(1.7), 2),  # 8% positive
    "separable": Source(_make_class_target(0, noise_scale=0.1), 2),  # 97% accurate
    "three-class": Source(_make_class_target(0, 1.4), 3),
    "grouped-classes": Source(_make_class_target(0.5), 2, "grouped"),
    "dated-classes": Source(_make_class_target(0.5), 2, "dated"),
}


@cache
def get_population(name: str) -> pd.DataFrame:
    """Return a large sample of a source. A skewed target needs more rows for its mean squared error."""
    row_count = POPULATION_ROWS * {"skewed": 5, "extreme": 25}.get(name, 1)
    return generate_table(SOURCES[name], row_count, np.random.default_rng(0))


def fit_model(
    table: pd.DataFrame, class_count: int, feature_count: int
) -> Callable[[pd.DataFrame], np.ndarray]:
    """Fit least squares or, for classes, linear discriminant analysis, on the first features."""
    x, y = table.to_numpy()[:, :feature_count], table["y"].to_numpy()
    if class_count:
        means = np.array([x[y == label].mean(axis=0) for label in range(class_count)])
        weights = np.linalg.solve(np.cov((x - means[y]).T), means.T)
        intercept = np.log(np.bincount(y)) - (means.T * weights).sum(axis=0) / 2
    else:
        weights = np.linalg.lstsq(x - x.mean(axis=0), y)[0]
        intercept = y.mean() - x.mean(axis=0) @ weights

    def predict(rows: pd.DataFrame) -> np.ndarray:
        outputs = np.column_stack([rows[name] for name in FEATURES[:feature_count]]) @ weights + intercept
        if class_count == 2:
            return expit(outputs[:, 1] - outputs[:, 0])
        return softmax(outputs, axis=1) if class_count else outputs

    return predict


@dataclass(frozen=True)
class Experiment:
    """One table with its split, and a model and a weaker baseline that were validated and refitted."""

    table: pd.DataFrame
    future: pd.DataFrame  # the rows that follow the table, as many as it has test rows
    task: Task
    split: DataSplit
    validation: RowScorer
    test: RowScorer
    predictions: list[HeldOutPredictions]
    models: list[Callable[[pd.DataFrame], np.ndarray]]


def run_experiment(name: str, test_row_count: int, seed: int, fold_count: int = 5) -> Experiment:
    """Generate and split a table from the source `name`, and fit the model and the baseline."""
    source, row_count = SOURCES[name], round(test_row_count / TEST_FRACTION)
    rows = generate_table(source, row_count + test_row_count, np.random.default_rng([seed, 1]))
    table = rows[:row_count]
    task = Task(
        target="y",
        kind="classification" if source.class_count else "regression",
        metric="log_loss" if source.class_count else "rmse",
        workflow="linear",
        features=(*FEATURES, "key"),  # the models ignore `key`, but prediction intervals read it as the time
        kinds=("number",) * (len(FEATURES) + 1),
        seed=seed,
        classes=tuple(range(source.class_count)),
        folds=fold_count,
        split_by=None if source.structure == "independent" else "key",
        by_time=source.structure in ("dated", "drifting"),
    )
    split = make_split(table, task)
    development = table.iloc[split.rows]
    predictions, models = [], []
    for feature_count in (4, 2):
        out_of_fold = [
            fit_model(development.iloc[training], source.class_count, feature_count)(
                development.iloc[held_out]
            )
            for training, held_out in split.iter_folds()
        ]
        models.append(fit_model(development, source.class_count, feature_count))
        predictions.append(
            HeldOutPredictions(np.concatenate(out_of_fold), models[-1](table.iloc[split.test]))
        )
    validation, test = (
        RowScorer.from_rows(table, task, split, part) for part in (split.validation_rows, split.test)
    )
    return Experiment(table, rows[row_count:], task, split, validation, test, predictions, models)


def get_new_rows(name: str, experiment: Experiment) -> pd.DataFrame:
    """Return the rows on which the true score of `experiment` is measured."""
    return experiment.future if SOURCES[name].structure == "drifting" else get_population(name)


def _check_interval(estimate: Interval, true_value: float) -> float:
    """Return 1 if the interval contains `true_value`, 0 if it does not, and NaN if there is no interval."""
    low, high = estimate["low"], estimate["high"]
    return np.nan if low is None or high is None else float(low <= true_value <= high)


def measure_scores(
    name: str, test_row_count: int, table_count: int, metrics: Sequence[str], fold_count: int = 5
) -> dict[str, np.ndarray]:
    """Return, for each metric, one row per table with `_check_interval` of the score and of the gain."""
    results = defaultdict(list)
    for seed in range(table_count):
        experiment = run_experiment(name, test_row_count, seed, fold_count)
        new_rows = get_new_rows(name, experiment)
        outputs = [model(new_rows) for model in experiment.models]
        for metric in metrics:
            scorer = RowScorer(
                metric, new_rows["y"].to_numpy(), np.ones(len(new_rows)), new_rows.index.values
            )
            true_score, true_baseline = map(scorer.score, outputs)
            true_gain = get_direction_sign(METRICS[metric].direction) * (true_baseline - true_score)
            validation, test = experiment.validation.with_metric(metric), experiment.test.with_metric(metric)
            model, baseline = experiment.predictions
            score = estimate_score(validation, test, model, seed)
            gain = estimate_gain(validation, test, model, baseline, seed)
            results[metric].append([_check_interval(score, true_score), _check_interval(gain, true_gain)])
    return {metric: np.array(rows) for metric, rows in results.items()}


def measure_predictions(name: str, test_row_count: int, table_count: int, fold_count: int = 5) -> np.ndarray:
    """Return, for each table, the fraction of new rows that lie inside their prediction interval."""
    coverages = []
    for seed in range(table_count):
        experiment = run_experiment(name, test_row_count, seed, fold_count)
        table, task, split = experiment.table, experiment.task, experiment.split
        validation_predictions, new_rows = (
            experiment.predictions[0].validation,
            get_new_rows(name, experiment)[:10_000],
        )
        prediction = experiment.models[0](new_rows)
        lower, upper = Intervals.fit(validation_predictions, experiment.validation)(prediction).T
        bounds = pd.DataFrame({"prediction": prediction, "lower": lower, "upper": upper}, new_rows.index)
        columns = Columns.from_frame(table, task, split.rows)
        if drift := fit_drift(
            table, task, split, columns, experiment.validation, validation_predictions, split.rows
        ):
            future_rows = new_rows.assign(key=len(table) + np.arange(len(new_rows)) % test_row_count)
            bounds = drift.widen_bounds(bounds, future_rows)
        coverages.append(new_rows["y"].between(bounds["lower"], bounds["upper"]).mean())
    return np.array(coverages)


def _describe_coverage(results: np.ndarray) -> str:
    with_interval = results[~np.isnan(results)]
    coverage = f"{with_interval.mean():4.0%}" if len(with_interval) else "   -"
    return coverage + (
        "" if len(with_interval) == len(results) else f" (shown for {len(with_interval) / len(results):.0%})"
    )


@click.command(help=__doc__)
@click.argument("part", type=click.Choice(["scores", "predictions"]))
@click.option("--source", "names", multiple=True, type=click.Choice(list(SOURCES)), default=list(SOURCES))
@click.option("--metric", "metrics", multiple=True, type=click.Choice(list(METRICS)), default=list(METRICS))
@click.option("--test-rows", "test_row_counts", multiple=True, default=[100, 1_000])
@click.option("--tables", "table_count", default=200, help="Tables per source and size.")
@click.option("--folds", "fold_count", default=5, help="The number of folds; 1 means a holdout.")
def main(
    part: str,
    names: tuple[str, ...],
    metrics: tuple[str, ...],
    test_row_counts: tuple[int, ...],
    table_count: int,
    fold_count: int,
) -> None:
    for name in names:
        kind = "classification" if SOURCES[name].class_count else "regression"
        task_metrics = [metric for metric in metrics if METRICS[metric].task == kind]
        for row_count in test_row_counts:
            case = f"{name:16} {row_count:5} test rows"
            if part == "scores" and task_metrics:
                results = measure_scores(name, row_count, table_count, task_metrics, fold_count)
                for metric, (scores, gains) in ((metric, rows.T) for metric, rows in results.items()):
                    line = f"score {_describe_coverage(scores)}  gain {_describe_coverage(gains)}"
                    click.echo(f"{case}  {metric:18} {line}")
            elif part == "predictions" and kind == "regression":
                coverages = measure_predictions(name, row_count, table_count, fold_count)
                mean, decile = coverages.mean(), np.quantile(coverages, 0.1)
                click.echo(f"{case}  {mean:.0%}, and {decile:.0%} at the 10th percentile")


if __name__ == "__main__":
    main()
