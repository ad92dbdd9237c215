"""Routes that create, list, pause, resume and stop studies."""

from datetime import datetime
from typing import Any

from django.http import HttpRequest
from ninja import Field, Query, Router, Schema, Status

from hpo_web.accounts.access import get_readable_or_404, get_request_user, get_writable_or_404
from hpo_web.api.pagination import PageOut, PaginationQuery
from hpo_web.core.public_urls import build_public_url
from hpo_web.core.sanitization import sanitize_json
from hpo_web.studies.models import Study
from hpo_web.studies.schemas import StudyRequest
from hpo_web.studies.services import (
    creation,
    exports,
    joining,
    lifecycle,
    listing,
    planning,
    recommendation,
    wakeups,
)
from hpo_web.studies.services.failures import summarize_failures

router = Router(tags=["Studies"])


class StudySummaryOut(Schema):
    """A study, as it appears in a list."""

    id: int
    name: str
    url: str
    tags: list[str]
    archived: bool
    project_id: int | None
    created: datetime
    state: Study.State
    reason: str = Field(description="Why the study paused or ended.")
    runner: Study.Runner
    metric: str
    direction: str
    counts: dict[str, int]
    budget_trials: int | None
    budget_seconds: float | None
    seconds_spent: float
    best_value: float | None

    @staticmethod
    def resolve_url(study: Study, context: dict[str, Any]) -> str:
        """Return the study's URL. The `context` has a route's `request`, or the command line's `base_url`."""
        path = study.get_absolute_url()
        if "request" in context:
            return build_public_url(context["request"], path)
        return context["base_url"] + path

    @staticmethod
    def resolve_counts(study: Study) -> dict[str, int]:
        """Return the number of trials of `study` in each state."""
        return study.trial_counts_by_state

    @staticmethod
    def resolve_best_value(study: Study) -> float | None:
        """Return the score of the recommended trial of `study`, or None if there is none."""
        best = recommendation.get_recommended_trial(study) if study.complete else None
        return best.value if best else None


class PlanWarningOut(Schema):
    """A warning that the data or its split could make the scores optimistic."""

    message: str
    kind: str = Field(description="One of `leak`, `id`, `group`, `time` and `order`.")
    column: str | None
    applied: bool = Field(description="Whether the plan corrects for it. If not, scores may be optimistic.")
    scores: dict[str, float] = Field(description="The loss of a simple model under each validation scheme.")


class StudyOut(StudySummaryOut):
    """A study with its settings, search space and results."""

    objectives: list[dict[str, str]]
    limits: dict[str, float]
    notes: str
    space: dict[str, Any]
    space_version: int
    constraints: list[Any]
    search: dict[str, Any] = Field(
        description="The search method, seed, discarding rule and stop conditions."
    )
    dataset: int | None = Field(validation_alias="dataset_id")
    plugin: str
    parallel: int | None
    trial_seconds: float | None
    failures: list[str] = Field(description="The number of failed trials, and their most common errors.")
    report: dict[str, Any] | None = Field(description="The final model's report, for a study on a table.")
    warnings: list[PlanWarningOut]

    @staticmethod
    def resolve_failures(study: Study) -> list[str]:
        """Return the summary of the failed trials of `study`."""
        return summarize_failures(study)

    @staticmethod
    def resolve_limits(study: Study) -> dict[str, float]:
        """Return the metric limits of `study`, by metric name."""
        return dict(study.limits)

    @staticmethod
    def resolve_space(study: Study) -> dict[str, Any]:
        """Return the specification of each hyperparameter in the current search space of `study`."""
        return study.space.spec

    @staticmethod
    def resolve_constraints(study: Study) -> list[Any]:
        """Return the constraints of the current search space of `study`."""
        return study.space.constraints


class StudyListQuery(PaginationQuery):
    """The query parameters that filter the list of studies."""

    name: str | None = Field(None, description="Return only studies with exactly this name.")
    search: str | None = Field(None, description="Return only studies whose name contains this text.")
    state: Study.State | None = None


class BestTrialOut(Schema):
    """The recommended trial of a study."""

    study: str
    number: int
    params: dict[str, Any]
    metric: str
    direction: str
    value: float
    test_value: float | None
    rule: str = Field(description="The rule that selected this trial.")
    warnings: list[PlanWarningOut]


@router.post("/studies", response={201: StudyOut, 200: StudyOut})
def create_study(request: HttpRequest, body: StudyRequest, join: bool = False) -> Status[Study]:
    """Create a study and start it.

    With `join`, an existing study of the same name is returned instead, with status 200.
    """
    user = get_request_user(request)
    study, created = joining.create_or_join(user, body) if join else (creation.create_study(user, body), True)
    wakeups.wake_workers(study)
    return Status(201 if created else 200, study)


@router.post("/plan", response=dict[str, Any])
def preview_plan(request: HttpRequest, body: StudyRequest) -> dict[str, Any]:
    """Get the plan for a study on a table, without creating the study."""
    plan = planning.plan_study(get_request_user(request), body)
    return sanitize_json(
        {
            "task": plan.task.to_dict(),
            "space": plan.space.to_dict(),
            "constraints": plan.space.constraints_to_list(),
            "baseline": plan.baseline,
            "notes": plan.notes,
            "warnings": plan.warnings,
        }
    )


@router.get("/studies", response=PageOut[StudySummaryOut])
def list_studies(request: HttpRequest, query: Query[StudyListQuery]) -> dict[str, Any]:
    """List your studies, with the newest first."""
    return query.paginate(
        listing.filter_studies(get_request_user(request), query.name, query.search, query.state)
    )


@router.get("/studies/{int:pk}", response=StudyOut)
def get_study(request: HttpRequest, pk: int) -> Study:
    """Get a study."""
    return get_readable_or_404(request, Study, pk)


@router.get("/studies/{int:pk}/best", response=BestTrialOut)
def get_best(request: HttpRequest, pk: int) -> dict[str, Any]:
    """Get the recommended trial and its configuration."""
    study = get_readable_or_404(request, Study, pk)
    return exports.build_configuration(study, exports.require_best(study))


@router.post("/studies/{int:pk}/pause", response=StudyOut)
def pause_study(request: HttpRequest, pk: int) -> Study:
    """Pause a study. Running trials finish, and no new ones start."""
    return lifecycle.pause_study(get_writable_or_404(request, Study, pk).pk)


@router.post("/studies/{int:pk}/resume", response=StudyOut)
def resume_study(request: HttpRequest, pk: int) -> Study:
    """Resume a paused study."""
    return lifecycle.resume_study(get_writable_or_404(request, Study, pk).pk)


@router.post("/studies/{int:pk}/stop", response=StudyOut)
def stop_study(request: HttpRequest, pk: int) -> Study:
    """Stop a study now, and cancel its running trials."""
    return lifecycle.stop_study(get_writable_or_404(request, Study, pk).pk)
