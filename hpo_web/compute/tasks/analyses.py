"""The task that analyses a study."""

from typing import Any

from hpo_web.compute.hosts import StudyHost


def run_analysis(host: StudyHost, revision: int, name: str, arguments: tuple[Any, ...]) -> tuple[Any, float]:
    """Run one analysis of a study.

    Args:
        host: Reads the study.
        revision: The study's results revision, which is the cache key of the analysis's inputs.
        name: A key of `analysis.ANALYSES`.
        arguments: The analysis function's arguments after the findings.

    Returns:
        The JSON-compatible result, and the CPU seconds that it took.
    """
    from hpo_web.compute import analysis

    return analysis.run_analysis(host, revision, name, arguments)
