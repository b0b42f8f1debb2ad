import json
from pathlib import Path

from playwright.sync_api import expect

from tests.browser.harness import assert_accessible, wait_until_live
from tests.support.installation import PASSWORD
from tests.support.script import HANG_UP, Answer, fails, says, succeeds


def status(page):
    return page.locator("#task-head [data-status]")


def confirm(page, label):
    page.locator("#action").get_by_role("button", name=label, exact=True).click()


def test_a_running_task_fails_without_a_reload_and_its_retry_succeeds(installation, stage, visit):
    task = stage.play(says("running"))
    stage.script.job(2, succeeds())
    page = visit(None, f"/tasks/{task}/")
    page.get_by_label("Username").fill(installation.user("operator"))
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    wait_until_live(page)
    page.evaluate("window.sameDocument = true")
    expect(status(page)).to_have_text("Running")
    expect(page.locator("#do-retry")).to_be_disabled()
    expect(page.locator("#do-retry")).to_have_accessible_description(
        "The task has not ended, so running it again could mean paying twice."
    )
    page.get_by_label("Note", exact=True).fill("half a thought")

    stage.script.job(1, fails())
    expect(status(page)).to_have_text("Failed")
    expect(page.locator("#task-outcome")).to_contain_text("all about BUSY")
    page.locator("#next-step").get_by_role("button", name="Retry").click()
    expect(page.locator("#action")).to_contain_text("billed anew")
    assert len(stage.script.submits) == 1
    page.locator("#action").get_by_role("button", name="Retry").dblclick()
    expect(status(page)).to_have_text("Succeeded")
    expect(page.locator("#accepted")).to_have_text("2 submits")
    expect(page.locator("#action")).to_have_count(0)
    expect(page.get_by_label("Note", exact=True)).to_have_value("half a thought")
    assert page.evaluate("window.sameDocument") and len(stage.script.submits) == 2
    assert_accessible(page)

    page.get_by_role("button", name="Reply", exact=True).first.click()
    page.get_by_role("tab", name="Verbatim").click()
    expect(page.locator("#reply-verbatim pre")).to_have_text(succeeds().content.decode())
    page.keyboard.press("Escape")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download evidence").click()
    evidence = json.loads(Path(download.value.path()).read_text())
    assert [attempt["provider_task_id"] for attempt in evidence["attempts"]] == ["job-1", "job-2"]


def test_resubmit_edits_the_input_and_keeps_it_through_an_error(stage, visit):
    task = stage.play(fails("BAD_INPUT"))
    stage.script.job(2, says("running"))
    page = visit("operator", f"/tasks/{task}/")
    page.locator("#next-step").get_by_role("button", name="Resubmit").click()
    page.get_by_label("Input").fill('{"prompt": "a blue kite"')
    confirm(page, "Resubmit")
    expect(page.locator("#action")).to_contain_text("is not JSON")
    expect(page.get_by_label("Input")).to_have_value('{"prompt": "a blue kite"')
    assert_accessible(page)
    page.get_by_label("Input").fill('{"prompt": "a blue kite"}')
    confirm(page, "Resubmit")
    expect(page.locator("#messages")).to_contain_text("This is the new task")
    expect(status(page)).to_have_text("Running")
    expect(page.locator("#task-chain")).to_contain_text(task)
    assert stage.script.submits[1].json == {"prompt": "a blue kite"}


def test_attach_extend_cancel_and_abandon(stage, visit):
    stage.define(cancel={"url": "/jobs/{id}/cancel"})
    stage.script.on("POST /jobs", HANG_UP)
    stage.script.on("POST /jobs/job-1/cancel", Answer(200, {}))
    stage.script.job(1, says("running"))
    task = stage.submit()
    page = visit("admin", f"/tasks/{task}/")
    expect(page.locator("#task-outcome")).to_contain_text("Find the job at the provider")
    page.locator("#do-attach").click()
    page.get_by_role("textbox", name="The provider's id").fill("job-1")
    confirm(page, "Show the job")
    expect(page.locator("#action")).to_contain_text("What the provider has")
    assert_accessible(page)
    confirm(page, "Attach this job")
    expect(status(page)).to_have_text("Running")

    deadline = stage.get(task)["deadline_at"]
    page.locator("#do-extend").click()
    confirm(page, "Extend")
    expect(page.locator("#task-timeline")).to_contain_text("adding 2 min")
    assert stage.get(task)["deadline_at"] > deadline

    page.locator("#do-cancel").click()
    confirm(page, "Cancel the task")
    expect(page.locator("#task-diagnosis")).to_contain_text("Being cancelled")

    page.locator("#do-abandon").click()
    page.get_by_label("Reason").fill("it never confirms")
    confirm(page, "Abandon")
    expect(status(page)).to_have_text("Abandoned")
    expect(page.locator("#task-timeline")).to_contain_text("it never confirms")
