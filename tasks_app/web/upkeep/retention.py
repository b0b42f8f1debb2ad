"""How long data is kept. A policy that removes more is shown with its effect before it is saved."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from tasks_app.models import Retention
from tasks_app.rules.roles import Actor, Role
from tasks_app.upkeep import retention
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


class PolicyForm(forms.Form):
    routine_days = _days(
        "Days to keep routine replies",
        "Those that only said queued or running. Each read's time and word stay, as do inputs, results and errors.",
    )
    succeeded_days = _days("Days to keep succeeded tasks", "The task goes with its result and its whole history.")
    unsuccessful_days = _days(
        "Days to keep failed, cancelled, expired and abandoned tasks", "The checklist learns most from these."
    )


@requires(Role.ADMIN)
def policy(request: HttpRequest, actor: Actor) -> HttpResponse:
    """Shows the policy in force or, with days in the address, the preview of another."""
    current, is_post = Retention.current(), request.method == "POST"
    is_preview = not request.GET.keys().isdisjoint(retention.KINDS)
    typed = request.POST if is_post else request.GET if is_preview else None
    form = PolicyForm(typed, initial=retention.days_of(current))
    wanted = Retention(**form.cleaned_data) if form.is_valid() else None
    if wanted and is_post:
        with shown_with_what_is_saved(form):
            return _save_or_preview(request, actor, wanted)
    due = retention.preview(wanted or current)
    page = page_of(request, due.held)
    context = {
        "form": form,
        "stamp": stamp_to_show(form, retention.stamp(current)) if is_post else retention.stamp(current),
        "to_confirm": retention.stamp(wanted) if wanted and retention.shortens(wanted) else "",
        "changes": retention.changes(current, wanted) if wanted else [],
        "due": due,
        "page": page,
        "rows": [(task, task.hold) for task in page],  # type: ignore[attr-defined]
        "given_up": retention.prune.was_given_up(),
    }
    return render(request, "upkeep/retention.html", context, status=status_of(form))


def _save_or_preview(request: HttpRequest, actor: Actor, wanted: Retention) -> HttpResponse:
    # The button names the numbers that were previewed, so it cannot confirm others that were typed afterwards.
    is_unconfirmed = retention.shortens(wanted) and request.POST.get("confirmed") != retention.stamp(wanted)
    if is_unconfirmed or "preview" in request.POST:
        retention.require_as_shown(stamp_in(request))
        query = {name: days or "" for name, days in retention.days_of(wanted).items()}
        return redirect(reverse("retention", query=query))
    retention.set_policy(actor, wanted, stamp_in(request))
    messages.success(request, "The retention policy is saved.")
    return redirect("retention")
