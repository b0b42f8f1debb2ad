from datetime import UTC, datetime

import pytest

from tasks_app.common import money
from tasks_app.common.errors import Invalid
from tasks_app.common.money import ONE, Budget
from tasks_app.providers.costs import Cost


def estimate(input, **table):
    found = Cost.parse({"by": "input.model", "units": "input.n", **table}).quote({"input": input}).estimate
    return None if found is None else money.as_text(found)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("kite", "1.00"),
        ("kite-hd-2", "3.00"),
        (" KITE-HD-2 ", "3.00"),
        ("kite-hd-x", "0.50"),
        ("a-b", "7.00"),
        (None, "1.00"),
    ],
)
def test_the_most_specific_pattern_wins_and_then_the_dearest(model, expected):
    prices = {"*": 1, "kite-*": 2, "kite-hd-*": 3, "kite-hd-x*": 4, "Kite-HD-x": 0.5, "a-*": 6, "*-b": 7}
    assert estimate({"model": model, "n": 1}, prices=prices) == expected


@pytest.mark.parametrize("units", [None, -1, 0, 1e-9, "3", "many", True, [3], 1e30, 10**400])
def test_units_that_no_job_has_give_no_price(units):
    assert estimate({"n": units}, prices={"*": 0.1}) is None


def test_amounts_are_exact():
    assert estimate({"n": 3}, prices={"*": 0.1}) == "0.30"
    assert estimate({"n": 1234}, prices={"*": "0.00000015"}) == "0.0001851"
    assert estimate({"n": 3}, prices={"*": 0}) == "0.00"


def test_a_model_that_is_no_name_does_not_get_the_price_for_all_others():
    assert estimate({"model": ["hd"], "n": 1}, prices={"*": 1, "hd": 9}) is None


def test_credits_are_worth_nothing_known_until_an_admin_says():
    assert Cost.parse({"charged": "body.c", "charged_in": "credits"}).amount_charged(5, "") is None
    assert Cost.parse({"charged": "body.c"}).amount_charged(5, "") == 5 * ONE
    assert (
        Cost.parse({"charged": "body.c", "charged_in": "units", "prices": {"a": 2}}).amount_charged(5, "a") == 10 * ONE
    )


@pytest.mark.parametrize(
    ("table", "key"),
    [
        ({"budget": "1,000/day"}, "budget"),
        ({"budget": "-5/day"}, "budget"),
        ({"budget": "5"}, "budget"),
        ({"prices": {"a": -1}}, "prices.a"),
        ({"prices": {"a": True}}, "prices.a"),
        ({"prices": {"a": 1, "A": 2}}, "prices.A"),
    ],
)
def test_a_bad_table_names_its_key(table, key):
    with pytest.raises(Invalid) as raised:
        Cost.parse(table)
    assert list(raised.value.faults) == [key]


def test_a_budget_is_read_as_people_type_it_and_renews_on_utcs_calendar():
    budget = Budget.parse(" 12.5 / Month ")
    assert str(budget) == "12.50/month"
    assert budget.renews_at(datetime(2028, 2, 29, 23, tzinfo=UTC)) == datetime(2028, 3, 1, tzinfo=UTC)
    assert budget.renews_at(datetime(2026, 12, 1, tzinfo=UTC)) == datetime(2027, 1, 1, tzinfo=UTC)


def test_people_see_small_prices_and_no_zero_for_unknown(settings):
    amounts = [None, 0, 1234567 * ONE // 1000, ONE // 20, 1851234, 1]
    assert [money.shown(it) for it in amounts] == ["unknown", "$0.00", "$1,234.57", "$0.05", "$0.00185", "$0.000000001"]
    settings.CURRENCY = "CHF"
    assert money.shown(ONE) == "1.00 CHF"
