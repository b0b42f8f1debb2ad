"""Failures that are not the provider's trouble, and page nobody."""

import pytest

from tasks_app.models import Alert, Task, clock
from tasks_app.web.overview.health import providers_health
from tests.health.stories import BROKEN, DOWN, FORBIDDEN, HOUR, MINUTE, STEADY, attention, goes_down, order, shown
from tests.integrations.test_metrics import scrape, value
from tests.support.caller import KEYED_SUBMIT
from tests.support.limited import FULL, NO_CREDIT
from tests.support.script import Answer


@pytest.mark.parametrize(("answer", "others"), [(BROKEN, 0), (BROKEN, 1), (FORBIDDEN, 0), (FORBIDDEN, 1), (DOWN, 1)])
def test_a_few_ids_that_always_fail_are_no_outage(world, pager, provider, answer, others):
    order(world, others)
    for number in range(3):
        provider.on(f"GET /jobs/bad-{number}", answer)
        world.watch(f"bad-{number}")
    pager.run(7 * MINUTE, step=70)
    assert (pager.titles, shown(world)) == ([], (["Healthy"], []))


@pytest.mark.parametrize(
    ("answer", "workload", "count", "job_seconds"),
    [
        (FORBIDDEN, "usual", 1, HOUR),
        (FORBIDDEN, "banned", 4, 0),
        (Answer(401, {}), "usual", 1, 0),
        (NO_CREDIT, "dear", 2, 0),
        (DOWN, "retired", 2, HOUR),
        (BROKEN, "usual", 1, HOUR),
    ],
)
def test_a_task_or_a_workload_that_is_always_refused_is_no_outage(
    world, pager, provider, answer, workload, count, job_seconds
):
    world.define(STEADY, submit=KEYED_SUBMIT)
    provider.refuses = lambda request: answer if request.json.get("refused") else None
    order(world, workload="usual", seconds=job_seconds)
    order(world, count, workload=workload, refused=True)
    pager.run(20, step=10)
    order(world, workload="usual", seconds=job_seconds)
    pager.run(7 * MINUTE, step=70)
    assert (pager.titles, shown(world), len(provider.jobs)) == ([], (["Healthy"], []), 2)
    assert value(scrape(world).text, "provider_key_rejected") == 0


@pytest.mark.parametrize(("full", "keys"), [(FULL, {}), (DOWN, {"resend_on": [503]})])
def test_a_provider_that_is_only_full_is_in_no_trouble(world, pager, provider, full, keys):
    world.define(STEADY | {"deadline": 10 * MINUTE}, **keys)
    provider.most_running, provider.full = 2, full
    order(world, 14, seconds=4 * MINUTE)
    pager.run(20 * MINUTE, step=120)
    assert world.state(Task.objects.waiting().first().uid) == "pending start_delayed"
    assert (Alert.objects.count(), shown(world), attention()) == (0, (["Full"], []), 0)


def test_refusing_as_too_many_with_nothing_of_ours_running_is_shown_but_pages_nobody(world, pager, provider):
    provider.most_running = 0
    order(world, 2)
    pager.run(5 * MINUTE, step=60)
    assert (pager.titles, shown(world)) == ([], (["Throttled"], []))


def test_reads_that_the_provider_finds_fault_with_are_ours_and_no_outage(world, pager, provider):
    order(world, 3)
    world.run(1)
    goes_down(provider, Answer(400, {}))
    pager.run(4 * MINUTE, step=30)
    assert (pager.titles, shown(world), providers_health(clock.now())[0].verdict.side) == ([], (["Errors"], []), "us")
