"""The status line of a study. It is computed on every poll, so it does not query trials."""

import shutil
from dataclasses import dataclass

from django.conf import settings

from hpo_web.core import environment
from hpo_web.core.formatting import format_duration
from hpo_web.execution.models import Worker
from hpo_web.studies.models import Study
from optimizer.number_format import format_count

MIN_TRIALS_FOR_ESTIMATE = 3
MIN_FREE_DISK_BYTES = 256 * 1024


@dataclass(frozen=True)
class StudyStatus:
    """The progress and status text in a study's header.

    Attributes:
        percent: The percentage of the budget that is spent, or None without a budget.
        trial_count_text: For example "12 of 50 trials".
        time_text: The estimated remaining time or the total duration. It can be empty.
        message: What the study is doing or waiting for, or why it paused or ended.
        needs_attention: Whether `message` is shown as a warning.
        title: The title of the browser tab.
    """

    percent: int | None
    trial_count_text: str
    time_text: str
    message: str
    needs_attention: bool
    title: str


def get_status(study: Study) -> StudyStatus:
    """Return the progress and status text of `study`."""
    message, needs_attention = _get_message(study)
    percent = int(100 * study.progress) if study.budget_trials or study.budget_seconds else None
    count_text = format_count(study.spent_trial_count, "trial")
    if study.budget_trials:
        count_text = f"{study.spent_trial_count:,} of {format_count(study.budget_trials, 'trial')}"
    progress = count_text if percent is None else f"{percent}%"
    title_prefix = progress if study.state == Study.State.RUNNING else study.state.capitalize()
    title = f"{title_prefix} · {study.name}"
    return StudyStatus(percent, count_text, _format_time_text(study), message, needs_attention, title)


def _format_time_text(study: Study) -> str:
    if study.state == Study.State.FINISHED:
        return f"took {format_duration(study.seconds_spent)}" if study.runner == Study.Runner.WORKERS else ""
    estimates = [study.budget_seconds - study.seconds_spent] if study.budget_seconds else []
    is_active = study.running or study.runner == Study.Runner.WORKERS
    if study.budget_trials and study.spent_trial_count >= MIN_TRIALS_FOR_ESTIMATE and is_active:
        estimates.append(
            (study.budget_trials - study.spent_trial_count) * study.seconds_spent / study.spent_trial_count
        )
    if study.state != Study.State.RUNNING or not estimates:
        return ""
    remaining_seconds = min(estimates)
    if remaining_seconds < 55:
        return f"about {max(1, round(remaining_seconds / 5)) * 5} s left"
    if remaining_seconds < 5400:
        return f"about {remaining_seconds / 60:.0f} min left"
    return f"about {remaining_seconds / 3600:,.1f} h left"


def _get_message(study: Study) -> tuple[str, bool]:
    """Return the status message, and whether it needs the user's attention."""
    if study.state in (Study.State.PAUSED, Study.State.FINISHED):
        return study.reason, study.state == Study.State.PAUSED and study.failure_streak > 1
    running_text = format_count(study.running, "trial")
    if study.runner != Study.Runner.WORKERS:
        if study.running:
            return f"Waiting for the result{'s' * (study.running != 1)} of {running_text}.", False
        return "Waiting for you or your code to ask for the next trial.", False
    # The disk is checked here because a worker cannot store `blocking_error` on a full disk.
    if shutil.disk_usage(settings.DATA_DIR).free < MIN_FREE_DISK_BYTES:
        return "The server's disk is full. The study continues automatically once space is freed.", True
    if study.blocking_error:
        return study.blocking_error, True
    if not (workers := Worker.list_serving_queue(study.queue)):
        queue_option = "" if study.queue in environment.get_queues() else f" --queues {study.queue}"
        return f"Waiting for a worker: none is running. Start one with “hpo-web worker{queue_option}”.", True
    if study.running:
        return f"Running {running_text}.", False
    if study.finalization_lease:
        return "Building the ensemble and fitting the final model.", False
    if study.state == Study.State.RUNNING and study.is_ahead_in_job:
        return "Waiting for the other studies of its job to catch up.", False
    running_counts = Study.objects.filter(runner=Study.Runner.WORKERS, running__gt=0).values_list(
        "running", flat=True
    )
    if sum(running_counts) >= sum(worker.slots for worker in workers):
        return "Waiting for a free worker: all are busy with other studies.", False
    if study.state == Study.State.FINISHING or study.queued:
        return "Waiting for a worker to start the next task.", False
    return "Choosing the next configuration.", False
