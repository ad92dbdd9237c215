"""A single-thread limit for BLAS.

The matrices of a suggestion or an analysis are too small to gain from threads. While a training job
occupies the cores, BLAS threads block on each other, which is many times slower than one thread.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

from threadpoolctl import ThreadpoolController

_lock = threading.RLock()  # the limit is process-wide, so one thread must not reset it for another


@lru_cache(maxsize=1)
def _find_blas_libraries(imported_module_count: int) -> ThreadpoolController:
    """Find the loaded BLAS libraries. The scan takes milliseconds, so it reruns only after an import."""
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread inside the `with` block."""
    with _lock, _find_blas_libraries(len(sys.modules)).limit(limits=1):
        yield
