"""Single sign-on in a browser, against a real OpenID provider. tests/access/test_single_sign_on.py has the rules."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.harness import assert_accessible, wait_until_live
from tests.support.identity import IdentityProvider
from tests.support.installation import PASSWORD
from tests.support.machine import free_port, wait_for

_OFF_LOOPBACK = re.compile(r"^https?://(?!127\.0\.0\.1[:/])")


@pytest.fixture
def identity():
    with IdentityProvider() as provider:
        yield provider


@pytest.fixture
def app(ready_installation, identity):
    nowhere = f"http://127.0.0.1:{free_port()}"
    ready_installation.environment |= identity.register(ready_installation.url) | {
        "LONGWATCH_OIDC_RECHECK": "2s",
        **dict.fromkeys(["HTTP_PROXY", "http_proxy", "ALL_PROXY"], nowhere),  # which nothing may obey
        **dict.fromkeys(["NO_PROXY", "no_proxy"], ""),
    }
    return ready_installation.start()


def arrive(visit, app, path):
    page = visit(None, path, at=app)
    # The provider's own pages name a stylesheet on a public host.
    page.context.route(_OFF_LOOPBACK, lambda route: route.fulfill(body="", content_type="text/css"))
    return page


def sign_on(page, subject):
    page.get_by_role("link", name="Log in with single sign-on").click()
    page.locator("input[name=sub]").fill(subject)
    page.keyboard.press("Enter")


def test_a_persons_access_follows_their_groups_and_a_local_admin_outlasts_the_provider(visit, app, identity):
    visit.expect_error("status of (403|404)|Response Status Error Code 403")
    admin_name = app.user("admin")
    page = arrive(visit, app, "/tasks/?status=failed")
    assert_accessible(page)

    identity.describe("u-1", admin_name.upper(), "everyone")
    sign_on(page, "u-1")
    expect(page.get_by_role("alert")).to_contain_text("None of your groups has a role")

    identity.describe("u-1", admin_name.upper(), "everyone", "help desk", "platform")
    sign_on(page, "u-1")
    expect(page).to_have_url(f"{app.url}/tasks/?status=failed")
    name = f"{admin_name}-2"
    page.goto("/users/")
    expect(page.get_by_role("row", name=name)).to_contain_text(re.compile(r"Single sign-on\s+Admin"))
    page.get_by_role("link", name=name, exact=True).click()
    expect(page.locator("main")).to_contain_text("u-1")
    assert_accessible(page)

    # This page makes no request by itself, so it is the socket that finds each change.
    wait_until_live(page)
    identity.describe("u-1", "renamed", "sre")
    wait_for(lambda: app.query(f"SELECT role FROM tasks_app_user WHERE username = '{name}'") == [("operator",)])
    assert page.goto("/users/").status == 403
    page.goto("/profiles/")
    wait_until_live(page)
    identity.describe("u-1", "renamed", "everyone")
    expect(page.locator("#ended-banner")).to_be_visible()

    stale = {"HX-Request": "true", "HX-Current-URL": f"{app.url}/profiles/"}
    assert page.request.get("/tasks/", headers=stale).headers["hx-redirect"] == "/login/?next=/profiles/"

    identity.describe("u-1", "renamed", "sre")
    tab = page.context.new_page()
    tab.goto("/login/?next=https://elsewhere.invalid/")
    sign_on(tab, "u-1")
    expect(tab).to_have_url(f"{app.url}/")
    wait_until_live(page)

    tab.goto("/login/sso/callback/?error=access_denied")  # a link from anywhere logs nobody out
    wait_until_live(tab)
    tab.locator("details.menu > summary").last.click()
    expect(tab.get_by_role("link", name="Change password")).to_have_count(0)
    tab.get_by_role("button", name="Log out").click()
    expect(page.locator("#ended-banner")).to_be_visible()
    sign_on(tab, "u-1")
    wait_until_live(page)

    identity.stop()
    expect(page.locator("#ended-banner")).to_be_visible()
    tab.goto("/audit/")
    tab.get_by_text("Use a password instead").click()
    tab.get_by_label("Username").fill(admin_name)
    tab.get_by_label("Password").fill(PASSWORD)
    tab.keyboard.press("Enter")
    for detail in ("None of their groups has a role", "From admin to operator", "From operator to no role"):
        expect(tab.locator("main")).to_contain_text(detail)
    assert "Traceback" not in app.log() and app.environment["LONGWATCH_OIDC_CLIENT_SECRET"] not in app.log()
    assert "The identity provider cannot be reached" in app.cli("check").stderr
