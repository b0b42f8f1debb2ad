"""Taking ended tasks out of what needs attention, and bringing them back. `attention` has the rule itself."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

from django.db.models import Count, Max, QuerySet, Sum, Value
from django.db.models.functions import Greatest

from tasks_app.common.stamps import require_unchanged, stamp_of
from tasks_app.health import attention
from tasks_app.models import AuditEntry, Note, Provider, Task
from tasks_app.rules.healthwords import counted
from tasks_app.rules.roles import Actor, Role
from tasks_app.tasks.transaction import open_transaction

_BATCH = 1000
_MOST_NAMED = 20  # in the audit log; each task has a note of its own

# What the database adds up to tell one set of tasks from another, so that a page need not name thousands.
TOTALS = {"count": Count("*"), "ids": Sum("pk"), "attempts_made": Sum("attempt"), "until": Max("changed_at")}


@dataclass(frozen=True)
class Shown:
    """The tasks that a page showed. Those that came to be like them after `until` were not among them."""

    until: datetime
    stamp: str

    @classmethod
    def of_totals(cls, parts: Iterable[Mapping[str, Any]]) -> Self:
        """Sums up the `TOTALS` of one or more sets of tasks."""
        parts = list(parts)
        sums = [int(sum(part[name] for part in parts)) for name in ("count", "ids", "attempts_made")]
        return cls(max(part["until"] for part in parts), stamp_of(*sums))

    @classmethod
    def of_task(cls, task: Task) -> Self:
        return cls.of_totals([{"count": 1, "ids": task.pk, "attempts_made": task.attempt, "until": task.changed_at}])


def set_dismissed(actor: Actor, provider: Provider, tasks: QuerySet[Task], shown: Shown, *, dismissed: bool) -> int:
    """Dismisses exactly the tasks that were shown, or brings them back, and returns how many they are."""
    actor.require(Role.OPERATOR)
    with open_transaction([provider.pk]) as tx:
        eligible = attention.dismissible(tx.now) if dismissed else attention.dismissed(tx.now)
        tasks = tasks.filter(eligible, provider=provider, changed_at__lte=shown.until)
        totals = tasks.aggregate(**TOTALS)
        current = Shown.of_totals([totals]).stamp if totals["count"] else "nothing"
        require_unchanged(shown.stamp, current, "What needs attention")

        uids = dict(tasks.order_by("pk").values_list("pk", "uid"))
        ids = list(uids)
        at = Greatest(Value(tx.now), "changed_at") if dismissed else None  # in case the clock has stepped back
        for start in range(0, len(ids), _BATCH):
            tx.update(Task.objects.filter(pk__in=ids[start : start + _BATCH]), dismissed_at=at)
        kind = Note.Kind.DISMISSED if dismissed else Note.Kind.BROUGHT_BACK
        for pk in ids:
            tx.add(Note(task_id=pk, at=tx.now, author=actor.name, kind=kind))
        AuditEntry.record(actor, f"task.{kind}", provider.name, _named(list(uids.values())))
    return len(ids)


def _named(uids: list[str]) -> str:
    more = " and more" if len(uids) > _MOST_NAMED else ""
    return f"{counted(len(uids))}: {', '.join(uids[:_MOST_NAMED])}{more}."
