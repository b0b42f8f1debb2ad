"""The pollers' heartbeats, and the background jobs."""

from datetime import timedelta
from typing import Self

from django.db import models

from tasks_app.models import clock

# A heartbeat is a commit, and all that an idle installation writes: 8 KiB each.
IDLE_BEAT = timedelta(seconds=7)
SILENCE_MEANS_DEAD = timedelta(seconds=15)


class WorkerQuerySet(models.QuerySet["Worker"]):
    def alive(self) -> Self:
        """A heartbeat from the future was before the clock stepped back, and proves nothing."""
        now = clock.now()
        return self.filter(beat_at__gt=now - SILENCE_MEANS_DEAD, beat_at__lt=now + SILENCE_MEANS_DEAD)


class Worker(models.Model):
    """One run of a `longwatch worker`, or of the same within `serve`: a django-q2 cluster and its poller."""

    name = models.CharField(max_length=32, unique=True)  # also of its django-q2 queue, and on its poller's leases
    host = models.CharField(max_length=255)
    started_at = models.DateTimeField(default=clock.now)
    pid = models.PositiveIntegerField(null=True)
    beat_at = models.DateTimeField(null=True)
    lag = models.FloatField(default=0)  # seconds by which the latest calls that nothing held back were late

    objects = WorkerQuerySet.as_manager()

    class Meta:
        # An upgrade looks here for running pollers before it migrates, so this name, `host`, `pid` and `beat_at` stay.
        db_table = "tasks_app_station"


class Job(models.Model):
    """A background job: work of our own that must outlive a crash. See `background.jobs`."""

    function = models.CharField(max_length=200)
    arguments = models.JSONField(default=list)
    due_at = models.DateTimeField(null=True, default=clock.now)  # while it runs, the lease's end; null once given up
    lease = models.CharField(max_length=16, blank=True)
    tries = models.PositiveIntegerField(default=0)  # since its function last returned

    given_up_at = models.DateTimeField(null=True)
    title = models.TextField(blank=True)  # for the alert
    page = models.TextField(blank=True)
