"""The view that sets up a job, which tunes one workflow on several datasets."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from hpo_web.accounts.access import get_request_user
from hpo_web.datasets.errors import AmbiguousTargetError
from hpo_web.pages.form_errors import add_field_error
from hpo_web.pages.setup.job_forms import JobForm
from hpo_web.studies.services import jobs
from optimizer import InputError


@require_http_methods(["GET", "POST"])
def set_up_job(request: HttpRequest) -> HttpResponse:
    """Show the job form, or create the job."""
    user, question = get_request_user(request), None
    form = JobForm(user, request.POST or None)
    try:
        if form.is_valid() and (data := form.apply_answer()):
            form = JobForm(user, data)
        if form.is_valid():
            return redirect(jobs.create_job(user, form.to_request()))
    except InputError as error:
        add_field_error(form, form.get_field_name(error.field), error.message)
        question = error if isinstance(error, AmbiguousTargetError) else None
    return render(request, "setup/job.html", {"form": form, "question": question})
