"""Tests of the best.py script and of the loaders that it imports."""

import subprocess
import sys

import pytest

from optimizer import InputError
from optimizer.evaluation import Run
from optimizer.tables.reader import read_like, read_table
from optimizer.tables.samples import generate_sample_file
from optimizer.workflows.evaluator import evaluator
from optimizer.workflows.planning.planner import append_test_rows, plan_study
from optimizer.workflows.reproduction import study_rows
from optimizer.workflows.script import render_script
from optimizer.workflows.task import Setup


@pytest.mark.parametrize("has_test_file", [False, True])
def test_script_reproduces_trial_with_special_characters_in_names(customers, tmp_path, has_test_file):
    injection = "x'''\"); raise SystemExit(3) # $task {0} \\"
    frame = customers[["size", "plan", "left"]].rename(columns={"size": injection})
    path, test_path = tmp_path / 'a"""b\n.csv', tmp_path / "test.csv"
    frame[:200].to_csv(path, index=False)
    frame[200:].to_csv(test_path, index=False)
    table = read_table(path)
    test_frame = read_like(test_path, table.columns, table.reading) if has_test_file else None
    plan = plan_study(
        table.frame, table.columns, Setup("left", workflow="extra_trees", folds=2, seed=7), test_frame
    )
    params = plan.baseline | {"trees": 5}
    result = evaluator(append_test_rows(table.frame, test_frame), plan.task, plan.split).evaluate(Run(params))
    source = render_script(
        plan.task,
        params,
        file_name=str(path),
        reading=table.reading,
        expected={},
        test_file_name=str(test_path) if has_test_file else None,
    )
    stdout = subprocess.check_output([sys.executable, "-c", source], text=True)
    assert f"validation log_loss: {result.value}\ntest log_loss: {result.test_value}\n" in stdout
    assert "ExtraTreesClassifier(" in stdout


def test_script_for_sample_needs_no_file(tmp_path, capsys):
    (path := tmp_path / "wine.csv").write_bytes(generate_sample_file("wine"))
    table = read_table(path)
    plan = plan_study(table.frame, table.columns, Setup(table.columns[-1].name, workflow="linear"))
    result = evaluator(table.frame, plan.task, plan.split).evaluate(Run({}))
    source = render_script(
        plan.task, {}, file_name="absent.csv", reading=table.reading, expected={}, sample="wine"
    )
    exec(source, {})
    assert f"validation log_loss: {result.value}" in capsys.readouterr().out


def test_study_rows_rejects_missing_or_different_file(table, customers, plan_customers, tmp_path):
    path, task = tmp_path / "other.csv", plan_customers("left").task
    for frame, message in (
        (None, "no file"),
        (customers[:99], "not 204"),
        (customers[["size"]], "lacks 'left'"),
    ):
        if frame is not None:
            frame.to_csv(path, index=False)
        with pytest.raises(InputError, match=message):
            study_rows(task, table.reading, path)
