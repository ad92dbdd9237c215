"""The Celery application."""

import os
import warnings

from celery import Celery
from celery.exceptions import SecurityWarning

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "hpo_web.settings")
# Celery warns against running as root because of pickled messages, but this app accepts only JSON.
warnings.filterwarnings("ignore", "You're running the worker with superuser", SecurityWarning)
app = Celery("hpo_web")
app.config_from_object("django.conf:settings", namespace="CELERY")
