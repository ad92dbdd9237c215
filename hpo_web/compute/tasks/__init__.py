"""The functions that run in a worker subprocess, as in `pool.call(tasks.tables.read_table, ...)`.

The web process and the Celery worker import this package to refer to the functions. A task therefore imports
pandas, SciPy, scikit-learn and PyTorch, and any module that imports them, inside its body.
"""

# ruff: noqa: F401
from hpo_web.compute.tasks import (
    analyses,
    finalization,
    predictions,
    preloading,
    spaces,
    stop_conditions,
    tables,
    transfer,
    trials,
    workflows,
)
