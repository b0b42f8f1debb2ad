import re

from playwright.sync_api import expect

from tests.browser.harness import assert_accessible, wait_until_live
from tests.support.machine import wait_for

HASTY = {"initial_delay": 0.5, "max_delay": 0.5, "deadline": 2, "read_timeout": 0.9, "follow_up_interval": 0.5}


def test_false_timeouts_in_the_sandbox_stop_once_the_finding_is_applied(own_installation, visit):
    demo = own_installation.start("--demo")
    assert demo.api("PUT", "/profiles/hasty", HASTY).status_code == 201
    page = visit("admin", "/profiles/hasty/", at=demo)
    page.locator("#uses").get_by_label("Provider").select_option("demo-images")
    page.locator("#uses").get_by_label("Workload").fill("poster")
    page.get_by_role("button", name="Assign", exact=True).click()
    expect(page.locator("#messages")).to_contain_text("demo-images / poster get this profile")

    def late_among(count):
        """Runs this many tasks, which take the sandbox about five seconds each."""
        order = {"provider": "demo-images", "workload": "poster", "input": {"prompt": "A red kite"}}
        ids = [demo.api("POST", "/tasks", order).json()["id"] for _ in range(count)]
        for task in ids:
            wait_for(lambda task=task: demo.api("GET", f"/tasks/{task}").json()["terminal"], "a task to end")
        tasks = [demo.api("GET", f"/tasks/{task}").json() for task in ids]
        assert {task["status"] for task in tasks} == {"succeeded"}
        return sum(task["deadline_fired_at"] is not None for task in tasks)

    late = late_among(14)
    assert late >= 3
    page.goto("/checklist/?provider=demo-images&workload=poster")
    expect(page.locator("#q1")).to_contain_text("We gave up too early")
    deadline = page.locator("#q7")
    expect(deadline).to_contain_text(f"0 false timeouts in place of {late}")
    assert_accessible(page)
    deadline.get_by_role("button", name="Apply").click()
    expect(deadline).to_have_attribute("data-verdict", "fixed")
    wait_until_live(page)

    assert late_among(4) == 0
    observed = page.locator("#applied").get_by_role("row", name="False timeouts")
    expect(observed).to_contain_text("4 successful tasks since")
    expect(observed.locator("[data-observed]")).to_have_text("0%")
    assert_accessible(page)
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
