"""Tests that the integer 1 and the float 1.0 have different configuration keys, also after migration."""

from importlib import import_module

from django.apps import apps
from django.db import connection

from hpo_web.studies.models import Trial
from optimizer.space import compute_configuration_key

SPACE = {"x": {"type": "categorical", "choices": [1, 1.0]}}


def test_integer_and_float_choices_have_distinct_keys_and_migration_updates_them(api):
    body = {"space": SPACE, "direction": "minimize", "trials": 2, "method": "grid", "parallel": 2}
    study_id = api.post("/api/v1/studies", body, "application/json").json()["id"]
    for _ in range(2):
        api.post(f"/api/v1/studies/{study_id}/ask", {}, "application/json")
    assert sorted(repr(trial.params["x"]) for trial in Trial.objects.all()) == ["1", "1.0"]
    keys = dict(Trial.objects.values_list("pk", "key"))
    assert len(set(keys.values())) == 2
    Trial.objects.filter(key=compute_configuration_key({"x": 1.0})).update(key="outdated")
    migration = import_module("hpo_web.studies.migrations.0003_configuration_keys")
    migration.update_keys(apps, connection.schema_editor())
    assert dict(Trial.objects.values_list("pk", "key")) == keys
