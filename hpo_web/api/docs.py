"""The OpenAPI schema, and a documentation page that loads nothing from other servers."""

from typing import Any

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from ninja import NinjaAPI, Router
from ninja.security import SessionAuth

from hpo_web.api.auth import TokenAuth
from hpo_web.api.bodies import MAX_JSON_DEPTH
from hpo_web.api.errors import ErrorOut
from hpo_web.core.error_responses import create_error_response

DESCRIPTION = (
    "Send `Authorization: Bearer TOKEN` with every request. A JSON body can have up to 32 MB and "
    f"{MAX_JSON_DEPTH} levels of nesting. Ask, heartbeat and tell are safe to retry."
)


def build_openapi_schema(api: NinjaAPI) -> dict[str, Any]:
    """Return the schema of `api`, with an error response and a summary for every operation."""
    schema = api.get_openapi_schema()
    error_schema = ErrorOut.model_json_schema(ref_template="#/components/schemas/{model}")
    schema["components"]["schemas"] |= error_schema.pop("$defs") | {"ErrorOut": error_schema}
    content = {"application/json": {"schema": {"$ref": "#/components/schemas/ErrorOut"}}}
    for operations in schema["paths"].values():
        for operation in operations.values():
            operation["responses"]["4XX"] = {"description": "Client error", "content": content}
            # Ninja's default summary is the function's name. Use the first paragraph of its docstring.
            operation["summary"], _, operation["description"] = operation["description"].partition("\n\n")
    return schema


def create_router(api: NinjaAPI) -> Router:
    """Create the router that documents `api`. Add it last, because it also handles every unknown path."""
    router, token_or_session = Router(), [TokenAuth(), SessionAuth()]

    @router.get("/openapi.json", auth=token_or_session, include_in_schema=False, url_name="schema")
    def get_schema(request: HttpRequest) -> JsonResponse:
        return JsonResponse(build_openapi_schema(api))

    @router.get("/docs", auth=token_or_session, include_in_schema=False, url_name="docs")
    def show_docs(request: HttpRequest) -> HttpResponse:
        return render(request, "api/docs.html")

    @router.api_operation(["GET", "POST", "PUT", "PATCH", "DELETE"], "/{path:path}", include_in_schema=False)
    def reject_unknown_route(request: HttpRequest, path: str) -> JsonResponse:
        return create_error_response(404, (None, "There is no such route. /api/v1/docs lists them."))

    return router
