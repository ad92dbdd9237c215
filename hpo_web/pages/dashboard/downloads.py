"""Views that return a study's results as files."""

import json

from django.contrib import messages
from django.http import FileResponse, Http404, HttpRequest, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_GET, require_POST

from hpo_web.accounts.access import get_readable_or_404
from hpo_web.analyses import trial_columns
from hpo_web.compute.messages import PredictionOptions
from hpo_web.core import storage
from hpo_web.datasets.views import UploadForm
from hpo_web.importing.archive import writer
from hpo_web.pages.dashboard import report
from hpo_web.studies.models import Attachment, Study
from hpo_web.studies.services import exports, predictions, recommendation
from hpo_web.studies.services.downloads import create_file_response, create_text_response
from hpo_web.studies.transaction import Conflict
from optimizer import InputError


@require_GET
def download_best(request: HttpRequest, pk: int, extension: str) -> HttpResponseBase:
    """Return the recommended configuration of study `pk` in the format that the file `extension` names."""
    study = get_readable_or_404(request, Study, pk)
    recommended = recommendation.get_recommended_trial(study)
    if recommended is None or extension not in exports.FORMATTERS:
        raise Http404
    return create_text_response(study, f"best.{extension}", exports.FORMATTERS[extension](study, recommended))


@require_GET
def download_trial(request: HttpRequest, pk: int, number: int) -> HttpResponseBase:
    """Return the configuration and objective values of complete trial `number` of study `pk` as JSON."""
    study = get_readable_or_404(request, Study, pk)
    trial = get_object_or_404(study.trials, number=number, state="complete")
    eligible, mean_values = trial_columns.get_eligible_values(study)
    objective_values = mean_values[eligible.numbers == number].ravel().tolist() or trial.values
    fields = exports.build_configuration(
        study, recommendation.RecommendedTrial(trial, objective_values[0], "The trial was selected manually.")
    )
    values = {
        objective["name"]: value for objective, value in zip(study.objectives, objective_values, strict=True)
    }
    return create_text_response(
        study, f"trial-{number}.json", json.dumps(fields | {"values": values}, indent=2)
    )


@require_GET
def download_report(request: HttpRequest, pk: int) -> HttpResponseBase:
    """Return study `pk` as a self-contained HTML file."""
    study = get_readable_or_404(request, Study, pk)
    return create_text_response(study, "report.html", report.render_report(study))


@require_GET
def download_trials(request: HttpRequest, pk: int) -> HttpResponseBase:
    """Return all trials of study `pk` as CSV."""
    study = get_readable_or_404(request, Study, pk)
    return create_text_response(study, "trials.csv", exports.stream_trials_csv(study))


@require_GET
def download_model(request: HttpRequest, pk: int) -> FileResponse:
    """Return the final model of study `pk` as model.joblib."""
    study = get_readable_or_404(request, Study, pk)
    if not study.model:
        raise Http404
    return storage.build_download_response(study.model, "model.joblib")


@require_POST
def download_predictions(request: HttpRequest, pk: int) -> HttpResponseBase:
    """Return the predictions of study `pk` for the uploaded file as CSV, or redirect with an error."""
    study, form = get_readable_or_404(request, Study, pk), UploadForm(request.POST, request.FILES)
    try:
        if not form.is_valid():
            raise InputError("file", str(form.errors["file"][0]))
        fix_hint = "Correct the file, or select “Predict even if a feature is unknown or empty”."
        options = PredictionOptions("allow_unrecognized" in request.POST, fix_hint, mark_rows=True)
        output, _ = predictions.predict_table(study, form.cleaned_data["file"], options)
    except (InputError, Conflict) as error:
        messages.error(request, f"No predictions were made. {error}")
        return redirect("study-model", pk) if study.task else redirect(study)
    return FileResponse(output, as_attachment=True, filename="predictions.csv")


@require_GET
def download_attachment(request: HttpRequest, pk: int, attachment: int) -> FileResponse:
    """Return the file with the id `attachment`, which is attached to a trial of study `pk`."""
    file = get_object_or_404(Attachment, trial__study=get_readable_or_404(request, Study, pk), pk=attachment)
    return storage.build_download_response(file.stored_file, file.name)


@require_GET
def download_archive(request: HttpRequest, pk: int) -> FileResponse:
    """Return the archive of study `pk`."""
    study = get_readable_or_404(request, Study, pk)
    return create_file_response(study, "study.zip", writer.write_archive(study))
