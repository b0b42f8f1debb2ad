"""After Back, what was ticked or typed returns to its own task, with the stamps that it was typed under."""

from playwright.sync_api import expect

from tests.support.script import says


def test_ticks_stay_with_their_tasks_and_a_form_pays_once(stage, visit):
    stage.script.otherwise = says("running")
    stage.define()
    page = visit("operator", f"/tasks/new/?provider={stage.name}")
    page.get_by_label("Input").fill('{"prompt": "a kite"}')
    page.get_by_role("button", name="Submit task").click()
    page.wait_for_url(lambda url: "/new/" not in url)
    first = page.url.split("/")[-2]
    page.go_back()
    expect(page.get_by_label("Input")).to_have_value('{"prompt": "a kite"}')
    page.get_by_role("button", name="Submit task").click()
    expect(page.get_by_role("link", name=first)).to_be_visible()
    page.get_by_role("button", name="Submit a second task").click()
    page.wait_for_url(lambda url: "/new/" not in url)

    page.goto(f"/tasks/?provider={stage.name}")
    expect(page.locator("#total")).to_have_text("2 tasks")
    page.check(f"#pick-{first}")
    page.click(f"#open-{first}")
    page.wait_for_url(f"**/{first}/")
    stage.submit()
    page.go_back()
    expect(page.locator("#total")).to_have_text("3 tasks")
    expect(page.locator("#bulk-scope")).to_have_text("Act on 1 selected")
    expect(page.locator("[name=task]:checked")).to_have_value(first)
