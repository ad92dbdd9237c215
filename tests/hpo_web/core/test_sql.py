"""Tests that the raw SQL helpers give the same results as the ORM."""

from datetime import UTC, datetime

import pytest
from django.db.models import F

from hpo_web.core import sql
from hpo_web.studies.models import Trial
from tests.support.studies import create_study

FIELDS = {
    "state": "complete",
    "revision": 2**40,
    "params": {"x": 1.5, "kind": None},
    "key": "a",
    "space_version": 1,
    "requested": True,
    "value": 0.25,
    "curve": [[1, 0.5]],
    "started": datetime(2030, 1, 2, 3, 4, 5, 678, UTC),
    "log": "it's 100%s",
}


@pytest.fixture
def study(owner):
    return create_study(owner, space={"x": {"type": "float", "low": 0, "high": 2}}, direction="minimize")


def get_attributes(trial):
    return {name: value for name, value in vars(trial).items() if name != "_state"}


def test_fetch_instance_matches_a_queryset(study):
    study.trials.create(number=3, **FIELDS)
    columns = sql.format_columns(Trial, exclude=["log"])
    query = f"SELECT number + 1 AS next, {columns} FROM studies_trial WHERE study_id = %s"

    trial = sql.fetch_instance(Trial, query, [study.pk])

    expected = Trial.objects.defer("log").annotate(next=F("number") + 1).get()
    assert get_attributes(trial) == get_attributes(expected)
    assert trial.requested is True
    assert (trial.next, trial.log) == (4, FIELDS["log"])
    assert sql.fetch_instance(Trial, query, [study.pk + 1]) is None


def test_fetch_rows_matches_a_queryset(study):
    study.trials.create(number=3, **FIELDS)
    query = "SELECT * FROM studies_trial WHERE study_id = %s"

    assert sql.fetch_rows(Trial, query, [study.pk]) == list(study.trials.values())
    assert sql.fetch_rows(Trial, query, [2**63]) == []


def test_insert_rows_and_update_fields_match_save(study):
    Trial(study=study, number=0, **FIELDS).save()
    sql.insert_rows(Trial(study=study), [FIELDS | {"number": 1, "replicate": 1}])
    empty_trial = study.trials.create(number=2, replicate=2, revision=0, params={}, space_version=0)
    sql.update_fields(Trial(pk=empty_trial.pk, **FIELDS), FIELDS)

    unique_columns = dict.fromkeys(["id", "number", "replicate"])
    saved, inserted, updated = (row | unique_columns for row in study.trials.order_by("number").values())
    assert inserted == updated == saved
