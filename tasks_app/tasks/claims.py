"""Which other tasks have an id that a person wants to attach, and what attaching it would do to each."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum, auto

from tasks_app.common.errors import Refused
from tasks_app.common.stamps import stamp_of
from tasks_app.models import Attempt, Task
from tasks_app.rules.statuses import ENDINGS, Outcome
from tasks_app.tasks import reused_ids


class Standing(StrEnum):
    """How a task that has the id stands to the uncertain submit."""

    WATCHES = auto()  # it submitted nothing, and named the id after the submit left
    OLDER = auto()  # it had the id before the submit left, so the provider may have handed that out again
    OWNS = auto()  # its own submit got the id since, so the job is its own


class Fate(StrEnum):
    """What becomes of that task if the id is attached."""

    UNTOUCHED = auto()  # it no longer uses the id
    SHARES = auto()  # both follow the one job
    GIVES_UP = auto()  # it is never again read under the id
    LOSES_ENDING = auto()  # likewise, and the ending that was read for it since the submit is taken back


@dataclass(frozen=True)
class Claim:
    holder: Task
    since: datetime
    standing: Standing
    fate: Fate


@dataclass(frozen=True)
class Claims:
    """All the claims on one id, as they bear on one uncertain submit."""

    task: Task
    provider_task_id: str
    all: list[Claim]

    @classmethod
    def on(cls, task: Task, provider_task_id: str) -> "Claims":
        if provider_task_id == task.retries_id:  # the provider's retry call runs a job under the id that it had
            return cls(task, provider_task_id, [])
        attempts = Attempt.objects.filter(provider_task_id=provider_task_id, task__provider_id=task.provider_id)
        latest = {attempt.task_id: attempt for attempt in attempts.select_related("task").order_by("task", "number")}
        return cls(task, provider_task_id, [_claim(task, attempt) for attempt in latest.values()])

    @property
    def stamp(self) -> str:
        return stamp_of(self.provider_task_id, [(claim.holder.uid, claim.standing, claim.fate) for claim in self.all])

    @property
    def older(self) -> list[Claim]:
        return [claim for claim in self.all if claim.standing is Standing.OLDER]

    def refusal(self, *, reused: bool, fresh: Outcome | None = None) -> Refused | None:
        """Says why the id cannot be attached. `reused` is a person's word that the provider handed it out again."""
        for claim in self.all:
            if claim.standing is Standing.OWNS:
                undo = " If it was attached there by mistake, detach it first." if claim.holder.attached_at else ""
                return _taken(f"That id belongs to {claim.holder.uid}.{undo}")
        for claim in self.older:
            is_own = claim.holder == self.task
            # An earlier attempt's failure would be read as this one's, and paid for again.
            if is_own and fresh in ENDINGS - {Outcome.SUCCEEDED}:
                return _taken("That id belongs to an earlier attempt, and this may be that attempt's ending.")
            if not reused:
                return _taken(
                    f"That id belongs to {'an earlier attempt' if is_own else claim.holder.uid}. If the provider has"
                    " handed it out again for this submit, confirm that it is reused, with a reason."
                )
        return None


def _claim(task: Task, attempt: Attempt) -> Claim:
    holder = attempt.task
    only_watches = holder.input_id is None
    since = holder.created_at if only_watches else attempt.accepted_at or attempt.created_at
    if holder == task or (task.first_sent_at and since < task.first_sent_at):
        standing = Standing.OLDER
    else:
        standing = Standing.WATCHES if only_watches else Standing.OWNS
    return Claim(holder, since, standing, _fate(task, holder, attempt.provider_task_id))


def _fate(task: Task, holder: Task, provider_task_id: str) -> Fate:
    if holder == task or not reused_ids.uses(holder, provider_task_id):
        return Fate.UNTOUCHED
    if reused_ids.are_one_job(task, holder):
        return Fate.SHARES
    has_ended_since = task.first_sent_at and reused_ids.has_ended_since(holder, task.first_sent_at)
    return Fate.LOSES_ENDING if has_ended_since else Fate.GIVES_UP


def _taken(message: str) -> Refused:
    return Refused("id_taken", message)
