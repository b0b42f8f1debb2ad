"""Erasing one customer's data: who, a preview, and how far it has come."""

from django import forms
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from tasks_app.models import Erasure, Task
from tasks_app.rules.roles import Actor, Role
from tasks_app.upkeep import batches, erasure
from tasks_app.web.guard import requires
from tasks_app.web.problems import shown_on

_SHOWN = 20
_RECENT = 200


class WhoseForm(forms.Form):
    by = forms.ChoiceField(
        label="Find the tasks by",
        choices=[
            (Erasure.By.REFERENCE, "Reference"),
            (Erasure.By.TAG, "Tag"),
            (Erasure.By.TOKEN, "The name of the token that submitted them"),
            (Erasure.By.ID, "Our id, or the provider's"),
        ],
    )
    values = forms.CharField(
        help_text="One on each line. Whole values match, in any letter case.",
        widget=forms.Textarea({"rows": 4, "class": "mono"}),
    )
    with_notes = forms.BooleanField(required=False, label="Also erase the notes and reasons that staff wrote")


class ReasonForm(forms.Form):
    reason = forms.CharField(help_text="For the audit log, such as the number of the request. It is never erased.")


@requires(Role.ADMIN)
def listing(request: HttpRequest, actor: Actor) -> HttpResponse:
    form = WhoseForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        with shown_on(form):
            typed = form.cleaned_data
            preview = erasure.preview(actor, typed["by"], typed["values"].splitlines(), with_notes=typed["with_notes"])
            return redirect("erasure", preview.pk)
    recent = Erasure.objects.exclude(started_at=None).order_by("-pk")[:_RECENT]
    context = {"form": form, "erasures": recent, "given_up": erasure.failing_ids()}
    return render(request, "upkeep/erasures.html", context, status=422 if form.errors else 200)


@requires(Role.ADMIN)
def detail(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    asked = get_object_or_404(Erasure, pk=pk)
    form = ReasonForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        with shown_on(form):
            erasure.start(actor, asked, form.cleaned_data["reason"])
            return redirect("erasure", pk)
    tasks: QuerySet[Task]
    if asked.started_at:
        tasks = Task.objects.filter(erasure_items__erasure=asked).exclude(batches.at_rest())
        figures = {"left": asked.items.count(), "unfinished": tasks.count()}
        figures["fragments"] = erasure.awaiting_compaction().filter(pk=pk).exists()
    else:
        tasks, figures = erasure.chosen(asked), vars(erasure.extent(asked))
    shown = tasks.select_related("provider").order_by("-pk")[:_SHOWN]
    context = {"erasure": asked, "form": form, "figures": figures, "tasks": shown, "given_up": erasure.failing_ids()}
    template = "upkeep/erasure.html" if asked.started_at else "upkeep/erasure_preview.html"
    return render(request, template, context, status=422 if form.errors else 200)
