"""The deliveries in the database: made from stored events, leased, and updated after each try."""

import logging
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from http import HTTPStatus

from django.db import transaction
from django.db.models import F, QuerySet

from tasks_app.common.limits import LARGE_VALUE
from tasks_app.db.rows import update_rows
from tasks_app.models import AuditEntry, Delivery, Webhook, clock
from tasks_app.notify import events
from tasks_app.notify.webhooks.message import TIMEOUT, Answer, encoded, message_id
from tasks_app.rules.roles import AUTOMATIC, Actor, Role

logger = logging.getLogger("longwatch")

WAITS = (5, 30, 120, 600, 1800, 3600, 2 * 3600, 4 * 3600, 8 * 3600, 8 * 3600)  # a day in all
AT_ONCE = 16  # for one webhook, across workers
LEASE = timedelta(seconds=TIMEOUT + 5)
KEPT_FOR = timedelta(days=14)
_BACKLOG_LASTS = timedelta(days=2)
_JITTER = 0.1
_BATCH = 1000
_TRIES_LOGGED = 25


@dataclass(frozen=True)
class LeasedDelivery:
    """A delivery that this worker may send until `lease`, with its body."""

    webhook: Webhook
    delivery_id: int
    lease: datetime
    message_id: str
    body: bytes
    reduced_body: bytes | None = None  # without the large values, for a receiver that refuses `body`
    was_dropped: bool = False  # the last time that it was sent whole


def collect(full: Sequence[int] = ()) -> Iterator[LeasedDelivery]:
    """Queues new events and leases what is due, except for the `full` webhooks. With no work, it takes no lock."""
    webhooks = Webhook.sending()
    newest = events.newest_id() if webhooks else 0
    for seen in webhooks:
        if seen.cursor >= newest and (seen.pk in full or not _ready(seen)):
            continue
        with transaction.atomic():
            webhook = Webhook.objects.select_for_update().filter(pk=seen.pk).first()
            if webhook is None or not webhook.is_sending:
                continue
            _queue_new_events(webhook, newest)
            ready = [] if webhook.pk in full else _ready(webhook)
            lease = clock.now() + LEASE
            _rows(ready).update(lease_until=lease, due_at=lease)
        yield from _with_bodies(webhook, ready, lease)


def _queue_new_events(webhook: Webhook, newest: int) -> None:
    """Makes a delivery of each event in the next batch, and moves the webhook's cursor past them."""
    if newest <= webhook.cursor:
        return
    event_ids = events.between(webhook.cursor, newest).values_list("id", flat=True)
    end_of_batch = list(event_ids[_BATCH : _BATCH + 1])
    through = end_of_batch[0] if end_of_batch else newest
    new = events.between(webhook.cursor, through, owner_id=webhook.token_id, types=webhook.types)
    now = clock.now()
    Delivery.objects.bulk_create(
        Delivery(webhook=webhook, event_id=event_id, queued_at=now, due_at=now)
        for event_id, muted in new.values_list("id", "task__provider__muted")
        if not muted
    )
    Webhook.objects.filter(pk=webhook.pk).update(cursor=through)


def _ready(webhook: Webhook) -> list[Delivery]:
    """Returns the due deliveries that may be sent now.

    A task has one in flight at a time, so that a receiver that works hears of its events in order.
    """
    now = clock.now()
    in_flight = list(webhook.deliveries.filter(lease_until__gt=now).values_list("event__task_id", flat=True))
    busy = set(in_flight)
    ready: list[Delivery] = []
    if (room := AT_ONCE - len(in_flight)) > 0:
        due = webhook.deliveries.filter(due_at__lte=now).select_related("event").order_by("due_at", "id")
        for delivery in due[: 4 * AT_ONCE]:
            if delivery.event.task_id not in busy and len(ready) < room:
                busy.add(delivery.event.task_id)
                ready.append(delivery)
    return ready


def _with_bodies(webhook: Webhook, deliveries: list[Delivery], lease: datetime) -> list[LeasedDelivery]:
    """Builds the body of each delivery, and releases those that do not fit in memory at once.

    It runs outside the transaction, since a result can be large.
    """
    if not deliveries:
        return []
    actor = webhook.token.actor if webhook.token else Actor(f"webhook:{webhook.name}", Role.ADMIN)
    omit_large = events.VALUES if webhook.omit_large else ["input"]  # the caller has its own input already
    by_event = {delivery.event_id: delivery for delivery in deliveries}
    messages = []
    for event in events.event_objects([delivery.event for delivery in deliveries], actor, omit_large=omit_large):
        delivery, body = by_event.pop(event.id), encoded(event.model_dump())
        reduced = _reduced(delivery, event, actor) if len(body) > LARGE_VALUE and not webhook.omit_large else None
        whole_tries = [tried for tried in delivery.log if not tried.get("reduced")]
        was_dropped = bool(whole_tries and whole_tries[-1].get("dropped"))
        identifier = message_id(event.task.id, event.id)
        messages.append(LeasedDelivery(webhook, delivery.pk, lease, identifier, body, reduced, was_dropped))
    if by_event:
        _rows(list(by_event.values())).filter(lease_until=lease).update(lease_until=None, due_at=F("queued_at"))
    return messages


