"""Commands that list, show, export and control studies."""

import json
import shutil
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from hpo_web.cli.backend import add_server_options, open_backend, open_study
from hpo_web.cli.options import report_input_errors
from hpo_web.cli.spinner import show_spinner
from hpo_web.client.progress import format_study_progress, sanitize_terminal_text

FILE_NAMES_BY_FORMAT = {
    "csv": "trials.csv",
    "json": "best.json",
    "yaml": "best.yaml",
    "py": "best.py",
    "html": "report.html",
    "joblib": "model.joblib",
    "zip": "study.zip",
}
POLL_SECONDS = 0.5
STUDY_STATES = ("running", "paused", "finishing", "finished")

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON in the format of the API.")


def print_json(value: Any) -> None:
    """Print `value` as indented JSON."""
    click.echo(json.dumps(value, indent=2))


def _print_table(rows: Sequence[Sequence[Any]]) -> None:
    cells = [[sanitize_terminal_text(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())


def format_trial_counts(study: dict[str, Any]) -> str:
    """Format the nonzero trial counts of a serialized `study`, such as "12 complete, 1 failed"."""
    return ", ".join(f"{count:,} {state}" for state, count in study["counts"].items() if count)


def _format_score(value: float | None) -> str:
    return "-" if value is None else f"{value:.6g}"


@click.command("list")
@click.option("--state", type=click.Choice(STUDY_STATES), help="List only studies in this state.")
@click.option("--search", metavar="TEXT", help="List only studies whose name contains this text.")
@json_option
@add_server_options
def list_studies(as_json: bool, url: str | None, token: str | None, **filters: str | None) -> None:
    """List your studies, with the newest first."""
    with open_backend(url, token) as backend:
        studies = list(backend.studies(**{name: value for name, value in filters.items() if value}))
    if as_json:
        print_json(studies)
    elif studies:
        rows = [
            (study["id"], study["name"], study["state"], format_study_progress(study)) for study in studies
        ]
        _print_table([("ID", "NAME", "STATE", "TRIALS"), *rows])
    else:
        click.echo("There is no such study." if any(filters.values()) else "There is no study yet.", err=True)


@click.command("show")
@click.argument("study")
@json_option
@add_server_options
def show_study(study: str, as_json: bool, url: str | None, token: str | None) -> None:
    """Show a study and its best configuration.

    STUDY is the study's id or name.
    """
    with open_study(study, url, token) as study_handle:
        info, best = study_handle.info(), study_handle.best()
    if as_json:
        print_json(info | {"best": best})
        return
    counts = format_trial_counts(info) or "none"
    rows = [
        ("Study", f"{info['id']}, {info['name']}"),
        ("Page", info["url"]),
        ("State", f"{info['state']}. {info['reason']}"),
        (
            "Goal",
            ", ".join(f"{objective['direction']} {objective['name']}" for objective in info["objectives"]),
        ),
        ("Trials", counts + (f" (budget {info['budget_trials']:,})" if info["budget_trials"] else "")),
        *(("", line) for line in info.get("failures", [])),
    ]
    if best:
        test_suffix = "" if best["test_value"] is None else f", test {_format_score(best['test_value'])}"
        rows.append(
            ("Best", f"trial {best['number']}, {info['metric']} {_format_score(best['value'])}{test_suffix}")
        )
        rows += [
            ("", f"{name} = {json.dumps(value, ensure_ascii=False)}")
            for name, value in best["params"].items()
        ]
    _print_table(rows)


@click.command("export")
@click.argument("study")
@click.option(
    "--format",
    "kind",
    type=click.Choice(list(FILE_NAMES_BY_FORMAT)),
    help="The format: csv for all trials; json, yaml or py for the best configuration; html for a report; "
    "joblib for the final model; or zip for a study archive, which `hpo-web import` reads. "
    "The default is the extension of --output, or else csv.",
)
@click.option(
    "--json",
    "as_json",
    is_flag=True,
    help="Export the study, its best trial and all trials as one JSON object.",
)
@click.option(
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file to write. The default is standard output.",
)
@add_server_options
def export_study(
    study: str, kind: str | None, as_json: bool, output: Path | None, url: str | None, token: str | None
) -> None:
    """Export a study or its results.

    The file can hold the trials, the best configuration, a report, the final model or a study
    archive.
    """
    if as_json and kind:
        raise click.UsageError("Give --json or --format, not both.")
    extension = output.suffix[1:].lower().replace("yml", "yaml") if output else ""
    kind = kind or (extension if extension in FILE_NAMES_BY_FORMAT else "csv")
    if kind in ("joblib", "zip") and not output:
        raise click.UsageError(f"The format {kind} needs --output.")
    # The download finishes before the output is opened, so that a failure does not truncate an existing file.
    with open_study(study, url, token) as study_handle, tempfile.TemporaryFile() as temporary_file:
        with show_spinner("Exporting"):
            if as_json:
                document = study_handle.info() | {
                    "best": study_handle.best(),
                    "trials": list(study_handle.trials()),
                }
                temporary_file.write(f"{json.dumps(document)}\n".encode())
            else:
                study_handle.download_file(FILE_NAMES_BY_FORMAT[kind], temporary_file)
        temporary_file.seek(0)
        try:
            with click.open_file(output or "-", "wb") as file:
                shutil.copyfileobj(temporary_file, file)
        except BrokenPipeError:
            raise
        except OSError as error:
            raise click.ClickException(f"The output cannot be written: {error}") from None


@click.command("refit")
@click.argument("study")
@add_server_options
def refit_model(study: str, url: str | None, token: str | None) -> None:
    """Fit a finished study's final model again.

    Use this when the installed packages can no longer load the stored model.
    """
    with open_study(study, url, token) as study_handle, report_input_errors(), show_spinner("Refitting"):
        study_handle.refit()
        while (info := study_handle.info())["state"] == "finishing":
            time.sleep(POLL_SECONDS)
    report = info["report"] or {}
    if error := report.get("error") or report.get("refit", {}).get("error"):
        raise click.ClickException(sanitize_terminal_text(f"The final model could not be fitted: {error}"))
    for sentence in report.get("summary", []):
        click.echo(sanitize_terminal_text(sentence))
    click.echo(f"Save the model with: hpo-web export {study_handle.id} --output model.joblib")


def _create_lifecycle_command(name: str, help: str) -> click.Command:
    @click.command(name, help=help)
    @click.argument("study")
    @json_option
    @add_server_options
    def apply_action(study: str, as_json: bool, url: str | None, token: str | None) -> None:
        with open_study(study, url, token) as study_handle:
            info = study_handle.apply_action(name)
        if as_json:
            print_json(info)
        else:
            _print_table([[f"Study {info['id']} is {info['state']}. {info['reason']}"]])

    return apply_action


COMMANDS = (
    list_studies,
    show_study,
    export_study,
    refit_model,
    _create_lifecycle_command("pause", "Pause a study. Running trials finish, and no new ones start."),
    _create_lifecycle_command("resume", "Resume a paused study."),
    _create_lifecycle_command("stop", "Stop a study now, and cancel its running trials."),
)
