"""Ask-and-tell routes, through which an external worker runs a study's trials."""

from typing import Annotated, Any

from django.http import HttpRequest
from ninja import File, Router, UploadedFile
from pydantic import BeforeValidator, Field, RootModel, StrictFloat, model_validator

from hpo_web.accounts.access import get_writable_or_404
from hpo_web.api import trials
from hpo_web.api.bodies import ResponseBody
from hpo_web.api.trials import AttachmentOut, TrialOut
from hpo_web.compute.messages import TrialOutcome
from hpo_web.core.sanitization import sanitize_json
from hpo_web.studies.models import Attachment, Study, Trial
from hpo_web.studies.schemas import MAX_SECONDS, RequestBody
from hpo_web.studies.services import ask_tell, attachments, trial_heartbeats

MAX_ADDED_RESULTS = 100_000
MAX_METRICS = 1_000

OptionalScore = StrictFloat | None
NonNegativeFloat = Annotated[StrictFloat, Field(ge=0, le=1e150)]
LeaseSeconds = Annotated[
    float | None,
    Field(ge=1, le=MAX_SECONDS, description="The lease expires after this many seconds without a heartbeat."),
]
AttemptNumber = Annotated[int | None, Field(ge=1, le=10**9, description="The `attempt` that ask returned.")]

router = Router(tags=["Ask and tell"])


class AskIn(RequestBody):
    """A request for the next trial."""

    request_id: str = Field(
        "",
        max_length=200,
        coerce_numbers_to_str=True,
        description="A retry with the same `request_id` returns the same trial.",
    )
    worker: str = Field("", max_length=200, description="The worker's name, as the study's page shows it.")
    lease_seconds: LeaseSeconds = None


class ProgressIn(RequestBody):
    """The intermediate values and the log of a trial."""

    curve: list[tuple[Annotated[int, Field(ge=0, le=10**15)], OptionalScore]] = Field(
        [],
        max_length=ask_tell.MAX_CURVE_POINTS,
        description="Intermediate values as [step, score] pairs. They are added to those sent before.",
    )
    log: str | None = Field(None, description="Replaces the trial's log. A long log keeps only its end.")

    def to_progress(self) -> ask_tell.TrialProgress:
        """Convert the curve and the log to the type that the services take."""
        return ask_tell.TrialProgress(self.curve, self.log)


class HeartbeatIn(ProgressIn):
    """A lease renewal, optionally with the trial's progress."""

    attempt: AttemptNumber = None
    lease_seconds: LeaseSeconds = None


class HeartbeatOut(ResponseBody):
    """The status of a trial after a heartbeat."""

    stop: bool = Field(
        description="If true, the trial was discarded, cancelled or reassigned. Stop it, and do not tell."
    )
    state: str
    reports: int = Field(description="The number of intermediate values that the trial now has.")


class ReleaseIn(RequestBody):
    """A request to return an unfinished trial to its study."""

    attempt: AttemptNumber = None


class ResultIn(RequestBody):
    """The result of a trial."""

    value: OptionalScore | Annotated[list[OptionalScore], Field(min_length=1, max_length=100)] = Field(
        description="The score, or a list for several objectives. null, NaN or an infinity records a failure."
    )
    test_value: OptionalScore = Field(None, description="The test score. The search never uses it.")
    train_value: OptionalScore = None
    noise: Annotated[NonNegativeFloat | None, BeforeValidator(sanitize_json)] = Field(
        None, description="The standard error of `value`."
    )
    metrics: dict[Annotated[str, Field(max_length=200)], OptionalScore] = Field({}, max_length=MAX_METRICS)
    seconds: NonNegativeFloat | None = None
    error: str = Field("", description="The error message of a failed trial. It makes `value` optional.")
    discarded: bool = Field(
        False, description="Whether you stopped the trial early, so `value` is its last intermediate value."
    )

    @model_validator(mode="before")
    @classmethod
    def _allow_error_without_value(cls, data: Any) -> Any:
        return {"value": None} | data if isinstance(data, dict) and data.get("error") else data

    def to_outcome(self) -> TrialOutcome:
        """Convert the result to the type that the services take."""
        values = tuple(self.value) if isinstance(self.value, list) else (self.value,)
        field_names = {"test_value", "train_value", "noise", "metrics", "seconds", "error", "discarded"}
        return TrialOutcome(values, **self.model_dump(include=field_names))


