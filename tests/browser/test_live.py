from playwright.sync_api import expect

from tests.browser.harness import assert_accessible
from tests.support.script import fails, says


def test_a_transition_reaches_the_list_without_a_reload(stage, visit):
    task = stage.play(says("running"))
    page = visit("support", f"/tasks/?provider={stage.name}")
    page.evaluate("window.sameDocument = true")
    row = page.locator(f"[data-live-row={task}]")
    expect(row).to_contain_text("Running")
    stage.script.job(1, fails())
    expect(row).to_contain_text("Failed")
    expect(row).to_contain_text("BUSY")
    expect(page.locator("#status-failed .facet-count")).to_have_text("1")
    assert page.evaluate("window.sameDocument")
    assert_accessible(page)
    page.goto("/")
    assert_accessible(page)
