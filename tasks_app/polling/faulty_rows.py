"""A row that cannot be claimed or stored. It is logged and put off, so that its provider's other tasks go on."""

import logging
from collections.abc import Iterable
from datetime import timedelta

from django.db import transaction

from tasks_app.common.long_ids import without_signature
from tasks_app.models import DATABASE_TROUBLE, Task, clock
from tasks_app.polling.dispatch import Step
from tasks_app.rules.phase import Phase
from tasks_app.tasks.calls import CallResult
from tasks_app.tasks.transaction import open_transaction

logger = logging.getLogger("longwatch")

SET_ASIDE_FOR = timedelta(minutes=1)


def log_unstored(result: CallResult) -> None:
    """Logs a result that could not be stored, while handling the fault. It may be a paid id's only record."""
    # A new id is logged whole, since its job could not be attached without it.
    new_id = result.parsed.provider_task_id if result.call.costs_money else ""
    provider_task_id = new_id or without_signature(result.call.subject.provider_task_id)
    fields = _names(result.call.subject.task_id) | {
        "provider_task_id": provider_task_id,
        "outcome": result.parsed.outcome,
    }
    logger.exception("call_not_stored", extra={"fields": fields})


def set_aside_the_faulty(provider_id: int, steps: Iterable[Step]) -> None:
    """Finds the tasks that failed a tick, by rehearsing each step and undoing it. Call it while handling the fault."""
    faulty = [step.task_id for step in steps if not _rehearse(provider_id, step)]
    if not faulty:
        logger.exception("tick_failed", extra={"fields": {"provider": provider_id}})
    later = clock.now() + SET_ASIDE_FOR
    with open_transaction([provider_id]):
        tasks = Task.objects.filter(pk__in=faulty)
        tasks.filter(alarm_at__lt=later).update(alarm_at=later)
        tasks.filter(due_at__lt=later).update(due_at=later)
        tasks.filter(phase=Phase.WAITING).update(due_at=later)


def _rehearse(provider_id: int, step: Step) -> bool:
    try:
        with transaction.atomic():
            with open_transaction([provider_id]) as tx:
                for task in tx.load(Task.objects.filter(pk=step.task_id)):
                    step.take(tx, task)
            transaction.set_rollback(True)
    except DATABASE_TROUBLE:
        raise
    except Exception:
        logger.exception("task_set_aside", extra={"fields": _names(step.task_id)})
        return False
    return True


def _names(task_id: int) -> dict[str, object]:
    """Names the task for the log, from a few columns, since the fault may be in loading another."""
    found = Task.objects.filter(pk=task_id).values_list("uid", "provider__name", "provider_task_id").first()
    uid, provider, provider_task_id = found or (task_id, None, None)
    return {"task": uid, "provider": provider, "provider_task_id": without_signature(provider_task_id or "") or None}
