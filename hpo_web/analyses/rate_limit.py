"""A rate limiter that bounds the CPU time spent on refreshing open pages."""

import threading
import time
from collections.abc import Callable


class TokenBucket:
    """A thread-safe token bucket of CPU seconds, whose balance may become negative.

    Args:
        refill_rate: The CPU seconds added per second, which is a fraction of one core.
        capacity: The maximum balance, in CPU seconds.
        clock: The function that returns the current time in seconds.
    """

    def __init__(
        self, refill_rate: float, capacity: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._refill_rate, self._capacity, self._clock = refill_rate, capacity, clock
        self._lock = threading.Lock()
        self._zero_balance_at = float("-inf")

    def consume(self, seconds: float) -> None:
        """Subtract `seconds` of CPU time from the balance."""
        with self._lock:
            earliest_time = self._clock() - self._capacity / self._refill_rate
            self._zero_balance_at = max(self._zero_balance_at, earliest_time) + seconds / self._refill_rate

    @property
    def wait_seconds(self) -> float:
        """The seconds until the balance is no longer negative."""
        return max(0.0, self._zero_balance_at - self._clock())
