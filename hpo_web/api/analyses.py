"""Routes that return the analyses of a study."""

from typing import Annotated, Any

from django.http import HttpRequest
from ninja import Router, Status
from pydantic import Field

from hpo_web.accounts.access import get_readable_or_404
from hpo_web.analyses import scheduler, trial_columns
from hpo_web.api.bodies import ResponseBody
from hpo_web.api.trials import TrialOut
from hpo_web.studies.models import Study, Trial
from hpo_web.studies.transaction import Conflict
from optimizer import InputError
from optimizer.analysis.convergence import improvements
from optimizer.catalog.components import SURROGATES
from optimizer.number_format import replace_non_finite

WAIT_SECONDS = 2.0
ANALYSIS_RESPONSES = {200: dict[str, Any], 202: dict[str, Any]}

ObjectiveIndex = Annotated[int, Field(ge=0, description="The zero-based index of the objective to analyze.")]

router = Router(tags=["Analyses"])


class ConvergencePointOut(ResponseBody):
    """A trial that improved on all earlier trials."""

    number: int
    value: float
    test_value: float | None
    elapsed: float | None = Field(description="The seconds that the study had run when the trial ended.")


def _request_analysis(study: Study, name: str, *arguments: Any) -> Status[Any]:
    """Return the result of the analysis `name`, or a 202 response while it is being computed."""
    analysis = scheduler.request_analysis(study, name, *arguments, wait_seconds=WAIT_SECONDS)
    # A running study accepts a stale result, because its trials may end faster than an analysis does.
    is_running = study.running or (study.runner == Study.Runner.WORKERS and study.has_work)
    if analysis.result is None or not (analysis.is_current or is_running):
        return Status(202, {"message": "The analysis is being computed. Retry the request in a moment."})
    if "error" in analysis.result:
        raise Conflict(analysis.result["error"], "no_result")
    return Status(200, analysis.result | {"up_to_date": analysis.is_current})


def _get_study_to_analyze(request: HttpRequest, pk: int, objective: int, **axes: str) -> Study:
    """Return the study, after checking the `objective` index and the hyperparameter on each axis."""
    study = get_readable_or_404(request, Study, pk)
    if objective >= (objective_count := len(study.objectives)):
        raise InputError("objective", f"The index must be from 0 to {objective_count - 1}, not {objective}.")
    for axis, name in axes.items():
        if name not in study.space.spec:
            raise InputError(axis, f"The search space has no hyperparameter named {name!r}.")
    return study


@router.get("/studies/{int:pk}/importance", response=ANALYSIS_RESPONSES)
def get_importance(request: HttpRequest, pk: int, objective: ObjectiveIndex = 0) -> Status[Any]:
    """Get the importance of each hyperparameter.

    `signal` says whether any hyperparameter has a detectable effect. Each importance is a share of
    the variance, and has an interval.
    """
    return _request_analysis(
        _get_study_to_analyze(request, pk, objective), "importance", *[objective] * bool(objective)
    )


@router.get("/studies/{int:pk}/overfitting", response=ANALYSIS_RESPONSES)
def get_overfitting(request: HttpRequest, pk: int) -> Status[Any]:
    """Compare the validation scores with the test scores.

    The `verdict` is `none`, `optimistic`, `overtuned` or `unknown`. The response also has the
    plan's `warnings`, which affect both scores equally and so do not show in the verdict.
    """
    study = get_readable_or_404(request, Study, pk)
    response = _request_analysis(study, "overfitting")
    return Status(response.status_code, response.value | {"warnings": study.warnings})


@router.get("/studies/{int:pk}/outlook", response=ANALYSIS_RESPONSES)
def get_outlook(request: HttpRequest, pk: int) -> Status[Any]:
    """Get the gain over the baseline, whether more trials are likely to help, and advice."""
    return _request_analysis(get_readable_or_404(request, Study, pk), "outlook")


@router.get("/studies/{int:pk}/slice", response=ANALYSIS_RESPONSES)
def get_slice(
    request: HttpRequest, pk: int, x: str, objective: ObjectiveIndex = 0, surrogate: str = "gp"
) -> Status[Any]:
    """Get a surrogate model's prediction of the score along the hyperparameter `x`."""
    study = _get_study_to_analyze(request, pk, objective, x=x)
    return _request_analysis(study, "slice", x, objective, SURROGATES.get_available_entry(surrogate).name)


@router.get("/studies/{int:pk}/contour", response=ANALYSIS_RESPONSES)
def get_contour(
    request: HttpRequest, pk: int, x: str, y: str, objective: ObjectiveIndex = 0, surrogate: str = "gp"
) -> Status[Any]:
    """Get a surrogate model's prediction of the score over the hyperparameters `x` and `y`."""
    study = _get_study_to_analyze(request, pk, objective, x=x, y=y)
    if x == y:
        raise InputError("y", f"x and y must be different hyperparameters, but both are {x!r}.")
    return _request_analysis(
        study, "contour", x, y, objective, SURROGATES.get_available_entry(surrogate).name
    )


@router.get("/studies/{int:pk}/convergence", response=list[ConvergencePointOut])
def get_convergence(request: HttpRequest, pk: int) -> list[dict[str, Any]]:
    """List the eligible trials that improved on all earlier ones.

    Each `value` is the mean over reruns.
    """
    scores = trial_columns.load_trial_scores(get_readable_or_404(request, Study, pk))
    return [
        {
            "number": number,
            "value": scores.eligible_values[number],
            "test_value": replace_non_finite(scores.test_value[number]),
            "elapsed": replace_non_finite(scores.elapsed[number]),
        }
        for number in improvements(scores.eligible_values, scores.direction).tolist()
    ]


@router.get("/studies/{int:pk}/pareto", response=list[TrialOut])
def get_pareto_front(request: HttpRequest, pk: int) -> list[Trial]:
    """List the eligible trials on the Pareto front, with the best first.

    Their `values` are the means over reruns.
    """
    study = get_readable_or_404(request, Study, pk)
    eligible, mean_values = trial_columns.get_eligible_values(study)
    indices = eligible.get_pareto_front()
    values_by_number = dict(
        zip(eligible.numbers[indices].tolist(), mean_values[indices].tolist(), strict=True)
    )
    numbers, trials_by_number = list(values_by_number), {}
    for start in range(0, len(numbers), trial_columns.CHUNK_SIZE):
        chunk = study.trials.filter(number__in=numbers[start : start + trial_columns.CHUNK_SIZE])
        for trial in chunk.defer("log", "memo", "curve"):
            trial.value, *trial.other_values = values_by_number[trial.number]
            trials_by_number[trial.number] = trial
    return [trials_by_number[number] for number in numbers]
