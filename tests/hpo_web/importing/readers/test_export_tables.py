"""Exact parsing of other tools' exported tables, including those saved again by a spreadsheet."""

import csv
import io

import numpy as np
import openpyxl
import optuna
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeClassifier

from hpo_web.importing.conversion import convert_file
from hpo_web.importing.schemas import ImportRequest
from hpo_web.studies.services import recommendation
from optimizer import InputError

pytestmark = pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")


@pytest.fixture
def read_export(tmp_path):
    def convert_content(content, **settings):
        path = tmp_path / "upload"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        request = ImportRequest(**{"direction": "maximize", "accept_space": True} | settings)
        return convert_file(path, request, {}, preview=False)

    return convert_content


def format_values(converted, name="x"):
    """Return a hyperparameter's values as a repr, so that 1, 1.0 and True differ."""
    assert not converted.proposal.missing
    return repr([row["params"].get(name, ...) for row in converted.rows])


def write_csv(rows, **dialect):
    output = io.StringIO()
    csv.writer(output, **dialect).writerows(rows)
    return output.getvalue()


def export_optuna_csv(choices):
    study = optuna.create_study()
    distributions = {"x": optuna.distributions.CategoricalDistribution(choices)}
    for index, choice in enumerate(choices):
        study.add_trial(
            optuna.create_trial(params={"x": choice}, distributions=distributions, value=index / 7)
        )
    return study.trials_dataframe().to_csv()


def export_dashboard_csv(choices):
    rows = ([index, "COMPLETE", index / 7, choice] for index, choice in enumerate(choices))
    return write_csv([["Number", "State", "Value", "Param x"], *rows])


def export_deephyper_csv(choices):
    rows = ([choice, index / 7, index, "DONE"] for index, choice in enumerate(choices))
    return write_csv([["p:x", "objective", "job_id", "job_status"], *rows])


def export_ray_csv(choices):
    return pd.DataFrame({"loss": np.arange(len(choices)) / 7, "pid": 41, "config/x": choices}).to_csv()


EXPORTERS = [export_optuna_csv, export_dashboard_csv, export_deephyper_csv, export_ray_csv]


@pytest.mark.parametrize("export", EXPORTERS)
@pytest.mark.parametrize(
    "choices",
    [
        ["64,128", "256,512", "32"],
        ["EU", "NA", "null", "N/A", "None", "?", "-"],
        ["3.1", "3.10", "latest"],
        ["3.10", "3.11", "3.12"],
        ["50%", "75%", "$5", "(100,)", "1 000"],
        ["01234", "90210"],
        ["adam", "Adam", " adam", "true", "2024-01-05", "a\r\nb", "Total"],
        ["auto", 0.5, 3, 1.0, 1e-05, True, False],
        [1.0, 10.0, 100.0],
    ],
    ids=str,
)
def test_choices_keep_their_text_and_type(read_export, export, choices):
    assert format_values(read_export(export(choices))) == repr(choices)
    space = {"x": {"type": "categorical", "choices": choices}}
    assert format_values(read_export(export(choices), space=space)) == repr(choices)


def test_space_resolves_ambiguous_cell_types(read_export):
    content = export_dashboard_csv(["1", "2", "True"])
    assert format_values(read_export(content)) == "[1, 2, True]"
    space = {"x": {"type": "categorical", "choices": ["1", "2", "True"]}}
    assert format_values(read_export(content, space=space)) == "['1', '2', 'True']"
    space = {"x": {"type": "float", "low": 0, "high": 9}}
    assert format_values(read_export(export_dashboard_csv(["3.10", "3.20"]), space=space)) == "[3.1, 3.2]"
    assert format_values(read_export(export_dashboard_csv(["3.1000", "0.2500"]))) == "[3.1, 0.25]"


def test_integers_that_pandas_printed_as_floats_are_restored(read_export):
    filtered = "number,value,params_x\n0,0.5,2.0\n2,0.6,3.0\n"
    assert format_values(read_export(filtered)) == "[2, 3]"
    assert format_values(read_export(filtered.replace("\n2,", "\n1,"))) == "[2.0, 3.0]"


