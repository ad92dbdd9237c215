"""The import page.

The browser sends the file with each request, so an abandoned import leaves nothing on the server.
"""

import json
from dataclasses import replace
from pathlib import Path

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods
from django_htmx.http import HttpResponseClientRedirect

from hpo_web.accounts.access import get_request_user
from hpo_web.compute.process.pool import foreground_pool
from hpo_web.importing import services, tasks
from hpo_web.importing.schemas import UnconfirmedImportError
from hpo_web.pages.form_errors import catch_form_errors
from hpo_web.pages.setup.import_forms import ImportConfirmationForm, parse_import_request
from optimizer import InputError


@require_http_methods(["GET", "POST"])
def import_study(request: HttpRequest) -> HttpResponse:
    """Show the page on GET. On POST, propose how to import the file, or import it if confirmed."""
    if request.method == "GET":
        foreground_pool.prestart_processes(tasks.preload_readers)
        return render(request, "setup/import_study.html", {"max_bytes": settings.MAX_TABLE_BYTES})
    # The page also posts when it loads, in case the browser restored a chosen file.
    if not (upload := request.FILES.get("file")):
        return HttpResponse()
    try:
        import_request = parse_import_request(request.POST)
        if import_request.test_score == import_request.score:
            import_request.test_score = None
        proposal = services.propose_import(upload, import_request)
    except InputError as error:
        return render(request, "setup/partials/import_proposal.html", {"error": error.message})
    name = request.POST.get("name")
    if name in proposal.studies:  # The name was prefilled from the previously selected study.
        name = None
    proposal = replace(proposal, name=name or proposal.name or Path(upload.name or "").stem)
    form = ImportConfirmationForm(
        get_request_user(request),
        proposal,
        import_request,
        request.POST if "confirm" in request.POST else None,
    )
    if form.is_valid():
        try:
            with catch_form_errors(form):
                study = services.import_study(get_request_user(request), upload, form.to_request())
                return HttpResponseClientRedirect(study.get_absolute_url())
        except UnconfirmedImportError as error:
            form.add_error(None, str(error))
    questions = [
        (question["message"], [(label, json.dumps(fix)) for label, fix in question["fixes"]])
        for question in proposal.questions
    ]
    return render(
        request,
        "setup/partials/import_proposal.html",
        {"proposal": proposal, "form": form, "questions": questions},
    )
