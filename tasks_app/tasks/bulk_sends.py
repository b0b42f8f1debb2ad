"""What has become of the attempts that a bulk retry or resubmit queued. Its own work ends there, before any is sent."""

from collections import Counter
from collections.abc import Iterable
from enum import StrEnum
from typing import Any

from django.db.models import BigIntegerField, Case, Count, F, OuterRef, Q, QuerySet, Subquery, Value, When
from django.db.models.functions import Coalesce

from tasks_app.models import Attempt, BulkItem, BulkRun, Provider, Task, clock
from tasks_app.rules.admission import Blocker
from tasks_app.rules.phase import Phase
from tasks_app.rules.roles import Action
from tasks_app.tasks import describe

QUEUEING_ACTIONS = (Action.RETRY, Action.RESUBMIT)


class Stage(StrEnum):
    QUEUED = "queued"
    SENDING = "sending"
    UNCERTAIN = "uncertain"
    ACCEPTED = "accepted"
    UNACCEPTED = "unaccepted"  # it ended, and no provider took it
    DELETED = "deleted"


def _staged(items: QuerySet[BulkItem]) -> QuerySet[Any]:
    """The items that queued an attempt, each with that attempt's task as `queued_task_id`, and its `stage`."""
    is_retry = Q(run__action=Action.RETRY)
    successor = Subquery(Task.objects.filter(pk=OuterRef("task_id")).values("resubmitted_as_id"))
    taken = When(accepted_at__isnull=False, then=Value(Stage.ACCEPTED.value))
    uncertain = When(may_be_accepted=True, then=Value(Stage.UNCERTAIN.value))
    sending = When(phase=Phase.SENDING, then=Value(Stage.SENDING.value))
    queued = When(phase=Phase.WAITING, then=Value(Stage.QUEUED.value))
    otherwise = Value(Stage.UNACCEPTED.value)
    current = Task.objects.filter(pk=OuterRef("queued_task_id"), attempt=OuterRef("queued_attempt"))
    earlier = Attempt.objects.filter(task_id=OuterRef("queued_task_id"), number=OuterRef("queued_attempt"))
    return items.filter(state=BulkItem.State.DONE, run__action__in=QUEUEING_ACTIONS).annotate(
        queued_task_id=Case(When(is_retry, then=F("task_id")), default=successor, output_field=BigIntegerField()),
        queued_attempt=Case(When(is_retry, then=F("attempt") + 1), default=1, output_field=BigIntegerField()),
        stage=Coalesce(
            Subquery(current.values(stage=Case(taken, sending, uncertain, queued, default=otherwise))),
            Subquery(earlier.values(stage=Case(taken, uncertain, default=otherwise))),
            Value(Stage.DELETED.value),
        ),
    )


def count_stages(run: BulkRun) -> tuple[Counter[str], int]:
    """How many of the run's attempts are at each stage, and how many of the accepted ones are billed anew."""
    stages, billed = Counter[str](), 0
    for stage, is_billed, count in _staged(run.items.all()).values_list("stage", "billed").annotate(n=Count("*")):
        stages[stage] += count
        billed += count if is_billed and stage == Stage.ACCEPTED else 0
    return stages, billed


def accepted(run: BulkRun) -> QuerySet[BulkItem]:
    """The items whose attempts a provider has accepted."""
    return run.items.filter(pk__in=_staged(run.items.all()).filter(stage=Stage.ACCEPTED).values("pk"))


def at_stage(run_id: int, stage: Stage) -> Q:
    """Matches the run's tasks at that stage. After a resubmit, these are the new tasks."""
    return Q(pk__in=_staged(BulkItem.objects.filter(run_id=run_id)).filter(stage=stage).values("queued_task_id"))


def count_queued(run_ids: Iterable[int]) -> Counter[int]:
    """How many attempts each run still has in a queue."""
    waiting = Task.objects.waiting()
    likely = Q(task_id__in=waiting.values("pk")) | Q(task_id__in=waiting.values("resubmitted_from"))
    queued = _staged(BulkItem.objects.filter(likely, run__in=run_ids)).filter(stage=Stage.QUEUED)
    return Counter(dict(queued.values_list("run_id").annotate(n=Count("*"))))


def holds_on(tasks: Q) -> Counter[tuple[str, Blocker]]:
    """How many of these tasks each provider's queue holds back, or would, and by what."""
    cells = list(Task.objects.filter(tasks).values_list("provider_id", "workload").annotate(n=Count("*")))
    providers = Provider.objects.select_related("state").in_bulk({provider_id for provider_id, *_ in cells})
    held, now = Counter[tuple[str, Blocker]](), clock.now()
    for provider_id, workload, count in cells:
        provider = providers[provider_id]
        if blocked := describe.queue_blocked(provider.state, workload, now):
            held[provider.name, blocked.by] += count
    return held


def held_for_cost(tasks: Q) -> Counter[tuple[str, Blocker]]:
    """How many of these waiting tasks a budget holds, at each provider."""
    held, waiting = Counter[tuple[str, Blocker]](), Task.objects.filter(tasks)
    for provider in Provider.objects.filter(pk__in=waiting.values("provider_id")).select_related("state"):
        if (admission := provider.state.admission).is_under_a_budget:
            own = waiting.filter(provider=provider)
            held[provider.name, Blocker.BUDGET] = own.count() - own.within_budgets(admission).count()
    return +held
