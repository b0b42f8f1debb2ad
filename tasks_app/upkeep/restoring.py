"""The steps of a restore, in their order. They run in a database that replaces the old one only if all go well."""

from dataclasses import dataclass
from pathlib import Path

from django.conf import settings
from django.contrib.sessions.models import Session

from tasks_app.common.encryption import fingerprint
from tasks_app.models import AuditEntry, Installation, Task, User
from tasks_app.rules.roles import COMMAND_LINE, Role
from tasks_app.rules.statuses import Flag
from tasks_app.tasks import restores
from tasks_app.tasks.stocktaking import Stock
from tasks_app.upkeep import archive, kept_changes, rotation
from tasks_app.upkeep.kept_changes import LiveState


@dataclass(frozen=True)
class Restored:
    stock: Stock
    uncertain: int  # tasks
    kept: list[str]  # what stays as the live installation had it
    spent: int  # since the backup
    lacks_an_admin: bool


def restore(
    path: Path, manifest: archive.Manifest, live: LiveState | None, *, nothing_ran_since: bool, storage_claim: str = ""
) -> Restored:
    """Loads a backup into a database with no tables. `live` is the same installation as it is now."""
    archive.load(path, manifest)
    Installation.objects.update(storage_claim=storage_claim)  # the database that the backup is of may still be in use
    Session.objects.all().delete()  # the first format has them, and some may have been ended since
    spent = kept_changes.keep_spending(live) if live else 0
    if not nothing_ran_since:
        restores.after_restoring_a_backup(manifest.taken_at)
    kept = kept_changes.keep_revocations(live) if live else []
    rotation.encrypt_again()
    _keep_keys_retired(live)
    AuditEntry.record(COMMAND_LINE, "backup.restored", f"the backup of {manifest.taken_at:%Y-%m-%d %H:%M:%S} UTC")
    uncertain = Task.objects.flagged(Flag.SUBMIT_UNCERTAIN).count()
    lacks_an_admin = User.objects.exists() and not User.objects.filter(role=Role.ADMIN, is_active=True).exists()
    return Restored(archive.take_stock(manifest), uncertain, kept, spent, lacks_an_admin)


def _keep_keys_retired(live: LiveState | None) -> None:
    """Keeps out each key that either database has retired, but for the one that the secrets are now under."""
    installation = Installation.current()
    retired = set(installation.retired_keys).union(live.retired_keys if live else [])
    installation.retired_keys = sorted(retired - {fingerprint(settings.SECRET_KEY)})
    installation.save()
