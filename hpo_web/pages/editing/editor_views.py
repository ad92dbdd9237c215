"""The JSON endpoints of the space editor."""

from django.http import HttpRequest, JsonResponse
from django.views.decorators.http import require_http_methods, require_POST
from pydantic import BaseModel, Field, ValidationError

from hpo_web.accounts.access import get_request_user
from hpo_web.core.sanitization import sanitize_json
from hpo_web.core.validation import to_input_errors
from hpo_web.pages import space_field
from hpo_web.pages.editing.forms import SavedSpaceForm
from hpo_web.pages.form_errors import catch_form_errors
from hpo_web.spaces import text_formats, validation
from hpo_web.spaces.drafts import SpaceDraft
from hpo_web.studies.models import SavedSpace
from hpo_web.studies.services import saved_spaces


@require_http_methods(["GET", "POST"])
def list_or_save_spaces(request: HttpRequest) -> JsonResponse:
    """Return the user's saved spaces and any form error as JSON. A POST first saves a new space."""
    user, form = get_request_user(request), SavedSpaceForm(request.POST or None)
    if form.is_valid():
        with catch_form_errors(form):
            saved_spaces.save_space(user, form.cleaned_data["name"], form.to_space())
    spaces = SavedSpace.objects.readable_by(user).order_by("name")
    return JsonResponse(
        {
            "spaces": [
                {
                    "name": space.name,
                    "size": len(space.parameters),
                    "text": text_formats.format_json(space.spec, space.constraints),
                }
                for space in spaces
            ],
            "error": next((errors[0] for errors in form.errors.values()), ""),
        }
    )


class _SpaceValidationRequest(BaseModel):
    draft: SpaceDraft | None = None
    text: str = ""
    task: str = ""
    seed: int = Field(0, ge=0, lt=2**32)
    include_workflow_parameters: bool = False


@require_POST
def validate_space(request: HttpRequest) -> JsonResponse:
    """Validate the posted draft or text of a search space, and return the result as JSON."""
    try:
        payload = _SpaceValidationRequest.model_validate_json(request.body)
    except ValidationError as error:
        return JsonResponse({"errors": [{"message": to_input_errors(error)[0].message}]})
    task = space_field.load_signed_task(payload.task)
    if payload.draft:
        result = validation.validate_draft(payload.draft, task, payload.seed)
    else:
        result = validation.validate_text(payload.text, task, payload.seed)
    if task and payload.include_workflow_parameters:
        result["workflow_parameters"] = validation.list_workflow_parameters(task)
    return JsonResponse(sanitize_json(result))
