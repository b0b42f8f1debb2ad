"""Checks and prices each row as a task of its own would be. No lock is held, and nothing is stored."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

from tasks_app.batches import pace
from tasks_app.batches.tables import Table
from tasks_app.common import limits
from tasks_app.common.errors import Invalid, Refused, TooLarge
from tasks_app.common.stamps import stamp_of
from tasks_app.common.text import typed
from tasks_app.models import Provider, clock
from tasks_app.providers.account import definition_of
from tasks_app.providers.costs import Quote
from tasks_app.rules.roles import Actor
from tasks_app.tasks import budgets, costs, create

FAULTS_NAMED = 5


class Item(NamedTuple):
    """One row, as it was handed over. `line` and `cells` are for one that comes from a file."""

    input: Any
    reference: str = ""
    line: int | None = None
    cells: Sequence[str] | None = None


@dataclass(frozen=True)
class NewBatch:
    """What a caller asks for. The fields that `create.NewTask` has too apply to each task."""

    provider: str
    items: Sequence[Item]
    workload: str = ""
    reference: str = ""  # for the items that have none
    tags: Sequence[str] = ()
    profile: str = ""
    priority: int = 0
    expires_in: float | None = None
    first: int | None = None  # release only this many rows for now
    name: str = ""
    columns: Sequence[tuple[str, str]] = ()  # of its table: each one's name and type

    @classmethod
    def of_table(cls, table: Table, provider: str, **options: Any) -> Self:
        items = [Item(row.input, row.reference, row.line, row.cells) for row in table.rows]
        return cls(provider, items, columns=[(column.name, column.type) for column in table.columns], **options)

    @property
    def task_options(self) -> create.NewTask:
        shared = ("workload", "reference", "tags", "profile", "priority", "expires_in")
        return create.NewTask(self.provider, {}, **{name: getattr(self, name) for name in shared})


class Price(NamedTuple):
    """What some rows are expected to cost."""

    rows: int
    amount: int | None  # of those that have a price; None if none has
    unpriced: int

    @classmethod
    def of(cls, quotes: Sequence[Quote]) -> Self:
        known = [quote.estimate for quote in quotes if quote.estimate is not None]
        return cls(len(quotes), sum(known) if known else None, len(quotes) - len(known))

    @property
    def stamp(self) -> str:
        return stamp_of(*self)


class CheckedRow(NamedTuple):
    item: Item
    input: create.Input
    upload_ids: list[str]
    quote: Quote


@dataclass(frozen=True)
class CheckedBatch:
    new: NewBatch  # tidied
    provider: Provider
    payer: str
    rows: list[CheckedRow]

    @cached_property
    def price(self) -> Price:
        """Of all the rows."""
        return Price.of([row.quote for row in self.rows])

    @property
    def first_quotes(self) -> list[Quote]:
        """Of the rows that are released at once."""
        return [row.quote for row in self.rows[: self.new.first]]

    @property
    def refusal(self) -> Refused | None:
        """Why a budget would refuse those rows, as things stand."""
        return budgets.foreseen_refusal(definition_of(self.provider), self.payer, self.first_quotes, clock.now())


@pace.giving_way()
def preview(actor: Actor, new: NewBatch) -> CheckedBatch:
    """Raises Invalid, which names the first rows at fault. What a budget would say is in `refusal`."""
    return check(actor, tidied(actor, new))


def tidied(actor: Actor, new: NewBatch) -> NewBatch:
    """Checks all that depends neither on the provider nor on a row."""
    actor.require_to_submit()
    require_a_possible_size(len(new.items))
    if new.first is not None and new.first < 1:
        raise Invalid({"first": "must be 1 or more"})
    options = create.tidied(new.task_options)
    labels = {name: getattr(options, name) for name in ("provider", "workload", "reference", "tags", "profile")}
    return replace(new, name=typed("name", new.name, limits.MAX_LABEL_LENGTH), **labels)


def require_a_possible_size(rows: int) -> None:
    if not rows:
        raise Invalid({"items": "must have at least one item"})
    if rows > limits.MAX_BATCH_ROWS:
        raise Invalid({"items": f"has {rows:,} items, and a batch can have {limits.MAX_BATCH_ROWS:,} at most"})


def check(actor: Actor, new: NewBatch) -> CheckedBatch:
    """Does as `preview`, for a batch that has been tidied."""
    provider = create.provider_for(new.provider)
    items = (item._replace(reference=item.reference or new.reference) for item in new.items)
    return CheckedBatch(new, provider, actor.name, check_rows(actor, new.task_options, provider, items))


def check_rows(
    actor: Actor, options: create.NewTask, provider: Provider, items: Iterable[Item], first_number: int = 0
) -> list[CheckedRow]:
    outline, rows = create.outline(actor, options, provider), []
    faults: dict[str, str] = {}
    for number, item in enumerate(items, first_number):
        try:
            if item.input is None:
                raise Invalid({"input": "is required"})
            reference = typed("reference", item.reference, limits.MAX_LABEL_LENGTH)
            task_input = create.Input.of(item.input)
            uploads = create.check_first_call(actor, outline, item.input)
        except (Invalid, TooLarge) as error:
            if isinstance(error, Invalid) and "workload" in error.faults:  # which is no row's fault
                raise
            faults[f"line {item.line}" if item.line else f"items.{number}"] = error.message
            if len(faults) == FAULTS_NAMED:
                break
        else:
            quote = costs.quote(outline, item.input)
            rows.append(CheckedRow(item._replace(reference=reference), task_input, [it.uid for it in uploads], quote))
    if faults:
        raise Invalid(faults)
    return rows
