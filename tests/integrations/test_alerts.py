"""Alerts on a moved clock, sent by the real Apprise to a receiver on loopback."""

import itertools
import os
import sys

import pytest

from tasks_app.models import Alert, AuditEntry, Channel, PollingProfile, Provider, Task, User
from tasks_app.notify.alerts.evaluator import Evaluator
from tasks_app.notify.webhooks import queue
from tasks_app.tasks import create
from tasks_app.tasks.calls import perform_now
from tasks_app.tasks.transaction import open_transaction
from tests.integrations.pager import KEY, ROUTE
from tests.integrations.receiver import deliver, subscribe
from tests.support.machine import wait_for
from tests.support.script import GONE, HANG_UP, Answer, says, succeeds
from tests.support.smtp import MailServer

HOUR = 3600
DOWN = Answer(503, {"error": "down"})


def running(world, count, **profile):
    world.define({"initial_delay": 10, "max_delay": 10, "deadline": 10 * HOUR} | profile)
    world.script.otherwise = says("running")
    provider, version = Provider.objects.get(), PollingProfile.objects.get(name=world.name).current()
    with open_transaction([provider.pk]) as tx:
        for number in range(count):
            task = Task(provider=provider, profile_version=version, provider_task_id=f"old-{number}")
            create.store(tx, task, None, [])


def linked_tasks(world, message):
    """The page behind the message's first link."""
    world.client.force_login(User.objects.get_or_create(username="operator", role="operator")[0])
    link = next(word for word in message["message"].split() if "/tasks/?" in word)
    return world.client.get(link[link.index("/tasks/") :]).text


def test_an_outage_of_a_thousand_tasks_is_one_alert_and_one_recovery(world, pager):
    running(world, 1001, deadline=60, follow_up_interval=HOUR)
    world.script.otherwise = DOWN
    # Most of the tasks are held back before their first read, as they would be behind `max_concurrency`.
    for seconds in (0, 3):
        world.skip(seconds)
        world.record(*map(perform_now, world.claim()))
    pager.run(80, step=10)
    assert Task.objects.filter(flags__gt=0).count() == 1001
    assert pager.titles == ["Urgent: acme is failing"]
    assert "1,001 tasks" in pager.got[0]["message"]
    assert "1,001" in linked_tasks(world, pager.got[0])

    world.script.otherwise = says("running")
    pager.run(80, step=10)
    assert pager.titles[1:] == ["Resolved: acme is no longer failing"]
    assert "Still open: 1,001 tasks at acme passed the deadline" in pager.got[1]["message"]
    assert [message["type"] for message in pager.got] == ["failure", "success"]


def test_a_rejected_key_is_one_alert_though_it_also_fails_every_read(world, pager):
    running(world, 5)
    world.script.otherwise = Answer(401, {})
    pager.run(120, step=20)
    world.script.otherwise = succeeds()
    pager.run(80, step=20)
    assert pager.titles == ["Urgent: acme rejects our key", "Resolved: acme accepts our key again"]
    assert not Alert.objects.open().exists()


def test_an_outage_that_only_submits_meet_speaks_for_the_uncertain_ones(world, pager):
    world.define()
    world.script.on("POST /jobs", Answer(500, {}))
    for _ in range(8):
        world.submit()
    world.run(160)
    pager.run(200, step=20)
    world.script.on("POST /jobs", Answer(202, {"id": "job-1"}))
    world.script.job(1, succeeds())
    world.submit()
    pager.run(200, step=20)
    assert pager.titles == ["Urgent: acme is failing", "Resolved: acme is no longer failing"]
    assert "Still open: 8 tasks at acme may or may not have been accepted" in pager.got[1]["message"]


def test_a_provider_that_answers_only_now_and_then_is_failing(world, pager):
    running(world, 16)
    replies = itertools.cycle([DOWN, DOWN, DOWN, says("running")])
    world.script.otherwise = lambda request: next(replies)
    pager.run(180, step=20)
    assert not Provider.objects.get().state.backing_off_since
    assert "Urgent: acme is failing" in pager.titles


def test_a_blip_tells_nobody(world, pager):
    running(world, 10, initial_delay=1, max_delay=1)
    world.script.otherwise = DOWN
    pager.run(8, step=2)
    assert Provider.objects.get().state.backing_off_since
    world.script.otherwise = succeeds()
    pager.run(60)
    assert pager.titles == []


