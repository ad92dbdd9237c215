"""Tests of the commands that list, show, export and control studies, on both backends."""

import csv
import json

import pytest
import yaml


@pytest.fixture
def study(create_remote_study):
    study = create_remote_study()
    study.add([{"params": {"x": x}, "value": x * x} for x in (2, 0.5, -1)])
    return study


def test_list_show_and_stop(run_command, study):
    assert "3 done, best value 0.25" in run_command("list", "--search", study.name).stdout
    assert json.loads(run_command("list", "--json").stdout)[0]["id"] == study.id
    assert "x = 0.5" in run_command("show", study.name).stdout
    assert json.loads(run_command("show", study.id, "--json").stdout)["best"]["params"] == {"x": 0.5}
    assert "is paused" in run_command("pause", study.id).stdout
    assert json.loads(run_command("stop", study.id, "--json").stdout)["state"] == "finished"
    assert "cannot be resumed" in run_command("resume", study.id, code=1).stderr


def test_export_writes_each_format_and_keeps_existing_file_on_error(run_command, study, tmp_path):
    rows = csv.DictReader(run_command("export", study.id).stdout.splitlines())
    assert [float(row["params_x"]) for row in rows] == [2, 0.5, -1]
    assert len(json.loads(run_command("export", study.id, "--json").stdout)["trials"]) == 3
    run_command("export", study.id, "--output", best_path := tmp_path / "best.json")
    result = run_command("export", study.id, "--format", "joblib", "--output", best_path, code=1)
    assert "no final model" in result.stderr
    assert json.loads(best_path.read_text())["value"] == 0.25
    result = run_command("export", study.id, "--output", tmp_path / "no/x", code=1)
    assert "cannot be written" in result.stderr


@pytest.mark.parametrize("study_name", ["999999", "9" * 30, "no such name"])
def test_unknown_study_is_an_error_with_empty_stdout(run_command, study_name):
    result = run_command("show", study_name, "--json", code=1)
    assert study_name in result.stderr
    assert not result.stdout


def test_list_strips_terminal_control_characters_from_names(run_command, remote_server, study):
    remote_server.create_study("red\x1b]0;title\x07", study.info()["space"], direction="minimize")
    assert "red ]0;title " in run_command("list").stdout


def test_command_without_url_reads_data_directory(run_python, study):
    exported = run_python("-m", "hpo_web", "export", study.id, "--format", "yaml").out
    assert yaml.safe_load(exported)["params"] == {"x": 0.5}


@pytest.mark.parametrize(
    ("arguments", "exit_code"),
    [
        ("list --json --search {name}", 0),
        ("show {id} --json", 0),
        ("export {id} --json", 0),
        ("export {name} --format csv", 0),
        ("export {id} --format joblib --output {directory}/model.joblib", 1),
        ("resume {id}", 1),
        ("show 999999", 1),
        ("show unknown", 1),
        ("import {directory}/results.csv --json", 1),
        ("import {directory}/results.csv --seed -1", 1),
    ],
)
def test_local_backend_prints_the_same_as_the_server(
    run_command, run_python, study, tmp_path, arguments, exit_code
):
    study.stop()
    (tmp_path / "results.csv").write_text("x,score\n1.5,0.3\n2.5,0.2\n4.5,0.6\n")
    arguments = [part.format(id=study.id, name=study.name, directory=tmp_path) for part in arguments.split()]
    expected = run_command(*arguments, code=exit_code)
    actual = run_python("-m", "hpo_web", *arguments, code=exit_code)
    assert (actual.out, actual.err) == (expected.stdout, expected.stderr)


def test_local_backend_exports_and_imports_a_study_archive(run_python, study, tmp_path):
    run_python("-m", "hpo_web", "export", study.id, "--output", archive := tmp_path / "study.zip")
    assert "Copy: 3 complete" in run_python("-m", "hpo_web", "import", archive, "--name", "Copy").out
