import random
from collections import Counter

import pytest
from django.utils import timezone

from tasks_app.accounts import tokens
from tasks_app.common.money import ONE, Budget
from tasks_app.models import Charge, Task
from tasks_app.rules.roles import COMMAND_LINE
from tests.money.support import (
    CHARGED,
    COST,
    DAY,
    VIDEO,
    assert_books_balance,
    assert_spend_page_sums_the_attempts,
    order,
    token,
)
from tests.support.limited import FULL, LimitedProvider
from tests.support.script import Answer, fails, says


@pytest.fixture
def provider(world):
    world.script = LimitedProvider()
    return world.script


def test_a_token_is_refused_at_its_budget_with_its_waiting_tasks_counted(world, provider):
    world.define(cost=COST)
    bot = token(budget="0.5/day")
    first, second = order(world, bot), order(world, bot)
    assert order(world, bot) == "over_budget"
    assert order(world, bot, {"seconds": -5}) == "no_price"
    world.act(second, "cancel")
    assert order(world, bot).startswith("lw_")
    world.run(10)
    assert (world.state(first), order(world, bot)) == ("succeeded", "over_budget")
    world.skip(DAY)
    assert order(world, bot).startswith("lw_")


def test_a_new_budget_holds_the_tokens_waiting_tasks_and_nobody_elses(world, provider):
    world.define(cost=COST)
    bot = token()
    tasks = [order(world, bot, input) for input in (VIDEO, VIDEO, VIDEO, {}, VIDEO | {"seconds": 1})]
    other = world.submit(VIDEO)
    tokens.change_limits(COMMAND_LINE, tokens.token_named("bot"), [], "0.3/day")

    def held_after(seconds):
        world.run(seconds)
        return [world.get(task)["held"] for task in tasks]

    assert held_after(60) == [None, "budget", "budget", "budget", None]
    assert (world.state(other), len(provider.jobs)) == ("succeeded", 3)
    world.skip(DAY)
    assert held_after(60) == [None, None, "budget", "budget", None]
    tokens.change_limits(COMMAND_LINE, tokens.token_named("bot"), [], "")
    assert (held_after(60), len(provider.jobs)) == ([None] * 5, 6)
    assert_books_balance()


def test_a_submit_that_is_refused_after_midnight_does_not_pass_the_new_days_budget(world, provider):
    world.define(cost=COST)
    bot = token(budget="0.2/day")
    first = order(world, bot)
    provider.refuses = lambda request: FULL
    answers = list(map(world.perform, world.claim()))
    provider.refuses = lambda request: None
    world.skip((Budget.parse("1/day").renews_at(timezone.now()) - timezone.now()).total_seconds())
    second = order(world, bot)
    world.record(*answers)
    world.run(60)
    assert (world.state(first), world.get(second)["held"], len(provider.jobs)) == ("succeeded", "budget", 1)


def test_a_repeat_gets_its_task_though_the_budget_is_spent(world):
    world.define(cost=COST)
    options = {"token": token(budget="0.2/day"), "headers": {"Idempotency-Key": "a"}}
    replies = [world.api("POST", "/tasks", {"provider": "acme", "input": VIDEO}, **options) for _ in range(2)]
    assert [reply.status_code for reply in replies] == [201, 200]


def test_running_a_task_again_counts_against_its_caller_whoever_asks(world):
    world.define({"auto_retry": True}, cost=COST)
    world.script.job(1, fails("BUSY"))
    task = order(world, token(budget="0.3/day"))
    world.run(300)
    assert world.state(task) == "failed"
    assert world.rows(task, "decisions")[-1]["code"] == "over_budget"
    assert [world.refusal(task, action) for action in ("retry", "resubmit")] == ["over_budget"] * 2
    assert world.act(task, "resubmit", input=VIDEO | {"seconds": 1})["caller"] == "token:bot"


def test_an_operators_token_cannot_spend_past_its_budget_on_other_callers_tasks(world):
    world.define(cost=COST)
    world.script.job(1, fails("BUSY"))
    task = world.submit(VIDEO)
    world.run(10)
    reply = world.api("POST", f"/tasks/{task}/retry", token=token(role="operator", budget="0.1/day"))
    assert reply.json()["code"] == "over_budget"


def test_a_token_reaches_only_its_providers(world):
    world.define()
    world.script.job(1, fails("BUSY"))
    task = world.submit()
    world.run(10)
    world.name = "other"
    world.define()
    bot = token(role="operator", providers=["Other"])
    assert order(world, bot).startswith("lw_")
    world.name = "acme"
    assert order(world, bot) == "provider_not_allowed"
    assert world.api("POST", f"/tasks/{task}/retry", token=bot).status_code == 403


