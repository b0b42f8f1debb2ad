"""The counts and lists on a bulk action's preview and on its progress."""

from collections import Counter
from typing import Any

from django.core.paginator import Paginator
from django.db.models import Case, Count, Max, Min, Q, When

from tasks_app.common import money
from tasks_app.models import BulkItem, BulkRun, Provider, Task, clock
from tasks_app.models.costs import joined, sum_in_parts
from tasks_app.providers.account import definition_of
from tasks_app.rules.admission import Blocker
from tasks_app.tasks import budgets, bulk_job, bulk_sends
from tasks_app.tasks.bulk_sends import Stage
from tasks_app.web.billing import is_priced
from tasks_app.web.queue.words import reason_of
from tasks_app.web.tasklist.links import tasks_url
from tasks_app.web.ui.labels import HOLD_LABELS

State = BulkItem.State

LISTED_AT_ONCE = 20
_COST = {"count": Count("*"), "priced": Count("estimate"), **sum_in_parts("estimate")}
_STAGE_LABELS = {
    Stage.QUEUED: "In the queue. Nothing has been accepted or billed yet.",
    Stage.SENDING: "Sent, and waiting for the provider's answer.",
    Stage.UNCERTAIN: "Sent, with no clear answer. The provider may have accepted and billed it.",
    Stage.ACCEPTED: "Accepted by the provider.",
    Stage.UNACCEPTED: "Never accepted: cancelled, expired or refused first.",
    Stage.DELETED: "Deleted since.",
}


def tally(run: BulkRun) -> dict[str, Any]:
    """The run's tasks by state and by cause, with the address that lists each group."""

    def url(part: str) -> str:
        return tasks_url(only=f"bulk:{run.pk}{part}")

    cells: Any = run.items.values("state", "code").annotate(
        bills=Count("pk", filter=Q(billed=True)), why=Min("message"), last_why=Max("message"), **_COST
    )
    has_prices = _has_prices(run)
    groups: dict[str, list[dict[str, Any]]] = {state: [] for state in State.values}
    count, billed = Counter[str](), Counter[str]()
    for group in cells.order_by("-count"):
        state = group["state"]
        cost = _cost_in_words(group) if has_prices else ""
        groups[state].append({**group, "url": url(f":{state}:{group['code']}"), "cost": cost})
        count[state] += group["count"]
        billed[state] += group["bills"]
    waiting = run.items.filter(state=State.WAITING).values("provider_id")
    providers = Provider.objects.filter(pk__in=waiting).select_related("state").order_by("name")
    left, taken = count[State.WAITING] + count[State.ACTING], count[State.DONE] + count[State.REFUSED]
    return {
        "groups": groups,
        "has_prices": has_prices,
        "count": count,
        "billed": billed,
        "left": left,
        "taken": taken,
        "eligible": left + taken,
        "matched": count.total(),
        "skipped": count[State.SKIPPED] + count[State.DOUBTFUL],
        "holds": [(it.name, HOLD_LABELS[hold]) for it in providers if (hold := bulk_job.hold_on(run, it))],
        "urls": {
            "matched": url(""),
            "left": url(":waiting,acting"),
            "skipped": url(":skipped,doubtful"),
            "done": url(":done"),
            "refused": url(":refused"),
        },
    }


def _has_prices(run: BulkRun) -> bool:
    """Whether the run queues attempts at any provider that has prices."""
    if run.action not in bulk_sends.QUEUEING_ACTIONS:
        return False
    return any(map(is_priced, Provider.objects.filter(pk__in=run.items.values("provider_id"))))


def _cost_in_words(sums: dict[str, Any]) -> str:
    """Words the aggregates `_COST` of some items."""
    unknown = sums["count"] - sums["priced"]
    if unknown and not sums["priced"]:
        return "an unknown cost"
    known = f"about {money.shown(joined(sums['whole'], sums['billionths']))}"
    return f"{known}, plus {unknown:,} of unknown cost" if unknown else known


def _budget_waits(run: BulkRun) -> list[tuple[str, str]]:
    """Each provider whose budget has no room for all the eligible tasks, and the warning."""
    cells = run.items.filter(state=State.WAITING).values_list("provider_id").annotate(**sum_in_parts("estimate"))
    amounts = {provider_id: joined(*parts) for provider_id, *parts in cells}
    waits = (
        (provider.name, budgets.foreseen_wait(provider.pk, definition_of(provider), amounts[provider.pk], clock.now()))
        for provider in Provider.objects.filter(pk__in=amounts).order_by("name")
    )
    return [(name, warning) for name, warning in waits if warning]


def of_preview(run: BulkRun, page_number: str | None) -> dict[str, Any]:
    """A page of the chosen tasks, with the eligible ones first, and what would hold them in their queues."""
    rank = Case(When(state=State.WAITING, then=0), When(state=State.DOUBTFUL, then=1), default=2)
    page = Paginator(run.items.order_by(rank, "-task_id"), LISTED_AT_ONCE).get_page(page_number)
    tasks = Task.objects.select_related("provider").in_bulk([item.task_id for item in page])
    figures: dict[str, Any] = {"page": page, "listed": [(item, tasks.get(item.task_id)) for item in page]}
    if run.action in bulk_sends.QUEUEING_ACTIONS:
        chosen = Q(pk__in=run.items.exclude(state=State.SKIPPED).values("task_id"))
        figures["queue_holds"] = _queue_holds(bulk_sends.holds_on(chosen))
    if _has_prices(run):
        sums = run.items.filter(state=State.WAITING).aggregate(**_COST)
        figures["cost"] = _cost_in_words(sums) if sums["count"] else ""
        figures["budget_waits"] = _budget_waits(run)
    return figures


def of_sends(run: BulkRun) -> dict[str, Any]:
    """Where the attempts stand that the run has queued, if it is of a kind that does."""
    if run.action not in bulk_sends.QUEUEING_ACTIONS:
        return {"unanswered": 0}
    count, billed = bulk_sends.count_stages(run)
    urls = {stage.value: tasks_url(only=f"queued_by:{run.pk}:{stage}") for stage in Stage}
    stages = [{"count": count[it], "why": _STAGE_LABELS[it], "url": urls[it]} for it in Stage if count[it]]
    cost = _cost_in_words(bulk_sends.accepted(run).aggregate(**_COST)) if billed and _has_prices(run) else ""
    queued = bulk_sends.at_stage(run.pk, Stage.QUEUED)
    held = bulk_sends.holds_on(queued) + bulk_sends.held_for_cost(queued) if count[Stage.QUEUED] else Counter()
    return {
        "sends": {"count": count, "billed": billed, "cost": cost, "urls": urls, "stages": stages},
        "queued": count[Stage.QUEUED],
        "unanswered": count[Stage.QUEUED] + count[Stage.SENDING],
        "queue_holds": _queue_holds(held),
    }


def _queue_holds(counts: Counter[tuple[str, Blocker]]) -> list[dict[str, object]]:
    held = counts.most_common()
    return [{"provider": name, "count": count, "reason": reason_of(blocker)} for (name, blocker), count in held]
