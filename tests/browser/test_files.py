import json
import threading

from playwright.sync_api import expect

from tests.browser.harness import assert_accessible
from tests.files.samples import CLIP, gives
from tests.support.script import Answer, succeeds

PICTURE = "data:image/gif;base64,R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"
DROP = """(names) => {
    const dataTransfer = new DataTransfer();
    for (const name of names) dataTransfer.items.add(new File([name.startsWith("empty") ? "" : name], name));
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


def assert_seeks(video):
    """Waits by looking, since no event handler runs in a shared file's sandbox."""
    expect(video).to_have_js_property("duration", 20)
    video.evaluate("video => { video.pause(); video.currentTime = 15; }")
    expect(video).to_have_js_property("seeking", False)
    assert video.evaluate("video => [video.currentTime, video.videoWidth]") == [15, 160]


def test_files_show_and_seek_for_staff_and_for_a_customer(stage, visit):
    late = threading.Event()
    stage.script.on("GET /out/clip.webm", Answer(200, CLIP, {"Content-Type": "video/webm"}))
    stage.script.on("GET /out/lines.jsonl", Answer(200, b'{"a": "<b>1</b>"}\n' * 9000, release=late))
    page_of_theirs = "data:text/html,<script>document.title='ran'</script>"
    result = ["/out/clip.webm", PICTURE, "/out/lines.jsonl", page_of_theirs]
    task = stage.play(gives(result), files={"links": "result", "paths": ["/out/*"]})
    page = visit("support", f"/tasks/{task}/", viewport={"width": 1360, "height": 2000})
    video = page.locator("#files video")
    assert_seeks(video)
    expect(page.locator("#files img")).to_have_js_property("naturalWidth", 1)
    late.set()
    expect(page.get_by_label("The start of lines.jsonl")).to_have_text('{"a": "<b>1</b>"}\n' * 10)
    assert video.evaluate("video => video.currentTime") == 15
    assert_accessible(page)

    page.locator("#share-1-0").click()
    page.get_by_role("button", name="Make a link").click()
    customer = visit(None, page.locator("#new-link").input_value())
    assert_seeks(customer.locator("video"))
    page.get_by_role("button", name="Revoke").click()
    expect(page.locator("#file-links")).to_contain_text("Revoked 1 link.")
    visit.expect_error("404")
    customer.reload()
    expect(customer.get_by_role("heading")).to_have_text("This link no longer works")
    with customer.expect_download():
        customer.evaluate("url => location = url", stage.ok("POST", f"/tasks/{task}/files/3/link")["url"])

    page.goto(f"/tasks/?view=gallery&provider={stage.name}")
    expect(page.locator(".tile video")).to_have_js_property("videoWidth", 160)
    assert_accessible(page)


def test_dropped_files_enter_the_input_and_outlast_back_and_an_error(stage, visit):
    stage.define()
    stage.script.job(1, succeeds())
    page = visit("operator", f"/tasks/new/?provider={stage.name}")
    box, rows = page.get_by_label("Input"), page.locator(".attached > li")
    box.fill('{"seed": 12345678901234567890, "first": }')
    box.press("ArrowLeft")
    page.evaluate(DROP, ["a.txt", "b.txt", "empty.txt"])
    expect(rows.last).to_contain_text("It is empty")
    page.get_by_role("button", name="Submit task").click()
    expect(page.locator("[data-unfinished]")).to_contain_text("empty.txt was not uploaded")
    assert_accessible(page)

    page.goto("/tasks/")
    page.go_back()
    expect(rows.locator("strong")).to_have_text(["a.txt", "b.txt"])
    assert list(json.loads(box.input_value())) == ["seed", "first", "file"]
    page.get_by_label("Tags").fill("x" * 500)
    page.get_by_role("button", name="Submit task").click()
    expect(page.locator("#id_tags_error")).to_be_visible()
    page.get_by_label("Tags").fill("")
    page.get_by_role("button", name="Remove b.txt").click()
    page.get_by_role("button", name="Submit task").click()
    expect(page.locator("#input-files")).to_contain_text("a.txt")
    expect(page.locator("#task-head")).to_contain_text("Succeeded")
    assert stage.script.submits[0].json == {"seed": 12345678901234567890, "first": "data:text/plain;base64,YS50eHQ="}
