"""Erasing one customer's data: who, a preview, and how far it has come."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from tasks_app.db import backend
from tasks_app.models import Erasure
from tasks_app.rules.roles import Actor, Role
from tasks_app.storage import blobs
from tasks_app.upkeep import erased_files, erasure
from tasks_app.upkeep.selection import Selection
from tasks_app.web.guard import requires
from tasks_app.web.problems import shown_on, stamp_to_show, status_of
from tasks_app.web.stamps import stamp_in
from tasks_app.web.upkeep.paging import page_of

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
    recent = Erasure.objects.exclude(started_at=None).defer("task_ids").order_by("-pk")[:_RECENT]
    context = {"form": form, "erasures": recent, "given_up": erasure.failing_ids()}
    return render(request, "upkeep/erasures.html", context, status=422 if form.errors else 200)


@requires(Role.ADMIN)
def detail(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    asked = get_object_or_404(Erasure.objects.defer("task_ids"), pk=pk)
    form = ReasonForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        with shown_on(form):
            if not erasure.start(actor, asked, form.cleaned_data["reason"], stamp_in(request)):
                messages.info(request, "This erasure had already been started, with the reason shown here.")
            return redirect("erasure", pk)
    return _progress(request, asked) if asked.started_at else _preview(request, asked, form)


def _preview(request: HttpRequest, asked: Erasure, form: ReasonForm) -> HttpResponse:
    chosen = Selection.of(asked)
    page = page_of(request, chosen.tasks)
    context = {
        "erasure": asked,
        "form": form,
        "stamp": stamp_to_show(form, chosen.stamp),
        "figures": erasure.extent(chosen),
        "newer": chosen.newer,
        "lapsed": erasure.has_lapsed(asked),
        "page": page,
        "rows": chosen.explained(list(page)),
    }
    return render(request, "upkeep/erasure_preview.html", context, status=status_of(form))


def _progress(request: HttpRequest, asked: Erasure) -> HttpResponse:
    page = page_of(request, erasure.awaited(asked))
    context = {
        "erasure": asked,
        "left": erasure.left_to_erase(asked),
        "files_left": 0 if asked.ended_at else erased_files.left_in_the_storage(),
        "files_out_of_reach": not asked.ended_at and blobs.out_of_reach().filter(is_erased=True).exists(),
        "on_postgresql": not backend().is_file,
        "fragments": erasure.awaiting_compaction().filter(pk=asked.pk).exists(),
        "given_up": erasure.failing_ids(),
        "page": page,
        "rows": [(task, "") for task in page],
    }
    return render(request, "upkeep/erasure.html", context)
