"""The background thread that renews the leases of this process's open trials."""

import atexit
import os
import sys
import threading
import time

from hpo_web.client.trial import Trial

POLL_SECONDS = 0.1


class ClientHeartbeatSender:
    """A sender of periodic heartbeats, whose thread runs only while a trial is open."""

    def __init__(self) -> None:
        self._reset()
        os.register_at_fork(after_in_child=self._reset)
        atexit.register(self._release_trials_on_interrupt)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._open_trials: list[Trial] = []

    def _release_trials_on_interrupt(self) -> None:
        """Release the open trials if the process exits with `KeyboardInterrupt`.

        After a crash the lease is left to expire, so that a trial that repeatedly causes one fails.
        """
        if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
            for trial in self._open_trials:
                if not trial.closed:
                    trial.release()

    def register_trial(self, trial: Trial) -> None:
        """Send heartbeats for `trial` until it is closed or the server stops it."""
        with self._lock:
            if not self._open_trials:
                threading.Thread(target=self._send_heartbeats, name="hpo-web heartbeats", daemon=True).start()
            self._open_trials.append(trial)

    def _send_heartbeats(self) -> None:
        while True:
            time.sleep(POLL_SECONDS)
            with self._lock:
                self._open_trials = [
                    trial for trial in self._open_trials if trial.is_active and not trial.closed
                ]
                if not self._open_trials:
                    return
                due_trials = [trial for trial in self._open_trials if trial.is_heartbeat_due]
            for trial in due_trials:
                trial.send_heartbeat()


heartbeat_sender = ClientHeartbeatSender()
