"""Summarizes the failed trials of a study by cause."""

import re
from collections import Counter

from hpo_web.client.failure_causes import extract_cause
from hpo_web.studies.models import Study, Trial
from optimizer.number_format import format_count

MAX_CAUSES = 3
MAX_CAUSE_LENGTH = 300
MAX_TRIALS_READ = 200  # the latest failures; each error can be 20 kB


def get_cause(error: str) -> str:
    """Return the cause in the stored text `error`, truncated to `MAX_CAUSE_LENGTH` characters."""
    return extract_cause(error)[:MAX_CAUSE_LENGTH]


def summarize_failures(study: Study) -> list[str]:
    """Return lines of text with the failure count of `study` and its most common causes, if any failed."""
    if not study.failed:
        return []
    failed_trials = study.trials.filter(state=Trial.State.FAILED).order_by("-number")
    cause_counts, examples = Counter[str](), {}
    for number, error in failed_trials.values_list("number", "error")[:MAX_TRIALS_READ]:
        cause = get_cause(error)
        pattern = re.sub(r"\d+", "0", cause)  # causes that differ only in their numbers count as one
        cause_counts[pattern] += 1
        examples[pattern] = (number, cause)
    scope = f" Of the latest {MAX_TRIALS_READ}:" if study.failed > MAX_TRIALS_READ else ""
    lines = [f"{study.failed:,} of {format_count(study.spent_trial_count, 'trial')} failed.{scope}"]
    for pattern, count in cause_counts.most_common(MAX_CAUSES):
        number, cause = examples[pattern]
        lines.append(f"Trial {number}{f' and {count - 1} more' if count > 1 else ''}: {cause}")
    if other_count := cause_counts.total() - sum(count for _, count in cause_counts.most_common(MAX_CAUSES)):
        lines.append(f"{format_count(other_count, 'trial')} had other causes.")
    return lines
