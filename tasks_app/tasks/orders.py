"""A task with those that it was resubmitted from and as, and how often the provider took the work on."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Self

from tasks_app.db.queries import chain_ids
from tasks_app.models import Attempt, Task
from tasks_app.models.tasks import AttemptState
from tasks_app.rules.statuses import Flag, Status


def linked_ids(task_id: int) -> set[int]:
    """Returns the task's id, and those of all the tasks that resubmits link it to."""
    return chain_ids(Task, "resubmitted_as_id", task_id)


def deciding_task(linked: Sequence[Task]) -> Task:
    """Chooses the task that stands for an order, from its linked tasks, oldest first.

    That is the newest, unless one has succeeded. Of several successes it is the first that has its result, so that a
    caller who has acted on one result is not handed another.
    """
    succeeded = [task for task in linked if task.status == Status.SUCCEEDED]
    with_result = [task for task in succeeded if not task.has(Flag.RESULT_MISSING)]
    successes = with_result or succeeded
    return successes[0] if successes else linked[-1]


class Submission(StrEnum):
    """What the provider made of one attempt."""

    ACCEPTED = auto()
    WATCHED = auto()  # a job that was submitted elsewhere
    IN_PLACE = auto()  # the provider's own retry call, which runs the same job again
    UNCERTAIN = auto()
    NOT_ACCEPTED = auto()


@dataclass(frozen=True)
class Try:
    number: int
    state: AttemptState  # the task itself for its current attempt, whose own row may lag behind

    @property
    def submission(self) -> Submission:
        state = self.state
        if not state.provider_task_id:
            in_doubt = state.may_be_accepted or (isinstance(state, Task) and state.sending)
            return Submission.UNCERTAIN if in_doubt else Submission.NOT_ACCEPTED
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

    @classmethod
    def of(cls, task: Task) -> Self:
        """Loads the chain that the task is in. It takes three queries at most, however long the chain is."""
        tasks = [task]
        if task.resubmitted_as_id or hasattr(task, "resubmitted_from"):
            others = linked_ids(task.pk) - {task.pk}
            tasks = sorted([task, *Task.objects.with_context().filter(pk__in=others)], key=lambda linked: linked.pk)
        stored: dict[int, list[Try]] = defaultdict(list)
        for attempt in Attempt.objects.filter(task__in=tasks).order_by("number"):
            stored[attempt.task_id].append(Try(attempt.number, attempt))
        return cls([Link(it, [*stored[it.pk][: it.attempt - 1], Try(it.attempt, it)]) for it in tasks])

    @property
    def deciding_task(self) -> Task:
        return deciding_task([link.task for link in self.links])

    def tries_of(self, task: Task) -> list[Try]:
        return next(link.tries for link in self.links if link.task == task)

    @property
    def accepted(self) -> int:
        """Jobs that the provider is known to have taken on, each of which it may bill."""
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
    def may_be_twice(self) -> bool:
        return self.accepted + self.uncertain > 1

    @property
    def _count(self) -> Counter[Submission]:
        return Counter(one.submission for link in self.links for one in link.tries)
