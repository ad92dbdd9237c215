"""The JSON format of all API errors, whether they come from a route, middleware or a server error."""

from typing import Any

from django.http import JsonResponse


def create_error_response(status: int, *details: tuple[str | None, str], **extra_fields: Any) -> JsonResponse:
    """Create an API error response.

    Args:
        status: The HTTP status code.
        *details: (field, message) pairs. The field is None if no single field caused the error.
        **extra_fields: Other top-level keys of the body, such as `reason`.

    Returns:
        A response whose body lists the pairs under `detail`.
    """
    detail = [{"field": field, "message": message} for field, message in details]
    return JsonResponse({"detail": detail, **extra_fields}, status=status)
