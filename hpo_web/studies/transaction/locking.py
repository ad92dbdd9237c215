"""Opens a transaction that holds the lock of one study."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import datetime

from django.db import connection, transaction

from hpo_web.core import sql
from hpo_web.studies.models import Study
from hpo_web.studies.transaction.changes import StudyTransaction

# SQLite's busy handler sleeps for up to 100 ms at a time, so a process's threads wait on this lock instead.
_sqlite_write_lock = threading.RLock()
_LOCKED_COLUMNS = sql.format_columns(Study, exclude=("task", "search", "report", "plan_notes", "notes"))


class Conflict(Exception):
    """The request is valid, but the state of the study or trial does not allow it.

    Attributes:
        reason: A machine-readable code, from which a client can tell whether to retry.
    """

    def __init__(self, message: str, reason: str = "state") -> None:
        super().__init__(message)
        self.reason = reason


class StudyBusy(Exception):
    """Another transaction holds the study's lock, or the study no longer exists."""


def _select_for_update(study_id: int, wait: bool) -> tuple[Study, datetime]:
    """Lock the study's row, and return the study and the database's time."""
    if connection.vendor == "sqlite":  # its transaction already holds the lock of the whole database
        now_expression, lock_clause = "STRFTIME('%%Y-%%m-%%d %%H:%%M:%%fZ', 'NOW')", ""
    else:  # NOW() is from before the wait for the lock, so `last_tick_at` could move backwards
        now_expression, lock_clause = "CLOCK_TIMESTAMP()", "FOR UPDATE" if wait else "FOR UPDATE SKIP LOCKED"
    query = (
        f"SELECT {_LOCKED_COLUMNS}, {now_expression} AS now FROM studies_study WHERE id = %s {lock_clause}"
    )
    if (study := sql.fetch_instance(Study, query, [study_id])) is None:
        raise Study.DoesNotExist if wait else StudyBusy
    return study, datetime.fromisoformat(str(vars(study).pop("now")))


@contextmanager
def open_write_transaction() -> Iterator[None]:
    """Open an atomic block. On SQLite, first wait for this process's other writing threads."""
    # Inside a transaction SQLite's lock is already held, so waiting for the thread lock could deadlock.
    needs_lock = connection.vendor == "sqlite" and not connection.in_atomic_block
    with _sqlite_write_lock if needs_lock else nullcontext(), transaction.atomic():
        yield


@contextmanager
def lock_study(study_id: int, *, wait: bool = True) -> Iterator[StudyTransaction]:
    """Lock a study for the duration of the block, and save it on exit.

    Args:
        study_id: The study's primary key.
        wait: Whether to wait for a row lock that another transaction holds.

    Yields:
        The transaction through which the study and its trials are changed.

    Raises:
        Study.DoesNotExist: If `wait` is true and the study does not exist.
        StudyBusy: If `wait` is false and the study is locked or does not exist.
    """
    with open_write_transaction():
        study_transaction = StudyTransaction(*_select_for_update(study_id, wait))
        yield study_transaction
        study_transaction.save_study()
