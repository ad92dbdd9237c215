"""Predictions from a study's final model."""

from dataclasses import replace
from typing import IO

from django.core.files import File

from hpo_web.compute import tasks
from hpo_web.compute.messages import PredictionOptions
from hpo_web.core import storage
from hpo_web.datasets.services import get_table_limits, read_in_subprocess
from hpo_web.studies.models import Study
from hpo_web.studies.transaction import Conflict
from optimizer import InputError


def require_model(study: Study) -> str:
    """Return the stored file name of the final model of `study`, or raise `Conflict` if it has none."""
    if not study.model:
        raise Conflict(
            "The study has no final model. It is fitted when a study on a table ends.", "no_result"
        )
    return study.model


def predict_table(study: Study, upload: File, options: PredictionOptions) -> tuple[IO[bytes], list[str]]:
    """Predict the rows of an uploaded table with a study's final model.

    Args:
        study: The study whose final model is used.
        upload: The table to predict on.
        options: How to handle unrecognized features. The server's own size limits replace its `limits`.

    Returns:
        An open temporary CSV file, which is deleted when it is closed, and warnings about the features.

    Raises:
        Conflict: If the study has no final model, or the model must be refitted.
        InputError: If the table cannot be read or does not match the model's features.
    """
    options = replace(options, limits=get_table_limits())
    model_path = storage.get_local_path(require_model(study))
    with storage.create_temporary_copy(upload, "table") as table_path:
        output_path = table_path.with_name("predictions.csv")
        try:
            summary = read_in_subprocess(
                tasks.predictions.predict, model_path, table_path, output_path, options
            )
        except InputError as error:
            if error.field == "model":
                raise Conflict(error.message, "refit_needed") from None
            raise
        return output_path.open("rb"), summary.warnings
