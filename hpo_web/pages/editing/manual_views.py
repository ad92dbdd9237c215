"""Views of a manual study, which suggest experiments and record their results."""

from contextlib import suppress
from typing import Any

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_GET, require_POST

from hpo_web.accounts.access import get_writable_or_404
from hpo_web.compute.messages import TrialOutcome
from hpo_web.core.formatting import format_number
from hpo_web.pages.editing.manual_forms import CustomResultForm, ResultForm
from hpo_web.pages.form_errors import flash_errors
from hpo_web.pages.request_parsing import parse_ids
from hpo_web.studies.models import Study, Trial
from hpo_web.studies.services import ask_tell, recommendation
from hpo_web.studies.transaction import Conflict
from optimizer import InputError

MAX_OPEN_SUGGESTIONS = 100
RECENT_TRIAL_COUNT = 10
WORKER_NAME = "by hand"


def _get_manual_study_or_404(request: HttpRequest, pk: int) -> Study:
    study = get_writable_or_404(request, Study, pk)
    if study.runner != Study.Runner.MANUAL:
        raise Http404
    return study


def _suggest_trial(study: Study, revision: object) -> None:
    """Ask for a trial. A repeated request, such as a double click, has the same `revision` and trial."""
    ask_tell.ask(study, WORKER_NAME, request_id=f"{WORKER_NAME} {revision}")


def suggest_if_idle(study: Study) -> None:
    """Ask for a new trial unless `study` has a running one or cannot start one."""
    study = Study.objects.get(pk=study.pk)
    if not study.running:
        with suppress(Conflict):
            _suggest_trial(study, study.revision)


def _render_page(request: HttpRequest, study: Study, *bound_forms: ResultForm) -> HttpResponse:
    """Render the Experiments tab. `bound_forms` replace the empty forms that have the same prefix."""
    forms_by_prefix = {form.prefix: form for form in bound_forms}
    running_trials = study.trials.filter(state=Trial.State.RUNNING).order_by("number")[:MAX_OPEN_SUGGESTIONS]
    ended_trials = study.trials.exclude(state__in=Trial.UNFINISHED_STATES)
    recent_trials = ended_trials.order_by("-finished", "-number")[:RECENT_TRIAL_COUNT]

    def build_row(trial: Trial) -> dict[str, Any]:
        params = study.space.order_params(trial.params).items()
        return {
            "trial": trial,
            "params": [
                (name, "null" if value is None else format_number(value, 6)) for name, value in params
            ],
        }

    context = {
        "study": study,
        "tab": "manual-results",
        "best": recommendation.get_recommended_trial(study),
        "suggestions": [
            build_row(trial)
            | {"form": forms_by_prefix.get(f"t{trial.number}") or ResultForm(study, f"t{trial.number}")}
            for trial in running_trials
        ],
        "recent_results": [build_row(trial) for trial in recent_trials],
        "custom_form": forms_by_prefix.get("own") or CustomResultForm(study),
        "can_suggest": study.has_work and study.running < MAX_OPEN_SUGGESTIONS,
    }
    return render(request, "editing/manual_results.html", context)


@require_GET
def show_manual_results(request: HttpRequest, pk: int) -> HttpResponse:
    """Show the open suggestions and the latest results of study `pk`."""
    return _render_page(request, _get_manual_study_or_404(request, pk))


@require_POST
def submit_results(request: HttpRequest, pk: int) -> HttpResponse:
    """Save the results entered for all open suggestions of study `pk`.

    All are saved whichever button was pressed, so that none is lost.
    """
    study, form_data = _get_manual_study_or_404(request, pk), request.POST
    numbers = parse_ids(form_data, "trial")[:MAX_OPEN_SUGGESTIONS]
    invalid_forms = [form for number in numbers if (form := _save_result(request, study, number))]
    if "suggest" in form_data:
        with flash_errors(request):
            _suggest_trial(Study.objects.get(pk=pk), form_data["suggest"][:20])
    suggest_if_idle(study)
    if invalid_forms:
        return _render_page(request, _get_manual_study_or_404(request, pk), *invalid_forms)
    return redirect("manual-results", pk)


def _save_result(request: HttpRequest, study: Study, number: int) -> ResultForm | None:
    """Save, fail or skip trial `number` as posted. Return its form if the entered result is invalid."""
    get_object_or_404(study.trials, number=number)
    form = ResultForm(study, f"t{number}", request.POST)
    if request.POST.get("skip") == str(number):
        ask_tell.skip_trial(study, number)
        return None
    if request.POST.get("fail") == str(number):
        outcome = TrialOutcome(error=form.note or "The experiment failed.")
    elif form.is_valid():
        outcome = form.to_outcome()
    else:
        return form if form.has_changed() else None
    with flash_errors(request):
        ask_tell.tell(study, number, outcome, ask_tell.TrialProgress(log=form.note))
    return None


@require_POST
def add_custom_result(request: HttpRequest, pk: int) -> HttpResponse:
    """Add to study `pk` the result of a configuration that was not suggested."""
    study = _get_manual_study_or_404(request, pk)
    form = CustomResultForm(study, request.POST)
    if form.is_valid():
        try:
            result = (form.to_params(), form.to_outcome())
            ask_tell.add_results(study, [result], form.cleaned_data["once"], log=form.note)
        except InputError as error:
            form.add_error(None, error.message)
        else:
            messages.success(request, "The result was added.")
            return redirect("manual-results", pk)
    return _render_page(request, study, form)
