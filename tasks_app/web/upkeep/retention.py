"""How long data is kept. A policy that removes more is shown with its effect before it is saved."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from tasks_app.common.sizes import size_in, size_in_words, size_to_edit
from tasks_app.models import ResultFile, Retention
from tasks_app.rules.roles import Actor, Role
from tasks_app.storage import backend, blobs, room
from tasks_app.upkeep import old_files, retention
from tasks_app.web.guard import requires
from tasks_app.web.problems import shown_with_what_is_saved, stamp_to_show, status_of
from tasks_app.web.stamps import stamp_in
from tasks_app.web.upkeep.paging import page_of


def _days(label: str, help_text: str) -> forms.IntegerField:
    return forms.IntegerField(
        label=label,
        help_text=help_text,
        required=False,
        min_value=1,
        max_value=retention.LONGEST_DAYS,
        widget=forms.NumberInput({"placeholder": "For ever"}),
    )


class CapField(forms.CharField):
    def clean(self, value: Any) -> int | None:
        if not (text := super().clean(value)):
            return None
        if not (size := size_in(text)) or size > retention.LARGEST_CAP:
            raise forms.ValidationError("Write a size and its unit, such as 500 GiB or 1.5 TiB, or leave it empty.")
        return size


class PolicyForm(forms.Form):
    routine_days = _days(
        "Days to keep routine replies",
        "Those that only said queued or running. Each read's time and word stay, as do inputs, results and errors.",
    )
    succeeded_days = _days("Days to keep succeeded tasks", "The task goes with its result and its whole history.")
    unsuccessful_days = _days(
        "Days to keep failed, cancelled, expired and abandoned tasks", "The checklist learns most from these."
    )
    file_days = _days("Days to keep the files of results", "The task stays, with each file's name, size and checksum.")
    file_cap = CapField(
        label="Cap on all stored files",
        help_text="Such as 500 GiB. It deletes nothing. At the cap, downloads wait and uploads are refused.",
        required=False,
        widget=forms.TextInput({"placeholder": "None"}),
    )


def _as_typed(policy: Retention) -> dict[str, Any]:
    return retention.days_of(policy) | {"file_cap": policy.file_cap and size_to_edit(policy.file_cap)}


def _space(cap: int | None) -> dict[str, Any]:
    """What the page says of the room that files take and have."""
    usage, free = room.Usage.now(), max(room.free_on_disk(), 0)
    sizes = {"results": usage.results, "uploads": usage.uploads, "other": usage.other, "total": usage.total}
    waiting = ResultFile.objects.waiting_for_room()
    return {
        "sizes": {name: size_in_words(size) for name, size in (sizes | {"free": free, "cap": cap or 0}).items()},
        "usage": usage,
        "cap": cap,
        "is_at_cap": cap is not None and usage.total >= cap,
        "lacks_disk": not free,
        "place": backend.name_of(backend.storage().place),
        "waiting": waiting.count(),
        "waiting_because": waiting.values_list("problem", flat=True).first(),
        "out_of_reach": blobs.out_of_reach().count(),
        "upload_days": old_files.UNUSED_UPLOADS_LAST.days,
    }


@requires(Role.ADMIN)
def policy(request: HttpRequest, actor: Actor) -> HttpResponse:
    """Shows the policy in force or, with days in the address, the preview of another."""
    current, is_post = Retention.current(), request.method == "POST"
    is_preview = not request.GET.keys().isdisjoint(PolicyForm.base_fields)
    typed = request.POST if is_post else request.GET if is_preview else None
    form = PolicyForm(typed, initial=_as_typed(current))
    wanted = Retention(**form.cleaned_data) if form.is_valid() else None
    if wanted and is_post:
        with shown_with_what_is_saved(form):
            return _save_or_preview(request, actor, wanted)
    due = retention.preview(wanted or current)
    page = page_of(request, due.held)
    context = {
        "form": form,
        "stamp": stamp_to_show(form, retention.stamp(current)) if is_post else retention.stamp(current),
        "to_confirm": retention.stamp(wanted) if wanted and retention.needs_confirming(wanted) else "",
        "shortens": wanted and retention.shortens(wanted),
        "stops_files": wanted and retention.stops_files(wanted),
        "changes": retention.changes(current, wanted) if wanted else [],
        "due": due,
        "due_size": size_in_words(due.file_bytes),
        "space": _space(current.file_cap),
        "page": page,
        "rows": [(task, task.hold) for task in page],  # type: ignore[attr-defined]
        "given_up": retention.prune.was_given_up(),
    }
    return render(request, "upkeep/retention.html", context, status=status_of(form))


def _save_or_preview(request: HttpRequest, actor: Actor, wanted: Retention) -> HttpResponse:
    # The button names the numbers that were previewed, so it cannot confirm others that were typed afterwards.
    is_unconfirmed = retention.needs_confirming(wanted) and request.POST.get("confirmed") != retention.stamp(wanted)
    if is_unconfirmed or "preview" in request.POST:
        retention.require_as_shown(stamp_in(request))
        query = {name: value or "" for name, value in _as_typed(wanted).items()}
        return redirect(reverse("retention", query=query))
    retention.set_policy(actor, wanted, stamp_in(request))
    messages.success(request, "The retention policy is saved.")
    return redirect("retention")
