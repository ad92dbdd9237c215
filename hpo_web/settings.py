"""Django and Celery settings. Those that differ between installations come from environment variables."""

import os
from importlib.metadata import distribution
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import dj_database_url

from hpo_web.core import environment
from hpo_web.core.broker_settings import parse_broker_url

DATA_DIR = environment.get_data_directory()
_PACKAGE_DIR = Path(__file__).resolve().parent
# A wheel has the templates and static files inside the package, and a checkout has them beside it.
_ASSETS_DIR = _PACKAGE_DIR if (_PACKAGE_DIR / "templates").is_dir() else _PACKAGE_DIR.parent

DEBUG = os.environ.get("HPO_WEB_DEBUG") == "1"
SECRET_KEY = os.environ.get("HPO_WEB_SECRET_KEY") or environment.get_secret_key()
ALLOWED_HOSTS = ["127.0.0.1", "localhost", "[::1]", *environment.get_list_variable("HPO_WEB_HOSTS")]

PUBLIC_URL = os.environ.get("HPO_WEB_PUBLIC_URL", "").rstrip("/")  # the URL that users open
if _public_host := urlsplit(PUBLIC_URL).hostname:
    ALLOWED_HOSTS.append(_public_host)
    CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
BEHIND_PROXY = PUBLIC_URL.startswith("https://")  # the server itself does not terminate TLS
if BEHIND_PROXY:
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_REDIRECT_EXEMPT = ["^healthz$", "^metrics$"]
    SECURE_HSTS_SECONDS = 365 * 86_400
    # Django advises HSTS for subdomains and preload lists too, which would affect other sites.
    SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django.forms",
    "django_htmx",
    "hpo_web.accounts",
    "hpo_web.datasets",
    "hpo_web.studies",
    "hpo_web.execution",
    "hpo_web.analyses",
    "hpo_web.pages",
    "hpo_web.teams",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.middleware.gzip.GZipMiddleware",
    "hpo_web.core.middleware.add_content_security_policy",
    "hpo_web.core.middleware.clear_pending_request_cookie",
    "hpo_web.core.middleware.convert_api_errors_to_json",
    "hpo_web.core.middleware.reject_oversized_requests",
    "hpo_web.core.middleware.answer_health_checks",
    "django.middleware.common.CommonMiddleware",
    "hpo_web.core.middleware.ClampPathIntegersMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "hpo_web.teams.links.LoginOrLinkRequiredMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
]
ROOT_URLCONF = "hpo_web.urls"
FORM_RENDERER = "hpo_web.core.form_renderer.FormRenderer"
WSGI_APPLICATION = "hpo_web.wsgi.application"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_ASSETS_DIR / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
            "builtins": ["django.templatetags.static", "hpo_web.core.formatting"],
        },
    }
]

_database: Any = dj_database_url.parse(
    os.environ.get("DATABASE_URL") or "sqlite://", conn_max_age=600, conn_health_checks=True
)
if _database["ENGINE"].endswith("sqlite3"):
    if not os.environ.get("DATABASE_URL"):
        _database["NAME"] = environment.ensure_private_file("hpo-web.sqlite3")
    # Readers never block the writer, writers queue instead of failing, and a commit survives a power cut.
    _database["OPTIONS"] = {
        "transaction_mode": "IMMEDIATE",
        "timeout": 30,
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL",
    }
else:  # an unreachable server must not block a worker; core/database.py adds an idle timeout
    _database["OPTIONS"] = {"connect_timeout": 5} | _database.get("OPTIONS", {})
    _database["DISABLE_SERVER_SIDE_CURSORS"] = True  # incompatible with PgBouncer's transaction mode
DATABASES = {"default": _database}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

AUTH_USER_MODEL = "accounts.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 10}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
PASSWORD_RESET_TIMEOUT = 86_400
OPEN_SIGN_UP = os.environ.get("HPO_WEB_OPEN_SIGN_UP") == "1"
LOGIN_URL = "sign-in"
LOGIN_REDIRECT_URL = "studies"
LOGOUT_REDIRECT_URL = "sign-in"
SESSION_ENGINE = "hpo_web.accounts.sessions"
# Browsers share cookies between the ports of a host, so Django's usual names would clash with other projects.
SESSION_COOKIE_NAME = "hpo_web_session"
CSRF_COOKIE_NAME = "hpo_web_csrf"

TIME_ZONE = "UTC"
USE_I18N = False

