"""Tests the settings that environment variables select."""

import json
import os
import subprocess
import sys


def test_json_log_format_includes_extra_fields():
    code = "import django, logging; django.setup(); logging.warning('lost', extra={'trial': 4})"
    environment = os.environ | {"DJANGO_SETTINGS_MODULE": "hpo_web.settings", "HPO_WEB_LOG_FORMAT": "json"}
    line = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True).stderr
    assert json.loads(line).items() >= {"message": "lost", "trial": 4, "levelname": "WARNING"}.items()
