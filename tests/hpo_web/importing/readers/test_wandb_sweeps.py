"""Import of W&B sweep files."""

import numpy as np
import pytest

from hpo_web.spaces import text_formats
from hpo_web.studies.models import Study
from hpo_web.studies.services import ask_tell
from optimizer import InputError, Optimizer

SWEEP = """
program: never-run.py
method: bayes
run_cap: 30
metric: {name: val_acc, goal: maximize}
early_terminate: {type: hyperband, max_iter: 27, s: 2}
parameters:
  rate: {distribution: log_uniform_values, min: 1e-5, max: 1e-1}
  decay: {distribution: log_uniform, min: -2, max: 0}
  layers: {min: 1, max: 4}
  drop: {min: 0, max: 0.5}
  batch: {distribution: q_log_uniform_values, min: 30, max: 256, q: 8}
  share: {distribution: q_uniform, min: 0.1, max: 0.7, q: 0.1}
  epochs: {value: 27}
  optimizer:
    parameters:
      kind: {values: [adam, sgd]}
      eps: {values: [1e-6, 1e-8]}
"""


def test_sweep_is_converted_to_runnable_study(import_study):
    study = import_study(SWEEP)
    assert study.space.spec == {
        "rate": {"type": "float", "low": 1e-5, "high": 0.1, "log": True},
        "decay": {"type": "float", "low": pytest.approx(np.exp(-2)), "high": 1, "log": True},
        "layers": {"type": "int", "low": 1, "high": 4},
        "drop": {"type": "float", "low": 0, "high": 0.5},
        "batch": {"type": "int", "low": 32, "high": 256, "step": 8, "log": True},
        "share": {"type": "float", "low": 0.1, "high": 0.7, "step": 0.1},
        "epochs": {"type": "ordinal", "choices": [27]},
        "optimizer.kind": {"type": "categorical", "choices": ["adam", "sgd"]},
        "optimizer.eps": {"type": "ordinal", "choices": [1e-8, 1e-6]},
    }
    assert (study.metric, study.direction, study.budget_trials) == ("val_acc", "maximize", 30)
    assert study.search["max_steps"] == 27
    assert study.search["discarding_options"] == {"factor": 3, "first_step": 3}
    assert ask_tell.ask(study).params["epochs"] == 27


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        ("log_uniform,", "log_normal,", "log_normal is not supported"),
        (", goal: maximize", "", "minimize or maximize val_acc"),
        ("min: 1, max: 4", "min: 1", "layers: max must be a number"),
        ("min: 1e-5", "min: 0", "a log scale cannot reach zero"),
        ("s: 2", "s: 2, eta: 1", "eta must be above 1"),
        ("run_cap: 30", "run_cap: many", "valid integer"),
        ("never-run.py", "!!python/object/apply:os.getpid []", "neither JSON nor YAML"),
    ],
)
def test_invalid_sweep_is_rejected_with_cause(post_import, old, new, expected_message):
    response = post_import(SWEEP.replace(old, new))
    assert response.status_code == 422 and expected_message in response.json()["detail"][0]["message"]
    assert not Study.objects.exists()


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("max_iter: 27, min_iter: 1, s: 2", {"factor": 3, "first_step": 3}),
        ("max_iter: 27, s: 2, eta: 1.5", {"factor": 1.5, "first_step": 12}),
        ("max_iter: 20, s: 9", {"factor": 3, "first_step": 2}),
        ("max_iter: 27, min_iter: 4", {"factor": 3, "first_step": 4}),
    ],
)
def test_early_terminate_starts_at_the_first_band_of_wandb(import_study, settings, expected):
    study = import_study(SWEEP.replace("max_iter: 27, s: 2", settings))
    assert study.search["discarding_options"] == expected


def test_fractional_eta_determines_rungs(import_study):
    study = import_study(SWEEP.replace("s: 2", "s: 2, eta: 1.5"))
    search = Optimizer(study.space.build_space(), **study.search | {"method": "random"})
    last_steps = []
    for early_loss, late_loss in ((1, 1), (2, 2), (0, 2)):
        trial = search.ask()
        losses = {step: early_loss if step < 15 else late_loss for step in range(1, 28)}
        last_steps.append(next((step for step in losses if search.report(trial, step, losses[step])), 27))
    assert last_steps == [27, 12, 18]


def test_aliases_and_merge_keys_are_expanded(import_study):
    extra_parameters = (
        "  first: &unit {min: 0.0, max: 1.0}\n  second: *unit\n  third: {<<: *unit, max: 2.0}\n"
    )
    spec = import_study(SWEEP + extra_parameters).space.spec
    expected = {"type": "float", "low": 0, "high": 1}
    assert spec["first"] == spec["second"] == spec["third"] | {"high": 1} == expected


EXPONENTIAL_ALIASES = "a0: &a0 {x: 1}\n" + "".join(
    f"a{level + 1}: &a{level + 1} {{<<: [*a{level}, *a{level}]}}\n" for level in range(60)
)


@pytest.mark.parametrize("text", [EXPONENTIAL_ALIASES, "a: &a [*a]"], ids=["exponential", "circular"])
def test_unbounded_aliases_are_rejected(text):
    with pytest.raises(InputError, match="aliases"):
        text_formats.load_json_or_yaml(text)


def test_equal_numbers_of_different_types_stay_distinct(import_study):
    spec = import_study(SWEEP + "  max_features: {values: [1, 1.0, sqrt, sqrt]}\n").space.spec
    assert repr(spec["max_features"]["choices"]) == "[1, 1.0, 'sqrt']"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("padding", ["", " "])
def test_space_and_sweep_files_are_read_in_common_encodings(import_study, tmp_path, encoding, padding):
    path = tmp_path / "space.yaml"
    path.write_text(f"größe: {{type: categorical, choices: [café, 5 €]}}{padding}", encoding)
    assert text_formats.read_space_file(path) == (
        {"größe": {"type": "categorical", "choices": ["café", "5 €"]}},
        [],
    )
    assert (
        import_study(f"name: Größe{padding}{SWEEP}".encode(encoding), file_name="sweep.yaml").name == "Größe"
    )
