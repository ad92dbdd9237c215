"""The client's handle on a running trial: intermediate values, logs, heartbeats and the result."""

import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from hpo_web.client.errors import ClientError, Refused
from hpo_web.client.transport import HttpTransport, MultipartBody, logger

MAX_LOG_CHARACTERS = 64 * 1024
FLUSH_INTERVAL_SECONDS = 2.0
HEARTBEATS_PER_LEASE = 6
# Later reports are sent in batches of 1% of the curve, so that short steps do not block on the server.
MAX_UNBATCHED_REPORTS = 100
MAX_REPORTS = 50_000
RESULT_FIELDS = ("test_value", "train_value", "noise")


def _to_float(value: Any, description: str) -> float | None:
    """Convert a number or scalar tensor to a float. Anything else but `None` raises `TypeError`."""
    if value is None:
        return None
    if not isinstance(value, str | bytes):
        with suppress(TypeError, ValueError, OverflowError, RuntimeError):
            return float(value)
    raise TypeError(f"{description} must be a number, not {value!r}.")


class Trial:
    """A configuration to evaluate, as returned by `Study.ask` or passed to the objective.

    Attributes:
        number: The trial's number within its study, from 0.
        params: The values of the active hyperparameters, by name.
        replicate: 0 for the first run of a configuration. A higher number marks a deliberate rerun,
            which should use a different seed.
    """

    def __init__(
        self, transport: HttpTransport, study_id: int, ask_response: dict[str, Any], lease_seconds: float
    ) -> None:
        self.number: int = ask_response["number"]
        self.params: dict[str, Any] = ask_response["params"]
        self.replicate: int = ask_response["replicate"]
        self.state = "running"
        self.is_active = True  # until the trial is discarded, cancelled or reassigned to another worker
        self.closed = False  # by tell or release
        self._transport, self._path = transport, f"/studies/{study_id}/trials/{self.number}"
        self._lease = {"attempt": ask_response["attempt"], "lease_seconds": lease_seconds}
        self._scores: dict[str, float | None] = {}
        self._curve: list[tuple[int, float | None]] = []
        self._log = self._sent_log = ""
        self._sent_report_count = 0
        self._start_time = self._last_heartbeat_time = time.monotonic()
        self._last_heartbeat_failed = False
        self._stop_observed = False  # by the objective, which may therefore have ended early
        self._send_lock, self._curve_lock = threading.Lock(), threading.Lock()

    def __repr__(self) -> str:
        return f"Trial({self.number}, {self.params})"

    @property
    def should_stop(self) -> bool:
        """Whether the trial has been cancelled, discarded or reassigned, so that training should stop.

        Once the objective has read `True`, its return value is not recorded as a result.
        """
        self._stop_observed = not self.is_active
        return self._stop_observed

    def report(self, step: int, value: Any) -> bool:
        """Report an intermediate value, such as the validation score after an epoch.

        Early discarding (pruning) requires the study's `max_steps` to be set.

        Args:
            step: The step, such as the epoch, as a non-negative integer. Reporting the previous step
                again replaces its value.
            value: The score at this step, as a number or a scalar tensor.

        Returns:
            `True` if the trial should stop, in which case it needs no result.

        Raises:
            ValueError: If `step` is negative, not an integer or lower than the previous step.
            TypeError: If `value` is not a number.

        Example:
            for epoch in range(1, 11):
                loss = train_one_epoch()
                if trial.report(epoch, loss):
                    break
        """
        if step != int(step) or step < 0:
            raise ValueError(f"step must be a non-negative integer, not {step!r}.")
        if self._curve and step < self._curve[-1][0]:
            raise ValueError(f"Steps must increase, but step {step} comes after step {self._curve[-1][0]}.")
        point = (int(step), _to_float(value, "An intermediate value"))
        with self._curve_lock:
            if self._curve and self._should_replace_last_report(point[0]):
                self._curve.pop()
                self._sent_report_count = min(self._sent_report_count, len(self._curve))
            self._curve.append(point)
        unsent_count = len(self._curve) - self._sent_report_count
        if not self._last_heartbeat_failed and unsent_count >= len(self._curve) / MAX_UNBATCHED_REPORTS:
            self.send_heartbeat()
        return self.should_stop

    def _should_replace_last_report(self, step: int) -> bool:
        """Return whether `step` replaces the last point. Past `MAX_REPORTS`, points are spaced by 0.1%."""
        if len(self._curve) > MAX_REPORTS:
            return self._curve[-1][0] < 1.001 * self._curve[-2][0]
        return step == self._curve[-1][0]

    def record(self, /, **scores: Any) -> None:
        """Record additional numbers, which are sent with the trial's result.

        Args:
            **scores: `test_value` is the test score, which the search never uses. `train_value` is the
                training score, and `noise` is the standard error of the result. Any other name, such
                as `size`, is stored as a metric.

        Raises:
            TypeError: If a value is not a number.
        """
        self._scores |= {name: _to_float(value, name) for name, value in scores.items()}

    def log(self, text: object) -> None:
        """Append a line to the log on the trial's page, which keeps the last 65,536 characters.

        Args:
            text: The line. Other objects are converted with `str`.
        """
        line = str(text).encode(errors="replace").decode()
        self._log = f"{self._log}{line}\n"[-MAX_LOG_CHARACTERS:]

    def attach(self, path: str | Path, name: str | None = None) -> bool:
        """Upload a file to the trial's page, replacing any file with the same name.

        A failure logs a warning instead of raising an exception, so that the trial's result is not lost.

        Args:
            path: The path of the file, which is read before this call returns.
            name: The name to store it under. The default is the file's name.

        Returns:
            Whether the file was attached.
        """
        try:
            body = MultipartBody(Path(path), name or Path(path).name)
            self._transport.request("POST", f"{self._path}/files", body)
        except (ClientError, OSError) as error:
            message = f"{path} was not attached to trial {self.number}. {error}"
            self.log(message)
            logger.warning(message)
            return False
        return True

    @property
    def is_heartbeat_due(self) -> bool:
        """Whether the heartbeat interval has elapsed. It is shorter while there is unsent data."""
        interval_seconds = self._lease["lease_seconds"] / HEARTBEATS_PER_LEASE
        has_unsent_data = self._log is not self._sent_log or len(self._curve) > self._sent_report_count
        if self._last_heartbeat_failed or has_unsent_data:
            interval_seconds = min(interval_seconds, FLUSH_INTERVAL_SECONDS)
        return time.monotonic() - self._last_heartbeat_time >= interval_seconds

    def send_heartbeat(self) -> None:
        """Renew the lease and send new reports and log lines, without waiting for an unavailable server."""
        with self._send_lock:
            if self.is_active and not self.closed:
                self._send_heartbeat_locked()

    def _send_heartbeat_locked(self) -> None:
        with self._curve_lock:
            log, report_count = self._log, len(self._curve)
            unsent_reports = self._curve[self._sent_report_count :]
            self._sent_report_count = report_count
        body = self._lease | {"curve": unsent_reports} | ({} if log is self._sent_log else {"log": log})
        try:
            response = self._transport.request("POST", f"{self._path}/heartbeat", body, retry_timeout=0)
        except ClientError as error:
            self._last_heartbeat_failed, self._sent_report_count = True, 0
            self.is_active &= not (isinstance(error, Refused) and error.status == 404)
        else:
            self._last_heartbeat_failed, self._sent_log = False, log
            self.state, self.is_active = response["state"], self.is_active and not response["stop"]
            if response["reports"] < report_count:  # the server reset the curve when the lease expired
                self._sent_report_count = 0
        self._last_heartbeat_time = time.monotonic()

    def tell(self, value: Any = None, *, error: str = "", **scores: Any) -> dict[str, Any]:
        """Send the trial's `value` or `error`, and additional `scores`. See `Study.tell` for the details."""
        self.record(**scores)
        if self._stop_observed or self.state == "discarded":
            return self._flush_log_and_fetch_trial()
        is_sequence = isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0
        value = (
            [_to_float(item, "A score") for item in value] if is_sequence else _to_float(value, "The score")
        )
        metrics = dict(self._scores)
        result = {name: metrics.pop(name, None) for name in RESULT_FIELDS} | {
            "value": value,
            "error": error[-MAX_LOG_CHARACTERS:].encode(errors="replace").decode(),
            "metrics": metrics,
            "seconds": time.monotonic() - self._start_time,
            "curve": self._curve,
            "log": self._log,
        }
        stored_trial = self._transport.request("POST", f"{self._path}/tell", result)
        self.state, self.closed = stored_trial["state"], True
        return stored_trial

    def fail(self, error: str) -> dict[str, Any]:
        """Fail the trial with the message `error`, dropping the numbers that were passed to `record`."""
        self._scores.clear()
        return self.tell(error=error)

    def _flush_log_and_fetch_trial(self) -> dict[str, Any]:
        with self._send_lock:
            if self._log is not self._sent_log:
                self._send_heartbeat_locked()
            self.closed = True
        return self._transport.request("GET", self._path)

    def release(self) -> None:
        """Return the unfinished trial to the study, so that another worker can evaluate it.

        If the server is unavailable, the trial is returned when its lease expires.
        """
        with self._send_lock, suppress(ClientError):
            self.closed = True
            attempt = {"attempt": self._lease["attempt"]}
            self._transport.request("POST", f"{self._path}/release", attempt, retry_timeout=0)
