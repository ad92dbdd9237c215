"""Views that edit a study's search space and manage saved spaces."""

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from hpo_web.accounts.access import get_request_user, get_writable_or_404
from hpo_web.pages import space_field
from hpo_web.pages.editing.forms import SavedSpaceForm, StudySpaceForm
from hpo_web.pages.form_errors import catch_form_errors
from hpo_web.pages.request_parsing import parse_ids
from hpo_web.spaces import text_formats
from hpo_web.studies.models import SavedSpace, StoredSpace, Study
from hpo_web.studies.services import budgets, saved_spaces, space_edits

SPACES_PER_PAGE = 50


def _format_space(space: StoredSpace) -> str:
    return text_formats.format_json(space.spec, space.constraints)


@require_http_methods(["GET", "POST"])
def edit_study_space(request: HttpRequest, pk: int) -> HttpResponse:
    """Show the requested version of the space of study `pk`, or save the posted space as a new version."""
    study = get_writable_or_404(request, Study, pk)
    displayed_space = (
        study.spaces.filter(version__in=parse_ids(request.GET, "version")[:1]).first() or study.space
    )
    data = request.POST.copy()
    form = StudySpaceForm(
        data or None, initial={"space": _format_space(displayed_space), "based_on": study.space_version}
    )
    if form.is_valid():
        with catch_form_errors(form):
            updated_study = space_edits.update_space(study, form.to_space(), form.cleaned_data["based_on"])
            if updated_study.space_version == study.space_version:
                messages.info(request, "The search space has not changed.")
            else:
                messages.success(request, f"Saved as version {updated_study.space_version} of the space.")
            return redirect("study-space", pk)
        data["based_on"] = str(study.space_version)  # After a conflict warning, the next save succeeds.
    context = {
        "study": study,
        "form": form,
        "displayed_space": displayed_space,
        "signed_task": study.task and space_field.sign_task(study.task),
        "history": space_edits.list_space_versions(study),
        "extra_trials": budgets.is_budget_spent(study) and budgets.get_default_extension(study),
    }
    return render(request, "editing/space.html", context)


@require_GET
def list_saved_spaces(request: HttpRequest) -> HttpResponse:
    """Show one page of the user's saved spaces."""
    spaces = SavedSpace.objects.readable_by(get_request_user(request)).order_by("name")
    return render(
        request,
        "editing/saved_space_list.html",
        {"page": Paginator(spaces, SPACES_PER_PAGE).get_page(request.GET.get("page"))},
    )


@require_http_methods(["GET", "POST"])
def edit_saved_space(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    """Edit the saved space `pk`, or create one if `pk` is None."""
    saved_space = None if pk is None else get_writable_or_404(request, SavedSpace, pk)
    form = SavedSpaceForm(
        request.POST or None,
        initial={"name": saved_space.name, "space": _format_space(saved_space)} if saved_space else {},
    )
    if form.is_valid():
        with catch_form_errors(form):
            saved_space = saved_spaces.save_space(
                get_request_user(request), form.cleaned_data["name"], form.to_space(), saved_space
            )
            messages.success(request, f"Saved {saved_space.name}.")
            return redirect("saved-spaces")
    return render(request, "editing/saved_space_form.html", {"form": form, "saved_space": saved_space})


@require_POST
def delete_saved_space(request: HttpRequest, pk: int) -> HttpResponse:
    """Delete the saved space `pk`."""
    get_writable_or_404(request, SavedSpace, pk).delete()
    return redirect("saved-spaces")
