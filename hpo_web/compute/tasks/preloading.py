"""Arguments for `ProcessPool.prestart_processes`. Each imports the modules that one kind of task needs."""

# ruff: noqa: F401


def preload_tasks() -> None:
    """Import nothing more. Unpickling this function has imported the `tasks` package."""


def preload_tables() -> None:
    """Import the modules that read tables and plan studies."""
    from hpo_web.compute import planning


def preload_workflows() -> None:
    """Import the modules that evaluate trials on a table."""
    from hpo_web.compute import dataset_context


def preload_analyses() -> None:
    """Import the modules that analyze a study."""
    from hpo_web.compute import analysis, dataset_context
