"""How long data is kept. A policy that removes more is shown with its effect before it is saved."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from tasks_app.models import Retention, Webhook
from tasks_app.rules.roles import Actor, Role
from tasks_app.upkeep import retention
from tasks_app.web.guard import requires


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
    current = Retention.current()
    initial = {name: getattr(current, name) for name in retention.KINDS}
    form = PolicyForm(request.POST if request.method == "POST" else None, initial=initial)
    wanted = Retention(**form.cleaned_data) if form.is_valid() else None
    # The button names the numbers that were previewed, so it cannot confirm others that were typed afterwards.
    numbers = wanted and "-".join(str(getattr(wanted, name)) for name in retention.KINDS)
    if wanted and (request.POST.get("confirmed") == numbers or not retention.shortens(wanted)):
        retention.set_policy(actor, wanted)
        messages.success(request, "The retention policy is saved.")
        return redirect("retention")
    context = {
        "form": form,
        "to_confirm": numbers,
        "policy": wanted or current,
        "due": retention.preview(wanted or current),
        "given_up": retention.prune.was_given_up(),
        "paused_webhooks": Webhook.objects.filter(paused=True),
    }
    return render(request, "upkeep/retention.html", context, status=422 if form.errors else 200)
