import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.harness import PATIENCE_MS, Visits
from tests.support.machine import program

# Full Chromium builds its address bar's pop-ups for each new page, at more cost than the page. Naming any feature
# replaces Playwright's own list, so those that would call other hosts or disturb navigation are named too.
_UNWANTED = (
    "WebUIOmniboxPopup,WebUIOmniboxAimPopup,"
    "AimEnabled,MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,PreconnectToSearch,"
    "AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose,HttpsUpgrades,PaintHolding"
)


# Not for the whole session: while Playwright runs, this thread has an event loop, and Django refuses to query in it.
@pytest.fixture(scope="package")
def chromium():
    shell = shutil.which("chromium-headless-shell")  # the same engine without the windows, and so much cheaper
    executable, options = (shell, []) if shell else (program("chromium"), [f"--disable-features={_UNWANTED}"])
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=["--disable-gpu", *options])


@pytest.fixture
def visit(chromium, request):
    """`visit("operator", "/tasks/")` gives a logged-in page. Any console error fails the test."""
    visits = Visits(chromium, lambda: request.getfixturevalue("installation"))
    yield visits
    visits.close()
    assert not visits.errors
