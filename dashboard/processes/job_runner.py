"""Runs the background jobs that are due. It leaves when none has been for a while, and its memory goes with it."""

import django

from dashboard.processes import heap, lifeline, on_demand

_AT_ONCE = 2  # so that a long review does not hold up a bulk action
_IDLE_SECONDS = 20


def main() -> None:
    lifeline.hold()
    with heap.importing():
        django.setup()
        from tasks_app.background import runner

    on_demand.work_until_idle(runner.claim, runner.run, _AT_ONCE, _IDLE_SECONDS)


if __name__ == "__main__":
    main()
