from playwright.sync_api import expect

from tests.money.support import COST


def test_the_cost_follows_what_is_typed_and_a_new_price_is_shown_before_it_is_paid(stage, visit):
    stage.define(cost=COST)
    page = visit("operator", f"/tasks/new/?provider={stage.name}")
    page.locator("[name=input]").fill('{"model": "hd-2", "seconds": 3}')
    expect(page.locator("#cost-preview")).to_contain_text("about $0.30")
    stage.define(cost=COST | {"prices": {"*": 1}})
    page.get_by_role("button", name="Submit task").click()
    expect(page.get_by_role("alert").filter(has_text="nothing was sent")).to_contain_text("about $3.00")
    page.get_by_role("button", name="Submit task").click()
    page.wait_for_url("**/tasks/lw_*/")
