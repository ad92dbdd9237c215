"""Routes that import and export studies."""

from dataclasses import asdict

from django.http import FileResponse, HttpRequest, JsonResponse
from ninja import File, Form, Router, UploadedFile

from hpo_web.accounts.access import get_readable_or_404, get_request_user
from hpo_web.api.downloads import BINARY_RESPONSE_SPEC
from hpo_web.api.studies import StudyOut
from hpo_web.core.error_responses import create_error_response
from hpo_web.importing import services
from hpo_web.importing.archive import writer
from hpo_web.importing.schemas import ImportProposal, ImportRequest, UnconfirmedImportError
from hpo_web.studies.models import Study
from hpo_web.studies.services.downloads import create_file_response

_SETTINGS_FIELD = Form(
    "{}", description=f"A JSON object with any of {', '.join(ImportRequest.model_fields)}."
)

router = Router(tags=["Import and export"])


@router.post("/imports", response={201: StudyOut})
def import_study(
    request: HttpRequest, file: File[UploadedFile], settings: str = _SETTINGS_FIELD
) -> Study | JsonResponse:
    """Import a study from another tool's file or from a study archive.

    A direction or bounds that the file lacks are never assumed. If `settings` does not supply them,
    the response is a 422 with the `reason` `unconfirmed` and a `proposal`.
    """
    try:
        return services.import_study(get_request_user(request), file, ImportRequest.from_json(settings))
    except UnconfirmedImportError as error:
        proposal = error.proposal
        return create_error_response(
            422, *proposal.missing.items(), reason="unconfirmed", proposal=asdict(proposal)
        )


@router.post("/imports/preview", response=ImportProposal)
def preview_import(
    request: HttpRequest, file: File[UploadedFile], settings: str = _SETTINGS_FIELD
) -> ImportProposal:
    """Preview an import without storing anything.

    `missing` lists the settings that the import still needs.
    """
    return services.propose_import(file, ImportRequest.from_json(settings))


@router.get("/studies/{int:pk}/study.zip", openapi_extra=BINARY_RESPONSE_SPEC)
def download_study(request: HttpRequest, pk: int) -> FileResponse:
    """Download the study archive, which `POST /imports` accepts on any server."""
    study = get_readable_or_404(request, Study, pk)
    return create_file_response(study, "study.zip", writer.write_archive(study))
