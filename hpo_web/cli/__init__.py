"""The `hpo-web` command.

Commands import Django and the numerical libraries only when they run, so that `--help` is fast.
"""

from typing import Any

import click

from hpo_web.cli import agent, backups, importing, serving, studies, tuning
from optimizer.errors import InputError


class CommandGroup(click.Group):
    """A group that reports an invalid setting, which any command can raise, without a traceback."""

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except InputError as error:
            raise click.ClickException(error.message) from None


@click.group(
    cls=CommandGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="hpo-web")
def main() -> None:
    """Tune the hyperparameters of machine learning workflows, and measure what tuning gained."""


for command in (
    serving.run_server,
    serving.run_web_server,
    serving.run_worker,
    serving.run_migrations,
    serving.check_health,
    serving.print_token,
    serving.print_sign_in_link,
    backups.create_backup,
    backups.restore_backup,
    tuning.tune_model,
    tuning.predict_table,
    agent.run_agent,
    importing.import_study,
    *studies.COMMANDS,
):
    main.add_command(command)
