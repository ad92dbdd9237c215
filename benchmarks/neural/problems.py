"""The tables of the neural benchmarks, planned as a study would plan them."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from optimizer.neural.evaluator import NetworkEvaluator
from optimizer.tables.reader import read_table
from optimizer.tables.schema import Table
from optimizer.workflows.planning.planner import plan_study
from optimizer.workflows.task import Setup

Measurements = Iterator[dict[str, Any]]

TABLES = {  # the column index of the target, and those of other columns that are not features
    "Concrete_Data.xls": (-1, ()),
    "ENB2012_data.xlsx": (-2, (-1,)),
    "winequality-white.csv": (-1, ()),
}


def read_table_bytes(content: bytes) -> Table:
    """Read a table from the `content` of a file."""
    with tempfile.TemporaryDirectory() as directory:
        (path := Path(directory, "data")).write_bytes(content)
        return read_table(path)


class Problem:
    """A table with its neural study plan and evaluator. `options` are fields of `Setup`."""

    def __init__(self, table: Table, target: str, **options: Any) -> None:
        self.frame = table.frame
        self.plan = plan_study(table.frame, table.columns, Setup(target, workflow="neural", **options))
        self.task, self.split = self.plan.task, self.plan.split
        self.evaluator = NetworkEvaluator(table.frame, self.task, self.split)


def load_public_problem(directory: Path, name: str, **options: Any) -> Problem:
    """Load the regression problem of the file `name` in `TABLES`."""
    table, (target_index, dropped_indices) = read_table(directory / name), TABLES[name]
    names = [column.name for column in table.columns]
    excluded_names = {names[index] for index in (target_index, *dropped_indices)}
    features = [column_name for column_name in names if column_name not in excluded_names]
    return Problem(table, names[target_index], features=features, task="regression", **options)
