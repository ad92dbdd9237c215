"""Tests that Django's own checks of the migrations and the deployment settings pass."""

import os
import subprocess
import sys

from django.core.management import call_command


def test_migrations_match_the_models(db):
    call_command("makemigrations", "--check", "--dry-run", verbosity=0)


def test_deployment_check_passes_behind_tls():
    environment = os.environ | {
        "HPO_WEB_PUBLIC_URL": "https://tuning.example.org",
        "DJANGO_SETTINGS_MODULE": "hpo_web.settings",
    }
    del environment["DJANGO_ALLOW_ASYNC_UNSAFE"]  # Only the tests set this variable.
    command = [sys.executable, "-m", "django", "check", "--deploy", "--fail-level", "WARNING"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
