"""Who did what: changes to settings and accounts, logins, and decisions about tasks, as one list."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Self

from django import forms
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from tasks_app.accounts import refusals
from tasks_app.common.errors import Invalid
from tasks_app.common.text import folded
from tasks_app.models import AuditEntry, BulkRun, Decision, Task, Token, User
from tasks_app.rules.roles import AUTOMATIC, COMMAND_LINE, Actor, Role
from tasks_app.support.lookup import matching
from tasks_app.web.fields import MomentField, TextField
from tasks_app.web.guard import requires
from tasks_app.web.ui.labels import action_label

PAGE_SIZE = 50
_TASKS = "task"
_REFUSALS = ("login.failed", "login.locked_out", refusals.ACTION)
_WORDING = {
    "login.succeeded": "Logged in",
    "login.ended": "Logged out",
    "login.failed": "Login failed",
    "login.locked_out": "Locked out",
    refusals.ACTION: "Not allowed",
    "user.lockout_lifted": "Lock-out lifted",
    "provider.queue_tried": "Tried one now",
}
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_ENTRIES, _DECISIONS = 0, 1


@dataclass(frozen=True, order=True)
class Cursor:
    """A row's position in one order over both tables, so that a page can end between rows of the same instant."""

    at: datetime
    table: int
    pk: int

    def __str__(self) -> str:
        return f"{(self.at - _EPOCH) // _MICROSECOND}-{self.table}-{self.pk}"

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (match := re.fullmatch(r"([0-9]{1,17})-([01])-([0-9]{1,18})", text)):
            raise Invalid({"before": "is not a place in the audit log"})
        return cls(_EPOCH + int(match[1]) * _MICROSECOND, int(match[2]), int(match[3]))

    def older(self, table: int) -> Q:
        """Selects the rows of one table that come before this position."""
        if table != self.table:
            return Q(at__lte=self.at) if table < self.table else Q(at__lt=self.at)
        return Q(at__lte=self.at) & ~Q(at=self.at, pk__gte=self.pk)


@dataclass(frozen=True)
class Line:
    cursor: Cursor
    actor: str
    action: str
    subject: str
    detail: str
    refused: bool
    reason: str = ""
    task: Task | None = None

    @classmethod
    def of_entry(cls, entry: AuditEntry, task: Task | None) -> Self:
        action = _WORDING.get(entry.action) or re.sub(r"[._]", " ", entry.action).capitalize()
        cursor = Cursor(entry.at, _ENTRIES, entry.pk)
        return cls(cursor, entry.actor, action, entry.subject, entry.detail, entry.action in _REFUSALS, task=task)

    @classmethod
    def of_decision(cls, decision: Decision) -> Self:
        cursor, task = Cursor(decision.at, _DECISIONS, decision.pk), decision.task
        action, refused = action_label(decision.action), not decision.allowed
        return cls(cursor, decision.actor, action, task.uid, decision.explanation, refused, decision.reason, task)


class Filters(forms.Form):
    who = TextField(required=False, widget=forms.TextInput({"list": "actors", "autocomplete": "off"}))
    kind = forms.ChoiceField(required=False)
    about = TextField(required=False, widget=forms.TextInput({"placeholder": "A name, an id or a reference"}))
    since = MomentField(required=False, label="From")
    until = MomentField(required=False, label="Before")
    refused = forms.BooleanField(required=False, label="Refusals only")

    def __init__(self, data: Any) -> None:
        super().__init__(data)
        self.actions = list(AuditEntry.objects.values_list("action", flat=True).distinct())
        kinds = {_TASKS, "login", "user", "token", "provider", "profile", *map(_kind, self.actions)}
        self.fields["kind"] = forms.ChoiceField(
            required=False, choices=[("", "Everything"), *((kind, kind.capitalize()) for kind in sorted(kinds))]
        )
        self.actors = [
            *User.objects.order_by("username").values_list("username", flat=True),
            *(token.actor.name for token in Token.objects.order_by("folded_name")),
            COMMAND_LINE.name,
            AUTOMATIC.name,
        ]

    def entries(self) -> QuerySet[AuditEntry]:
        asked, entries = self.cleaned_data, AuditEntry.objects.filter(self._shared())
        if asked["kind"]:
            entries = entries.filter(action__in=[action for action in self.actions if _kind(action) == asked["kind"]])
        if asked["about"]:
            by_name = Q(subject__icontains=asked["about"]) | Q(subject__contains=folded(asked["about"]))
            by_task = Q(subject__in=matching(Task.objects.all(), asked["about"]).values("uid"))
            entries = entries.filter(by_name | by_task)
        return entries.filter(action__in=_REFUSALS) if asked["refused"] else entries

    def decisions(self) -> QuerySet[Decision]:
        asked, decisions = self.cleaned_data, Decision.objects.filter(self._shared())
        if asked["kind"] not in ("", _TASKS):
            return decisions.none()
        if asked["about"]:
            decisions = decisions.filter(task__in=matching(Task.objects.all(), asked["about"]))
        return decisions.filter(allowed=False) if asked["refused"] else decisions

    def _shared(self) -> Q:
        """The conditions that both tables have: who and when."""
        asked, who = self.cleaned_data, folded(self.cleaned_data["who"])
        conditions = Q()
        if who:
            names = [who, *(name for name in self.actors if folded(name) in (who, f"token:{who}"))]
            names += [run.signature for run in BulkRun.objects.filter(created_by__in=names)]
            conditions &= Q(actor__in=names)
        if asked["since"]:
            conditions &= Q(at__gte=asked["since"])
        if asked["until"]:
            conditions &= Q(at__lt=asked["until"])
        return conditions


def _kind(action: str) -> str:
    return action.partition(".")[0]


def _lines(filters: Filters, before: Cursor | None) -> list[Line]:
    """A page, and one line more if there is one."""
    entries, decisions = filters.entries(), filters.decisions().select_related("task__provider")
    if before:
        entries, decisions = entries.filter(before.older(_ENTRIES)), decisions.filter(before.older(_DECISIONS))
    newest = list(entries.order_by("-at", "-pk")[: PAGE_SIZE + 1])
    tasks = Task.objects.select_related("provider").in_bulk([entry.subject for entry in newest], field_name="uid")
    lines = [
        *(Line.of_entry(entry, tasks.get(entry.subject)) for entry in newest),
        *map(Line.of_decision, decisions.order_by("-at", "-pk")[: PAGE_SIZE + 1]),
    ]
    return sorted(lines, key=lambda line: line.cursor, reverse=True)[: PAGE_SIZE + 1]


@requires(Role.ADMIN)
@require_safe
def log(request: HttpRequest, actor: Actor) -> HttpResponse:
    form, before = Filters(request.GET), request.GET.get("before")
    lines = _lines(form, Cursor.parse(before) if before else None) if form.is_valid() else []
    context = {
        "form": form,
        "moments": [(form[name], form.cleaned_data.get(name)) for name in ("since", "until")],
        "lines": lines[:PAGE_SIZE],
        "older": str(lines[PAGE_SIZE - 1].cursor) if len(lines) > PAGE_SIZE else "",
    }
    return render(request, "access/audit.html", context, status=422 if form.errors else 200)
