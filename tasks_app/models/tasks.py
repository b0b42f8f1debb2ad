"""Tasks and their attempts. They change only inside a `TaskTransaction`."""

import secrets
from datetime import datetime
from typing import Any, Self

from django.db import models
from django.db.models import Q
from django.db.models.functions import Lower, Trim

from tasks_app.db.indexes import LongTextIndex
from tasks_app.models import clock
from tasks_app.models.payloads import payload_field
from tasks_app.rules.phase import Phase
from tasks_app.rules.profile import Profile
from tasks_app.rules.roles import Actor
from tasks_app.rules.statuses import (
    FAILED_READS_TO_FLAG,
    TERMINAL,
    CallKind,
    Flag,
    Status,
    bit_patterns_with,
    flag_names,
)


def new_uid() -> str:
    return f"lw_{secrets.token_hex(10)}"


class AttemptState(models.Model):
    """What is known of one attempt. The task's row has the current one, so that a read rewrites one row."""

    status = models.CharField(max_length=12, default="pending")
    raw_status = models.TextField(null=True)  # the provider's last word, verbatim
    provider_task_id = models.TextField(blank=True)

    key = models.CharField(max_length=36, blank=True)  # unique to the attempt; empty for a watched id
    retries_id = models.TextField(blank=True)  # the id to give the provider's own retry call
    sends = models.PositiveIntegerField(default=0)
    first_sent_at = models.DateTimeField(null=True)  # of the sends that were, or may have been, accepted
    sent_version = models.PositiveIntegerField(null=True)  # of the provider's definition
    account_digest = models.CharField(max_length=64, blank=True)  # `Account.digest`, when it was sent
    may_be_accepted = models.BooleanField(default=False)

    accepted_at = models.DateTimeField(null=True)  # or the start of watching
    running_at = models.DateTimeField(null=True)  # first seen running
    # The provider finished between these two: the last read that found it unfinished left, and the next returned.
    unfinished_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)
    deadline_at = models.DateTimeField(null=True)
    deadline_fired_at = models.DateTimeField(null=True)
    reads = models.PositiveIntegerField(default=0)  # on its timeline
    listings = models.PositiveIntegerField(default=0)  # times that a list has shown it, most of which leave no row

    result = payload_field()
    error = payload_field()
    error_kind = models.CharField(max_length=12, blank=True)
    error_code = models.TextField(blank=True)

    # Its cost, in the amounts of `common.money`.
    model = models.TextField(null=True)  # what it is priced by; null if it was never priced, as a watched id is not
    estimate = models.BigIntegerField(null=True)
    charged = models.BigIntegerField(null=True)
    shares_job = models.BooleanField(default=False)  # another task has the same job, and that job's cost

    class Meta:
        abstract = True

    @property
    def amount(self) -> int | None:
        """What the attempt costs if it is accepted. None is unknown."""
        known = self.estimate if self.charged is None else self.charged
        return 0 if self.shares_job and known else known

    @property
    def is_estimate(self) -> bool:
        return self.charged is None


