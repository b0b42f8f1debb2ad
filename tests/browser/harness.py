"""A real Chromium in front of a real installation."""

import re

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support.installation import PASSWORD
from tests.support.machine import wait_for

PATIENCE_MS = 40_000  # generous, since it is no measure of speed
PHONE = {"width": 390, "height": 800}
# Chromium logs every 4xx, and these two are how a form comes back with its errors.
_FORM_ERRORS = r"responded with a status of (409|422)"
# htmx logs a request that a newer one replaced, as when a preview is slower than the typing. One that failed still
# shows, as a sendError or a timeout.
_REPLACED_REQUEST = r"^htmx:(sendAbort|afterRequest)\b"
_VIOLATIONS = "axe.run({resultTypes: ['violations']}).then(results => results.violations)"
_NOTE_ANNOUNCEMENTS = """announcer => {
    window.announced = [];
    new MutationObserver(() => announced.push(announcer.textContent)).observe(announcer, { childList: true });
}"""
_cookies = {}


class Visits:
    def __init__(self, chromium, shared_installation):
        self._chromium, self._shared = chromium, shared_installation
        self._contexts, self._logged, self._expected = [], [], [_FORM_ERRORS, _REPLACED_REQUEST]

    def __call__(self, role, path="/", *, at=None, own_session=False, **options):
        """`at` is another installation than the shared one. With no role, nobody is logged in."""
        installation = at or self._shared()
        options = {"viewport": {"width": 1360, "height": 860}} | options
        context = self._chromium.new_context(base_url=installation.url, **options)
        context.set_default_timeout(PATIENCE_MS)
        context.on("console", lambda message: message.type == "error" and self._logged.append(message.text))
        context.on("weberror", lambda error: self._logged.append(str(error.error)))
        self._contexts.append(context)
        page = context.new_page()
        if role:
            context.add_cookies(session_cookies(installation, role, own=own_session))
        page.goto(path)
        if role:
            wait_until_live(page)
        return page

    def expect_error(self, pattern):
        """For a test that brings a console error about, such as by opening a forbidden page."""
        self._expected.append(pattern)

    @property
    def errors(self):
        return [text for text in self._logged if not any(re.search(pattern, text) for pattern in self._expected)]

    def close(self):
        for context in self._contexts:
            context.close()


def session_cookies(installation, role, *, own=False):
    """Logs in over HTTP. Tests share one session for each role, so one that logs out needs its `own`."""
    if own or (installation, role) not in _cookies:
        http = installation.http
        form = {"username": installation.user(role), "password": PASSWORD}
        response = http.post(
            "/login/", data=form | {"csrfmiddlewaretoken": http.get("/login/").cookies["longwatch_csrf"]}
        )
        assert response.status_code == 302, response.text
        cookies = [{"name": name, "value": value, "url": installation.url} for name, value in response.cookies.items()]
        http.cookies.clear()
        if own:
            return cookies
        _cookies[installation, role] = cookies
    return _cookies[installation, role]


def wait_until_live(page):
    """Call it between a click that leads to a new page and any step that needs that page's scripts."""
    expect(page.locator("body")).to_have_attribute("data-connection", "live")
    page.wait_for_load_state()  # the socket can open before the page's own scripts have run, and htmx waits for those


def copy_with(button):
    """Returns what the button copies, once that is announced. The announcement is too brief to be looked for."""
    page = button.page
    page.locator("#announcer").evaluate(_NOTE_ANNOUNCEMENTS)
    button.click()
    wait_for(lambda: "Copied" in page.evaluate("announced"), "the announcement")
    return page.evaluate("navigator.clipboard.readText()")


def assert_accessible(page):
    """axe finds nothing serious in either theme, and nothing makes a phone scroll sideways."""
    page.wait_for_load_state()  # text can be found before its styles have come
    found = []
    if not page.evaluate("'axe' in window"):
        page.evaluate(Axe().axe_script)
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        for violation in page.evaluate(_VIOLATIONS):
            if violation["impact"] in ("serious", "critical"):
                found += [f"{scheme}, {violation['id']}: {node['html'][:200]}" for node in violation["nodes"][:3]]
    assert not found, f"{page.url}\n" + "\n".join(found)
    size = page.viewport_size
    page.set_viewport_size(PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], f"{page.url} is too wide"
    page.set_viewport_size(size)
