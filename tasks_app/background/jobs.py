"""Declaring and enqueuing background jobs. `runner` runs them.

A job is a row until its function has returned, so a crash only delays it, and it may run twice: write it to be
repeatable. The function takes JSON arguments and does a few seconds' work. It returns None when it is finished, or the
seconds after which to call it again. The row holds the function's dotted path, so moving one takes a data migration.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from tasks_app.common.durations import after
from tasks_app.models import Job, clock

GIVING_UP_IS_NEWS_FOR = timedelta(days=1)


@dataclass(frozen=True)
class JobFunction:
    """A function that can be run as a job, with what to tell people if it keeps failing."""

    function: Callable[..., float | None]
    title: str
    page: str
    when_given_up: Callable[..., None] | None

    def __call__(self, *arguments: Any) -> float | None:
        return self.function(*arguments)

    @property
    def path(self) -> str:
        return f"{self.function.__module__}.{self.function.__qualname__}"

    def rows(self, *arguments: Any) -> QuerySet[Job]:
        return Job.objects.filter(function=self.path, arguments=list(arguments))

    def is_under_way(self, *arguments: Any) -> bool:
        """Whether it is running or waiting to run with these arguments."""
        return self.rows(*arguments).filter(given_up_at=None).exists()

    def was_given_up(self, *arguments: Any) -> bool:
        """Whether it was given up with these arguments, and has not worked since."""
        return self.rows(*arguments).exclude(given_up_at=None).exists()


def job(
    title: str, page: str, when_given_up: Callable[..., None] | None = None
) -> Callable[[Callable[..., float | None]], JobFunction]:
    """Declares a job's function.

    If a job is given up, an alert names it by `title` and links to `page`, and `when_given_up` is called. All three
    get the job's arguments: the first two as `{0}`, `{1}` and so on.
    """
    return lambda function: JobFunction(function, title, page, when_given_up)


@transaction.atomic(savepoint=False)
def enqueue(function: JobFunction, *arguments: Any, delay: float = 0) -> None:
    """Stores a job, as part of the transaction if there is one. The same job already waiting is only moved forward.

    That one is locked, or it could run and end before it can see this transaction's changes. If another transaction
    has locked it, a second is stored, since waiting while we hold other locks could deadlock.
    """
    due_at = after(clock.now(), delay)
    waiting = function.rows(*arguments).filter(lease="", given_up_at=None)
    if same := waiting.select_for_update(skip_locked=True).first():
        waiting.filter(pk=same.pk, due_at__gt=due_at).update(due_at=due_at)
    else:
        Job.objects.create(function=function.path, arguments=list(arguments), due_at=due_at)


def lately_given_up() -> QuerySet[Job]:
    return Job.objects.filter(given_up_at__gt=clock.now() - GIVING_UP_IS_NEWS_FOR).order_by("pk")


def forget_the_long_given_up() -> None:
    Job.objects.filter(given_up_at__lte=clock.now() - GIVING_UP_IS_NEWS_FOR).delete()
