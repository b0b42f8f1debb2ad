"""Queues for the tests of what is shown of them."""

from django.utils import timezone

from tasks_app.models import Worker
from tests.queue.backlog import queue_up
from tests.support.limited import LimitedProvider

SELDOM = {"initial_delay": 30, "multiplier": 1, "deadline": 3000}  # few reads, so that a backlog is quick to play


def beat():
    """Nothing is foreseen while no poller runs, and the `world` has no heartbeat of its own."""
    Worker.objects.update_or_create(name="worker", defaults={"beat_at": timezone.now()})


def moving_queue(world, count=6, **profile):
    """Two-minute jobs at a cap of one. One has ended, one has just begun, and the ids of the rest are returned."""
    world.script = LimitedProvider()
    world.define(SELDOM | profile, max_running=1)
    tasks = queue_up(world, range(count + 2), seconds=120)
    world.run(121)
    beat()
    return tasks[2:]
