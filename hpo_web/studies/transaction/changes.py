"""The changes that a transaction makes to a locked study and its trials."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import optimizer
from hpo_web.client.failure_causes import extract_cause
from hpo_web.compute.messages import TrialOutcome
from hpo_web.core import sql
from hpo_web.core.sanitization import sanitize_json
from hpo_web.studies.models import Study, Trial
from hpo_web.studies.transaction import outcomes
from optimizer.errors import format_budget_stop_reason

MAX_LEASE_EXPIRIES = 3  # bounds the retries of a configuration that kills its worker
MAX_CONSECUTIVE_FAILURES = 10
MAX_TICK_SECONDS = 5.0  # heartbeats are more frequent than this, so a longer gap is downtime

logger = logging.getLogger(__name__)
# The fields that `save_study` writes if they changed.
_TRACKED_FIELDS = [
    *Trial.State.values,
    *("state", "reason", "revision", "results_revision", "config_version", "next_number", "failure_streak"),
    *("blocking_error", "seconds_spent", "seconds_reserved", "last_tick_at"),
    *("finalization_attempt", "finalization_lease"),
]


def has_configuration(study_id: int, proposal: optimizer.Trial) -> bool:
    """Return whether study `study_id` has a trial with the configuration and replicate of `proposal`."""
    query = "SELECT id FROM studies_trial WHERE study_id = %s AND key = %s AND replicate = %s"
    return bool(sql.fetch_rows(Trial, query, [study_id, proposal.key, proposal.replicate]))


@dataclass(frozen=True)
class LeaseOwner:
    """The worker that runs a trial.

    Attributes:
        name: The worker's name, which is stored with the trial.
        lease_seconds: The time without a heartbeat after which the lease expires, or None for never.
        request_id: An idempotency key. Repeating a request with it returns the same trial.
    """

    name: str
    lease_seconds: float | None
    request_id: str = ""


class StudyTransaction:
    """Operations on a locked study and its trials that keep its counters, revision and state consistent.

    `lock_study` creates one. That adds the time since the last transaction to `seconds_spent`.

    Attributes:
        study: The study, as read under the lock.
        now: The database's time when the lock was acquired.
    """

    def __init__(self, study: Study, now: datetime) -> None:
        self.study = study
        self.now = now
        self._revision = study.revision + 1
        self._initial_values = {name: getattr(study, name) for name in _TRACKED_FIELDS}
        is_blocked = study.blocking_error and not (study.running or study.finalization_lease)
        if (
            study.last_tick_at
            and study.state in (Study.State.RUNNING, Study.State.FINISHING)
            and not is_blocked
        ):
            tick_seconds = max(0.0, (now - study.last_tick_at).total_seconds())
            study.seconds_spent += (
                min(tick_seconds, MAX_TICK_SECONDS) if study.runner == Study.Runner.WORKERS else tick_seconds
            )
        study.last_tick_at = now
        self._apply_budget()

    def save_study(self) -> None:
        """Apply the budget and write the study's changed fields. `lock_study` calls this on exit."""
        self._apply_budget()
        if changed_fields := [
            name for name, value in self._initial_values.items() if getattr(self.study, name) != value
        ]:
            sql.update_fields(self.study, changed_fields)

    def get_trial(self, number: int) -> Trial:
        """Return the trial with this `number`, or raise `Trial.DoesNotExist`."""
        query = "SELECT * FROM studies_trial WHERE study_id = %s AND number = %s"
        if (trial := sql.fetch_instance(Trial, query, [self.study.pk, number])) is None:
            raise Trial.DoesNotExist
        return trial

    def find_trial_by_request_id(self, lease_owner: LeaseOwner) -> Trial | None:
        """Return the trial that an earlier request with `lease_owner.request_id` started, if any."""
        if not lease_owner.request_id:
            return None
        query = "SELECT * FROM studies_trial WHERE study_id = %s AND request_id = %s"
        return sql.fetch_instance(Trial, query, [self.study.pk, lease_owner.request_id])

    def increment_revision(self, *, results_changed: bool = False) -> None:
        """Make open pages refresh, and with `results_changed` invalidate the cached analyses too."""
        self.study.revision = self._revision
        if results_changed:
            self.study.results_revision = self._revision

    def update_study(self, **fields: Any) -> None:
        """Set `fields` on the study and increment its revision."""
        for name, value in fields.items():
            setattr(self.study, name, value)
        if untracked_fields := fields.keys() - _TRACKED_FIELDS:
            self.study.save(update_fields=untracked_fields)
        self.increment_revision()

    def update_trial(self, trial: Trial, **fields: Any) -> None:
        """Save `fields` on `trial`, and update the study's counters and revision."""
        if "state" in fields:
            self._adjust_counter(trial.state, -1)
            self._adjust_counter(fields["state"], +1)
        fields["revision"] = self._revision
        for name, value in fields.items():
            setattr(trial, name, value)
        sql.update_fields(trial, fields)
        self.increment_revision(results_changed=trial.state not in Trial.UNFINISHED_STATES)

    def _adjust_counter(self, state: str, delta: int) -> None:
        setattr(self.study, state, getattr(self.study, state) + delta)

    def _build_next_row(self, trial: optimizer.Trial, fields: dict[str, Any]) -> dict[str, Any]:
        self.study.next_number += 1
        return fields | {
            "number": self.study.next_number - 1,
            "params": sanitize_json(trial.params),
            "key": trial.key,
            "replicate": trial.replicate,
            "continues": trial.continues,
            "memo": sanitize_json(trial.memo),
            "space_version": self.study.space_version,
        }

    def add_trial(self, trial: optimizer.Trial, **fields: Any) -> Trial:
        """Store `trial` under the next number and return its row. `fields` must include `state`."""
        row = Trial.objects.create(
            study=self.study, revision=self._revision, **self._build_next_row(trial, fields)
        )
        self._adjust_counter(row.state, +1)
        self.increment_revision(results_changed=row.state not in Trial.UNFINISHED_STATES)
        return row

    def add_trials(self, trials: Sequence[tuple[optimizer.Trial, dict[str, Any]]]) -> None:
        """Store `trials`, which are (trial, fields) pairs, under the next numbers with a bulk insert."""
        self.insert_trial_rows([self._build_next_row(trial, fields) for trial, fields in trials])

    def insert_trial_rows(self, rows: Sequence[dict[str, Any]]) -> None:
        """Insert `rows`, each a trial's field values. `next_number` must already exceed their numbers."""
        sql.insert_rows(Trial(study=self.study, revision=self._revision), rows)
        for row in rows:
            self._adjust_counter(row["state"], +1)
        self.increment_revision(results_changed=True)

    def get_lease_expiry(self, seconds: float | None) -> datetime | None:
        """Return the time `seconds` from now, or None for a lease that never expires."""
        return None if seconds is None else self.now + timedelta(seconds=seconds)

    def _build_lease_fields(self, lease_owner: LeaseOwner, attempt: int) -> dict[str, Any]:
        return {
            "state": Trial.State.RUNNING,
            "worker": sanitize_json(lease_owner.name),
            "request_id": sanitize_json(lease_owner.request_id),
            "attempt": attempt,
            "started": self.now,
            "lease": self.get_lease_expiry(lease_owner.lease_seconds),
        }

    def start_trial(self, proposal: optimizer.Trial, lease_owner: LeaseOwner) -> Trial | None:
        """Return `proposal` as a running trial leased to `lease_owner`, or None if it is a duplicate.

        The trial is stored unless it is a duplicate.
        """
        if has_configuration(self.study.pk, proposal):
            return None
        return self.add_trial(proposal, **self._build_lease_fields(lease_owner, 1))

    def start_queued_trial(self, lease_owner: LeaseOwner) -> Trial:
        """Start the next attempt of the lowest-numbered queued trial for `lease_owner`, and return it."""
        trial = self.study.trials.filter(state=Trial.State.QUEUED).earliest("number")
        self.update_trial(trial, **self._build_lease_fields(lease_owner, trial.attempt + 1), curve=[])
        return trial

    def is_attempt_running(self, trial: Trial) -> bool:
        """Return whether the stored trial is still running under `trial.attempt`."""
        query = "SELECT id FROM studies_trial WHERE id = %s AND state = 'running' AND attempt = %s"
        return bool(sql.fetch_rows(Trial, query, [trial.pk, trial.attempt]))

    def finish_trial(self, trial: Trial, outcome: TrialOutcome, **extra_fields: Any) -> None:
        """Store a trial's result, and pause the study after `MAX_CONSECUTIVE_FAILURES` failures.

        Args:
            trial: The trial, which is updated in place.
            outcome: Determines whether the trial is complete, discarded or failed.
            **extra_fields: Other trial fields to save, such as `curve` and `log`.

        Raises:
            InputError: If `outcome` does not match the study's objectives or limits.
        """
        study = self.study
        fields = outcomes.build_result_fields(study, outcome) | extra_fields | self.build_end_fields()
        if fields["seconds"] is None and trial.started:
            fields["seconds"] = (self.now - trial.started).total_seconds()
        self.update_trial(trial, **fields)
        self._log_event(logging.INFO, trial, trial.state)
        study.blocking_error = ""
        if outcome.arrays and trial.state == Trial.State.COMPLETE:
            outcomes.store_arrays(study, trial, outcome.arrays)
        study.failure_streak = study.failure_streak + 1 if trial.state == Trial.State.FAILED else 0
        if study.failure_streak >= MAX_CONSECUTIVE_FAILURES and study.state == Study.State.RUNNING:
            cause = extract_cause(trial.error)
            reason = f"{study.failure_streak} consecutive trials failed. The last error was: {cause}"
            self.update_study(state=Study.State.PAUSED, reason=reason)

    def _log_event(self, level: int, trial: Trial, event: str) -> None:
        context = {"study": self.study.pk, "trial": trial.number, "event": event, "worker": trial.worker}
        logger.log(level, "Trial %(trial)s of study %(study)s: %(event)s", context, extra=context)

    def build_end_fields(self) -> dict[str, Any]:
        """Return the field values that mark a trial as ended now."""
        return {"finished": self.now, "elapsed": self.study.seconds_spent, "lease": None}

    def requeue_trial(self, trial: Trial, *, lease_expired: bool) -> None:
        """Queue `trial` again under its number, because its lease expired or its worker released it.

        After `MAX_LEASE_EXPIRIES` expiries the trial fails instead.
        """
        expiry_count = trial.lease_expiry_count + lease_expired
        level, event = (logging.WARNING, "lost") if lease_expired else (logging.INFO, "released")
        self._log_event(level, trial, event)
        if expiry_count >= MAX_LEASE_EXPIRIES:
            error = f"The trial's lease expired {expiry_count} times, so it is not retried."
            self.finish_trial(trial, TrialOutcome(error=error), lease_expiry_count=expiry_count)
        else:
            self.update_trial(
                trial, state=Trial.State.QUEUED, lease=None, lease_expiry_count=expiry_count, request_id=""
            )

    def requeue_expired_trials(self) -> None:
        """Requeue every running trial whose lease has expired."""
        expired_trials = self.study.trials.filter(state=Trial.State.RUNNING, lease__lt=self.now)
        for trial in expired_trials.select_for_update():  # heartbeats renew leases without the study's lock
            self.requeue_trial(trial, lease_expired=True)

    def cancel_trial(self, trial: Trial, reason: str) -> None:
        """Mark `trial` as cancelled, with `reason` as its error text."""
        self.update_trial(trial, state=Trial.State.CANCELLED, error=reason, **self.build_end_fields())

    def cancel_unfinished_trials(self, reason: str, **filters: Any) -> None:
        """Cancel the queued and running trials that match the queryset `filters`, recording `reason`."""
        if self.study.running or self.study.queued:
            for trial in self.study.trials.filter(state__in=Trial.UNFINISHED_STATES, **filters):
                self.cancel_trial(trial, reason)

    def end_study(self, reason: str) -> None:
        """Move a running or paused study to the state `finishing`, and record `reason`."""
        if self.study.state in (Study.State.RUNNING, Study.State.PAUSED):
            self.update_study(state=Study.State.FINISHING, reason=reason)

    def update_config(self, **fields: Any) -> None:
        """Set `fields` and increment `config_version`, so that subprocesses reload the study.

        A finalization that is in progress loses its lease and starts again.
        """
        config_version = self.study.config_version + 1
        self.update_study(
            config_version=config_version, finalization_attempt=0, finalization_lease=None, **fields
        )

    def restart_finalization(self) -> None:
        """If the study has ended, make it run its queued trials and then fit a new final model."""
        if self.study.has_ended:
            self.update_config(state=Study.State.FINISHING)

    def _apply_budget(self) -> None:
        study = self.study
        if study.budget_trials and study.is_out_of_trials:
            self.end_study(format_budget_stop_reason(study.budget_trials))
        if study.is_out_of_time:
            self.end_study("The time budget is spent.")
            reason = "The study's time budget is spent."
            if study.runner == Study.Runner.WORKERS:
                if study.complete:  # otherwise let the trials run, to get at least one result
                    self.cancel_unfinished_trials(reason, requested=False)
            elif study.queued:  # external workers may finish their running trials
                self.cancel_unfinished_trials(reason, requested=False, state=Trial.State.QUEUED)
        if study.needs_finalization and not (study.dataset_id and study.complete):
            self.update_study(state=Study.State.FINISHED)
