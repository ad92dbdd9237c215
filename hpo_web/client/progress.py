"""The progress messages that `Study.optimize` and the agent write to standard error."""

import sys
import threading
import time
from contextlib import suppress
from typing import Any

from hpo_web.client.errors import ClientError
from hpo_web.client.failure_causes import extract_cause
from hpo_web.client.transport import HttpTransport

MIN_INTERVAL_SECONDS = 1.0  # between lines, so that quick trials do not flood the terminal


def sanitize_terminal_text(text: str) -> str:
    """Replace the non-printable characters of `text` with spaces, to prevent escape sequence injection."""
    return "".join(char if char.isprintable() else " " for char in text)


def format_study_progress(study: dict[str, Any]) -> str:
    """Format a study summary from the API as a line such as `3 of 50 done, best loss 0.25`."""
    finished_count = sum(study["counts"][state] for state in ("complete", "discarded", "failed"))
    budget = f" of {study['budget_trials']:,}" if study["budget_trials"] else ""
    best = "" if study["best_value"] is None else f", best {study['metric']} {study['best_value']:.6g}"
    return f"{finished_count:,}{budget} done{best}"


class ProgressPrinter:
    """A rate-limited printer of one study's progress, which several threads may share."""

    def __init__(self, transport: HttpTransport, study_id: int, enabled: bool) -> None:
        self._transport, self._path, self._enabled = transport, f"/studies/{study_id}", enabled
        self._lock = threading.Lock()
        self._next_print_time = 0.0
        self._last_message = ""

    def print_message(self, text: str) -> None:
        """Print `text`, unless it repeats the previous message."""
        if self._enabled and text != self._last_message:
            self._last_message = text
            sys.stderr.write(sanitize_terminal_text(text) + "\n")

    def print_trial_result(self, trial: dict[str, Any]) -> None:
        """Print the result of a finished `trial`. Failures are exempt from the rate limit."""
        is_failed = trial["state"] == "failed"
        with self._lock:
            if not self._enabled or (not is_failed and time.monotonic() < self._next_print_time):
                return
            self._next_print_time = time.monotonic() + MIN_INTERVAL_SECONDS
        if is_failed:
            self.print_message(f"Trial {trial['number']} failed: {extract_cause(trial['error'])}")
            return
        scores = ", ".join(f"{value:.6g}" for value in trial["values"])
        result = f"scored {scores}" if trial["state"] == "complete" else f"is {trial['state']}"
        with suppress(ClientError):
            study = self._transport.request("GET", self._path, retry_timeout=0)
            self.print_message(f"Trial {trial['number']} {result} ({format_study_progress(study)})")
