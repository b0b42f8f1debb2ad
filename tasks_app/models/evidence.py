"""Rows that are only ever added: calls, decisions and transitions."""

import copy
from datetime import datetime

from django.db import models

from tasks_app.models.payloads import payload_field
from tasks_app.models.tasks import Task
from tasks_app.rules.statuses import flag_names


class Call(models.Model):
    """One HTTP call to a provider about a task. Reads and fetches are the API's "polls"."""

    task = models.ForeignKey(Task, models.CASCADE, related_name="calls")
    attempt = models.PositiveIntegerField()
    kind = models.CharField(max_length=8)  # a CallKind
    cause = models.CharField(max_length=12)  # a Cause
    sent_at = models.DateTimeField()
    returned_at = models.DateTimeField()
    http_status = models.PositiveSmallIntegerField(null=True)  # as sent, before `treat_as`
    outcome = models.CharField(max_length=16)  # an Outcome
    raw_status = models.TextField(null=True)
    error = models.TextField(blank=True)  # why the call failed, in our words; never part of a body
    body = payload_field()

    @property
    def seconds(self) -> float:
        return (self.returned_at - self.sent_at).total_seconds()

    @property
    def body_dropped(self) -> bool:
        return self.body_id is not None and self.body is None


class CallTally(models.Model):
    """Calls counted by minute, so that the overview and the metrics never scan the calls themselves."""

    ALL_TIME = 0
    REPLY_TIME_BOUNDS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)

    provider = models.ForeignKey("Provider", models.CASCADE, related_name="tallies", db_index=False)
    minute = models.PositiveIntegerField()  # since 1970, or ALL_TIME
    kind = models.CharField(max_length=8)
    outcome = models.CharField(max_length=16)
    bucket = models.PositiveSmallIntegerField()  # the first bound that the reply time is within, or one past the last
    calls = models.PositiveBigIntegerField()
    seconds = models.FloatField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["minute", "provider", "kind", "outcome", "bucket"], name="one_tally_a_cell")
        ]

    @staticmethod
    def minute_of(moment: datetime) -> int:
        return int(moment.timestamp() // 60)


class Decision(models.Model):
    """An answer of the gate, with the task as it stood when asked."""

    task = models.ForeignKey(Task, models.CASCADE, related_name="decisions")
    at = models.DateTimeField(db_index=True)
    actor = models.CharField(max_length=200)
    action = models.CharField(max_length=16)
    allowed = models.BooleanField()
    code = models.CharField(max_length=32, blank=True)  # of a refusal
    status = models.CharField(max_length=12)
    raw_status = models.TextField(null=True)
    attempt = models.PositiveIntegerField()
    delay = models.FloatField(null=True)  # seconds waited before an automatic retry, or added to a deadline
    reason = models.TextField(blank=True)  # the person's own words
    explanation = models.TextField(blank=True)  # ours
    read_failed = models.BooleanField(default=False)  # a re-check was allowed, and `explanation` quotes its failure

    class Meta:
        indexes = [models.Index(fields=["actor", "at"], name="decision_actor")]


class Event(models.Model):
    """A transition. Ids grow in commit order, so `id > last` misses nothing (see `TaskTransaction`)."""

    # What is copied from the task, so that an event shows the task as it was then.
    SNAPSHOT = (
        "status",
        "flags",
        "raw_status",
        "attempt",
        "provider_task_id",
        "result_id",
        "error_id",
        "error_kind",
        "error_code",
    )

    task = models.ForeignKey(Task, models.CASCADE, related_name="events")
    at = models.DateTimeField()
    type = models.CharField(max_length=24)  # task.created, task.STATUS, task.flagged, task.unflagged, task.updated...
    status = models.CharField(max_length=12)
    flags = models.PositiveSmallIntegerField()
    raw_status = models.TextField(null=True)
    attempt = models.PositiveIntegerField()
    provider_task_id = models.TextField(blank=True)
    result = payload_field()
    error = payload_field()
    error_kind = models.CharField(max_length=12, blank=True)
    error_code = models.TextField(blank=True)

    @property
    def flag_names(self) -> list[str]:
        return flag_names(self.flags)

    def task_then(self) -> Task:
        """Returns the task as it was at this event. It is a copy to show, never to save."""
        task = copy.copy(self.task)
        for name in self.SNAPSHOT:
            setattr(task, name, getattr(self, name))
        return task
