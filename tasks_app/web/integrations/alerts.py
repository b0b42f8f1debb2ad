from dataclasses import dataclass
from datetime import datetime

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path, re_path
from django.views.decorators.http import require_http_methods, require_POST

from tasks_app.common.errors import NotFound
from tasks_app.models import Alert, Channel, Level, Provider, Silence
from tasks_app.notify.alerts import manage
from tasks_app.notify.alerts.evaluator import resolves_at
from tasks_app.notify.alerts.kinds import ABOUT_WAITING_TASKS, KINDS, kind_of, path_of, title_of
from tasks_app.rules.roles import Actor, Role
from tasks_app.web.guard import requires
from tasks_app.web.problems import refusal_as_message, shown_on
from tasks_app.web.stamps import stamp_in

_HOUR = 3600
_RESOLVED_SHOWN = 30
_LOOKS: dict[int, tuple[str, str]] = {
    Level.URGENT: ("bad", "alert"),
    Level.PERSON: ("warn", "user"),
    Level.NOTICE: ("info", "info"),
}


class SilenceForm(forms.Form):
    kind = forms.ChoiceField(
        label="Kind of alert",
        required=False,
        choices=[("", "Every kind"), *((name, kind.label) for name, kind in KINDS.items())],
    )
    provider = forms.ChoiceField(
        required=False,
        choices=lambda: [("", "Every provider"), *Provider.objects.order_by("name").values_list("name", "name")],
    )
    seconds = forms.TypedChoiceField(
        label="For",
        coerce=int,
        choices=[(_HOUR, "1 hour"), (4 * _HOUR, "4 hours"), (24 * _HOUR, "1 day"), (168 * _HOUR, "1 week")],
    )
    reason = forms.CharField(required=False, help_text="Optional. Shown here and in the audit log.")


@dataclass
class Row:
    alert: Alert
    silences: list[Silence]

    def __post_init__(self) -> None:
        alert = self.alert
        self.title, self.path, self.advice = title_of(alert), path_of(alert), kind_of(alert).advice
        self.tone, self.icon = _LOOKS[alert.level]
        self.stamp = manage.alert_stamp(alert)
        self.counts_waiting = alert.kind in ABOUT_WAITING_TASKS
        self.closes_at = alert.clear_since and resolves_at(alert)

    @property
    def silenced_until(self) -> datetime | None:
        return max((silence.until for silence in self.silences if silence.covers(self.alert)), default=None)

    @property
    def told(self) -> list[tuple[str, str]]:
        """Each channel, and what became of its latest message."""
        latest = {it.channel.name: it for it in sorted(self.alert.messages.all(), key=lambda message: message.pk)}
        return [
            (name, "" if it.sent_at else "failed" if not it.due_at else "trying again" if it.tries else "sending")
            for name, it in latest.items()
        ]


@requires(Role.OPERATOR)
@require_http_methods(["GET", "HEAD", "POST"])
def alerts(request: HttpRequest, actor: Actor) -> HttpResponse:
    form = SilenceForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        with shown_on(form):
            silence = manage.silence(actor, **form.cleaned_data)
            messages.success(request, f"{manage.scope_of(silence)} are silenced. They still show here.")
            return redirect("alerts")
    silences = list(Silence.objects.in_force().select_related("provider").order_by("until"))
    found = Alert.objects.select_related("provider__state").prefetch_related("messages__channel")
    resolved = found.filter(resolved_at__isnull=False).order_by("-resolved_at")[:_RESOLVED_SHOWN]
    muted_last = sorted(found.open().order_by("-level", "-opened_at"), key=lambda alert: alert.is_muted)
    context = {
        "form": form,
        "open": [Row(alert, silences) for alert in muted_last],
        "resolved": [Row(alert, []) for alert in resolved],
        "silences": [(silence, manage.scope_of(silence)) for silence in silences],
        "has_channels": Channel.objects.exists(),
        "failing_channels": Channel.objects.exclude(error="").order_by("name"),
        "is_admin": actor.at_least(Role.ADMIN),
    }
    return render(request, "alerts/list.html", context, status=422 if form.errors else 200)


@requires(Role.OPERATOR)
@require_POST
def acknowledge(request: HttpRequest, actor: Actor, number: str) -> HttpResponse:
    with refusal_as_message(request):
        alert = manage.acknowledge(actor, int(number), stamp_in(request))
        if alert.resolved_at:
            messages.info(request, "That alert had already closed.")
        elif alert.acknowledged_by != actor.name:
            messages.info(request, f"{alert.acknowledged_by} had already acknowledged that alert.")
    return redirect("alerts")


@requires(Role.OPERATOR)
@require_POST
def end_silence(request: HttpRequest, actor: Actor, number: str) -> HttpResponse:
    try:
        ended = manage.end_silence(actor, int(number))
    except NotFound:
        messages.info(request, "That silence had already ended.")
        return redirect("alerts")
    if manage.covering(ended):
        messages.warning(request, "The silence has ended, but another one still covers the same alerts.")
    else:
        messages.success(request, "The silence has ended.")
    return redirect("alerts")


urlpatterns = [
    path("alerts/", alerts, name="alerts"),
    re_path(r"^alerts/(?P<number>[0-9]{1,18})/acknowledge/$", acknowledge, name="alert_acknowledge"),
    re_path(r"^alerts/silences/(?P<number>[0-9]{1,18})/end/$", end_silence, name="silence_end"),
]
