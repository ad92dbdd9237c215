"""A terminal progress indicator for operations of unknown length."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

INITIAL_DELAY_SECONDS = 0.5
REFRESH_SECONDS = 0.2


@contextmanager
def show_spinner(label: str) -> Iterator[None]:
    """Show `label` and the elapsed seconds on standard error while the block runs, then clear the line.

    Nothing is shown unless standard error is a terminal. The block must not print.
    """
    stop_event, started_at = threading.Event(), time.monotonic()

    def draw_until_stopped() -> None:
        line = ""
        while not stop_event.wait(REFRESH_SECONDS if line else INITIAL_DELAY_SECONDS):
            line = f"{label}... {time.monotonic() - started_at:.0f} s"
            print(f"\r{line}", end="", file=sys.stderr, flush=True)
        if line:
            print(f"\r{' ' * len(line)}\r", end="", file=sys.stderr, flush=True)

    thread = threading.Thread(target=draw_until_stopped if sys.stderr.isatty() else None, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()
