"""A guard that turns a missing optional library into an error in CI, instead of a skipped test."""

import importlib
import os

import pytest


def forbid_import_skips_in_ci():
    """Make `pytest.importorskip` raise the ImportError if the variable CI is set."""
    if os.environ.get("CI"):
        pytest.importorskip = lambda name, *_, **__: importlib.import_module(name)
