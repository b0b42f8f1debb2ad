"""Alerts after the clock has stepped back."""

from tasks_app.models import Alert, CallTally, clock
from tasks_app.web.overview.health import providers_health
from tests.health.stories import FAILING, HOUR, MINUTE, RECOVERED, goes_down, order, shown
from tests.integrations.pager import ROUTE
from tests.support.script import Answer


def test_alerts_open_and_resolve_after_the_clock_steps_back(world, pager, provider):
    order(world, 4)
    pager.run(20, step=20)
    world.skip(-HOUR)
    assert providers_health(clock.now())[0].calls == 0
    comes_back = goes_down(provider)
    pager.run(2 * MINUTE, step=20)
    assert pager.titles == [FAILING]
    assert not CallTally.objects.filter(minute__gt=CallTally.minute_of(clock.now())).exists()

    world.skip(-HOUR)
    pager.run(MINUTE, step=20)
    assert (pager.titles, shown(world)[1]) == ([FAILING], ["reads"])
    comes_back()
    pager.run(10)
    assert Alert.objects.get(kind="provider_failing").clear_since
    world.skip(-HOUR)
    pager.run(MINUTE, step=20)
    assert pager.titles == [FAILING, RECOVERED]


def test_a_message_that_waits_to_be_repeated_does_not_wait_for_the_clock(world, pager):
    pager.server.on(ROUTE, Answer(500), Answer())
    pager.run(50, poller=False)
    world.skip(-HOUR)
    pager.run(80, step=20, poller=False)
    assert pager.titles == ["Urgent: The poller has stopped"] * 2
