"""A rejected key, and an account that is out of credit."""

from tasks_app.models import Alert
from tests.health.stories import BROKE, DOWN, FAILING, HOUR, MINUTE, STEADY, attention, goes_down, order, shown
from tests.integrations.test_metrics import scrape, value
from tests.support.limited import NO_CREDIT
from tests.support.script import Answer


def test_good_reads_do_not_hide_that_submits_are_out_of_credit(world, pager, provider):
    provider.refuses = lambda request: NO_CREDIT if len(provider.jobs) >= 3 else None
    order(world, 4)
    pager.run(3 * MINUTE, step=20)
    pager.run(HOUR, step=600)
    text = scrape(world).text
    assert (pager.titles, shown(world)[1], attention()) == ([BROKE], ["submits"], 1)
    assert [alert["kind"] for alert in world.ok("GET", "/alerts")["items"]] == ["key_rejected"]
    assert (value(text, "provider_out_of_credit"), value(text, "provider_key_rejected")) == (1, 1)
    provider.refuses = lambda request: None
    pager.run(2 * MINUTE, step=20)
    assert pager.titles[1:] == ["Resolved: The account at acme has credit again"]


def test_accepted_submits_do_not_hide_that_reads_are_out_of_credit(world, pager, provider):
    serve = provider.otherwise
    provider.otherwise = lambda request: NO_CREDIT if request.route.startswith("GET") else serve(request)
    for _ in range(2):
        order(world)
        pager.run(80, step=20)
    assert (pager.titles, shown(world), len(provider.jobs)) == ([BROKE], (["Out of credit"], ["reads"]), 2)


def test_an_outage_that_becomes_a_rejected_key_says_so_once(world, pager, provider):
    order(world, 2)
    pager.run(20, step=20)
    for answer in (DOWN, Answer(401, {}), DOWN, Answer(401, {})):
        goes_down(provider, answer)
        pager.run(3 * MINUTE, step=30)
        world.ok("POST", f"/alerts/{Alert.objects.get(level=3).pk}/acknowledge")
    assert pager.titles == [FAILING, "Urgent: acme rejects our key"]


def test_a_new_key_that_is_no_better_does_not_close_the_alert(world, pager, provider):
    order(world, 4)
    pager.run(20, step=20)
    goes_down(provider, Answer(401, {}))
    pager.run(2 * MINUTE, step=20)
    world.define(STEADY, secret="another-wrong-key")
    pager.run(2 * MINUTE, step=10)
    assert pager.titles == ["Urgent: acme rejects our key"]
