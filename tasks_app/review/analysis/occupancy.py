"""When a provider's jobs ran, and when it refused submits as too many. Times are seconds since 1970."""

from dataclasses import dataclass, fields, replace
from datetime import datetime
from typing import Any, Self

import numpy as np
from django.db.models import F, Q
from numpy.typing import NDArray

from tasks_app.db.queries import Epoch
from tasks_app.models import Attempt, Call, Provider
from tasks_app.providers.account import definition_of
from tasks_app.review.analysis.history import SENDS, Floats, Ints, Mask, columns
from tasks_app.rules.statuses import Outcome, Status

_MOST_TASKS, _MOST_REFUSALS = 20_000, 200_000


@dataclass(frozen=True)
class _Columns:
    """Arrays of equal length, whose rows can be selected together with a mask."""

    workload: NDArray[Any]  # in the form of `Definition.workload_key`

    def __len__(self) -> int:
        return len(self.workload)

    def __getitem__(self, chosen: Mask) -> Self:
        return replace(self, **{field.name: getattr(self, field.name)[chosen] for field in fields(self)})


@dataclass(frozen=True)
class Refusals(_Columns):
    """Submits that got 429 or a code in `resend_on`."""

    task_id: Ints
    sent: Floats
    returned: Floats


@dataclass(frozen=True)
class Jobs(_Columns):
    """A job surely ran from `accepted` to `unfinished`, and may have run from `sent` to `ended`."""

    sent: Floats
    accepted: Floats  # NaN for an uncertain submit
    unfinished: Floats  # NaN if no read found it so
    ended: Floats

    def most_running_at(self, refusals: Refusals) -> Ints:
        """How many can have been running at each refusal."""
        started = np.searchsorted(np.sort(self.sent), refusals.returned, "right")
        return started - np.searchsorted(np.sort(self.ended), refusals.sent)

    def fewest_running_once_accepted(self) -> Ints:
        """How many were surely running as each was accepted, itself included."""
        jobs = self[~np.isnan(self.accepted)]
        until = np.fmax(jobs.unfinished, jobs.accepted)
        started = np.searchsorted(np.sort(jobs.accepted), jobs.accepted, "right")
        return started - np.searchsorted(np.sort(until), jobs.accepted)


def load(provider: Provider, since: datetime, until: datetime) -> tuple[Jobs, Refusals]:
    """Loads the jobs and refusals of every task that was alive in the period, whatever its workload."""
    definition = definition_of(provider)
    tasks = provider.tasks.filter(created_at__lte=until).exclude(ended_at__lt=since)
    if too_old := tasks.order_by("-pk").values_list("pk", flat=True)[_MOST_TASKS : _MOST_TASKS + 1].first():
        tasks = tasks.filter(pk__gt=too_old)
    workloads = {pk: definition.workload_key(workload) for pk, workload in tasks.values_list("pk", "workload")}
    tasks = tasks.filter(pk__lte=max(workloads, default=0))
    sends = Call.objects.filter(task__in=tasks, kind__in=SENDS)

    too_many = Q(outcome=Outcome.THROTTLED) | Q(http_status__in=definition.resend_on)
    refused = sends.filter(too_many, sent_at__range=(since, until)).order_by("-pk")[:_MOST_REFUSALS]
    found = columns(refused, task="task_id", sent=Epoch("sent_at"), returned=Epoch("returned_at"))
    refusals = Refusals(
        workload=np.array([workloads.get(pk, "") for pk in found["task"]], dtype=object),
        task_id=np.array(found["task"], dtype=int),
        sent=np.array(found["sent"], dtype=float),
        returned=np.array(found["returned"], dtype=float),
    )

    accepting = sends.filter(outcome=Outcome.ACCEPTED).values_list("task_id", "attempt", Epoch("sent_at"))
    sent_at = {(task, attempt): at for task, attempt, at in accepting}
    is_a_job = Q(accepted_at__isnull=False) | Q(may_be_accepted=True)
    times = [Epoch(name) for name in ("first_sent_at", "accepted_at", "unfinished_at", "ended_at")]
    earlier = Attempt.objects.filter(is_a_job, task__in=tasks, number__lt=F("task__attempt"))
    rows = [
        *tasks.filter(is_a_job).values_list("pk", "attempt", "status", *times),
        *earlier.values_list("task_id", "number", "status", *times),
    ]
    first_sent, accepted, unfinished, ended = np.array([row[3:] for row in rows], dtype=float).reshape(-1, 4).T
    sent = np.array([sent_at.get(row[:2]) for row in rows], dtype=float)
    sent = np.fmin(np.where(np.isnan(accepted) | np.isnan(sent), first_sent, sent), accepted)
    ended[[row[2] == Status.ABANDONED for row in rows]] = np.nan
    # A job that was not seen to end may have gone on for as long as the slowest that was.
    slowest = np.nanmax(np.append(ended - sent, 0)) or np.inf
    ended = np.where(np.isnan(ended), np.fmax(unfinished, sent) + slowest, ended)
    jobs = Jobs(np.array([workloads.get(row[0], "") for row in rows], dtype=object), sent, accepted, unfinished, ended)
    return jobs[~np.isnan(sent)], refusals
