import os
import socket
import time

import pytest

from dashboard.processes.poller_task import Heartbeat
from tasks_app.models import Worker, clock
from tasks_app.polling.poller import Poller


def writes_in_a_minute(world, poller):
    heartbeat, beats = Heartbeat(poller), set()
    for _ in range(120):
        poller.ticked_at = time.monotonic()
        Worker.objects.filter(name="other").update(beat_at=clock.now())
        heartbeat.beat()
        world.skip(0.5)
        beats.add(Worker.objects.alive().get(name="ours").beat_at)
    return len(beats)


@pytest.mark.parametrize(("other_host", "writes"), [("elsewhere", 9), (socket.gethostname(), 120)], ids=["far", "near"])
def test_an_idle_worker_seldom_writes_unless_another_on_its_host_might_take_it_for_dead(world, other_host, writes):
    Worker.objects.create(name="other", host=other_host, pid=os.getpid())
    assert writes_in_a_minute(world, Poller("ours")) == writes


def test_a_worker_with_calls_writes_each_beat(world, monkeypatch):
    monkeypatch.setattr(Poller, "has_calls", True)
    assert writes_in_a_minute(world, Poller("ours")) == 120
