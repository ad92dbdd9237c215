"""Interrupts a cancelled trial without killing its subprocess, whose libraries and table are slow to load."""

import signal
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

INTERRUPT_SIGNAL = signal.SIGUSR1  # ignored, except inside `allow_interruption`


class TaskInterrupted(Exception):
    """Raised inside a task when the subprocess receives `INTERRUPT_SIGNAL`."""


def _handle_interrupt(signal_number: int, frame: FrameType | None) -> None:
    # Interrupting an import can leave the module unusable for the life of the process.
    if not any(
        "importlib" in stack_frame.f_code.co_filename for stack_frame, _ in traceback.walk_stack(frame)
    ):
        raise TaskInterrupted


@contextmanager
def allow_interruption(is_allowed: bool) -> Iterator[None]:
    """Within the block, make `INTERRUPT_SIGNAL` raise `TaskInterrupted`, or ignore it if not `is_allowed`."""
    previous_handler = signal.signal(INTERRUPT_SIGNAL, _handle_interrupt if is_allowed else signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(INTERRUPT_SIGNAL, previous_handler)
