from collections import Counter
from decimal import Decimal

from tasks_app.accounts import tokens
from tasks_app.models import Attempt, Charge, DayTotal, Task
from tasks_app.models.costs import joined
from tasks_app.rules.roles import COMMAND_LINE
from tasks_app.rules.spending import WAITING

COST = {"by": "input.model", "prices": {"*": 0.05, "hd-*": 0.1}, "units": "input.seconds"}
CHARGED = {**COST, "charged": "body.credits", "charged_unit": 0.01}
VIDEO = {"model": "hd-2", "seconds": 2}  # 0.20
DAY = 86400


def cost(world, task):
    found = world.get(task)["cost"]
    return found and (str(Decimal(found["amount"]).normalize()), found["estimated"])


def token(name="bot", role="client", **limits):
    return tokens.create_token(COMMAND_LINE, name, role, **limits)[1]


def order(world, secret, input=VIDEO, **fields):
    """The new task's id, or the code of the refusal."""
    reply = world.api("POST", "/tasks", {"provider": world.name, "input": input, **fields}, token=secret).json()
    return reply.get("id") or reply["code"]


def assert_books_balance():
    """The charges are the attempts that may be billed, and the totals are the charges and the waiting tasks."""
    billed = {}
    for attempt in Attempt.objects.exclude(model=None).select_related("task"):
        is_current = attempt.number == attempt.task.attempt
        state = attempt.task if is_current else attempt
        if state.accepted_at or state.may_be_accepted or state.charged is not None or (is_current and state.sending):
            billed[attempt.task_id, attempt.number] = state.amount
    assert {(it.task_id, it.attempt): it.amount for it in Charge.objects.all()} == billed

    expected = Counter()
    for charge in Charge.objects.all():
        expected[charge.provider_id, charge.day] += charge.amount or 0
    for task in Task.objects.waiting():
        expected[task.provider_id, WAITING] += task.estimate or 0
    totals = Counter()
    for total in DayTotal.objects.all():
        totals[total.provider_id, total.day] += joined(total.whole, total.billionths)
    assert totals == expected
