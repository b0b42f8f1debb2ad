"""A row that cannot be claimed or stored. It is logged and put off, so that its provider's other tasks go on."""

import logging
from collections.abc import Iterable
from datetime import timedelta

from django.db import transaction
from django.db.models import F

from tasks_app.engine.dispatch import Step
from tasks_app.engine.errands import Report
from tasks_app.engine.lifecycle.ledger import open_ledger
from tasks_app.models import DATABASE_TROUBLE, Task, clock
from tasks_app.rules.phase import Phase

logger = logging.getLogger("longwatch")

SET_ASIDE_FOR = timedelta(minutes=1)


def log_unstored(report: Report) -> None:
    """Call this while handling the exception. The line may be the only record of a paid job's id."""
    provider_task_id = report.finding.provider_task_id or report.errand.scope["id"]
    fields = _names(report.errand.task_id) | {"provider_task_id": provider_task_id, "outcome": report.finding.outcome}
    logger.exception("call_not_stored", extra={"fields": fields})


def set_aside_the_faulty(provider_id: int, steps: Iterable[Step]) -> None:
    """Call this while handling the exception of a tick. Its steps are rehearsed one by one, and undone."""
    faulty = [step.task_id for step in steps if not _rehearse(provider_id, step)]
    if not faulty:
        logger.exception("tick_failed", extra={"fields": {"provider": provider_id}})
    later = clock.now() + SET_ASIDE_FOR
    with open_ledger([provider_id]):
        tasks = Task.objects.filter(pk__in=faulty)
        tasks.filter(alarm_at__lt=later).update(alarm_at=later)
        tasks.filter(due_at__lt=later).update(due_at=later)
        tasks.filter(phase=Phase.WAITING).update(due_at=later)
        tasks.update(revision=F("revision") + 1)


def _rehearse(provider_id: int, step: Step) -> bool:
    try:
        with transaction.atomic():
            with open_ledger([provider_id]) as ledger:
                for task in ledger.load(Task.objects.filter(pk=step.task_id)):
                    step.take(ledger, task)
            transaction.set_rollback(True)
    except DATABASE_TROUBLE:
        raise
    except Exception:
        logger.exception("task_set_aside", extra={"fields": _names(step.task_id)})
        return False
    return True


def _names(task_id: int) -> dict[str, object]:
    """Only these columns are read, since the fault may be in loading another."""
    found = Task.objects.filter(pk=task_id).values_list("uid", "provider__name", "provider_task_id").first()
    uid, provider, provider_task_id = found or (task_id, None, None)
    return {"task": uid, "provider": provider, "provider_task_id": provider_task_id or None}
