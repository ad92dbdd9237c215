"""How often the default split and the default features are right, and what deciding them costs.

python -m benchmarks.splits ordinary          # false alarms on generated tables of independent rows
python -m benchmarks.splits structured        # detection, and the test score against that on new rows
python -m benchmarks.splits real DIRECTORY    # the decision for each table that DIRECTORY/index.json lists
python -m benchmarks.splits cost              # the CPU time that the decision adds to planning
"""

import json
import tempfile
import time
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from unittest import mock

import click
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.split_tables import ORDINARY, STRUCTURED, TARGET, TableGenerator
from optimizer.tables.reader import read_table
from optimizer.tables.schema import Table
from optimizer.workflows.columns import Columns
from optimizer.workflows.planning import planner
from optimizer.workflows.planning.planner import StudyPlan, plan_study
from optimizer.workflows.planning.targets import encode_y_true
from optimizer.workflows.task import Setup

ROW_COUNTS = (400, 1_000, 3_000)
TIME_BLOCK_COUNT = 5
repeats_option = click.option("--repeats", default=30, help="The number of tables of each kind.")
seed_option = click.option("--seed", default=0)


@click.group(help=__doc__)
def main() -> None:
    threadpool_limits(1)


def _read_frame(frame: pd.DataFrame) -> Table:
    with tempfile.TemporaryDirectory() as directory:
        frame.to_csv(path := Path(directory, "table.csv"), index=False)
        return read_table(path)


def _generate_tables(
    name: str, generate: TableGenerator, repeats: int, seed: int
) -> Iterator[tuple[Table, pd.DataFrame]]:
    for index in range(repeats):
        rng = np.random.default_rng([seed, index, zlib.crc32(name.encode())])
        frame, new_rows = generate(rng, ROW_COUNTS[index % len(ROW_COUNTS)])
        yield _read_frame(frame), new_rows


def _get_decisions(plan: StudyPlan) -> set[str]:
    return {warning.kind for warning in plan.warnings if warning.applied}


@main.command("ordinary")
@repeats_option
@seed_option
def count_false_alarms(repeats: int, seed: int) -> None:
    """Count changed plans on tables for which a random split with all features is right."""
    click.echo(f"{'table':20}{'changed':>9}{'warned':>8}  of {repeats}")
    for name, generate in ORDINARY.items():
        tables = _generate_tables(name, generate, repeats, seed)
        plans = [plan_study(table.frame, table.columns, Setup(TARGET)) for table, _ in tables]
        changed_count = sum(bool(_get_decisions(plan)) for plan in plans)
        click.echo(
            f"{name:20}{changed_count:9}{sum(bool(plan.warnings) for plan in plans) - changed_count:8}"
        )


def _compute_losses(
    plan: StudyPlan, frame: pd.DataFrame, rows: np.ndarray, new_rows: pd.DataFrame
) -> np.ndarray:
    """Return the squared errors on `new_rows` of a random forest that is trained on `rows`."""
    from sklearn.ensemble import RandomForestRegressor

    task = plan.task
    columns = Columns.from_frame(frame, task, rows)
    y, new_y = (
        encode_y_true(target, task) for target in (frame[task.target].iloc[rows], new_rows[task.target])
    )
    if task.is_classification:
        y, new_y = (codes[:, None] == np.arange(len(task.classes)) for codes in (y, new_y))
    forest = RandomForestRegressor(15, max_features=0.5, random_state=0).fit(
        columns.encode_features(frame, rows), y
    )
    return (
        ((forest.predict(columns.encode_features(new_rows)) - new_y) ** 2)
        .reshape(len(new_rows), -1)
        .sum(axis=1)
    )


def _compute_clustered_error(losses: np.ndarray, groups: np.ndarray) -> float:
    sums = np.bincount(pd.factorize(groups)[0], losses - losses.mean())
    return float(np.sqrt(sums @ sums * len(sums) / max(len(sums) - 1, 1)) / len(losses))


