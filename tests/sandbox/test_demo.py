"""`longwatch serve --demo`, as a real process."""

import re
import socket
from contextlib import closing

import httpx
import pytest

from tests.support.installation import Stage
from tests.support.machine import wait_for
from tests.support.server import ScriptedServer


class Demo(Stage):
    @property
    def sandbox(self):
        return re.findall(r"its sandbox at (\S+)\.", self.installation.log())[-1]

    def tasks(self):
        return self.ok("GET", "/tasks?limit=500")["items"][::-1]

    def story(self, tag):
        return wait_for(lambda: next((task["id"] for task in self.tasks() if tag in task["tags"]), None), tag)

    def file(self, task):
        return self.api("GET", f"/tasks/{task}/files/0").raise_for_status().content

    def restart(self, *options):
        self.installation.kill()
        self.installation.start(*options)


@pytest.fixture(scope="module")
def demo(template, tmp_path_factory):
    """Its script is a receiver, for a webhook and for alerts of every level."""
    with closing(ScriptedServer()) as receiver, template.copy_to(tmp_path_factory.mktemp("demo")) as installation:
        demo = Demo(installation.start("--demo"), receiver)
        demo.ok("PUT", "/webhooks/ours", {"url": receiver.url})
        demo.ok("PUT", "/channels/ours", {"url": receiver.url.replace("http", "json"), "least_level": "notice"})
        yield demo


def test_the_stories_that_pass_with_time(demo):
    """First, since a busy machine could be slow enough to miss them later."""
    demo.until(demo.story("long-queue"), status="queued", raw_status="waiting")
    long_run = demo.story("long-run")
    assert 0 < wait_for(lambda: demo.until(long_run, status="running")["progress"], "some progress") < 1
    demo.until(demo.story("failing-reads"), "read_failing")


def test_a_success_has_a_picture(demo):
    task = demo.until(demo.story("quick-success"), status="succeeded")
    assert task["reference"] == "order 10442"
    assert demo.file(task["id"]).startswith(b"\x89PNG")
    assert demo.get(task["id"])["files"][0]["link_expires_at"]


def test_a_picture_is_kept_though_its_first_link_had_died(demo):
    task = demo.until(demo.story("dead-link"), status="succeeded")["id"]
    assert demo.file(task).startswith(b"\x89PNG")
    assert [poll["cause"] for poll in demo.rows(task, "polls")].count("new_link") == 1


def test_a_transient_failure_succeeds_on_retry_and_a_permanent_one_once_changed(demo):
    transient, permanent = demo.story("transient-failure"), demo.story("permanent-failure")
    assert demo.until(transient, status="failed")["error"]["kind"] == "transient"
    demo.until(permanent, status="failed")
    assert demo.refusal(permanent, "retry") == "permanent_failure"
    demo.act(transient, "retry")
    changed = demo.act(permanent, "resubmit", input={"prompt": "A red kite"})["id"]
    demo.until(transient, status="succeeded", attempt=2)
    demo.until(changed, status="succeeded")


def test_the_id_of_an_uncertain_submit_is_listed_at_the_sandbox(demo):
    task = demo.until(demo.story("uncertain-submit"), "submit_uncertain")
    listed = httpx.get(demo.sandbox, trust_env=False).text
    found = re.search(rf"(job_\w+)</code></td><td>{task['reference']}<", listed)[1]
    assert demo.act(task["id"], "attach", provider_task_id=found)["flags"] == []


def test_each_other_story_is_told_and_no_provider_is_backed_off_from(demo):
    demo.until(demo.story("unknown-word"), "unknown_status", raw_status="finalized")
    assert demo.until(demo.story("found-submit"), status="succeeded")["attempt"] == 1
    demo.until(demo.story("vanished-id"), "not_found")
    demo.until(demo.story("cancelled-by-customer"), status="cancelled")
    demo.until(demo.story("retired-model"), status="failed")
    demo.until(demo.story("lost-file"), "file_not_kept", status="succeeded")
    late = demo.until(demo.story("late-finish"), status="succeeded")
    assert late["ended_at"] > late["deadline_at"]
    assert "backing_off" not in demo.installation.log()
    assert "Traceback" not in demo.installation.log()


def test_the_backlog_moves_for_every_caller(demo):
    served = "SELECT DISTINCT caller FROM tasks_app_task WHERE reference LIKE 'track%' AND provider_task_id > ''"
    wait_for(lambda: len(demo.installation.query(served)) == 3, "each caller's turn")
    assert any(task["held"] == "max_running" for task in demo.tasks())


def test_its_alerts_are_shown_but_nothing_is_sent_anywhere(demo):
    alerts = wait_for(lambda: demo.ok("GET", "/alerts")["items"], "an alert")
    assert all(alert["demo"] for alert in alerts)
    assert demo.ok("GET", "/webhooks/ours/deliveries")["items"] == demo.script.seen == []


def test_the_old_port_is_left_alone_and_tasks_follow_the_sandbox_to_a_new_one(demo):
    task, old = demo.story("long-run"), httpx.URL(demo.sandbox)
    picture = demo.file(demo.story("quick-success"))
    demo.installation.kill()
    with socket.create_server((old.host, old.port)) as new_owner:
        new_owner.setblocking(False)
        demo.restart()
        sent = len(demo.tasks())
        demo.api("POST", f"/tasks/{task}/recheck", {})
        assert "sandbox is not running" in demo.rows(task, "polls")[-1]["error"]

        demo.restart("--demo")
        assert demo.sandbox != str(old)
        assert demo.file(demo.story("quick-success")) == picture
        demo.act(task, "cancel")
        demo.until(task, status="cancelled")
        wait_for(
            lambda: any(it["state"] == "kept" for new in demo.tasks()[sent:] for it in demo.get(new["id"])["files"]),
            "a new file",
        )
        with pytest.raises(BlockingIOError):
            new_owner.accept()


def test_the_command_removes_the_demo_while_it_runs(demo):
    assert "Removed the demo" in demo.installation.cli("demo", "remove").stdout
    assert demo.installation.cli("demo", "remove").stdout == "There is no demo data.\n"
    assert demo.tasks() == demo.ok("GET", "/alerts")["items"] == []
    wait_for(lambda: not demo.installation.query("SELECT 1 FROM tasks_app_blob WHERE is_settled"), "its files to go")
    assert demo.installation.is_healthy()
    assert "Traceback" not in demo.installation.log()
