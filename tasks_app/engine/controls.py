"""What is done to a provider's tasks as a whole."""

import logging

from django.db.models import QuerySet

from tasks_app.engine import health
from tasks_app.engine.lifecycle import reading, steering
from tasks_app.engine.lifecycle.ledger import open_ledger
from tasks_app.models import DATABASE_TROUBLE, AuditEntry, ProfileVersion, Provider, Task
from tasks_app.rules.roles import Actor, Role
from tasks_app.rules.statuses import UNFINISHED, Flag

logger = logging.getLogger("longwatch")

_BATCH = 200


def set_paused(actor: Actor, provider: Provider, *, submits: bool | None = None, reads: bool | None = None) -> None:
    """None leaves that kind of call as it is. A pause holds the poller's calls, not a person's."""
    actor.require(Role.OPERATOR)
    with open_ledger([provider.pk]) as ledger:
        traffic = ledger.traffic[provider.pk]
        for calls, paused in {"submits": submits, "reads": reads}.items():
            if paused is not None and paused != getattr(traffic, f"{calls}_paused"):
                setattr(traffic, f"{calls}_paused", paused)
                AuditEntry.record(actor, f"provider.{calls}_{'paused' if paused else 'resumed'}", provider.name)
                traffic.wake_queue(ledger.now)
                if not paused:
                    traffic.resumed_at = max(ledger.now, traffic.resumed_at or ledger.now)
                    if calls == "submits":
                        health.note_submits_resumed(traffic, ledger.now)


def try_again_now(provider: Provider) -> None:
    """After a repair, such as a new key: stop backing off, and repeat the failed calls without their wait."""
    with open_ledger([provider.pk]) as ledger:
        traffic = ledger.traffic[provider.pk]
        health.note_repair(traffic, ledger.now)
        steering.hurry_after_repair(provider.pk, ledger.now)


def settle_mapped_words(provider_id: int) -> float | None:
    """A job. Judges a batch of the tasks under an unknown word by the provider's newest definition."""
    with open_ledger([provider_id]) as ledger:
        if provider_id not in ledger.traffic:
            return None
        flagged = Task.objects.flagged(Flag.UNKNOWN_STATUS).filter(provider_id=provider_id)
        tasks = ledger.load(flagged.exclude(judged_version=ledger.account(provider_id).version)[:_BATCH])
        for task in tasks:
            reading.judge_stored_word(ledger, task)
    return 0 if len(tasks) == _BATCH else None


def move_tasks(actor: Actor, tasks: QuerySet[Task], version: ProfileVersion) -> int:
    """Moves the unfinished ones among `tasks` to a profile's version, and returns how many that was."""
    actor.require(Role.ADMIN)
    waiting = tasks.filter(status__in=UNFINISHED).exclude(profile_version=version)
    moved = 0
    for provider_id in list(waiting.order_by().values_list("provider_id", flat=True).distinct()):
        ids = list(waiting.filter(provider_id=provider_id).values_list("pk", flat=True))
        for start in range(0, len(ids), _BATCH):
            with open_ledger([provider_id]) as ledger:
                for task in ledger.load(Task.objects.filter(pk__in=ids[start : start + _BATCH], status__in=UNFINISHED)):
                    steering.move_to_profile(ledger, task, version)
                    moved += 1
    AuditEntry.record(actor, "profile.tasks_moved", version.profile.name, f"{moved} to version {version.number}.")
    return moved


def hint(provider: Provider, provider_task_id: str) -> None:
    """A provider's callback named this id. Repeats and unknown ids take no lock."""
    named = Task.objects.holding(provider.pk, provider_task_id).filter(provider_task_id=provider_task_id)
    if steering.open_to_hints(named).exists():
        with open_ledger([provider.pk]) as ledger:
            for task in ledger.load(steering.open_to_hints(named)):
                steering.hint(ledger, task)


def take_over_from(dead_shift: str) -> None:
    """The shift's process is known to be dead, so its calls need not wait for their leases to run out."""
    leased = Task.objects.filter(lease_until__isnull=False, lease_holder=dead_shift)
    for provider_id in set(leased.values_list("provider_id", flat=True)):
        try:
            with open_ledger([provider_id]) as ledger:
                steering.expire_leases(ledger, ledger.load(leased.filter(provider_id=provider_id)))
        except DATABASE_TROUBLE:
            raise
        except Exception:  # the leases run out by themselves, and the poller then sets the faulty row aside
            logger.exception("take_over_failed", extra={"fields": {"provider": provider_id}})
