"""The view that serves plotly.js from the `plotly` package, so that pages need no CDN or vendored copy.

The 5 MB script dominates the time to the first plot, so it is compressed once and served as immutable.
"""

import gzip
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_GET

_PACKAGE = distribution("plotly")
SCRIPT_PATH = Path(str(_PACKAGE.locate_file("plotly/package_data/plotly.min.js")))
URL_PATH = f"assets/plotly-{_PACKAGE.version}.js"
# Makes Chromium compile the script eagerly while it loads, instead of lazily on the main thread.
_COMPILE_HINT = b"//# allFunctionsCalledOnLoad\n"


def _read_script() -> bytes:
    return _COMPILE_HINT + SCRIPT_PATH.read_bytes()


@cache
def _compress_script() -> bytes:
    return gzip.compress(_read_script(), compresslevel=2)


@login_not_required
@require_GET
def serve_script(request: HttpRequest) -> HttpResponse:
    """Return plotly.js, compressed with gzip if the browser accepts it."""
    headers = {"Cache-Control": "public, max-age=31536000, immutable", "Vary": "Accept-Encoding"}
    if "gzip" not in request.headers.get("Accept-Encoding", ""):
        return HttpResponse(_read_script(), "text/javascript; charset=utf-8", headers=headers)
    headers["Content-Encoding"] = "gzip"
    return HttpResponse(_compress_script(), "text/javascript; charset=utf-8", headers=headers)
