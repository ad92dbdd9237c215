"""Tests that the rows read and the queries run do not grow with the size of a study."""

import numpy as np
from django.db import connection
from django.test.utils import CaptureQueriesContext

from hpo_web.compute import analysis
from hpo_web.compute.messages import TrialOutcome
from hpo_web.studies.models import Trial
from hpo_web.studies.reader import StudyReader
from hpo_web.studies.services import ask_tell, management, trial_actions
from tests.support.studies import create_study


def create_study_with_results(owner, trial_count):
    space = {"x": {"type": "int", "low": 0, "high": 10_000}}
    study = create_study(owner, space=space, direction="minimize", method="random", seed=0)
    add_results(study, range(trial_count))
    return study


def add_results(study, x_values):
    ask_tell.add_results(study, [({"x": x}, TrialOutcome((1.0,), test_value=x / 2)) for x in x_values])
    study.refresh_from_db()


def test_delete_study_query_count_is_independent_of_trial_count(owner):
    query_counts, other_study = [], create_study_with_results(owner, 2)
    for size in (1, 1_200):
        study = create_study_with_results(owner, size)
        with CaptureQueriesContext(connection) as queries:
            management.delete_study(study.pk)
        query_counts.append(len(queries))
    assert query_counts[0] == query_counts[1]
    assert list(Trial.objects.values_list("study", flat=True)) == [other_study.pk] * 2


def test_analysis_reads_only_changed_scores(owner):
    study, row_counts = create_study_with_results(owner, 4), []

    class CountingReader(StudyReader):
        def read_test_and_train_values(self, after):
            row_counts.append(len(scores := super().read_test_and_train_values(after)))
            return scores

    def load_test_values():
        study.refresh_from_db()
        return analysis._build_findings(CountingReader(study), study.results_revision).test_values

    np.testing.assert_equal(load_test_values(), [0, 0.5, 1, 1.5])
    running_trial = ask_tell.ask(study)
    add_results(study, [10_000])
    np.testing.assert_equal(load_test_values(), [0, 0.5, 1, 1.5, np.nan, 5_000])
    ask_tell.tell(study, running_trial.number, TrialOutcome((1.0,), test_value=7.0))
    np.testing.assert_equal(load_test_values(), [0, 0.5, 1, 1.5, 7, 5_000])
    assert row_counts == [4, 2, 1]
    trial_actions.exclude_trial(study, 1, "A bad run.")
    np.testing.assert_equal(load_test_values(), [0, np.nan, 1, 1.5, 7, 5_000])
