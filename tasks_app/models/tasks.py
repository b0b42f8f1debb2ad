"""Tasks. They change only inside a `TaskTransaction`."""

import secrets
from datetime import datetime
from typing import Any, Self

from django.db import models
from django.db.models import Q
from django.db.models.functions import Lower, Trim

from tasks_app.models import clock
from tasks_app.models.attempts import Attempt, AttemptProgress, AttemptState
from tasks_app.models.payloads import payload_field
from tasks_app.rules.admission import Admission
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

    def within_budgets(self, admission: Admission) -> Self:
        """The tasks that their provider's and their payer's budget had room for at the last pick, each by itself."""
        tasks = self if admission.budget_left is None else self.filter(estimate__lte=admission.budget_left)
        for payer, left in admission.payers_left.items():
            tasks = tasks.filter(~Q(payer=payer) | Q(estimate__lte=left))
        return tasks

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
