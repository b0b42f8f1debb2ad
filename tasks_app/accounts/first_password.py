"""The file that holds the first admin's password until it is changed, so that no log has to."""

import os
from pathlib import Path

from django.conf import settings

from tasks_app.models import User

ADMIN = "admin"


def path() -> Path:
    return Path(settings.DATA_DIR) / "first-password"


def keep(password: str) -> None:
    path().touch(mode=0o600)
    with path().open("w") as file:
        print(password, file=file, flush=True)
        os.fsync(file.fileno())


def forget() -> None:
    path().unlink(missing_ok=True)


def is_in_use() -> bool:
    """Whether the file has the admin's password. One that a restore or another machine has outdated is deleted."""
    if not path().exists():
        return False
    admin = User.objects.filter(username=ADMIN, is_active=True).first()
    if admin and admin.check_password(path().read_text(errors="replace").strip()):
        return True
    forget()
    return False
