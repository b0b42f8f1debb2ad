"""The pollers' heartbeats, and the work that waits for the cluster."""

from datetime import timedelta
from typing import Self

from django.db import models

from tasks_app.models import clock

SILENCE_MEANS_DEAD = timedelta(seconds=5)


class WorkerQuerySet(models.QuerySet["Worker"]):
    def alive(self) -> Self:
        """A heartbeat from the future was before the clock stepped back, and proves nothing."""
        now = clock.now()
        return self.filter(beat_at__gt=now - SILENCE_MEANS_DEAD, beat_at__lt=now + SILENCE_MEANS_DEAD)


class Worker(models.Model):
    """One django-q2 cluster, and the shift of polling that it runs."""

    name = models.CharField(max_length=32, unique=True)  # also the name of its queue
    host = models.CharField(max_length=255)
    started_at = models.DateTimeField(default=clock.now)
    ticket = models.CharField(max_length=16, blank=True)  # admits the next shift, once
    shift = models.CharField(max_length=16, blank=True)
    pid = models.PositiveIntegerField(null=True)
    beat_at = models.DateTimeField(null=True)
    lag = models.FloatField(default=0)  # seconds by which the latest calls that nothing held back were late

    objects = WorkerQuerySet.as_manager()


class Job(models.Model):
    """Background work that must outlive a crash. See `background.jobs`."""

    function = models.CharField(max_length=200)
    arguments = models.JSONField(default=list)
    due_at = models.DateTimeField(default=clock.now)
    lease = models.CharField(max_length=16, blank=True)
    station = models.CharField(max_length=32, blank=True)
    failures = models.PositiveIntegerField(default=0)
