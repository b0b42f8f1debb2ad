"""What people do with alerts: acknowledge, silence, and say where they go."""

from datetime import timedelta

from django.db import transaction
from django.db.models import F

from tasks_app.common.encryption import encrypt
from tasks_app.common.errors import Invalid, NotFound
from tasks_app.common.limits import MAX_ADDRESS_LENGTH, MAX_REASON_LENGTH
from tasks_app.common.stamps import require_unchanged, stamp_of
from tasks_app.common.text import folded, plain_name, storable, typed
from tasks_app.models import Alert, AuditEntry, Channel, Level, Silence, clock
from tasks_app.notify.alerts import channels, outbox, wording
from tasks_app.notify.alerts.kinds import KINDS, title_of
from tasks_app.providers.names import provider_named
from tasks_app.rules.roles import Actor, Role

LONGEST_SILENCE = timedelta(days=30)


def alert_stamp(alert: Alert) -> str:
    """Sums up what the trouble is, which can change while its alert stays open."""
    return stamp_of(alert.kind, alert.variant)


@transaction.atomic
def acknowledge(actor: Actor, alert_id: int, shown: str | None = None) -> Alert:
    """Marks an alert as being dealt with. If several people do so, it keeps the name of the first."""
    actor.require(Role.OPERATOR)
    row = Alert.objects.filter(pk=alert_id)
    taken = row.filter(acknowledged_at=None).update(
        acknowledged_at=clock.now(), acknowledged_by=actor.name, told_tasks=F("tasks"), revision=F("revision") + 1
    )
    if (alert := row.first()) is None:
        raise NotFound("There is no such alert.")
    if taken:
        require_unchanged(shown, alert_stamp(alert), "The alert")
        AuditEntry.record(actor, "alert.acknowledged", alert.subject or "poller", f"{title_of(alert)}.")
    return alert


@transaction.atomic
def silence(actor: Actor, seconds: float, kind: str = "", provider: str = "", reason: str = "") -> Silence:
    """Stops messages for a time. A blank `kind` or `provider` means all of them."""
    actor.require(Role.OPERATOR)
    if not 0 < seconds <= LONGEST_SILENCE.total_seconds():
        raise Invalid({"seconds": f"must be more than 0 and at most {LONGEST_SILENCE.days} days"})
    if (kind := folded(kind)) and kind not in KINDS:
        raise Invalid({"kind": f"must be one of {', '.join(KINDS)}"})
    try:
        subject = provider_named(provider) if folded(provider) else None
    except NotFound as error:
        raise Invalid({"provider": error.message}) from None
    made = Silence.objects.create(
        kind=kind,
        provider=subject,
        until=clock.now() + timedelta(seconds=seconds),
        reason=typed("reason", reason, MAX_REASON_LENGTH),
        author=actor.name,
    )
    AuditEntry.record(actor, "alert.silenced", scope_of(made), f"Until {made.until:%d %b %H:%M} UTC. {made.reason}")
    return made


def scope_of(silence: Silence) -> str:
    """Says in words which alerts a silence covers."""
    kinds = f"“{KINDS[silence.kind].label}” alerts" if silence.kind else "All alerts"
    return f"{kinds} for {silence.provider.name}" if silence.provider else kinds


@transaction.atomic
def end_silence(actor: Actor, silence_id: int) -> Silence:
    actor.require(Role.OPERATOR)
    if (found := Silence.objects.filter(pk=silence_id).first()) is None:
        raise NotFound("There is no such silence.")
    AuditEntry.record(actor, "alert.silence_ended", scope_of(found))
    found.delete()
    return found


def covering(ended: Silence) -> list[Silence]:
    """Returns the silences in force that cover all that this one did."""
    alike = Alert(kind=ended.kind, provider_id=ended.provider_id)
    return [other for other in Silence.objects.in_force() if other.covers(alike)]


def channel_named(actor: Actor, name: str) -> Channel:
    actor.require(Role.ADMIN)
    if channel := Channel.objects.filter(name=storable(folded(name))).first():
        return channel
    raise NotFound(f"There is no channel named {name!r}.")


def channel_stamp(channel: Channel) -> str:
    return stamp_of(channel.pk, channel.encrypted_url, channel.least_level)


def _require_as_shown(name: str, shown: str | None) -> None:
    channel = Channel.objects.select_for_update().filter(name=name).first()
    require_unchanged(shown, channel_stamp(channel) if channel else "deleted", "The channel")


def save_channel(
    actor: Actor, name: str, url: str, least_level: Level, *, only_new: bool = False, shown: str | None = None
) -> tuple[Channel, bool]:
    """Adds or changes a channel, and says whether it is new. With no `url`, it keeps the one that it has."""
    actor.require(Role.ADMIN)
    name = plain_name(name)
    url = typed("url", url, MAX_ADDRESS_LENGTH)
    values: dict[str, object] = {"least_level": least_level}
    if url:
        service = channels.service_for(url)
        values |= {
            "encrypted_url": encrypt(url),
            "service": str(service.service_name)[:100],
            "tried_at": None,
            "error": "",
        }
    with transaction.atomic():
        _require_as_shown(name, shown)
        if not url and not Channel.objects.filter(name=name).exists():
            raise Invalid({"url": "is required"})
        channel, created = Channel.objects.update_or_create(name=name, defaults=values)
        if only_new and not created:
            raise Invalid({"name": "is taken"})
        if url:
            outbox.retry_now(channel)
        detail = f"{channel.service}, from “{least_level.label}” up."
        if url and not created:
            detail += " A new URL."
        AuditEntry.record(actor, "channel.saved", name, detail)
    return channel, created


@transaction.atomic
def delete_channel(actor: Actor, name: str, shown: str | None = None) -> None:
    channel = channel_named(actor, name)
    _require_as_shown(channel.name, shown)
    AuditEntry.record(actor, "channel.deleted", channel.name)
    channel.delete()


def try_channel(actor: Actor, name: str) -> str:
    """Sends a test message now. Returns what went wrong, if anything did."""
    channel = channel_named(actor, name)
    error = channels.send(channel, wording.test_message(channel.name, actor.name))
    channels.record_try(channel, error)
    return error
