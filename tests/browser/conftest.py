import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.harness import PATIENCE_MS, Visits
from tests.support.machine import program


# Not for the whole session: while Playwright runs, this thread has an event loop, and Django refuses to query in it.
@pytest.fixture(scope="package")
def chromium():
    # The shell is the same engine without the windows, which cost twice as much as our pages do.
    executable = shutil.which("chromium-headless-shell") or program("chromium")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=["--disable-gpu"])


@pytest.fixture
def visit(chromium, request):
    """`visit("operator", "/tasks/")` gives a logged-in page. Any console error fails the test."""
    visits = Visits(chromium, lambda: request.getfixturevalue("installation"))
    yield visits
    visits.close()
    assert not visits.errors
