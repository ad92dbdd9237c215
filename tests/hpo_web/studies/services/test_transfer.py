"""Tests transfer learning from past studies in the web application."""

import re
import subprocess

import numpy as np
import pytest
from click.testing import CliRunner
from django.core.files.base import ContentFile

from hpo_web.analyses import scheduler
from hpo_web.cli import main
from hpo_web.compute.messages import TrialOutcome
from hpo_web.datasets import services
from hpo_web.studies import reader
from hpo_web.studies.models import Source, Study
from hpo_web.studies.services import ask_tell, management, space_edits, transfer
from optimizer import InputError, Space
from optimizer.catalog.transfer import TRANSFER_STRATEGIES
from tests.support.server import COMMAND
from tests.support.studies import create_study, run_until_idle
from tests.support.tables import make_customers, to_csv_bytes

SPACE = {name: {"type": "float", "low": 0, "high": 1} for name in "xy"}
STUDY_FIELDS = {"space": SPACE, "direction": "minimize"}


def compute_quadratic(params):
    return (params["x"] - 0.85) ** 2 + (params["y"] - 0.15) ** 2


def create_past_study(owner, objective=compute_quadratic, trial_count=30, **fields):
    study = create_study(owner, past="none", **STUDY_FIELDS | fields)
    configurations = [
        dict(zip("xy", point, strict=True))
        for point in np.random.default_rng(0).random((trial_count, 2)).tolist()
    ]
    ask_tell.add_results(
        study, [(params, TrialOutcome((objective(params),), test_value=-777.0)) for params in configurations]
    )
    return study


def get_source_ids(study):
    return list(study.sources.values_list("origin", flat=True))


def run_trials(study, trial_count):
    suggested_params = []
    for _ in range(trial_count):
        trial = ask_tell.ask(Study.objects.get(pk=study.pk))
        ask_tell.tell(study, trial.number, TrialOutcome((compute_quadratic(trial.params),)))
        suggested_params.append(trial.params)
    return suggested_params


def test_first_suggestion_is_near_optimum_of_source(owner, api):
    source = create_past_study(
        owner, lambda params: -compute_quadratic(params), name="Negated", direction="maximize"
    )
    study = create_study(owner, dataset_features={"rows": 5}, **STUDY_FIELDS)
    assert compute_quadratic(run_trials(study, 1)[0]) < 0.02
    assert study.search["features"] == {"rows": 5}
    assert api.get(f"/api/v1/studies/{study.pk}/sources").json() == [
        {"id": source.pk, "name": "Negated", "results": 30, "weight": 1.0, "advised": 1}
    ]


@pytest.mark.parametrize(
    ("sign", "method", "trials", "expected_text"),
    [
        (1, "auto", 0, "not influenced any trial"),
        (1, "auto", 3, "latest suggestion"),
        (-1, "auto", 3, "are ignored"),
        (1, "tpe", 6, "only the first 5 trials"),
    ],
)
def test_describe_weights_explains_each_case(owner, sign, method, trials, expected_text):
    create_past_study(owner, lambda params: sign * compute_quadratic(params))
    run_trials(study := create_study(owner, method=method, **STUDY_FIELDS), trials)
    study.refresh_from_db()
    assert expected_text in transfer.describe_weights(study, transfer.get_weighted_sources(study, owner))


def test_request_fields_select_sources(owner):
    older, newer, archived = create_past_study(owner), create_past_study(owner), create_past_study(owner)
    management.update_metadata(archived.pk, management.MetadataUpdate(archived=True))
    for fields, expected in (
        ({}, [newer, older]),
        ({"past_except": [newer.pk]}, [older]),
        ({"past": "none"}, []),
        ({"method": "random"}, []),
        ({"space": {"z": SPACE["x"]}}, []),
        ({"seed": 0}, []),
        ({"seed": 0, "past": "proposed"}, [newer, older]),
        ({"seed": 0, "past": [archived.pk]}, [archived]),
    ):
        assert get_source_ids(create_study(owner, **STUDY_FIELDS | fields)) == [
            study.pk for study in expected
        ], fields


def test_empty_failed_and_constant_studies_are_not_sources(owner):
    uninformative_studies = [
        create_study(owner, **STUDY_FIELDS),
        create_past_study(owner, lambda _: None, 5),
        create_past_study(owner, lambda _: 1.0),
    ]
    for choice in ("auto", [study.pk for study in uninformative_studies]):
        study = create_study(owner, past=choice, **STUDY_FIELDS)
        assert (get_source_ids(study), len(run_trials(study, 1))) == ([], 1)


def test_clone_reproduces_study_after_source_is_deleted(owner):
    source = create_past_study(owner)
    study = create_study(owner, past=[source.pk], seed=4, **STUDY_FIELDS)
    expected_params = run_trials(study, 3)
    management.delete_study(source.pk)
    clone = management.clone_study(
        Study.objects.get(pk=study.pk), owner, management.CloneRequest(seed=4, start=True)
    )
    assert run_trials(clone, 3) == expected_params
    [weighted_source] = transfer.get_weighted_sources(clone, owner)
    assert (weighted_source.study, weighted_source.influenced_trial_count) == (None, 3)
    for study_id in (study.pk, clone.pk):
        management.delete_study(study_id)
    assert not Source.objects.exists()