def _compare_with_new_rows(
    plan: StudyPlan, frame: pd.DataFrame, new_rows: pd.DataFrame, is_series: bool
) -> tuple[float, bool]:
    """Return the ratio of the new rows' loss to the test loss, and whether the two agree.

    They agree if they are within two standard errors. The model for the new rows is also trained on the test
    rows, so that it predicts equally far ahead.
    """
    split = plan.split
    test = split.test[np.argsort(split.units[split.test], kind="stable")]
    test_losses = _compute_losses(plan, frame, split.rows, frame.iloc[test])
    new_losses = _compute_losses(plan, frame, np.concatenate([split.rows, test]), new_rows)
    test_blocks, new_blocks = (
        np.arange(count) * (TIME_BLOCK_COUNT if is_series else 30) // count
        for count in (len(test), len(new_rows))
    )
    error = np.hypot(
        _compute_clustered_error(test_losses, test_blocks if split.by_time else split.units[test]),
        _compute_clustered_error(new_losses, new_blocks),
    )
    difference = new_losses.mean() - test_losses.mean()
    return (new_losses.mean() + 1e-6) / (test_losses.mean() + 1e-6), bool(abs(difference) <= 2 * error)


@main.command("structured")
@repeats_option
@seed_option
@click.option("--agreement/--no-agreement", default=True, help="Also score a random forest on new rows.")
def measure_detection(repeats: int, seed: int, agreement: bool) -> None:
    """Count right decisions on tables for which a random split with all features is optimistic."""
    for name, (generate, expected) in STRUCTURED.items():
        detected_count, comparisons = 0, []
        for table, new_rows in _generate_tables(name, generate, repeats, seed):
            default_plan = plan_study(table.frame, table.columns, Setup(TARGET))
            detected_count += _get_decisions(default_plan) == expected
            if agreement:
                features = [column.name for column in table.columns if not column.left_out]
                random_plan = plan_study(
                    table.frame, table.columns, Setup(TARGET, features=features, validation="random")
                )
                is_series = bool(expected & {"time", "order"})
                comparisons.append(
                    [
                        _compare_with_new_rows(plan, table.frame, new_rows, is_series)
                        for plan in (default_plan, random_plan)
                    ]
                )
        line = f"{name:30} detected {detected_count}/{repeats}"
        for label, results in zip(("default", "random"), zip(*comparisons, strict=True), strict=False):
            ratios, agreements = zip(*results, strict=True)
            line += f"  {label}: median new/test {np.median(ratios):.2f}, agree {sum(agreements)}"
        click.echo(line)


@main.command("real")
@click.argument("directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--seeds", default=5, help="The number of splits of each table.")
def list_decisions(directory: Path, seeds: int) -> None:
    """List the decisions for the tables in index.json, a list of {file, target, task}.

    A target is a column's name or index.
    """
    for entry in json.loads((directory / "index.json").read_text()):
        table, target = read_table(directory / entry["file"]), entry["target"]
        setup = Setup(
            table.columns[target].name if isinstance(target, int) else target.strip(), entry["task"]
        )
        plans = [plan_study(table.frame, table.columns, replace(setup, seed=seed)) for seed in range(seeds)]
        changed_count = sum(bool(_get_decisions(plan)) for plan in plans)
        click.echo(f"{entry['file']}: changed in {changed_count} of {seeds}")
        for warning in max(plans, key=lambda plan: len(_get_decisions(plan))).warnings:
            click.echo(f"    {warning.message}")


def _time_planning(table: Table) -> float:
    started_at = time.process_time()
    plan_study(table.frame, table.columns, Setup(TARGET))
    return time.process_time() - started_at


@main.command("cost")
@click.option("--rows", "row_count", default=10_000)
@click.option("--repeats", default=3)
def measure_cost(row_count: int, repeats: int) -> None:
    """Print the largest added CPU time for each kind of table. The first also imports scikit-learn."""
    for name, generate in ({name: entry[0] for name, entry in STRUCTURED.items()} | ORDINARY).items():
        added_seconds = []
        for index in range(repeats):
            table = _read_frame(generate(np.random.default_rng(index), row_count)[0])
            with mock.patch.multiple(
                planner, select_split=lambda *_: (None, []), find_exact_leaks=lambda *_, **__: []
            ):
                unchecked_seconds = _time_planning(table)
            added_seconds.append(_time_planning(table) - unchecked_seconds)
        click.echo(f"{name:30} {max(added_seconds):.2f} s")


if __name__ == "__main__":
    main()
