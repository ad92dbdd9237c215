"""Import of an Optuna study from a study object, a SQLite database and a journal file."""

import math
import sqlite3
from contextlib import closing

import optuna
import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage

from tests.support.import_sources import serialize_source

pytestmark = pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")


def run_trial(trial):
    """An Optuna objective whose branch `mlp` is always pruned."""
    loss = trial.suggest_float("rate", 1e-4, 1, log=True)
    trial.set_user_attr("parameters", {"note": "text"})
    trial.set_constraint("size", loss - 0.5)
    trial.suggest_categorical("weights", [None, "balanced"])
    if trial.suggest_categorical("model", ["svm", "mlp"]) == "mlp":
        trial.suggest_int("units", 16, 64, step=16)
        trial.report(math.inf, 0)
        raise optuna.TrialPruned
    trial.suggest_categorical("kernel", ["rbf", "3.10", 1.0])
    for step in range(5):
        trial.report(loss + 1 / (step + 1), step)
    return math.nan if trial.number == 5 else loss


def create_optuna_study(storage, name="nets"):
    study = optuna.create_study(
        storage=storage, study_name=name, sampler=optuna.samplers.RandomSampler(0), direction="maximize"
    )
    study.set_metric_names(["accuracy"])
    study.optimize(run_trial, n_trials=12)
    study.add_trial(study.trials[0])
    study.enqueue_trial({"rate": 0.1})
    return study


def describe_study(study):
    fields = ("state", "params", "value", "curve", "metrics", "violations", "log")
    trials = list(study.trials.order_by("number").values(*fields))
    return repr(
        (study.name, study.objectives, study.limits, study.space.spec, study.search["max_steps"], trials)
    )


@pytest.fixture(params=["database", "journal"])
def storage_file(request, tmp_path):
    path = tmp_path / "storage"
    if request.param == "journal":
        yield path, JournalStorage(JournalFileBackend(str(path)))
    else:
        storage = optuna.storages.RDBStorage(f"sqlite:///{path}")
        yield path, storage
        storage.engine.dispose()


def test_storage_file_gives_the_same_study_as_the_live_object(import_study, post_import, storage_file):
    path, storage = storage_file
    optuna.create_study(storage=storage, study_name="nets").optimize(run_trial, n_trials=1)
    optuna.delete_study(study_name="nets", storage=storage)
    expected = describe_study(import_study(serialize_source(create_optuna_study(storage))))
    assert describe_study(import_study(path.read_bytes())) == expected

    optuna.create_study(storage=storage, study_name="other").optimize(run_trial, n_trials=2)
    error_body = post_import(path.read_bytes()).json()
    assert (error_body["detail"][0]["field"], error_body["proposal"]["studies"]) == (
        "study",
        ["nets", "other"],
    )
    assert import_study(path.read_bytes(), study="other").trials.count() == 2
    assert "no study 'typo'" in post_import(path.read_bytes(), study="typo").json()["detail"][0]["message"]


@pytest.mark.parametrize("is_live", [True, False])
def test_intermediate_values_and_an_always_pruned_branch_are_kept(import_study, is_live):
    source = create_optuna_study(None)
    attributes = ("number", "value", "params", "state", "intermediate_values")
    content = serialize_source(source if is_live else source.trials_dataframe(attributes))
    study = import_study(content, direction="maximize", accept_space=True)
    assert study.search["max_steps"] == 5 and study.search.get("discarding") in (None, "auto")
    assert {name: spec.get("when") for name, spec in study.space.spec.items()} == {
        "rate": None,
        "weights": None,
        "model": None,
        "units": {"model": ["mlp"]},
        "kernel": {"model": ["svm"]},
    }
    assert (
        import_study(content, direction="maximize", accept_space=True, max_steps=9).search["max_steps"] == 9
    )
    assert import_study(content, direction="maximize", accept_space=True, by_hand=True).runner == "hand"


def test_trials_pruned_before_a_parameter_imply_no_condition(import_study):
    def run_interrupted_trial(trial):
        trial.suggest_categorical("model", ["svm", "mlp"])
        trial.suggest_int("depth", 1, 3)
        if trial.number % 5 == 0:
            raise optuna.TrialPruned
        return trial.suggest_float("rate", 0, 1)

    source = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    source.optimize(run_interrupted_trial, n_trials=20)
    assert not any("when" in spec for spec in import_study(serialize_source(source)).space.spec.values())


def test_damaged_or_unrelated_storage_is_rejected(post_import, tmp_path):
    with closing(sqlite3.connect(tmp_path / "other.db")) as connection:
        connection.execute("CREATE VIEW studies AS SELECT 1")
    database = (tmp_path / "other.db").read_bytes()
    for content, cause in (
        (database, "lacks the table studies"),
        (database[:16] + b"\xff" * 200, "database is damaged"),
        (b'{"op_code": 0, "study_name": "a"}\n', "journal is damaged"),
        (b'{"op_code": 0, "study_name": "a", "directions": [1]}\n{"op_co', "no trial with parameters"),
    ):
        assert cause in post_import(content).json()["detail"][0]["message"]
