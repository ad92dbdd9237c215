"""Routes that change an existing study and its trials."""

from datetime import datetime
from typing import Any, Literal

from django.http import HttpRequest
from ninja import Router
from pydantic import Field

from hpo_web.accounts.access import get_readable_or_404, get_request_user, get_writable_or_404
from hpo_web.api import studies
from hpo_web.api.bodies import ResponseBody
from hpo_web.api.studies import StudyOut
from hpo_web.api.trials import TrialOut
from hpo_web.execution.models import Worker
from hpo_web.studies.models import SearchSpace, Study, Trial
from hpo_web.studies.schemas import MAX_SECONDS, MAX_TRIALS, RequestBody
from hpo_web.studies.services import budgets, management, refit, space_edits, trial_actions
from optimizer import InputError, Space

router = Router(tags=["Steering"])


class BudgetExtensionIn(RequestBody):
    """The trials and seconds to add to a study's budget."""

    trials: int = Field(0, ge=0, le=MAX_TRIALS)
    seconds: float = Field(0, ge=0, le=MAX_SECONDS, allow_inf_nan=False)


class SpaceIn(RequestBody):
    """A search space with its constraints."""

    space: dict[str, Any]
    constraints: list[Any] = []

    def to_space(self) -> Space:
        """Parse and validate the search space."""
        return Space.from_dict(self.space, self.constraints)


class SpaceEditIn(SpaceIn):
    """A new version of a study's search space."""

    based_on: int | None = Field(
        None, description="The version that you edited. The response is 409 if it is no longer the latest."
    )


class WidenRangeIn(RequestBody):
    """A new lower or upper bound for a hyperparameter."""

    parameter: str
    side: Literal["low", "high"]
    bound: int | float


class SpaceOut(ResponseBody):
    """A stored search space with its constraints."""

    space: dict[str, Any] = Field(validation_alias="spec")
    constraints: list[Any]
    created: datetime


class SpaceVersionOut(SpaceOut):
    """One version of a study's search space."""

    version: int


class ConfigurationIn(RequestBody):
    """A configuration to evaluate."""

    params: dict[str, Any]


class ExclusionIn(RequestBody):
    """The reason for excluding a trial."""

    reason: str


@studies.router.patch("/studies/{int:pk}", response=StudyOut, tags=router.tags)
def describe_study(request: HttpRequest, pk: int, body: management.MetadataUpdate) -> Study:
    """Rename a study, set its notes or tags, or archive or unarchive it."""
    return management.update_metadata(get_writable_or_404(request, Study, pk).pk, body)


@studies.router.delete("/studies/{int:pk}", response={204: None}, tags=router.tags)
def delete_study(request: HttpRequest, pk: int) -> None:
    """Delete a study permanently, with its trials, model and files.

    The study may be running. Its dataset is not deleted.
    """
    management.delete_study(get_writable_or_404(request, Study, pk).pk)


@router.post("/studies/{int:pk}/clone", response={201: StudyOut})
def clone_study(request: HttpRequest, pk: int, body: management.CloneRequest) -> Study:
    """Create a study with the same settings, split and search space, and no trials."""
    return management.clone_study(get_writable_or_404(request, Study, pk), get_request_user(request), body)


@router.post("/studies/{int:pk}/refit", response=StudyOut)
def refit_model(request: HttpRequest, pk: int) -> Study:
    """Fit the final model again with the installed packages.

    The study's state is `finishing` until the model is fitted.
    """
    return refit.request_refit(get_writable_or_404(request, Study, pk).pk, Worker.get_served_queues())


@router.patch("/studies/{int:pk}/budget", response=StudyOut)
def change_budget(request: HttpRequest, pk: int, body: budgets.BudgetUpdate) -> Study:
    """Change a study's budget.

    A finished study continues if the new `trials` or `seconds` allows more trials.
    """
    return budgets.update_budget(get_writable_or_404(request, Study, pk).pk, body)


@router.post("/studies/{int:pk}/extend", response=StudyOut)
def extend_budget(request: HttpRequest, pk: int, body: BudgetExtensionIn) -> Study:
    """Add trials or seconds to a study's budget.

    If the study has both limits, the other one is raised to allow for the addition.
    """
    study = get_writable_or_404(request, Study, pk)
    if not (body.trials or body.seconds):
        raise InputError("trials", "Set trials or seconds to the amount to add, which must be above 0.")
    return budgets.extend_budget(study, body.trials, body.seconds)


@router.put("/studies/{int:pk}/space", response=StudyOut)
def edit_space(request: HttpRequest, pk: int, body: SpaceEditIn) -> Study:
    """Replace a study's search space with a new version, keeping all existing trials."""
    return space_edits.update_space(get_writable_or_404(request, Study, pk), body.to_space(), body.based_on)


@router.post("/studies/{int:pk}/space/widen", response=StudyOut)
def widen_range(request: HttpRequest, pk: int, body: WidenRangeIn) -> Study:
    """Widen the range of one hyperparameter."""
    study = get_writable_or_404(request, Study, pk)
    return space_edits.widen_bound(study, body.parameter, body.side, body.bound)


@router.get("/studies/{int:pk}/space/versions", response=list[SpaceVersionOut])
def list_space_versions(request: HttpRequest, pk: int) -> list[SearchSpace]:
    """List the versions of a study's search space, with the oldest first."""
    return list(get_readable_or_404(request, Study, pk).spaces.order_by("version"))


@router.post("/studies/{int:pk}/queue", response={201: TrialOut})
def queue_configuration(request: HttpRequest, pk: int, body: ConfigurationIn) -> Trial:
    """Queue a configuration to run next.

    It runs even if the budget is spent. A configuration that was already evaluated runs as a
    replicate.
    """
    return trial_actions.enqueue_trial(get_writable_or_404(request, Study, pk), body.params)


@router.post("/studies/{int:pk}/trials/{int:number}/cancel", response=TrialOut)
def cancel_trial(request: HttpRequest, pk: int, number: int) -> Trial:
    """Cancel a queued or running trial."""
    return trial_actions.cancel_trial(get_writable_or_404(request, Study, pk), number)


@router.post("/studies/{int:pk}/trials/{int:number}/retry", response=TrialOut)
def retry_trial(request: HttpRequest, pk: int, number: int) -> Trial:
    """Run a failed or cancelled trial again, with the same number."""
    return trial_actions.retry_trial(get_writable_or_404(request, Study, pk), number)


@router.post("/studies/{int:pk}/trials/{int:number}/exclude", response=TrialOut)
def exclude_trial(request: HttpRequest, pk: int, number: int, body: ExclusionIn) -> Trial:
    """Exclude a trial's result from the search, the recommendation, the analyses and the final model."""
    return trial_actions.exclude_trial(get_writable_or_404(request, Study, pk), number, body.reason)


@router.post("/studies/{int:pk}/trials/{int:number}/restore", response=TrialOut)
def restore_trial(request: HttpRequest, pk: int, number: int) -> Trial:
    """Restore the result of an excluded trial."""
    return trial_actions.restore_trial(get_writable_or_404(request, Study, pk), number)
