"""A least-recently-used cache for what `functools.lru_cache` cannot do: explicit keys and byte limits."""

import math
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

V = TypeVar("V")


class LruCache(Generic[V]):
    """A thread-safe cache that evicts before it inserts, so the newest entry is always retained.

    Args:
        max_entries: The maximum number of entries.
        max_bytes: The maximum total size, excluding the newest entry.
        count_bytes: Returns the size of a value.
    """

    def __init__(
        self,
        max_entries: float = math.inf,
        max_bytes: float = math.inf,
        count_bytes: Callable[[V], int] = lambda value: 0,
    ) -> None:
        self._max_entries, self._max_bytes, self._count_bytes = max_entries, max_bytes, count_bytes
        self._entries: OrderedDict[Hashable, V] = OrderedDict()
        self._lock = threading.RLock()

    def get(self, key: Hashable) -> V | None:
        """Return the value for `key` and mark it as the most recently used, or return None on a miss."""
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
            return self._entries.get(key)

    def put(self, key: Hashable, value: V) -> None:
        """Store `value` under `key`, evicting the least recently used entries if necessary."""
        with self._lock:
            self._entries.pop(key, None)
            self._evict()
            self._entries[key] = value

    def get_or_create(self, key: Hashable, create: Callable[[], V]) -> V:
        """Return the value for `key`. On a miss, evicted values are freed before `create` allocates."""
        if (value := self.get(key)) is None:
            self._evict()
            self.put(key, value := create())
        return value

    def _evict(self) -> None:
        with self._lock:
            total_bytes = sum(map(self._count_bytes, self._entries.values()))
            while len(self._entries) >= self._max_entries or total_bytes > self._max_bytes:
                total_bytes -= self._count_bytes(self._entries.popitem(last=False)[1])
