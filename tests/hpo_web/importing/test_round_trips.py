"""Export and import of random studies, as trials.csv and as study.zip."""

import csv
import io
import random
import re

import pytest

from hpo_web.compute.messages import TrialOutcome
from hpo_web.core.csv_text import escape_text, unescape_text
from hpo_web.studies.services import ask_tell, trial_actions
from tests.support.studies import create_study

FRAGMENTS = (
    *("-O3", "=A1", "+", "@x", "'", '"', ",", ";", " ", "\t", "\n", "\r", "#", "%", "é", "\ufeff", "", "a"),
    *("0", "1", "1.0", "3.10", "64,128", "1e5", "3-5", "null", "None", "NA", "nan", "True", "false"),
    *("#NAME?", "value", "params_x"),
)
SCALARS = (None, True, False, 0, 1, -7, 2**53, 0.5, 2.0, -1e-05, 1e22)
TRIAL_FIELDS = ("number", "state", "params", "value", "other_values", "test_value", "train_value", "metrics")
TRIAL_FIELDS += ("seconds", "excluded", "error", "replicate")


def sample_text(rng):
    return "".join(rng.choices(FRAGMENTS, k=rng.choice([1, 1, 2, 3])))


def sample_space(rng):
    space = {
        "model": {"type": "categorical", "choices": ["-a", "b"]},
        "rate": {"type": "float", "low": 1e-9, "high": 1e3, "log": True},
        " =depth, ": {"type": "int", "low": -5, "high": 500, "when": {"model": ["b"]}},
        "Rate": {"type": "float", "low": 1, "high": 3, "step": 1, "when": {"model": ["-a"]}},
    }
    for index in range(4):
        choices = [*dict.fromkeys(sample_text(rng) for _ in range(5)), *rng.sample(SCALARS, 2)]
        space[f"choice {index}"] = {"type": "categorical", "choices": choices}
    return space


def create_random_study(owner, seed):
    rng = random.Random(seed)
    objectives = ["-cost, total"] * (seed % 2)
    direction = ["maximize", *["minimize"] * len(objectives)]
    study = create_study(
        owner,
        space=sample_space(rng),
        direction=direction,
        objectives=objectives,
        by_hand=True,
        method="random",
        seed=seed,
    )
    for index in range(15):
        number = ask_tell.ask(study).number
        values = tuple(rng.uniform(-1, 1) * 10 ** rng.randint(-20, 20) for _ in direction)
        outcome = TrialOutcome(
            values, test_value=rng.random(), train_value=-1.0, metrics={"=size": rng.random()}
        )
        if index % 5 == 3:
            outcome = TrialOutcome(error=rng.choice(["=1+1", "-9", "'quoted'", "Error: a, b"]))
        elif index % 5 == 4 and not objectives:
            outcome = TrialOutcome(values, discarded=True)
        ask_tell.tell(study, number, outcome, ask_tell.TrialProgress([], None))
        if index % 5 == 1:
            trial_actions.exclude_trial(study, number, rng.choice(["@typo", "12", "A typo"]))
    return study, direction


def describe_trials(study):
    trials = study.trials.order_by("number").values(*TRIAL_FIELDS)
    return [trial | {"params": repr(sorted(trial["params"].items()))} for trial in trials]


def download_file(api, study, file_name):
    return b"".join(api.get(f"/api/v1/studies/{study.pk}/{file_name}"))


@pytest.mark.parametrize("seed", range(8))
def test_random_study_round_trips(api, owner, import_study, seed):
    study, direction = create_random_study(owner, seed)
    expected = describe_trials(study)
    content = download_file(api, study, "trials.csv")
    for settings in ({"space": study.space.spec}, {"accept_space": True}):
        copy = import_study(content, direction=direction, **settings)
        assert describe_trials(copy) == expected
    copy = import_study(download_file(api, study, "study.zip"))
    assert (describe_trials(copy), repr(copy.space.spec)) == (expected, repr(study.space.spec))

    cells = (cell for row in csv.reader(io.StringIO(content.decode(), newline="")) for cell in row)
    assert not [
        cell for cell in cells if re.match(r"\s*[-+=@]\s*\S", cell) and not re.fullmatch(r"-[-+\d.e]+", cell)
    ]


def test_continuation_is_remapped_when_rows_are_deleted(import_study):
    content = "number,state,value,params_x,continues,excluded\n"
    content += "4,discarded,0.9,1,,\n7,complete,0.5,1,4,\n8,complete,0.6,2,2,\n"
    study = import_study(content, direction="minimize", accept_space=True)
    assert list(study.trials.order_by("number").values_list("continues", flat=True)) == [None, 0, None]


def test_escaping_is_reversible_and_keeps_plain_text_unchanged():
    rng = random.Random(0)
    for text in (sample_text(rng) for _ in range(5000)):
        assert unescape_text(escape_text(text)) == text
    for text in ("adam", "64-64", "'tis", "resnet50", "None", "NA"):
        assert escape_text(text) == unescape_text(text) == text