@pytest.mark.parametrize("dropped_columns", [[], ["params"], ["param_max_features"]])
def test_scikit_learn_import_distinguishes_int_from_equal_float(import_study, dropped_columns):
    grid = {"max_features": [1, 1.0, "sqrt"]}
    search = GridSearchCV(DecisionTreeClassifier(max_depth=2, random_state=1), grid).fit(
        *load_iris(return_X_y=True)
    )
    frame = pd.DataFrame(search.cv_results_).assign(mean_test_score=[0.88, 0.94, 0.92])
    study = import_study(frame.drop(columns=dropped_columns).to_csv(), accept_space=True)
    best = recommendation.get_recommended_trial(study)
    assert (repr(best.trial.params), best.value) == ("{'max_features': 1.0}", 0.94)
    assert repr(study.space.spec["max_features"]["choices"]) == "[1, 1.0, 'sqrt']"
    assert repr([trial.params["max_features"] for trial in study.trials.order_by("number")]) == (
        "[1, 1.0, 'sqrt']"
    )


@pytest.mark.parametrize(
    ("spec", "is_outside"),
    [
        ({"type": "categorical", "choices": [1.0, 1]}, False),
        ({"type": "categorical", "choices": [1.0, 0.5]}, True),
        ({"type": "float", "low": 0.1, "high": 1.0}, True),
        ({"type": "int", "low": 1, "high": 9}, True),
    ],
)
def test_space_does_not_merge_int_with_equal_float(read_export, spec, is_outside):
    converted = read_export("mean_test_score,params\n0.5,{'x': 1}\n0.6,{'x': 1.0}\n", space={"x": spec})
    assert format_values(converted) == "[1, 1.0]"
    assert any("outside the space" in note for note in converted.proposal.notes) == is_outside


def test_int_among_floats_keeps_its_type(read_export):
    content = "mean_test_score,params\n0.5,{'x': 1}\n0.6,{'x': 0.5}\n0.7,{'x': 0.8}\n"
    assert format_values(read_export(content)) == "[1, 0.5, 0.8]"


def test_scikit_learn_params_column_determines_types(read_export):
    values = [
        np.int64(2),
        np.float64(-0.5),
        np.True_,
        None,
        "7",
        (50, 50),
        DecisionTreeClassifier(max_depth=2),
        len,
    ]
    rows = ([index / 9, "" if value is None else value, {"x": value}] for index, value in enumerate(values))
    expected = [2, -0.5, True, None, "7", "(50, 50)", "DecisionTreeClassifier(max_depth=2)", str(len)]
    content = write_csv([["mean_test_score", "param_x", "params"], *rows])
    assert format_values(read_export(content)) == repr(expected)


CONCATENATED_CSV = "p:depth,p:batch,objective,job_id\n5,64,0.74,1\n3,32,0.71,0\n"
CONCATENATED_CSV += "p:batch,p:depth,objective,job_id\n256,7,0.8,0\n"


@pytest.mark.parametrize("separator", [",", ";"])
def test_concatenated_exports_are_matched_by_column_name(read_export, separator):
    converted = read_export(CONCATENATED_CSV.replace(",", separator))
    assert (format_values(converted, "depth"), format_values(converted, "batch")) == (
        "[3, 5, 7]",
        "[32, 64, 256]",
    )


def test_concatenated_exports_may_add_columns_but_not_objectives(read_export):
    converted = read_export(CONCATENATED_CSV + "p:x,p:depth,p:batch,objective,job_id\n0.5,2,16,0.9,0\n")
    assert converted.rows[-1]["params"] == {"x": 0.5, "depth": 2, "batch": 16}
    with pytest.raises(InputError, match="line 6 starts an export with other objectives"):
        read_export(CONCATENATED_CSV + "p:depth,objective_0,objective_1,job_id\n2,0.9,0.1,0\n")


def test_ray_tune_parameters_are_the_config_columns(read_export):
    frame = pd.DataFrame(
        {
            "throughput": [0.7, 0.8],
            "device": "cuda",
            "timestamp": [1690000000, 1690000060],
            "checkpoint_dir_name": None,
            "done": True,
            "training_iteration": [4, 8],
            "trial_id": ["b_0", "b_1"],
            "date": "2023-07-22_04-26-40",
            "time_total_s": [2.5, 5.0],
            "pid": [4100, 4101],
            "hostname": "host",
            "config/units": [32, 64],
            "config/optimizer/name": ["sgd", "adam"],
            "logdir": ["b_0", "b_1"],
        }
    )
    row = read_export(frame.to_csv()).rows[1]
    assert (row["params"], row["value"], row["seconds"]) == ({"units": 64, "optimizer/name": "adam"}, 0.8, 5)
    assert (row["metrics"], row["log"]) == ({"training_iteration": 8}, "device: cuda\n")
    assert "score" in read_export(frame.assign(latency=[3, 4]).to_csv()).proposal.missing
    assert "score" in read_export(frame.rename(columns={"throughput": "test_loss"}).to_csv()).proposal.missing
    with pytest.raises(InputError, match="one row per trial"):
        read_export(frame.assign(trial_id="b_0").to_csv())


