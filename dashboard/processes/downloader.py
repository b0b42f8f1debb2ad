"""Saves the files of results. It is a process of its own, so that no transfer can delay a read."""

import django

from dashboard.processes import heap, lifeline, on_demand

_IDLE_SECONDS = 120


def main() -> None:
    lifeline.hold()
    with heap.importing():
        django.setup()
        from tasks_app.files import keeping
        from tasks_app.storage import blobs

    blobs.delete_dead_spools()
    on_demand.work_until_idle(keeping.claim, keeping.keep, keeping.MOST_AT_ONCE, _IDLE_SECONDS)


if __name__ == "__main__":
    main()
