"""All that happened to a task, in order, with runs of identical calls folded into one entry."""

from collections import deque
from dataclasses import dataclass
from datetime import datetime
from operator import attrgetter
from typing import NamedTuple, Self

from tasks_app.models import Call, Decision, Event, Task
from tasks_app.rules.statuses import CALL_FAILURES, TERMINAL, CallKind, Cause, Outcome, flag_names

_CALLS = {
    CallKind.UPLOAD: ("Upload", "uploads"),
    CallKind.SUBMIT: ("Submit", "submits"),
    CallKind.RETRY: ("Retry call", "retry calls"),
    CallKind.READ: ("Read", "reads"),
    CallKind.FETCH: ("Fetch", "fetches"),
    CallKind.FAILURE: ("Call for the error", "calls for the error"),
    CallKind.CANCEL: ("Cancel call", "cancel calls"),
}
_CAUSES = {
    Cause.FOLLOW_UP: "following up",
    Cause.HINT: "on the provider's callback",
    Cause.OUTAGE_CHECK: "as an outage check",
    Cause.RECHECK: "for a recheck",
    Cause.GATE: "for an action",
    Cause.LOOK: "of an id to attach",
    Cause.LIST: "from a list",
    Cause.SEARCH: "looking for the lost submit",
    Cause.NEW_LINK: "for a new link",
    Cause.AUTO_RETRY: "before an automatic retry",
}
_TONES = {
    Outcome.RUNNING: "info",
    Outcome.SUCCEEDED: "good",
    Outcome.FAILED: "bad",
    **dict.fromkeys(CALL_FAILURES, "warn"),
    **dict.fromkeys((Outcome.EXPIRED, Outcome.NEEDS_INPUT, Outcome.NOT_FOUND, Outcome.UNKNOWN_WORD), "warn"),
}


class Likeness(NamedTuple):
    """What calls must share to be folded into one run. Bodies are left out: many carry a clock or a percentage."""

    attempt: int
    kind: str
    cause: str
    http_status: int | None
    outcome: str
    raw_status: str | None
    error: str

    @property
    def tone(self) -> str:
        return _TONES.get(Outcome(self.outcome), "neutral")


@dataclass
class Run:
    """Consecutive calls that are alike, shown as one entry."""

    template = "task/entries/run.html"

    like: Likeness
    first_id: int
    last_id: int
    times: list[datetime]  # when each returned
    newest: Call | None = None  # loaded only for the entries on the page

    @property
    def at(self) -> datetime:
        return self.times[-1]

    @property
    def title(self) -> str:
        one, many = _CALLS[CallKind(self.like.kind)]
        return f"{len(self.times):,} {many}" if len(self.times) > 1 else one

    @property
    def cause(self) -> str:
        return _CAUSES.get(Cause(self.like.cause), "")

    @property
    def outcome(self) -> str:
        return self.like.outcome.replace("_", " ").capitalize()

    @property
    def span(self) -> float:
        return (self.times[-1] - self.times[0]).total_seconds()

    @property
    def spacing(self) -> float:
        return self.span / max(len(self.times) - 1, 1)


@dataclass(frozen=True)
class Decided:
    """An action that the gate allowed or refused."""

    template = "task/entries/decision.html"

    at: datetime
    decision: Decision


@dataclass(frozen=True)
class Milestone:
    """The task's creation, an ending, or a change of its flags."""

    template = "task/entries/milestone.html"

    at: datetime
    created: bool = False
    ending: str = ""
    raised: tuple[str, ...] = ()
    cleared: tuple[str, ...] = ()


Entry = Run | Decided | Milestone


@dataclass(frozen=True)
class History:
    events: list[Event]
    entries: list[Entry]  # oldest first

    @classmethod
    def of(cls, task: Task) -> Self:
        events = list(task.events.order_by("id"))
        decided = (Decided(decision.at, decision) for decision in task.decisions.order_by("id"))
        others: list[Decided | Milestone] = [*decided, *_milestones(events)]
        return cls(events, _merge_with_calls(task, sorted(others, key=attrgetter("at"))))

    @property
    def runs(self) -> list[Run]:
        return [entry for entry in self.entries if isinstance(entry, Run)]

    def items_of(self, attempt: int) -> list[datetime]:
        """When lists gave the items that were stored, which are those with a new word."""
        runs = [run for run in self.runs if run.like.attempt == attempt and run.like.cause == Cause.LIST]
        return [at for run in runs for at in run.times]

    def own_reads(self, task: Task) -> int:
        """How many of the current attempt's reads were calls of their own."""
        since = task.attached_at or task.created_at  # a detached job's are no longer counted
        return max(task.reads - sum(at >= since for at in self.items_of(task.attempt)), 0)

    def last_error(self, attempt: int) -> str:
        """Why the newest of an attempt's own calls failed. The read that tries out an id for Attach is not one."""
        own = [
            run.like
            for run in self.runs
            if run.like.attempt == attempt and run.like.cause not in (Cause.GATE, Cause.LOOK)
        ]
        # With an id, a failed send has been settled. Without one, any reads were of a job that has been detached.
        has_id = bool(self.events and self.events[-1].provider_task_id)
        own = [like for like in own if (like.kind in (CallKind.UPLOAD, CallKind.SUBMIT, CallKind.RETRY)) != has_id]
        return own[-1].error if own else ""


def with_newest_calls(entries: list[Entry]) -> list[Entry]:
    """Loads the newest call of each run among these entries."""
    runs = [entry for entry in entries if isinstance(entry, Run)]
    calls = Call.objects.in_bulk([run.last_id for run in runs])
    for run in runs:
        run.newest = calls.get(run.last_id)
    return entries


def _milestones(events: list[Event]) -> list[Milestone]:
    """The transitions that the calls beside them do not already tell."""
    found, status, flags = [], "", 0
    for event in events:
        ending = event.status if event.status in TERMINAL and event.status != status else ""
        raised = flag_names(event.flags & ~flags)
        cleared = [] if ending else flag_names(flags & ~event.flags)
        created = event.type == "task.created"
        if created or ending or raised or cleared:
            found.append(Milestone(event.at, created, ending, tuple(raised), tuple(cleared)))
        status, flags = event.status, event.flags
    return found


def _merge_with_calls(task: Task, others: list[Decided | Milestone]) -> list[Entry]:
    """Folds the task's calls into runs, and puts the other entries among them in order of time.

    It is one pass over plain tuples, since a task can have tens of thousands of reads.
    """
    entries: list[Entry] = []
    upcoming = deque(others)
    if upcoming and isinstance(upcoming[0], Milestone) and upcoming[0].created:
        entries.append(upcoming.popleft())
    run = None
    for row in task.calls.order_by("id").values_list("id", "returned_at", *Likeness._fields).iterator():
        number, at, like = row[0], row[1], row[2:]
        while upcoming and upcoming[0].at < at:
            entries.append(upcoming.popleft())
            run = None
        if run and run.like == like:
            run.last_id = number
            run.times.append(at)
        else:
            run = Run(Likeness(*like), first_id=number, last_id=number, times=[at])
            entries.append(run)
    return [*entries, *upcoming]
