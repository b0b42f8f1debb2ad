"""Tasks and their attempts. Only `engine.lifecycle` changes these rows."""

import secrets
from typing import Self

from django.db import models
from django.db.models import Q
from django.db.models.functions import Lower, Trim

from tasks_app.models import clock
from tasks_app.models.payloads import payload_field
from tasks_app.rules.profile import Profile
from tasks_app.rules.roles import Actor
from tasks_app.rules.statuses import TERMINAL, Flag, bit_patterns_with, flag_names


def new_uid() -> str:
    return f"lw_{secrets.token_hex(10)}"


class Lane(models.TextChoices):
    """The kind of call that is due next. The two are paused and queued separately."""

    SEND = "send"
    READ = "read"


class AttemptState(models.Model):
    """What is known of one attempt. The task's row has the current one, so that a read rewrites one row."""

    status = models.CharField(max_length=12, default="pending")
    raw_status = models.TextField(null=True)  # the provider's last word, verbatim
    provider_task_id = models.TextField(blank=True)

    key = models.CharField(max_length=36, blank=True)  # unique to the attempt; empty for a watched id
    retries_id = models.TextField(blank=True)  # the id to give the provider's own retry call
    sends = models.PositiveIntegerField(default=0)
    first_sent_at = models.DateTimeField(null=True)
    sent_version = models.PositiveIntegerField(null=True)  # of the provider's definition
    request_digest = models.CharField(max_length=64, blank=True)  # covers the address, the secret and the bytes
    may_be_accepted = models.BooleanField(default=False)

    accepted_at = models.DateTimeField(null=True)  # or the start of watching
    running_at = models.DateTimeField(null=True)  # first seen running
    # The provider finished between these two: the last read that found it unfinished left, and the next returned.
    unfinished_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)
    deadline_at = models.DateTimeField(null=True)
    deadline_fired_at = models.DateTimeField(null=True)
    reads = models.PositiveIntegerField(default=0)

    result = payload_field()
    error = payload_field()
    error_kind = models.CharField(max_length=12, blank=True)
    error_code = models.TextField(blank=True)

    class Meta:
        abstract = True


class TaskQuerySet(models.QuerySet["Task"]):
    def visible_to(self, actor: Actor) -> Self:
        return self.filter(owner_id=actor.client_id) if actor.client_id else self

    def flagged(self, flag: Flag) -> Self:
        # As a subquery, or SQLite would rather go through all of a provider's tasks than the few that are flagged.
        return self.filter(pk__in=Task.objects.filter(flags__in=bit_patterns_with(flag)).values("pk"))

    def holding(self, provider_id: int, provider_task_id: str) -> Self:
        """Tasks that have this id in any of their attempts."""
        attempts = Attempt.objects.filter(provider_task_id=provider_task_id)
        return self.filter(provider_id=provider_id, pk__in=attempts.values("task_id"))

    def with_context(self) -> Self:
        """With all that the gate and the message need, and no payloads."""
        return self.select_related(
            "provider__traffic", "profile_version__profile", "resubmitted_as", "resubmitted_from"
        )


