"""Views that list and compare studies."""

from django.core.paginator import Paginator
from django.db.models import Count, Max, QuerySet, Sum
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_GET

from hpo_web.accounts.access import get_request_user
from hpo_web.analyses import scheduler, trial_columns
from hpo_web.pages.dashboard import study_list
from hpo_web.pages.dashboard.polling import TemplateAndContext, render_live_page
from hpo_web.pages.figures import base, convergence
from hpo_web.pages.request_parsing import parse_ids
from hpo_web.studies.models import Study

STUDIES_PER_PAGE = 25


def _get_etag_inputs(studies: QuerySet[Study]) -> object:
    return studies.aggregate(Count("pk"), Max("created"), Sum("revision"))


def _load_rows(studies: QuerySet[Study]) -> list[tuple[Study, study_list.StudySummary]]:
    studies = studies.select_related("dataset").defer("report", "dataset__preview", "dataset__columns")
    return [(study, study_list.summarize_study(study)) for study in studies]


@require_GET
def list_studies(request: HttpRequest) -> HttpResponse:
    """Show one page of the studies that match the search, as a live page."""
    studies = Study.objects.readable_by(get_request_user(request))

    def build_page() -> TemplateAndContext:
        scheduler.prestart_pool()
        search = study_list.search_studies(studies, request.GET)
        page = Paginator(search.study_ids, STUDIES_PER_PAGE).get_page(request.GET.get("page"))
        rows = _load_rows(studies.filter(pk__in=list(page)).order_by("-pk"))
        return "dashboard/study_list.html", {"page": page, "rows": rows, "search": search}

    return render_live_page(request, _get_etag_inputs(studies), build_page)


@require_GET
def compare_studies(request: HttpRequest) -> HttpResponse:
    """Show the convergence of the studies in the `study` query parameters, as a live page."""
    study_ids = parse_ids(request.GET, "study")
    studies = Study.objects.readable_by(get_request_user(request)).filter(
        pk__in=study_ids[: len(base.SERIES_COLORS)]
    )

    def build_page() -> TemplateAndContext:
        rows = _load_rows(studies.order_by("pk"))
        names = [study.name for study, _ in rows]
        labeled_scores = []
        for study, _ in rows:
            label = study.name if names.count(study.name) == 1 else f"#{study.pk} {study.name}"
            labeled_scores.append((label, trial_columns.load_trial_scores(study)))
        metrics = {(summary.metric_label, study.direction) for study, summary in rows}
        requested_axis = request.GET.get("along", "")
        x_axis = requested_axis if requested_axis in convergence.X_AXIS_LABELS else "trial"
        metric = rows[0][1].metric_label if len(metrics) == 1 else ""
        return "dashboard/compare_studies.html", {
            "rows": rows,
            "x_axis": x_axis,
            "figure": convergence.plot_convergence_comparison(labeled_scores, metric, x_axis),
            "is_incomparable": len(metrics) > 1 or len({study.dataset_id for study, _ in rows}) > 1,
            "is_truncated": len(study_ids) > len(base.SERIES_COLORS),
        }

    return render_live_page(request, _get_etag_inputs(studies), build_page)
