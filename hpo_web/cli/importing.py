"""The `hpo-web import` command."""

import json
from pathlib import Path
from typing import Any

import click

from hpo_web.cli.backend import add_server_options, open_backend
from hpo_web.cli.options import EXISTING_FILE, format_fix_options
from hpo_web.cli.spinner import show_spinner
from hpo_web.cli.studies import format_trial_counts, json_option, print_json
from hpo_web.client import Refused
from hpo_web.client.progress import sanitize_terminal_text
from optimizer import InputError

_OPTION_HINTS = {
    "direction": "--direction minimize or --direction maximize",
    "space": "--space FILE, such as an edited copy of the proposal, or --accept-space",
    "score": "--score COLUMN",
    "study": "--study NAME",
}


@click.command("import")
@click.argument("file", type=EXISTING_FILE)
@click.option(
    "--direction",
    type=click.Choice(["minimize", "maximize"]),
    multiple=True,
    help="The direction of the objective. Repeat the option for several objectives.",
)
@click.option("--space", "space_file", type=EXISTING_FILE, help="A JSON or YAML file with the search space.")
@click.option("--accept-space", is_flag=True, help="Accept the proposed search space unchanged.")
@click.option("--score", metavar="COLUMN", help="The column to optimize.")
@click.option("--test-score", metavar="COLUMN", help="The column of test scores. The search never uses it.")
@click.option("--study", metavar="NAME", help="The study to import from an Optuna database or journal.")
@click.option("--reading", metavar="JSON", help='The table\'s reading options, such as \'{"decimal": ","}\'.')
@click.option("--name", help="The new study's name. The default is the original name, or else the file's.")
@click.option("--project", type=int, metavar="ID", help="The project to import the study into.")
@click.option("--by-hand", is_flag=True, help="Continue as a manual study, entering results on its page.")
@click.option("--method", help="The search method for further trials.")
@click.option("--max-steps", type=int, help="The number of steps in a full run. It enables early discarding.")
@click.option("--seed", type=int, help="The random seed for further trials.")
@json_option
@add_server_options
def import_study(
    file: Path, space_file: Path | None, as_json: bool, url: str | None, token: str | None, **options: Any
) -> None:
    """Import a study from another tool or server.

    FILE can hold results from Optuna, DeepHyper, scikit-learn or Ray Tune, any table of results, a
    W&B sweep, or a study archive.

    If the file lacks a direction or bounds, nothing is imported. The command then prints the
    proposed search space and exits with status 1.
    """
    from hpo_web.spaces import text_formats

    settings = {name: value for name, value in options.items() if value not in (None, ())}
    try:
        if space_file:
            settings["space"], settings["constraints"] = text_formats.read_space_file(space_file)
        if "reading" in settings:
            settings["reading"] = text_formats.load_json_or_yaml(settings["reading"])
    except InputError as error:
        raise click.ClickException(sanitize_terminal_text(error.message)) from None
    with open_backend(url, token) as backend:
        try:
            with show_spinner("Importing"):
                info = backend.import_study(file, **settings).info()
        except Refused as error:
            if error.reason != "unconfirmed":
                raise
            with show_spinner("Proposing a space"):
                proposal = backend.preview_import(file, **settings)
            if as_json or "space" in proposal["missing"]:
                click.echo(
                    json.dumps(proposal) if as_json else text_formats.format_json(proposal["space"], [])
                )
            lines = _format_missing_settings(proposal)
            raise click.ClickException("\n".join(map(sanitize_terminal_text, lines))) from None
    if as_json:
        print_json(info)
        return
    counts = format_trial_counts(info) or "no trials yet"
    click.echo(sanitize_terminal_text(f"Study {info['id']}, {info['name']}: {counts}. {info['url']}"))
    for note in info["notes"].splitlines()[1:] if info["notes"].startswith("Imported from") else ():
        click.echo(sanitize_terminal_text(note), err=True)


def _format_missing_settings(proposal: dict[str, Any]) -> list[str]:
    lines = ["Nothing was imported."]
    for question in proposal["questions"]:
        lines.append(question["message"])
        lines += format_fix_options(question["fixes"])
    for name, message in proposal["missing"].items():
        if name in _OPTION_HINTS:
            lines += [message, f"  Give {_OPTION_HINTS[name]}."]
    return lines
