"""When the clock steps back, every stored time would wait for it to catch up. They are moved back with it instead."""

import logging
from datetime import datetime, timedelta
from typing import Any

from django.db import models
from django.db.models import F, Q

from tasks_app.engine import health
from tasks_app.models import AlertMessage, Delivery, Job, Task, Traffic
from tasks_app.rules.admission import Admission
from tasks_app.rules.phase import Phase
from tasks_app.rules.statuses import UNFINISHED

logger = logging.getLogger("longwatch")

TOLERANCE = timedelta(seconds=2)  # machines that follow one database's clock differ by far less


def follow(traffic: Traffic, now: datetime) -> None:
    """With the provider's lock just taken, so that no time by the new clock is stored yet."""
    if traffic.written_at is None or (step := traffic.written_at - now) <= TOLERANCE:
        return
    fields = {"provider": traffic.provider.name, "seconds": round(step.total_seconds())}
    logger.warning("clock_stepped_back", extra={"fields": fields})
    for name in _times(Traffic):
        if moment := getattr(traffic, name):
            setattr(traffic, name, moment - step)
    traffic.admission = Admission(served=traffic.admission.served)
    traffic.wake_queue(now)
    health.follow_clock(traffic, step, now)

    tasks = Task.objects.filter(Q(status__in=UNFINISHED) | Q(due_at__isnull=False), provider_id=traffic.pk)
    # When a task was created is history. A call in flight loses its lease, and so only an id is taken from it.
    moved: dict[str, Any] = {name: F(name) - step for name in _times(Task) - {"created_at"}}
    tasks.update(**moved, revision=F("revision") + 1)
    # The step may be longer than it looks, so nothing says for how long these keys still hold.
    in_doubt = tasks.filter(phase__in=[Phase.WAITING, Phase.IN_DOUBT], may_be_accepted=True, alarm_at__isnull=False)
    in_doubt.update(request_digest="", revision=F("revision") + 1)

    # Each provider does this in turn, which at worst makes a repeat early.
    for waiting in (Job.objects.filter(lease=""), Delivery.objects.filter(lease_until=None), AlertMessage.objects):
        waiting.filter(due_at__gt=now).update(due_at=F("due_at") - step)


def _times(model: type[models.Model]) -> set[str]:
    return {field.name for field in model._meta.concrete_fields if isinstance(field, models.DateTimeField)}
