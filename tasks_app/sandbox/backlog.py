"""The demo's queue: three callers at a provider that runs few jobs at once, each ordering more as its tasks go."""

import contextlib
from dataclasses import replace
from random import Random
from typing import NamedTuple

from tasks_app.common.errors import Problem
from tasks_app.models import Task
from tasks_app.sandbox.setup import DEMO, demo_providers
from tasks_app.tasks import create

PROVIDER = "demo-music"
_FIRST_TRACK = 3101
_MOODS = ("Upbeat", "Calm", "Playful", "Dreamy", "Driving")
_INSTRUMENTS = ("acoustic guitar", "piano", "marimba", "strings", "synthesizer")


class Caller(NamedTuple):
    name: str  # with a space, which no person's or token's name has
    workload: str
    most_waiting: int
    priorities: tuple[int, ...] = (0,)


CALLERS = (
    Caller("nightly catalogue", "backing-track", 18),
    Caller("web shop", "jingle", 7, priorities=(0, 0, 0, 10)),
    Caller("mobile app", "jingle", 3),
)


def top_up() -> None:
    """Brings each caller's waiting tasks up to its number, so the queue is never longer, even under a pause."""
    if not (provider := demo_providers().filter(name=PROVIDER).first()):
        return
    tasks = Task.objects.filter(provider=provider)
    for caller in CALLERS:
        waiting = tasks.filter(caller=caller.name, queued_at__isnull=False).count()
        for _ in range(caller.most_waiting - waiting):
            with contextlib.suppress(Problem):  # a person may have archived or changed the provider
                create.create_task(replace(DEMO, name=caller.name), _order(caller, tasks.count()))


def _order(caller: Caller, number: int) -> create.NewTask:
    random = Random(f"track {number}")
    reference = f"track {_FIRST_TRACK + number}"
    request = {
        "model": "chord-2",
        "prompt": f"{random.choice(_MOODS)} {random.choice(_INSTRUMENTS)}",
        "label": reference,
    }
    priority = random.choice(caller.priorities)
    return create.NewTask(PROVIDER, request, workload=caller.workload, reference=reference, priority=priority)
