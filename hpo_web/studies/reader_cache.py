"""A cache of a study's recently changed trials, which all slots of a worker share."""

import math
import threading
import time
from collections.abc import Callable
from itertools import islice, takewhile
from weakref import WeakValueDictionary

from hpo_web.compute.messages import ChangeCursor
from optimizer import Trial

MAX_CACHED_TRIALS = 5_000

TrialChange = tuple[ChangeCursor, Trial]
PageReader = Callable[[ChangeCursor], tuple[list[TrialChange], bool]]


class ChangeCache:
    """The latest change of each trial between two cursors, in cursor order."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._changes: dict[int, TrialChange] = {}
        self._start: ChangeCursor | None = None
        self._end: ChangeCursor = (-1, 0)
        self._up_to_date_at = -math.inf

    def read(
        self, after: ChangeCursor, read_page: PageReader, max_age: float = 0.0
    ) -> tuple[list[TrialChange], bool]:
        """Return the changes after a cursor, and whether more may follow.

        Args:
            after: The cursor of the last change that the caller has read.
            read_page: Reads one page of changes from the database.
            max_age: The maximum staleness of the result, in seconds.
        """
        requested_at = time.monotonic()
        with self._lock:
            if self._start is None:
                self._start = self._end = after
            if after >= self._start:
                has_more = self._up_to_date_at <= requested_at - max_age and self._refresh(read_page)
                newest_first = takewhile(lambda change: change[0] > after, reversed(self._changes.values()))
                changes = list(newest_first)[::-1]
                self._trim()
                return changes, has_more
        return read_page(after)

    def _refresh(self, read_page: PageReader) -> bool:
        started_at = time.monotonic()
        changes, has_more = read_page(self._end)
        for cursor, trial in changes:
            self._changes.pop(trial.number, None)
            self._changes[trial.number], self._end = (cursor, trial), cursor
        self._up_to_date_at = -math.inf if has_more else started_at
        return has_more

    def _trim(self) -> None:
        for number in list(islice(self._changes, max(0, len(self._changes) - MAX_CACHED_TRIALS))):
            self._start, _ = self._changes.pop(number)


ChangeCaches = WeakValueDictionary[tuple[str, int], ChangeCache]
