"""Tests of how the analysis scheduler retries failures."""

import signal

import pytest

from hpo_web.analyses import scheduler
from hpo_web.compute.process.errors import ProcessCrashed
from tests.support.results import make_conditional_results


@pytest.fixture
def kill_analyses(monkeypatch):
    """Make the next `count` calls fail as they do when the analysis process is killed."""

    def kill(count):
        call, errors = scheduler.pool.call, [ProcessCrashed(-signal.SIGKILL)] * count

        def call_or_raise(*arguments, **options):
            if errors:
                raise errors.pop()
            return call(*arguments, **options)

        monkeypatch.setattr(scheduler.pool, "call", call_or_raise)

    return kill


def get_result(study):
    return scheduler.request_analysis(study, "overfitting", wait_seconds=300).result


def test_analysis_is_retried_after_subprocess_crash(create_study_with_results, kill_analyses):
    kill_analyses(1)
    assert get_result(create_study_with_results(make_conditional_results(3)))["trials"] == 3


def test_cached_failure_is_returned_until_it_expires(create_study_with_results, kill_analyses, monkeypatch):
    study = create_study_with_results(make_conditional_results(3))
    monkeypatch.setattr(scheduler, "RETRY_DELAY_SECONDS", 3_600)
    kill_analyses(scheduler.MAX_ATTEMPTS)
    assert get_result(study)["error"] == get_result(study)["error"] == scheduler.FAILURE_MESSAGE
    failure = study.analyses.get().result
    study.analyses.update(result=failure | {"retry_at": failure["retry_at"] - 3_600})
    assert get_result(study)["trials"] == 3


def test_cached_failure_without_retry_time_is_retried(create_study_with_results):
    study = create_study_with_results(make_conditional_results(3))
    get_result(study)
    study.analyses.update(result={"error": scheduler.FAILURE_MESSAGE})
    assert get_result(study)["trials"] == 3
