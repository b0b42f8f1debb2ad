"""A person's word that the trouble at a provider is over, which ends the queue's wait for its next try."""

from datetime import datetime

from tasks_app.engine.lifecycle.ledger import open_ledger
from tasks_app.models import AuditEntry, Provider, Traffic
from tasks_app.rules.admission import Blocked
from tasks_app.rules.errors import Refused
from tasks_app.rules.roles import Actor, Role


def can_hurry(blocked: Blocked | None, traffic: Traffic, now: datetime) -> bool:
    """Only a wait of our own choosing is cut short, never one that the provider has asked for."""
    if blocked is None or blocked.until is None or blocked.until <= now or traffic.stop(now, submits=True):
        return False
    return not blocked.asked and blocked.until in traffic.admission.next_tries()


def try_one_now(actor: Actor, provider: Provider, planned_at: datetime) -> None:
    """`planned_at` is the try that the person saw, so that a second click or a stale page sends no second task."""
    actor.require(Role.OPERATOR)
    with open_ledger([provider.pk]) as ledger:
        traffic, admission = ledger.traffic[provider.pk], ledger.traffic[provider.pk].admission
        waits = [it.blocked for it in (admission.everywhere, *admission.lines.values()) if it]
        if not any(it and it.until == planned_at and can_hurry(it, traffic, ledger.now) for it in waits):
            raise Refused("superseded", "Nothing was sent, because the queue has changed since that page was shown.")
        admission.repaired(ledger.now)
        traffic.wake_queue(ledger.now)
        AuditEntry.record(actor, "provider.queue_tried", provider.name, "The next try was brought forward.")