class TellIn(ResultIn, ProgressIn):
    """The result of a trial, optionally with its remaining intermediate values and its log."""


class AddedResultIn(ResultIn):
    """A configuration that was evaluated elsewhere, with its result."""

    params: dict[str, Any]


class AddedResultsIn(RootModel[list[AddedResultIn]]):
    """A list of results that were obtained elsewhere."""

    root: list[AddedResultIn] = Field(max_length=MAX_ADDED_RESULTS, fail_fast=True)


class AddedCountOut(ResponseBody):
    """The number of results that were added."""

    added: int


@router.post("/studies/{int:pk}/ask", response=TrialOut)
def ask(request: HttpRequest, pk: int, body: AskIn | None = None) -> Trial:
    """Get the next trial to run.

    If no trial is available, the response is a 409 whose `reason` says whether to ask again.
    """
    return ask_tell.ask(get_writable_or_404(request, Study, pk), **dict(body or ()))


@router.post("/studies/{int:pk}/trials/{int:number}/tell", response=TrialOut)
def tell(request: HttpRequest, pk: int, number: int, body: TellIn) -> Trial:
    """Record the result of a trial.

    The first result is final. Sending it again changes nothing, and sending a different one returns
    409.
    """
    study = get_writable_or_404(request, Study, pk)
    return ask_tell.tell(study, number, body.to_outcome(), body.to_progress())


@router.post("/studies/{int:pk}/trials/{int:number}/heartbeat", response=HeartbeatOut)
def heartbeat(request: HttpRequest, pk: int, number: int, body: HeartbeatIn | None = None) -> dict[str, Any]:
    """Renew a trial's lease, report intermediate values, and check whether to stop."""
    body = body or HeartbeatIn.model_validate({})
    study = get_writable_or_404(request, Study, pk)
    trial, should_continue = trial_heartbeats.record_heartbeat(
        study, number, body.attempt, body.lease_seconds, body.to_progress()
    )
    return {"stop": not should_continue, "state": trial.state, "reports": len(trial.curve)}


@router.post("/studies/{int:pk}/trials/{int:number}/release", response=TrialOut)
def release(request: HttpRequest, pk: int, number: int, body: ReleaseIn | None = None) -> Trial:
    """Return an unfinished trial to the study, for the next worker that asks."""
    study = get_writable_or_404(request, Study, pk)
    return ask_tell.release_trial(study, number, body.attempt if body else None)


@router.post("/studies/{int:pk}/trials/{int:number}/files", response={201: AttachmentOut})
def attach_file(request: HttpRequest, pk: int, number: int, file: File[UploadedFile]) -> Attachment:
    """Attach a file to a trial, replacing any file with the same name."""
    return attachments.attach_file(get_writable_or_404(request, Study, pk), number, file)


@trials.router.post("/studies/{int:pk}/trials", response={201: AddedCountOut}, tags=router.tags)
def add_trials(
    request: HttpRequest,
    pk: int,
    body: AddedResultsIn,
    request_id: Annotated[str, Field(max_length=100)] = "",
) -> dict[str, int]:
    """Add results that were obtained elsewhere.

    Either all results are added or none is. A retry with the same `request_id` adds nothing.
    """
    results = [(result.params, result.to_outcome()) for result in body.root]
    return {"added": ask_tell.add_results(get_writable_or_404(request, Study, pk), results, request_id)}
