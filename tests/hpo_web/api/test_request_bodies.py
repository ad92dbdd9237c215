"""Tests that every JSON body rejects unknown fields and accepts null in optional ones."""

import json
import re

from django.core.files.uploadedfile import SimpleUploadedFile

from hpo_web.importing.schemas import ImportRequest

UNKNOWN_FIELD = "unknown_field"


def build_body(schema, components, prefix=""):
    """Build a body with null in each optional field and an unknown field in each nested object.

    Return the body, the paths of the unknown fields, and the paths of the optional fields. Required
    scalars are omitted.
    """
    schema = schema.get("anyOf", schema.get("allOf", [schema]))[0]
    if "$ref" in schema:
        return build_body(components[schema["$ref"].rpartition("/")[2]], components, prefix)
    if "$ref" in schema.get("items", {}):
        item, unknown_paths, optional_paths = build_body(schema["items"], components, f"{prefix}0.")
        return [item], unknown_paths, optional_paths
    if "properties" not in schema:
        return None, set(), set()
    body, unknown_paths, optional_paths = {UNKNOWN_FIELD: 1}, {prefix + UNKNOWN_FIELD}, set()
    for name, field_schema in schema["properties"].items():
        if name not in schema.get("required", ()):
            body[name] = None
            optional_paths.add(prefix + name)
        elif (nested := build_body(field_schema, components, f"{prefix}{name}."))[0]:
            body[name] = nested[0]
            unknown_paths |= nested[1]
            optional_paths |= nested[2]
    return body, unknown_paths, optional_paths


def test_every_json_body_rejects_unknown_fields_and_accepts_null(api):
    openapi = api.get("/api/v1/openapi.json").json()
    operations = [
        (method, path, content["schema"])
        for path, methods in openapi["paths"].items()
        for method, operation in methods.items()
        if (content := operation.get("requestBody", {}).get("content", {}).get("application/json"))
    ]
    assert len(operations) > 20
    for method, path, schema in operations:
        body, unknown_paths, optional_paths = build_body(schema, openapi["components"]["schemas"])
        assert unknown_paths, f"{method} {path} has an untyped body"
        url = re.sub(r"\{\w+\}", "1", path)
        response = api.generic(method.upper(), url, json.dumps(body), "application/json", **api.defaults)
        assert response.status_code == 422, (method, path)
        rejected_paths = {detail["field"] for detail in response.json()["detail"]}
        assert unknown_paths <= rejected_paths and not optional_paths & rejected_paths, (method, path)


def test_import_settings_reject_unknown_fields_and_accept_null(api):
    def preview_import(settings):
        upload = SimpleUploadedFile("results.csv", b"rate,loss\n0.1,0.5\n0.2,0.4\n")
        return api.post("/api/v1/imports/preview", {"file": upload, "settings": json.dumps(settings)})

    assert preview_import(dict.fromkeys(ImportRequest.model_fields)).json() == preview_import({}).json()
    assert preview_import({UNKNOWN_FIELD: 1}).json()["detail"][0]["field"] == UNKNOWN_FIELD


def test_null_keeps_metadata_and_clears_budget_limit(api, create_external_worker):
    study = create_external_worker(trials=5, seconds=60)
    api.patch(study.path, {"name": None, "notes": "Kept"}, "application/json")
    api.patch(f"{study.path}/budget", {"trials": None, "drop_stop_rules": None}, "application/json")
    clone = study.post("/clone", {"name": None, "seed": None, "start": None}, 201)
    assert (clone["name"], clone["notes"], clone["state"]) == ("Copy of mine", "Kept", "paused")
    assert (clone["budget_trials"], clone["budget_seconds"]) == (None, 60)
