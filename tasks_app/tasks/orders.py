"""What an order is, and how often providers took its work on.

A *chain* is a task with those that it was resubmitted from and as. An *order* is a chain with its caller's other chains
under the same reference, in any letter case and at any provider.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from functools import cached_property

from django.db.models import Count, F, QuerySet, TextField, Value, Window
from django.db.models.functions import Coalesce, NullIf, RowNumber

from tasks_app.common.text import folded
from tasks_app.db.prepared import Prepared
from tasks_app.db.queries import among, chain_ids
from tasks_app.models import Attempt, Payload, SearchKey, Task
from tasks_app.models.attempts import AttemptState
from tasks_app.rules.statuses import Flag, Status

MOST_TASKS = 50  # a reference under which one caller has more is a label, and names no single order
MOST_TASKS_OF_ALL_CALLERS = 5000  # beyond this it is a label too, since telling the callers apart would be slow


def linked_ids(task_id: int) -> set[int]:
    """Returns the task's id, and those of all the tasks that resubmits link it to."""
    return chain_ids(Task, "resubmitted_as_id", task_id)


@Prepared
def task_with_id(*, task_id: int) -> QuerySet[Task]:
    return Task.objects.with_context().filter(pk=task_id)


def lineage_of(task: Task) -> list[Task]:
    """Returns the task, then each that a resubmit has put in its place. They all have the same caller."""
    lineage = [task]
    while (next_id := lineage[-1].resubmitted_as_id) and (successor := task_with_id.first(task_id=next_id)):
        lineage.append(successor)
    return lineage


def with_references(references: Iterable[str]) -> QuerySet[Task]:
    """Finds the tasks that have one of these references, whole and in any letter case."""
    wanted = set(map(folded, references))
    found = Task.objects.filter(pk__in=SearchKey.objects.filter(text__in=wanted).values("task_id"))
    spellings = found.values_list("reference", flat=True).distinct()
    return found.filter(reference__in=[text for text in spellings if folded(text) in wanted])


def deciding_task(linked: Sequence[Task]) -> Task:
    """Chooses the task that stands for a chain, from its tasks, oldest first.

    That is the newest, unless one has succeeded. Of several successes it is the first that has its result, so that a
    caller who has acted on one result is not handed another. A success that was resubmitted for want of its files
    does not count.
    """
    replaced = {task.pk for task in linked if task.resubmitted_as_id and task.has(Flag.FILE_NOT_KEPT)}
    succeeded = [task for task in linked if task.status == Status.SUCCEEDED and task.pk not in replaced]
    with_result = [task for task in succeeded if not task.has(Flag.RESULT_MISSING)]
    successes = with_result or succeeded
    return successes[0] if successes else linked[-1]


class Submission(StrEnum):
    """What the provider made of one attempt."""

    ACCEPTED = auto()
    WATCHED = auto()  # a job that was submitted elsewhere
    IN_PLACE = auto()  # the provider's own retry call, which runs the same job again
    SENDING = auto()  # its answer is still awaited, so nothing has gone wrong
    UNCERTAIN = auto()
    NOT_ACCEPTED = auto()


@dataclass(frozen=True)
class Try:
    number: int
    state: AttemptState  # the task itself for its current attempt, whose own row may lag behind

    @property
    def submission(self) -> Submission:
        state = self.state
        if not state.provider_task_id and state.accepted_at:  # it was answered at once
            return Submission.ACCEPTED
        if not state.provider_task_id:
            if isinstance(state, Task) and state.sending and not state.may_be_accepted:
                return Submission.UNCERTAIN if state.terminal else Submission.SENDING
            return Submission.UNCERTAIN if state.may_be_accepted else Submission.NOT_ACCEPTED
        if state.provider_task_id == state.retries_id:
            return Submission.IN_PLACE
        return Submission.ACCEPTED if state.key else Submission.WATCHED


@dataclass(frozen=True)
class Link:
    task: Task
    tries: list[Try]


@dataclass(frozen=True)
class Chain:
    links: list[Link]  # oldest first

    @property
    def tasks(self) -> list[Task]:
        return [link.task for link in self.links]

    @property
    def deciding_task(self) -> Task:
        return deciding_task(self.tasks)

    @property
    def has_uncertain_submit(self) -> bool:
        return any(one.submission is Submission.UNCERTAIN for link in self.links for one in link.tries)

    def tries_of(self, task: Task) -> list[Try]:
        return next(link.tries for link in self.links if link.task == task)


@dataclass(frozen=True)
class Order:
    """An order as seen from one of its tasks. Whether its other chains were meant or are repeats is never known."""

    chain: Chain  # that task's own
    others: list[Chain]  # oldest first
    too_many: bool  # the reference is a label, so `others` is left empty
    shared_with_other_callers: bool

    @property
    def chains(self) -> list[Chain]:
        return [self.chain, *self.others]

    @property
    def tasks(self) -> list[Task]:
        return [task for chain in self.chains for task in chain.tasks]

    @property
    def others_succeeded(self) -> int:
        return sum(chain.deciding_task.status == Status.SUCCEEDED for chain in self.others)

    @property
    def others_unfinished(self) -> int:
        return sum(not chain.deciding_task.terminal for chain in self.others)

    @property
    def repeats_a_request(self) -> bool:
        """Says whether two chains had the very same input for one workload, as after a double click."""
        requests = Counter(
            request
            for chain in self.chains
            for request in {(it.workload, Payload.digest_in(it.input_id)) for it in chain.tasks if it.input_id}
        )
        return any(count > 1 for count in requests.values())

    @property
    def accepted(self) -> int:
        """Jobs that a provider is known to have taken on, each of which it may bill."""
        return self._count[Submission.ACCEPTED] + self._count[Submission.WATCHED]

    @property
    def watched(self) -> int:
        return self._count[Submission.WATCHED]

    @property
    def in_place(self) -> int:
        return self._count[Submission.IN_PLACE]

    @property
    def uncertain(self) -> int:
        return self._count[Submission.UNCERTAIN]

    @property
    def sending(self) -> int:
        return self._count[Submission.SENDING]

    @property
    def unconfirmed(self) -> int:
        """Submits that have left and may have been accepted."""
        return self.sending + self.uncertain

    @property
    def unsent(self) -> int:
        """Submissions that wait in a queue, and may be billed once they are sent."""
        return sum(
            bool(link.task.queued_at and not link.task.terminal and not link.task.retries_id)
            for chain in self.chains
            for link in chain.links
            if link.tries[-1].submission is Submission.NOT_ACCEPTED
        )

    @property
    def may_be_twice(self) -> bool:
        return self.accepted + self.unconfirmed > 1

    @property
    def may_become_twice(self) -> bool:
        return self.accepted + self.unconfirmed + self.unsent > 1

    @cached_property
    def _count(self) -> Counter[Submission]:
        return Counter(one.submission for chain in self.chains for link in chain.links for one in link.tries)


