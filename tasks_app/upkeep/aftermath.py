"""After a restore. The installation went on after the backup was taken, and what it did then is lost."""

from datetime import datetime

from django.db import transaction
from django_q.models import OrmQ

from tasks_app.engine.lifecycle import restoring
from tasks_app.engine.lifecycle.ledger import open_ledger
from tasks_app.models import BulkRun, Event, Station, Task, Turn, clock
from tasks_app.rules.statuses import UNFINISHED, Flag
from tasks_app.upkeep import batches
from tasks_app.upkeep.tables import Table


@transaction.atomic
def allow_for_lost_time(taken_at: datetime) -> int:
    """Returns how many tasks now have an uncertain submit."""
    _skip_the_lost_event_ids()
    for of_dead_processes in (Station.objects.all(), OrmQ.objects.all(), Turn.objects.all()):
        of_dead_processes.delete()
    BulkRun.objects.filter(started_at=None).delete()
    because = "Stopped by a restore from a backup. Its remaining tasks may have had their turn since."
    BulkRun.objects.filter(ended_at=None).update(ended_at=clock.now(), stopped_because=because)
    unfinished = list(Task.objects.filter(status__in=UNFINISHED).order_by("pk").values_list("pk", "provider_id"))
    for first in range(0, len(unfinished), batches.ROWS):
        providers = dict(unfinished[first : first + batches.ROWS])
        with open_ledger(set(providers.values())) as ledger:
            for task in ledger.load(Task.objects.filter(pk__in=providers)):
                restoring.doubt(ledger, task, taken_at)
    return Task.objects.flagged(Flag.SUBMIT_UNCERTAIN).count()


def _skip_the_lost_event_ids() -> None:
    """Consumers hold cursors past the backup's last event, and would miss new events that took the lost ones' ids.

    Nothing says how many were lost, but there was never one a microsecond. The clock also keeps two restores of one
    backup apart, and stays below 2**53, where JavaScript's integers end.
    """
    events = Table(Event)
    events.continue_after(max(events.last_id() or 0, int(clock.now().timestamp() * 1_000_000)))