class AttemptProgress(AttemptState):
    """All on a task's row that starts afresh with each attempt. A field of `Task` itself lasts through retries."""

    flags = models.PositiveSmallIntegerField(default=0)
    progress = models.FloatField(null=True)  # 0 to 1
    kept = models.JSONField(default=dict)

    # Its time in the queue.
    queued_at = models.DateTimeField(null=True)  # until it has been, or may have been, accepted
    prioritized_at = models.DateTimeField(null=True)  # the latest goes first, ahead of every caller's turn
    expires_at = models.DateTimeField(null=True)
    overtaken = models.SmallIntegerField(default=0)  # see `rules.admission.overtaking`
    rejected_since = models.DateTimeField(null=True)  # each send since then has got 401, 402 or 403
    place_until = models.DateTimeField(null=True)  # it counts against `max_running` until then

    # What the poller does next.
    due_at = models.DateTimeField(null=True)  # a waiting task has none, unless it must rest before its turn
    alarm_at = models.DateTimeField(null=True)  # when time alone changes the task, even if no call can be made
    lease_until = models.DateTimeField(null=True)  # a call is in flight; the exact value identifies it
    is_uploading = models.BooleanField(default=False)  # that call is an upload, which starts no job
    lease_holder = models.CharField(max_length=16, blank=True)
    waits = models.PositiveIntegerField(default=0)  # the position in the profile's schedule
    reads_left = models.PositiveIntegerField(default=0)
    close_until = models.DateTimeField(null=True)  # follow-up reads start here
    hinted = models.BooleanField(default=False)
    hints = models.PositiveIntegerField(default=0)
    unlisted_until = models.DateTimeField(null=True)  # lists have not served it, so it is read by itself
    look_at = models.DateTimeField(null=True)  # when the job of an uncertain submit is next looked for

    # What the reads so far add up to.
    last_read_at = models.DateTimeField(null=True)
    last_body = payload_field()
    read_characters = models.PositiveIntegerField(null=True)  # with the next, see `tasks.changing_replies`
    latest_bodies = models.JSONField(null=True)
    listed_as = models.TextField(null=True)  # the word that a list last had for it
    heard_at = models.DateTimeField(null=True)  # when the newest answered read left; an older one changes nothing
    judged_version = models.PositiveIntegerField(null=True)  # of the provider's definition
    failed_reads = models.PositiveIntegerField(default=0)  # in a row
    failing_since = models.DateTimeField(null=True)
    missing_since = models.DateTimeField(null=True)
    awaiting_result = models.BooleanField(default=False)
    awaiting_error = models.BooleanField(default=False)  # the job has failed, and the `failure` call is next
    retry_withheld = models.BooleanField(default=False)  # meanwhile: a person's action found that failure
    success_seen_at = models.DateTimeField(null=True)
    ending_stands_at = models.DateTimeField(null=True)  # an ending that may be stale is believed from then on
    accepted_send = models.BigIntegerField(null=True)  # the number, among the provider's sends, that got the id
    attached_at = models.DateTimeField(null=True)  # a person gave it its id
    id_reused_at = models.DateTimeField(null=True)  # the provider gave its id to another request

    retry_due = models.BooleanField(default=False)  # the attempt has failed, and the task is pending its retry
    cancel_requested_at = models.DateTimeField(null=True)

    payer = models.CharField(max_length=200, blank=True)  # the caller whose budget it counts against
    cost_day = models.PositiveIntegerField(null=True)  # see `Ledger.place`
    charged_number = models.FloatField(null=True)  # as the reply had it

    dismissed_at = models.DateTimeField(null=True)  # see `health.attention`
    thinned_at = models.DateTimeField(null=True)  # the bodies of its routine reads were dropped
    erased_at = models.DateTimeField(null=True)
    # The age of a restored backup, until a read shows that the attempt cannot have been retried since.
    unseen_since = models.DateTimeField(null=True)

    class Meta:
        abstract = True


class TaskQuerySet(models.QuerySet["Task"]):
    def visible_to(self, actor: Actor) -> Self:
        return self.filter(owner_id=actor.client_id) if actor.client_id else self

    def flagged(self, *any_of: Flag) -> Self:
        patterns = sorted({bits for flag in any_of for bits in bit_patterns_with(flag)})
        # As a subquery, or SQLite would rather go through all of a provider's tasks than the few that are flagged.
        return self.filter(pk__in=Task.objects.filter(flags__in=patterns).values("pk"))

    def holding(self, provider_id: int, provider_task_id: str) -> Self:
        """Tasks that have this id in any of their attempts."""
        attempts = Attempt.objects.filter(provider_task_id=provider_task_id)
        return self.filter(provider_id=provider_id, pk__in=attempts.values("task_id"))

    def waiting(self) -> Self:
        return self.filter(phase=Phase.WAITING)

    def unreplaced(self) -> Self:
        """Those that have not been resubmitted. The sum keeps SQLite from going by that column's index."""
        return self.alias(successor=models.F("resubmitted_as_id") + 0).filter(successor=None)

    def holding_places(self, now: datetime) -> Self:
        """Tasks that count against `max_running`."""
        return self.filter(place_until__gt=now)

    def running_jobs(self, now: datetime) -> Self:
        """Those that hold places and have an id, which leaves out submits in flight or in doubt."""
        return self.holding_places(now).exclude(provider_task_id="")

    def moved_to_front(self) -> Self:
        """Those that an operator has moved to the front of the queue, starting with the one moved last."""
        return self.filter(prioritized_at__isnull=False).order_by("-prioritized_at", "id")

    def within(self, budget_left: int | None) -> Self:
        """The tasks that what is left of a budget has room for, each by itself. With no budget, that is all."""
        return self if budget_left is None else self.filter(estimate__lte=budget_left)

    def by_priority(self, *, per_caller: bool = False) -> Self:
        """Orders them as a caller's tasks are sent: the highest priority first, and then the oldest."""
        order = ["-priority", "id"]
        return self.order_by("caller", *order) if per_caller else self.order_by(*order)

    def with_context(self) -> Self:
        """Loads with each task all that the gate and the message need, and no payloads."""
        return self.select_related("provider__state", "profile_version__profile", "resubmitted_as", "resubmitted_from")


