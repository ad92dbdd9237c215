"""Routes that download a study's results and predict with its final model."""

import json
from itertools import accumulate
from typing import Literal

from django.http import FileResponse, HttpRequest, HttpResponseBase
from ninja import File, Router, UploadedFile

from hpo_web.accounts.access import get_readable_or_404
from hpo_web.compute.messages import PredictionOptions
from hpo_web.core import storage
from hpo_web.pages.dashboard import report
from hpo_web.studies.models import Study
from hpo_web.studies.services import exports, predictions
from hpo_web.studies.services.downloads import create_text_response

BINARY_RESPONSE_SPEC = {
    "responses": {200: {"content": {"*/*": {"schema": {"type": "string", "format": "binary"}}}}}
}
MAX_WARNINGS_HEADER_BYTES = 3_000  # Proxies often limit all headers together to 4 kB.

router = Router(tags=["Downloads"])


@router.get("/studies/{int:pk}/best.{extension}", openapi_extra=BINARY_RESPONSE_SPEC)
def download_best(
    request: HttpRequest, pk: int, extension: Literal["json", "yaml", "py"]
) -> HttpResponseBase:
    """Download the best configuration as JSON, YAML or a Python script."""
    study = get_readable_or_404(request, Study, pk)
    return create_text_response(study, f"best.{extension}", exports.format_best(study, extension))


@router.get("/studies/{int:pk}/trials.csv", openapi_extra=BINARY_RESPONSE_SPEC)
def download_trials(request: HttpRequest, pk: int) -> HttpResponseBase:
    """Download all trials as CSV."""
    study = get_readable_or_404(request, Study, pk)
    return create_text_response(study, "trials.csv", exports.stream_trials_csv(study))


@router.get("/studies/{int:pk}/report.html", openapi_extra=BINARY_RESPONSE_SPEC)
def download_report(request: HttpRequest, pk: int) -> HttpResponseBase:
    """Download the study's report as one HTML file that opens offline."""
    study = get_readable_or_404(request, Study, pk)
    return create_text_response(study, "report.html", report.render_report(study))


@router.get("/studies/{int:pk}/model.joblib", openapi_extra=BINARY_RESPONSE_SPEC)
def download_model(request: HttpRequest, pk: int) -> HttpResponseBase:
    """Download the final model."""
    model_file = predictions.require_model(get_readable_or_404(request, Study, pk))
    return storage.build_download_response(model_file, "model.joblib")


@router.post("/studies/{int:pk}/predict", openapi_extra=BINARY_RESPONSE_SPEC)
def predict(
    request: HttpRequest, pk: int, file: File[UploadedFile], allow_unrecognized: bool = False
) -> FileResponse:
    """Get the final model's predictions for a table, as CSV.

    The request fails if a feature is empty or has only values that the model does not recognize,
    unless `allow_unrecognized` is true. If any row has an unrecognized value, the header
    `Prediction-Warnings` holds a JSON list of messages.
    """
    hint = "Correct the file, or add ?allow_unrecognized=true to predict without such features."
    options = PredictionOptions(allow_unrecognized, hint)
    output, warnings = predictions.predict_table(get_readable_or_404(request, Study, pk), file, options)
    headers = {"Prediction-Warnings": _encode_warnings(warnings)} if warnings else {}
    return FileResponse(output, as_attachment=True, filename="predictions.csv", headers=headers)


def _encode_warnings(warnings: list[str]) -> str:
    """Encode as many `warnings` as fit in a header, followed by a count of the omitted ones."""
    cumulative_sizes = accumulate(len(json.dumps(warning)) + 2 for warning in warnings)
    included_count = sum(size <= MAX_WARNINGS_HEADER_BYTES for size in cumulative_sizes)
    omission_note = (
        [f"Warnings that did not fit: {len(warnings) - included_count}."]
        if included_count < len(warnings)
        else []
    )
    return json.dumps([*warnings[:included_count], *omission_note])
