"""A queue that stands still, and one that is only long."""

import pytest

from tasks_app.models import Alert
from tests.health.stories import BROKE, HOUR, MINUTE, MOVING, STEADY, STILL, attention, order, pause, shown
from tests.integrations.test_metrics import scrape, value
from tests.support.limited import FULL, NO_CREDIT


def test_stuck_jobs_that_hold_every_place_are_named_in_one_alert(world, pager, provider, person):
    world.define(STEADY, max_running=2)
    order(world, seconds=5)
    world.run(20)
    stuck = order(world, 2)
    order(world, 3, seconds=5)
    pager.run(14 * MINUTE, step=120)
    assert (pager.titles, attention()) == ([], 0)
    pager.run(HOUR, step=300)
    assert (pager.titles, shown(world), attention()) == ([STILL], (["Standing still"], []), 3)
    message = pager.got[0]["message"]
    assert (
        f"2 jobs that have not ended hold every place. Cancel or abandon those that are stuck: {', '.join(stuck)}."
        in message
    )
    link = world.ok("GET", "/alerts")["items"][0]["link"]
    assert person("support").get(link[link.index("/tasks/") :]).context["total"] == 3
    text = scrape(world).text
    figures = [value(text, f"queue_{name}") for name in ("waiting", "running", "max_running", "stalled")]
    assert (figures, value(text, "queue_oldest_wait_seconds")) == ([3, 2, 2, 1], world.elapsed - 20)
    world.act(stuck[0], "abandon", reason="stuck")
    pager.run(MINUTE, step=20)
    assert (pager.titles[1:], attention()) == ([MOVING], 0)


def test_a_backlog_of_long_jobs_is_moving(world, pager, provider):
    world.define(STEADY, max_running=1)
    order(world, 6, seconds=40 * MINUTE)
    pager.run(3 * HOUR, step=600)
    assert (Alert.objects.count(), len(provider.jobs)) == (0, 5)


@pytest.mark.parametrize(("cause", "words"), [("pause", "submits are paused"), ("429", "it refuses them as too many")])
def test_a_standstill_names_its_cause_and_its_delayed_tasks_need_attention(
    world, pager, provider, person, cause, words
):
    world.define(STEADY | {"deadline": MINUTE})
    provider.most_running = 0
    pause(world, cause == "pause")
    order(world, 3)
    pager.run(20 * MINUTE, step=120)
    assert (pager.titles, f"because {words}." in pager.got[0]["message"]) == ([STILL], True)
    client = person("support")
    [group] = client.get("/").context["attention"].groups
    assert group.count == client.get(group.url).context["total"] == attention() == 3


@pytest.mark.parametrize("keys", [{"workload_max_running": {"video*": 1}}, {}])
def test_a_workload_that_stands_still_is_noticed_while_the_others_go(world, pager, provider, keys):
    world.define(STEADY, **keys)
    provider.refuses = lambda request: FULL if request.json.get("refused") else None
    order(world, workload="video")
    order(world, 2, workload="Video", refused=True)
    for _ in range(10):
        order(world, workload="image", seconds=0)
        pager.run(2 * MINUTE, step=120)
    assert (pager.titles, attention()) == ([STILL], 2)
    assert "Other workloads go" in pager.got[0]["message"]


def test_an_outage_that_gives_way_to_a_pause_stays_one_alert(world, pager, provider):
    provider.refuses = lambda request: NO_CREDIT
    order(world, 2)
    pager.run(20 * MINUTE, step=120)
    pause(world, True)
    pager.run(2 * MINUTE, step=20)
    assert (pager.titles, Alert.objects.get().kind) == ([BROKE, STILL], "queue_stalled")


def test_a_stopped_poller_speaks_for_the_queue(world, pager, provider):
    order(world, 2)
    pager.run(HOUR, step=600, poller=False)
    assert pager.titles == ["Urgent: The poller has stopped"]
