"""The client's handle on a study: the optimization loop, ask and tell, and study actions."""

import itertools
import os
import secrets
import socket
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import IO, Any

from hpo_web.client.errors import Finished, Refused
from hpo_web.client.heartbeats import heartbeat_sender
from hpo_web.client.progress import ProgressPrinter, format_study_progress
from hpo_web.client.transport import HttpTransport, generate_backoff_delays, logger
from hpo_web.client.trial import Trial

DEFAULT_LEASE_SECONDS = 60.0
PAGE_SIZE = 2_000
WAIT_MESSAGE_DELAY_SECONDS = 2


class ObjectiveError(Exception):
    """An objective's failure, which is stored as the trial's error without a traceback."""


class Study:
    """A study on a server, as returned by `Server.study`.

    Attributes:
        id: The study's id on the server.
        name: The study's name when it was joined.
        url: The URL of the study's page.
        lease_seconds: How long the server waits for a heartbeat before it passes a trial to another
            worker. The default is 60. A new value applies from the next `ask`.
    """

    def __init__(self, transport: HttpTransport, info: dict[str, Any]) -> None:
        self.id: int = info["id"]
        self.name: str = info["name"]
        self.url: str = f"{transport.url}/studies/{self.id}/"
        self.lease_seconds = DEFAULT_LEASE_SECONDS
        self.final_trial_states: set[str] = set()  # of the trials that `run_trials` has evaluated
        self._last_trial_succeeded = False
        self._transport, self._path = transport, f"/studies/{self.id}"

    def __repr__(self) -> str:
        return f"Study({self.id}, {self.name!r})"

    def info(self) -> dict[str, Any]:
        """Fetch the study's current state.

        Returns:
            The response of `GET /studies/ID`, with the `state`, the trial `counts`, the budgets, the
            `space` and the settings.
        """
        return self._transport.request("GET", self._path)

    def best(self) -> dict[str, Any] | None:
        """Fetch the recommended trial.

        Returns:
            Its `number`, `params`, `value` and `test_value`, or `None` if the study has no result yet.
        """
        try:
            return self._transport.request("GET", f"{self._path}/best")
        except Refused as error:
            if error.reason != "no_result":
                raise
        return None

    def trials(self) -> Iterator[dict[str, Any]]:
        """Iterate over all trials, in the order of their numbers.

        Yields:
            Each trial, with its `number`, `state`, `params`, `value` and `test_value`.
        """
        for offset in itertools.count(0, PAGE_SIZE):
            page = self._transport.request("GET", f"{self._path}/trials?limit={PAGE_SIZE}&offset={offset}")
            yield from page["items"]
            if offset + PAGE_SIZE >= page["count"]:
                return

    def sources(self) -> list[dict[str, Any]]:
        """Fetch the past studies that this study uses for [transfer learning](transfer.md).

        Returns:
            One entry per past study, with its current `weight`.
        """
        return self._transport.request("GET", f"{self._path}/sources")

    def pause(self) -> dict[str, Any]:
        """Pause the study, so that no new trial starts until it is resumed.

        Returns:
            The study's new state, in the format of `info`.
        """
        return self.apply_action("pause")

    def resume(self) -> dict[str, Any]:
        """Resume a paused study.

        Returns:
            The study's new state, in the format of `info`.
        """
        return self.apply_action("resume")

    def stop(self) -> dict[str, Any]:
        """End the study and cancel its unfinished trials.

        Returns:
            The study's new state, in the format of `info`.
        """
        return self.apply_action("stop")

    def apply_action(self, action: str) -> dict[str, Any]:
        """Apply the action `pause`, `resume` or `stop`, and return the study as `info` does."""
        return self._transport.request("POST", f"{self._path}/{action}")

    def download_file(self, file_name: str, output: IO[bytes]) -> None:
        """Write the study's file `file_name`, such as `trials.csv` or `model.joblib`, to `output`."""
        self._transport.request("GET", f"{self._path}/{file_name}", output=output)

    def refit(self) -> dict[str, Any]:
        """Schedule a new fit of the final model. The study's state is `finishing` until it is done."""
        return self._transport.request("POST", f"{self._path}/refit")

    def add(self, results: Iterable[Mapping[str, Any]]) -> int:
        """Add results that were obtained elsewhere, as finished trials.

        Args:
            results: One mapping per trial, with its `params` and `value`.

        Returns:
            The number of trials that were added.

        Raises:
            Refused: If any result is invalid. None of them is added in that case.

        Example:
            study.add([{"params": {"lr": 0.01}, "value": 0.31}])
        """
        path = f"{self._path}/trials?request_id={secrets.token_hex(16)}"
        return self._transport.request("POST", path, list(results))["added"]

    def ask(self, *, wait: bool = True) -> Trial:
        """Request the next trial. A background thread renews its lease until it is told or released.

        Args:
            wait: Whether to block while the study is paused, or while running trials take up its
                remaining budget or parallel slots.

        Returns:
            The trial to evaluate.

        Raises:
            Finished: If the study has ended.
            Refused: If no trial is available and `wait` is false, or if consecutive failures have
                paused the study.

        Example:
            trial = study.ask()
            study.tell(trial, train(**trial.params))
        """
        return self._ask(logger.warning if wait else None)

    def _ask(self, on_wait: Callable[[str], None] | None) -> Trial:
        """Request a trial. `on_wait` receives the reason for a wait, and `None` disables waiting."""
        body = {
            "request_id": secrets.token_hex(16),
            "worker": f"{socket.gethostname()}:{os.getpid()}",
            "lease_seconds": self.lease_seconds,
        }
        delays, start_time, last_reason = generate_backoff_delays(), time.monotonic(), ""
        while True:
            try:
                response = self._transport.request("POST", f"{self._path}/ask", body)
                break
            except Refused as error:
                if on_wait is None or not self._should_wait(error):
                    raise
                if error.reason != last_reason and time.monotonic() - start_time > WAIT_MESSAGE_DELAY_SECONDS:
                    on_wait(f"{error} Waiting.")
                    last_reason = error.reason
            time.sleep(next(delays))
        trial = Trial(self._transport, self.id, response, self.lease_seconds)
        heartbeat_sender.register_trial(trial)
        return trial

    def _should_wait(self, error: Refused) -> bool:
        # After consecutive failures, the workers that may have caused them exit, and the others wait.
        return error.reason in ("full", "paused") or (
            error.reason == "failing" and self._last_trial_succeeded
        )

    def tell(self, trial: Trial, value: Any = None, *, error: str = "", **scores: Any) -> dict[str, Any]:
        """Send a trial's result. A trial that `report` or `should_stop` has stopped keeps its state.

        Args:
            trial: A trial that `ask` returned.
            value: The validation score, or a list of scores for several objectives. `None` and NaN
                record a failure.
            error: The cause of a failure, in place of `value`.
            **scores: Additional numbers, as for `Trial.record`.

        Returns:
            The stored trial, in the format of `trials`.

        Raises:
            TypeError: If a score is not a number.
            Refused: If the server rejects the result, for example because it has the wrong number of
                scores.
        """
        return trial.tell(value, error=error, **scores)

    def optimize(
        self, objective: Callable[[Trial], Any], trials: int | None = None, *, progress: bool = True
    ) -> dict[str, Any] | None:
        """Evaluate trials until the study ends.

        If `objective` raises an exception, its trial fails and the study continues. Ctrl-C returns
        the unfinished trial to the study.

        Args:
            objective: A function that takes a `Trial` and returns its validation score, or a list of
                scores for several objectives. `None` and NaN record a failure.
            trials: The maximum number of trials for this call. It does not change the study's budget.
            progress: Whether to print progress to standard error.

        Returns:
            The recommended trial, as `best` returns it.

        Raises:
            Refused: If consecutive failures have paused the study, and this worker's latest trial did
                not succeed.

        Example:
            best = study.optimize(lambda trial: train(**trial.params))
        """
        printer = self.start_progress(progress)
        self.run_trials(objective, itertools.count() if trials is None else iter(range(trials)), printer)
        self.print_summary(printer)
        return self.best()

    def start_progress(self, enabled: bool) -> ProgressPrinter:
        """Print the study's name and URL, and return the printer. It prints nothing unless `enabled`."""
        printer = ProgressPrinter(self._transport, self.id, enabled)
        printer.print_message(f"{self.name}: {self.url}")
        return printer

    def print_summary(self, printer: ProgressPrinter) -> None:
        """Print with `printer` why the study ended, if it has, and its trial count and best value."""
        info = self.info()
        printer.print_message(f"{info['reason'] or 'The study continues.'} {format_study_progress(info)}.")

    def run_trials(
        self, objective: Callable[[Trial], Any], trial_budget: Iterator[Any], printer: ProgressPrinter
    ) -> None:
        """Evaluate `objective` once per item of `trial_budget`, an iterator that threads may share.

        Progress is reported through `printer`.
        """
        for _ in trial_budget:
            try:
                trial = self._ask(printer.print_message)
            except Finished:
                return
            owner_pid = os.getpid()
            try:
                if stored_trial := self._evaluate_trial(objective, trial):
                    self._last_trial_succeeded = stored_trial["state"] != "failed"
                    self.final_trial_states.add(stored_trial["state"])
                    printer.print_trial_result(stored_trial)
            finally:
                if not trial.closed and os.getpid() == owner_pid:  # a forked subprocess must not release it
                    trial.release()

    def _evaluate_trial(self, objective: Callable[[Trial], Any], trial: Trial) -> dict[str, Any] | None:
        """Run `objective` and send its result. Return the stored trial, or `None` if none was stored."""
        value, error_text = None, ""
        try:
            value = objective(trial)
        except ObjectiveError as error:
            error_text = str(error)
        except Exception:
            error_text = traceback.format_exc()
        if trial.closed:  # the objective called tell or release
            return None
        try:
            return trial.tell(value, error=error_text)
        except (TypeError, Refused) as error:
            if isinstance(error, TypeError) or error.status == 422:
                return trial.fail(f"The result {value!r} cannot be used. {error}")
            if error.reason != "ended":
                logger.warning("The result of %r was %r, and it was not stored.", trial, value)
                raise
            logger.warning("%s The new result, %r, was not stored.", error, value)
            return None
        except BaseException:
            logger.warning("The result of %r was %r, and it may not have been stored.", trial, value)
            raise
