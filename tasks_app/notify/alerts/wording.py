"""The messages that people get. They name no input, result or reference, since a chat has many readers."""

from typing import NamedTuple

from django.conf import settings

from tasks_app.models import Alert, Level
from tasks_app.notify.alerts.conditions import Condition
from tasks_app.notify.alerts.kinds import ABOUT_WAITING_TASKS, JOBS_FAILING, OUTAGES, kind_of, path_of, title_of
from tasks_app.rules.healthwords import counted

_TONES: dict[int, str] = {Level.NOTICE: "info", Level.PERSON: "warning", Level.URGENT: "failure"}


class Notification(NamedTuple):
    tone: str
    title: str
    body: str


def raised(alert: Alert) -> Notification:
    """Words the message for an alert that has opened, grown or changed its kind."""
    waiting = f" Waiting: {counted(alert.tasks)}." if alert.kind in ABOUT_WAITING_TASKS else ""
    lines = [
        f"Since {alert.opened_at:%d %b %H:%M} UTC.{waiting} {alert.detail}".strip(),
        "There are more than at the last message." if alert.told_at else "",
        "The cause has changed, so this replaces the earlier alert." if alert.told_before_as else "",
        kind_of(alert).advice,
        "It keeps coming back, so it now stays open until it has been clear for a while." if alert.flapping else "",
        settings.SITE_URL + path_of(alert),
        f"Pause submits: {settings.SITE_URL}/" if alert.kind == JOBS_FAILING else "",
        f"Acknowledge or silence: {settings.SITE_URL}/alerts/",
    ]
    title = f"{Level(alert.level).label}: {title_of(alert)}"
    return Notification(_TONES[alert.level], title, "\n".join(filter(None, lines)))


def resolved(alert: Alert, left_behind: list[Condition], *, is_proven: bool) -> Notification:
    """Words the message for an alert that is over.

    `left_behind` is what an outage has caused and what has not cleared with it. `is_proven` says that what failed has
    been seen to work again.
    """
    lines = [f"From {alert.opened_at:%d %b %H:%M} to {alert.clear_since:%d %b %H:%M} UTC."]
    if not is_proven:
        lines.append("Nothing is being tried, under a pause or for lack of tasks, so it may not have recovered.")
    if alert.most_tasks and alert.kind != JOBS_FAILING:
        lines.append(f"It touched {counted(alert.most_tasks)} at most.")
    for condition in left_behind:
        if not (condition.provider and condition.provider.muted):
            left = Alert(kind=condition.kind, subject=condition.subject, tasks=condition.tasks)
            lines.append(f"Still open: {title_of(left)}. {settings.SITE_URL}{path_of(left)}")
    if alert.kind in OUTAGES:
        lines.append(settings.SITE_URL + path_of(alert))
    if not is_proven:
        return Notification("info", f"Closed: {title_of(alert)}", "\n".join(lines))
    return Notification(
        "success", f"Resolved: {kind_of(alert).resolved_title.format(subject=alert.subject)}", "\n".join(lines)
    )


def test_message(channel_name: str, sender: str) -> Notification:
    return Notification(
        "info", "Test from Longwatch", f"{sender} is testing the channel {channel_name}.\n{settings.SITE_URL}"
    )
