"""Settings come from LONGWATCH_* environment variables, and none is required. docs/deployment.md lists them."""

from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import environ
from csp.constants import NONE, SELF
from django.contrib.messages import constants as messages
from django.core.exceptions import ImproperlyConfigured

from dashboard import addresses, outbound
from dashboard.datafolder import data_folder, database_file, old_keys, secret_key
from dashboard.logs import formatter_class
from tasks_app.accounts.sso import config as sso
from tasks_app.common.limits import MAX_REQUEST_BYTES, SMALL_BYTES
from tasks_app.storage import locations

env = environ.Env()

BASE_DIR = Path(__file__).resolve().parent.parent
DATA_DIR = data_folder()
SECRET_KEY = env.str("LONGWATCH_SECRET_KEY", "").strip()
if not SECRET_KEY and env.ENVIRON.get("LONGWATCH_SECRET_KEY", "").strip():
    raise ImproperlyConfigured(
        "LONGWATCH_SECRET_KEY starts with $, so it is read as the name of another variable, which is not set. "
        "Choose another key. If Longwatch has already run with this one, it used secret.key instead, so unset it."
    )
SECRET_KEY = SECRET_KEY or secret_key(DATA_DIR)
# Not Django's SECRET_KEY_FALLBACKS, which would let whoever has an old key sign sessions and links.
OLD_SECRET_KEYS = [key for key in old_keys(DATA_DIR) if key != SECRET_KEY]
DEBUG = False
FILES_LOCATION = locations.location_in(env.str(locations.SETTING, ""))

# Addresses. `longwatch serve` and `longwatch web` set the served one for their own processes.

CURRENCY = env.str("LONGWATCH_CURRENCY", "").strip().upper() or "USD"

PUBLIC_URL = env.str("LONGWATCH_PUBLIC_URL", "").strip().rstrip("/")
SERVED_URL = env.str("LONGWATCH_SERVED_URL", "http://127.0.0.1:8000")
SANDBOX_URL = env.str("LONGWATCH_SANDBOX_URL", "")  # set by `serve --demo`, which holds that port
SITE_URL = PUBLIC_URL or SERVED_URL
_origin = addresses.origin_of(SITE_URL)
ALLOWED_HOSTS = addresses.host_names(
    ["localhost", "127.0.0.1", "::1", _origin, *env.list("LONGWATCH_ALLOWED_HOSTS", default=[])]
)
# Nobody by default: through a tunnel, or a proxy that passes X-Forwarded-For on, each guess at a password could claim
# a new address.
TRUSTED_PROXIES = addresses.networks(env.list("LONGWATCH_TRUSTED_PROXIES", default=[]))
CSRF_TRUSTED_ORIGINS = [_origin]
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = _origin.startswith("https:")
SECURE_HSTS_SECONDS = 365 * 86400 if SESSION_COOKIE_SECURE else 0
SILENCED_SYSTEM_CHECKS = [
    "security.W005",  # HSTS for subdomains, which are not ours to decide for
    "security.W021",  # HSTS preloading, which needs the above
    "security.W008",  # the proxy redirects to HTTPS, and probes and programs on this machine speak plain HTTP
]
# Cookies ignore the port, so Django's usual names would collide with other sites on this host.
SESSION_COOKIE_NAME = "longwatch_session"
CSRF_COOKIE_NAME = "longwatch_csrf"

# Calls that leave

PROXY = outbound.proxy_setting(env.str("LONGWATCH_PROXY_URL", ""), env.list("LONGWATCH_PROXY_EXEMPT", default=[]))
IGNORED_PROXY_VARIABLES = outbound.drop_proxy_variables()
outbound.share_certificate_authorities()

# Database

DATABASES: dict[str, dict[str, Any]]
if _database_url := env.str("LONGWATCH_DATABASE_URL", "").strip():
    DATABASES = {"default": env.db_url_config(_database_url)}
    if "postgresql" not in DATABASES["default"].get("ENGINE", ""):
        raise ImproperlyConfigured("LONGWATCH_DATABASE_URL must start with postgres://. Leave it unset for SQLite.")
    if not find_spec("psycopg"):
        raise ImproperlyConfigured("PostgreSQL needs its driver. Install Longwatch again with the [postgres] extra.")
    DATABASES["default"]["OPTIONS"] = {
        "connect_timeout": 5,
        "tcp_user_timeout": 15_000,
        "keepalives_idle": 10,
    } | DATABASES["default"].get("OPTIONS", {})
else:
    DATABASES = {
        "default": {
            "ENGINE": "django.db.backends.sqlite3",
            "NAME": database_file(DATA_DIR),
            "OPTIONS": {
                "transaction_mode": "IMMEDIATE",
                "timeout": 20,
                # FULL, because a submit's intent lost in a power cut is a second payment. Without secure_delete,
                # what is erased on request would stay readable in the file's free pages.
                "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=ON;",
            },
        }
    }
