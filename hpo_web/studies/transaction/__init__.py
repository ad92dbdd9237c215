"""Transactions that change a study and its trials under the study's lock. Only lease renewals bypass them.

The study's row is always locked first, so that transactions cannot deadlock.
"""

from hpo_web.studies.transaction.changes import (
    MAX_CONSECUTIVE_FAILURES,
    MAX_LEASE_EXPIRIES,
    LeaseOwner,
    StudyTransaction,
    has_configuration,
)
from hpo_web.studies.transaction.locking import Conflict, StudyBusy, lock_study, open_write_transaction

__all__ = [
    "MAX_CONSECUTIVE_FAILURES",
    "MAX_LEASE_EXPIRIES",
    "Conflict",
    "LeaseOwner",
    "StudyBusy",
    "StudyTransaction",
    "has_configuration",
    "lock_study",
    "open_write_transaction",
]
