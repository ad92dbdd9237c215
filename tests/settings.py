"""The production settings, with a temporary data directory."""

import atexit
import os
import shutil
import tempfile

_data_directory = tempfile.mkdtemp(prefix="hpo-web-tests-")
atexit.register(shutil.rmtree, _data_directory, ignore_errors=True)
os.environ["HPO_WEB_DATA_DIR"] = _data_directory
os.environ["HPO_WEB_WORKFLOWS"] = "tests.support.plugins"
os.environ["HPO_WEB_SLOTS"] = "2"
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"  # xdist already uses every core.
os.environ["PYTHONPATH"] = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))  # noqa: PTH100, PTH120
os.environ["DJANGO_ALLOW_ASYNC_UNSAFE"] = "1"  # Playwright runs an event loop in the test thread.

from hpo_web.settings import *  # noqa: E402, F403
from hpo_web.settings import ALLOWED_HOSTS, DATABASES  # noqa: E402

ALLOWED_HOSTS += ["testserver"]
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
if DATABASES["default"]["ENGINE"].endswith("sqlite3"):  # Threads can share only a file database.
    DATABASES["default"]["TEST"] = {"NAME": f"{_data_directory}/test.sqlite3"}
