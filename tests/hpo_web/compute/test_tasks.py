"""Tests that referring to tasks does not import the libraries that they use."""

import os
import subprocess
import sys

HEAVY_LIBRARIES = {"joblib", "pandas", "pyarrow", "scipy", "sklearn", "torch"}


def test_web_process_and_worker_import_no_heavy_library(tmp_path):
    program = (
        "import django, sys; django.setup(); "
        "import hpo_web.compute.tasks, hpo_web.importing.tasks, hpo_web.urls, hpo_web.execution.worker; "
        "print(*sys.modules)"
    )
    variables = {"DJANGO_SETTINGS_MODULE": "hpo_web.settings", "HPO_WEB_DATA_DIR": str(tmp_path)}
    modules = subprocess.check_output([sys.executable, "-c", program], env=os.environ | variables, text=True)
    assert not HEAVY_LIBRARIES & set(modules.split())
