"""The `hpo-web backup` and `hpo-web restore` commands."""

from pathlib import Path

import click

from hpo_web.cli.options import EXISTING_FILE, report_input_errors
from hpo_web.cli.spinner import show_spinner
from hpo_web.cli.startup import data_dir_option, start_django


@click.command("backup")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@data_dir_option
def create_backup(file: Path) -> None:
    """Write all studies, datasets, models and accounts to a zip file.

    The server can keep running during the backup.
    """
    start_django()
    from hpo_web.cli.backup_archive import write_archive
    from hpo_web.studies.models import Study

    with report_input_errors(), show_spinner("Backing up"):
        write_archive(file)
    # The count reveals an empty backup, which results from a wrong data directory or an unset DATABASE_URL.
    click.echo(f"Wrote {file}. Studies in it: {Study.objects.count():,}.")


@click.command("restore")
@click.argument("file", type=EXISTING_FILE)
@data_dir_option
def restore_backup(file: Path) -> None:
    """Restore a backup into an empty installation.

    The backup and the installation can use different databases.
    """
    start_django()
    from hpo_web.cli import backup_archive

    with report_input_errors(), show_spinner("Restoring"):
        backup_archive.restore_archive(file)
    click.echo(f"Restored {file}.")
