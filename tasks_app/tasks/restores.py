"""After the database has gone back in time. What the installation did in between is lost, but may have been paid for.

Each provider's count of sends is also kept in a file beside the database. A database that has fewer is an older copy.
"""

import contextlib
import hashlib
import logging
import os
from datetime import datetime
from pathlib import Path

from django.conf import settings
from django.db import transaction
from django.db.models import Max
from django_q.models import OrmQ

from tasks_app.background import jobs
from tasks_app.db import backend
from tasks_app.db.tables import Table
from tasks_app.models import AuditEntry, Batch, BulkRun, CallSlot, Event, Provider, ProviderState, Task, Worker, clock
from tasks_app.rules.roles import AUTOMATIC
from tasks_app.rules.statuses import UNFINISHED, Flag
from tasks_app.tasks import after_restore, manual, stocktaking
from tasks_app.tasks.transaction import open_transaction

logger = logging.getLogger("longwatch")

_BATCH = 1000
_LOST_SENDS = 10**9  # more than any machine can have counted since


class WentBack(Exception):
    """The database has fewer sends on record than this machine has made."""


def check_before_sending(state: ProviderState) -> None:
    if _sends_noted(state.provider) > state.sends:
        raise WentBack


def note_sends(provider: Provider, sends: int) -> None:
    """Call this once they are committed, and before they leave."""
    path = _file_of(provider)
    try:
        path.parent.mkdir(mode=0o700, exist_ok=True)
        # In place and of one length, so that a reader never finds it empty, and a full disk does not matter.
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
            file.write(f"{sends:020}\n")
    except OSError as error:
        logger.warning("sends_not_noted", extra={"fields": {"error": str(error)}})


def notice_an_older_copy() -> None:
    """Treats a database that was put back by other means than `longwatch restore` as restored."""
    if not _went_back():
        return
    with transaction.atomic():
        list(ProviderState.objects.select_for_update().order_by("pk"))
        if not _went_back():  # another process has seen to it
            return
        taken_at = ProviderState.objects.aggregate(last=Max("written_at"))["last"] or _oldest_unfinished()
        uncertain = _allow_for_lost_time(taken_at)
        jobs.enqueue(stocktaking.take_stock)
        detail = f"Its last record is of {taken_at:%Y-%m-%d %H:%M:%S} UTC. Uncertain submits: {uncertain:,}."
        AuditEntry.record(AUTOMATIC, "database.went_back", "an older copy of the database", detail)
    logger.error("database_went_back", extra={"fields": {"to": taken_at.isoformat(), "uncertain": uncertain}})


@transaction.atomic
def after_restoring_a_backup(taken_at: datetime) -> int:
    """Returns how many tasks now have an uncertain submit."""
    for of_dead_processes in (Worker.objects.all(), OrmQ.objects.all(), CallSlot.objects.all()):
        of_dead_processes.delete()
    return _allow_for_lost_time(taken_at)


def doubt_the_account(provider: Provider) -> None:
    """Resends nothing that may have been sent since the backup, after which the provider got another key."""
    with open_transaction([provider.pk]) as tx:
        for task in tx.load(provider.tasks.filter(status__in=UNFINISHED).exclude(unseen_since=None)):
            after_restore.doubt_account(tx, task)


def _allow_for_lost_time(taken_at: datetime) -> int:
    backend().lift_time_limits()
    _skip_the_lost_event_ids()
    BulkRun.objects.filter(started_at=None).delete()
    because = "Stopped by a restore from a backup. Its remaining tasks may have had their turn since."
    BulkRun.objects.filter(ended_at=None).update(ended_at=clock.now(), stopped_because=because)
    with open_transaction(list(ProviderState.objects.values_list("pk", flat=True))) as tx:
        for state in tx.states.values():
            state.sends = max(state.sends, _sends_noted(state.provider)) + _LOST_SENDS
        # Rows that had no tasks yet may have been sent since. Those that were released are doubted as they get theirs.
        Batch.objects.being_made().filter(unseen_since=None).update(unseen_since=taken_at)
        for batch in Batch.objects.with_unreleased_rows():
            manual.discard_the_rest(tx, batch, "Discarded by a restore from a backup. They may have been sent since.")
    unfinished = list(Task.objects.filter(status__in=UNFINISHED).order_by("pk").values_list("pk", "provider_id"))
    for first in range(0, len(unfinished), _BATCH):
        providers = dict(unfinished[first : first + _BATCH])
        with open_transaction(set(providers.values())) as tx:
            for task in tx.load(Task.objects.filter(pk__in=providers)):
                after_restore.doubt(tx, task, taken_at)
    return Task.objects.flagged(Flag.SUBMIT_UNCERTAIN).count()


def _skip_the_lost_event_ids() -> None:
    """Consumers hold cursors past the backup's last event, and would miss new events that took the lost ones' ids.

    Nothing says how many were lost, but there was never one a microsecond. The clock also keeps two restores of one
    backup apart, and stays below 2**53, where JavaScript's integers end.
    """
    events = Table(Event)
    events.continue_after(max(events.last_id() or 0, int(clock.now().timestamp() * 1_000_000)))


def _went_back() -> bool:
    # The files first: another process may send in between, which can only put the database ahead.
    noted = {provider.pk: _sends_noted(provider) for provider in Provider.objects.all()}
    return any(sends < noted.get(pk, 0) for pk, sends in ProviderState.objects.values_list("pk", "sends"))


def _oldest_unfinished() -> datetime:
    first = Task.objects.filter(status__in=UNFINISHED).order_by("pk").first()
    return first.created_at if first else clock.now()


def _sends_noted(provider: Provider) -> int:
    with contextlib.suppress(OSError, ValueError):
        return int(_file_of(provider).read_text())
    return 0


def _file_of(provider: Provider) -> Path:
    """Named after the provider's hook token, which no provider of any other installation has."""
    return settings.DATA_DIR / "sends" / hashlib.sha256(provider.hook_token.encode()).hexdigest()[:32]
