"""Conversion of Optuna, DeepHyper and scikit-learn results, and of generic tables, to studies."""

import io

import numpy as np
import optuna
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeClassifier

from hpo_web.studies.models import Study
from hpo_web.studies.services import ask_tell, recommendation
from tests.support.import_sources import serialize_source

MINIMIZE_SETTINGS = {"direction": "minimize", "accept_space": True}


def add_value_types(configurations):
    """Pair each value with its type, so that 1, 1.0 and True compare unequal."""
    return [{name: (type(value), value) for name, value in params.items()} for params in configurations]


def get_typed_params(study):
    return add_value_types(study.trials.order_by("number").values_list("params", flat=True))


def get_nonzero_counts(study):
    return {state: count for state, count in study.trial_counts_by_state.items() if count}


def export_dashboard_csv(study):
    frame = study.trials_dataframe()
    names = {name: name.replace("params_", "Param ") for name in frame if name.startswith("params_")}
    names = {"number": "Number", "state": "State", "value": "Value"} | names
    return frame[list(names)].rename(columns=names).to_csv(index=False)


def test_missing_direction_and_bounds_return_proposal(post_import, optuna_study):
    content = optuna_study.trials_dataframe().to_csv()
    for settings, missing_fields in (({}, ["direction", "space"]), ({"accept_space": True}, ["direction"])):
        response = post_import(content, **settings)
        assert (response.status_code, [error["field"] for error in response.json()["detail"]]) == (
            422,
            missing_fields,
        )
    assert not Study.objects.exists()
    space = response.json()["proposal"]["space"]
    assert space == post_import(content, "/preview").json()["space"]
    assert space["rate"]["log"] and "log" not in space["drop"]
    assert 0.2 <= space["drop"]["low"] < space["drop"]["high"] <= 0.5
    assert space["layers"] == {"type": "int", "low": 1, "high": 3, "when": {"model": ["mlp"]}}
    assert (space["units"]["step"], space["units"]["when"]) == (16, {"layers": {"min": 2}})
    assert (space["weights"]["choices"], space["weights"]["when"]) == ([None, "balanced"], {"model": ["svm"]})


@pytest.mark.parametrize(
    "export", [lambda study: study.trials_dataframe().to_csv(), export_dashboard_csv, serialize_source]
)
def test_optuna_import_keeps_trials_and_continues(import_study, optuna_study, export):
    study = import_study(export(optuna_study), method="random", **MINIMIZE_SETTINGS)
    assert get_nonzero_counts(study) == {"complete": 48, "discarded": 6, "failed": 6}
    assert get_typed_params(study) == add_value_types(trial.params for trial in optuna_study.trials)
    best = recommendation.get_recommended_trial(study)
    assert (best.trial.number, best.value) == (optuna_study.best_trial.number, optuna_study.best_value)
    assert study.trials.get(number=3).value == -5
    assert ask_tell.ask(study).number == 60


def test_optuna_study_object_supplies_bounds_direction_and_curves(import_study, post_import, optuna_study):
    study = import_study(serialize_source(optuna_study))
    assert (study.name, study.direction) == ("nets", "minimize")
    assert study.space.spec["rate"] == {"type": "float", "low": 1e-5, "high": 1, "log": True}
    assert study.space.spec["weights"]["when"] == {"model": ["svm"]}
    first_trial = study.trials.get(number=0)
    assert (first_trial.curve, first_trial.metrics) == ([[0, -5], [1, first_trial.value]], {"size": 3.5})
    assert first_trial.log == "host: gpu-1\n"
    assert (
        post_import(serialize_source(optuna_study), direction="maximize").json()["detail"][0]["field"]
        == "direction"
    )


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
@pytest.mark.parametrize("export", [lambda study: study.trials_dataframe(), lambda study: study])
def test_multiple_objectives_and_constraints_are_preserved(import_study, export):
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        trial.set_constraint("wide", 0.5 - x)
        return x, -x

    source = optuna.create_study(
        directions=["minimize", "maximize"], sampler=optuna.samplers.RandomSampler(0)
    )
    source.set_metric_names(["loss", "speed"])
    source.optimize(objective, n_trials=12)
    source.ask()
    study = import_study(
        serialize_source(export(source)), direction=["minimize", "maximize"], accept_space=True
    )
    assert [record["name"] for record in study.objectives] == ["loss", "speed"]
    assert get_nonzero_counts(study) == {"complete": 12, "cancelled": 1}
    min_feasible_loss = min(trial.values[0] for trial in source.trials[:12] if trial.values[0] >= 0.5)
    assert recommendation.get_recommended_trial(study).trial.values == [min_feasible_loss, -min_feasible_loss]


