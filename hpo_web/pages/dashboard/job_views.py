"""Views of a job, which tunes one workflow on several datasets."""

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_GET, require_POST

from hpo_web.accounts.access import get_readable_or_404, get_request_user
from hpo_web.pages.dashboard import study_list
from hpo_web.pages.dashboard.polling import TemplateAndContext, render_live_page
from hpo_web.pages.dashboard.status import get_status
from hpo_web.pages.form_errors import flash_errors
from hpo_web.studies.models import Study
from hpo_web.studies.services import jobs
from hpo_web.studies.services.lifecycle import LIFECYCLE_ACTIONS


@require_GET
def show_job(request: HttpRequest, pk: int) -> HttpResponse:
    """Show the progress and the studies of job `pk` as a live page."""
    studies = jobs.get_job_studies_or_404(get_request_user(request), pk)
    warnings = {
        study.name: status.message for study in studies if (status := get_status(study)).needs_attention
    }

    def build_page() -> TemplateAndContext:
        return "dashboard/job.html", {
            "job": studies[0].job,
            "state": jobs.get_job_state(studies),
            "is_editable": get_readable_or_404(request, Study, studies[0].pk).is_editable,
            "trial_count": sum(study.spent_trial_count for study in studies),
            "percent": round(100 * sum(study.progress for study in studies) / len(studies)),
            "warnings": list(warnings.items()),
            "rows": [(study, study_list.summarize_study(study)) for study in studies],
        }

    revisions = [(study.created, study.revision) for study in studies]
    return render_live_page(request, (revisions, warnings), build_page)


@require_POST
def apply_job_action(request: HttpRequest, pk: int, action: str) -> HttpResponse:
    """Apply the lifecycle `action` to all studies of job `pk`."""
    if action not in LIFECYCLE_ACTIONS:
        raise Http404
    with flash_errors(request):
        jobs.apply_job_action(get_request_user(request), pk, action)
    return redirect("job", pk)
