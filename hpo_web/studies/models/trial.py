"""The models of a trial, and of the files and arrays that are stored with it."""

from django.db import models

from hpo_web.core.fields import JSONField
from hpo_web.core.storage import StoredFile


class Trial(models.Model):
    """One evaluation of a configuration, with its result and its lease."""

    class State(models.TextChoices):
        """The states of a trial. `Study` has a counter field named after each."""

        QUEUED = "queued"
        RUNNING = "running"
        COMPLETE = "complete"
        DISCARDED = "discarded"
        FAILED = "failed"
        CANCELLED = "cancelled"

    UNFINISHED_STATES = (State.QUEUED, State.RUNNING)

    study = models.ForeignKey("Study", models.CASCADE, related_name="trials", db_index=False)
    number = models.PositiveIntegerField()
    state = models.CharField(max_length=10, choices=State)
    revision = models.PositiveBigIntegerField()  # the study's revision at its last change

    params = JSONField()
    key = models.CharField(max_length=32)  # a hash of the configuration
    replicate = models.PositiveIntegerField(default=0)
    continues = models.PositiveIntegerField(null=True)
    space_version = models.PositiveIntegerField()
    memo = JSONField(null=True)
    # True for the baseline and for trials that a user queued. They run even after the budget is spent.
    requested = models.BooleanField(default=False)

    value = models.FloatField(null=True)
    other_values = JSONField(default=list)  # the values of the additional objectives
    cost = models.FloatField(null=True)  # `value` signed for minimization; null unless eligible as the best
    test_value = models.FloatField(null=True)
    train_value = models.FloatField(null=True)
    noise = models.FloatField(null=True)
    folds = JSONField(default=list)
    violations = JSONField(default=list)
    metrics = JSONField(default=dict)
    curve = JSONField(default=list)
    excluded = models.TextField(blank=True)  # the reason for exclusion; empty if not excluded
    error = models.TextField(blank=True)

    worker = models.CharField(max_length=200, blank=True)
    attempt = models.PositiveIntegerField(default=0)
    lease_expiry_count = models.PositiveIntegerField(default=0)
    lease = models.DateTimeField(null=True)
    request_id = models.CharField(max_length=200, blank=True)
    started = models.DateTimeField(null=True)
    finished = models.DateTimeField(null=True)
    seconds = models.FloatField(null=True)
    elapsed = models.FloatField(null=True)  # the study's `seconds_spent` when the trial ended
    log = models.TextField(blank=True)  # the last column, since SQLite reads a row only up to those it needs

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["study", "number"], name="one_trial_per_number"),
            models.UniqueConstraint(fields=["study", "key", "replicate"], name="no_accidental_repeat"),
        ]
        indexes = [
            models.Index(fields=["study", "revision", "number"], name="trial_changes"),
            models.Index(fields=["study", "state", "number"], name="trial_states"),
            models.Index(fields=["study", "cost", "number"], name="trial_ranking"),
            models.Index(fields=["study", "request_id"], name="trial_requests"),
            models.Index(fields=["study", "replicate"], name="trial_repeats"),
            models.Index(fields=["lease"], name="trial_leases", condition=models.Q(lease__isnull=False)),
        ]

    def __str__(self) -> str:
        return f"Trial {self.number}"

    @property
    def values(self) -> list[float]:
        """The value of each objective, or an empty list if there is no result."""
        return [] if self.value is None else [self.value, *self.other_values]


class Attachment(models.Model):
    """A file attached to a trial, such as a checkpoint or a plot."""

    trial = models.ForeignKey(Trial, models.CASCADE, related_name="attachments", db_index=False)
    name = models.CharField(max_length=255)
    stored_file = StoredFile()
    size = models.PositiveBigIntegerField()

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["trial", "name"], name="one_attachment_per_name")]

    def __str__(self) -> str:
        return self.name


class TrialArrays(models.Model):
    """A trial's predictions in .npz format. See `outcomes.store_arrays` for which are retained."""

    trial = models.OneToOneField(Trial, models.CASCADE, primary_key=True, related_name="arrays")
    study = models.ForeignKey("Study", models.CASCADE, related_name="arrays")
    data = models.BinaryField()

    def __str__(self) -> str:
        return f"Arrays of {self.trial}"
