"""Live pages: the browser polls a page's URL with its ETag, and gets either 304 or the updated page."""

import hashlib
import time
from collections.abc import Callable
from functools import wraps
from typing import Any

from django.db.models import Count, Sum
from django.http import HttpRequest, HttpResponse, HttpResponseNotModified
from django.shortcuts import render
from django.views.decorators.http import require_GET

from hpo_web.accounts.access import get_readable_or_404
from hpo_web.analyses.rate_limit import TokenBucket
from hpo_web.pages.dashboard.study_dashboard import StudyDashboard
from hpo_web.studies.models import Study

RETRY_SECONDS = 2  # A page with a pending analysis is rendered this often, which requests the analysis again.
MIN_POLL_INTERVAL_SECONDS = 0.6
OVERHEAD_SECONDS = 0.005  # CPU time per poll outside `render_live_page`: session, study query, compression.

cpu_budget = TokenBucket(refill_rate=0.06, capacity=1.0)

TemplateAndContext = tuple[str, dict[str, Any]]


def render_live_page(
    request: HttpRequest,
    etag_inputs: Any,
    build_page: Callable[[], TemplateAndContext],
    dashboard: StudyDashboard | None = None,
) -> HttpResponse:
    """Render a page, or return 304 if the request's ETag is current.

    Args:
        request: A page load or a poll.
        etag_inputs: A value whose `repr` changes whenever the page would change.
        build_page: Returns the template name and the context. It is not called for a 304 response.
        dashboard: If it has a pending analysis, the ETag expires within `RETRY_SECONDS`.

    Returns:
        The response. Its `Poll-After` header is the delay until the next poll, in milliseconds.
    """
    start_time = time.thread_time()
    response = _render_if_modified(request, etag_inputs, build_page, dashboard)
    if "If-None-Match" in request.headers:
        cpu_budget.consume(time.thread_time() - start_time + OVERHEAD_SECONDS)
    response["Poll-After"] = round(1000 * max(MIN_POLL_INTERVAL_SECONDS, cpu_budget.wait_seconds))
    return response


def _render_if_modified(
    request: HttpRequest,
    etag_inputs: Any,
    build_page: Callable[[], TemplateAndContext],
    dashboard: StudyDashboard | None,
) -> HttpResponse:
    digest = hashlib.sha256(repr((request.get_full_path(), etag_inputs)).encode()).hexdigest()[:20]
    stable_etag, expiring_etag = f'W/"{digest}"', f'W/"{digest}-{time.time() // RETRY_SECONDS:.0f}"'
    if request.headers.get("If-None-Match") in (stable_etag, expiring_etag):
        return HttpResponseNotModified()
    template, context = build_page()

    def get_etag() -> str:
        return expiring_etag if dashboard and dashboard.has_pending_analysis else stable_etag

    if "If-None-Match" in request.headers:  # A poll must not consume the next page's flash messages.
        context["messages"] = ()
    response = render(request, template, context | {"etag": get_etag})
    response["ETag"], response["Cache-Control"] = get_etag(), "no-store"
    return response


def live_study_view(view: Callable[..., TemplateAndContext]) -> Callable[..., HttpResponse]:
    """Turn `view(dashboard, **url_kwargs)` into a live page, with `study` and `dashboard` in its context."""

    @require_GET
    @wraps(view)
    def live_view(request: HttpRequest, pk: int, **url_kwargs: Any) -> HttpResponse:
        study = get_readable_or_404(request, Study, pk)
        dashboard = StudyDashboard(study, request.GET)

        def build_page() -> TemplateAndContext:
            template, context = view(dashboard, **url_kwargs)
            return template, context | {"study": study, "dashboard": dashboard}

        analysis_revisions = study.analyses.aggregate(Count("pk"), Sum("revision"))
        etag_inputs = (study.created, study.revision, dashboard.status, analysis_revisions)
        return render_live_page(request, etag_inputs, build_page, dashboard)

    return live_view