def test_deephyper_import_maximizes_and_drops_imputed_values(import_study):
    rng = np.random.default_rng(0)
    kernel = rng.choice(["linear", "rbf"], 40)
    frame = pd.DataFrame(
        {
            "p:kernel": kernel,
            "p:gamma": np.where(kernel == "rbf", 10 ** rng.uniform(-4, 0, 40), 0.0001),
            "p:depth": rng.integers(1, 4, 40),
            "objective": [*rng.uniform(0, 1, 38).round(4), "F_timeout", "F"],
            "job_id": range(40),
            "job_status": "DONE",
            "m:timestamp_submit": np.arange(40.0),
            "m:timestamp_gather": np.arange(40.0) + 2,
            "sol.p:kernel": "rbf",
            "sol.objective": 9,
        }
    )
    study = import_study(frame.sample(frac=1, random_state=0).to_csv(index=False), accept_space=True)
    assert {name: spec.get("when") for name, spec in study.space.spec.items()} == {
        "kernel": None,
        "depth": None,
        "gamma": {"kernel": ["rbf"]},
    }
    assert ["gamma" in params for params in get_typed_params(study)] == list(kernel == "rbf")
    best_value = recommendation.get_recommended_trial(study).value
    assert (study.direction, best_value) == ("maximize", max(frame["objective"][:38]))
    failed_trial = study.trials.get(number=38)
    assert (failed_trial.state, failed_trial.error, failed_trial.seconds) == ("failed", "F_timeout", 2)


@pytest.mark.parametrize(
    "export", [lambda search: pd.DataFrame(search.cv_results_).to_csv(), serialize_source]
)
def test_scikit_learn_test_score_becomes_validation_score(import_study, post_import, export):
    grid = [
        {"criterion": ["gini"], "max_depth": [1, 2, None], "max_features": ["sqrt", 0.5]},
        {"criterion": ["entropy"], "max_depth": [1, None]},
    ]
    search = GridSearchCV(DecisionTreeClassifier(random_state=0), grid, scoring=["accuracy", "f1_macro"])
    search.set_params(refit="f1_macro", cv=2, return_train_score=True).fit(*load_iris(return_X_y=True))
    assert post_import(export(search), accept_space=True).json()["detail"][0]["field"] == "score"
    study = import_study(export(search), accept_space=True, score="f1_macro")
    assert get_typed_params(study) == add_value_types(search.cv_results_["params"])
    best = recommendation.get_recommended_trial(study).trial
    assert (study.direction, best.value, best.test_value) == ("maximize", search.best_score_, None)
    assert np.mean(best.folds) == pytest.approx(best.value) and best.train_value and best.metrics["accuracy"]


def test_tuples_and_strings_are_not_parsed_as_numbers(import_study):
    frame = pd.DataFrame(
        {
            "param_sizes": [(100,), (50,)] * 10,
            "param_gamma": ["scale", *np.arange(1, 20) / 100],
            "mean_test_score": np.linspace(0, 1, 20),
        }
    )
    assert get_typed_params(import_study(frame.to_csv(), accept_space=True))[:2] == add_value_types(
        [{"sizes": "(100,)", "gamma": "scale"}, {"sizes": "(50,)", "gamma": 0.01}]
    )


TABLE = "run,heat,flour,val loss,test loss\n" + "".join(
    f"{run},{160 + 7 * run},{'rye' if run % 2 else 'wheat'},{run / 8 + 0.5},{9 - run}.5\n" for run in range(8)
)


def test_generic_table_is_read_in_any_format(import_study):
    workbook = io.BytesIO()
    pd.read_csv(io.StringIO(TABLE)).to_excel(workbook, index=False)
    german_csv = "My runs\r\n\r\n" + TABLE.replace(",", ";").replace(".", ",").replace("\n", "\r\n")
    for content in (
        TABLE,
        german_csv.encode("utf-16"),
        workbook.getvalue(),
        TABLE.replace("wheat", "WHEAT", 1),
    ):
        study = import_study(content, test_score="test loss", **MINIMIZE_SETTINGS)
        best = recommendation.get_recommended_trial(study).trial
        assert (study.metric, best.value, best.test_value) == ("val loss", 0.5, 9.5)
        assert best.params == {"heat": 160, "flour": "wheat"}


def test_ambiguous_score_or_cell_requires_confirmation(post_import, import_study):
    error_body = post_import(TABLE.replace("val loss", "taste"), **MINIMIZE_SETTINGS).json()
    assert error_body["detail"][0]["field"] == "score" and "taste" in error_body["proposal"]["score_columns"]
    mistyped_csv = TABLE.replace("174", "17A")
    (question,) = post_import(mistyped_csv, **MINIMIZE_SETTINGS).json()["proposal"]["questions"]
    assert "17A" in question["message"]
    assert import_study(mistyped_csv, reading=question["fixes"][-1][1], **MINIMIZE_SETTINGS).complete == 7


def test_narrower_space_keeps_all_trials(import_study, post_import):
    space = {"heat": {"type": "int", "low": 180, "high": 190}}
    study = import_study(TABLE, direction="minimize", space=space, by_hand=True)
    assert study.runner == "hand"
    assert (study.complete, study.space_version, study.space.spec) == (8, 2, space)
    assert "6 of the trials lie outside" in study.notes
    assert 180 <= ask_tell.ask(study).params["heat"] <= 190
    response = post_import(TABLE, direction="minimize", space={"Hot": space["heat"]})
    assert "no values of 'Hot'" in response.content.decode()