def test_snapshot_is_subsampled_and_omits_excluded_and_test_scores(owner):
    source = create_past_study(owner, trial_count=900)
    best, second_best = source.trials.order_by("cost")[:2]
    source.trials.filter(pk=best.pk).update(excluded="A typo")
    values = create_study(owner, **STUDY_FIELDS).sources.get().results["values"]
    assert 150 < len(values) <= reader.MAX_SOURCE_TRIALS
    assert min(values) == second_best.value


def test_form_proposes_sources_and_preserves_deselection(owner, owner_client):
    selected, deselected = create_past_study(owner, name="<b>Selected</b>"), create_past_study(owner)
    form = {"space": str(SPACE), "offered": [selected.pk, deselected.pk], "source": [selected.pk]}

    def render_proposals(**fields):
        return owner_client.post(
            "/studies/new/code/", form | fields, headers={"HX-Target": "past-studies"}
        ).text

    assert re.findall(r'id="source-(\d+)"[^>]* checked', render_proposals()) == [str(selected.pk)]
    assert "&lt;b&gt;Selected" in render_proposals()
    assert "since a seed is set" in render_proposals(seed=1)
    assert "since a seed is set" not in render_proposals(seed=1, past="proposed")
    owner_client.post("/studies/new/code/", form | {"direction": "minimize", "transfer": "scot"})
    study = Study.objects.latest("pk")
    assert (get_source_ids(study), study.search["transfer"]) == ([selected.pk], "scot")


def test_sources_with_test_leakage_are_rejected(owner, owner_client, monkeypatch):
    # The analysis thread cannot see this test's uncommitted rows.
    monkeypatch.setattr(scheduler, "request_analysis", lambda *_, **__: scheduler.CachedAnalysis(None, False))

    def create_table_study(frame, **fields):
        dataset = services.create_dataset(owner, "table.csv", ContentFile(to_csv_bytes(frame)))
        return create_study(owner, dataset=dataset.pk, **{"target": "churn", "workflow": "linear"} | fields)

    table = make_customers()
    source = run_until_idle(create_table_study(table, trials=4, discarding="none"))
    assert get_source_ids(create_table_study(table)) == [source.pk]  # the same split
    assert get_source_ids(create_table_study(table, seed=1, past="proposed")) == []
    assert (
        get_source_ids(create_table_study(table.iloc[::-1].drop(columns="customer_id"), target="plan")) == []
    )
    with pytest.raises(InputError, match="test split"):
        create_table_study(table, seed=1, past=[source.pk])

    study = run_until_idle(create_table_study(make_customers(seed=1), trials=4))
    is_influenced = ["transfer" in (trial.memo or {}) for trial in study.trials.order_by("number")]
    assert (get_source_ids(study), is_influenced) == ([source.pk], [False, True, False, True])
    assert source.name in owner_client.get(study.get_absolute_url()).text.partition("sources-card")[2]


@pytest.mark.parametrize("strategy", TRANSFER_STRATEGIES)
def test_strategy_handles_edge_case_sources(owner, strategy):
    large_scores = create_past_study(owner, lambda params: 1e149 * compute_quadratic(params), 5)
    edited = create_past_study(owner, trial_count=5)
    space_edits.update_space(
        edited, Space.from_dict(SPACE | {"z": {"type": "categorical", "choices": ["a", None]}})
    )
    with_curves = create_past_study(owner, trial_count=5, max_steps=4)
    for curve in ([(1, 9.0)], [(1, None)]):
        trial = ask_tell.ask(Study.objects.get(pk=with_curves.pk))
        ask_tell.tell(
            with_curves, trial.number, TrialOutcome((9.0,), discarded=True), ask_tell.TrialProgress(curve)
        )
    multi_objective = create_study(owner, space=SPACE, direction=["maximize", "minimize"])
    ask_tell.add_results(multi_objective, [({"x": x, "y": x}, TrialOutcome((x, x))) for x in (0.1, 0.4, 0.7)])
    study = create_study(owner, transfer=strategy, **STUDY_FIELDS)
    assert set(get_source_ids(study)) == {large_scores.pk, edited.pk, with_curves.pk, multi_objective.pk}
    assert len(run_trials(study, 5)) == 5


def test_tune_rejects_malformed_past_option():
    result = CliRunner().invoke(main, ["tune", __file__, "--target", "y", "--output", "out", "--past", "1,x"])
    assert (result.exit_code, "such as 3,7" in result.output) == (2, True)


def test_tune_prints_its_sources(tmp_path, monkeypatch):
    monkeypatch.delenv("DATABASE_URL", raising=False)

    def run_tune(seed, *options):
        (table := tmp_path / f"shop {seed}.csv").write_bytes(to_csv_bytes(make_customers(120, seed).dropna()))
        common_options = ["--target", "churn", "--workflow", "linear", "--trials", "3", "--workers", "1"]
        command = [
            *COMMAND,
            "tune",
            table,
            "--output",
            tmp_path,
            "--data-dir",
            tmp_path / "data",
            *common_options,
        ]
        return subprocess.run([*command, *options], capture_output=True, text=True, check=True).stderr

    assert "Learning from" not in run_tune(1)
    assert "Learning from study 1, churn in shop 1.csv." in run_tune(2, "--seed", "3", "--past", "1")
