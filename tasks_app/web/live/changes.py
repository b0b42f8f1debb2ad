"""What has changed in the database, read once a tick for all browsers."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple, Self

from django.contrib.sessions.models import Session
from django.db.models import Count, Model, OuterRef, Subquery
from django.template.loader import render_to_string

from tasks_app.db.queries import compiled
from tasks_app.models import Call, Decision, Event, Note, Task, User, Worker, clock

# A new row in any of these refreshes the page of the task that it belongs to.
EVIDENCE: list[type[Model]] = [Event, Call, Decision, Note]


class Login(NamedTuple):
    """What must stay true for a socket to stay open. Channels itself checks the session only as the socket opens."""

    session_key: str
    user_id: int
    role: str
    password: str

    @classmethod
    def of(cls, session_key: str, user: User) -> Self:
        return cls(session_key, user.pk, user.role, user.password)


@dataclass(frozen=True)
class Changes:
    cursor: int  # the newest event
    marks: dict[str, object] = field(default_factory=dict)  # by open task: differs whenever its page would
    rows: dict[str, str] = field(default_factory=dict)  # by listed task that has changed: its cells


def changes_since(cursor: int | None, open_tasks: Collection[str], listed: Collection[str]) -> Changes:
    newest = Event.objects.order_by("-id").values_list("id", flat=True).first() or 0
    rows: dict[str, str] = {}
    if listed and cursor is not None and newest > cursor:
        moved = Event.objects.filter(id__gt=cursor, id__lte=newest).values("task_id")
        for task in Task.objects.filter(pk__in=moved, uid__in=listed).select_related("provider__state"):
            rows[task.uid] = render_to_string("tasks/row_update.html", {"task": task})
    return Changes(newest, _marks(open_tasks) if open_tasks else {}, rows)


def _marks(uids: Collection[str]) -> dict[str, object]:
    run_query = _marks_query(frozenset(uids))
    return {uid: mark for uid, *mark in run_query()}


@lru_cache(1)
def _marks_query(uids: frozenset[str]) -> Callable[[], list[Any]]:
    """Returns the query for each task's next due time and its counts of evidence. It is kept from tick to tick."""
    # Counts, not the newest ids: on PostgreSQL, rows other than events can commit out of order.
    counts = [
        Subquery(model._default_manager.filter(task=OuterRef("pk")).values("task").annotate(n=Count("*")).values("n"))
        for model in EVIDENCE
    ]
    return compiled(Task.objects.filter(uid__in=uids).values_list("uid", "due_at", *counts))


def poller_is_alive() -> bool:
    return Worker.objects.alive().exists()


def ended_logins(logins: Collection[Login]) -> set[Login]:
    """Returns those whose session has ended, or whose user has been deactivated or changed."""
    sessions = Session.objects.filter(pk__in={login.session_key for login in logins}, expire_date__gt=clock.now())
    keys = set(sessions.values_list("pk", flat=True))
    users = User.objects.filter(is_active=True).in_bulk({login.user_id for login in logins})
    return {
        login
        for login in logins
        if login.session_key not in keys
        or login.user_id not in users
        or not users[login.user_id].is_vouched_for
        or login != Login.of(login.session_key, users[login.user_id])
    }
