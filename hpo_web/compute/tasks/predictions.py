"""The task that predicts on a file with a stored model."""

from importlib.metadata import version
from pathlib import Path

from hpo_web.compute.messages import PredictionOptions, PredictionSummary
from hpo_web.core import environment
from optimizer import InputError
from optimizer.catalog.entries import EXTRAS_BY_MODULE
from optimizer.tables.export import write_csv
from optimizer.versions import describe_version_changes

MAX_THREADS = 8  # each thread holds a preprocessed chunk of the table


def _build_model_error(cause: Exception) -> InputError:
    if isinstance(cause, ModuleNotFoundError) and (extra := EXTRAS_BY_MODULE.get(cause.name or "")):
        return InputError(
            "model",
            f"The model needs {cause.name}, which is not installed here. "
            f"In the project's directory, run: make {extra}",
        )
    return InputError(
        "model",
        f"This file contains no model that works with the installed packages, among them scikit-learn "
        f"{version('scikit-learn')} ({type(cause).__name__}: {cause}). If it is a study's model, refit it on "
        "the Model tab or with `hpo-web refit STUDY`, or install the versions that its best.json lists.",
    )


def predict(
    model: Path, table: Path, destination: Path, options: PredictionOptions | None = None
) -> PredictionSummary:
    """Write the predictions of a stored model to a CSV file.

    Args:
        model: The joblib file. Loading it executes code, so it must never come from an upload.
        table: The file to predict on.
        destination: The path of the CSV file to write.
        options: How to handle unrecognized features, and the size limits of `table`.

    Returns:
        The number of rows, and warnings about their features.

    Raises:
        InputError: With the field `model` if the model does not work with the installed packages, and with
            the field `file` if it cannot use `table`.
    """
    import joblib

    from optimizer.workflows.feature_checks import UnrecognizedFeatureError
    from optimizer.workflows.prediction import compute_predictions

    options = options or PredictionOptions()
    try:
        estimator = joblib.load(model)
    except InputError:
        raise
    except Exception as error:
        raise _build_model_error(error) from None
    try:
        predictions = compute_predictions(
            estimator,
            table,
            min(environment.count_cores(), MAX_THREADS),
            allow_unrecognized=options.allow_unrecognized,
            **options.limits or environment.get_table_limits(),
        )
    except UnrecognizedFeatureError as error:
        raise InputError(error.field, f"{error.message} {options.error_hint}") from None
    except (InputError, OSError, MemoryError):
        raise
    except Exception as error:  # an estimator of another version may load, and lack an attribute
        if describe_version_changes(estimator.versions):
            raise _build_model_error(error) from None
        raise
    write_csv(predictions.mark_unrecognized() if options.mark_rows else predictions.frame, destination)
    return PredictionSummary(
        len(predictions.frame), [mismatch.message for mismatch in predictions.mismatches]
    )