STATIC_URL = "/static/"
# The API's reference uses django-ninja's copy of Swagger UI. As an app, it would slow every command's start.
STATICFILES_DIRS = [
    _ASSETS_DIR / "static",
    Path(str(distribution("django-ninja").locate_file("ninja/static"))),
]
WHITENOISE_USE_FINDERS = True
MEDIA_ROOT = DATA_DIR / "files"
STORAGES: dict[str, Any] = {
    "default": {"BACKEND": "django.core.files.storage.FileSystemStorage"},
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
}
if _bucket := os.environ.get("HPO_WEB_S3_BUCKET"):  # boto3 reads the endpoint and keys from AWS_ variables
    STORAGES["default"] = {
        "BACKEND": "storages.backends.s3.S3Storage",
        "OPTIONS": {"bucket_name": _bucket, "max_memory_size": 2**24},
    }
CACHE_BYTES = int(os.environ.get("HPO_WEB_CACHE_BYTES") or 20 * 1024**3)
FILE_UPLOAD_PERMISSIONS = 0o600
FILE_UPLOAD_DIRECTORY_PERMISSIONS = 0o700

MAX_TABLE_BYTES = environment.get_table_limits()["max_bytes"]
MAX_TABLE_COLUMNS = environment.get_table_limits()["max_columns"]
DATA_UPLOAD_MAX_MEMORY_SIZE = 32 * 1024**2
DATA_UPLOAD_MAX_NUMBER_FIELDS = 2 * MAX_TABLE_COLUMNS + 1_000  # the study form has two per column

LEASE_SECONDS = float(os.environ.get("HPO_WEB_LEASE_SECONDS") or 20)
TRIAL_MEMORY_BYTES = int(
    os.environ.get("HPO_WEB_TRIAL_MEMORY_BYTES")
    or 0.8 * environment.get_memory_bytes() / environment.get_slot_count()
)

if not os.environ.get("HPO_WEB_BROKER_URL"):
    CELERY_BROKER_URL = "memory://embedded"
    CELERY_BROKER_TRANSPORT = "hpo_web.execution.broker:SqliteTransport"
    CELERY_BROKER_TRANSPORT_OPTIONS: dict[str, Any] = {
        "path": str(environment.ensure_private_file("broker.sqlite3"))
    }
    # Without prefetching, a busy worker reserves no wake-up that an idle worker could use.
    CELERY_TASK_ACKS_LATE, CELERY_WORKER_PREFETCH_MULTIPLIER = True, 1
else:
    _broker = parse_broker_url(os.environ["HPO_WEB_BROKER_URL"])
    CELERY_BROKER_URL, CELERY_BROKER_USE_SSL = _broker.url, _broker.tls_options
    CELERY_BROKER_TRANSPORT_OPTIONS = _broker.transport_options
    # Fetch by idle slots, since an acknowledgement that fails while Redis is down would block a slot
    # permanently.
    CELERY_WORKER_DISABLE_PREFETCH, CELERY_WORKER_PREFETCH_MULTIPLIER = True, 0
CELERY_IMPORTS = ["hpo_web.execution.worker"]
CELERY_ACCEPT_CONTENT = ["json"]
CELERY_TASK_IGNORE_RESULT = True
CELERY_TASK_PUBLISH_RETRY = False  # the maintenance loop resends lost wake-ups
CELERY_WORKER_ENABLE_PREFETCH_COUNT_REDUCTION = False  # otherwise slots stay idle after the broker restarts
CELERY_WORKER_CANCEL_LONG_RUNNING_TASKS_ON_CONNECTION_LOSS = False
CELERY_WORKER_POOL = "threads"
CELERY_WORKER_CONCURRENCY = environment.get_slot_count()
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_HIJACK_ROOT_LOGGER = False
CELERY_BROKER_CONNECTION_MAX_RETRIES = None

METRICS_TOKEN = os.environ.get("HPO_WEB_METRICS_TOKEN", "")
_log_format = {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"}
if os.environ.get("HPO_WEB_LOG_FORMAT") == "json":
    _log_format["class"] = "pythonjsonlogger.json.JsonFormatter"
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"line": _log_format},
    "handlers": {"console": {"class": "logging.StreamHandler", "formatter": "line"}},
    "root": {"handlers": ["console"], "level": "WARNING"},
    "loggers": {
        "hpo_web": {"level": (os.environ.get("HPO_WEB_LOG_LEVEL") or "WARNING").upper()},
        "django.request": {"level": "ERROR"},
    },
}
