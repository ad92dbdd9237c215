"""Error responses for unhandled exceptions and unavailable services."""

import errno
import sys

from django import db
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string

from hpo_web.core import storage
from hpo_web.core.error_responses import create_error_response

DATABASE_ERRORS = (db.OperationalError, db.InterfaceError)  # the database is down, busy or out of space
DATABASE_UNAVAILABLE_MESSAGE = "The database is busy, unavailable or out of space. Try again in a moment."
STORAGE_UNAVAILABLE_MESSAGE = "The server's file storage is full or cannot be reached."
INTERNAL_ERROR_MESSAGE = "An internal error occurred. The server's log has the details."


def describe_unavailable_service(error: BaseException | None) -> str | None:
    """Return a message for users if `error` means that the database or storage is unavailable, or None."""
    if isinstance(error, DATABASE_ERRORS):
        return DATABASE_UNAVAILABLE_MESSAGE
    # An `OSError` has `errno`, and so has the `RemoteError` that reports one from a subprocess.
    is_disk_full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
    return (
        STORAGE_UNAVAILABLE_MESSAGE if is_disk_full or isinstance(error, storage.StorageUnavailable) else None
    )


def handle_server_error(request: HttpRequest) -> HttpResponse:
    """Respond to an unhandled exception. It reads no session, since the database may be unavailable."""
    cause = describe_unavailable_service(sys.exception()) or INTERNAL_ERROR_MESSAGE
    status = 500 if cause == INTERNAL_ERROR_MESSAGE else 503
    if request.path.startswith("/api/v1/"):
        reason = {"reason": "storage"} if cause == STORAGE_UNAVAILABLE_MESSAGE else {}
        return create_error_response(status, (None, cause), **reason)
    return HttpResponse(render_to_string("500.html", {"cause": cause}), status=status)
