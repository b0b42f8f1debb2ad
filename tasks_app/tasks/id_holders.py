"""Which other tasks have an id that a person wants to attach, and what attaching it would do to each."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum, auto

from tasks_app.common.errors import Refused
from tasks_app.common.stamps import stamp_of
from tasks_app.models import Attempt, Task
from tasks_app.rules.statuses import ENDINGS, Outcome
from tasks_app.tasks import reused_ids


class Origin(StrEnum):
    """How and when a task came to have the id, measured from the uncertain submit."""

    WATCHED_LATER = auto()  # it submitted nothing, and named the id after the submit left
    HELD_EARLIER = auto()  # it had the id before the submit left, so the provider may have handed that out again
    SUBMITTED_LATER = auto()  # its own submit got the id since, so the job is its own


class Effect(StrEnum):
    """What attaching the id does to that task."""

    NONE = auto()  # it no longer uses the id
    SHARES_JOB = auto()  # both follow the one job
    LOSES_ID = auto()  # it is never again read under the id
    LOSES_ENDING = auto()  # likewise, and the ending that was read for it since the submit is taken back


@dataclass(frozen=True)
class Holder:
    task: Task
    since: datetime
    origin: Origin
    effect: Effect


@dataclass(frozen=True)
class IdHolders:
    """All the tasks that have one id, as they bear on one uncertain submit."""

    task: Task
    provider_task_id: str
    all: list[Holder]

    @classmethod
    def of(cls, task: Task, provider_task_id: str) -> "IdHolders":
        if provider_task_id == task.retries_id:  # the provider's retry call runs a job under the id that it had
            return cls(task, provider_task_id, [])
        attempts = Attempt.objects.filter(provider_task_id=provider_task_id, task__provider_id=task.provider_id)
        latest = {attempt.task_id: attempt for attempt in attempts.select_related("task").order_by("task", "number")}
        return cls(task, provider_task_id, [_holder_of(task, attempt) for attempt in latest.values()])

    @property
    def stamp(self) -> str:
        return stamp_of(self.provider_task_id, [(holder.task.uid, holder.origin, holder.effect) for holder in self.all])

    @property
    def older(self) -> list[Holder]:
        return [holder for holder in self.all if holder.origin is Origin.HELD_EARLIER]

    def refusal(self, *, reused: bool, fresh: Outcome | None = None) -> Refused | None:
        """Says why the id cannot be attached. `reused` is a person's word that the provider handed it out again."""
        for holder in self.all:
            if holder.origin is Origin.SUBMITTED_LATER:
                undo = " If it was attached there by mistake, detach it first." if holder.task.attached_at else ""
                return _taken(f"That id belongs to {holder.task.uid}.{undo}")
        for holder in self.older:
            is_own = holder.task == self.task
            # An earlier attempt's failure would be read as this one's, and paid for again.
            if is_own and fresh in ENDINGS - {Outcome.SUCCEEDED}:
                return _taken("That id belongs to an earlier attempt, and this may be that attempt's ending.")
            if not reused:
                return _taken(
                    f"That id belongs to {'an earlier attempt' if is_own else holder.task.uid}. If the provider has"
                    " handed it out again for this submit, confirm that it is reused, with a reason."
                )
        return None


def _holder_of(task: Task, attempt: Attempt) -> Holder:
    other = attempt.task
    only_watches = other.input_id is None
    since = other.created_at if only_watches else attempt.accepted_at or attempt.created_at
    if other == task or (task.first_sent_at and since < task.first_sent_at):
        origin = Origin.HELD_EARLIER
    else:
        origin = Origin.WATCHED_LATER if only_watches else Origin.SUBMITTED_LATER
    return Holder(other, since, origin, _effect_on(other, task, attempt.provider_task_id))


def _effect_on(other: Task, task: Task, provider_task_id: str) -> Effect:
    if other == task or not reused_ids.uses(other, provider_task_id):
        return Effect.NONE
    if reused_ids.are_one_job(task, other):
        return Effect.SHARES_JOB
    has_ended_since = task.first_sent_at and reused_ids.has_ended_since(other, task.first_sent_at)
    return Effect.LOSES_ENDING if has_ended_since else Effect.LOSES_ID


def _taken(message: str) -> Refused:
    return Refused("id_taken", message)
