"""What is done to a provider's tasks as a whole."""

import logging
from datetime import datetime

from django.db.models import Max, QuerySet

from tasks_app.common.errors import Refused
from tasks_app.common.stamps import require_unchanged, stamp_of
from tasks_app.models import DATABASE_TROUBLE, AuditEntry, ProfileVersion, Provider, ProviderState, Task
from tasks_app.rules.admission import Blocked
from tasks_app.rules.listing import Listing
from tasks_app.rules.roles import Actor, Role
from tasks_app.rules.statuses import UNFINISHED, Outcome
from tasks_app.tasks import lost_submits, manual, provider_health
from tasks_app.tasks.call_slots import call_slot
from tasks_app.tasks.calls import CallResult, PlannedCall, perform_now
from tasks_app.tasks.transaction import open_transaction

logger = logging.getLogger("longwatch")

_BATCH = 200


def set_paused(
    actor: Actor,
    provider: Provider,
    *,
    submits: bool | None = None,
    reads: bool | None = None,
    shown: str | None = None,
) -> list[str]:
    """Pauses or resumes a provider's submits and reads, and returns which of the two it has changed.

    None leaves that kind of call as it is. A pause holds the poller's calls, not a person's. `shown` is the
    `pause_stamp` of the pause that a page offered to end, so that a stale page does not end a later one.
    """
    actor.require(Role.OPERATOR)
    actor.require_provider(provider.name)
    changed = []
    with open_transaction([provider.pk]) as tx:
        state = tx.states[provider.pk]
        for calls, paused in {"submits": submits, "reads": reads}.items():
            if paused is not None and paused != getattr(state, f"{calls}_paused"):
                if not paused:
                    require_unchanged(shown, pause_stamp(provider, calls), f"The pause of {calls} at {provider.name}")
                    state.resumed_at = max(tx.now, state.resumed_at or tx.now)
                    if calls == "submits":
                        provider_health.note_submits_resumed(state, tx.now)
                setattr(state, f"{calls}_paused", paused)
                AuditEntry.record(actor, f"provider.{calls}_{'paused' if paused else 'resumed'}", provider.name)
                state.wake_queue(tx.now)
                changed.append(calls)
    return changed


def pause_stamp(provider: Provider, calls: str) -> str:
    """Tells the latest pause of "submits" or "reads" from earlier ones, by its entry in the audit log."""
    entries = AuditEntry.objects.filter(action=f"provider.{calls}_paused", subject=provider.name)
    return stamp_of(entries.aggregate(latest=Max("pk"))["latest"])


def try_again_now(provider: Provider) -> None:
    """Stops backing off and repeats the failed calls without their wait, after a repair such as a new key."""
    with open_transaction([provider.pk]) as tx:
        state = tx.states[provider.pk]
        provider_health.note_repair(state, tx.now)
        manual.hurry_after_repair(provider.pk, tx.now)
        state.listing = Listing()
        lost_submits.look_for_all(tx, state)


def can_hurry(blocked: Blocked | None, state: ProviderState, now: datetime) -> bool:
    """Says whether a person may cut this wait short: never one that the provider has asked for."""
    if blocked is None or blocked.until is None or blocked.until <= now or state.stop(now, submits=True):
        return False
    return not blocked.asked and blocked.until in state.admission.next_tries()


def try_one_now(actor: Actor, provider: Provider, planned_at: datetime) -> None:
    """Brings the queue's next try forward.

    `planned_at` is the try that the person saw, so that a second click or a stale page sends no second task.
    """
    actor.require(Role.OPERATOR)
    with open_transaction([provider.pk]) as tx:
        state = tx.states[provider.pk]
        seen = [wait for wait in state.admission.waits() if wait.until == planned_at]
        if not any(can_hurry(wait, state, tx.now) for wait in seen):
            raise Refused("superseded", "Nothing was sent, because the queue has changed since that page was shown.")
        state.admission.repaired(tx.now)
        state.wake_queue(tx.now)
        AuditEntry.record(actor, "provider.queue_tried", provider.name, "The next try was brought forward.")


def move_tasks(actor: Actor, tasks: QuerySet[Task], version: ProfileVersion) -> int:
    """Moves the unfinished ones among `tasks` to a profile's version, and returns how many that was.

    One that has a later version of that profile stays.
    """
    actor.require(Role.ADMIN)
    as_new = version.profile.versions.filter(number__gte=version.number)
    waiting = tasks.filter(status__in=UNFINISHED).exclude(profile_version__in=as_new)
    moved = 0
    for provider_id in list(waiting.order_by().values_list("provider_id", flat=True).distinct()):
        ids = list(waiting.filter(provider_id=provider_id).values_list("pk", flat=True))
        for start in range(0, len(ids), _BATCH):
            with open_transaction([provider_id]) as tx:
                for task in tx.load(waiting.filter(pk__in=ids[start : start + _BATCH])):
                    manual.move_to_profile(tx, task, version)
                    moved += 1
    AuditEntry.record(actor, "profile.tasks_moved", version.profile.name, f"{moved} to version {version.number}.")
    return moved


def hint(provider: Provider, provider_task_id: str) -> None:
    """Brings forward the read of the task that a provider's callback has named.

    Repeats and unknown ids take no lock.
    """
    named = Task.objects.holding(provider.pk, provider_task_id).filter(provider_task_id=provider_task_id)
    if manual.open_to_hints(named).exists():
        with open_transaction([provider.pk]) as tx:
            for task in tx.load(manual.open_to_hints(named)):
                manual.hint(tx, task)


def take_over_from(dead_worker: str) -> None:
    """Ends the leases of a poller that is known to be dead, so that nobody waits for them to run out."""
    _end_list_leases(dead_worker)
    leased = Task.objects.filter(lease_until__isnull=False, lease_holder=dead_worker)
    for provider_id in set(leased.values_list("provider_id", flat=True)):
        try:
            with open_transaction([provider_id]) as tx:
                manual.expire_leases(tx, tx.load(leased.filter(provider_id=provider_id)))
        except DATABASE_TROUBLE:
            raise
        except Exception:  # the leases run out by themselves, and the poller then sets the faulty row aside
            logger.exception("take_over_failed", extra={"fields": {"provider": provider_id}})


def _end_list_leases(dead_worker: str) -> None:
    for provider_id in ProviderState.objects.filter(listing_state__holder=dead_worker).values_list("pk", flat=True):
        with open_transaction([provider_id]) as tx:
            for state in tx.states.values():
                if state.listing.holder == dead_worker:
                    state.listing.lease_until, state.listing.holder = None, ""


def call_for_no_task(call: PlannedCall) -> CallResult:
    """Makes a call within the provider's limits. A 429 slows it, but any other failure may be the id's fault."""
    with call_slot(call.account, call.timeout, background=False):
        result = perform_now(call)
    if result.parsed.outcome is Outcome.THROTTLED:
        with open_transaction([call.account.provider_id]) as tx:
            for state in tx.states.values():
                provider_health.slow_down(state, result)
    return result
