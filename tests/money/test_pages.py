"""The prices page, tokens' limits, and how much each button says that it costs."""

import re
from decimal import Decimal

import pytest

from tasks_app.common import typed_money
from tasks_app.config.configfile import export_config, import_config
from tasks_app.config.preset_updates import Update, has_update
from tasks_app.models import BulkItem, Task, Token
from tasks_app.providers import tomlfile
from tasks_app.providers.account import definition_of
from tasks_app.providers.presets import all_presets
from tasks_app.providers.presets.origins import tables_with_origin
from tasks_app.rules.roles import COMMAND_LINE
from tasks_app.web.providers.price_form import values_of
from tests.money.support import COST, VIDEO, order, token
from tests.providers.pages import Person, acme, value_of
from tests.support.script import Answer, fails

PRICES = "/providers/acme/prices/"
TYPED = '{"model": "hd-2", "seconds": 2}'


@pytest.fixture
def admin(world):
    return Person("admin")


def saved():
    return definition_of(acme()).cost


def opened():
    return values_of(saved()) | {"based_on": acme().version}


def repriced(world):
    world.define(cost=COST | {"prices": {"*": 0.25}})


@pytest.mark.parametrize(
    ("text", "value"),
    {
        "0.40": "0.4", " $.4 ": "0.4", "0,40 USD": "0.4", "US$ 0.400": "0.4", "0,400": "0.4", "０．４": "0.4",
        "1,200.50": "1200.5", "1.200,50": "1200.5", "1\u202f200": "1200", "2.5e-06": "0.0000025", "0": "0",
        "$0.05/s": "0.05", "0.05 per second": "0.05", "2.50 / 1M seconds": "0.0000025", "3 per 1,000": "0.003",
        "-1": None, "€1": None, "40¢": None, "5k": None, "1.2.3": None, "0.05/min": None, "3 per 100": None,
        "1e99": None, "nan": None, "0.1-0.2": None, "6/m": None, "6 / 1M": None, "$15/MTok": None,
    }.items(),
)  # fmt: skip
def test_a_price_is_read_as_people_type_it_or_refused(text, value):
    if value is None:
        with pytest.raises(ValueError, match=r"must be|more than"):
            typed_money.price(text, "second")
    else:
        assert typed_money.price(text, "second").value == Decimal(value)
        assert typed_money.price(typed_money.price_as_typed(Decimal(value)), "second").value == Decimal(value)


@pytest.mark.parametrize("text", ["$15/M", "15 per 1M", "$15 / MTok"])
def test_m_is_a_million_where_the_unit_is_no_time(text):
    assert typed_money.price(text, "output token").value == Decimal("0.000015")


def test_a_budget_is_read_as_people_type_it():
    typed = ("$1,000 a month", "12,5 / Day", "20 daily", "7/mo")
    assert [str(typed_money.budget(text)) for text in typed] == ["1000/month", "12.50/day", "20/day", "7/month"]
    with pytest.raises(ValueError, match="a day or a month"):
        typed_money.budget("5/week")


def test_the_page_lists_the_models_seen_and_prices_those_that_wait(world, admin):
    world.define(cost={"by": "input.model", "units": "input.seconds"})
    old, _ = world.submit({"model": "Old"}), world.submit(VIDEO)
    world.run(5)
    Task.objects.filter(uid=old).update(model=None)
    world.ok("POST", "/providers/acme/pause", {"submits": True})
    waiting = world.submit({"model": "a/b:1", "seconds": 3})
    assert "3 models have no price" in admin.get(PRICES)
    admin.post(PRICES, 302, **opened(), **{"price:a%2Fb%3A1": "$0,10", "price:old": "1"}, more="HD-* = 0.3 per task")
    assert (saved().prices, saved().per_task) == ({"a/b:1": 0.1, "old": 1, "HD-*": 0.3}, ["HD-*"])
    page = admin.get(PRICES)
    assert "Every model seen has a price" in page
    assert "1 would have no estimate" in page
    admin.post(PRICES, 302, **opened())
    assert acme().version == 2
    world.run(5)
    assert world.get(waiting)["estimate"] == "0.30"


@pytest.mark.parametrize(
    "pasted",
    [
        "Model\tPrice\r\nkite 2\t$0.40\r\n\r\na:1\t1,5\r\n",
        '[providers.acme.cost.prices]\n"kite 2" = 0.4\n"a:1" = 1.5',
        'prices = { "kite 2" = 0.4, "a:1" = 1.5 }',
        '{"kite 2":0.4,\n "a:1": 1.5}',
        "kite 2,0.40\na:1 1.5",
    ],
)
def test_pasted_prices(world, admin, pasted):
    world.define()
    admin.post(PRICES, 302, **opened(), more=pasted)
    assert saved().prices == {"kite 2": 0.4, "a:1": 1.5}


def test_a_fault_or_a_second_admin_loses_nothing_typed(world, admin):
    world.define(cost=COST)
    mine = opened() | {"price:new": "7", "budget": "50 a day"}
    page = admin.post(PRICES, 422, **mine | {"price:hd-%2A": "cheap", "more": "x"})
    assert (value_of("price:new", page), value_of("price:hd-%2A", page)) == ("7", "cheap")
    world.define(cost=COST | {"prices": {"*": 0.25}}, max_running=3)
    page = admin.post(PRICES, 409, **mine)
    assert saved().budget is None
    again = dict(re.findall(r'<input[^>]* name="([^"]+)" value="(.*?)"', page)) | {"charged_in": "money"}
    world.define(cost=COST | {"prices": {"*": 0.25}}, max_running=4)
    admin.post(PRICES, 302, **again)
    assert (saved().prices, saved().budget) == ({"*": 0.25, "new": 7}, "50/day")
    assert definition_of(acme()).max_running == 4
    assert "The budget (50/day) is removed" in admin.edit(422, rest="")


