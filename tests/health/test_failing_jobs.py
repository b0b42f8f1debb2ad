"""A provider that answers, but fails the jobs."""

from tasks_app.models import Task
from tests.health.stories import MINUTE, order, shown
from tests.support.script import says


def test_a_provider_that_fails_nearly_every_job_is_named_and_the_pause_is_offered(world, pager, provider, person):
    order(world, 9, seconds=5, fails=True)
    order(world, seconds=5)
    pager.run(2 * MINUTE, step=20)
    assert (pager.titles, shown(world)) == (["Urgent: acme is failing nearly every job"], (["Jobs failing"], ["jobs"]))
    assert "9 of the last 10 jobs failed" in pager.got[0]["message"]
    operator, offer = person("operator"), 'class="offer"'
    assert [offer in client.get("/").text for client in (operator, person("support"))] == [True, False]
    assert offer in operator.get("/alerts/").text
    order(world, 3, seconds=5)
    pager.run(MINUTE, step=20)
    assert (pager.titles[1:], shown(world)[0]) == (["Resolved: acme is no longer failing its jobs"], ["Healthy"])


def test_jobs_that_fail_at_once_are_weighed_against_those_that_run_on(world, pager, provider):
    order(world, 6, seconds=0, fails=True)
    order(world, 6)
    pager.run(3 * MINUTE, step=20)
    assert (pager.titles, shown(world)) == ([], (["Healthy"], []))


def test_watching_ids_that_failed_long_ago_says_nothing_of_the_provider(world, provider):
    provider.otherwise = says("failed")
    for number in range(6):
        world.watch(f"old-{number}")
    world.run(20)
    assert (Task.objects.filter(status="failed").count(), world.health().jobs) == (6, None)
