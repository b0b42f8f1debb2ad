"""What people are told as a budget runs out: alerts, the queue's groups and start times, and the customer's reply."""

from datetime import timedelta

import pytest
from django.utils import timezone

from tasks_app.accounts import tokens
from tasks_app.common.money import Budget
from tasks_app.health.budget_holds import Lack
from tasks_app.models import Alert, Task
from tasks_app.notify.alerts.evaluator import Evaluator
from tasks_app.notify.alerts.kinds import title_of
from tasks_app.rules.roles import COMMAND_LINE
from tests.money.support import COST, DAY, VIDEO, order, token
from tests.providers.pages import Person
from tests.queue.test_forecasts import backlog, beat
from tests.support.limited import NO_CREDIT, LimitedProvider

DAILY = Budget.parse("1/day")


@pytest.fixture
def alerts(world):
    """Lets time pass from the start of a day, and gives the titles of the alerts that are then open."""
    world.script, evaluator = LimitedProvider(), Evaluator()
    world.skip((DAILY.renews_at(timezone.now()) - timezone.now()).total_seconds() + 1)

    def after(seconds):
        for wait in (seconds, 70):
            world.skip(wait)
            world.run(10)
            beat()
            evaluator.evaluate()
        return [title_of(alert) for alert in Alert.objects.open()]

    return after


def test_a_providers_budget_raises_one_alert_however_long_it_holds_the_queue(world, alerts):
    world.define(cost=COST | {"budget": "1/day"})
    world.submit(VIDEO | {"seconds": 7})
    assert alerts(0) == []
    world.submit(VIDEO)
    assert alerts(0) == ["acme has used 80% of its budget"]
    held = world.submit(VIDEO)
    assert alerts(3600) == ["acme has reached its budget"]
    admin = Person("admin")
    assert "Budget reached" in admin.get("/")
    assert "Standing still" not in admin.get("/")
    assert "Too little is left of the provider's budget" in admin.get("/providers/acme/queue/")
    assert alerts(DAY) == []
    assert (world.state(held), Alert.objects.count()) == ("succeeded", 1)


def test_a_token_has_reached_its_budget_once_it_is_refused(world, alerts):
    world.define(cost=COST)
    bot = token(budget="1/day")
    order(world, bot, VIDEO | {"seconds": 8})
    assert alerts(0) == ["The token bot has used 80% of its budget"]
    assert order(world, bot, VIDEO | {"seconds": 3}) == "over_budget"
    assert alerts(0) == ["The token bot has reached its budget"]
    tokens.change_limits(COMMAND_LINE, tokens.token_named("bot"), [], "2/day")
    assert alerts(0) == []


def test_a_refused_batch_raises_the_tokens_alert_too(world, alerts):
    world.define(cost=COST)
    batch = {"provider": "acme", "items": [{"input": VIDEO}] * 6}
    assert world.api("POST", "/batches", batch, token=token(budget="1/day")).json()["code"] == "over_budget"
    assert alerts(0) == ["The token bot has reached its budget"]


def test_tasks_that_a_tokens_lowered_budget_holds_are_explained_and_raise_only_its_alert(world, alerts):
    world.define(cost=COST)
    bot = token()
    *_, held = [order(world, bot) for _ in range(3)]
    row = tokens.token_named("bot")
    tokens.change_limits(COMMAND_LINE, row, [], "0.3/day")
    assert alerts(3600) == ["The token bot has reached its budget"]
    admin = Person("admin")
    tokens_page = admin.get(f"/tokens/{row.pk}/")
    assert "those that do not fit are held" in tokens_page and tokens_page.count("waiting tasks count") == 1
    assert admin.get("/providers/acme/queue/").count("held by a budget") == 2
    for page in ("/providers/acme/queue/", f"/tasks/{held}/"):
        assert "budget does not cover the cost" in admin.get(page)
    assert "Standing still" not in admin.get("/")


def test_the_alert_says_which_tasks_no_renewal_will_make_room_for(world, alerts):
    world.define(cost=COST)
    world.submit(VIDEO)
    world.define(cost=COST | {"budget": "0.1/day"})
    assert alerts(DAY) == ["acme has reached its budget"]
    assert "1 task can go only once it is raised" in Alert.objects.get().detail


def test_the_queue_tells_apart_what_fits_what_waits_for_room_and_what_lacks_a_price(world, alerts):
    world.define(cost=COST, max_running=1)
    world.submit(VIDEO | {"model": "long", "seconds": 6})  # 0.30
    unpriced, dear = world.submit({}), world.submit(VIDEO | {"seconds": 20})
    fitting, tomorrow, later = (world.submit(VIDEO | {"seconds": 6}) for _ in range(3))  # 0.60 each
    world.define(cost=COST | {"budget": "1/day"}, max_running=1)
    world.run(1)
    spots = backlog().spots(list(Task.objects.waiting()))
    spot = {task.uid: spots[task.pk] for task in Task.objects.waiting()}
    lacks = [spot[task].group.holdup.lacks for task in (unpriced, dear, fitting, tomorrow, later)]
    assert lacks == [Lack.PRICE, Lack.LARGER_BUDGET, None, Lack.ROOM, Lack.ROOM]
    midnight = DAILY.renews_at(timezone.now())
    assert [spot[task].starts_at for task in (dear, tomorrow, later)] == [None, midnight, midnight + timedelta(days=1)]

    for task in (dear, tomorrow, later):
        world.act(task, "cancel")
    assert alerts(3600) == ["The budget of acme holds 1 task for lack of a price"]


def test_a_try_after_a_refusal_obeys_the_budget_which_is_then_the_only_alert(world, alerts):
    world.define(cost=COST)
    world.script.refuses = lambda request: NO_CREDIT
    world.submit(VIDEO)
    world.run(30)
    world.script.refuses = lambda request: None
    world.define(cost=COST | {"budget": "0.1/day"})
    assert (alerts(3600), world.script.jobs) == (["acme has reached its budget"], {})


def test_a_customer_is_not_told_of_the_budget(world, alerts):
    world.define(cost=COST | {"budget": "0.2/day"})
    _, held = world.submit(VIDEO), world.submit(VIDEO)
    world.run(5)
    assert (world.get(held)["held"], "as soon as we can" in world.get(held)["message"]) == ("budget", True)
    page = Person("support").get(f"/tasks/{held}/")
    assert "en cuanto podamos asumir más trabajo" in page
    assert "承接更多任务" in page


def test_a_batch_foresees_no_end_while_a_budget_holds_a_row_before_its_last(world, alerts):
    world.define(cost=COST)
    items = [{"input": VIDEO | {"seconds": seconds}} for seconds in (20, 2)]
    page = f"/batches/{world.ok('POST', '/batches', {'provider': 'acme', 'items': items})['id']}/"
    admin = Person("admin")
    beat()
    world.define(cost=COST | {"budget": "1/day"})
    held = admin.get(page)
    assert "It should end" not in held and "The cost is over the provider" in held
    world.define(cost=COST | {"budget": "2/day"})
    assert "It should end in about" in admin.get(page)