@pytest.mark.parametrize("name", ["volcengine-ark", "openai-batch"])
def test_prices_are_no_edit_of_a_preset_and_survive_an_export(world, admin, name):
    preset = all_presets()[name]
    table = tables_with_origin(preset, preset.example_values, "acme")
    table["providers"]["acme"]["base_url"] = "http://127.0.0.1:9"
    import_config(COMMAND_LINE, tomlfile.dumps(table))
    as_a_browser_sends = {key: str(value).replace("\n", "\r\n") for key, value in opened().items()}
    admin.post(PRICES, 302, **as_a_browser_sends | {"price:%2A": "$2.50/1M tokens", "budget": "5/day"})
    assert saved().prices == {"*": 2.5e-06}
    assert [key.name for key in Update(acme()).own_edits] == ["base_url"]
    assert not has_update(acme())
    assert ("the budget refuses those tasks" in admin.get(PRICES)) == (name == "openai-batch")
    assert "under Definition" in admin.post(PRICES, 422, **opened() | {"charged": "body.other"})
    import_config(COMMAND_LINE, export_config())
    admin.edit()
    assert acme().version == 2


def test_a_new_task_is_sent_only_at_the_price_shown(world, admin):
    world.define(cost=COST)
    form = {"key": "k", "mode": "submit", "provider": "acme", "input": TYPED}
    shown = admin.post("/tasks/estimate/", **form)
    assert "about $0.20" in shown
    assert "unknown, since" in admin.post("/tasks/estimate/", **form | {"input": "{}"})
    repriced(world)
    refused = admin.post("/tasks/new/", 422, **form, price=value_of("price", shown))
    assert "about $0.50" in refused
    assert "about $0.50" in admin.post("/providers/acme/test/", 422, input=TYPED, once="o", price="0.20")
    assert not Task.objects.exists()
    admin.post("/tasks/new/", 302, **form, price=value_of("price", refused))


@pytest.mark.parametrize(
    ("action", "typed", "then"), [("retry", {}, "0.50"), ("resubmit", {"input": '{"seconds": 4}'}, "1.00")]
)
def test_running_a_task_again_is_only_at_the_price_shown(world, admin, action, typed, then):
    world.define(cost=COST)
    world.script.job(1, fails())
    task = world.submit(VIDEO)
    world.run(10)
    assert "billed anew, at about $0.20" in admin.get(f"/tasks/{task}/")
    url = f"/tasks/{task}/{action}/"
    form = {name: value_of(name, admin.get(url)) for name in ("attempt", "stamp", "price")} | typed
    repriced(world)
    assert value_of("price", admin.post(url, 409, **form)) == then
    admin.post(url, **form | {"price": then})
    assert world.get(Task.objects.latest("pk").uid)["estimate"] == then


def test_a_bulk_preview_says_the_cost_and_what_the_budgets_will_do(world, admin):
    world.define(cost=COST | {"budget": "0.9/day"})
    world.script.otherwise = fails()
    bot = token(budget="0.9/day")
    for _ in range(3):
        order(world, bot)
    world.submit(VIDEO)
    world.run(10)
    url = admin.client.post("/tasks/bulk/preview/", {"action": "retry", "scope": "matching"}).url
    page = admin.get(url)
    assert "2 to be billed, at about $0.40" in page
    assert "The token bot has $0.10 left" in page
    assert "Some will wait at acme" in page
    repriced(world)
    admin.post(url, 302)
    world.run(10)
    assert sorted(BulkItem.objects.values_list("code", flat=True)) == ["edited_meanwhile"] * 2 + ["over_budget"] * 2
    assert len(world.script.submits) == 4


def test_staff_see_what_a_doubt_may_cost_and_a_customer_does_not(world, admin):
    world.define()
    world.script.on("POST /jobs", Answer(500))
    free = world.submit(VIDEO)
    world.run(2)
    assert not re.search(r"\bcost\b(?!s nothing)|\$", admin.get(f"/tasks/{free}/").partition("<main")[2])
    world.define(cost=COST)
    task = world.submit(VIDEO)
    world.run(2)
    page = admin.get("/tasks/uncertain/")
    assert "billed, at about $0.20" in page
    assert "billed, at an unknown cost" in page
    page = Person("support").get(f"/tasks/{task}/")
    assert "it has cost us about $0.20" in page
    assert [bool(re.search(r"\$|0\.20", reply)) for reply in re.findall(r'reply" id=.*?</p>', page, re.S)] == [
        False
    ] * 3


def test_a_token_is_limited_on_its_page(world, admin):
    world.define(cost=COST)
    admin.post("/tokens/", 422, name="bot", role="client", budget="lots")
    secret = admin.client.post(
        "/tokens/", {"name": "bot", "role": "operator", "providers": "acme", "budget": "$1 a day"}
    ).context["secret"]
    order(world, secret)
    assert "$0.20 of $1.00 a day" in admin.get("/tokens/")
    url = f"/tokens/{Token.objects.get(name='bot').pk}/"
    Token.objects.filter(name="bot").update(providers=["gone"])
    page = admin.get(url)
    assert re.search(r'value="gone"[^>]* checked', page)
    assert world.api("POST", "/providers/acme/pause", {"submits": False}, token=secret).status_code == 403
    form = {"do": "limit", "stamp": value_of("stamp", page)}
    admin.post(url, 302, **form, budget="2/day")
    assert "Saved now: 2/day" in admin.post(url, 409, **form, budget="")
    assert Token.objects.values_list("providers", "budget").get(name="bot") == ([], "2/day")
