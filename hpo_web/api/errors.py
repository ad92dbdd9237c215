"""Exception handlers that turn errors into responses of one format.

The body is `{"detail": [{"field", "message"}]}`, and a 409 also has a `reason`.
`hpo_web.core.server_errors` uses the same format for exceptions that have no handler here.
"""

from typing import Any

from django.core.exceptions import ObjectDoesNotExist, PermissionDenied, SuspiciousOperation
from django.http import Http404, HttpRequest, JsonResponse
from django.http.multipartparser import MultiPartParserError
from ninja import NinjaAPI
from ninja.errors import AuthenticationError, HttpError, ValidationError
from pydantic import BaseModel, Field

from hpo_web.api.bodies import BodyParseError
from hpo_web.core.error_responses import create_error_response
from hpo_web.core.validation import format_field_path
from hpo_web.datasets.errors import AmbiguousTargetError
from hpo_web.studies.transaction import Conflict
from optimizer import InputError

MAX_ERROR_DETAILS = 20


class ErrorDetailOut(BaseModel):
    """One cause of an error, with the request field that it concerns."""

    field: str | None
    message: str


class ErrorOut(BaseModel):
    """The body of every error response."""

    detail: list[ErrorDetailOut]
    reason: str | None = Field(
        None,
        description="The cause of a 409. After `full` or `paused`, ask again later. After `failing` (paused "
        "by consecutive failures) or `finished`, stop. `ended` means that the trial has a different result.",
    )
    fixes: list[tuple[str, dict[str, Any]]] | None = Field(
        None,
        description="The choices of a 422 about an ambiguous target. Each is a label, and the body for "
        "`POST /datasets/ID/read` that applies the choice.",
    )


def _handle_validation_error(request: HttpRequest, error: Any) -> JsonResponse:
    messages_by_field: dict[str, str] = {}
    for detail in error.errors[:MAX_ERROR_DETAILS]:
        # The location begins with the part of the request, and the name of the route's parameter.
        field = format_field_path(detail["loc"][2:] or detail["loc"][1:]) or "body"
        # A union reports one error for each of its members, so only the first is kept.
        messages_by_field.setdefault(field, detail["msg"])
    return create_error_response(422, *messages_by_field.items())


def _handle_ambiguous_target(request: HttpRequest, error: Any) -> JsonResponse:
    return create_error_response(422, (error.field, error.format_api_message()), fixes=error.notice.fixes)


def _handle_http_error(request: HttpRequest, error: Any) -> JsonResponse:
    if isinstance(error.__cause__, BodyParseError):
        return create_error_response(400, ("body", str(error.__cause__)))
    return create_error_response(error.status_code, (None, str(error)))


def _handle_authentication_error(request: HttpRequest, error: Any) -> JsonResponse:
    response = create_error_response(
        401, ("Authorization", "Send a valid API token, as: Authorization: Bearer TOKEN")
    )
    response["WWW-Authenticate"] = "Bearer"
    return response


def _handle_not_found(request: HttpRequest, error: Any) -> JsonResponse:
    # The message is the same in both cases, so that it does not reveal which objects exist.
    message = "The requested resource does not exist, or this token has no access to it."
    return create_error_response(404, (None, message))


def _handle_malformed_request(request: HttpRequest, error: Any) -> JsonResponse:
    return create_error_response(400, ("body", f"The request cannot be read: {error}"))


def register_exception_handlers(api: NinjaAPI) -> None:
    """Register a handler on `api` for each exception that a client's request can cause."""
    handlers: dict[type[Exception], Any] = {
        InputError: lambda request, error: create_error_response(422, (error.field, error.message)),
        AmbiguousTargetError: _handle_ambiguous_target,
        Conflict: lambda request, error: create_error_response(409, (None, str(error)), reason=error.reason),
        ValidationError: _handle_validation_error,
        HttpError: _handle_http_error,
        AuthenticationError: _handle_authentication_error,
        PermissionDenied: lambda request, error: create_error_response(403, (None, str(error))),
        Http404: _handle_not_found,
        ObjectDoesNotExist: _handle_not_found,
        MultiPartParserError: _handle_malformed_request,
        SuspiciousOperation: _handle_malformed_request,
    }
    for exception_class, handler in handlers.items():
        api.add_exception_handler(exception_class, handler)