def chain_of(task: Task) -> Chain:
    """Loads the chain of a task that was loaded `with_context()`."""
    return _chains([task], linked_ids(task.pk) if _neighbours(task) else set())[task.pk]


def order_of(task: Task) -> Order:
    return orders_of([task])[task.pk]


def orders_of(tasks: Collection[Task]) -> dict[int, Order]:
    """Loads the order of each task, by its id, in a few queries for them all. Load the tasks `with_context()`."""
    references = {folded(task.reference) for task in tasks} - {""}
    common = _too_common(references)
    by_reference = _ids_by_reference_and_caller(references - common)
    # Chains come first, since an order's caller is that of the task with which its chain began.
    own = _chains(tasks, set())
    namesakes = {task.pk: by_reference[folded(task.reference)].get(_caller_of(own[task.pk]), []) for task in tasks}
    known = {task.pk: task for chain in own.values() for task in chain.tasks}
    chains = _chains(known.values(), {pk for ids in namesakes.values() if len(ids) <= MOST_TASKS for pk in ids})

    orders = {}
    for task in tasks:
        chain, too_many = chains[task.pk], len(namesakes[task.pk]) > MOST_TASKS or folded(task.reference) in common
        found = [] if too_many else [chains[pk] for pk in sorted(namesakes[task.pk]) if pk in chains]
        distinct = {it.tasks[0].pk: it for it in found if it is not chain and _caller_of(it) == _caller_of(chain)}
        counted = {it.pk for one in (chain, *distinct.values()) for it in one.tasks}.union(namesakes[task.pk])
        shared = any(pk not in counted for ids in by_reference[folded(task.reference)].values() for pk in ids)
        orders[task.pk] = Order(chain, list(distinct.values()), too_many, shared)
    return orders


def _caller_of(chain: Chain) -> str:
    """Tasks stored by 0.1.0 have no `caller`, so a resubmit among them knows only who pressed the button."""
    first = chain.tasks[0]
    return first.caller_name


def _too_common(references: set[str]) -> set[str]:
    counted = SearchKey.objects.filter(text__in=references).values("text").annotate(count=Count("*"))
    return {row["text"] for row in counted.filter(count__gt=MOST_TASKS_OF_ALL_CALLERS)}


def _ids_by_reference_and_caller(references: set[str]) -> dict[str, dict[str, list[int]]]:
    """Finds the newest tasks of each caller under these folded references, up to one more than MOST_TASKS."""
    caller = Coalesce(NullIf("task__caller", Value("")), "task__created_by", output_field=TextField())
    keys = SearchKey.objects.filter(text__in=references).annotate(caller=caller)
    numbered = keys.alias(place=Window(RowNumber(), partition_by=[F("text"), F("caller")], order_by="-id"))
    rows = numbered.filter(place__lte=MOST_TASKS + 1).values_list("text", "caller", "task_id", "task__reference")
    found: dict[str, dict[str, list[int]]] = defaultdict(dict)
    for text, name, pk, reference in rows:
        if folded(reference) == text:  # a key may also be a provider's id that happens to be spelled the same
            found[text].setdefault(name, []).append(pk)
    return found


def _chains(tasks: Iterable[Task], more_ids: set[int]) -> dict[int, Chain]:
    """Loads the chains of these tasks and ids, and returns them by the id of each task in them."""
    loaded = {task.pk: task for task in tasks}
    wanted = more_ids.union(*map(_neighbours, loaded.values())) - loaded.keys()
    while found := wanted and list(Task.objects.with_context().filter(pk__in=among(wanted))):
        loaded |= {task.pk: task for task in found}
        wanted = {pk for task in found for pk in _neighbours(task)} - loaded.keys()

    earlier: dict[int, list[Try]] = defaultdict(list)
    if retried := [task.pk for task in loaded.values() if task.attempt > 1]:
        for attempt in Attempt.objects.filter(task__in=among(retried)).order_by("number"):
            earlier[attempt.task_id].append(Try(attempt.number, attempt))

    chains: dict[int, Chain] = {}
    for pk, task in sorted(loaded.items()):  # a resubmit is always newer than its original
        original = getattr(task, "resubmitted_from", None)
        chains[pk] = chains[original.pk] if original and original.pk in chains else Chain([])
        chains[pk].links.append(Link(task, [*earlier[pk][: task.attempt - 1], Try(task.attempt, task)]))
    return chains


def _neighbours(task: Task) -> set[int]:
    linked = (getattr(task, "resubmitted_from", None), task.resubmitted_as)
    return {it.pk for it in linked if it}