@pytest.mark.parametrize("name", ["runtime", "duration", "number", "state", "seconds"])
def test_dashboard_objectives_may_have_any_name(read_export, name):
    content = f"Number,State,loss,{name},Param x,UserAttribute size\n0,COMPLETE,0.5,12.5,1,3\n"
    converted = read_export(content, direction=["minimize"] * 2)
    assert (converted.proposal.objectives, converted.rows[0]["other_values"]) == (["loss", name], [12.5])


ORIGINAL_ROWS = [
    ["number", "value", "params_rate", "params_region", "params_bias", "params_units", "state"],
    [0, 0.31, 1e-05, "NA", True, 16, "COMPLETE"],
    [1, 1.225, 0.25, "Zürich", False, 1024, "PRUNED"],
    [2, 0.125, 1.5, "64-64", True, 32, "COMPLETE"],
]


def save_as_workbook(rows):
    workbook, output = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        workbook.active.append(row)
    workbook.save(output)
    return output.getvalue()


def save_with_locale(rows, decimal, separator, encoding):
    def format_cell(cell):
        return cell if isinstance(cell, str) else str(cell).upper().replace(".", decimal)

    return write_csv([map(format_cell, row) for row in rows], delimiter=separator).encode(encoding)


@pytest.mark.parametrize(
    "content",
    [
        save_as_workbook([["Tuning results"], [], *ORIGINAL_ROWS]),
        save_with_locale(ORIGINAL_ROWS, ",", ";", "cp1252"),
        save_with_locale(ORIGINAL_ROWS, ",", ",", "utf-8-sig"),
        save_with_locale([*ORIGINAL_ROWS, [""] * 7], ".", "\t", "utf-16"),
    ],
    ids=["workbook", "semicolons", "quoted decimal commas", "tabs"],
)
def test_export_saved_by_a_spreadsheet_gives_the_same_trials(read_export, content):
    assert repr(read_export(content).rows) == repr(read_export(write_csv(ORIGINAL_ROWS)).rows)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (["Total", 1.66, "", "", "", "", ""], "“Total” in the column number"),
        ([3, "31%", 0.1, "EU", True, 8, "COMPLETE"], "“31%” in the column value"),
        ([3, "1.234.567", 0.1, "EU", True, 8, "COMPLETE"], "“1.234.567” in the column value"),
        ([3, 0.5, 0.1, "#NAME?", True, 8, "COMPLETE"], "“#NAME?” in the column params_region"),
        ([3, 0.5, 0.1], "as many cells as the header"),
    ],
)
def test_damaged_row_is_a_question_that_names_the_cause(read_export, row, cause):
    content = write_csv([*ORIGINAL_ROWS, row])
    (question,) = read_export(content).proposal.questions
    assert question["message"].startswith("Line 5 ") and cause in question["message"]
    assert len(read_export(content, reading=question["fixes"][0][1]).rows) == 3


def test_text_that_looks_like_a_decimal_comma_is_a_question(read_export):
    content = "number;value;params_x\n0;0,31;64,128\n1;0,22;256,512\n"
    (question,) = read_export(content).proposal.questions
    assert format_values(read_export(content, reading=question["fixes"][0][1])) == "['64,128', '256,512']"


def test_thousands_separators_are_read_where_they_are_unambiguous(read_export):
    content = export_dashboard_csv([512, "1,024"])
    (question,) = read_export(content).proposal.questions
    assert format_values(read_export(content, reading=question["fixes"][1][1])) == "[512, 1024]"
    space = {"x": {"type": "int", "low": 1, "high": 2000}}
    assert format_values(read_export(content, space=space)) == "[512, 1024]"
    assert format_values(read_export(export_dashboard_csv([0.5, "1,024.5"]))) == "[0.5, 1024.5]"
    proposal = read_export("number;value;params_x\n0;0,3;512\n1;0,2;1.024\n").proposal
    assert "1.024" in proposal.missing["reading"]
