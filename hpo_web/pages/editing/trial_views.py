"""Views that queue a configuration and apply actions to a trial."""

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_http_methods, require_POST

from hpo_web.accounts.access import get_writable_or_404
from hpo_web.pages.editing import parameter_inputs
from hpo_web.pages.request_parsing import parse_ids
from hpo_web.spaces.drafts import parse_token
from hpo_web.studies.models import Study, Trial
from hpo_web.studies.services import recommendation, trial_actions
from hpo_web.studies.transaction import Conflict
from optimizer import InputError

TRIAL_ACTIONS = {
    "cancel": trial_actions.cancel_trial,
    "retry": trial_actions.retry_trial,
    "restore": trial_actions.restore_trial,
}


def _get_source_trial(request: HttpRequest, study: Study) -> Trial | None:
    """Return the trial that prefills the form: the one in the `from` parameter, or the recommended one."""
    if numbers := parse_ids(request.GET, "from"):
        return get_object_or_404(study.trials, number=numbers[0])
    best = recommendation.get_recommended_trial(study)
    return best.trial if best else None


@require_http_methods(["GET", "POST"])
def queue_trial(request: HttpRequest, pk: int) -> HttpResponse:
    """Show the form for a configuration of study `pk`, update its active inputs for htmx, or queue it."""
    study, error_message = get_writable_or_404(request, Study, pk), ""
    source_trial = _get_source_trial(request, study)
    inputs = parameter_inputs.create_inputs(
        study.space.build_space(), source_trial.params if source_trial else {}, request.POST
    )
    if "queue" in request.POST and not any(field.error for field in inputs):
        if any(f"param.{field.name}" not in request.POST for field in inputs):
            error_message = (
                "Your choices activate more hyperparameters. Check their values and queue it again."
            )
        else:
            try:
                trial = trial_actions.enqueue_trial(
                    study, {field.name: parse_token(field.text) for field in inputs}
                )
            except InputError as error:
                error_message = error.message
            else:
                is_paused = study.state == Study.State.PAUSED
                paused_note = " The trial runs when the study is resumed." if is_paused else ""
                messages.success(request, f"Queued as trial {trial.number}.{paused_note}")
                return redirect("trial", pk, trial.number)
    context = {
        "study": study,
        "source_trial": source_trial,
        "inputs": inputs,
        "error": error_message,
        "tab": "study-trials",
    }
    if "HX-Request" in request.headers:
        return render(request, "editing/partials/parameter_inputs.html", context)
    return render(request, "editing/queue_trial.html", context)


@require_POST
def apply_trial_action(request: HttpRequest, pk: int, number: int, action: str) -> HttpResponse:
    """Apply `action`, which is cancel, retry, exclude or restore, to trial `number` of study `pk`."""
    study = get_writable_or_404(request, Study, pk)
    try:
        if action == "exclude":
            trial_actions.exclude_trial(study, number, request.POST.get("reason", ""))
        elif action in TRIAL_ACTIONS:
            TRIAL_ACTIONS[action](study, number)
        else:
            raise Http404
    except Trial.DoesNotExist:
        raise Http404 from None
    except (Conflict, InputError) as error:
        messages.error(request, str(error))
    else:
        if action == "retry" and study.state == Study.State.PAUSED:
            messages.info(request, "The trial runs when the study is resumed.")
    return redirect("trial", pk, number)
