"""Tests of the BLAS thread limit during suggestions."""

from threadpoolctl import threadpool_info, threadpool_limits

from optimizer import Optimizer, Space
from optimizer.samplers.uniform import RandomSampler


def get_blas_thread_counts():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_suggestion_uses_one_blas_thread_and_restores_the_limit(monkeypatch):
    observed_counts, suggest = [], RandomSampler.suggest
    monkeypatch.setattr(
        RandomSampler,
        "suggest",
        lambda *args: observed_counts.append(get_blas_thread_counts()) or suggest(*args),
    )
    search = Optimizer(Space.from_dict({"x": {"type": "float", "low": 0, "high": 1}}), "random")
    search.ask()  # the first call imports every library
    observed_counts.clear()
    with threadpool_limits(2, "blas"):
        initial_counts = get_blas_thread_counts()
        search.ask()
        assert (observed_counts, get_blas_thread_counts()) == ([{1}], initial_counts)
