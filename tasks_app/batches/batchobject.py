"""A batch as programs see it: in the API, the event feed and webhooks."""

from datetime import datetime
from typing import Self

from pydantic import BaseModel, Field

from tasks_app.batches.checking import Price
from tasks_app.batches.progress import Progress
from tasks_app.batches.rest import lapses_at, price_of_the_rest
from tasks_app.common import money
from tasks_app.models import Batch
from tasks_app.rules.statuses import Status
from tasks_app.tasks.taskobject import CostObject


class PriceObject(BaseModel):
    estimate: str | None = Field(description="What the rows that have a price are expected to cost; null if none has.")
    unpriced: int = Field(description="The rows that have no price.")

    @classmethod
    def of(cls, price: Price) -> Self:
        return cls(estimate=None if price.amount is None else money.as_text(price.amount), unpriced=price.unpriced)


class RestObject(PriceObject):
    lapses_at: datetime | None = Field(description="When they are discarded, unless they have been released.")


class BatchObject(BaseModel):
    id: str
    name: str | None
    provider: str
    workload: str | None
    tags: list[str]
    caller: str
    total: int = Field(description="Its rows: the sum of `counts`, `unreleased`, `discarded` and `deleted`.")
    counts: dict[Status, int] = Field(description="Each released row, by the status of the task that stands for it.")
    unreleased: int = Field(description="The rows after `first`, until they are released or discarded.")
    rest: RestObject | None = Field(description="About those rows, at the present prices.")
    discarded: int
    deleted: int = Field(description="The rows whose tasks retention has deleted.")
    cost: CostObject | None = Field(description="Of all its attempts that were, or may have been, accepted.")
    terminal: bool = Field(description="It is through: nothing is left to send, and all has ended. A retry undoes it.")
    created_at: datetime
    finished_at: datetime | None = Field(description="When it was first through.")


def batch_object(batch: Batch) -> BatchObject:
    progress, rest = Progress.of(batch), None
    if batch.unreleased:
        rest = RestObject(**dict(PriceObject.of(price_of_the_rest(batch))), lapses_at=lapses_at(batch))
    return BatchObject(
        id=batch.uid,
        name=batch.name or None,
        provider=batch.provider.name,
        workload=batch.workload or None,
        tags=batch.tags,
        caller=batch.created_by,
        total=batch.total,
        counts=progress.counts,
        unreleased=batch.unreleased,
        rest=rest,
        discarded=batch.discarded,
        deleted=progress.deleted,
        cost=CostObject.of(progress.cost),
        terminal=progress.is_through,
        created_at=batch.created_at,
        finished_at=batch.finished_at,
    )
