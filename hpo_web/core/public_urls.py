"""Absolute URLs that users copy and share."""

from django.conf import settings
from django.http import HttpRequest


def build_public_url(request: HttpRequest, path: str) -> str:
    """Return the absolute URL of `path`.

    `PUBLIC_URL` takes precedence over the host of `request`, which may be internal to a reverse proxy.
    """
    return settings.PUBLIC_URL + path if settings.PUBLIC_URL else request.build_absolute_uri(path)
