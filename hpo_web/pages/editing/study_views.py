"""Views for a study's settings and for actions on the whole study."""

from django import forms
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_POST

from hpo_web.accounts.access import get_request_user, get_writable_or_404
from hpo_web.execution.models import Worker
from hpo_web.pages.editing.forms import BudgetForm, DescriptionForm
from hpo_web.pages.form_errors import catch_form_errors, flash_errors
from hpo_web.studies.models import Study
from hpo_web.studies.services import budgets, management, refit, space_edits
from hpo_web.studies.services.lifecycle import LIFECYCLE_ACTIONS


@require_http_methods(["GET", "POST"])
def edit_settings(request: HttpRequest, pk: int) -> HttpResponse:
    """Show the Settings tab of study `pk`, or save whichever of its two forms was posted."""
    study, form_name = get_writable_or_404(request, Study, pk), request.POST.get("form")
    budget_form = BudgetForm(study, request.POST if form_name == "budget" else None)
    description_form = DescriptionForm(study, request.POST if form_name == "description" else None)
    if budget_form.is_valid():
        with catch_form_errors(budget_form):
            updated_study = budgets.update_budget(pk, budget_form.to_budget())
            if study.has_ended and not updated_study.has_ended:
                messages.success(request, "The study is running again.")
                return redirect(study)
            messages.success(request, "The budget is saved.")
            return redirect("study-settings", pk)
    if description_form.is_valid():
        with catch_form_errors(description_form):
            management.update_metadata(pk, description_form.to_description())
            messages.success(request, "The name, tags and notes are saved.")
            return redirect("study-settings", pk)
    context = {
        "study": study,
        "budget_form": budget_form,
        "description_form": description_form,
        "is_budget_spent": budgets.is_budget_spent(study),
    }
    return render(request, "editing/settings.html", context)


@require_POST
def archive_study(request: HttpRequest, pk: int) -> HttpResponse:
    """Archive study `pk`, or unarchive it if "restore" is posted."""
    archived = "restore" not in request.POST
    study = management.update_metadata(
        get_writable_or_404(request, Study, pk).pk, management.MetadataUpdate(archived=archived)
    )
    return redirect(study)


@require_POST
def clone_study(request: HttpRequest, pk: int) -> HttpResponse:
    """Clone study `pk` and redirect to the clone's settings."""
    clone = management.clone_study(
        get_writable_or_404(request, Study, pk), get_request_user(request), management.CloneRequest()
    )
    return redirect("study-settings", clone.pk)


@require_POST
def refit_model(request: HttpRequest, pk: int) -> HttpResponse:
    """Request a refit of the final model of study `pk`."""
    study = get_writable_or_404(request, Study, pk)
    with flash_errors(request):
        refit.request_refit(pk, Worker.get_served_queues())
    return redirect("study-model", pk) if study.task else redirect(study)


@require_http_methods(["GET", "POST"])
def delete_study(request: HttpRequest, pk: int) -> HttpResponse:
    """Ask for confirmation on GET, and delete study `pk` on POST."""
    study = get_writable_or_404(request, Study, pk)
    if request.method == "GET":
        return render(request, "editing/confirm_delete.html", {"study": study})
    management.delete_study(pk)
    messages.success(request, f"Deleted {study.name}.")
    return redirect("studies")


class _AdviceForm(forms.Form):
    trials = forms.IntegerField(required=False, min_value=1)
    parameter = forms.CharField(required=False, strip=False)
    side = forms.ChoiceField(required=False, choices=[("low", "low"), ("high", "high")])
    bound = forms.FloatField(required=False)


@require_POST
def apply_advice(request: HttpRequest, pk: int) -> HttpResponse:
    """Widen the posted bound, if any, and continue study `pk` if it has ended."""
    study, form = get_writable_or_404(request, Study, pk), _AdviceForm(request.POST)
    if form.is_valid():
        with catch_form_errors(form):
            data = form.cleaned_data
            if data["side"] and data["bound"] is not None:
                bound = int(data["bound"]) if data["bound"].is_integer() else data["bound"]
                space_edits.widen_bound(study, data["parameter"], data["side"], bound)
                messages.success(request, f"The range of {data['parameter']} now reaches {bound}.")
            if study.has_ended:
                budgets.continue_study(get_writable_or_404(request, Study, pk), data["trials"])
                messages.success(request, "The study is running again.")
    for errors in form.errors.values():
        messages.error(request, str(errors[0]))
    return redirect(study)


@require_POST
def apply_study_action(request: HttpRequest, pk: int, action: str) -> HttpResponse:
    """Apply the lifecycle `action` to study `pk`.

    Redirect to the posted `next` URL if it belongs to the study.
    """
    study = get_writable_or_404(request, Study, pk)
    if action not in LIFECYCLE_ACTIONS:
        raise Http404
    with flash_errors(request):
        LIFECYCLE_ACTIONS[action](study.pk)
    next_url = request.POST.get("next", "")
    is_safe = next_url.startswith(study.get_absolute_url()) and next_url.isprintable()
    return redirect(next_url if is_safe else study)
