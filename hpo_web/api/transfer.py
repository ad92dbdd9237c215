"""Routes for transfer learning from past studies, and for jobs on several datasets."""

from typing import Any, Literal

from django.http import HttpRequest
from ninja import Field, Router, Schema

from hpo_web.accounts.access import get_readable_or_404, get_request_user
from hpo_web.api.studies import StudySummaryOut
from hpo_web.core.public_urls import build_public_url
from hpo_web.studies.models import Study
from hpo_web.studies.schemas import StudyRequest
from hpo_web.studies.services import jobs, planning, transfer

router = Router(tags=["Past studies"])


class ProposedSourceOut(Schema):
    """A past study that is proposed as a source for a new study."""

    id: int
    name: str
    match: float = Field(description="How well its search space covers the new one, from 0 to 1.")


class SourceOut(Schema):
    """A past study that a study learns from."""

    id: int | None = Field(description="The study's id, or null if it was deleted or you have no access.")
    name: str | None
    results: int | None = Field(description="The number of results copied, or null within the same job.")
    weight: float = Field(description="The source's weight in the latest suggestion.")
    advised: int = Field(description="The number of trials that the source influenced.")


class JobOut(Schema):
    """A job, which has one study for each of its datasets."""

    id: int
    name: str
    url: str
    state: Study.State
    studies: list[StudySummaryOut]


@router.post("/past", response=list[ProposedSourceOut])
def propose_past(request: HttpRequest, body: StudyRequest) -> list[dict[str, Any]]:
    """List the past studies that a new study would learn from, without creating the study."""
    proposals = planning.propose_past_studies(get_request_user(request), body).studies
    return [{"id": study.pk, "name": study.name, "match": match} for study, match in proposals]


@router.get("/studies/{int:pk}/sources", response=list[SourceOut])
def list_sources(request: HttpRequest, pk: int) -> list[dict[str, Any]]:
    """List the past studies that a study learns from, with the highest weight first."""
    study = get_readable_or_404(request, Study, pk)
    return [
        {
            "id": source.study and source.study.pk,
            "name": source.study and source.study.name,
            "results": source.result_count,
            "weight": source.weight,
            "advised": source.influenced_trial_count,
        }
        for source in transfer.get_weighted_sources(study, get_request_user(request))
    ]


@router.post("/jobs", response={201: JobOut})
def create_job(request: HttpRequest, body: jobs.JobRequest) -> dict[str, Any]:
    """Create and start a job that tunes one workflow on several datasets."""
    return get_job(request, jobs.create_job(get_request_user(request), body).pk)


@router.get("/jobs/{int:pk}", response=JobOut)
def get_job(request: HttpRequest, pk: int) -> dict[str, Any]:
    """Get a job and its studies."""
    studies = jobs.get_job_studies_or_404(get_request_user(request), pk)
    job = studies[0].job
    assert job
    url = build_public_url(request, job.get_absolute_url())
    return {"id": pk, "name": job.name, "url": url, "state": jobs.get_job_state(studies), "studies": studies}


@router.post("/jobs/{int:pk}/{action}", response=JobOut)
def control_job(request: HttpRequest, pk: int, action: Literal["pause", "resume", "stop"]) -> dict[str, Any]:
    """Pause, resume or stop all studies of a job."""
    jobs.apply_job_action(get_request_user(request), pk, action)
    return get_job(request, pk)
