from playwright.sync_api import expect

from tests.browser.harness import assert_accessible
from tests.support.script import fails


def test_what_was_wasted_opens_its_task(stage, visit):
    task = stage.play(fails(), cost={"prices": {"*": 0.25}})
    stage.until(task, status="failed")
    page = visit("operator", f"/spend/?provider={stage.name}")
    expect(page.locator("#wasted")).to_contain_text("≈$0.25")
    assert_accessible(page)
    page.get_by_role("link", name="12 months").click()
    expect(page.get_by_role("heading", name="By month")).to_be_visible()
    page.locator("#wasted").click()
    expect(page.locator("[data-row]")).to_have_count(1)
    expect(page.locator(f"[data-live-row={task}]")).to_contain_text("≈$0.25")
