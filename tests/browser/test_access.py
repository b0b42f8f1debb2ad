from playwright.sync_api import expect

from tests.browser.harness import assert_accessible
from tests.support.installation import PASSWORD


def test_an_admin_adds_a_user_and_finds_that_in_the_audit_log(visit):
    page = visit("admin", "/users/")
    page.get_by_role("button", name="Add a user").click()
    page.get_by_label("Name", exact=True).fill("Night-Shift")
    page.get_by_role("radio", name="Operator").check()
    for password in ("short", PASSWORD):
        expect(page.get_by_label("Name", exact=True)).to_have_value("Night-Shift")
        page.get_by_label("New password").fill(password)
        page.get_by_label("The same again").fill(password)
        page.get_by_role("button", name="Add user").click()
    expect(page.get_by_text("Added night-shift as operator.")).to_be_visible()
    assert_accessible(page)
    page.get_by_role("link", name="night-shift").click()
    expect(page.get_by_role("radio", name="Operator")).to_be_checked()
    assert_accessible(page)

    page.goto("/audit/")
    page.get_by_label("About").fill("Night-Shift")
    page.get_by_label("From").fill("2020-01-01T00:00")
    page.get_by_role("button", name="Filter").click()
    expect(page.locator("tbody tr")).to_have_count(1)
    expect(page.locator("tbody tr")).to_contain_text("User created")
    assert_accessible(page)


def test_a_token_made_on_the_page_works_until_it_is_revoked(visit, installation):
    page = visit("admin", "/tokens/")
    page.get_by_role("button", name="Make a token").click()
    page.get_by_label("Name", exact=True).fill("shop backend")
    page.get_by_role("button", name="Make token").click()
    secret = page.get_by_role("group", name="the secret").inner_text()
    assert installation.api("GET", "/tasks", token=secret).status_code == 200
    page.get_by_role("link", name="Done").click()
    page.get_by_role("link", name="shop backend").click()
    assert_accessible(page)
    page.get_by_role("button", name="Revoke").click()
    page.get_by_role("dialog").get_by_role("button", name="Revoke").click()
    expect(page.get_by_text("shop backend is revoked.")).to_be_visible()
    assert installation.api("GET", "/tasks", token=secret).status_code == 401
    assert_accessible(page)
