"""What retention and erasure do to a task's row. The caller deletes the rows around it."""

from tasks_app.engine.lifecycle.ledger import Ledger
from tasks_app.models import Task


def note_thinned(ledger: Ledger, task: Task) -> None:
    task.thinned_at = ledger.now


def erase(ledger: Ledger, task: Task) -> None:
    """For a task at rest. It keeps the ids of its payloads, which is how a page knows that there were some."""
    task.erased_at, task.thinned_at = task.erased_at or ledger.now, task.thinned_at or ledger.now
    task.kept, task.error_code, task.last_body_id = {}, "", None
