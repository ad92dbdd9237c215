"""Tests of the OpenAPI schema."""

from pathlib import Path

from hpo_web.api import api
from hpo_web.api.docs import build_openapi_schema


def test_operation_ids_are_stable():
    """Generated clients name their methods after them."""
    expected = Path(__file__).with_name("operation_ids.txt").read_text().split()
    paths = api.get_openapi_schema()["paths"].values()
    actual = {operation["operationId"] for operations in paths for operation in operations.values()}
    assert set(expected) <= actual


def test_every_operation_has_a_one_line_summary():
    for path, operations in build_openapi_schema(api)["paths"].items():
        for method, operation in operations.items():
            assert operation["summary"].endswith(".") and "\n" not in operation["summary"], (method, path)
