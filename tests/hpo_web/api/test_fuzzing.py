"""Fuzzing with schemathesis: no valid or invalid request to any operation may return a 5xx.

For a longer run: HPO_WEB_FUZZ_EXAMPLES=200 pytest tests/hpo_web/api/test_fuzzing.py
"""

import os
from contextlib import suppress

import pytest
import schemathesis
from django.core.wsgi import get_wsgi_application
from django.db import connections, transaction
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from hypothesis.errors import Unsatisfiable

from hpo_web.accounts.models import ApiToken
from hpo_web.analyses import scheduler
from hpo_web.core import storage

EXAMPLE_COUNT = int(os.environ.get("HPO_WEB_FUZZ_EXAMPLES", 4))
SPACE = {"x": {"type": "float", "low": 0, "high": 1}}


@pytest.fixture
def application(db, monkeypatch):
    """The WSGI application on the test's own connection, so that each request can be rolled back."""
    monkeypatch.setattr(connections["default"], "close_if_unusable_or_obsolete", lambda: None)
    monkeypatch.setattr(storage, "delete_files", lambda *names: None)
    # An analysis runs on another connection, which cannot see this test's rows.
    monkeypatch.setattr(scheduler, "request_analysis", lambda *_, **__: scheduler.CachedAnalysis(None, False))
    return get_wsgi_application()


def use_existing_objects(case, rng, study_id, dataset_id):
    """Make `case` refer to existing objects, because random ids and bodies rarely pass validation."""
    existing_ids = {"pk": dataset_id if "/datasets" in case.path else study_id, "number": rng.randrange(2)}
    path_parameters = case.path_parameters or {}
    case.path_parameters = path_parameters | {
        name: existing_ids[name] for name in path_parameters.keys() & existing_ids.keys()
    }
    if case.path.endswith(("/v1/studies", "/plan")) and isinstance(case.body, dict):
        valid_bodies = [
            {"space": SPACE, "direction": "minimize"},
            {"dataset": dataset_id, "target": "cultivar"},
            {"workflow": "quadratic"},
        ]
        case.body = rng.choice(valid_bodies) | dict(
            rng.sample(list(case.body.items()), min(2, len(case.body)))
        )


@pytest.mark.parametrize("mode", schemathesis.GenerationMode)
def test_no_request_returns_server_error(application, api, owner, create_external_worker, mode):
    study = create_external_worker(max_steps=10)
    study.tell(study.ask(), value=1)
    study.ask()
    dataset_id = api.post("/api/v1/samples/wine").json()["id"]
    headers = {"Authorization": f"Bearer {ApiToken.issue(owner, name='fuzz')}"}
    schema = schemathesis.openapi.from_wsgi("/api/v1/openapi.json", application, headers=headers)
    statuses, errors = [], {}

    for operation in (result.ok() for result in schema.get_all_operations()):

        @settings(
            max_examples=EXAMPLE_COUNT,
            derandomize=True,
            deadline=None,
            database=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(operation.as_strategy(generation_mode=mode), st.randoms(use_true_random=True))
        def send_request(case, rng):
            if rng.random() < 0.8:
                use_existing_objects(case, rng, study.id, dataset_id)
            with transaction.atomic():
                statuses.append(case.call(headers=headers).status_code)
                transaction.set_rollback(True)
            if statuses[-1] >= 500:
                errors[case.method, case.path] = case.query, case.body

        with suppress(Unsatisfiable):  # An operation without input has no invalid request.
            send_request()
    print(f"{len(statuses)} requests")
    assert not errors
    assert {200, 422} <= set(statuses)
