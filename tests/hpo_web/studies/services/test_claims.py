"""Tests the backoff of a slot that loses the race for a configuration."""

from types import SimpleNamespace

import pytest

import optimizer
from hpo_web.compute.messages import TrialProposal
from hpo_web.studies.services import claims
from hpo_web.studies.transaction import LeaseOwner, lock_study
from tests.support.studies import create_study


def test_backoff_excludes_duration_of_first_attempt(owner, monkeypatch):
    study = create_study(owner, workflow="quadratic", trials=100, parallel=100)
    claims.claim_trial(study, LeaseOwner("baseline", 20), pool=None)
    study.refresh_from_db()
    suggestion_seconds, backoff_limits = [60, 0.1, 0.1, 0.1, 0.1], []
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)

    def propose_and_lose_race(*arguments):
        clock.now += suggestion_seconds.pop(0)
        trial = optimizer.Trial(0, {"x": len(suggestion_seconds) / 10, "y": 0.0})
        if suggestion_seconds:
            with lock_study(study.pk) as transaction:
                transaction.start_trial(trial, LeaseOwner("winner", 20))
        return TrialProposal(trial)

    monkeypatch.setattr(claims, "time", clock)
    monkeypatch.setattr(claims, "_request_proposal", propose_and_lose_race)
    monkeypatch.setattr(claims.random, "uniform", lambda low, high: backoff_limits.append(high) or low)
    assert claims.claim_trial(study, LeaseOwner("loser", 20), pool=None).worker == "loser"
    assert backoff_limits == pytest.approx([0, 0.1, 0.3, 0.7])
