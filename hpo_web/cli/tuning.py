"""The `hpo-web tune` and `hpo-web predict` commands."""

from pathlib import Path
from typing import Any

import click

from hpo_web.cli.options import EXISTING_FILE, add_catalog_options, add_key_value_option, report_input_errors
from hpo_web.cli.spinner import show_spinner
from hpo_web.cli.startup import data_dir_option, start_django, workers_option
from hpo_web.core import environment
from optimizer.catalog.learning import (
    METRICS,
    RESOURCE_LIMIT_LABELS,
    RESOURCE_METRICS,
    TASK_TYPES,
    VALIDATION_SCHEMES,
    WORKFLOWS,
)
from optimizer.catalog.methods import METHODS
from optimizer.catalog.rules import DISCARDING_RULES, STOP_OPTIONS
from optimizer.catalog.transfer import TRANSFER_STRATEGIES
from optimizer.number_format import format_count
from optimizer.tables.schema import KINDS, READING_OPTIONS


def _add_choice_option(flag: str, names: Any, description: str) -> Any:
    help = f"{description} Choose from {', '.join(names)}."
    return click.option(flag, type=click.Choice(list(names)), metavar="NAME", help=help)


def _parse_past_option(text: str | None) -> list[str] | str | None:
    if text in (None, "auto", "proposed", "none"):
        return text
    ids = str(text).replace(",", " ").split()
    if not ids or not all(map(str.isdecimal, ids)):
        raise click.BadParameter("Give the ids of studies, such as 3,7, or else proposed or none.")
    return ids


@click.command("tune")
@click.argument("table", type=EXISTING_FILE)
@click.option("--target", required=True, help="The column to predict.")
@click.option(
    "--output",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The directory in which to write best.json, trials.csv and model.joblib.",
)
@click.option("--trials", type=click.IntRange(1), help="The maximum number of trials.")
@click.option(
    "--time",
    "seconds",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    help="The time budget for the whole command.",
)
@workers_option
@click.option(
    "--seed",
    type=click.IntRange(0),
    help="The random seed. With a seed, trials run one at a time unless --workers is given, so that the "
    "study is reproducible on the same processor and library versions.",
)
@_add_choice_option("--workflow", WORKFLOWS, "The workflow to tune.")
@_add_choice_option("--task", TASK_TYPES, "The type of task. By default, the metric or the target decides.")
@_add_choice_option("--metric", METRICS, "The metric to optimize.")
@click.option("--positive", help="The positive class for precision, recall and F1.")
@click.option("--drop", multiple=True, metavar="COLUMN", help="Drop a column from the features.")
@click.option("--keep", multiple=True, metavar="COLUMN", help="Keep a column that would be dropped.")
@click.option("--weight", metavar="COLUMN", help="The column of sample weights.")
@_add_choice_option("--validation", VALIDATION_SCHEMES, "The validation scheme.")
@click.option("--split-by", metavar="COLUMN", help="The group or time column to split the rows by.")
@click.option("--folds", type=int, help="The number of cross-validation folds.")
@click.option("--repeats", type=int, help="The number of times to repeat the validation with a new split.")
@click.option("--test-share", type=float, help="The fraction of rows to hold out as the test set.")
@click.option("--test-file", "test_dataset", type=EXISTING_FILE, help="A file with your own test set.")
@click.option(
    "--minimize",
    "objectives",
    multiple=True,
    type=click.Choice(list(RESOURCE_METRICS)),
    help="An additional objective to minimize.",
)
@add_key_value_option("--limit", "limits", f"An upper limit on one of {', '.join(RESOURCE_LIMIT_LABELS)}.")
@click.option("--space", type=EXISTING_FILE, help="A JSON or YAML file with the search space.")
@_add_choice_option("--method", METHODS, "The search method.")
@add_key_value_option("--option", "options", "An option of the search method, such as initial_trials=8.")
@click.option(
    "--past",
    metavar="IDS",
    callback=lambda _, __, text: _parse_past_option(text),
    help="The past studies to warm-start from: ids such as 3,7, or proposed, or none. "
    "The default is proposed, unless --seed is given.",
)
@_add_choice_option("--transfer", TRANSFER_STRATEGIES, "The transfer learning strategy for past studies.")
@_add_choice_option("--discarding", DISCARDING_RULES, "The rule for early discarding (pruning).")
@add_key_value_option("--discarding-option", "discarding_options", "An option of the discarding rule.")
@add_key_value_option(
    "--stop", "stop", f"A stop condition. Choose from {', '.join(option.name for option in STOP_OPTIONS)}."
)
@click.option(
    "--reruns",
    is_flag=True,
    default=None,
    help="Rerun the best configurations, and recommend the one with the best mean score.",
)
@click.option("--trial-seconds", type=float, help="The time limit of one trial.")
@click.option("--name", help="The study's name, as the browser shows it.")
@add_catalog_options(READING_OPTIONS)
@add_key_value_option("--kind", "kinds", f"Read a column as one of {', '.join(KINDS)}.", "COLUMN=KIND")
@click.option(
    "--reading",
    metavar="JSON",
    multiple=True,
    help="Reading options for an ambiguous table. The error message lists the choices.",
)
@click.option("--test-reading", metavar="JSON", multiple=True, help="Reading options for the test file.")
@data_dir_option
def tune_model(table: Path, output: Path, **options: Any) -> None:
    """Tune a model's hyperparameters on a table or a set of images.

    You can open the study in the browser afterwards.
    """
    from hpo_web.compute import tasks
    from hpo_web.compute.process.pool import foreground_pool

    # The subprocesses import the numerical libraries while this process sets up the database.
    foreground_pool.prestart_processes(tasks.preloading.preload_workflows, count=environment.get_slot_count())
    try:
        start_django()
        from hpo_web.cli.tuning_run import tune_table

        with report_input_errors():
            tune_table(table, output, options)
    finally:
        foreground_pool.close()


@click.command("predict")
@click.argument("model", type=EXISTING_FILE)
@click.argument("table", type=EXISTING_FILE)
@click.option(
    "--output", required=True, type=click.Path(dir_okay=False, path_type=Path), help="The CSV file to write."
)
@click.option(
    "--allow-unrecognized",
    is_flag=True,
    help="Predict even if a feature is empty, or has only values that the model does not recognize.",
)
def predict_table(model: Path, table: Path, output: Path, allow_unrecognized: bool) -> None:
    """Write a model's prediction for each row of a table.

    Loading a model file can run arbitrary code, so use only files that you trust.
    """
    if output.exists() and any(output.samefile(path) for path in (model, table)):
        raise click.BadParameter(f"{output} would overwrite an input file.", param_hint="--output")
    with report_input_errors(), show_spinner("Predicting"):
        from hpo_web.compute.messages import PredictionOptions
        from hpo_web.compute.tasks import predictions

        output.parent.mkdir(parents=True, exist_ok=True)
        hint = "Correct the file, or add --allow-unrecognized to predict without such features."
        summary = predictions.predict(model, table, output, PredictionOptions(allow_unrecognized, hint))
    for warning in summary.warnings:
        click.echo(f"Warning: {warning}", err=True)
    click.echo(f"Wrote {format_count(summary.row_count, 'prediction')} to {output}.")
