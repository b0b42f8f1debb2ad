"""Stored tasks and calls as arrays, one place for each task, oldest first. A missing time is NaN."""

from functools import cached_property
from typing import Any

import numpy as np
from django.db.models import Count, F, Min, Q, QuerySet
from numpy.typing import NDArray

from tasks_app.db.queries import Epoch
from tasks_app.models import Attempt, Call, Decision, GatewaySubmit, ProfileVersion, clock
from tasks_app.models.tasks import TaskQuerySet
from tasks_app.review.analysis.list_calls import ListCalls
from tasks_app.rules.roles import Action
from tasks_app.rules.statuses import ANSWERS, CallKind, Cause, Flag, Outcome, Status

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

SENDS = (CallKind.SUBMIT, CallKind.RETRY)
_MOST_TIMED_READS = 100_000
_OFTEN_LISTED = 0.2  # of the times that tasks were seen


def columns(rows: QuerySet[Any], **wanted: Any) -> dict[str, tuple[Any, ...]]:
    """Selects each wanted field or expression, and returns its values under the name that it was given."""
    found = list(rows.values_list(*wanted.values()))
    if not found:
        return dict.fromkeys(wanted, ())
    return dict(zip(wanted, zip(*found, strict=True), strict=True))


class History:
    """The newest `most` of these tasks, each by its current attempt."""

    def __init__(self, tasks: TaskQuerySet, most: int) -> None:
        self.now = clock.now().timestamp()
        times = ("created_at", "accepted_at", "unfinished_at", "ended_at", "success_seen_at", "deadline_at")
        plain = ("pk", "workload", "status", "flags", "reads", "attempt", "hints", "input_size", "named_profile")
        loaded = columns(
            tasks.order_by("-pk")[:most],
            **{name: name for name in (*plain, "profile_version_id", "listings")},
            **{name: Epoch(name) for name in times},
            fired_at=Epoch("deadline_fired_at"),
            watched=Q(key=""),
            still_read=Q(due_at__isnull=False),
            cancel_asked=Q(cancel_requested_at__isnull=False),
        )

        def column(name: str, kind: type) -> NDArray[Any]:
            return np.array(loaded[name][::-1], dtype=kind)

        self.ids, self.flags, self.attempt = column("pk", int), column("flags", int), column("attempt", int)
        self.listings, self.hints = column("listings", int), column("hints", int)
        self.workload, self.status = column("workload", object), column("status", str)
        self.version_id, self.named_profile = column("profile_version_id", int), column("named_profile", bool)
        self.input_size, self.watched = column("input_size", float), column("watched", bool)
        fired_at = column("fired_at", float)
        self.fired, self.still_read = ~np.isnan(fired_at), column("still_read", bool)
        self.cancel_asked = column("cancel_asked", bool)
        self.created, self.accepted, unfinished, ended, success_seen, deadline = (column(n, float) for n in times)
        self.size = len(self.ids)
        # Bounded at both ends, so that later queries see the same tasks while new ones arrive.
        self.tasks = tasks.filter(pk__range=(self.ids[0], self.ids[-1])) if self.size else tasks.none()
        self._count_calls()
        self.reads = (column("reads", int) - self._items_stored).clip(0).astype(int)  # each a call of its own

        self.started = ~np.isnan(self.accepted)
        self.succeeded, self.failed = self.status == Status.SUCCEEDED, self.status == Status.FAILED
        self.expired_unsent = (self.status == Status.EXPIRED) & ~self.started
        # An ending of our own making says only that the work would have taken longer.
        cut_short = (self.status == Status.ABANDONED) | (self.cancel_asked & (self.status == Status.CANCELLED))
        self.open = np.isnan(ended)
        self.finished = self.started & ~self.open & ~cut_short
        # These had ended in time, under a word that was mapped only later. No deadline would have helped them.
        self.held_by_word = self.finished & (self.last_word_first_seen <= fired_at)
        self.false_timeout = self.fired & self.succeeded & ~self.held_by_word
        self._last_at = self.now if self.open.any() or not self.size else float(ended.max())
        self.age, self.deadline = self.now - self.accepted, deadline - self.accepted
        # The task took more than `low` seconds and at most `high`, which is infinite if no finish was seen.
        noticed = np.fmin(np.fmin(ended, success_seen), self.last_word_first_seen) - self.accepted
        self.high = np.where(self.finished, np.fmax(noticed, 0.001), np.inf)
        self.low = np.minimum(np.fmax(unfinished - self.accepted, 0), self.high * 0.999)

    def _count_calls(self) -> None:
        current = Q(attempt=F("task__attempt"))
        unknown = current & Q(outcome=Outcome.UNKNOWN_WORD)
        scheduled = current & Q(kind=CallKind.READ, cause__in=(Cause.SCHEDULE, Cause.FOLLOW_UP))
        own = ~Q(cause__in=(Cause.LIST, Cause.SEARCH))  # the others are counted in `lists`
        counts = {
            "calls": Count("pk", filter=own),
            "items": Count("pk", filter=current & Q(cause=Cause.LIST)),
            "all_reads": Count("pk", filter=own & Q(kind=CallKind.READ)),
            "scheduled": Count("pk", filter=scheduled & ~Q(outcome=Outcome.INTERRUPTED)),
            "timeouts": Count("pk", filter=own & Q(kind=CallKind.READ, outcome=Outcome.TIMEOUT)),
            "throttled": Count("pk", filter=own & Q(outcome=Outcome.THROTTLED)),
            "submits": Count("pk", filter=Q(kind__in=SENDS)),
            "unaccepted": Count("pk", filter=Q(kind__in=SENDS) & ~Q(outcome=Outcome.ACCEPTED)),
            "unknown": Count("pk", filter=unknown),
            "first_seen": Epoch(Min("returned_at", filter=unknown & Q(raw_status=F("task__raw_status")))),
        }
        grouped = Call.objects.filter(task__in=self.tasks).values("task_id").annotate(**counts)
        found = columns(grouped, task="task_id", **{name: name for name in counts})
        places, known = self.places(found["task"])

        def spread(name: str, missing: float = 0) -> Floats:
            values = np.full(self.size, missing, dtype=float)
            values[places] = np.array(found[name], dtype=float)[known]
            return values

        self.calls, self.all_reads, self.scheduled_reads = spread("calls"), spread("all_reads"), spread("scheduled")
        self.read_timeouts, self.throttled = spread("timeouts"), spread("throttled")
        self._items_stored = spread("items")
        self.submits, self.unaccepted_submits = spread("submits"), spread("unaccepted")
        self.met_unknown_word, self.last_word_first_seen = spread("unknown") > 0, spread("first_seen", np.nan)

    def places(self, task_ids: Any) -> tuple[Ints, Mask]:
        """The places of those ids that are in the history, and which of the ids those are."""
        ids = np.array(task_ids, dtype=int)
        known = np.isin(ids, self.ids)
        return np.searchsorted(self.ids, ids[known]), known

    def among(self, task_ids: Any) -> Mask:
        return np.isin(self.ids, np.array(list(task_ids), dtype=int))

    def flagged(self, flag: Flag) -> Mask:
        return (self.flags & flag.value) > 0

    @cached_property
    def lists(self) -> ListCalls:
        """The provider's lists while these tasks were alive."""
        return ListCalls.during(self.tasks, self.created.min(), self._last_at) if self.size else ListCalls()

    def rests_on_lists(self, chosen: Mask) -> bool:
        """Whether lists read these tasks so often that a schedule says little of their calls, or their notice."""
        listings = self.listings[chosen].sum()
        return bool(listings > _OFTEN_LISTED * (listings + self.reads[chosen].sum()))

    @property
    def throttled_calls(self) -> tuple[float, float]:
        """How many calls got 429, and how many were made, lists included."""
        return self.throttled.sum() + self.lists.throttled, self.calls.sum() + self.lists.made

    @property
    def timed_out_reads(self) -> tuple[float, float]:
        """How many reads and lists timed out, and how many were made."""
        return self.read_timeouts.sum() + self.lists.timed_out, self.all_reads.sum() + self.lists.made

    @cached_property
    def was_lost(self) -> Mask:
        """The tasks whose job was found only later, so that their reads say nothing of how long it took."""
        attached = Decision.objects.filter(task__in=self.tasks, action=Action.ATTACH, allowed=True)
        return self.among(attached.filter(attempt=F("task__attempt")).values_list("task_id", flat=True))

    @cached_property
    def taken_back(self) -> Mask:
        """The tasks that the gateway cancelled unsent, because their callers could wait no longer."""
        submits = GatewaySubmit.objects.filter(task__in=self.tasks, answer=GatewaySubmit.Answer.TAKEN_BACK)
        return self.among(submits.values_list("task_id", flat=True))

    @cached_property
    def sent(self) -> Floats:
        """When each first reached the provider, which a queue can put long after its creation."""
        retried = Attempt.objects.filter(task__in=self.tasks.filter(attempt__gt=1), number=1)
        found = columns(retried, task="task_id", accepted=Epoch("accepted_at"))
        places, known = self.places(found["task"])
        accepted = self.accepted.copy()
        accepted[places] = np.array(found["accepted"], dtype=float)[known]
        return np.where(np.isnan(accepted), self.created, accepted)  # one that never did counts from its creation

    @cached_property
    def versions(self) -> dict[int, ProfileVersion]:
        return ProfileVersion.objects.select_related("profile").in_bulk(np.unique(self.version_id).tolist())

    def setting(self, of_profile: Any) -> Floats:
        """For each task, a number from the profile that it ran under."""
        ids, inverse = np.unique(self.version_id, return_inverse=True)
        return np.array([of_profile(self.versions[each].values) for each in ids.tolist()], dtype=float)[inverse]

    @cached_property
    def timed_reads(self) -> tuple[Ints, Floats, Mask]:
        """The newest reads that were answered or timed out: the task's place, the seconds, and whether it timed out.

        A list counts once, however many of its items were stored.
        """
        reads = Call.objects.filter(task__in=self.tasks, kind=CallKind.READ, outcome__in=(*ANSWERS, Outcome.TIMEOUT))
        found = columns(
            reads.order_by("-task_id")[:_MOST_TIMED_READS],
            task="task_id",
            seconds=Epoch("returned_at") - Epoch("sent_at"),
            timed_out=Q(outcome=Outcome.TIMEOUT),
            sent=Epoch("sent_at"),
            is_item=Q(cause=Cause.LIST),
        )
        places, known = self.places(found["task"])
        seconds, sent = (np.array(found[name], dtype=float)[known] for name in ("seconds", "sent"))
        timed_out, is_item = (np.array(found[name], dtype=bool)[known] for name in ("timed_out", "is_item"))
        counted, items = ~is_item, np.flatnonzero(is_item)
        counted[items[np.unique(sent[items], return_index=True)[1]]] = True
        return places[counted], seconds[counted].clip(0), timed_out[counted]

    @cached_property
    def reply_time(self) -> float:
        """The median, which a replay adds to every wait."""
        _, seconds, timed_out = self.timed_reads
        return 0 if timed_out.all() else float(np.median(seconds[~timed_out]))
