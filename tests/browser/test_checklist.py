import asyncio
import re
import threading
from dataclasses import replace

import pytest
from aiohttp import web
from playwright.sync_api import expect

from tasks_app.sandbox.server import Sandbox
from tasks_app.sandbox.stories import SERVICES
from tests.browser.harness import assert_accessible, wait_until_live
from tests.support.caller import SECRET
from tests.support.machine import free_port

HASTY = {"initial_delay": 0.5, "max_delay": 0.5, "deadline": 1, "read_timeout": 0.9, "follow_up_interval": 0.5}


@pytest.fixture
def sandbox(monkeypatch, tmp_path):
    """The address of the demo's provider, without the demo's stream of tasks. A picture takes two or three seconds."""
    monkeypatch.setitem(SERVICES, "images", replace(SERVICES["images"], usual_seconds=1.5))
    loop, url = asyncio.new_event_loop(), f"http://127.0.0.1:{(port := free_port())}"
    thread = threading.Thread(target=loop.run_forever)
    thread.start()

    async def serve():
        await (runner := web.AppRunner(Sandbox(url, SECRET, tmp_path / "journal").application())).setup()
        await web.TCPSite(runner, "127.0.0.1", port).start()
        return runner

    runner = asyncio.run_coroutine_threadsafe(serve(), loop).result()
    yield url
    asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


def test_false_timeouts_in_the_sandbox_stop_once_the_finding_is_applied(sandbox, stage, visit):
    words = {phase: [word] for phase, word in SERVICES["images"].words.items()}
    stage.define(base_url=f"{sandbox}/images/v1", read={"url": "/jobs/{id}", "status": "body.status"}, statuses=words)
    stage.ok("PUT", f"/profiles/{stage.name}-hasty", HASTY)
    page = visit("admin", f"/profiles/{stage.name}-hasty/")
    page.locator("#uses").get_by_label("Provider").select_option(stage.name)
    page.locator("#uses").get_by_label("Workload").fill("poster")
    page.get_by_role("button", name="Assign", exact=True).click()
    expect(page.locator("#uses")).to_contain_text(f"{stage.name} / poster get this profile")

    def order(count):
        return [stage.submit(workload="poster") for _ in range(count)]

    def late_among(tasks):
        return sum(stage.until(task, status="succeeded")["deadline_fired_at"] is not None for task in tasks)

    late = late_among(order(12))
    assert late >= 3
    page.goto(f"/checklist/?provider={stage.name}&workload=poster")
    expect(page.locator("#q1")).to_contain_text("We gave up too early")
    deadline = page.locator("#q7")
    expect(deadline).to_contain_text(f"0 false timeouts in place of {late}")
    assert_accessible(page)
    deadline.get_by_role("button", name="Apply").click()
    expect(deadline).to_have_attribute("data-verdict", "fixed")
    wait_until_live(page)

    later = order(4)
    assert_accessible(page)
    assert late_among(later) == 0
    observed = page.locator("#applied").get_by_role("row", name="False timeouts")
    expect(observed).to_contain_text("4 successful tasks since")
    expect(observed.locator("[data-observed]")).to_have_text("0%")
    page.get_by_role("button", name="Undo").click()
    expect(deadline).to_have_attribute("data-verdict", "finding")


def test_the_editor_draws_and_explains_as_one_types(stage, visit):
    stage.define()
    page = visit("admin", f"/profiles/{stage.name}/")
    cap = page.locator("#most-reads")
    expect(cap).to_have_text("363")
    page.get_by_label("Deadline").fill("2s")
    expect(page.locator("#id_read_timeout_faults")).to_contain_text("must be below the deadline (2 s)")
    page.get_by_label("Deadline").fill("4 min")
    expect(cap).to_have_text("663")
    expect(page.locator("#id_read_timeout_faults")).to_be_empty()
    page.get_by_role("button", name="Save as a new version").click()
    expect(page.locator("#history")).to_contain_text(re.compile(r"deadline\s+from 2m\s*to 4m"))
    expect(cap).to_be_visible()
    assert_accessible(page)
    page.get_by_role("button", name="Roll back").click()
    page.locator("#confirm").get_by_role("button", name="Roll back").click()
    expect(page.get_by_label("Deadline")).to_have_value("2m")
    page.goto("/profiles/")
    assert_accessible(page)
