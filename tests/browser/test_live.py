"""Open pages stay current, hold still while they are used, and say when they cannot know."""

import re

from playwright.sync_api import expect

from tests.browser.harness import PHONE, wait_until_live
from tests.support.installation import PASSWORD
from tests.support.script import fails, says


def list_of(stage, visit, role="operator", **options):
    page = visit(role, f"/tasks/?provider={stage.name}", **options)
    page.evaluate("window.sameDocument = true")
    return page


def test_a_transition_reaches_the_list_without_a_reload(stage, visit):
    task = stage.play(says("running"))
    page = list_of(stage, visit, "support")
    row = page.locator(f"[data-live-row={task}]")
    expect(row).to_contain_text("Running")
    stage.script.job(1, fails())
    expect(row).to_contain_text("Failed")
    expect(row).to_contain_text("BUSY")
    expect(page.locator("#status-failed .facet-count")).to_have_text("1")
    assert page.evaluate("window.sameDocument")


def test_rows_hold_still_while_one_selects_or_types(stage, visit):
    stage.script.otherwise = says("running")
    task = stage.play(says("running"))
    page = list_of(stage, visit)
    rows, waiting = page.locator("[data-row]"), page.locator("#waiting")
    expect(rows).to_contain_text("Running")

    page.keyboard.press("j")
    page.keyboard.press("x")
    stage.script.job(1, fails())
    stage.submit()
    expect(page.locator("#status-failed .facet-count")).to_have_text("1")
    expect(waiting).to_contain_text(re.compile(r"\d+ new changes"))
    expect(rows).to_have_count(1)
    expect(rows).to_contain_text("Running")

    page.keyboard.press("x")
    expect(rows).to_have_count(2)
    expect(waiting).to_be_hidden()
    expect(page.locator(f"#open-{task}")).to_be_focused()

    page.keyboard.press("f")
    page.keyboard.type("ord")
    stage.submit()
    expect(page.locator("#total")).to_have_text("3 tasks")
    expect(waiting).to_be_visible()
    expect(rows).to_have_count(2)
    page.keyboard.press("Escape")
    expect(rows).to_have_count(3)


def test_the_counts_stay_scrolled_on_a_phone(stage, visit):
    stage.script.otherwise = fails()
    stage.until(stage.play(says("baking")), flag="unknown_status")
    stage.until(stage.submit(), status="failed")
    page = list_of(stage, visit, viewport=PHONE)
    assert page.evaluate("facets.scrollTo(20, 0), facets.scrollLeft") == 20
    stage.submit()
    expect(page.locator("#status-failed .facet-count")).to_have_text("2")
    expect(page.locator("#facets")).to_have_js_property("scrollLeft", 20)


def test_an_unfolded_reply_stays_with_its_word_when_another_overtakes_it(stage, visit):
    stage.script.otherwise = says("resting")
    stage.play(says("baking"))
    stage.submit()
    page = visit("admin", f"/providers/{stage.name}/")
    words = page.locator(".unknown-word")
    expect(words.locator(".lead")).to_have_text(["baking", "resting"])
    words.first.get_by_text("A reply that has it").click()
    stage.submit()
    expect(words.locator(".lead")).to_have_text(["resting", "baking"])
    expect(words.locator("details[open]")).to_contain_text("baking")


def test_a_page_that_loses_its_socket_says_so_and_catches_up(stage, visit):
    visit.expect_error("ERR_INTERNET_DISCONNECTED")
    task = stage.play(says("running"))
    page = list_of(stage, visit)
    page.add_init_script(
        "window.WebSocket = class extends WebSocket { constructor(url) { window.socket = super(url) } }"
    )
    page.reload()
    wait_until_live(page)
    page.context.set_offline(True)
    page.evaluate("socket.dispatchEvent(new CloseEvent('close'))")
    expect(page.locator("#lost-banner")).to_be_visible()
    stage.script.job(1, fails())
    stage.until(task, status="failed")
    page.context.set_offline(False)
    expect(page.locator("[data-row]")).to_contain_text("Failed")
    expect(page.locator("#lost-banner")).to_be_hidden()


def test_what_was_typed_outlives_the_session(stage, visit, installation):
    stage.define()
    page = visit("operator", f"/tasks/new/?provider={stage.name}", own_session=True)
    page.get_by_label("Input").fill('{"prompt": "typed before lunch"}')
    other = page.context.new_page()
    other.goto("/tasks/")
    other.get_by_label("Account of").click()
    other.get_by_role("button", name="Log out").click()
    expect(page.locator("#ended-banner")).to_be_visible()
    page.get_by_role("button", name="Submit task").click()
    expect(page.locator(".toasts")).to_contain_text("Your session has ended")

    other.get_by_label("Username").fill(installation.user("operator"))
    other.get_by_label("Password").fill(PASSWORD)
    other.keyboard.press("Enter")
    wait_until_live(page)
    page.get_by_role("button", name="Submit task").dblclick()
    expect(page).to_have_url(re.compile("/tasks/lw_"))
    [task] = stage.ok("GET", f"/tasks?provider={stage.name}")["items"]
    assert task["input"] == {"prompt": "typed before lunch"}