def _reduced(delivery: Delivery, whole: events.EventObject, actor: Actor) -> bytes | None:
    """Builds the body that leaves out all large values, if that is any smaller."""
    for event in events.event_objects([delivery.event], actor, omit_large=events.VALUES):
        if event.omitted != whole.omitted:
            return encoded(event.model_dump())
    return None


def record_answers(answers: Sequence[tuple[LeasedDelivery, Answer | None]]) -> None:
    """Stores what came of each POST, and ends its lease.

    With no answer, the call was never made or was cut short by our own stop, and counts as no try.
    """
    for webhook_id in sorted({leased.webhook.pk for leased, _ in answers}):
        with transaction.atomic():
            if webhook := Webhook.objects.select_for_update().filter(pk=webhook_id).first():
                _record_for_webhook(
                    webhook, [(leased, answer) for leased, answer in answers if leased.webhook.pk == webhook_id]
                )


def _record_for_webhook(webhook: Webhook, answers: Sequence[tuple[LeasedDelivery, Answer | None]]) -> None:
    deliveries = Delivery.objects.in_bulk([leased.delivery_id for leased, _ in answers])
    changes = []
    for leased, answer in answers:
        delivery = deliveries.get(leased.delivery_id)
        if delivery is None or delivery.lease_until != leased.lease:
            continue  # another worker has taken it over
        delivery.lease_until, delivery.due_at = None, delivery.queued_at
        if answer:
            _record_try(webhook, delivery, answer)
            if _says_gone(answer) and leased.webhook.url == webhook.url:  # or the address is already put right
                _stop(webhook)
        fields = ("state", "tries", "due_at", "lease_until", "log")
        changes.append(([delivery.pk], {name: getattr(delivery, name) for name in fields}))
    update_rows(Delivery, ["id"], changes)
    webhook.save(update_fields=["delivered_at", "failing_since", "delivered", "failed_tries", "given_up"])


def _record_try(webhook: Webhook, delivery: Delivery, answer: Answer) -> None:
    """Marks the delivery as delivered, as given up, or as due again after a wait."""
    now, error = clock.now(), answer.tried.error
    delivery.tries += 1
    tries = [tried.model_dump(mode="json") for tried in (answer.refused_whole, answer.tried) if tried]
    delivery.log = [*delivery.log, *tries][-_TRIES_LOGGED:]
    if error is None:
        delivery.state, delivery.due_at = Delivery.State.DELIVERED, None
        webhook.delivered += 1
        webhook.delivered_at = now
        webhook.failing_since = None
        return
    if not webhook.failing_since:
        # Not the error itself, which may quote the receiver, and so an input.
        fields = {"webhook": webhook.name, "http_status": answer.tried.http_status}
        logger.warning("webhook_failing", extra={"fields": fields})
        webhook.failing_since = now
    webhook.failed_tries += 1
    if _says_gone(answer):
        delivery.tries -= 1  # it waits in its place, with all the tries that it had left
    elif delivery.tries > len(WAITS):
        delivery.state, delivery.due_at = Delivery.State.GIVEN_UP, None
        webhook.given_up += 1
    else:
        wait = WAITS[delivery.tries - 1] * random.uniform(1 - _JITTER, 1 + _JITTER)
        delivery.due_at = now + timedelta(seconds=max(wait, answer.retry_after))


def _says_gone(answer: Answer) -> bool:
    return answer.tried.http_status == HTTPStatus.GONE


def _stop(webhook: Webhook) -> None:
    """Pauses a webhook whose receiver wants no more, as Standard Webhooks asks. Its events wait."""
    if webhook.paused:
        return
    webhook.paused, webhook.stopped_at = True, clock.now()
    webhook.save(update_fields=["paused", "stopped_at"])
    AuditEntry.record(AUTOMATIC, "webhook.stopped", webhook.name, "Its receiver answered 410 Gone.")
    logger.warning("webhook_stopped", extra={"fields": {"webhook": webhook.name}})


def tidy() -> bool:
    """Gives up on a stale backlog, and deletes old deliveries. Returns whether there is more to do."""
    now = clock.now()
    more = False
    # A receiver that never answers takes the whole timeout each time, so its backlog would outgrow the tries.
    for webhook in Webhook.sending(failing_since__lt=now - _BACKLOG_LASTS):
        stale = webhook.deliveries.filter(state=Delivery.State.PENDING, queued_at__lt=now - _BACKLOG_LASTS)
        with transaction.atomic():
            row = Webhook.objects.select_for_update().filter(pk=webhook.pk)
            if row.first() is None:  # deleted meanwhile
                continue
            batch = stale.filter(pk__in=stale.values("pk")[:_BATCH]).exclude(lease_until__gt=now)
            count = batch.update(state=Delivery.State.GIVEN_UP, due_at=None, lease_until=None)
            row.update(given_up=F("given_up") + count)
        more |= count == _BATCH
    old = Delivery.objects.filter(queued_at__lt=now - KEPT_FOR).exclude(state=Delivery.State.PENDING)
    if batch_ids := list(old.values_list("pk", flat=True)[:_BATCH]):
        old.filter(pk__in=batch_ids).delete()
    return more or len(batch_ids) == _BATCH


def _rows(deliveries: list[Delivery]) -> QuerySet[Delivery]:
    return Delivery.objects.filter(pk__in=[delivery.pk for delivery in deliveries])
