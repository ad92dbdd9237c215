"""Django set-up, migrations and shared options for the commands that use stored data."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from hpo_web.cli.broker_check import check_broker
from hpo_web.cli.spinner import show_spinner
from hpo_web.core import environment


def bind_environment_variable(variable: str) -> dict[str, Any]:
    """Return the `click.option` arguments that copy an option's value to `variable`.

    Django's settings and subprocesses then read the value from the environment.
    """

    def export_value(context: click.Context, parameter: click.Parameter, value: Any) -> None:
        if value is not None:
            os.environ[variable] = str(value)

    return {"callback": export_value, "expose_value": False}


data_dir_option = click.option(
    "--data-dir",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    help="The directory that stores the studies. The default is your user data directory.",
    **bind_environment_variable("HPO_WEB_DATA_DIR"),
)
workers_option = click.option(
    "--workers",
    type=click.IntRange(1, 1024),
    help="The number of trials to run at once. "
    f"The default is one for each core, up to {environment.MAX_DEFAULT_SLOTS}.",
    **bind_environment_variable("HPO_WEB_SLOTS"),
)


def start_django(*, migrate: bool = True, uses_broker: bool = False) -> None:
    """Set up Django, and check that its services are usable.

    Args:
        migrate: Whether to apply pending database migrations.
        uses_broker: Whether the command needs the Celery broker, which is then checked too.

    Raises:
        click.ClickException: The data directory, the database or the broker cannot be used.
    """
    import django
    from django.conf import settings

    from hpo_web.cli.sqlite_check import check_sqlite_file

    os.environ["DJANGO_SETTINGS_MODULE"] = "hpo_web.settings"
    try:
        django.setup()
    except OSError as error:
        raise click.ClickException(f"The data directory cannot be used: {error}") from None
    database = settings.DATABASES["default"]
    if database["ENGINE"].endswith("sqlite3"):
        check_sqlite_file(Path(database["NAME"]), "use PostgreSQL by setting DATABASE_URL")
    if uses_broker and (broker_path := settings.CELERY_BROKER_TRANSPORT_OPTIONS.get("path")):
        check_sqlite_file(Path(broker_path), "use Redis by setting HPO_WEB_BROKER_URL")
    if migrate:
        with show_spinner("Preparing the database"):
            _migrate_default_database()
    if uses_broker:
        check_broker()


@contextmanager
def _lock_migrations() -> Iterator[None]:
    """Hold a lock against concurrent migrations, which with PostgreSQL includes other machines."""
    from django.db import connection, transaction

    if connection.vendor == "sqlite":
        with environment.ensure_private_file("migrate.lock").open("a") as lock_file:
            fcntl.flock(lock_file, fcntl.LOCK_EX)
            yield
    else:  # Behind a connection pooler, a session-level lock would outlive this process.
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("SET LOCAL idle_in_transaction_session_timeout = '10min'")
            cursor.execute("SELECT pg_advisory_xact_lock(hashtext('hpo-web migrations'))")
            yield


def _migrate_default_database() -> None:
    from django.db import OperationalError, connection

    try:
        with _lock_migrations():
            migrate_database(connection.alias)
    except OperationalError as error:
        raise click.ClickException(f"The database cannot be used: {error}") from None
    connection.close()


def migrate_database(alias: str) -> None:
    """Apply pending migrations to the database `alias`, and refuse one from a newer version."""
    from django.core.management import call_command
    from django.db import connections
    from django.db.migrations.executor import MigrationExecutor

    executor = MigrationExecutor(connections[alias])
    if executor.loader.applied_migrations.keys() - executor.loader.disk_migrations.keys():
        raise click.ClickException("This data was stored by a newer hpo-web. Upgrade to open it.")
    if executor.migration_plan(executor.loader.graph.leaf_nodes()):
        call_command("migrate", database=alias, verbosity=0)
