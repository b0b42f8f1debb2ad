"""The books. `tasks.ledger` writes them, and they outlive their tasks."""

from typing import Any

from django.db import models
from django.db.models import F, Q, Sum

from tasks_app.common.money import ONE

# The index that `spend.sums` reads in place of the table, and whose order spares it a sort. The tags are not in
# it, since they can be longer than PostgreSQL lets an entry be.
CHARGE_ORDER = ("day", "provider_id", "bought", "is_estimate", "model", "caller", "amount")


class Charge(models.Model):
    """An attempt that was, or may have been, accepted, with its cost."""

    # Ids are never used twice, so these two still tell tasks apart once retention has deleted them.
    task = models.ForeignKey("Task", models.DO_NOTHING, related_name="charges", db_constraint=False, db_index=False)
    chain = models.BigIntegerField()  # the first task's id, among those linked by resubmits
    attempt = models.PositiveIntegerField()

    provider = models.ForeignKey("Provider", models.CASCADE, related_name="charges", db_index=False)
    model = models.TextField(blank=True)
    caller = models.CharField(max_length=200)
    tags = models.TextField()  # a sorted JSON list
    batch = models.CharField(max_length=32, null=True)  # its `uid`

    day = models.PositiveIntegerField()  # on which it was sent; see `rules.spending.day_number`
    amount = models.BigIntegerField(null=True)
    is_estimate = models.BooleanField()
    bought = models.CharField(max_length=12)  # a `Yield`

    class Meta:
        constraints = [models.UniqueConstraint(fields=["task", "attempt"], name="one_charge_an_attempt")]
        indexes = [
            models.Index(fields=["batch"], condition=Q(batch__isnull=False), name="charge_batch"),
            models.Index(fields=CHARGE_ORDER, name="charge_sums"),
            models.Index(fields=["chain", "task", "bought"], condition=Q(task__gt=F("chain")), name="charge_resubmit"),
        ]


class DayTotal(models.Model):
    """The sum of one payer's attempts at one provider on one day, so that a budget's check reads a few rows."""

    day = models.PositiveIntegerField()  # or `rules.spending.WAITING`
    provider = models.ForeignKey("Provider", models.CASCADE, related_name="day_totals", db_index=False)
    payer = models.CharField(max_length=200)
    # The amounts' whole units and their billionths are summed apart, so that no number of them overflows a column.
    whole = models.BigIntegerField()
    billionths = models.BigIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["provider", "day", "payer"], name="one_total_a_day")]
        indexes = [models.Index(fields=["payer", "day"], name="total_payer")]


def sum_in_parts(column: str = "amount") -> dict[str, Any]:
    """The aggregates `whole` and `billionths` of a column of amounts, which `joined` puts together."""
    return {"whole": Sum(F(column) / ONE), "billionths": Sum(F(column) % ONE)}


def joined(whole: int | None, billionths: int | None) -> int:
    return int(whole or 0) * ONE + int(billionths or 0)
