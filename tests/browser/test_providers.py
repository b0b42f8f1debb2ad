import base64
import io
import json
import re
import wave

from playwright.sync_api import expect

from tests.browser.harness import assert_accessible, wait_until_live
from tests.support.caller import SECRET
from tests.support.script import Answer, says

ONE_PIXEL = base64.b64decode("R0lGODlhAQABAIAAAAAAAP///ywAAAAAAQABAAACAUwAOw==")
FILM = """async () => {
  const canvas = document.createElement("canvas"), recorder = new MediaRecorder(canvas.captureStream());
  const paint = setInterval(() => canvas.getContext("2d").fillRect(0, 0, 9, 9), 20);
  recorder.start(100);
  const parts = [];
  await new Promise((done) => (recorder.ondataavailable = ({ data }) => parts.push(data) > 2 && done()));
  clearInterval(paint);
  recorder.stop();
  return [...new Uint8Array(await new Blob(parts).arrayBuffer())];
}"""


def job(state, **more):
    return {"code": 200, "message": "success", "data": {"taskId": "t-1", "state": state, **more}}


def click(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def test_from_blank_through_an_unknown_word_to_success(stage, visit):
    server, output = stage.script, [{"url": "http://127.0.0.1:10/kite.mp4"}]
    server.on("GET /v1/tasks/old", Answer(body=job("DONE", output=output)))
    server.on("POST /v1/tasks", Answer(body=job("queued")))
    server.on("GET /v1/tasks/t-1", Answer(body=job("baked", output=output)))
    page = visit("admin", "/providers/-/new/")
    assert_accessible(page)
    page.get_by_role("link", name="Any other API").click()
    wait_until_live(page)

    page.get_by_label("A real reply", exact=True).fill(json.dumps(job("failed", error={"code": "BUSY"})))
    expect(page.get_by_label("Status", exact=True)).to_have_value("body.data.state")
    expect(page.get_by_label("Error code", exact=True)).to_have_value("body.data.error.code")
    page.get_by_label("Transient error codes").fill("BUSY")
    expect(page.locator("#outlook")).to_contain_text("Transient, by BUSY")
    click(page, "Keep as a sample")
    expect(page.locator("#outlook")).to_contain_text("Samples")

    page.get_by_label("Address").fill(server.url)
    page.get_by_label("Key", exact=True).fill(SECRET)
    page.get_by_label("Status URL").fill(f"{server.url}/v1/tasks/{{id}}")
    page.get_by_label("Or an existing id").fill("old")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Result", exact=True)).to_have_value("body.data.output")
    expect(page.locator("[data-branch=unknown]")).to_be_visible()
    click(page, "Succeeded")
    expect(page.locator("[data-branch=succeeded]")).to_be_visible()
    page.get_by_label("Submit URL").fill("/v1/tasks")
    expect(page.get_by_label("Id", exact=True)).to_have_value("body.data.taskId")

    click(page, "Add the provider")
    expect(page.get_by_label("Name", exact=True)).to_be_focused()
    assert_accessible(page)
    page.get_by_label("Name", exact=True).fill(stage.name)
    click(page, "Add the provider")

    page.wait_for_url(re.compile(f"/providers/{stage.name}/"))
    wait_until_live(page)
    page.get_by_role("tab", name="Submit a paid test").click()
    page.get_by_label("Input, as JSON").fill('{"prompt": "a red kite"}')
    click(page, "Submit the paid test")
    expect(page.locator("#confirm")).to_contain_text("may bill")
    assert server.to("POST /v1/tasks") == []
    page.locator("#confirm [value=yes]").click()
    page.wait_for_url(re.compile("/tasks/lw_"))
    task_page = page.url

    page.goto(f"/providers/{stage.name}/")
    expect(page.locator("#unknown-words")).to_contain_text("baked")
    assert_accessible(page)
    page.get_by_role("link", name="Map baked").click()
    page.locator("[name=meaning][value=succeeded]").check()
    page.locator("main form .button.primary").click()
    expect(page.locator("#matrix")).to_contain_text("baked")

    page.goto(task_page)
    expect(page.locator("#task-head")).to_contain_text("Succeeded")
    expect(page.get_by_role("link", name="Play video")).to_be_visible()
    click(page, "Keep as a sample")
    expect(page.get_by_role("link", name="Kept as")).to_be_visible()
    click(page, "Recheck")
    expect(page.locator("#task-timeline")).to_contain_text("Read for a recheck")
    page.get_by_role("link", name="Kept as").click()  # the timeline was drawn again, and the link is still there
    expect(page.locator("#matrix .sample")).to_have_count(2)
    assert [request.headers["authorization"] for request in server.to("POST /v1/tasks")] == [f"Bearer {SECRET}"]


def test_from_a_preset_to_a_probe_and_back_a_version(stage, visit):
    server, body = stage.script, {"data": {"status": "success", "output": [{"url": "http://127.0.0.1:10/a"}]}}
    server.on("GET /v1/tasks/tk-1", Answer(body=body))
    page = visit("admin", "/providers/-/presets/hiapi/")
    page.get_by_label("Name").fill("not a name")
    page.get_by_label("Key", exact=True).fill(SECRET)
    page.get_by_label("Another address").fill(server.url)
    with page.expect_response(re.compile("presets/hiapi")) as refused:
        click(page, "Add the provider")
    assert SECRET not in refused.value.text()
    expect(page.locator(".errorlist")).to_contain_text("Name: must be")
    assert_accessible(page)
    page.get_by_label("Name").fill(stage.name)
    click(page, "Add the provider")

    page.get_by_label("An existing id").fill("tk-1")
    click(page, "Probe")
    expect(page.locator("#probe")).to_contain_text("It works.")
    assert [request.headers["authorization"] for request in server.seen] == [f"Bearer {SECRET}"] * 2  # read and list
    click(page, "Keep as a sample")
    expect(page.locator("#matrix")).to_contain_text("succeeded-2")

    page.get_by_role("link", name="Definition").click()
    wait_until_live(page)
    page.get_by_label("Succeeded").fill("finished")
    click(page, "Save")
    expect(page.locator("#refusal")).to_contain_text("breaks")
    page.get_by_label("Succeeded").fill("success, finished")
    click(page, "Save")
    page.get_by_role("link", name="Versions 2").click()
    expect(page.locator("ins")).to_contain_text(["finished"])
    assert_accessible(page)
    page.get_by_role("link", name="Roll back to this").click()
    click(page, "Roll back")
    expect(page.locator("main")).to_contain_text("Rolled back to version 1.")
    for path in ("/providers/", "/providers/-/import/"):
        page.goto(path)
        wait_until_live(page)
        assert_accessible(page)


def test_an_admins_edits_outlast_another_admins_save_and_an_assignment(stage, visit):
    stage.define()
    page = visit("admin", f"/providers/{stage.name}/edit/")
    page.get_by_label("Calls at once").fill("3")
    stage.ok("PUT", f"/profiles/{stage.name}-new", {})
    theirs = stage.ok("GET", f"/providers/{stage.name}") | {"profile": f"{stage.name}-new"}
    stage.ok("PUT", f"/providers/{stage.name}", theirs)
    click(page, "Save")
    expect(page.locator("#conflict .notice")).to_be_in_viewport(ratio=1)
    click(page, "Save")
    expect(page.locator("#glance")).to_contain_text(f"{stage.name}-new")
    assert stage.ok("GET", f"/providers/{stage.name}")["max_concurrency"] == 3

    page.goto(f"/profiles/{stage.name}/")
    page.locator("[name=deadline]").fill("77m")
    page.locator("#assign_provider").select_option(stage.name)
    click(page, "Assign")
    expect(page.locator("#uses")).to_contain_text("get this profile")
    expect(page.locator("[name=deadline]")).to_have_value("77m")

    page.goto("/providers/-/import/")
    table = f'base_url = "{stage.script.url}"\nsecret = "{SECRET}"\nread = {{url = "/{{id}}", status = "body.status"}}'
    page.get_by_label("Or paste it").fill(f"[providers.{stage.name}]\n{table}")
    click(page, "Show what would change")
    click(page, "Import")
    expect(page.get_by_label("Or paste it")).to_have_value("")


def test_media_loads_only_on_a_click_and_tells_its_host_nothing(stage, visit):
    with wave.open(sound := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 1, 8000, 0, "NONE", ""))
        writer.writeframes(bytes(8000))
    server = stage.script
    server.on("GET /a.gif", Answer(302, headers={"Location": "/moved"}))
    server.on("GET /moved", Answer(body=ONE_PIXEL, headers={"Content-Type": "image/gif"}))
    server.on("GET /a.wav", Answer(body=sound.getvalue(), headers={"Content-Type": "audio/wav"}))
    links = [f"{server.url}/a.{kind}" for kind in ("gif", "wav", "webm")]
    task = stage.play(says("succeeded", result=[*links, "javascript:alert(1)"]))
    stage.until(task, status="succeeded")
    before = len(server.seen)
    page = visit("support", f"/tasks/{task}/")
    expect(page.locator(".result-links > li")).to_have_count(3)
    assert_accessible(page)
    assert server.seen[before:] == []

    page.get_by_role("link", name="Show image").click()
    expect(page.frame_locator("#player iframe").locator("img")).to_have_js_property("naturalWidth", 1)
    page.keyboard.press("Escape")
    expect(page.locator("#player iframe")).to_have_count(0)
    page.get_by_role("link", name="Play audio").click()
    expect(page.frame_locator("#player iframe").locator("audio")).to_have_js_property("duration", 1)
    page.keyboard.press("Escape")
    server.on("GET /a.webm", Answer(body=bytes(page.evaluate(FILM)), headers={"Content-Type": "video/webm"}))
    page.get_by_role("link", name="Play video").click()
    video = page.frame_locator("#player iframe").locator("video")
    expect(video).to_have_js_property("videoWidth", 300)
    video.press("Space")
    expect(video).to_have_js_property("ended", True)
    assert [request.route for request in server.seen[before:] if {"referer", "cookie"} & request.headers.keys()] == []
