import csv
import io
from collections import Counter
from decimal import Decimal

from asgiref.sync import async_to_sync

from tasks_app.accounts import tokens
from tasks_app.common.money import ONE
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


def billed_attempts():
    """The amount of each attempt that may be billed, by task and number, without a look at the books."""
    billed = {}
    for attempt in Attempt.objects.exclude(model=None).select_related("task"):
        is_current = attempt.number == attempt.task.attempt
        state = attempt.task if is_current else attempt
        if state.accepted_at or state.may_be_accepted or state.charged is not None or (is_current and state.sending):
            billed[attempt.task_id, attempt.number] = state.amount
    return billed


def assert_books_balance():
    """The charges are the attempts that may be billed, and the totals are the charges and the waiting tasks."""
    assert {(it.task_id, it.attempt): it.amount for it in Charge.objects.all()} == billed_attempts()

    expected = Counter()
    for charge in Charge.objects.all():
        expected[charge.provider_id, charge.day] += charge.amount or 0
    for task in Task.objects.waiting():
        expected[task.provider_id, WAITING] += task.estimate or 0
    totals = Counter()
    for total in DayTotal.objects.all():
        totals[total.provider_id, total.day] += joined(total.whole, total.billionths)
    assert totals == expected


def assert_spend_page_sums_the_attempts(operator):
    """The page, each of its tables and each of its files give the sum of the attempts."""
    billed, page = billed_attempts(), operator.get("/spend/").context
    expected = (len(billed), sum(billed.values()))

    def total(parts):
        return sum(part.attempts for part in parts), sum(part.amount for part in parts)

    assert total([page["total"]]) == total([part for *_, part in page["series"]]) == expected
    assert total([column["spending"].total for column in page["chart"]["columns"]]) == expected
    assert total([part for *_, part in page["waste"]]) == total([page["wasted"]])
    *tables, by_tag = page["tables"]
    assert [total([row.total for row in table.rows]) for table in tables] == [expected] * 3
    for row in by_tag.rows:
        tagged = set(Task.objects.filter(tags__name=row.name or None).values_list("pk", flat=True))
        assert row.total.amount == sum(amount for (task, _), amount in billed.items() if task in tagged)
    for kind in ("day", "provider", "model", "caller", "attempt"):
        assert sum(Decimal(row["cost"]) for row in spend_rows(operator, kind)) * ONE == expected[1]


def spend_rows(operator, kind, query=""):
    """The rows of one of the Spend page's files."""
    return csv_rows(operator.get(f"/spend/{kind}.csv?{query}"))


def csv_rows(response):
    async def read():
        return b"".join([chunk async for chunk in response.streaming_content])

    return list(csv.DictReader(io.StringIO(async_to_sync(read)().decode("utf-8-sig"))))
