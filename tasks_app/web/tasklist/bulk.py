"""A bulk action's pages: the preview, which becomes its progress, and the list of past ones."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from typing import cast

from django import forms
from django.contrib import messages
from django.db.models import Count
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.template.defaultfilters import pluralize
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from tasks_app.common.errors import Invalid, NotFound, Refused
from tasks_app.common.long_ids import with_ids_shortened
from tasks_app.models import BulkItem, BulkRun, Task, User
from tasks_app.rules.roles import Action, Actor, Role
from tasks_app.tasks import bulk, bulk_sends
from tasks_app.web.fields import LengthField
from tasks_app.web.guard import requires
from tasks_app.web.problems import add_to_form
from tasks_app.web.tasklist import bulk_figures
from tasks_app.web.tasklist.filters import TaskFilter
from tasks_app.web.tasklist.paging import page_of
from tasks_app.web.ui.labels import ACTION_ICONS, action_label


@dataclass(frozen=True)
class Offer:
    label: str
    verb: str
    icon: str
    does: str
    done: str

    def applied_to(self, count: int) -> str:
        """Such as "Retry 3 tasks" or "Move 3 tasks to front"."""
        verb, _, rest = self.verb.partition(" ")
        return f"{verb} {count:,} task{pluralize(count)} {rest}".strip()


_DOES = {
    Action.RECHECK: "Reads each task's status once, now.",
    Action.RETRY: "Reads each task afresh, and puts it in the queue again if it has failed.",
    Action.RESUBMIT: "Reads each task afresh, and puts a new task with the same input in the queue.",
    Action.CANCEL: "Reads each task afresh, and asks the provider to cancel it. One not yet sent ends at once.",
    Action.EXTEND: "Watches each task closely for longer.",
    Action.ABANDON: "Ends each task on your word. The provider may still finish and bill it.",
    Action.PRIORITIZE: "Moves each waiting task to the front of its queue, ahead of every caller's turn.",
    Action.SAVE_FILES: "Asks again for each file that could not be kept. It costs nothing.",
}
_DONE = {
    Action.RECHECK: "Read",
    Action.RETRY: "Retried",
    Action.RESUBMIT: "Resubmitted",
    Action.CANCEL: "Told to cancel",
    Action.EXTEND: "Extended",
    Action.ABANDON: "Abandoned",
    Action.PRIORITIZE: "Moved to front",
    Action.SAVE_FILES: "Tried again",
}
_LABELS = {Action.EXTEND: "Extend the deadline or resume watching"}
OFFERS: dict[str, Offer] = {
    action: Offer(
        _LABELS.get(action, action_label(action)),
        action_label(action),
        ACTION_ICONS[action],
        _DOES[action],
        _DONE[action],
    )
    for action in bulk.ACTIONS
}


class StartForm(forms.Form):
    seconds = LengthField(
        label="Extend by", required=False, help_text="Such as 30m or 2h. Left empty, each gets its profile's deadline."
    )
    reason = forms.CharField(required=False, help_text="Kept with this bulk action, and in the audit log.")


@requires(Role.OPERATOR)
@require_POST
def preview(request: HttpRequest, actor: Actor) -> HttpResponse:
    action, scope = request.POST.get("action"), request.POST.get("scope")
    if action not in bulk.ACTIONS or scope not in ("selected", "matching"):
        raise Invalid({"action": "choose an action from the list of tasks"})
    # Ticks win whatever the scope says, so that a selection can never widen into everything.
    if (uids := request.POST.getlist("task")) or scope == "selected":
        tasks, description = Task.objects.filter(uid__in=[uid for uid in uids if uid.isprintable()]), "A selection"
    else:
        chosen = TaskFilter(QueryDict(request.POST.get("filters", "")))
        parts = (f"{label}: {_plain(value)}" for label, value in chosen.described().values())
        tasks, description = chosen.tasks(), with_ids_shortened(" · ".join(parts)) or "All tasks"  # type: ignore[assignment]
    return redirect("bulk_run", bulk.preview(cast(User, request.user), Action(action), tasks, description).pk)


def _plain(value: object) -> object:
    return f"{value:%Y-%m-%d %H:%M:%S%z}" if isinstance(value, datetime) else value


def _find(number: int) -> BulkRun:
    if run := BulkRun.objects.filter(pk=number).first():
        return run
    raise NotFound("There is no such bulk action. A preview that is not started is dropped after an hour.")


@requires(Role.OPERATOR)
@require_http_methods(["GET", "HEAD", "POST"])
def run_page(request: HttpRequest, actor: Actor, number: int) -> HttpResponse:
    run, form, status = _find(number), StartForm(request.POST if request.method == "POST" else None), 200
    doubts = request.POST.getlist("doubt")
    if form.is_valid():
        reason, length = form.cleaned_data["reason"], form.cleaned_data["seconds"]
        try:
            seconds = None if length is None else length.total_seconds()
            if not bulk.start(cast(User, request.user), run, reason, seconds, doubts=doubts):
                messages.info(request, "This bulk action had already been started, as it is shown here.")
            return redirect("bulk_run", run.pk)
        except (Invalid, Refused) as problem:
            add_to_form(form, problem)
    if form.errors:
        status = Invalid.http_status
    context = {"run": run, "offer": OFFERS[run.action], "form": form, "own": run.user_id == request.user.pk}
    context |= (tally := bulk_figures.tally(run)) | {"summary": OFFERS[run.action].applied_to(tally["eligible"])}
    if run.started_at:
        sends = bulk_figures.of_sends(run)
        context |= sends | {"settled": max(tally["taken"] - sends["unanswered"], 0)}
        return render(request, "bulk/progress.html", context, status=status)
    context |= bulk_figures.of_preview(run, request.GET.get("page")) | {"doubts": doubts}
    return render(request, "bulk/preview.html", context, status=status)


@requires(Role.OPERATOR)
@require_POST
def stop(request: HttpRequest, actor: Actor, number: int) -> HttpResponse:
    bulk.stop(actor, _find(number))
    return redirect("bulk_run", number)


@requires(Role.OPERATOR)
@require_safe
def run_list(request: HttpRequest, actor: Actor) -> HttpResponse:
    page = page_of(BulkRun.objects.exclude(started_at=None), request.GET)
    counts: dict[int, Counter[str]] = {run.pk: Counter() for run in page.rows}
    cells = BulkItem.objects.filter(run__in=list(counts)).values_list("run_id", "state").annotate(n=Count("*"))
    for run_id, state, count in cells:
        counts[run_id][state] = count
    queued = bulk_sends.count_queued(list(counts))
    runs = [(run, OFFERS[run.action], counts[run.pk], queued[run.pk]) for run in page.rows]
    return render(request, "bulk/list.html", {"page": page, "runs": runs, "query": QueryDict()})
