"""Tables that would otherwise only grow. `notify` bounds its own."""

from datetime import timedelta
from typing import Any

from axes.models import AccessAttempt, AccessFailureLog, AccessLog
from django.contrib.sessions.models import Session
from django.db.models import Exists, OuterRef, QuerySet
from django_q.models import Task as ClusterFailure

from tasks_app.models import (
    AuditEntry,
    Batch,
    BatchRow,
    BulkItem,
    BulkRun,
    CallTally,
    Erasure,
    FileLink,
    GatewayRefusal,
    Paste,
    Task,
    clock,
)
from tasks_app.upkeep import portions

_SEASON = timedelta(days=90)
_LONGER_THAN_ANY_REQUEST = timedelta(hours=1)
_YEAR = timedelta(days=365)
_LOGINS_AND_REFUSALS = ("login.succeeded", "login.ended", "login.failed", "login.locked_out", "access.refused")


def tidy_some() -> bool:
    """Deletes a portion of stale rows. Returns whether there may be more."""
    for stale in _stale():
        if keys := list(stale.order_by().values_list("pk", flat=True)[: portions.ROWS]):
            stale.filter(pk__in=keys).delete()
            return True
    return False


def _stale() -> list[QuerySet[Any]]:
    now = clock.now()
    old = now - _SEASON
    runs = BulkRun.objects.filter(ended_at__lt=old)
    never_stored = Batch.objects.filter(released=0, created_at__lt=now - _LONGER_THAN_ANY_REQUEST)
    discarding = Batch.objects.exclude(discarded_at=None).filter(
        Exists(BatchRow.objects.filter(batch=OuterRef("pk"), number__gte=OuterRef("released")))
    )
    return [
        BatchRow.objects.filter(batch__in=never_stored),
        never_stored,
        *(batch.rows.filter(number__gte=batch.released) for batch in discarding),
        Batch.objects.stored().filter(~Exists(Task.objects.filter(batch=OuterRef("uid")))),  # after retention
        CallTally.objects.filter(minute__gt=CallTally.ALL_TIME, minute__lt=int(old.timestamp() // 60)),
        Session.objects.filter(expire_date__lt=now),
        Paste.objects.filter(expires_at__lt=now),
        FileLink.objects.filter(expires_at__lt=now),
        GatewayRefusal.objects.filter(at__lt=now - GatewayRefusal.KEPT_FOR),
        *(model.objects.filter(attempt_time__lt=old) for model in (AccessAttempt, AccessFailureLog, AccessLog)),
        ClusterFailure.objects.filter(stopped__lt=old),
        BulkItem.objects.filter(run__in=runs),  # before their runs, which would take 50,000 with them at once
        runs,
        Erasure.objects.filter(started_at=None, created_at__lt=now - timedelta(days=1)),
        AuditEntry.objects.filter(action__in=_LOGINS_AND_REFUSALS, at__lt=now - _YEAR),
    ]
