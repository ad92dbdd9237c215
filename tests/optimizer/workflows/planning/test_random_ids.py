"""Unique integers are dropped only if they are uniform and unrelated to the target."""

import numpy as np
import pandas as pd
import pytest

from optimizer.workflows.planning.planner import plan_study
from optimizer.workflows.task import Setup

RNG = np.random.default_rng(0)
UNIFORM = RNG.choice(np.arange(100_000, 1_000_000), 400, replace=False)
SKEWED = RNG.permutation(100_000 + np.arange(400) ** 3)
SIZE, NOISE = RNG.normal(size=(2, 400))


@pytest.mark.parametrize("is_classification", [False, True])
@pytest.mark.parametrize(
    ("values", "effect", "keep", "is_feature"),
    [
        (UNIFORM, 0, [], False),
        (UNIFORM, 0, ["member"], True),
        (UNIFORM, UNIFORM / 3e5, [], True),
        (UNIFORM, np.abs(UNIFORM - 550_000) / 1e5, [], True),
        (SKEWED, 0, [], True),
    ],
    ids=["id", "kept", "trend", "curve", "measurement"],
)
def test_only_random_ids_are_dropped(upload_table, is_classification, values, effect, keep, is_feature):
    target = SIZE + NOISE + effect
    y = target > target.mean() if is_classification else target
    table = upload_table(pd.DataFrame({"member": values, "size": SIZE, "y": y}))
    task = plan_study(table.frame, table.columns, Setup("y", workflow="linear", keep=keep)).task
    assert ("member" in task.features) == is_feature
    assert [warning.kind for warning in task.warnings] == ([] if is_feature else ["id"])
