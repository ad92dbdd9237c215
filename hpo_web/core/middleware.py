"""Middleware for authentication, security headers, request limits and API errors."""

from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from django.conf import settings
from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.http import HttpRequest, HttpResponse
from django.template.defaultfilters import filesizeformat
from django.urls import resolve
from django.utils.deprecation import MiddlewareMixin

from hpo_web.core.error_responses import create_error_response

GetResponse = Callable[[HttpRequest], HttpResponse]

# Plotly sets inline styles, and exports images through data: and blob: URLs.
CONTENT_SECURITY_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
    "object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)
PENDING_REQUEST_COOKIE = "hpo_web_pending_request"
FORM_OVERHEAD_BYTES = 1024**2
MAX_ID = 2**63 - 1
ROUTING_ERROR_MESSAGES = {
    400: "This host name is not allowed. HPO_WEB_HOSTS lists the allowed host names.",
    404: "There is no such route. /api/v1/docs lists them.",
}


class PageLoginRequiredMiddleware(LoginRequiredMiddleware):
    """Middleware that requires a login for pages. The API checks tokens instead, and returns 401."""

    def process_view(self, request: HttpRequest, *args: Any) -> Any:
        if request.resolver_match and request.resolver_match.namespace == "api":
            return None
        return super().process_view(request, *args)


class ClampPathIntegersMiddleware(MiddlewareMixin):
    """Middleware that clamps path integers to 64 bits, so that a huge id gives 404 and not a query error."""

    def process_view(self, request: HttpRequest, view: Any, args: Any, view_kwargs: dict[str, Any]) -> None:
        view_kwargs |= {
            name: min(value, MAX_ID) for name, value in view_kwargs.items() if isinstance(value, int)
        }


def answer_health_checks(get_response: GetResponse) -> GetResponse:
    """Wrap `get_response` to answer /healthz before CommonMiddleware validates the Host header.

    Kubernetes and load balancers send the pod's or instance's address as the host. The response holds no
    data and no URL, so DNS rebinding gains nothing from it.
    """

    def middleware(request: HttpRequest) -> HttpResponse:
        if request.path_info == "/healthz":
            return resolve(request.path_info).func(request)
        return get_response(request)

    return middleware


def add_content_security_policy(get_response: GetResponse) -> GetResponse:
    """Wrap `get_response` to set the Content-Security-Policy header on every response that has none."""

    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        response.headers.setdefault("Content-Security-Policy", CONTENT_SECURITY_POLICY)
        return response

    return middleware


def clear_pending_request_cookie(get_response: GetResponse) -> GetResponse:
    """Wrap `get_response` to delete the cookie that keeps loading-indicator.js's indicator visible."""

    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        if unquote(request.COOKIES.get(PENDING_REQUEST_COOKIE, "")) == request.path:
            response.delete_cookie(PENDING_REQUEST_COOKIE, samesite="Strict")
        return response

    return middleware


def convert_api_errors_to_json(get_response: GetResponse) -> GetResponse:
    """Wrap `get_response` to convert Django's API errors, such as an unknown path or host, to JSON."""

    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        status = response.status_code
        if status < 400 or not request.path.startswith("/api/v1/") or "json" in response["Content-Type"]:
            return response
        if allowed_methods := response.get("Allow"):
            error_response = create_error_response(
                status, (None, f"This route takes {allowed_methods}, and not {request.method}.")
            )
            error_response["Allow"] = allowed_methods
            return error_response
        return create_error_response(
            status, (None, ROUTING_ERROR_MESSAGES.get(status, response.reason_phrase))
        )

    return middleware


def reject_oversized_requests(get_response: GetResponse) -> GetResponse:
    """Wrap `get_response` to reject an excessive Content-Length before the body is written to disk."""

    def middleware(request: HttpRequest) -> HttpResponse:
        is_upload = request.content_type == "multipart/form-data"
        max_bytes = settings.MAX_TABLE_BYTES if is_upload else settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        content_length = request.META.get("CONTENT_LENGTH", "")
        # Django would read no body at all from a chunked request.
        if not content_length and "HTTP_TRANSFER_ENCODING" in request.META:
            return create_error_response(
                411, ("body", "Send the body with a Content-Length, and not in chunks.")
            )
        if content_length.isdecimal() and int(content_length) > max_bytes + FORM_OVERHEAD_BYTES * is_upload:
            field = "file" if is_upload else "body"
            return create_error_response(
                413, (field, f"The {field} is larger than the limit of {filesizeformat(max_bytes)}.")
            )
        return get_response(request)

    return middleware
