"""The page itself, and the dialogs that open over it."""

import contextlib
from datetime import datetime
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe
from django_htmx.http import trigger_client_event
from django_htmx.middleware import HtmxDetails

from tasks_app.common.errors import NotFound
from tasks_app.common.numbers import whole_number
from tasks_app.common.text import folded, storable
from tasks_app.health.backlog import Spot, spots_of
from tasks_app.models import HandOver, Parameters, Task, clock
from tasks_app.providers.account import definition_of
from tasks_app.rules.roles import Actor, Role
from tasks_app.rules.statuses import Cause
from tasks_app.support import replies
from tasks_app.tasks import describe
from tasks_app.tasks.orders import Order, order_of
from tasks_app.web.guard import requires
from tasks_app.web.taskpage import axis, files, usual
from tasks_app.web.taskpage.advice.choosing import advise
from tasks_app.web.taskpage.controls import controls, listed
from tasks_app.web.taskpage.forms import NoteForm
from tasks_app.web.taskpage.history import History, with_newest_calls
from tasks_app.web.taskpage.payloads import for_showing
from tasks_app.web.ui.labels import HOLD_LABELS

ENTRIES_A_PAGE = 40


def find(uid: str) -> Task:
    with contextlib.suppress(Task.DoesNotExist):
        return Task.objects.with_context().get(uid=storable(folded(uid)))
    raise NotFound("There is no task with this id. It may have been deleted; Lookup finds a task by part of an id.")


def number_in(request: HttpRequest, name: str) -> int | None:
    return whole_number(request.GET.get(name, ""))


@requires(Role.SUPPORT)
@require_safe
def task_page(request: HttpRequest, actor: Actor, uid: str) -> HttpResponse:
    return render(request, "task/page.html", _context(request, actor, find(uid)))


def over_page(
    request: HttpRequest, actor: Actor, task: Task, template: str, context: dict[str, Any], status: int = 200
) -> HttpResponse:
    """Renders a dialog: alone for htmx, and over the whole page when its address is opened."""
    if HtmxDetails(request):
        return render(request, template, {"task": task, "actor": actor} | context, status=status)
    whole = _context(request, actor, task) | context | {"dialog_template": template}
    return render(request, "task/page.html", whole, status=status)


def back_to_page(request: HttpRequest, task: Task, template: str = "task/acted.html") -> HttpResponse:
    """After a change: shows the flashed messages, and brings the page up to date."""
    if not HtmxDetails(request):
        return redirect("task", task.uid)
    response = render(request, template, {"task": task, "note_form": NoteForm()})
    return trigger_client_event(response, "task:acted", {"target": "body"})


def _context(request: HttpRequest, actor: Actor, task: Task) -> dict[str, Any]:
    now, history, order = clock.now(), History.of(task), order_of(task)
    spots = spots_of(order.chain.tasks, now)
    advice = advise(task, history.last_error(task.attempt), spots.get(task.pk))
    buttons = controls(task, actor)
    hold = describe.hold_of(task)
    payloads = for_showing(task, actor, [task.input_id, task.result_id, task.error_id])
    end = min(number_in(request, "before") or len(history.entries), len(history.entries))
    start = max(end - ENTRIES_A_PAGE, 0)
    return {
        "task": task,
        "actor": actor,
        "is_operator": actor.at_least(Role.OPERATOR),
        "definition": definition_of(task.provider),
        "now": now,
        "hold": HOLD_LABELS[hold] if hold else "",
        "advice": advice,
        "next_control": advice.action and buttons[advice.action],
        "controls": listed(task, buttons),
        "spot": spots.get(task.pk),
        "blocked": describe.blocked(task),
        "at_rest": all(it.terminal for it in order.tasks),
        "waited": usual.waited(task, now),
        "usual": usual.compare(task, now),
        "order": order,
        "chain": order.chain,
        "axis": axis.draw(task, history, order.chain.tries_of(task), now),
        "entries": with_newest_calls(history.entries[start:end])[::-1],
        "older": start,
        "newer": len(history.entries) - end,
        "calls": sum(len(run.times) for run in history.runs if run.like.cause != Cause.LIST),
        "listings": sum(one.state.listings for one in order.chain.tries_of(task)),
        "own_reads": history.own_reads(task),
        "input": payloads.get(task.input_id),
        "result": payloads.get(task.result_id),
        "error": payloads.get(task.error_id),
        "files": files.result_files(task, actor, number_in(request, "files")),
        "input_files": files.input_files(task, actor),
        "parameters": Parameters.objects.filter(task=task).first() if actor.sees_bodies else None,
        "tags": task.tags.order_by("name"),
        "notes": task.notes.order_by("id"),
        "note_form": NoteForm(),
    } | _for_the_customer(task, order, spots, now)


def _for_the_customer(task: Task, order: Order, spots: dict[int, Spot], now: datetime) -> dict[str, Any]:
    waiting = HandOver.objects.select_related("note", "task").in_bulk([it.pk for it in order.tasks])
    again = replies.order_again(order, handed_over=bool(waiting))
    return {
        "hand_over": waiting.get(task.pk),
        "other_hand_overs": [it for pk, it in waiting.items() if pk != task.pk],
        "message": replies.summary(task, order),
        "subject": order.chain.deciding_task,
        "again": again,
        "replies": replies.replies(task, order, again, spots, now),
    }
