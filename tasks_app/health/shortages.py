"""Whether files can be stored, and what is lacking if they cannot."""

from typing import NamedTuple

from tasks_app.common.errors import Shortage
from tasks_app.common.sizes import size_in_words
from tasks_app.models import Machine, ResultFile, Retention
from tasks_app.storage import room


class Lack(NamedTuple):
    shortage: Shortage
    detail: str
    tasks: int  # whose files wait


def current() -> Lack | None:
    """Finds the gravest shortage. It counts before any file waits, since the database goes on growing."""
    waiting, machines = ResultFile.objects.waiting_for_room(), list(Machine.objects.alive().order_by("host"))
    waited_for = set(waiting.values_list("shortage", flat=True).distinct())
    tasks = waiting.values("task_id").distinct().count() if waited_for else 0
    short_of_disk = [machine.host for machine in machines if machine.lacks_disk]
    if Shortage.DISK in waited_for or short_of_disk or room.disk_is_nearly_full():
        where = f" on {', '.join(short_of_disk)}" if short_of_disk else ""
        return Lack(Shortage.DISK, f"It is the disk of the data folder{where}.", tasks)
    troubled = next((machine for machine in machines if machine.trouble), None)
    if Shortage.STORAGE in waited_for or troubled:
        return Lack(Shortage.STORAGE, f"On {troubled.host}, {troubled.trouble}." if troubled else "", tasks)
    cap = Retention.current().file_cap
    if cap is not None and ((used := room.used()) >= cap or Shortage.CAP in waited_for):
        return Lack(Shortage.CAP, f"Files take {size_in_words(used)} of {size_in_words(cap)}.", tasks)
    return None
