"""The implementation of `hpo-web tune`, which runs a study in this process instead of a Celery worker."""

import json
import os
import shlex
import shutil
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import click
import psutil

from hpo_web.accounts.models import User
from hpo_web.cli.options import format_fix_options
from hpo_web.cli.spinner import show_spinner
from hpo_web.compute.process.pool import foreground_pool
from hpo_web.core import storage
from hpo_web.core.formatting import format_number
from hpo_web.datasets import services
from hpo_web.datasets.errors import AmbiguousTargetError
from hpo_web.datasets.models import Dataset
from hpo_web.execution import lease_reaper
from hpo_web.execution.slot import Slot
from hpo_web.spaces import text_formats
from hpo_web.studies.models import Study
from hpo_web.studies.schemas import StudyRequest
from hpo_web.studies.services import creation, exports, lifecycle, recommendation, transfer
from hpo_web.studies.services.failures import summarize_failures
from hpo_web.studies.transaction import lock_study
from optimizer import InputError
from optimizer.tables.names import find_column
from optimizer.tables.schema import READING_OPTIONS

PROGRESS_BAR_LENGTH = 1000


def tune_table(table_path: Path, output_directory: Path, options: dict[str, Any]) -> None:
    """Create a study on the table at `table_path`, run it, and write its results to `output_directory`.

    `options` holds the other options of `hpo-web tune` by parameter name, and is modified.
    """
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError("output", str(error)) from None
    study = _create_study(table_path, options)
    for note in (*study.plan_notes, *_format_warnings(study)):
        click.echo(note, err=True)
    for source in transfer.get_weighted_sources(study, study.owner):
        if source.study:
            click.echo(f"Learning from study {source.study.pk}, {source.study.name}.", err=True)
    with lock_study(study.pk) as transaction:  # --time includes the command's start-up.
        transaction.study.seconds_spent = time.time() - psutil.Process().create_time()
    _run_study(study)
    _write_results(study, output_directory)


def _pop_reading_overrides(options: dict[str, Any]) -> dict[str, Any]:
    """Remove the table's reading options from `options`, and return them merged."""
    flags = {name: options.pop(name) for name in ("kinds", *(option.name for option in READING_OPTIONS))}
    return services.merge_overrides(flags, *_pop_json_objects(options, "reading"))


def _pop_json_objects(options: dict[str, Any], name: str) -> list[dict[str, Any]]:
    try:
        return [dict(json.loads(text)) for text in options.pop(name)]
    except (ValueError, TypeError):
        raise InputError(name, "It must be a JSON object.") from None


def _read_dataset(
    owner: User, table_path: Path, overrides: dict[str, Any], flag: str = "--reading"
) -> Dataset:
    """Create a dataset from `table_path`, and print its notices with the `flag` values that fix them."""
    with show_spinner(f"Reading {table_path.name}"):
        dataset = services.create_dataset(owner, table_path.name, table_path, overrides)
    for notice in dataset.notices:
        # For an ambiguous file, only the fixes of blocking notices are shown.
        fixes = notice["fixes"] if notice["blocking"] or not dataset.blocking_notices else []
        click.echo("\n".join([notice["message"], *format_fix_options(fixes, flag)]), err=True)
    if dataset.blocking_notices:
        services.delete_dataset(dataset)
        raise InputError(
            "file", f"{table_path.name} is ambiguous. Correct it, or add one option from each list above."
        )
    return dataset


def _resolve_column_flags(dataset: Dataset, options: dict[str, Any]) -> dict[str, list[str]]:
    """Return `keep` and `drop` with the table's spelling of each name."""
    names = [column["name"] for column in dataset.columns]
    flags = {flag: [find_column(names, name) for name in options[flag]] for flag in ("keep", "drop")}
    for column in dataset.columns:
        if column["left_out"] and column["name"] not in flags["keep"] + flags["drop"]:
            click.echo(f"Dropped {column['name']}: {column['left_out']}.", err=True)
    return flags


def _format_warnings(study: Study) -> list[str]:
    """Return the plan's warnings, each with the flags that reverse or follow it."""
    lines = []
    for warning in study.warnings:
        kind, column = warning["kind"], warning["column"]
        if kind in ("leak", "id"):
            flags = ["--keep" if warning["applied"] else "--drop", column]
        elif warning["applied"]:
            flags = ["--validation", "random"]
        else:
            flags = ["--validation", kind, *(["--split-by", column] if column else [])]
        hint = (
            f" To change this, use {shlex.join(flags)}."
            if warning["applied"] or kind == "leak" or warning["scores"]
            else ""
        )
        lines.append(warning["message"] + hint)
    return lines


