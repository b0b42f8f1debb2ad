"""How Longwatch's own search for a lost submit is going, in the words that every page uses for it."""

from dataclasses import dataclass
from datetime import datetime

from tasks_app.models import Task, clock
from tasks_app.providers.account import definition_of
from tasks_app.tasks import lost_submits
from tasks_app.web.ui.labels import HOLD_LABELS


@dataclass(frozen=True)
class Search:
    how: str
    next_at: datetime
    is_due: bool
    hold: str  # why no look can leave now
    problem: str  # of the provider's last list

    @property
    def trouble(self) -> str:
        if self.hold:
            return f"Its looks are held back: {self.hold}."
        return f"The last list failed: {self.problem}." if self.problem else ""


def search_of(task: Task) -> Search | None:
    """None unless a look is planned."""
    if (next_at := lost_submits.next_look(task)) is None:
        return None
    submit, state, now = definition_of(task.provider).submit, task.provider.state, clock.now()
    stop = state.stop(now, submits=False)
    hold = HOLD_LABELS[stop] if stop else ""
    if submit and submit.chosen_id:
        return Search("by the id that the submit chose", next_at, next_at <= now, hold, "")
    return Search("by its key in the provider's list", next_at, next_at <= now, hold, state.listing.problem)
