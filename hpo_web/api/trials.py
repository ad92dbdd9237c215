"""Routes that return trials and their attached files."""

from datetime import datetime
from typing import Any, Literal

from django.db.models import F
from django.http import FileResponse, HttpRequest
from ninja import Query, Router
from pydantic import Field

from hpo_web.accounts.access import get_readable_or_404
from hpo_web.api.bodies import ResponseBody
from hpo_web.api.downloads import BINARY_RESPONSE_SPEC
from hpo_web.api.pagination import PageOut, PaginationQuery
from hpo_web.core import storage
from hpo_web.core.sanitization import sanitize_json
from hpo_web.studies.models import Study, Trial

router = Router(tags=["Trials"])


class TrialOut(ResponseBody):
    """A trial with its configuration and result."""

    number: int
    state: str = Field(description=f"One of {', '.join(Trial.State.values)}.")
    params: dict[str, Any]
    value: float | None
    values: list[float]
    test_value: float | None
    train_value: float | None
    folds: list[float | None]
    metrics: dict[str, float | None]
    seconds: float | None
    replicate: int = Field(description="Above 0 for a deliberate repeat. Run it with a different seed.")
    continues: int | None = Field(description="The number of the discarded trial that this one continues.")
    attempt: int = Field(description="The number of times that the trial was assigned to a worker.")
    worker: str
    error: str
    excluded: str = Field(description="Why the result is excluded. It is empty for other trials.")


class AttachmentOut(ResponseBody):
    """A file that is attached to a trial, with its size in bytes."""

    name: str
    size: int


class TrialDetailOut(TrialOut):
    """A trial with its intermediate values, log and attached files."""

    noise: float | None
    started: datetime | None
    finished: datetime | None
    curve: list[tuple[int, float | None]]
    log: str
    files: list[AttachmentOut]


class TrialListQuery(PaginationQuery):
    """The query parameters that filter and sort the list of trials."""

    limit: int = Field(100, ge=1, le=100_000)
    state: Trial.State | None = None
    sort: Literal["number", "newest", "best"] = "number"


_ORDERING_BY_SORT: dict[str, list[Any]] = {
    "number": ["number"],
    "newest": ["-number"],
    "best": [F("cost").asc(nulls_last=True), "number"],
}


@router.get("/studies/{int:pk}/trials", response=PageOut[TrialOut])
def list_trials(request: HttpRequest, pk: int, query: Query[TrialListQuery]) -> dict[str, Any]:
    """List a study's trials."""
    study = get_readable_or_404(request, Study, pk)
    field_names = TrialOut.model_fields.keys() - {"values"}
    trials = study.trials.values(*field_names, "other_values").order_by(*_ORDERING_BY_SORT[query.sort])
    if query.state is None and query.sort == "number":
        # Trial numbers are consecutive, so an index lookup replaces the slower OFFSET.
        items = trials.filter(number__gte=query.offset)[: query.limit]
        page: dict[str, Any] = {"count": study.next_number, "items": list(items)}
    else:
        page = query.paginate(trials.filter(state=query.state) if query.state else trials)
    for row in page["items"]:
        row["values"] = [] if row["value"] is None else [row["value"], *row["other_values"]]
    return page


@router.get("/studies/{int:pk}/trials/{int:number}", response=TrialDetailOut)
def get_trial(request: HttpRequest, pk: int, number: int) -> dict[str, Any]:
    """Get a trial with its intermediate values, log and attached files."""
    trial = get_readable_or_404(request, Study, pk).trials.get(number=number)
    return vars(trial) | {"values": trial.values, "files": list(trial.attachments.all())}


@router.get("/studies/{int:pk}/trials/{int:number}/files/{name}", openapi_extra=BINARY_RESPONSE_SPEC)
def download_file(request: HttpRequest, pk: int, number: int, name: str) -> FileResponse:
    """Download a file that is attached to a trial."""
    trial = get_readable_or_404(request, Study, pk).trials.get(number=number)
    attachment = trial.attachments.get(name=sanitize_json(name))
    return storage.build_download_response(attachment.stored_file, attachment.name)
