"""What a backlog foresees, against what then happens."""

import pytest
from django.utils import timezone

from tasks_app.health.backlog import Backlog
from tasks_app.models import Provider, Task
from tasks_app.rules.admission import Blocker
from tests.queue.backlog import pause, queue_up
from tests.support.limited import FULL, NO_CREDIT
from tests.support.lines import SELDOM, beat, moving_queue


def backlog():
    beat()
    return Backlog(Provider.objects.get(), timezone.now())


def worst_error(world, seconds):
    """Of any waiting task's likely start, in seconds."""
    seen = backlog()
    spots = seen.spots(list(seen.waiting_tasks))
    assert len(spots) > 5 and seen.through_at == max(spot.starts_at for spot in spots.values())
    world.run(seconds)
    sent = dict(Task.objects.values_list("pk", "first_sent_at"))
    return max(abs(spot.starts_at - sent[pk]) for pk, spot in spots.items()).total_seconds()


@pytest.mark.parametrize(("keys", "allowed"), [({"max_running": 3}, 1), ({}, 60)], ids=["stated", "unstated"])
def test_under_a_cap_on_jobs(world, provider, keys, allowed):
    """Finding an unstated cap sends a task out of turn now and then, which costs another one round."""
    provider.most_running = 3
    world.define(SELDOM, **keys)
    queue_up(world, range(8), seconds=55)
    queue_up(world, range(7), seconds=55, caller="other")
    world.run(70)
    assert worst_error(world, 240) <= allowed


def test_under_a_rate_limit(world, provider):
    provider.calls_a_minute = 12
    world.define(SELDOM, requests_per_minute=10)
    queue_up(world, range(24), seconds=20)
    world.run(150)
    assert worst_error(world, 150) <= 30


def test_tasks_pass_those_whose_workload_is_at_its_cap(world, provider):
    world.define(SELDOM, max_running=3, workload_max_running={"video-*": 1})
    queue_up(world, range(6), seconds=55, workload="Video-HD")
    queue_up(world, range(12), seconds=25, workload="image")
    world.run(70)
    groups = backlog().groups
    assert [(group.holdup.cap, group.waiting, group.running) for group in groups] == [
        ("", 6, 2),
        ("video-*", 4, 1),
    ]
    assert worst_error(world, 240) <= 1


def test_a_refused_workload_has_no_forecast_and_spoils_no_others(world, provider):
    provider.refuses = lambda request: NO_CREDIT if request.json.get("dear") else None
    world.define(SELDOM, max_running=2)
    queue_up(world, range(2), workload="dear", more={"dear": True})
    queue_up(world, range(12), seconds=25, workload="cheap")
    world.run(70)
    seen = backlog()
    assert [(group.blocked.by, bool(group.forecast)) for group in seen.groups] == [
        (Blocker.MAX_RUNNING, True),
        (Blocker.MAX_RUNNING, False),
    ]
    assert seen.through_at and seen.unforeseen == 2


def test_a_workload_that_is_always_too_many_is_told_from_a_full_provider(world, provider):
    provider.refuses = lambda request: FULL if request.json.get("dear") else None
    world.define(SELDOM, max_running=2)
    queue_up(world, range(2), workload="dear", more={"dear": True})
    queue_up(world, range(20), seconds=25, workload="cheap")
    world.run(190)
    groups = backlog().groups
    assert [(group.holdup.workload, bool(group.forecast)) for group in groups] == [
        ("", True),
        ("dear", False),
    ]


def test_one_task_is_given_the_same_spot_alone_as_among_others_and_the_place_that_the_api_gives(world):
    moving_queue(world, 3)
    world.act(queue_up(world, range(3), caller="other")[-1], "prioritize")
    tasks = list(Task.objects.with_context().waiting())
    together = backlog().spots(tasks)
    for task in tasks:
        assert backlog().spots([task]) == {task.pk: together[task.pk]}
        assert together[task.pk].position == world.get(task.uid)["queue_position"]


def test_nothing_is_foreseen_before_a_job_has_ended(world, provider):
    world.define(SELDOM, max_running=3)
    queue_up(world, range(8), seconds=600)
    world.run(40)
    assert (backlog().waiting, backlog().through_at) == (5, None)


def out_of_credit(world):
    world.script.refuses = lambda request: NO_CREDIT
    world.run(125)


def stuck(world):
    world.script.jobs["job-2"].ends_at += 10_000
    world.run(250)


def reads_paused(world):
    world.ok("POST", "/providers/acme/pause", {"reads": True})


@pytest.mark.parametrize("trouble", [pause, reads_paused, out_of_credit, stuck])
def test_nothing_is_foreseen_of_a_queue_that_stands_still(world, trouble):
    moving_queue(world, 2)
    assert backlog().through_at
    trouble(world)
    assert (backlog().waiting, backlog().through_at) == (2, None)


def test_nothing_is_foreseen_while_no_poller_runs(world):
    moving_queue(world, 2)
    world.skip(16)
    assert Backlog(Provider.objects.get(), timezone.now()).through_at is None