class Task(AttemptState):
    uid = models.CharField(max_length=32, unique=True, default=new_uid)  # the id that people see
    provider = models.ForeignKey("Provider", models.PROTECT, related_name="tasks")
    profile_version = models.ForeignKey("ProfileVersion", models.PROTECT, related_name="tasks", db_index=False)
    named_profile = models.BooleanField(default=False)  # chosen by the caller, so a resubmit keeps it
    workload = models.CharField(max_length=255, blank=True)
    reference = models.CharField(max_length=255, blank=True)
    owner = models.ForeignKey("Token", models.PROTECT, null=True, related_name="tasks")  # a client's token
    created_by = models.CharField(max_length=200)
    created_at = models.DateTimeField(default=clock.now, db_index=True)
    input = payload_field()
    input_size = models.PositiveIntegerField(null=True)  # bytes
    resubmitted_as = models.OneToOneField("self", models.SET_NULL, null=True, related_name="resubmitted_from")

    attempt = models.PositiveIntegerField(default=1)
    flags = models.PositiveSmallIntegerField(default=0)
    progress = models.FloatField(null=True)  # 0 to 1
    kept = models.JSONField(default=dict)
    changed_at = models.DateTimeField(default=clock.now)  # the status or the raw word

    revision = models.PositiveBigIntegerField(default=0)  # one more at each write, which spares the poller a load

    # What the poller does next.
    lane = models.CharField(max_length=4, choices=Lane, default=Lane.SEND)
    due_at = models.DateTimeField(null=True)
    alarm_at = models.DateTimeField(null=True)  # when time alone changes the task, even if no call can be made
    lease_until = models.DateTimeField(null=True)  # a call is in flight; the exact value identifies it
    lease_holder = models.CharField(max_length=16, blank=True)
    waits = models.PositiveIntegerField(default=0)  # the position in the profile's schedule
    reads_left = models.PositiveIntegerField(default=0)
    close_until = models.DateTimeField(null=True)  # follow-up reads start here
    quiet_until = models.DateTimeField(null=True)  # by Retry-After
    hinted = models.BooleanField(default=False)
    hints = models.PositiveIntegerField(default=0)

    # What the reads so far add up to.
    last_read_at = models.DateTimeField(null=True)
    last_body = payload_field()
    heard_at = models.DateTimeField(null=True)  # when the newest answered read left; an older one changes nothing
    judged_version = models.PositiveIntegerField(null=True)  # of the provider's definition
    failed_reads = models.PositiveIntegerField(default=0)  # in a row
    failing_since = models.DateTimeField(null=True)
    missing_since = models.DateTimeField(null=True)
    awaiting_result = models.BooleanField(default=False)
    success_seen_at = models.DateTimeField(null=True)

    retry_due = models.BooleanField(default=False)  # the attempt has failed, and the task is pending its retry
    retry_until = models.DateTimeField(null=True)  # the end of the budget for automatic retries
    cancel_requested_at = models.DateTimeField(null=True)

    thinned_at = models.DateTimeField(null=True)  # the bodies of its routine reads were dropped
    erased_at = models.DateTimeField(null=True)
    # The age of a restored backup, until a read shows that the attempt cannot have been retried since.
    unseen_since = models.DateTimeField(null=True)

    objects = TaskQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["provider", "lane", "due_at"], condition=Q(due_at__isnull=False), name="task_due"),
            models.Index(fields=["provider", "alarm_at"], condition=Q(alarm_at__isnull=False), name="task_alarm"),
            models.Index(fields=["provider", "lease_until"], condition=Q(lease_until__isnull=False), name="task_lease"),
            models.Index(fields=["status"], name="task_status"),
            models.Index(Lower(Trim("workload")), name="task_workload"),
            # Tasks in flight stay out of these two, since PostgreSQL writes to each of a row's indexes at each read.
            models.Index(Lower(Trim("raw_status")), condition=Q(ended_at__isnull=False), name="task_last_word"),
            models.Index(Lower(Trim("error_code")), condition=Q(error_code__gt=""), name="task_error_code"),
            models.Index(
                fields=["ended_at", "status", "provider"], condition=Q(ended_at__isnull=False), name="task_end"
            ),
            models.Index(fields=["flags", "status", "provider"], name="task_flags"),
            models.Index(
                fields=["ended_at"], condition=Q(ended_at__isnull=False, thinned_at__isnull=True), name="task_to_thin"
            ),
        ]

    def __str__(self) -> str:
        return self.uid

    @property
    def profile(self) -> Profile:
        return self.profile_version.values

    @property
    def terminal(self) -> bool:
        return self.status in TERMINAL

    @property
    def flag_names(self) -> list[str]:
        return flag_names(self.flags)

    @property
    def sending(self) -> bool:
        """A submit has left, and what came of it is not yet recorded."""
        return self.lane == Lane.SEND and self.lease_until is not None

    def has(self, flag: Flag) -> bool:
        return bool(self.flags & flag.value)


class Attempt(AttemptState):
    """One try of a task. The current attempt's row is refreshed at each transition, not at each read."""

    task = models.ForeignKey(Task, models.CASCADE, related_name="attempts", db_index=False)
    number = models.PositiveIntegerField()
    created_at = models.DateTimeField(default=clock.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["task", "number"], name="one_attempt_a_number")]
        indexes = [models.Index(fields=["provider_task_id"], name="attempt_provider_id")]


class Parameters(models.Model):
    """See `rules.parameters`. These are part of the input, so support does not see them."""

    task = models.OneToOneField(Task, models.CASCADE, primary_key=True, related_name="parameters")
    values = models.JSONField()


class Tag(models.Model):
    task = models.ForeignKey(Task, models.CASCADE, related_name="tags", db_index=False)
    name = models.CharField(max_length=100, db_index=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["task", "name"], name="one_tag_a_name")]
        indexes = [models.Index(Lower(Trim("name")), "task", name="tag_any_case")]


class SearchKey(models.Model):
    """Our id, an attempt's provider id or the reference, folded."""

    task = models.ForeignKey(Task, models.CASCADE, related_name="search_keys")
    text = models.TextField()


class IntakeKey(models.Model):
    """An Idempotency-Key given to us. Each caller has its own."""

    caller = models.CharField(max_length=200)
    key = models.CharField(max_length=255)
    request_digest = models.CharField(max_length=64)
    # Retention leaves the key behind with no task, so that a late repeat is not taken for a new request.
    task = models.ForeignKey(Task, models.CASCADE, null=True, related_name="+")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["caller", "key"], name="one_task_an_intake_key")]
