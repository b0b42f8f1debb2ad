"""What a task costs: the estimate that each attempt is made with, and the charge that replaces it."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from django.db.models import Q

from tasks_app.background import jobs
from tasks_app.common import money
from tasks_app.common.stamps import ChangedMeanwhile
from tasks_app.models import Payload, Task
from tasks_app.providers.account import account_of, definition_of
from tasks_app.providers.costs import Quote
from tasks_app.rules.statuses import ENDINGS, IN_PROGRESS, Status
from tasks_app.tasks.calls import Observation
from tasks_app.tasks.transaction import TaskTransaction, open_transaction

_AT_ONCE = 50
_INPUTS_AT_ONCE = 4


class TaskCost(NamedTuple):
    amount: int
    is_estimate: bool

    def __str__(self) -> str:
        return f"{'about ' if self.is_estimate else ''}{money.shown(self.amount)}"


def cost_of(task: Task) -> TaskCost | None:
    """Sums the task's attempts that were, or may have been, accepted. None if none of them has a known cost."""
    amounts = [task.earlier_cost, task.amount if task.cost_day else None]
    known = [amount for amount in amounts if amount is not None]
    is_estimate = task.earlier_cost_is_estimate or bool(task.cost_day and task.is_estimate)
    return TaskCost(sum(known), is_estimate) if known else None


def quote(task: Task, task_input: Any) -> Quote:
    """Prices an input for this task, at its provider's present prices."""
    account = account_of(task.provider)
    return account.definition.cost.quote(account.scope(task) | {"input": task_input})


def quote_again(task: Task) -> Quote:
    """Prices another run of the task's own input. That is loaded only if the price depends on it."""
    cost = account_of(task.provider).definition.cost
    if not cost.uses_input or task.input_id is None:
        return quote(task, None)
    if not cost.prices and task.model is not None:
        return Quote(task.model, None, "the provider has no prices")
    return quote(task, task.input.value) if task.input else Quote(task.model or "", None, "its input is gone")


def quotes_of_inputs(tasks: Iterable[Task]) -> dict[int, Quote]:
    """Prices each task's own input, by its id, with few inputs in memory at once. One whose input is gone has none."""
    quotes, by_input = {}, {}
    for task in tasks:
        if task.input_id and definition_of(task.provider).cost.uses_input:
            by_input[task.input_id] = task
        else:
            quotes[task.pk] = quote(task, None)
    for payload in Payload.objects.filter(pk__in=list(by_input)).iterator(chunk_size=_INPUTS_AT_ONCE):
        quotes[by_input[payload.pk].pk] = quote(by_input[payload.pk], payload.value)
    return quotes


def as_shown(estimate: int | None) -> str:
    """An estimate as a form sends it back."""
    return "" if estimate is None else money.as_text(estimate)


def refusal_if_repriced(shown: str | None, quoted: Quote) -> ChangedMeanwhile | None:
    """Refuses an attempt whose estimate is not the one that was `shown`. That is None for a caller that had no page."""
    if shown is None or shown == as_shown(quoted.estimate):
        return None
    cost = "The cost is unknown" if quoted.estimate is None else f"This costs about {money.shown(quoted.estimate)}"
    return ChangedMeanwhile(f"{cost}, which is not what was shown, so nothing was sent.")


def set_quote(task: Task, quoted: Quote, payer: str) -> None:
    task.model, task.estimate, task.payer = quoted.model, quoted.estimate, payer


def close_attempt(tx: TaskTransaction, task: Task) -> None:
    """Adds the present attempt to the task's earlier ones. Call it before the next attempt starts."""
    tx.write_tasks()
    tx.ledger.close_attempt(task)
    if cost := cost_of(task):
        task.earlier_cost = min(cost.amount, money.LARGEST)
    task.earlier_cost_is_estimate |= bool(task.cost_day and task.is_estimate)


def note_charge(tx: TaskTransaction, task: Task, observation: Observation) -> None:
    """Takes the charge from a reply about the task's job.

    Many APIs say 0 until a job has ended, so only an ending's 0 is believed, and only while that ending stands. An
    amount is worked out when its number is first seen, so that a later price changes no history.
    """
    parsed = observation.parsed
    if task.charged_number == 0 and parsed.outcome in IN_PROGRESS and task.status != Status.SUCCEEDED:
        forget_charge(tx, task)
    number, has_ended = parsed.charge, (parsed.ending or parsed).outcome in ENDINGS
    if number is None or number == task.charged_number or not (number or has_ended):
        return
    model = quote_again(task).model if task.model is None else task.model
    amount = observation.call.account.definition.cost.amount_charged(number, model)
    if amount is None:
        return
    if task.model is None:  # it is only watched, or was sent before costs were kept
        task.model, task.payer, task.shares_job = model, task.caller_name, _is_costed_elsewhere(tx, task)
    task.charged_number, task.charged = number, amount
    tx.copy_to_attempt(task)
    if (state := tx.state_of(task)).queue_due_at:
        state.wake_queue(tx.now)  # a refund may make room under the budget


def forget_charge(tx: TaskTransaction, task: Task) -> None:
    """Has the estimate count again, since the reply that gave the charge no longer holds."""
    task.charged_number = task.charged = None
    tx.copy_to_attempt(task)


def _is_costed_elsewhere(tx: TaskTransaction, task: Task) -> bool:
    tx.write_tasks()
    others = Task.objects.holding(task.provider_id, task.provider_task_id).exclude(pk=task.pk)
    return others.filter(~Q(provider_task_id=task.provider_task_id) | Q(id_reused_at=None, cost_day__gt=0)).exists()


@jobs.job("Pricing the waiting tasks", "/providers/")
def price_waiting(provider_id: int, after_id: int = 0) -> None:
    """Gives an estimate to the waiting tasks that have none, once their provider has new prices."""
    unpriced = Task.objects.filter(provider_id=provider_id, pk__gt=after_id, estimate=None, queued_at__isnull=False)
    seen = list(unpriced.select_related("provider").order_by("pk")[:_AT_ONCE])
    quotes = quotes_of_inputs(seen)  # inputs are loaded outside the lock
    if not seen:
        return
    with open_transaction([provider_id]) as tx:
        for task in tx.load(unpriced.filter(pk__in=quotes)):
            set_quote(task, quotes[task.pk], task.payer_name)
            tx.copy_to_attempt(task)
        jobs.enqueue(price_waiting, provider_id, seen[-1].pk)
