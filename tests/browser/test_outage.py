"""An operator's day: a provider goes down with tasks in flight. OUTAGE_TASKS=3000 plays it at full size."""

import csv
import itertools
import os
import re

from playwright.sync_api import expect

from tests.browser.harness import assert_accessible, wait_until_live
from tests.browser.seeding import submit_many
from tests.support.script import HANG_UP, Answer, fails, says, succeeds

TASKS = int(os.environ.get("OUTAGE_TASKS", "40"))
LONG = {"timeout": 60_000 + 300 * TASKS}


class Provider:
    """When it comes back, a tenth of the jobs that it had have failed: half for its own fault, half for their input."""

    def __init__(self, script):
        self.phase, self.numbers = "working", itertools.count()
        script.otherwise = self.read
        script.on("POST /jobs", lambda request: Answer(202, {"id": f"job-{next(self.numbers)}"}))

    def read(self, request):
        number = int(request.route.rpartition("-")[2])
        if self.phase != "back":
            return says("running") if self.phase == "working" else Answer(503, {"error": "upstream down"})
        if number >= TASKS or number % 10:
            return succeeds()
        return fails("BUSY" if number % 20 else "BAD_INPUT")


def test_an_outage_from_first_sign_to_bulk_retry(stage, visit):
    stage.define({"max_delay": max(0.4, TASKS / 100), "deadline": 3600})
    provider = Provider(stage.script)
    submit_many(stage, TASKS)
    page = visit("operator", f"/tasks/?provider={stage.name}")
    expect(page.locator("#status-running .facet-count")).to_have_text(f"{TASKS:,}", **LONG)

    # Is it them or us?
    page.keyboard.type("go")
    health = page.locator(f"[data-provider={stage.name}]")
    expect(health).to_contain_text(re.compile("Healthy|At our limit"))  # a busy machine may hold all its calls open
    provider.phase = "down"
    expect(health).to_contain_text("Backing off")
    expect(page.locator(".verdict")).to_contain_text(
        f"Them, at {stage.name}: it answers reads with server errors (HTTP 503). {TASKS:,} tasks"
    )
    health.get_by_role("button", name="Pause submits").click()
    expect(health.get_by_role("button", name="Resume submits")).to_be_visible()
    assert_accessible(page)

    # Give the stuck tasks more time.
    page.locator(".verdict li", has_text=f"{stage.name}:").get_by_role("link").click()
    expect(page.locator("#total")).to_have_text(f"{TASKS:,} tasks")
    wait_until_live(page)
    page.keyboard.press("b")
    page.get_by_role("button", name="Extend the deadline").click()
    page.get_by_label("Extend by").fill("2h")
    page.get_by_role("button", name=f"Extend {TASKS:,} tasks").click()
    expect(page.locator("#progress")).to_contain_text(f"Finished {TASKS:,} of {TASKS:,}", **LONG)

    # It comes back, and every task ends in one burst.
    page.goto(f"/tasks/?provider={stage.name}")
    wait_until_live(page)
    provider.phase = "back"
    expect(page.locator("#status-succeeded .facet-count")).to_have_text(f"{TASKS * 9 // 10:,}", **LONG)
    expect(page.locator("#status-failed .facet-count")).to_have_text(f"{TASKS // 10:,}", **LONG)
    page.locator("#status-failed").click()
    expect(page.locator("#total")).to_have_text(f"{TASKS // 10:,} tasks")
    assert_accessible(page)
    page.get_by_text("Export", exact=True).click()
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    with download.value.path().open(encoding="utf-8-sig") as file:
        assert [row["status"] for row in csv.DictReader(file)] == ["failed"] * (TASKS // 10)

    # Retry what can be retried, and pay for no more than the preview says.
    billed = TASKS // 20
    page.get_by_text("Act on all that match").click()
    page.get_by_role("button", name="Retry").click()
    expect(page.get_by_role("row", name="would fail again")).to_contain_text(f"{billed} tasks")
    assert_accessible(page)
    page.get_by_role("button", name=f"Retry {billed} tasks ({billed} to be billed)").click()
    expect(page.locator("#progress")).to_contain_text(f"Waiting to be sent 0 of {billed}", **LONG)
    assert_accessible(page)
    assert len(stage.script.submits) == TASKS  # submits are still paused
    page.goto("/")
    health.get_by_role("button", name="Resume submits").click()
    expect(page.locator("#messages")).to_contain_text("are resumed")
    page.goto(f"/tasks/?provider={stage.name}")
    expect(page.locator("#status-succeeded .facet-count")).to_have_text(f"{TASKS * 9 // 10 + billed:,}", **LONG)
    assert len(stage.script.submits) == TASKS + billed


def test_the_pause_is_offered_where_every_job_fails(stage, visit):
    stage.define()
    stage.script.otherwise = fails()
    page = visit("operator")
    submit_many(stage, 6)
    line = page.locator(".verdict li", has_text=f"{stage.name}:")
    expect(line).to_contain_text("the last 6 jobs failed")
    assert_accessible(page)
    line.get_by_role("button", name="Pause submits").click()
    expect(line).to_have_text(f"Us, at {stage.name}: submits are paused.")


def test_uncertain_submits_are_settled_from_their_queue(stage, visit):
    stage.script.on("POST /jobs", HANG_UP)
    found, lost = stage.play(succeeds()), stage.submit()
    page = visit("admin", "/tasks/uncertain/")
    first, second = page.locator(f"#entry-{found}"), page.locator(f"#entry-{lost}")
    expect(first).to_contain_text("a red kite")
    second.get_by_label("The reason").fill("not in their console")
    first.get_by_label("The provider's id").fill("job-7")
    page.keyboard.press("Enter")
    expect(first).to_contain_text("does not know that id")
    assert_accessible(page)
    first.get_by_label("The provider's id").fill("job-1")
    page.keyboard.press("Enter")
    first.get_by_role("button", name="Attach this job").click()
    expect(first).to_have_count(0)
    expect(page.locator("#messages")).to_contain_text("Attached. The task has succeeded.")

    second.get_by_role("button", name="Abandon").click()
    page.get_by_role("button", name="Go back").click()
    assert stage.get(lost)["status"] == "pending"
    second.get_by_role("button", name="Abandon").click()
    page.get_by_role("dialog").get_by_role("button", name="Abandon").click()
    expect(page.locator("#messages")).to_contain_text(re.compile(f"{lost}: Abandoned"))
    assert len(stage.script.submits) == 2
