"""Tests that CI cannot pass by skipping the tests of an optional library."""

import os
import subprocess
import sys

import pytest

from optimizer.catalog.entries import EXTRAS_BY_MODULE


@pytest.mark.parametrize("module_name", EXTRAS_BY_MODULE)
def test_each_optional_library_can_be_imported(module_name):
    """Some tests cover only the installed model families, and would shrink without being skipped."""
    assert pytest.importorskip(module_name).__name__ == module_name


@pytest.mark.parametrize(("ci", "expected"), [("", "1 skipped"), ("true", "1 error")])
def test_a_missing_library_is_skipped_only_outside_ci(tmp_path, ci, expected):
    (tmp_path / "test_example.py").write_text("import pytest\npytest.importorskip('missing_library')\n")
    (tmp_path / "conftest.py").write_text("from tests.conftest import pytest_configure\n")
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q"],
        cwd=tmp_path,
        env=os.environ | {"CI": ci, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    assert expected in result.stdout.splitlines()[-1]
