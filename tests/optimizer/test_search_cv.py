"""Tests of `SearchCV` as a replacement for scikit-learn's `RandomizedSearchCV`."""

import subprocess
import sys

import numpy as np
import pytest
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.datasets import load_iris
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GroupKFold, KFold, RandomizedSearchCV
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

from optimizer import InputError, SearchCV, Space
from tests.support.seeds import median_over_seeds

X, Y = load_iris(return_X_y=True)


class QuadraticEstimator(BaseEstimator):
    """An estimator whose score is a quadratic function of its parameters, with its maximum at a=0.1, b=1."""

    def __init__(self, a=1.0, b=0.0, broken=False):
        self.a, self.b, self.broken = a, b, broken

    def fit(self, X, y=None):
        if self.broken:
            raise RuntimeError("simulated failure")
        return self

    def score(self, X, y=None):
        return -((np.log10(self.a) + 1) ** 2) - (self.b - 1) ** 2


@pytest.mark.filterwarnings("ignore")
def test_passes_the_estimator_checks():
    search = SearchCV(RidgeClassifier(), {"alpha": [0.1, 1.0]}, n_iter=2, cv=2, error_score="raise")
    results = check_estimator(search, on_fail=None)
    assert [
        (result["check_name"], result["exception"]) for result in results if result["status"] == "failed"
    ] == []
    assert sum(result["status"] == "passed" for result in results) > 40


def test_outperforms_randomized_search():
    distributions = {"a": stats.loguniform(1e-4, 1e4), "b": stats.norm(0, 2)}

    def measure_regrets(seed):
        search, random_search = (
            search_class(QuadraticEstimator(), distributions, n_iter=25, cv=2, random_state=seed).fit(X)
            for search_class in (SearchCV, RandomizedSearchCV)
        )
        assert search.cv_results_.keys() == random_search.cv_results_.keys()
        return -search.best_score_, -random_search.best_score_

    regret, random_regret = median_over_seeds(measure_regrets, 7)
    assert regret < 0.02
    assert regret < random_regret / 5


def test_list_of_dicts_accepts_objects_and_is_exhausted_without_duplicates():
    tree = DecisionTreeClassifier(random_state=0)
    distributions = [
        {"model": [SVC()], "model__C": stats.randint(1, 4), "model__class_weight": [None, {0: 2}]},
        {"model": [tree], "model__max_features": [1, 1.0]},
    ]
    search = SearchCV(Pipeline([("model", SVC())]), distributions, n_iter=20, cv=2, random_state=0).fit(X, Y)
    candidates = search.cv_results_["params"]
    assert len(candidates) == len(set(map(repr, candidates))) == 8
    assert {params.get("model__C") for params in candidates} == {1, 2, 3, None}
    assert search.cv_results_["param_model__C"].mask.sum() == 2
    assert search.score(X, Y) > 0.9 and not hasattr(tree, "tree_")


@pytest.mark.parametrize("convert_space", [dict, Space.from_dict])
def test_accepts_a_space_with_several_metrics_and_groups(convert_space):
    space = {
        "kernel": {"type": "categorical", "choices": ["linear", "rbf"]},
        "gamma": {"type": "float", "low": 0.01, "high": 1, "log": True, "when": {"kernel": ["rbf"]}},
    }
    settings = {"scoring": ["accuracy", "f1_macro"], "refit": "f1_macro", "cv": GroupKFold(2), "n_iter": 4}
    search, repeated_search = (
        SearchCV(SVC(), convert_space(space), random_state=1, **settings).fit(X, Y, groups=np.arange(150) % 4)
        for _ in range(2)
    )
    assert search.cv_results_["params"] == repeated_search.cv_results_["params"]
    assert all(("gamma" in params) == (params["kernel"] == "rbf") for params in search.cv_results_["params"])
    assert search.best_score_ == search.cv_results_["mean_test_f1_macro"].max()


def test_more_jobs_than_splits_evaluates_candidates_in_batches():
    from joblib import parallel_config

    with parallel_config(backend="threading"):
        search = SearchCV(QuadraticEstimator(), {"b": stats.uniform(0, 3)}, n_iter=5, cv=2, n_jobs=4).fit(X)
    results = search.cv_results_
    assert len(set(results["param_b"])) == 5
    assert results["mean_test_score"] == pytest.approx(-1 - (results["param_b"].data - 1) ** 2)


