"""The models of a study, of its job, and of the past studies that it uses for transfer learning."""

from functools import cached_property
from typing import Any

from django.db import models
from django.urls import reverse

from hpo_web.accounts.access import OwnedModel
from hpo_web.core.environment import DEFAULT_QUEUE
from hpo_web.core.fields import JSONField
from hpo_web.core.storage import StoredFile
from hpo_web.datasets.models import Dataset
from hpo_web.studies.models.spaces import SearchSpace
from hpo_web.studies.models.trial import Trial
from hpo_web.studies.schemas import MAX_NAME_LENGTH


class Job(models.Model):
    """A group of studies of one workflow on several datasets, which alternate trials and share results."""

    name = models.CharField(max_length=MAX_NAME_LENGTH)

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        """Return the URL path of the job's page."""
        return reverse("job", args=[self.pk])


class Study(OwnedModel):
    """A hyperparameter search with its settings, budget, state and trial counters.

    Change its state, counters and elapsed time only inside `transaction.lock_study`.
    """

    class Runner(models.TextChoices):
        """What evaluates the study's trials."""

        WORKERS = "workers"
        EXTERNAL = "caller"
        MANUAL = "hand"  # a user enters the results, so leases never expire

    class State(models.TextChoices):
        """The stages of a study's lifecycle."""

        RUNNING = "running"
        PAUSED = "paused"
        FINISHING = "finishing"  # no new trials; the remaining ones run, then finalization follows
        FINISHED = "finished"

    name = models.CharField(max_length=MAX_NAME_LENGTH)
    notes = models.TextField(blank=True)
    tags = JSONField(default=list)
    archived = models.BooleanField(default=False)
    runner = models.CharField(max_length=10, choices=Runner)
    objectives = JSONField()  # a list of {name, direction}; the first is the primary objective
    limits = JSONField(default=list)  # outcome constraints: a list of [metric, maximum]
    search = JSONField()  # the arguments of `Optimizer`, except directions and budgets
    space_version = models.PositiveIntegerField(default=1)
    baseline = models.PositiveIntegerField(null=True)  # the number of the baseline trial

    dataset = models.ForeignKey(Dataset, models.PROTECT, null=True, related_name="studies")
    test_dataset = models.ForeignKey(Dataset, models.PROTECT, null=True, related_name="tested_studies")
    task = JSONField(null=True)
    split = StoredFile(blank=True)  # a serialized `DataSplit`
    plan_notes = JSONField(default=list)
    plugin = models.CharField(max_length=100, blank=True)
    job = models.ForeignKey(Job, models.SET_NULL, null=True, related_name="studies")

    queue = models.CharField(max_length=50, default=DEFAULT_QUEUE)  # the Celery queue

    budget_trials = models.PositiveIntegerField(null=True)
    budget_seconds = models.FloatField(null=True)
    trial_seconds = models.FloatField(null=True)  # the time limit of one trial
    parallel = models.PositiveIntegerField(null=True)

    state = models.CharField(max_length=10, choices=State, default=State.RUNNING, db_index=True)
    reason = models.TextField(blank=True)  # why it paused or ended
    blocking_error = models.TextField(blank=True)  # an error that makes the workers back off and retry
    revision = models.PositiveBigIntegerField(default=0)  # incremented by every visible change
    results_revision = models.PositiveBigIntegerField(default=0)  # the last revision to change results
    config_version = models.PositiveIntegerField(default=0)  # incremented by space and settings changes
    next_number = models.PositiveIntegerField(default=0)
    queued = models.PositiveIntegerField(default=0)
    running = models.PositiveIntegerField(default=0)
    complete = models.PositiveIntegerField(default=0)
    discarded = models.PositiveIntegerField(default=0)
    failed = models.PositiveIntegerField(default=0)
    cancelled = models.PositiveIntegerField(default=0)
    failure_streak = models.PositiveIntegerField(default=0)
    seconds_spent = models.FloatField(default=0)  # excludes pauses and downtime
    seconds_reserved = models.FloatField(default=0)  # reserved for finalization
    last_tick_at = models.DateTimeField(null=True)  # the database's time at the last change or heartbeat

    finalization_attempt = models.PositiveIntegerField(default=0)
    finalization_lease = models.DateTimeField(null=True)
    finalization_worker = models.CharField(max_length=200, blank=True)
    report = JSONField(null=True)  # the finalization report, or {error}
    model = StoredFile(blank=True)  # the stored final model

    class Meta:
        verbose_name_plural = "studies"

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        """Return the URL path of the study's Overview tab."""
        return reverse("study", args=[self.pk])

    @cached_property
    def space(self) -> SearchSpace:
        """The current version of the search space."""
        return self.spaces.get(version=self.space_version)

    @property
    def metric(self) -> str:
        """The name of the primary objective."""
        return self.objectives[0]["name"]

    @property
    def direction(self) -> str:
        """The direction of the primary objective."""
        return self.objectives[0]["direction"]

    @property
    def warnings(self) -> list[dict[str, Any]]:
        """The plan's warnings: its measures against optimistic scores, and the remaining risks."""
        return (self.task or {}).get("warnings", [])

    @property
    def directions(self) -> list[str]:
        """The direction of each objective."""
        return [objective["direction"] for objective in self.objectives]

    @property
    def optimizer_settings(self) -> dict[str, Any]:
        """The keyword arguments of the study's `Optimizer`."""
        return self.search | {
            "direction": self.directions,
            "budget": self.budget_trials,
            "seconds": self.budget_seconds,
        }

    @property
    def trial_counts_by_state(self) -> dict[str, int]:
        """The number of trials in each state."""
        return {state: getattr(self, state) for state in Trial.State.values}

    @property
    def spent_trial_count(self) -> int:
        """The number of ended trials that count against the budget."""
        return self.complete + self.discarded + self.failed

    @property
    def allocated_trial_count(self) -> int:
        """The number of spent, running and queued trials."""
        return self.spent_trial_count + self.running + self.queued

    @property
    def has_trial_budget_left(self) -> bool:
        """Whether the budget allows a trial in addition to the allocated ones."""
        return self.budget_trials is None or self.allocated_trial_count < self.budget_trials

    @property
    def progress(self) -> float:
        """The fraction of the trial or time budget that is spent, whichever is larger."""
        if self.state == self.State.FINISHED:
            return 1.0
        usage = ((self.spent_trial_count, self.budget_trials), (self.seconds_spent, self.budget_seconds))
        return min(1.0, max((spent / budget for spent, budget in usage if budget), default=0.0))

    @property
    def remaining_seconds(self) -> float | None:
        """The time left for the search, without that reserved for finalization. None if unlimited."""
        if self.budget_seconds is None:
            return None
        return self.budget_seconds - self.seconds_reserved - self.seconds_spent

    @property
    def is_out_of_trials(self) -> bool:
        """Whether the trial budget is spent."""
        return self.budget_trials is not None and self.spent_trial_count >= self.budget_trials

    @property
    def is_out_of_time(self) -> bool:
        """Whether the time budget is spent."""
        return self.remaining_seconds is not None and self.remaining_seconds <= 0

    @property
    def has_free_slot(self) -> bool:
        """Whether the study is active and runs fewer than `parallel` trials."""
        return self.state in (self.State.RUNNING, self.State.FINISHING) and (
            self.parallel is None or self.running < self.parallel
        )

    @property
    def can_start_new_trial(self) -> bool:
        """Whether the state, the limits and the job allow another trial to be created."""
        has_capacity = self.has_free_slot and self.has_trial_budget_left
        return self.state == self.State.RUNNING and has_capacity and not self.is_ahead_in_job

    @property
    def is_ahead_in_job(self) -> bool:
        """Whether the study must wait for a running study of its job that has spent fewer trials.

        With `parallel=1`, ties are broken by primary key, so that the order of trials is reproducible.
        """
        if self.job_id is None:
            return False
        is_behind = models.Q(spent_count__lt=self.allocated_trial_count)
        if self.parallel == 1:
            is_behind |= models.Q(spent_count=self.allocated_trial_count, pk__lt=self.pk)
        siblings = Study.objects.filter(job=self.job_id, state=self.State.RUNNING).exclude(pk=self.pk)
        spent_count = models.F("complete") + models.F("discarded") + models.F("failed")
        return siblings.alias(spent_count=spent_count).filter(is_behind).exists()

    @property
    def has_ended(self) -> bool:
        """Whether the search has ended. Its last trials or its finalization may still be running."""
        return self.state in (self.State.FINISHING, self.State.FINISHED)

    @property
    def needs_finalization(self) -> bool:
        """Whether all trials have ended and no worker has claimed the finalization."""
        return self.state == self.State.FINISHING and not (
            self.running or self.queued or self.finalization_lease
        )

    @property
    def has_work(self) -> bool:
        """Whether a worker could claim a trial or the finalization now."""
        return self.can_start_new_trial or self.needs_finalization or (self.has_free_slot and self.queued > 0)


class Source(models.Model):
    """A past study that `study` uses for transfer learning.

    Trials refer to it by `index`, which reveals nothing to a user without access to `origin`.
    """

    study = models.ForeignKey(Study, models.CASCADE, related_name="sources")
    index = models.PositiveIntegerField()
    origin = models.ForeignKey(Study, models.SET_NULL, null=True, related_name="+")
    results = JSONField(null=True)  # a `PastStudy` snapshot; null for a study of the same job

    class Meta:
        ordering = ["index"]

    def __str__(self) -> str:
        return f"Source {self.index}"
