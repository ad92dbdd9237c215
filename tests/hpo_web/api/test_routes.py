"""Tests of the study, dataset and analysis routes, and of rules that apply to every route."""

import csv
import io
import json
import re

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client

from hpo_web.accounts.models import ApiToken, User
from hpo_web.api.bodies import MAX_JSON_DEPTH
from hpo_web.studies.models import Study
from tests.support.server import wait_until
from tests.support.studies import run_until_idle
from tests.support.tables import make_customers, to_csv_bytes

JSON = "application/json"
TWO_FLOAT_SPACE = {name: {"type": "float", "low": 0, "high": 1} for name in "xy"}


def list_operations(api, study_id):
    for path, methods in api.get("/api/v1/openapi.json").json()["paths"].items():
        url = re.sub(r"\{\w+\}", "0", path.replace("{pk}", str(study_id)).replace("{extension}", "json"))
        yield from ((method.upper(), url) for method in methods)


def test_every_operation_requires_token(api, owner_client):
    all_operations = list(list_operations(api, 1))
    assert len(all_operations) > 30
    for method, path in [*all_operations, ("GET", "/api/v1/docs"), ("GET", "/api/v1/nothing")]:
        assert Client().generic(method, path).status_code == 401, (method, path)
    for method, path in all_operations:
        assert owner_client.generic(method, path).status_code == 401, "A cookie must not replace a token."


def test_no_operation_serves_another_users_study(api, create_external_worker):
    study = create_external_worker()
    study.tell(study.ask(), value=1)
    token = ApiToken.issue(User.objects.create(username="stranger"), name="test")
    other_client, original = Client(headers={"Authorization": f"Bearer {token}"}), study.get()
    for method, path in list_operations(api, study.id):
        if path.startswith(study.path):
            body = json.dumps({"value": 2}) if path.endswith("tell") else ""
            assert other_client.generic(method, path, body).status_code in (404, 422), (method, path)
    assert other_client.get("/api/v1/studies").json() == {"count": 0, "items": []}
    assert study.get() == original


def test_docs_page_loads_only_local_assets(owner_client):
    page = owner_client.get("/api/v1/docs").content.decode()
    assert "//" not in page
    for url in re.findall(r'(?:src|href|data-schema)="(/(?:static|api)/[^"]+)"', page):
        assert owner_client.get(url).status_code == 200, url


@pytest.mark.parametrize(
    ("body", "status", "expected_message"),
    [
        ("[" * MAX_JSON_DEPTH + "]" * MAX_JSON_DEPTH, 422, "valid dictionary"),
        ("[" * (MAX_JSON_DEPTH + 1) + "]" * (MAX_JSON_DEPTH + 1), 400, "limit of 32 levels"),
        ('{"space":' * 1_000_000, 400, "limit of 32 levels"),
        ('{"name": "' + "x" * 33 * 1024**2 + '"}', 413, "limit of 32.0"),
        ("[" + "[]," * 2_000_000 + "0]", 400, "limit of 2,000,000"),
        ("{'name': 1}", 400, "not JSON"),
        (b"\xff{}", 400, "not JSON"),
    ],
    ids=["maximum depth", "too deep", "far too deep", "too large", "too wide", "python", "bytes"],
)
def test_oversized_or_malformed_body_is_rejected(api, body, status, expected_message):
    response = api.generic("POST", "/api/v1/studies", body, JSON)
    assert response.status_code == status
    assert response.json()["detail"][0]["field"] == "body"
    assert expected_message in response.json()["detail"][0]["message"]


def test_body_without_content_length_is_rejected(api, create_external_worker):
    study = create_external_worker()
    response = api.generic("POST", f"{study.path}/ask", headers={"Transfer-Encoding": "chunked"})
    assert response.status_code == 411
    assert study.counts == {}


def test_join_returns_existing_study_unless_settings_differ(api):
    def join_study(**changes):
        body = {"name": "shared", "space": TWO_FLOAT_SPACE, "direction": "minimize"} | changes
        return api.post("/api/v1/studies?join=true", body, JSON)

    created, joined = join_study(), join_study(trials=5)
    assert (created.status_code, joined.status_code, created.json()["id"]) == (201, 200, joined.json()["id"])
    for changes in ({"direction": "maximize"}, {"space": {"x": TWO_FLOAT_SPACE["x"]}}, {"metric": "loss"}):
        assert join_study(**changes).json()["reason"] == "different"
    assert Study.objects.count() == 1


def test_study_list_is_paginated_and_filtered(api, create_external_worker):
    studies = [create_external_worker(name=name) for name in ("Alpha", "beta", "alphabet")]
    studies[0].tell(studies[0].ask(), value=0.25)
    studies[1].post("/stop")

    def list_studies(query):
        page = api.get(f"/api/v1/studies?{query}").json()
        return page["count"], [(item["name"], item["best_value"]) for item in page["items"]]

    assert list_studies("limit=1&offset=1") == (3, [("beta", None)])
    assert list_studies("search=ALPHA") == (2, [("alphabet", None), ("Alpha", 0.25)])
    assert list_studies("state=finished") == list_studies("name=beta") == (1, [("beta", None)])
    assert api.get("/api/v1/studies?limit=0").json()["detail"][0]["field"] == "limit"


