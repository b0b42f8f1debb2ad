"""A bulk action's pages: the preview, which becomes its progress, and the list of past ones."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from typing import Any, cast

from django import forms
from django.db.models import Count, Max, Min, Q
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.template.defaultfilters import pluralize
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from tasks_app.common.errors import Invalid, NotFound, Refused
from tasks_app.models import BulkItem, BulkRun, Provider, Task, User
from tasks_app.rules.roles import Action, Actor, Role
from tasks_app.tasks import bulk, bulk_job
from tasks_app.web.fields import LengthField
from tasks_app.web.guard import requires
from tasks_app.web.problems import add_to_form
from tasks_app.web.tasklist.filters import TaskFilter
from tasks_app.web.tasklist.links import tasks_url
from tasks_app.web.tasklist.paging import page_of
from tasks_app.web.ui.labels import ACTION_ICONS, HOLD_LABELS, action_label

State = BulkItem.State


@dataclass(frozen=True)
class Offer:
    label: str
    verb: str
    icon: str
    does: str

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
}
_LABELS = {Action.EXTEND: "Extend the deadline or resume watching"}
OFFERS: dict[str, Offer] = {
    action: Offer(_LABELS.get(action, action_label(action)), action_label(action), ACTION_ICONS[action], _DOES[action])
    for action in bulk.ACTIONS
}


class StartForm(forms.Form):
    seconds = LengthField(
        label="Extend by", required=False, help_text="Such as 30m or 2h. Left empty, each gets its profile's deadline."
    )
    doubtful = forms.BooleanField(required=False)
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
        tasks, description = chosen.tasks(), " · ".join(parts) or "All tasks"  # type: ignore[assignment]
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
    if form.is_valid():
        reason, length, doubtful = (form.cleaned_data[name] for name in ("reason", "seconds", "doubtful"))
        try:
            seconds = None if length is None else length.total_seconds()
            bulk.start(cast(User, request.user), run, reason, seconds, doubtful=doubtful)
            return redirect("bulk_run", run.pk)
        except (Invalid, Refused) as problem:
            add_to_form(form, problem)
    if form.errors:
        status = Invalid.http_status
    context = {"run": run, "offer": OFFERS[run.action], "form": form, "own": run.user_id == request.user.pk}
    template = "bulk/progress.html" if run.started_at else "bulk/preview.html"
    return render(request, template, context | _tally(run), status=status)


def _tally(run: BulkRun) -> dict[str, Any]:
    def url(part: str) -> str:
        return tasks_url(only=f"bulk:{run.pk}{part}")

    cells = run.items.values("state", "code").annotate(
        count=Count("*"), bills=Count("pk", filter=Q(billed=True)), why=Min("message"), last_why=Max("message")
    )
    groups: dict[str, list[dict[str, Any]]] = {state: [] for state in State.values}
    count, billed = Counter[str](), Counter[str]()
    for group in cells.order_by("-count"):
        state = group["state"]
        groups[state].append({**group, "url": url(f":{state}:{group['code']}")})
        count[state] += group["count"]
        billed[state] += group["bills"]
    waiting = run.items.filter(state=State.WAITING).values("provider_id")
    providers = Provider.objects.filter(pk__in=waiting).select_related("state").order_by("name")
    left, taken = count[State.WAITING] + count[State.ACTING], count[State.DONE] + count[State.REFUSED]
    return {
        "groups": groups,
        "count": count,
        "billed": billed,
        "left": left,
        "taken": taken,
        "eligible": left + taken,
        "summary": OFFERS[run.action].applied_to(left + taken),
        "matched": count.total(),
        "skipped": count[State.SKIPPED] + count[State.DOUBTFUL],
        "holds": [(it.name, HOLD_LABELS[hold]) for it in providers if (hold := bulk_job.hold_on(run, it))],
        "urls": {
            "matched": url(""),
            "left": url(":waiting,acting"),
            "skipped": url(":skipped,doubtful"),
            "done": url(":done"),
            "refused": url(":refused"),
        },
    }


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
    runs = [(run, OFFERS[run.action], counts[run.pk]) for run in page.rows]
    return render(request, "bulk/list.html", {"page": page, "runs": runs, "query": QueryDict()})
