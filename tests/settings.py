"""The product's settings, kept away from the developer's own data folder."""

import atexit
import os
import shutil
import tempfile

os.environ["LONGWATCH_DATA_DIR"] = tempfile.mkdtemp(prefix="longwatch-tests-")
os.environ.pop("LONGWATCH_FILES_URL", None)
os.environ.pop("LONGWATCH_PROXY_URL", None)
atexit.register(shutil.rmtree, os.environ["LONGWATCH_DATA_DIR"], ignore_errors=True)

from dashboard.settings import *  # noqa: E402, F403
from dashboard.settings import DATA_DIR, DATABASES  # noqa: E402

if "sqlite" in DATABASES["default"]["ENGINE"]:
    # A file, because threads that share an in-memory database do not wait for each other's locks.
    DATABASES["default"]["TEST"] = {"NAME": str(DATA_DIR / "test.sqlite3")}
    DATABASES["default"]["OPTIONS"]["init_command"] = "PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF;"
POSTGRES_SESSION = {}  # a test may idle inside the transaction that undoes it
WHITENOISE_AUTOREFRESH = True  # or each new test client lists every static file
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
