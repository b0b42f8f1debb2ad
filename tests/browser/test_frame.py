"""What every page has: the keyboard, the theme, local times and copying."""

import re

from playwright.sync_api import expect

from tests.browser.harness import assert_accessible, copy_with
from tests.support.script import says


def test_the_login_page(visit):
    page = visit(None, "/tasks/")
    expect(page).to_have_url(re.compile(r"/login/\?next=/tasks/"))
    assert_accessible(page)


def test_the_new_task_form_and_the_list_of_bulk_actions(stage, visit):
    stage.define()
    for path in ("/tasks/new/", "/tasks/bulk/"):
        assert_accessible(visit("operator", path))


def test_keys_and_theme(visit):
    page = visit("support")
    page.keyboard.press("?")
    expect(page.get_by_role("dialog", name="Keyboard shortcuts")).to_be_visible()
    page.keyboard.press("Escape")
    page.keyboard.press("/")
    page.keyboard.type("j?x")
    expect(page.locator("#search")).to_have_value("j?x")
    page.keyboard.press("Escape")
    page.get_by_label("Switch between light and dark").click()
    page.keyboard.type("gt")
    expect(page).to_have_url(re.compile("/tasks/$"))
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")


def test_times_are_local_and_ids_are_copied(stage, visit):
    task = stage.play(says("running"))
    options = {"timezone_id": "Asia/Tokyo", "locale": "en-GB", "permissions": ["clipboard-read", "clipboard-write"]}
    page = visit("support", f"/tasks/?provider={stage.name}", **options)
    expect(page.locator("[data-row] time").last).to_have_attribute("title", re.compile(r"GMT\+9"))
    assert copy_with(page.get_by_label(f"Copy {task}")) == task

    page.get_by_role("button", name="Filters", exact=True).click()
    page.get_by_label("Created from").fill("2020-01-02T09:00")
    page.get_by_role("button", name="Apply filters").click()
    expect(page).to_have_url(re.compile(rf"\?provider={stage.name}&since=2020-01-02T00%3A00%3A00.000Z$"))
    expect(page.get_by_label("Created from")).to_have_value(re.compile("2020-01-02T09:00"))
    expect(page.locator("#total")).to_have_text("1 task")
