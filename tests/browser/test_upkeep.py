from playwright.sync_api import expect

from tests.browser.harness import assert_accessible
from tests.support.script import succeeds


def test_an_admin_erases_a_customers_data(visit, stage):
    stage.define()
    stage.script.job(1, succeeds())
    task = stage.submit(reference=f"{stage.name}-customer")
    stage.until(task, status="succeeded")
    page = visit("admin", "/erasures/")
    page.get_by_role("button", name="Find data to erase").click()
    page.get_by_label("Values").fill(f"{stage.name}-Customer")
    page.get_by_role("button", name="Preview").click()
    expect(page.get_by_role("link", name=task)).to_be_visible()
    assert_accessible(page)
    page.get_by_label("Reason").fill("request 12")
    page.get_by_role("button", name="Erase 1 task for good").click()
    expect(page.get_by_text("Done", exact=True)).to_be_visible()
    assert_accessible(page)
    assert stage.get(task)["input"] is None


def test_deleting_tasks_is_previewed_first(visit):
    page = visit("admin", "/retention/")
    page.get_by_label("Days to keep succeeded tasks").fill("90")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Nothing is saved yet.")).to_be_visible()
    assert_accessible(page)
    page.get_by_role("button", name="Save, and start removing").click()
    expect(page.get_by_text("The retention policy is saved.")).to_be_visible()
    expect(page.get_by_label("Days to keep succeeded tasks")).to_have_value("90")