@pytest.mark.django_db(transaction=True)
def test_every_analysis_route_returns_its_result(api, create_external_worker):
    study = create_external_worker(space=TWO_FLOAT_SPACE, direction=["minimize", "maximize"])
    points = [(index / 40, index * 7 % 40 / 40) for index in reversed(range(40))]
    results = [{"params": {"x": x, "y": y}, "value": [x, y], "test_value": x} for x, y in points]
    study.post("/trials", results, 201)

    def get_analysis(path):
        response = wait_until(lambda: (attempt := api.get(study.path + path)).status_code != 202 and attempt)
        assert response.status_code == 200, response.content
        return response.json()

    for query, name in (("", "x"), ("?objective=1", "y")):
        parameters = get_analysis(f"/importance{query}")["parameters"]
        assert max(parameters, key=lambda item: item["importance"])["name"] == name
    assert get_analysis("/overfitting")["verdict"] in ("none", "unknown")
    assert "advice" in get_analysis("/outlook")
    assert get_analysis("/slice?x=x")["active"] == get_analysis("/contour?x=x&y=y")["active"] == 40
    assert [item["value"] for item in get_analysis("/convergence")] == [x for x, _ in points]
    front = [(x, y) for x, y in sorted(points) if not any(a < x and b >= y for a, b in points)]
    assert [tuple(item["values"]) for item in get_analysis("/pareto")] == front
    assert study.get("/slice?x=z")["detail"][0]["field"] == "x"


def test_upload_tune_and_predict(api):
    def upload(path):
        return api.post(
            f"/api/v1{path}", {"file": SimpleUploadedFile("c.csv", to_csv_bytes(make_customers(120)))}
        )

    dataset = upload("/datasets").json()
    path = f"/api/v1/datasets/{dataset['id']}"
    reread = api.post(f"{path}/read", {"kinds": {"plan": "text"}}, JSON).json()
    kinds = [
        {column["name"]: column["kind"] for column in version["columns"]}["plan"]
        for version in (dataset, reread)
    ]
    assert (dataset["rows"], kinds) == (120, ["category", "text"])

    body = {"dataset": dataset["id"], "target": "churn", "trials": 1, "workflow": "linear"}
    assert api.post("/api/v1/plan", body, JSON).json()["task"]["target"] == "churn"
    assert not Study.objects.exists()
    api.post("/api/v1/studies", body, JSON)
    study_path = f"/studies/{run_until_idle(Study.objects.get()).pk}"
    predictions = list(csv.DictReader(io.StringIO(b"".join(upload(f"{study_path}/predict")).decode())))
    assert (len(predictions), {row["prediction"] for row in predictions}) == (120, {"yes", "no"})
    for name in ("best.json", "best.yaml", "best.py", "trials.csv", "model.joblib"):
        assert api.get(f"/api/v1{study_path}/{name}")["Content-Disposition"].startswith("attachment")

    assert "used by a study" in api.delete(path).json()["detail"][0]["message"]
    sample = api.post("/api/v1/samples/wine").json()
    assert api.get("/api/v1/datasets").json()["count"] == 2
    assert api.delete(f"/api/v1/datasets/{sample['id']}").status_code == 204
    assert "quadratic" in api.get("/api/v1/catalog").json()["plugins"]


@pytest.mark.parametrize(
    ("method", "path", "host", "status", "expected_message"),
    [
        ("GET", "/studies/1/ask", "localhost", 405, "takes POST"),
        ("PUT", "/catalog", "localhost", 405, "takes GET"),
        ("POST", "/studies/first/ask", "localhost", 404, "no such route"),
        ("GET", "/studies", "unlisted.invalid", 400, "HPO_WEB_HOSTS"),
    ],
)
def test_unrouted_request_returns_standard_error_body(api, method, path, host, status, expected_message):
    response = api.generic(method, f"/api/v1{path}", headers={"Host": host})
    assert (response.status_code, "Allow" in response) == (status, status == 405)
    assert expected_message in response.json()["detail"][0]["message"]


@pytest.mark.parametrize(
    "fields",
    [
        *(
            {name: "x"}
            for name in ("target", "task", "positive", "weight", "validation", "split_by", "queue")
        ),
        *({name: 2} for name in ("folds", "repeats", "test_share", "test_dataset")),
        {"features": ["x"]},
        {"trial_seconds": 5, "by_hand": True},
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_external_study_rejects_inapplicable_fields(api, fields):
    body = {"space": {"x": {"type": "int", "low": 0, "high": 1}}, "direction": "minimize"} | fields
    response = api.post("/api/v1/studies", body, "application/json")
    assert (response.status_code, response.json()["detail"][0]["field"]) == (422, next(iter(fields)))