def test_a_providers_budget_holds_tasks_until_they_fit(world, provider):
    world.define({"queue_timeout": 60}, cost=COST | {"budget": "0.5/day"})
    tasks = [world.submit(VIDEO) for _ in range(4)]
    small = world.submit(VIDEO | {"seconds": 1})
    world.run(120)
    assert [world.get(task)["held"] for task in tasks] == [None, None, "budget", "budget"]
    assert (world.state(small), len(provider.jobs)) == ("succeeded", 3)
    world.skip(DAY)
    world.run(60)
    assert {world.state(task) for task in tasks} == {"succeeded"}


def test_a_provider_with_a_budget_refuses_what_could_never_be_sent(world):
    world.define(cost=COST | {"budget": "0.5/month"})
    assert [order(world, None, input) for input in ({}, VIDEO | {"seconds": 6})] == ["no_price", "over_budget"]


@pytest.mark.parametrize("relief", ["refund", "higher budget"])
def test_held_tasks_go_as_soon_as_there_is_room(world, relief):
    world.define({"max_delay": 1}, cost=CHARGED | {"budget": "0.3/day"})
    world.script.job(1, says("running"))
    world.script.job(2, says("running"))
    _, held = world.submit(VIDEO), world.submit(VIDEO)
    world.run(5)
    assert world.get(held)["held"] == "budget"
    if relief == "refund":
        world.script.job(1, says("failed", credits=0))
    else:
        world.define(cost=CHARGED | {"budget": "1/day"})
    world.run(3)
    assert world.get(held)["provider_task_id"] == "job-2"


@pytest.mark.parametrize("seed", range(4))
def test_whatever_happens_the_books_balance_and_no_budget_is_passed(world, provider, person, seed):
    draw = random.Random(seed)
    answers = [None] * 6 + [Answer(429, {}), Answer(504, {}), Answer(400, {})]
    provider.refuses = lambda request: draw.choice(answers)
    world.define({"auto_retry": bool(seed % 2)}, cost=COST | {"budget": "2.5/day"})
    bots = [token("a", budget="1/day"), token("b", budget="3/month"), token("c")]
    for _ in range(40):
        uids = list(Task.objects.order_by("pk").values_list("uid", flat=True))
        match draw.choice(["order"] * 4 + ["act"] * 3 + ["run"] * 2 + ["night"]):
            case "order":
                video = VIDEO | {"seconds": draw.randint(1, 5), "fails": draw.random() < 0.5}
                order(world, draw.choice(bots), video, tags=draw.sample(["a", "b", "c"], draw.randint(0, 2)))
            case "act" if uids:
                action = draw.choice(["retry", "resubmit", "resubmit", "cancel", "abandon"])
                world.api("POST", f"/tasks/{draw.choice(uids)}/{action}", {"reason": "a test"})
            case "run":
                world.run(draw.choice([0, 3, 12]))
            case "night":
                world.skip(DAY / 2)
        assert_books_balance()
    spent = Counter()
    for charge in Charge.objects.all():
        spent.update({(who, charge.day): charge.amount for who in ("provider", charge.caller)})
    assert provider.jobs
    limits = {"provider": 2.5 * ONE, "token:a": ONE}
    assert all(amount <= limits[who] for (who, _), amount in spent.items() if who in limits)
    assert sum(amount for (who, _), amount in spent.items() if who == "token:b") <= 3 * ONE
    assert_spend_page_sums_the_attempts(person("operator"))
    paid = sum(job.input["seconds"] * ONE // 10 for job in provider.jobs.values())
    assert paid <= sum(amount for (who, _), amount in spent.items() if who == "provider")


def test_an_automatic_retry_counts_against_whoever_paid_for_the_failed_attempt(world):
    world.define({"auto_retry": True}, cost=COST)
    world.script.job(1, fails("UNHEARD_OF"))
    world.script.job(2, fails("BUSY"))
    task = world.submit(VIDEO)
    world.run(10)
    world.ok("POST", f"/tasks/{task}/retry", token=token(role="operator", budget="0.3/day"))
    world.run(300)
    assert (len(world.script.submits), world.rows(task, "decisions")[-1]["code"]) == (2, "over_budget")


def test_what_was_sent_while_the_clock_was_far_ahead_does_not_use_up_every_day_until_then(world, provider):
    world.define(cost=COST | {"budget": "0.2/day"})
    bot = token(budget="0.2/day")
    world.skip(300 * DAY)
    order(world, bot)
    world.run(10)
    world.skip(-DAY)
    assert order(world, bot) == "over_budget"  # a step back over midnight renews nothing
    world.skip(-299 * DAY)
    task = order(world, bot)
    world.run(10)
    assert world.state(task) == "succeeded"


def test_the_record_of_a_refusal_does_not_show_support_the_input(world):
    world.define(cost=COST | {"prices": {"hd-*": 0.1}, "budget": "5/day"})
    world.script.job(1, fails("BUSY"))
    task = world.submit(VIDEO)
    world.run(10)
    reply = world.api("POST", f"/tasks/{task}/resubmit", {"input": {"model": "private"}})
    assert "private" in reply.text
    (decision,) = world.rows(task, "decisions", role="support")
    assert (decision["code"], "private" in str(decision)) == ("no_price", False)
