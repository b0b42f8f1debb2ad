"""What is remembered of how a provider's calls and jobs have gone. `scorekeeping` adds to it; `health` judges it."""

from datetime import datetime, timedelta
from typing import Any

from pydantic import BaseModel

from tasks_app.rules.statuses import Outcome


class Failure(BaseModel):
    """How one call failed."""

    outcome: Outcome
    code: int | None = None
    at: datetime

    @property
    def is_about_the_account(self) -> bool:
        return self.outcome is Outcome.KEY_REJECTED

    @property
    def is_for_credit(self) -> bool:
        return self.code == 402

    def is_like(self, other: "Failure") -> bool:
        return (self.outcome, self.code) == (other.outcome, other.code)


class Streak(BaseModel):
    """The calls of one kind that have failed since the last that worked."""

    since: datetime
    latest: Failure
    failures: int = 0
    tasks: list[int] = []
    suspects: list[int] = []  # of reads: ids that have never been answered, and so may themselves be at fault
    workloads: list[str] = []  # of submits
    first_send: int = 0  # the provider's count of sends when this began, so a submit that left earlier says nothing
    outdated: bool = False  # something has been repaired since the latest

    @property
    def lasted(self) -> timedelta:
        """The time from the first failure to the latest. Nothing is known of the time after that."""
        return self.latest.at - self.since


class ErrorRate(BaseModel):
    """Counts that fade with time. They leave out a call that follows a failure, so no one task can weigh much."""

    calls: float = 0
    failed: float = 0
    counted_at: datetime | None = None
    latest: Failure | None = None
    high_since: datetime | None = None  # since when most have failed

    @property
    def share(self) -> float:
        return self.failed / self.calls if self.calls else 0


class Ending(BaseModel):
    """How one job ended."""

    task: int
    failed: bool
    accepted_at: datetime
    at: datetime


class TrackRecord(BaseModel):
    """It is stored as JSON, so a new field needs a default."""

    reads: Streak | None = None
    wrong_reads: Streak | None = None  # the provider finds fault with the request, or none can be built
    lone_read: Failure | None = None  # the latest of a task that has been failing while others were answered
    read_errors: ErrorRate = ErrorRate()

    submits: Streak | None = None
    submit_errors: ErrorRate = ErrorRate()
    accepted_workloads: list[str] = []
    # Those that failed in this way while another's submit was accepted.
    singled_out_tasks: dict[int, Failure] = {}
    singled_out_workloads: dict[str, Failure] = {}
    queue_moved_at: datetime | None = None  # a submit got a clear answer, or a pause ended

    endings: list[Ending] = []
    job_seconds: list[int] = []  # of the latest successes

    def move_back(self, step: timedelta) -> None:
        """Moves every time in the record back, after the clock has stepped back."""
        _move_back(self, step)


def _move_back(value: Any, step: timedelta) -> None:
    if isinstance(value, BaseModel):
        for name, field in value:
            if isinstance(field, datetime):
                setattr(value, name, field - step)
            else:
                _move_back(field, step)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _move_back(item, step)
