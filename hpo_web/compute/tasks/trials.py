"""Tasks of a running study: suggesting, evaluating and discarding trials."""

import time
from dataclasses import replace

from hpo_web.compute.hosts import StudyHost, TrialHost
from hpo_web.compute.messages import TrialOutcome, TrialProposal
from hpo_web.compute.process.interruption import allow_interruption
from hpo_web.compute.replica import get_replica, serialize_arrays
from hpo_web.core import environment
from optimizer import SpaceExhausted
from optimizer.evaluation import Run
from optimizer.results import merge_reports

SYNC_INTERVAL_SECONDS = 0.5  # the maximum staleness of other trials' curves in a discarding check
MAX_CHECKED_REPORTS = 200


def propose_trial(host: StudyHost, elapsed: float) -> TrialProposal:
    """Suggest a study's next trial.

    Args:
        host: Reads the study.
        elapsed: The seconds of the time budget that are spent.

    Returns:
        The trial, or the reason to end the study if a stop condition is met or the space is exhausted.
    """
    replica = get_replica(host)
    if replica.config.is_in_job:
        replica.learn_from_siblings(host)
    optimizer = replica.optimizer
    needs_reserve = replica.config.task and replica.config.optimizer_settings["seconds"]
    reserved_seconds = (
        replica.dataset_context.estimate_finalization_seconds(optimizer.history.trials)
        if needs_reserve
        else 0.0
    )
    if reason := optimizer.stop_reason(elapsed + reserved_seconds):
        return TrialProposal(None, reason, reserved_seconds)
    try:
        return TrialProposal(optimizer.propose(elapsed + reserved_seconds), "", reserved_seconds)
    except SpaceExhausted as error:
        return TrialProposal(None, str(error), reserved_seconds)


def load_workflow(host: StudyHost) -> None:
    """Load the workflow and table of the study of `host`, so that no trial's duration includes this."""
    _ = get_replica(host).evaluator


def evaluate_trial(host: TrialHost, number: int, may_discard: bool) -> TrialOutcome:
    """Evaluate a running trial with the study's workflow.

    Args:
        host: Reads the study, and receives the trial's intermediate values.
        number: The trial's number.
        may_discard: Whether early discarding applies to this trial.

    Returns:
        The outcome of a complete or discarded trial. The workflow's exceptions propagate.
    """
    replica = get_replica(host)
    trial = replace(replica.optimizer.history.get_trial(number), curve=())
    synced_at, discarded_value = time.monotonic(), None

    @allow_interruption(False)  # an interrupt could leave a partial message in the pipe
    def report(step: int, value: float) -> bool:
        nonlocal trial, synced_at, discarded_value
        step, value = int(step), float(value)
        if time.monotonic() - synced_at > SYNC_INTERVAL_SECONDS:
            replica.sync(host)
            synced_at = time.monotonic()
        trial = replace(trial, curve=merge_reports(trial.curve, [(step, value)]))
        if host.report_value(step, value) or (may_discard and replica.optimizer.should_discard(trial)):
            discarded_value = value
        return discarded_value is not None

    evaluator = replica.evaluator
    started_at = time.perf_counter()
    with allow_interruption(not replica.config.plugin):  # an interrupt could corrupt a plug-in's state
        result = evaluator.evaluate(
            Run(dict(trial.params), report, trial.replicate, environment.get_threads_per_slot())
        )
    seconds = time.perf_counter() - started_at
    if discarded_value is not None:
        return TrialOutcome((discarded_value,), discarded=True, seconds=seconds)
    return TrialOutcome(
        (result.value,),
        test_value=result.test_value,
        train_value=result.train_value,
        noise=result.noise,
        folds=result.folds,
        metrics=result.metrics,
        seconds=seconds,
        arrays=serialize_arrays(result.arrays) if result.arrays else None,
    )


def should_discard(host: StudyHost, number: int, new_report_count: int) -> bool:
    """Return whether any of the last `new_report_count` intermediate values discards trial `number`.

    The trial and the curves that it is compared with are read from `host`.
    """
    optimizer = get_replica(host).optimizer
    trial = optimizer.history.get_trial(number)
    curve_lengths = range(len(trial.curve), 0, -1)[: min(new_report_count, MAX_CHECKED_REPORTS)]
    return any(
        optimizer.should_discard(replace(trial, curve=trial.curve[:length])) for length in curve_lengths
    )
