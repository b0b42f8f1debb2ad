"""When the clock steps back, every stored time would wait for it to catch up. They are moved back with it instead."""

import logging
from datetime import datetime, timedelta
from typing import Any

from django.db import models
from django.db.models import F, Q

from tasks_app.models import AlertMessage, Delivery, Job, ProviderState, ResultFile, Task
from tasks_app.rules.admission import Admission
from tasks_app.rules.listing import Listing
from tasks_app.rules.phase import Phase
from tasks_app.rules.statuses import UNFINISHED
from tasks_app.tasks import provider_health

logger = logging.getLogger("longwatch")

TOLERANCE = timedelta(seconds=2)  # machines that follow one database's clock differ by far less


def follow(state: ProviderState, now: datetime) -> None:
    """Moves a provider's times back, if the clock has stepped. It runs as the lock is taken, before any is stored."""
    if state.written_at is None or (step := state.written_at - now) <= TOLERANCE:
        return
    fields = {"provider": state.provider.name, "seconds": round(step.total_seconds())}
    logger.warning("clock_stepped_back", extra={"fields": fields})
    for name in _times(ProviderState):
        if moment := getattr(state, name):
            setattr(state, name, moment - step)
    state.admission = Admission(served=state.admission.served)
    state.listing = Listing()
    state.wake_queue(now)
    provider_health.follow_clock(state, step, now)

    tasks = Task.objects.filter(Q(status__in=UNFINISHED) | Q(due_at__isnull=False), provider_id=state.pk)
    # When a task was created is history. A call in flight loses its lease, and so only an id is taken from it.
    moved: dict[str, Any] = {name: F(name) - step for name in _times(Task) - {"created_at"}}
    tasks.update(**moved)
    # The step may be longer than it looks, so nothing says for how long these keys still hold.
    in_doubt = tasks.filter(phase__in=[Phase.WAITING, Phase.IN_DOUBT], may_be_accepted=True, alarm_at__isnull=False)
    in_doubt.update(account_digest="")

    files = ResultFile.objects.filter(provider_id=state.pk, lease="", due_at__gt=now)
    files.update(due_at=F("due_at") - step)

    # Each provider does this in turn, which at worst makes a repeat early.
    for waiting in (Job.objects.filter(lease=""), Delivery.objects.filter(lease_until=None), AlertMessage.objects):
        waiting.filter(due_at__gt=now).update(due_at=F("due_at") - step)


def _times(model: type[models.Model]) -> set[str]:
    return {field.name for field in model._meta.concrete_fields if isinstance(field, models.DateTimeField)}