# A frozen worker must not keep a provider's lock from the others. JIT takes longer than our queries do.
# By the name, a restore finds Longwatch on other machines.
POSTGRES_SESSION = {"application_name": "longwatch", "idle_in_transaction_session_timeout": "10s", "jit": "off"}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

# Web

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "axes",
    "django_filters",
    "django_htmx",
    "django_q",
    "ninja",
    "tasks_app",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "csp.middleware.CSPMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "tasks_app.web.large_requests.room_middleware",
    "tasks_app.web.session_cookie.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "tasks_app.api.errors.api_middleware",
    "axes.middleware.AxesMiddleware",
]
ROOT_URLCONF = "dashboard.urls"
ASGI_APPLICATION = "dashboard.asgi.application"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [BASE_DIR / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
            "builtins": [
                "django.contrib.humanize.templatetags.humanize",
                "django.templatetags.static",
                "tasks_app.web.billing",
                "tasks_app.web.demo",
                "tasks_app.web.handover",
                "tasks_app.web.navigation",
                "tasks_app.web.overview.dismissing",
                "tasks_app.web.providers.tags",
                "tasks_app.web.queue.tags",
                "tasks_app.web.spend.tags",
                "tasks_app.web.stamps",
                "tasks_app.web.tasklist.links",
                "tasks_app.web.taskpage.tags",
                "tasks_app.web.ui.blocks",
                "tasks_app.web.ui.icons",
                "tasks_app.web.ui.labels",
                "tasks_app.web.ui.values",
            ],
        },
    }
]
MESSAGE_TAGS = {messages.INFO: "info", messages.SUCCESS: "good", messages.WARNING: "warn", messages.ERROR: "bad"}
CSRF_FAILURE_VIEW = "tasks_app.web.problems.stale_form"
STATIC_URL = "/static/"
STATICFILES_DIRS = [BASE_DIR / "static"]
WHITENOISE_USE_FINDERS = True
DATA_UPLOAD_MAX_MEMORY_SIZE = MAX_REQUEST_BYTES
FILE_UPLOAD_MAX_MEMORY_SIZE = SMALL_BYTES  # a larger body waits on disk
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": [SELF],
        "base-uri": [NONE],
        "form-action": [SELF],
        "frame-ancestors": [NONE],
        "object-src": [NONE],
        "img-src": [SELF, "data:"],
    }
}
LANGUAGE_CODE = "en"
TIME_ZONE = "UTC"
USE_TZ = True

# People

AUTH_USER_MODEL = "tasks_app.User"
AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
SSO = sso.config_in(env.ENVIRON)
if SSO:  # first, so that no lock-out for wrong passwords applies to it
    AUTHENTICATION_BACKENDS.insert(0, "tasks_app.accounts.sso.backend.SingleSignOn")
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
LOGIN_URL = LOGOUT_REDIRECT_URL = "login"
LOGIN_REDIRECT_URL = "/"
# By name and address together: an office shares one address, and one person's typing must not lock out all.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_USERNAME_CALLABLE = "tasks_app.web.session.throttled_name"
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=5)
AXES_RESET_ON_SUCCESS = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_LOCKOUT_TEMPLATE = "session/locked.html"

# The cluster. Each supervisor names its own queue (see dashboard/processes/cluster.py).

Q_CLUSTER: dict[str, Any] = {
    "name": "longwatch",
    "ALT_CLUSTERS": {},  # django-q2 requires the key once Q_CLUSTER_NAME is set
    "orm": "default",
    "workers": 1,  # for the poller
    "poll": 1,  # its task is in the queue before the first look
    "queue_limit": 1,
    "save_limit": -1,
    "ack_failures": True,
    "scheduler": False,
    "log_level": "WARNING",
    # django-q2 must never end or repeat the poller's task: in a database outage it holds ids that are not yet stored.
    "timeout": 10**9,
    "retry": 10**9 + 1,
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"lines": {"()": formatter_class()}},
    # An error that was answered on purpose, such as the 503 of /healthz, is not worth a line for each request.
    "filters": {"crashes": {"()": "django.utils.log.CallbackFilter", "callback": lambda record: record.exc_info}},
    "handlers": {"console": {"class": "logging.StreamHandler", "formatter": "lines"}},
    "root": {"handlers": ["console"], "level": "WARNING"},
    "loggers": {
        "longwatch": {"level": "INFO"},
        "axes": {"level": "ERROR"},  # its lines mask the name and the address, which the audit log has
        "urllib3": {"level": "ERROR"},  # a line for each connection to the bucket beyond its pool
        "django.request": {"level": "ERROR", "filters": ["crashes"]},
        "django-q": {"handlers": ["console"], "propagate": False},
    },
}
