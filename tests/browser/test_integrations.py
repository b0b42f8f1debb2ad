"""The pages for webhooks and alerts, and the API's reference."""

import contextlib

import pytest
from playwright.sync_api import expect
from standardwebhooks import Webhook

from tests.browser.harness import assert_accessible, wait_until_live
from tests.support.installation import Stage
from tests.support.script import Answer, says, succeeds
from tests.support.server import ScriptedServer


@pytest.fixture(scope="module", autouse=True)
def flagged(installation):
    """A provider and its task, started before the other tests since an alert takes ten seconds to open."""
    with contextlib.closing(ScriptedServer()) as server:
        stage = Stage(installation, server)
        yield stage.name, stage.play(says("thinking"))
        stage.ok("POST", f"/providers/{stage.name}/pause", {"reads": True})


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_the_reference_renders_from_this_host_alone(visit, installation):
    page, asked = visit(None, "/login/"), []
    page.on("request", lambda request: asked.append(request.url))
    page.goto("/api/v1/docs")
    page.get_by_text("Get a task, or wait for it").click()
    expect(page.get_by_text("Flags that do not end the wait")).to_be_visible()
    assert [url for url in asked if not url.startswith((installation.url, "data:"))] == []


def test_a_webhook_from_its_creation_to_a_replay(visit, stage):
    stage.script.on("POST /ours", Answer(500, b"<b>not now</b>"))
    page = visit("admin", "/webhooks/")
    press(page, "New webhook")
    page.get_by_label("Name").fill(stage.name)
    page.get_by_label("Address").fill("127.0.0.1/ours")
    page.get_by_label("task.succeeded").check()
    press(page, "Save")
    expect(page.get_by_text("must start with http://")).to_be_visible()
    expect(page.get_by_label("task.succeeded")).to_be_checked()
    assert_accessible(page)
    page.get_by_label("Address").fill(f"{stage.script.url}/ours")
    press(page, "Save")
    secret = page.locator("#secret code").inner_text()

    row = page.get_by_role("row").filter(has_text=stage.play(succeeds()))
    expect(row).to_contain_text("HTTP 500: <b>not now</b>")
    assert_accessible(page)
    stage.script.on("POST /ours", Answer())
    row.get_by_role("button", name="Replay").click()
    expect(row).to_contain_text("Delivered")
    assert secret not in page.content()
    press(page, "Send a test")
    expect(page.get_by_text("The test was received")).to_be_visible()
    sent = {Webhook(secret).verify(it.content, it.headers)["type"] for it in stage.script.to("POST /ours")}
    assert sent == {"task.succeeded", "webhook.test"}

    wait_until_live(page)
    press(page, "Delete")
    page.locator("#confirm [value=yes]").click()
    expect(page.get_by_text(f"Deleted {stage.name}.")).to_be_visible()


def test_a_channel_is_added_tested_and_deleted(visit, stage):
    stage.script.on("POST /pager/hunter2", Answer(403), Answer())
    page = visit("admin", "/alerts/channels/")
    page.get_by_label("Name").fill(stage.name)
    page.get_by_label("Send it").select_option(label="Only what is urgent")
    page.get_by_label("Apprise URL").fill(f" {stage.script.url.replace('http', 'json')}/pager/hunter2 ")
    press(page, "Add the channel")
    for outcome in ("The test did not reach", "The test was sent"):
        page.locator(f"[data-channel={stage.name}]").get_by_role("button", name="Send a test").click()
        expect(page.get_by_text(outcome)).to_be_visible()
        assert "hunter2" not in page.content()
    assert_accessible(page)
    page.get_by_role("link", name=stage.name, exact=True).click()
    wait_until_live(page)
    press(page, "Delete")
    page.locator("#confirm [value=yes]").click()
    expect(page.get_by_text(f"Deleted {stage.name}.")).to_be_visible()


def test_an_alert_is_acknowledged_and_silenced(flagged, visit):
    provider, task = flagged
    page = visit("operator", "/alerts/")
    alert = page.locator("[data-alert]").filter(has_text=f"{provider} gives an unknown status for 1 task")
    alert.get_by_role("button", name="Acknowledge").click()
    expect(alert).to_contain_text("Acknowledged by the-operator")
    alert.get_by_role("button", name="Silence for a day").click()
    expect(alert).to_contain_text("silenced until")
    assert_accessible(page)
    page.get_by_role("row").filter(has_text=provider).get_by_role("button", name="End now").click()
    expect(alert).not_to_contain_text("silenced until")
    alert.get_by_role("link").click()
    expect(page.locator(f"a[href*='{task}']").first).to_be_visible()