class Task(AttemptProgress):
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
    has_input_files = models.BooleanField(default=False)
    passed_headers = models.JSONField(null=True)  # for its submit; null unless it came through the gateway
    resubmitted_as = models.OneToOneField("self", models.SET_NULL, null=True, related_name="resubmitted_from")
    # By the id that people see, so that showing a task takes no join. A resubmit keeps both.
    batch = models.ForeignKey("Batch", models.RESTRICT, null=True, to_field="uid", related_name="tasks", db_index=False)
    batch_row = models.PositiveIntegerField(null=True)  # a `BatchRow.number`

    caller = models.CharField(max_length=200, blank=True)  # whose turn it takes in the queue
    priority = models.SmallIntegerField(default=0)
    key_seed = models.UUIDField(null=True)  # see `tasks.attempt_keys`

    attempt = models.PositiveIntegerField(default=1)
    phase = models.CharField(max_length=16, default=Phase.DONE.value)  # `current_phase`, as it was last written
    changed_at = models.DateTimeField(default=clock.now)  # the status or the raw word
    quiet_until = models.DateTimeField(null=True)  # by Retry-After
    retry_until = models.DateTimeField(null=True)  # the end of the budget for automatic retries
    earlier_cost = models.BigIntegerField(null=True)  # of the attempts before this one
    earlier_cost_is_estimate = models.BooleanField(default=False)

    objects = TaskQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["provider", "phase", "due_at"], condition=Q(due_at__isnull=False), name="task_due"),
            # Without the phase in these two, SQLite would rather go through all of a provider's tasks.
            models.Index(
                fields=["provider", "phase", "caller", "-priority", "id", "workload", "queued_at", "estimate"],
                condition=Q(phase=Phase.WAITING.value),
                name="task_queue",
            ),
            models.Index(
                fields=["provider", "phase", "-prioritized_at", "id"],
                condition=Q(prioritized_at__isnull=False),
                name="task_prioritized",
            ),
            models.Index(
                fields=["provider", "place_until", "workload"],
                condition=Q(place_until__isnull=False),
                name="task_place",
            ),
            models.Index(fields=["provider", "alarm_at"], condition=Q(alarm_at__isnull=False), name="task_alarm"),
            models.Index(fields=["provider", "lease_until"], condition=Q(lease_until__isnull=False), name="task_lease"),
            models.Index(fields=["status"], name="task_status"),
            models.Index(
                fields=["batch", "status", "resubmitted_as"], condition=Q(batch__isnull=False), name="task_batch"
            ),
            models.Index(Lower(Trim("workload")), name="task_workload"),
            # Tasks in flight stay out of these two, since PostgreSQL writes to each of a row's indexes at each read.
            models.Index(Lower(Trim("raw_status")), condition=Q(ended_at__isnull=False), name="task_last_word"),
            models.Index(Lower(Trim("error_code")), condition=Q(error_code__gt=""), name="task_error_code"),
            models.Index(
                fields=["ended_at", "status", "provider"], condition=Q(ended_at__isnull=False), name="task_end"
            ),
            models.Index(fields=["dismissed_at"], condition=Q(dismissed_at__isnull=False), name="task_dismissed"),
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
        return self.lease_until is not None and not self.provider_task_id and not self.is_uploading

    @property
    def came_through_gateway(self) -> bool:
        return self.passed_headers is not None

    @property
    def caller_name(self) -> str:
        return self.caller or self.created_by

    @property
    def payer_name(self) -> str:
        return self.payer or self.caller_name

    @property
    def may_be_billed(self) -> bool:
        """Whether the current attempt was, or may have been, accepted. One that is in the queue has yet to be."""
        is_in_doubt = self.may_be_accepted and self.queued_at is None
        return self.sending or is_in_doubt or self.accepted_at is not None or self.charged is not None

    @property
    def attempt_has_ended(self) -> bool:
        """Whether the current attempt is over, even if an automatic retry keeps the task pending."""
        return self.terminal or self.retry_due

    @property
    def current_phase(self) -> Phase:
        if self.retry_due:
            return Phase.AWAITING_RETRY
        if self.sending or self.is_uploading:
            return Phase.SENDING
        if not self.provider_task_id and not self.terminal:
            return Phase.WAITING if self.queued_at else Phase.IN_DOUBT
        if self.due_at is None and self.lease_until is None:
            return Phase.DONE
        if (self.awaiting_result or self.awaiting_error) and self.failed_reads < FAILED_READS_TO_FLAG:
            return Phase.FETCHING
        return Phase.WATCHING if self.alarm_at else Phase.FOLLOWING_UP

    @property
    def current_place_until(self) -> datetime | None:
        """Until when the job counts as running at the provider. Sending sets this for a task with no id yet."""
        if self.attempt_has_ended or self.awaiting_result or self.has(Flag.NOT_FOUND):
            return None
        if not self.provider_task_id:
            return self.place_until
        is_unconfirmed = self.status == Status.PENDING  # a watched id that no read has found yet
        return None if is_unconfirmed or self.has(Flag.CLIENT_DEADLINE_EXCEEDED) else self.deadline_at

    @property
    def kind_of_send(self) -> CallKind:
        return CallKind.RETRY if self.retries_id else CallKind.SUBMIT

    @property
    def unknown_word(self) -> str | None:
        return self.raw_status if self.has(Flag.UNKNOWN_STATUS) else None

    def is_unlisted(self, now: datetime) -> bool:
        """Whether it is read by itself for now, since lists have not served it."""
        return self.unlisted_until is not None and self.unlisted_until > now

    def has(self, flag: Flag) -> bool:
        return bool(self.flags & flag.value)

    def set_flag(self, flag: Flag, raised: bool = True) -> None:
        self.flags = self.flags | flag.value if raised else self.flags & ~flag.value

    def clear_error(self) -> None:
        self.error_id, self.error_kind, self.error_code = None, "", ""

    def attempt_columns(self) -> dict[str, Any]:
        """The values that the current attempt's own row has too."""
        return {field.attname: getattr(self, field.attname) for field in AttemptState._meta.fields}


class Attempt(AttemptState):
    """One try of a task. The current attempt's row is refreshed at each transition, not at each read."""

    task = models.ForeignKey(Task, models.CASCADE, related_name="attempts", db_index=False)
    number = models.PositiveIntegerField()
    created_at = models.DateTimeField(default=clock.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["task", "number"], name="one_attempt_a_number")]
        indexes = [LongTextIndex(fields=["provider_task_id"], name="attempt_provider_id")]


class Parameters(models.Model):
    """What `rules.parameters` takes from an input. These are part of the input, so support does not see them."""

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


class IdempotencyKey(models.Model):
    """An Idempotency-Key given to us. Each caller has its own."""

    caller = models.CharField(max_length=200)
    key = models.CharField(max_length=255)
    request_digest = models.CharField(max_length=64)
    # Retention leaves the key behind with no task, so that a late repeat is not taken for a new request.
    task = models.ForeignKey(Task, models.CASCADE, null=True, related_name="+")
    batch = models.ForeignKey("Batch", models.SET_NULL, null=True, related_name="+")  # in place of a task

    class Meta:
        constraints = [models.UniqueConstraint(fields=["caller", "key"], name="one_task_an_intake_key")]
