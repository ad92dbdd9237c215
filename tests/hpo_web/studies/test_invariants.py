"""Tests that a study's counters, state and revisions stay consistent under random sequences of actions."""

import random
from collections import Counter
from contextlib import suppress

import pytest

from hpo_web.compute.messages import TrialOutcome
from hpo_web.studies.models import Study, Trial
from hpo_web.studies.services import (
    ask_tell,
    budgets,
    lifecycle,
    management,
    recommendation,
    space_edits,
    trial_actions,
)
from hpo_web.studies.transaction import Conflict, lock_study
from optimizer import InputError, Space


def list_actions(study, rng):
    number = rng.randrange(max(study.next_number, 1))
    running_numbers = list(study.trials.filter(state="running").values_list("number", flat=True)) or [number]
    score = rng.choice([rng.random(), rng.random(), 0.5, None])
    low = rng.randrange(8)

    def advance_elapsed_time():
        with lock_study(study.pk) as transaction:
            transaction.update_study(seconds_spent=transaction.study.seconds_spent + 4000)

    return [
        *[lambda: ask_tell.ask(study)] * 5,
        *[lambda: ask_tell.tell(study, rng.choice(running_numbers), TrialOutcome((score,)))] * 5,
        lambda: ask_tell.tell(study, number, TrialOutcome((score,))),
        lambda: ask_tell.release_trial(study, number, None),
        lambda: trial_actions.enqueue_trial(study, {"x": study.space.spec["x"]["low"] + rng.randrange(2)}),
        lambda: trial_actions.cancel_trial(study, rng.choice([number, *running_numbers])),
        lambda: trial_actions.retry_trial(study, number),
        lambda: trial_actions.exclude_trial(study, number, "Invalid result"),
        lambda: trial_actions.restore_trial(study, number),
        lambda: budgets.extend_budget(study, trials=rng.randint(1, 3)),
        lambda: budgets.update_budget(
            study.pk, budgets.BudgetUpdate(trials=rng.randint(1, study.next_number + 3))
        ),
        lambda: budgets.continue_study(study, 2),
        lambda: space_edits.update_space(
            study, Space({"x": {"type": "int", "low": low, "high": low + rng.randint(1, 9)}})
        ),
        lambda: management.update_metadata(study.pk, management.MetadataUpdate(archived=rng.random() < 0.3)),
        lambda: rng.choice([lifecycle.pause_study, lifecycle.stop_study])(study.pk),
        *[lambda: lifecycle.resume_study(study.pk)] * 2,
        advance_elapsed_time,
    ]


def assert_invariants(study, previous_study, snapshots):
    trials = list(study.trials.order_by("number"))
    assert [trial.number for trial in trials] == list(range(study.next_number))
    assert Counter(trial.state for trial in trials) == +Counter(study.trial_counts_by_state)
    assert study.allocated_trial_count <= study.budget_trials
    assert not (study.state == "finished" and study.running + study.queued)
    assert not (study.state == "running" and budgets.is_budget_spent(study))
    assert bool(study.reason) == (study.state != "running")
    assert study.spaces.count() == study.space_version
    assert (
        study.config_version > previous_study.config_version
        or study.optimizer_settings == previous_study.optimizer_settings
    )

    for trial in trials:
        is_eligible = trial.state == "complete" and not trial.excluded
        assert trial.cost == (-trial.value if is_eligible else None)
        snapshot, previous_snapshot = (trial.state, trial.value, trial.excluded), snapshots.get(trial.number)
        if snapshot != previous_snapshot:  # readers detect a change only through the revisions
            assert previous_study.revision < trial.revision <= study.revision
            if trial.state not in Trial.UNFINISHED_STATES or (
                previous_snapshot and previous_snapshot[0] not in Trial.UNFINISHED_STATES
            ):
                assert study.results_revision > previous_study.revision
        assert (
            not previous_snapshot
            or previous_snapshot[0] != "complete"
            or snapshot[:2] == previous_snapshot[:2]
        )
        snapshots[trial.number] = snapshot
    best = recommendation.get_recommended_trial(study)
    assert (best is not None) == any(trial.cost is not None for trial in trials)
    assert not (best and best.trial.excluded)


@pytest.mark.parametrize("seed", range(4))
def test_random_actions_preserve_invariants(create_external_study, seed):
    rng, snapshots = random.Random(seed), {}
    study = create_external_study(
        space={"x": {"type": "int", "low": 0, "high": 9}}, direction="maximize", trials=5, seconds=10_000
    )
    for _ in range(150):
        with suppress(Conflict, InputError, Trial.DoesNotExist):
            rng.choice(list_actions(study, rng))()
        previous_study, study = study, Study.objects.get(pk=study.pk)
        assert_invariants(study, previous_study, snapshots)
    assert study.complete
    assert study.config_version
