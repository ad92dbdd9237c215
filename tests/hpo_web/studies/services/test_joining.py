"""Tests getting or creating a study by name."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from django.core.files.base import ContentFile
from django.db import connection

from hpo_web.datasets import services
from hpo_web.studies.schemas import StudyRequest
from hpo_web.studies.services import creation
from hpo_web.studies.services.joining import create_or_join
from hpo_web.studies.transaction import Conflict
from tests.support.server import TIMEOUT_SECONDS
from tests.support.tables import make_customers, to_csv_bytes


def test_studies_with_different_names_are_created_concurrently(transactional_db, owner, monkeypatch):
    barrier, create_study = threading.Barrier(2, timeout=TIMEOUT_SECONDS), creation.create_study
    monkeypatch.setattr(creation, "create_study", lambda *args: (barrier.wait(), create_study(*args))[1])

    def join_study(name):
        with closing(connection):
            return create_or_join(owner, StudyRequest(name=name, workflow="quadratic"))

    with ThreadPoolExecutor(4) as executor:
        results = list(executor.map(join_study, "abab"))
    assert len({study.pk for study, _ in results}) == sum(is_new for _, is_new in results) == 2


def test_join_rejects_different_problem(owner):
    dataset = services.create_dataset(owner, "customers.csv", ContentFile(to_csv_bytes(make_customers())))
    table_fields = {"name": "table", "dataset": dataset.pk, "target": "churn", "workflow": "linear"}
    plugin_fields = {"name": "plug-in", "workflow": "quadratic"}
    for fields in (table_fields, plugin_fields):
        assert [create_or_join(owner, StudyRequest(**fields))[1] for _ in range(2)] == [True, False]
    for fields, difference in [
        (table_fields | {"target": "plan"}, "target"),
        (table_fields | {"workflow": "auto"}, "workflow"),
        (table_fields | {"task": "regression"}, "task"),
        (table_fields | {"weight": "tenure"}, "weight"),
        (plugin_fields | {"workflow": "slow"}, "workflow"),
        (plugin_fields | {"limits": {"size": 1}}, "set of limits"),
    ]:
        with pytest.raises(Conflict, match=f"another {difference}"):
            create_or_join(owner, StudyRequest(**fields))