def test_flapping_pages_twice_at_most(world, pager):
    running(world, 1)
    for _ in range(4):
        for answer, seconds in ((Answer(401, {}), 120), (says("running"), 60)):
            world.script.otherwise = answer
            pager.run(seconds, step=20)
    assert [title.partition(":")[0] for title in pager.titles] == ["Urgent", "Resolved", "Urgent"]
    pager.run(HOUR, step=900)
    assert [title.partition(":")[0] for title in pager.titles[3:]] == ["Resolved"]


@pytest.mark.parametrize(
    ("submit", "read", "title"),
    [
        (None, says("running"), "Notice: 1 task at acme passed the deadline"),
        (None, says("thinking"), "Needs a person: acme gives an unknown status for 1 task"),
        (None, GONE, "Needs a person: acme cannot find 1 task"),
        (None, says("succeeded"), "Needs a person: acme gave no result for 1 task that succeeded"),
        (None, Answer(400, {}), "Notice: Reads of 1 task at acme are failing"),
        (HANG_UP, GONE, "Needs a person: 1 task at acme may or may not have been accepted"),
    ],
)
def test_levels_follow_meaning(world, pager, submit, read, title):
    if submit:
        world.script.on("POST /jobs", submit)
    task = world.play(read, profile={"deadline": 30 if "deadline" in title else 600})
    pager.run(120, step=10)
    assert pager.titles == [title]
    assert task in linked_tasks(world, pager.got[0])


def test_a_providers_word_cannot_mention_or_link(world, pager):
    world.play(says("<!channel> @everyone http://x.y"))
    pager.run(20)
    assert "It says “··channel· ·everyone http···x·y”." in pager.got[0]["message"]


def test_a_channel_gets_only_its_levels(world, pager):
    world.ok("PUT", "/channels/pager", {"least_level": "urgent"})
    world.play(says("thinking"))
    pager.run(30)
    assert (pager.titles, Alert.objects.open().count()) == ([], 1)
    world.ok("PUT", "/channels/pager", {"least_level": "person"})
    pager.run(5)
    assert len(pager.titles) == 1


def test_more_tasks_are_told_hourly_at_most_and_daily_once_acknowledged(world, pager):
    world.define()
    world.script.otherwise = succeeds()

    def messages_after_one_more(seconds):
        world.script.on("POST /jobs", HANG_UP, Answer(202, {"id": f"job-{world.elapsed}"}))
        world.submit()
        world.submit()
        pager.run(20)
        pager.run(seconds, step=seconds)
        return len(pager.got)

    assert [messages_after_one_more(seconds) for seconds in (2 * HOUR, 60, 60, HOUR)] == [1, 2, 2, 3]
    [alert] = world.ok("GET", "/alerts")["items"]
    assert (
        world.ok("POST", f"/alerts/{alert['id']}/acknowledge", role="operator")["acknowledged_by"] == "token:operator"
    )
    assert world.ok("POST", f"/alerts/{alert['id']}/acknowledge")["acknowledged_by"] == "token:operator"
    assert [messages_after_one_more(seconds) for seconds in (2 * HOUR, 23 * HOUR)] == [3, 4]
    assert pager.titles[-1].startswith("Needs a person: 6 tasks")


def test_a_silence_holds_its_own_alerts_until_it_ends(world, pager):
    world.play(says("thinking"), profile={"deadline": 20, "follow_up_for": 0})
    world.ok("POST", "/silences", {"seconds": HOUR, "kind": "unknown_status", "provider": "acme"}, role="operator")
    pager.run(60)
    assert [title.partition(":")[0] for title in pager.titles] == ["Notice"]
    pager.run(HOUR, step=HOUR)
    assert [title.partition(":")[0] for title in pager.titles] == ["Notice", "Needs a person"]


def test_what_a_silenced_outage_leaves_behind_is_told(world, pager):
    running(world, 5, deadline=60)
    world.ok("POST", "/silences", {"seconds": HOUR, "kind": "provider_failing"})
    world.script.otherwise = DOWN
    pager.run(100)
    assert pager.titles == []
    world.script.otherwise = says("running")
    pager.run(60)
    assert "Notice: 5 tasks at acme passed the deadline" in pager.titles


def test_a_muted_providers_alert_is_shown_and_never_sent(world, pager):
    running(world, 5)
    Provider.objects.update(muted=True)
    world.script.otherwise = DOWN
    pager.run(120, step=20)
    assert (pager.titles, Alert.objects.get(kind="provider_failing").is_muted) == ([], True)