def _create_study(table_path: Path, options: dict[str, Any]) -> Study:
    owner, created_datasets = User.get_local_owner(), []
    try:
        created_datasets.append(dataset := _read_dataset(owner, table_path, _pop_reading_overrides(options)))
        options |= {"dataset": dataset.pk, **_resolve_column_flags(dataset, options)}
        test_overrides = services.merge_overrides(*_pop_json_objects(options, "test_reading"))
        if test_file := options["test_dataset"]:
            created_datasets.append(_read_dataset(owner, test_file, test_overrides, "--test-reading"))
            options["test_dataset"] = created_datasets[-1].pk
        if space := options["space"]:
            options["space"], options["constraints"] = text_formats.read_space_file(space)
        options["parallel"] = os.environ.get("HPO_WEB_SLOTS")
        with show_spinner("Planning the study"):
            return creation.create_study(owner, StudyRequest.from_fields(options))
    except InputError as error:
        for dataset in created_datasets:
            services.delete_dataset(dataset)
        if isinstance(error, AmbiguousTargetError):
            lines = [f"{error.message} Add one of these options.", *format_fix_options(error.notice.fixes)]
            raise click.ClickException("\n".join(lines)) from None
        raise


def _run_study(study: Study) -> None:
    """Run the study on one thread for each slot until it finishes, with a progress bar."""
    stop_event, interrupt_event = threading.Event(), threading.Event()
    foreground_pool.max_idle_bytes = float("inf")  # Keep idle subprocesses, which cache the dataset.

    def run_slot(index: int) -> None:
        slot = Slot(f"tune:{os.getpid()}/{index}", foreground_pool, stop_event.is_set)
        while not stop_event.is_set():
            if not slot.run_time_slice(study.pk):
                if Study.objects.filter(pk=study.pk, state=Study.State.FINISHED).exists():
                    stop_event.set()
                stop_event.wait(0.1)

    def handle_interrupt(*_: Any) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        click.echo("\nStopping, and fitting the best model so far. Press Ctrl-C again to quit now.", err=True)
        interrupt_event.set()

    signal.signal(signal.SIGINT, handle_interrupt)
    progress_bar: Any = click.progressbar(
        length=PROGRESS_BAR_LENGTH,
        file=sys.stderr,
        item_show_func=lambda text: text,
        hidden=not sys.stderr.isatty(),
    )
    with ThreadPoolExecutor(study.parallel) as executor, progress_bar:
        futures = [executor.submit(run_slot, index) for index in range(study.parallel or 1)]
        try:
            while not wait(futures, 0.5, "FIRST_COMPLETED").done:
                lease_reaper.reclaim_expired_leases()
                study.refresh_from_db()
                if study.state == Study.State.PAUSED or (
                    interrupt_event.is_set() and study.state == Study.State.RUNNING
                ):
                    click.echo(study.reason, err=True)
                    lifecycle.stop_study(study.pk)
                progress_bar.update(
                    max(0, round(PROGRESS_BAR_LENGTH * study.progress) - progress_bar.pos),
                    _format_status(study),
                )
                progress_bar.render_progress()
        finally:
            stop_event.set()
    for future in futures:
        future.result()
    study.refresh_from_db()


def _format_status(study: Study) -> str:
    best = recommendation.get_recommended_trial(study)
    score = f", best {study.metric} {format_number(best.value)}" if best else ""
    phase = ", fitting the final model" if study.finalization_lease else ""
    return f"{study.spent_trial_count:,} trials{score}{phase}"


def _write_results(study: Study, output_directory: Path) -> None:
    with (output_directory / "trials.csv").open("w", encoding="utf-8", newline="") as file:
        file.writelines(exports.stream_trials_csv(study))
    best = recommendation.get_recommended_trial(study)
    for file_name in ("best.json", "model.joblib"):  # Remove an earlier study's files, even on failure.
        (output_directory / file_name).unlink(missing_ok=True)
    for line in summarize_failures(study):
        click.echo(line)
    if best is None:
        raise click.ClickException(
            f"No trial gave a usable result. {output_directory / 'trials.csv'} says why."
        )
    (output_directory / "best.json").write_text(exports.format_json(study, best), encoding="utf-8")
    if not study.model:
        raise click.ClickException(
            f"The final model could not be fitted: {(study.report or {}).get('error')}"
        )
    shutil.copyfile(storage.get_local_path(study.model), output_directory / "model.joblib")
    scores = f"validation {format_number(best.value)}, test {format_number(best.trial.test_value)}"
    summary = f"Best of {study.spent_trial_count:,}: trial {best.trial.number}, {study.metric} {scores}."
    click.echo(f"{study.reason} {summary}")
    for sentence in (*(study.report or {}).get("summary", []), *_format_warnings(study)):
        click.echo(sentence)
    click.echo(f"Wrote best.json, trials.csv and model.joblib to {output_directory}.")
