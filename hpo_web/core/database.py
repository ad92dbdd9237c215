"""Sets an idle timeout on every PostgreSQL transaction, in a way that also works through PgBouncer."""

from collections.abc import Callable
from typing import Any

from django.db.backends.signals import connection_created
from django.dispatch import receiver

# A frozen or disconnected process must not keep its locks. PgBouncer rejects this as a startup parameter,
# and in transaction mode it keeps no session setting.
IDLE_TIMEOUT_SQL = "SET LOCAL idle_in_transaction_session_timeout = '15s'"


def _set_idle_timeout(execute: Callable[..., Any], sql: str, params: Any, many: bool, context: Any) -> Any:
    driver_connection = context["connection"].connection
    if not driver_connection.autocommit and driver_connection.info.transaction_status.name == "IDLE":
        with context["connection"].wrap_database_errors:
            driver_connection.execute(IDLE_TIMEOUT_SQL)
    return execute(sql, params, many, context)


@receiver(connection_created)
def install_idle_timeout(connection: Any, **arguments: Any) -> None:
    """Add the execute wrapper that sets the timeout to a new PostgreSQL `connection`.

    This is a signal receiver, and it ignores the signal's other `arguments`.
    """
    if connection.vendor == "postgresql" and _set_idle_timeout not in connection.execute_wrappers:
        connection.execute_wrappers.insert(0, _set_idle_timeout)