def test_a_stopped_poller_is_told_once_and_a_restart_never(world, pager):
    pager.run(5)
    pager.run(40, poller=False)
    pager.run(5)
    world.skip(HOUR)  # everything was stopped
    pager.evaluators = [Evaluator(), Evaluator()]
    pager.run(20, poller=False)
    assert pager.titles == []
    pager.run(300, step=20, poller=False)
    pager.run(30)
    assert pager.titles == ["Urgent: The poller has stopped", "Resolved: The poller is running again"]


def test_a_webhook_that_keeps_failing_asks_for_a_person(world, pager):
    subscribe(world, Answer(500))
    world.play(succeeds())
    deliver()
    pager.run(sum(queue.WAITS[:4]), step=100)
    assert pager.titles == ["Needs a person: Webhook ours is not being received"]


def test_an_alert_and_its_recovery_reach_a_real_mail_server_over_tls(world, pager, tmp_path, monkeypatch):
    with MailServer(tmp_path) as server:
        monkeypatch.setenv("SSL_CERT_FILE", str(server.certificate))
        world.ok("PUT", "/channels/pager", {"url": server.url})
        pager.run(55, poller=False)
        pager.run(30)
    alert, recovery = server.mail()
    assert (alert["to"], alert["subject"]) == ("oncall@example.com", "Urgent: The poller has stopped")
    assert recovery["subject"] == "Resolved: The poller is running again"


def test_a_message_is_repeated_until_it_is_taken_and_its_recovery_waits(world, pager, caplog):
    pager.server.on(ROUTE, *[Answer(500, {"echo": KEY})] * 3, Answer())
    pager.run(55, poller=False)
    assert "500" in Channel.objects.get().error
    stored = f"{list(Channel.objects.values())} {list(AuditEntry.objects.values())}"
    pager.run(120)
    assert [title.partition(":")[0] for title in pager.titles] == ["Urgent"] * 4 + ["Resolved"]
    assert KEY not in stored + "".join(str(vars(record)) for record in caplog.records if record.levelno > 10)


def test_what_waits_is_sent_as_soon_as_the_url_is_put_right(world, pager):
    world.ok("PUT", "/channels/pager", {"url": f"{pager.url}-mistyped"})
    pager.run(500, step=100, poller=False)
    world.ok("PUT", "/channels/pager", {"url": pager.url})
    pager.run(5, poller=False)
    assert pager.titles == ["Urgent: The poller has stopped"]


def test_two_real_web_servers_report_a_missing_poller_once(ready_installation, server, tmp_path):
    # Their clock is not ours to move, so the wait for a restart is shortened instead.
    (tmp_path / "sitecustomize.py").write_text(IMPATIENT)
    ready_installation.environment["PYTHONPATH"] = os.pathsep.join([str(tmp_path), *sys.path])
    server.on(ROUTE, Answer())
    ready_installation.process = ready_installation.spawn("web", "--port", str(ready_installation.port))
    ready_installation.spawn("web", "--port", "0")
    wait_for(
        lambda: ready_installation.log().count("Longwatch is at") == 2 and "alert_opened" in ready_installation.log()
    )
    url = f"{server.url.replace('http', 'json')}/pager/{KEY}"
    assert ready_installation.api("PUT", "/channels/pager", {"url": url}).status_code == 201
    wait_for(lambda: server.to(ROUTE))
    ready_installation.spawn("worker")
    wait_for(lambda: len(server.to(ROUTE)) > 1)
    assert [request.json["title"].partition(":")[0] for request in server.to(ROUTE)] == ["Urgent", "Resolved"]
    assert KEY not in ready_installation.log()


IMPATIENT = """
import datetime, sys, threading

def start(thread, start=threading.Thread.start):
    if thread.name == "alerts":
        evaluator = sys.modules["tasks_app.notify.alerts.evaluator"]
        evaluator.KINDS["poller_stopped"] = evaluator.KINDS["poller_stopped"]._replace(pending_for=0)
        evaluator.RESOLVES_AFTER = datetime.timedelta(0)
    start(thread)

threading.Thread.start = start
"""


def test_an_acknowledgement_overtakes_a_look_that_began_before_it(world, pager):
    world.script.on("POST /jobs", HANG_UP)
    world.play()
    pager.run(20)
    seen = Alert.objects.open().get()
    world.ok("POST", f"/alerts/{seen.pk}/acknowledge", role="operator")
    assert not Alert.objects.filter(pk=seen.pk, revision=seen.revision).exists(), "the look's write would go through"
