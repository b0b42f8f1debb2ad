from playwright.sync_api import expect

from tests.browser.harness import assert_accessible, copy_with, wait_until_live
from tests.support.script import Answer, fails, says, succeeds

CLIPBOARD = ["clipboard-read", "clipboard-write"]


def search(page, text):
    page.locator("#search").fill(text)
    page.keyboard.press("Enter")


def test_a_day_at_the_support_desk(stage, visit):
    stage.define({"deadline": 2, "read_timeout": 1.9, "follow_up_interval": 600, "follow_up_for": 6000})
    stage.script.on("POST /jobs", Answer(202, {"id": "tk-Zq7F3A9"}), Answer(202, {"id": "job-2"}))
    stage.script.on("GET /jobs/tk-Zq7F3A9", says("running", prompt="a red kite"))
    stage.script.job(2, fails())
    slow = stage.until(stage.submit(reference="desk order 10442"), flag="client_deadline_exceeded")["id"]
    failed = stage.until(stage.submit(reference="desk order 10443"), status="failed")["id"]
    page = visit("support", "/lookup/", permissions=CLIPBOARD)

    search(page, "it ends in zq7f3a9.")
    expect(page.locator("h1")).to_have_text("desk order 10442")
    wait_until_live(page)
    expect(page.locator("#order-again")).to_contain_text("No. It has not ended")
    expect(page.locator("#paid-twice")).to_contain_text("No. The provider accepted 1 submit")
    expect(page.get_by_role("button", name="Retry")).to_have_count(0)
    assert "red kite" not in page.content()
    page.get_by_role("tab", name="Español").click()
    assert f"La tarea {slow} sigue en proceso" in copy_with(page.get_by_role("button", name="Copy the reply"))
    assert_accessible(page)

    stage.script.on("GET /jobs/tk-Zq7F3A9", succeeds())
    page.locator("#do-recheck").click()
    expect(page.locator("#messages")).to_contain_text("advanced from running to succeeded")
    expect(page.get_by_role("tabpanel")).to_contain_text("se ha completado correctamente")
    page.get_by_label("Note", exact=True).fill("Told the customer.")
    page.get_by_role("button", name="Add note").click()
    expect(page.locator("#task-notes")).to_contain_text("Told the customer.")
    expect(page.get_by_label("Note", exact=True)).to_be_empty()

    search(page, '"DESK ORDER 1044"')
    expect(page.locator("[data-row]")).to_have_count(2)
    assert_accessible(page)
    page.get_by_role("link", name="desk order 10443").click()
    expect(page.get_by_role("tab", name="Español")).to_have_attribute("aria-selected", "true")
    wait_until_live(page)
    page.get_by_role("button", name="Hand to operators").click()
    page.get_by_label("What do you need from them?").fill("They still want it.")
    page.locator("#action").get_by_role("button", name="Hand over").click()
    expect(page.locator("#task-diagnosis")).to_contain_text("Waiting for an operator")

    operator = visit("operator", "/")
    operator.locator("#handed-over").get_by_role("link", name="desk order 10443").click()
    wait_until_live(operator)
    operator.get_by_role("button", name="Mark as handled").click()
    operator.get_by_label("What should support know?").fill("Refunded.")
    operator.locator("#action").get_by_role("button", name="Mark as handled").click()
    expect(page.locator("#task-notes")).to_contain_text("Refunded.")
    expect(page.locator("#task-diagnosis")).not_to_contain_text("Waiting for an operator")

    page.evaluate("text => navigator.clipboard.writeText(text)", f"Task ID\r\n{slow}\r\n{failed},\r\nnowhere-77\r\n")
    page.keyboard.press("/")
    page.keyboard.press("ControlOrMeta+V")
    expect(page.locator("#tally")).to_contain_text("2 of 3 found")
    expect(page.locator("#missing")).to_contain_text("nowhere-77")
    page.locator("#found").get_by_role("link", name="desk order 10443").click()
    expect(page.locator("h1")).to_have_text("desk order 10443")
    page.go_back()
    expect(page.locator("#tally")).to_contain_text("2 of 3 found")
    assert_accessible(page)

    stage.script.on("GET /jobs/Foreign-9", says("running", prompt="a red kite"))
    page.get_by_label("What the customer gave you").fill("https://api.example.com/jobs/Foreign-9")
    page.keyboard.press("Enter")
    page.get_by_label("Provider", exact=True).select_option(stage.name)
    page.get_by_role("button", name="Ask the provider").click()
    expect(page.locator("#finding")).to_contain_text(f"{stage.name} knows this id")
    assert "red kite" not in page.content() and len(stage.script.submits) == 2
    assert_accessible(page)
