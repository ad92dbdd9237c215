"""Views that set up a study without a table."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from hpo_web.accounts.access import get_request_user
from hpo_web.compute import plugins, tasks
from hpo_web.compute.process.pool import foreground_pool
from hpo_web.pages.editing import manual_views
from hpo_web.pages.form_errors import catch_form_errors
from hpo_web.pages.setup.external_forms import ExternalStudyForm, ManualStudyForm, PluginStudyForm
from hpo_web.pages.setup.forms import BaseStudyForm
from hpo_web.spaces import text_formats
from hpo_web.studies.models import Study
from hpo_web.studies.services import creation, planning, transfer, wakeups
from optimizer import InputError, Space

require_get_or_post = require_http_methods(["GET", "POST"])


@require_get_or_post
def set_up_external_study(request: HttpRequest) -> HttpResponse:
    """Set up a study whose trials run on external workers."""
    return _handle_setup_form(request, ExternalStudyForm(request.POST or None), kind="external")


@require_get_or_post
def set_up_manual_study(request: HttpRequest) -> HttpResponse:
    """Set up a study whose results are entered manually."""
    return _handle_setup_form(request, ManualStudyForm(request.POST or None), kind="manual")


@require_get_or_post
def set_up_plugin_study(request: HttpRequest) -> HttpResponse:
    """Set up a study of the plug-in in the `workflow` query parameter, or else list the plug-ins."""
    plugins_by_name = planning.get_registered_plugins()
    errors = foreground_pool.call(tasks.workflows.list_plugin_errors) if plugins.list_targets() else []
    context = {"kind": "plugin", "plugins": plugins_by_name.values(), "errors": errors}
    if plugin := plugins_by_name.get(request.GET.get("workflow", "")):
        return _handle_setup_form(request, PluginStudyForm(plugin, request.POST or None), **context)
    return render(request, "setup/plugins.html", context)


def _propose_sources(request: HttpRequest, form: BaseStudyForm) -> transfer.ProposedSources:
    """Propose past studies by search space only, because the other fields may still be empty."""
    try:
        return transfer.propose_sources(
            get_request_user(request), Space.from_dict(*text_formats.parse_space(form["space"].value() or ""))
        )
    except InputError:
        return transfer.ProposedSources()


def _handle_setup_form(request: HttpRequest, form: BaseStudyForm, **context: Any) -> HttpResponse:
    """Render the section that htmx requested, or create the study, or render the whole form."""
    form.add_project_field(get_request_user(request))
    if request.headers.get("HX-Target") == "search-options":
        form.is_valid()
        return render(request, "setup/partials/search_options.html", {"form": form})
    if request.headers.get("HX-Target") == "past-studies":
        return render(
            request,
            "setup/partials/transfer_sources.html",
            {"form": form, "proposed_sources": _propose_sources(request, form)},
        )
    if form.is_valid():
        with catch_form_errors(form):
            study = creation.create_study(get_request_user(request), form.to_request())
            wakeups.wake_workers(study)
            if study.runner != Study.Runner.MANUAL:
                return redirect(study)
            manual_views.suggest_if_idle(study)
            return redirect("manual-results", study.pk)
    foreground_pool.prestart_processes(tasks.preloading.preload_tasks)
    return render(request, "setup/external_study.html", context | {"form": form})
