"""Writing a note, handing a task to the operators, and marking it as handled."""

from collections.abc import Callable
from functools import partial

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render
from django.views.decorators.http import require_POST

from tasks_app.common.errors import Invalid, Refused
from tasks_app.models import Task
from tasks_app.rules.roles import Actor, Role
from tasks_app.support import notes
from tasks_app.web.guard import requires
from tasks_app.web.problems import add_to_form
from tasks_app.web.stamps import stamp_in
from tasks_app.web.taskpage.forms import HandledForm, HandOverForm, NoteForm
from tasks_app.web.taskpage.page import back_to_page, find, over_page

Write = Callable[[Actor, Task, str], None]


@requires(Role.SUPPORT)
@require_POST
def add(request: HttpRequest, actor: Actor, uid: str) -> HttpResponse:
    task, form = find(uid), NoteForm(request.POST)
    if _written(actor, task, form, notes.add_note):
        return back_to_page(request, task, "task/note_form.html")
    return render(request, "task/note_form.html", {"task": task, "note_form": form}, status=422)


@requires(Role.SUPPORT)
def hand_over(request: HttpRequest, actor: Actor, uid: str) -> HttpResponse:
    task, form = find(uid), HandOverForm(_posted(request), auto_id="hand_over_%s")
    if _written(actor, task, form, notes.hand_over):
        messages.success(request, "Handed over. The operators see it on their overview.")
        return back_to_page(request, task)
    return _dialog(request, actor, task, "task/actions/hand_over.html", form)


@requires(Role.OPERATOR)
def handled(request: HttpRequest, actor: Actor, uid: str) -> HttpResponse:
    task, form = find(uid), HandledForm(_posted(request), auto_id="handled_%s")
    if _written(actor, task, form, partial(notes.mark_handled, stamp=stamp_in(request))):
        messages.success(request, "Marked as handled.")
        return back_to_page(request, task)
    return _dialog(request, actor, task, "task/actions/handled.html", form)


def _posted(request: HttpRequest) -> QueryDict | None:
    return request.POST if request.method == "POST" else None


def _dialog(request: HttpRequest, actor: Actor, task: Task, template: str, form: forms.Form) -> HttpResponse:
    """Shows the form with what the operators are asked now, which may be newer than the page under it."""
    asked = notes.awaiting_an_answer(task)
    context = {"form": form, "asked": asked, "asked_stamp": notes.stamp_of_hand_over(actor, asked)}
    return over_page(request, actor, task, template, context, 422 if form.errors else 200)


def _written(actor: Actor, task: Task, form: forms.Form, write: Write) -> bool:
    """Writes the form's text if it is valid, and says whether it did. A refusal becomes the form's error."""
    if form.is_valid():
        try:
            write(actor, task, form.cleaned_data["text"])
        except (Invalid, Refused) as problem:
            add_to_form(form, problem)
    return form.is_valid()