def test_all_candidates_use_the_same_shuffled_splits():
    search = SearchCV(
        QuadraticEstimator(),
        {"b": [1, 2, 3]},
        cv=KFold(2, shuffle=True),
        scoring=lambda _, rows, y=None: rows.sum(),
    )
    assert len(set(search.fit(X).cv_results_["split0_test_score"])) == 1


def test_failed_candidate_has_a_row_in_cv_results():
    distributions = {"broken": [True, False], "b": [0, 1]}
    with pytest.warns(FitFailedWarning, match="simulated failure"):
        search = SearchCV(
            QuadraticEstimator(), distributions, cv=2, error_score=-9, return_train_score=True
        ).fit(X)
    assert sorted(search.cv_results_["mean_test_score"]) == [-9, -9, -2, -1]
    assert search.best_params_ == {"b": 1, "broken": False}
    with pytest.raises(RuntimeError, match="simulated failure"):
        SearchCV(QuadraticEstimator(), distributions, error_score="raise").fit(X)
    with pytest.raises(ValueError, match="fits failed"):
        SearchCV(QuadraticEstimator(), {"broken": [True]}).fit(X)
    with pytest.raises(InputError, match="b needs a distribution"):
        SearchCV(QuadraticEstimator(), {"b": 3}).fit(X)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("error_score", [np.nan, -9])
def test_failed_rows_match_those_of_scikit_learn(error_score):
    grid = [{"broken": [True], "a": [2.0, 3.0]}, {"b": [0, 1, 3]}]
    settings = {"cv": 2, "error_score": error_score, "return_train_score": True, "random_state": 0}
    actual, expected = (
        search_class(QuadraticEstimator(), grid, n_iter=5, **settings).fit(X).cv_results_
        for search_class in (SearchCV, RandomizedSearchCV)
    )
    order = [actual["params"].index(params) for params in expected["params"]]
    assert actual.keys() == expected.keys()
    for key in expected:
        if key.startswith("param_"):
            assert actual[key][order].tolist() == expected[key].tolist()
        elif key.startswith(("mean", "split", "rank")) and not key.endswith("_time"):
            np.testing.assert_allclose(actual[key][order], expected[key])


@pytest.mark.parametrize(
    "distribution", [stats.zipf(2), stats.geom(0.2), stats.poisson(50), stats.bernoulli(0.1), stats.expon()]
)
def test_random_candidates_follow_the_distribution(distribution):
    distributions = {"a": stats.loguniform(0.1, 10), "b": distribution}
    search = SearchCV(
        QuadraticEstimator(), distributions, n_iter=100, method="random", cv=2, random_state=0
    ).fit(X)
    median = distribution.median()
    assert np.mean(search.cv_results_["param_b"] <= median) == pytest.approx(
        distribution.cdf(median), abs=0.17
    )


@pytest.mark.parametrize("method", ["auto", "random"])
def test_discrete_distribution_gives_distinct_likely_candidates(method):
    search = SearchCV(
        QuadraticEstimator(), {"b": stats.zipf(2)}, n_iter=8, method=method, cv=2, random_state=0
    ).fit(X)
    values = search.cv_results_["param_b"].tolist()
    assert len(set(values)) == 8 and np.median(values) < 15
    assert search.best_params_ == {"b": 1}


@pytest.mark.parametrize(
    ("distribution", "expected"),
    [(stats.uniform(1, 0), [1.0]), (stats.norm(2, 0), [2.0]), (stats.binom(2, 0.5), [0, 1, 2])],
)
def test_search_ends_when_a_distribution_has_no_more_values(distribution, expected):
    search = SearchCV(QuadraticEstimator(), {"b": distribution}, cv=2, random_state=0).fit(X)
    assert sorted(search.cv_results_["param_b"]) == expected


@pytest.mark.parametrize("settings", [{"n_iter": 0}, {"method": "unknown"}, {"param_distributions": 3}])
def test_invalid_arguments_raise_value_error(settings):
    with pytest.raises(ValueError, match=r"n_iter|unknown|dict of distributions"):
        SearchCV(QuadraticEstimator(), {"b": [1]}).set_params(**settings).fit(X)


def test_importing_the_library_does_not_import_scikit_learn():
    subprocess.run(
        [sys.executable, "-c", "import optimizer,sys; assert 'sklearn' not in sys.modules"], check=True
    )
