"""The overview page, and its button that pauses a provider."""

from typing import Any

from django.contrib import messages
from django.db.models import Max
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path
from django.views.decorators.http import require_POST, require_safe

from tasks_app.common.errors import Invalid
from tasks_app.common.stamps import ChangedMeanwhile
from tasks_app.models import Task, Worker, clock
from tasks_app.providers.names import provider_named
from tasks_app.rules.roles import Actor, Role
from tasks_app.rules.statuses import UNFINISHED
from tasks_app.tasks import controls
from tasks_app.web.guard import requires
from tasks_app.web.live.regions import wanted
from tasks_app.web.overview import charts
from tasks_app.web.overview.attention import attention, dismissed_groups
from tasks_app.web.overview.dismissing import dismiss_group, dismiss_task
from tasks_app.web.overview.health import WINDOW_MINUTES, providers_health, troubles
from tasks_app.web.queue.views import back_to, tasks_that_will_go
from tasks_app.web.stamps import stamp_in

LAGGING = 5  # seconds


@requires(Role.SUPPORT)
@require_safe
def home(request: HttpRequest, actor: Actor) -> HttpResponse:
    now = clock.now()
    healths = providers_health(now)
    lags = list(Worker.objects.alive().values_list("lag", flat=True))
    context: dict[str, Any] = {
        "attention": attention(healths, now, actor),
        "dismissed": dismissed_groups(now, actor),
        "healths": healths,
        "troubled": troubles(healths),
        "window": WINDOW_MINUTES,
        "unfinished": ",".join(sorted(UNFINISHED)),
        "in_flight": sum(health.in_flight for health in healths),
        "pollers": len(lags),
        "lag": max(lags, default=None),
        "lagging": max(lags, default=0) > LAGGING,
        "beat_at": Worker.objects.aggregate(last=Max("beat_at"))["last"],
        "has_providers": any(not health.provider.archived_at for health in healths),
        "has_tasks": Task.objects.exists(),
        "may_act": actor.at_least(Role.OPERATOR),
    }
    # The charts cost the most and change the slowest, so a live refresh of other parts leaves them out.
    if wanted(request, "charts"):
        span = request.GET.get("span", "")
        span = span if span in charts.SPANS else charts.fitting_span(now)
        provider = next((it.provider for it in healths if it.provider.name == request.GET.get("provider")), None)
        steps = charts.measure(charts.SPANS[span], now, provider.pk if provider else None)
        context |= {
            "spans": charts.SPANS,
            "span": charts.SPANS[span],
            "provider": provider,
            "outcomes": charts.outcomes(steps, provider.name if provider else ""),
            "durations": charts.durations(steps),
        }
    return render(request, "overview/home.html", context)


@requires(Role.OPERATOR)
@require_POST
def pause(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    """Pauses or resumes. The form names the state that it wants, so a repeated or stale click cannot flip it back."""
    provider = provider_named(name)
    states = {calls: request.POST[calls] for calls in ("submits", "reads") if calls in request.POST}
    if not states or not set(states.values()) <= {"paused", "resumed"}:
        raise Invalid({"submits": "set this, or reads, to paused or resumed"})
    going = tasks_that_will_go(provider) if states.get("submits") == "resumed" else ""
    wanted_states = {calls: state == "paused" for calls, state in states.items()}
    try:
        changed = controls.set_paused(actor, provider, **wanted_states, shown=stamp_in(request))
    except ChangedMeanwhile as refused:
        messages.warning(request, refused.message)
        return back_to(request, provider)
    for calls, state in states.items():
        if calls in changed:
            said = f"{calls.capitalize()} at {provider.name} are {state}."
            messages.success(request, f"{said} {going}" if going and calls == "submits" else said)
        else:
            messages.info(request, f"{calls.capitalize()} at {provider.name} were already {state}.")
    return back_to(request, provider)


urlpatterns = [
    path("", home, name="home"),
    path("providers/<str:name>/pause/", pause, name="pause"),
    path("providers/<str:name>/dismiss/", dismiss_group, name="dismiss_group"),
    path("tasks/<str:uid>/dismiss/", dismiss_task, name="dismiss_task"),
]
