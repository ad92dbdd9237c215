"""`plan_study` validates the setup, infers the task and selects the features."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from optimizer import InputError
from optimizer.workflows.planning.planner import plan_study
from optimizer.workflows.task import Setup, Task


@pytest.fixture(scope="module")
def extended_table(upload_table, customers):
    """The customer table with additional columns that are unusual targets, weights or groups."""
    rows = np.arange(len(customers))
    extra_columns = {
        "constant": "same",
        "rare_class": np.where(rows < 2, "odd", np.where(rows % 2, "a", "b")),
        "incomplete": np.where(rows < 7, None, customers["left"]),
        "label": rows % 3,
        "rating": np.clip(customers["size"].round(), -3, 3),
        "region": np.where(rows % 2, "north", "south"),
        "patient_id": rows // 4,
    }
    return upload_table(customers.assign(**extra_columns))


@pytest.mark.parametrize(
    ("options", "field", "expected_message"),
    [
        ({"target": "nothing"}, "target", "no column named “nothing”"),
        ({"target": "constant"}, "target", "constant"),
        ({"target": "rare_class"}, "target", r"“odd” \(2 rows\)"),
        ({"target": "joined"}, "target", "dates"),
        ({"target": "comment"}, "target", "too many"),
        ({"target": "left", "metric": "rmse"}, "metric", "does not hold numbers"),
        ({"target": "left", "task": "regression"}, "task", "does not hold numbers"),
        ({"target": "spend", "metric": "accuracy"}, "metric", "too many"),
        ({"target": "label", "metric": "f1", "task": "regression"}, "metric", "for classification"),
        ({"target": "size", "metric": "rmsle"}, "metric", "negative"),
        ({"target": "label", "metric": "mape"}, "metric", "zero"),
        ({"target": "left", "metric": "wrong"}, "metric", "Choose from"),
        ({"target": "left", "workflow": "wrong"}, "workflow", "Choose from"),
        ({"target": "left", "features": ["left"]}, "features", "No column is left"),
        ({"target": "left", "features": ["nothing"]}, "features", "no column named"),
        ({"target": "left", "weight": "size"}, "weight", "zero or above"),
        ({"target": "left", "weight": "plan"}, "weight", "numbers"),
        ({"target": "left", "validation": "group"}, "split_by", "Choose the column"),
        ({"target": "left", "validation": "time", "split_by": "plan"}, "split_by", "no order"),
        ({"target": "left", "split_by": "region"}, "split_by", "too few"),
        ({"target": "left", "split_by": "constant"}, "split_by", "too few"),
        ({"target": "left", "split_by": "rating", "folds": 9}, "folds", "too few"),
        ({"target": "left", "split_by": "joined", "repeats": 2}, "repeats", "by time"),
        ({"target": "left", "validation": "kfold", "folds": 1}, "folds", "at least 2"),
        ({"target": "left", "test_share": 0.9}, "test_share", "at most"),
        ({"target": "left", "positive": "maybe"}, "positive", "no, yes"),
        ({"target": "left", "objectives": ["speed"]}, "objectives", "fit_seconds"),
        ({"target": "left", "limits": {"model_bytes": 0}}, "limits", "above zero"),
    ],
)
def test_invalid_setup_error_names_field_and_cause(extended_table, options, field, expected_message):
    with pytest.raises(InputError, match=expected_message) as error:
        plan_study(extended_table.frame, extended_table.columns, Setup(**options))
    assert error.value.field == field


@pytest.mark.parametrize(
    ("options", "kind"),
    [
        ({"target": "left"}, "classification"),
        ({"target": "label"}, "classification"),
        ({"target": "label", "metric": "mae"}, "regression"),
        ({"target": "label", "task": "regression"}, "regression"),
        ({"target": "rating"}, "regression"),
        ({"target": "spend"}, "regression"),
    ],
)
def test_task_type_is_inferred_from_metric_or_values(extended_table, options, kind):
    task = plan_study(extended_table.frame, extended_table.columns, Setup(**options)).task
    assert task.kind == kind
    assert Task.from_dict(json.loads(json.dumps(task.to_dict()))) == task


def test_unusable_rows_and_columns_are_dropped(extended_table):
    plan = plan_study(
        extended_table.frame,
        extended_table.columns,
        Setup("incomplete", split_by="patient_id", weight="spend"),
    )
    assert "Dropped: 7 rows with no “incomplete”." in plan.notes
    assert not {"constant", "patient_id", "spend", "incomplete"} & set(plan.task.features)


def test_dates_and_repeating_ids_without_an_effect_are_not_reported(extended_table):
    assert not plan_study(
        extended_table.frame, extended_table.columns, Setup("left", features=["size"])
    ).warnings


def test_group_column_is_not_a_feature(plan_customers):
    assert plan_customers("spend", split_by="age").task.features == ("size", "plan")


def test_web_process_modules_do_not_import_heavy_libraries():
    program = (
        "import sys, optimizer.workflows.finalization.finalize, optimizer.workflows.script;"
        "import optimizer.workflows.pipelines.workflow, optimizer.neural.workflow;"
        "assert 'pandas' not in sys.modules;"
        "import optimizer.workflows.planning.planner, optimizer.workflows.pipelines.config as config;"
        "[config.load_family(name) for name in config.list_installed_families()];"
        "assert not {'sklearn', 'lightgbm', 'xgboost'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_table_too_small_to_split_is_rejected(upload_table):
    table = upload_table(pd.DataFrame({"x": [1.5, 2.5, 4.5], "y": [1.5, 3.5, 2.5]}))
    with pytest.raises(InputError, match="at least 10"):
        plan_study(table.frame, table.columns, Setup("y"))
