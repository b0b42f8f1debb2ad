from playwright.sync_api import expect

from tests.browser.harness import assert_accessible
from tests.support.limited import NO_CREDIT
from tests.support.script import Answer, says, succeeds


def test_an_operator_opens_a_refused_queue_and_moves_a_task_to_the_front(stage, visit):
    stage.script.on("POST /jobs", NO_CREDIT)
    stage.script.otherwise = says("running")
    stage.define({"initial_delay": 100}, max_running=1)  # so that no try comes by itself
    tasks = [stage.submit({"n": n}, reference=f"order {n}") for n in range(4)]
    page = visit("operator")
    row = page.locator(f"[data-queue={stage.name}]")
    expect(row).to_contain_text("The account is out of credit")
    assert_accessible(page)
    row.get_by_role("link", name="Open").click()
    in_line = page.locator("#line tbody th a")

    page.get_by_role("button", name="Move to front: order 3").click()
    expect(in_line).to_have_text(["order 3", "order 0", "order 1", "order 2"])
    assert_accessible(page)
    stage.script.on("POST /jobs", lambda request: Answer(202, {"id": f"job-{request.json['n']}"}))
    page.get_by_role("button", name="Try one now").dblclick()
    expect(page.locator("#queue-summary")).to_contain_text("Running jobs are at the cap")
    expect(page.locator("#holders tbody tr")).to_have_count(1)

    page.evaluate("window.sameDocument = true")
    page.mouse.move(0, 0)
    stage.until(tasks[3], provider_task_id="job-3")
    stage.script.job(3, succeeds())
    stage.act(tasks[3], "recheck")
    expect(in_line).to_have_count(2)
    expect(page.locator("#waiting-count")).to_have_text("2")
    expect(page.locator("#holders")).to_contain_text("order 0")
    assert page.evaluate("window.sameDocument")
