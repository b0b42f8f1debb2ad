"""Deliveries, on a moved clock and then from real workers."""

import itertools
import threading

import pytest
from standardwebhooks import Webhook as Verifier

from tasks_app.accounts import tokens
from tasks_app.models import AuditEntry, Delivery, Provider, Webhook
from tasks_app.notify import upkeep
from tasks_app.notify.webhooks import manage, message, queue
from tasks_app.rules.roles import COMMAND_LINE
from tests.integrations.receiver import deliver, post, subscribe
from tests.support.installation import Stage
from tests.support.machine import wait_for
from tests.support.script import RESULT, Answer, says, succeeds

ROUTE, DAY = "POST /ours", 86400


def received(script, route=ROUTE):
    return [request.json["type"] for request in script.to(route)]


def log(caller, query=""):
    return caller.ok("GET", f"/webhooks/ours/deliveries?{query}")["items"]


def test_deliveries_verify_and_are_the_feeds_events_in_order(world):
    secret = subscribe(world)
    world.play(says("running"), says("succeeded", result={"\ud800": "\udfff\u0000 é"}))
    world.run(10)
    deliver()
    verified = [Verifier(secret).verify(request.content, request.headers) for request in world.script.to(ROUTE)]
    assert verified == world.ok("GET", "/events")["items"]
    assert len(verified) == 4


def test_a_410_stops_the_webhook_visibly_and_resuming_sends_every_event(world, pager, person):
    subscribe(world, Answer(410))
    world.play(says("running"), succeeds())
    world.run(10)
    deliver()
    pager.run(10)
    world.skip(20 * DAY)
    queue.tidy()
    deliver()
    stopped, admin = world.ok("GET", "/webhooks/ours"), person("admin")
    assert (received(world.script), stopped["paused"], bool(stopped["stopped_at"])) == (["task.created"], True, True)
    assert pager.titles == ["Needs a person: Webhook ours is stopped"]
    assert "410 Gone" in admin.get("/webhooks/ours/").text
    assert AuditEntry.objects.filter(action="webhook.stopped").count() == 1

    world.script.on(ROUTE, Answer())
    admin.post("/webhooks/ours/resume/", {"stamp": "of a stale tab"})
    assert Webhook.objects.get().paused
    admin.post("/webhooks/ours/resume/", {"stamp": manage.settings_stamp(Webhook.objects.get())})
    queue.tidy()
    deliver()
    assert received(world.script)[1:] == [event["type"] for event in world.ok("GET", "/events")["items"]]
    assert world.ok("GET", "/webhooks/ours")["stopped_at"] is None


def test_a_410_from_an_address_that_has_been_replaced_stops_nothing(world):
    subscribe(world, Answer(410), types=["created"])
    world.play(says("running"))
    answers = [post(leased) for leased in queue.collect()]
    world.script.on("POST /new", Answer())
    world.ok("PUT", "/webhooks/ours", {"url": f"{world.script.url}/new", "types": ["created"]})
    queue.record_answers(answers)
    deliver()
    assert received(world.script, "POST /new") == ["task.created"]


def test_a_failed_delivery_is_repeated_under_one_id_for_about_a_day_and_can_be_replayed(world):
    subscribe(world, Answer(503, b"down for repairs"), types=["created"])
    world.play(says("running"))
    deliver()
    while due_at := Delivery.objects.get().due_at:
        world.clock.move_to(due_at, tick=False)
        deliver()
    times = [request.at for request in world.script.to(ROUTE)]
    waits = [later - earlier for earlier, later in itertools.pairwise(times)]
    assert waits == pytest.approx(queue.WAITS, rel=0.101)
    assert (waits[0], times[-1]) == pytest.approx((5, DAY), rel=0.101)
    [delivery] = log(world, "state=given_up")
    assert [tried["error"] for tried in delivery["tries"]] == ["HTTP 503: down for repairs"] * 11

    world.script.on(ROUTE, Answer())
    assert world.ok("POST", "/webhooks/ours/replay") == {"replayed": 1}
    deliver()
    assert log(world)[0]["state"] == "delivered"
    assert {request.headers["webhook-id"] for request in world.script.to(ROUTE)} == {delivery["message_id"]}


def test_a_receivers_retry_after_delays_the_next_try(world):
    subscribe(world, Answer(429, headers={"Retry-After": 90}), Answer())
    world.play(says("running"))
    for seconds, tries in ((0, 1), (89, 1), (2, 2)):
        world.skip(seconds)
        deliver()
        assert len(world.script.to(ROUTE)) == tries


def test_a_leased_delivery_goes_to_another_worker_only_once_its_lease_is_over(world):
    subscribe(world, Answer(), Answer(500))
    world.play(says("running"))
    [lost] = queue.collect()
    world.skip(message.TIMEOUT)
    assert list(queue.collect()) == []
    assert world.api("POST", "/webhooks/ours/replay", {"delivery_id": lost.delivery_id}).json() == {"replayed": 0}
    world.skip(6)
    deliver()
    queue.record_answers([post(lost)])
    assert [(delivery["state"], len(delivery["tries"])) for delivery in log(world)] == [("delivered", 1)]


def test_a_receiver_that_hangs_takes_only_its_own_slots(world):
    subscribe(world, name="dead")
    world.define()
    for _ in range(queue.AT_ONCE + 3):
        world.submit()
    assert len(list(queue.collect())) == queue.AT_ONCE
    subscribe(world)
    world.submit()
    deliver()
    assert (received(world.script), received(world.script, "POST /dead")) == (["task.created"], [])


def test_filters_by_type_and_token_and_no_demo_and_nothing_from_before(world):
    world.define()
    world.script.otherwise = succeeds()
    world.submit(role="client")
    world.run(5)
    subscribe(world, types=["task.succeeded"], token=" Client ")
    mine = world.submit(role="client")
    world.submit()
    world.run(5)
    deliver()
    Provider.objects.update(muted=True)
    world.submit(role="client")
    world.run(5)
    deliver()
    assert [(it.json["type"], it.json["task"]["id"]) for it in world.script.to(ROUTE)] == [("task.succeeded", mine)]


def test_narrowing_to_a_token_drops_other_peoples_waiting_events(world):
    subscribe(world, Answer(500))
    world.define()
    mine, _ = world.submit(role="client"), world.submit()
    deliver()
    subscribe(world, token="client")
    assert [delivery["task_id"] for delivery in log(world)] == [mine]


def test_a_new_address_keeps_the_token_unless_that_is_cleared(world):
    world.token("client")
    subscribe(world, token="client")
    assert world.ok("PUT", "/webhooks/ours", {"url": world.script.url})["token"] == "client"
    assert world.ok("PUT", "/webhooks/ours", {"url": world.script.url, "token": None})["token"] is None


@pytest.mark.parametrize("blank", ["", " "])
def test_a_blank_token_does_not_hand_a_client_everyones_tasks(world, blank):
    world.token("client")
    subscribe(world, token="client")
    response = world.api("PUT", "/webhooks/ours", {"url": world.script.url, "token": blank})
    assert response.status_code == 422 and response.json()["message"].startswith("token: is empty")
    assert world.ok("GET", "/webhooks/ours")["token"] == "client"


def test_events_wait_while_it_is_paused(world):
    secret = subscribe(world, paused=True)
    world.play(says("running"))
    deliver()
    assert received(world.script) == []
    assert subscribe(world) == secret
    deliver()
    assert received(world.script) == ["task.created"]


def test_a_large_input_is_left_out_and_a_large_result_is_not(world):
    subscribe(world, types=["succeeded"])
    world.define()
    world.script.job(1, says("succeeded", result="r" * 200_000))
    world.submit("i" * 200_000)
    world.run(5)
    deliver()
    task = world.script.to(ROUTE)[0].json["task"]
    assert (task["input"], task["input_size"], len(task["result"])) == (None, 200_002, 200_000)


def test_the_old_secret_signs_for_a_day_and_neither_is_stored_or_listed(world):
    old = subscribe(world)
    new = world.ok("POST", "/webhooks/ours/rotate")["secret"]
    world.play(says("running"))
    deliver()
    [request] = world.script.to(ROUTE)
    assert Verifier(old).verify(request.content, request.headers) == Verifier(new).verify(
        request.content, request.headers
    )
    world.skip(DAY + 1)
    world.submit()
    deliver()
    assert len(world.script.to(ROUTE)[-1].headers["webhook-signature"].split()) == 1
    kept = f"{list(Webhook.objects.values())} {list(AuditEntry.objects.values())} {world.ok('GET', '/webhooks')}"
    assert "whsec_" not in kept


def test_the_backlog_of_a_dead_receiver_and_the_log_are_bounded(world):
    subscribe(world, Answer(500))
    world.play(says("running"))
    deliver()
    world.skip(2 * DAY + 1)
    upkeep.tidy()
    assert [delivery["state"] for delivery in log(world)] == ["given_up"]
    world.skip(13 * DAY)
    upkeep.tidy()
    assert log(world) == []


@pytest.mark.parametrize(
    "keys", [{"url": "ftp://127.0.0.1/"}, {"url": "http://a:b@127.0.0.1:9/"}, {"types": ["done"]}, {"token": "admin"}]
)
def test_bad_settings_name_their_key(world, keys):
    response = world.api("PUT", "/webhooks/ours", {"url": world.script.url} | keys)
    assert (response.status_code, response.json()["message"].partition(":")[0]) == (422, *keys)


def test_a_crash_loses_no_delivery_and_two_workers_repeat_none(ready_installation, server):
    stage, never = Stage(ready_installation.start(), server), threading.Event()
    secret = subscribe(stage, Answer(release=never), types=["succeeded"])
    subscribe(stage, Answer(release=never), name="dead")
    first = stage.play(succeeds())
    [cut_short] = wait_for(lambda: server.to(ROUTE))
    ready_installation.kill()
    ready_installation.query(
        "UPDATE tasks_app_delivery SET due_at = queued_at, lease_until = queued_at RETURNING id"
    )  # 20 s pass
    server.on(ROUTE, Answer(delay=0.3))
    server.otherwise = succeeds()
    ready_installation.spawn("worker")
    ready_installation.start()
    metrics = {"headers": {"Authorization": f"Bearer {ready_installation.token('admin')}"}}
    wait_for(lambda: "longwatch_pollers 2.0" in ready_installation.http.get("/metrics", **metrics).text)

    tasks = [first, *(stage.submit() for _ in range(30))]
    wait_for(lambda: len(log(stage, "state=delivered")) == len(tasks))
    requests = server.to(ROUTE)[1:]
    events = [Verifier(secret).verify(request.content, request.headers) for request in requests]
    assert sorted(event["task"]["id"] for event in events) == sorted(tasks)
    assert all(event["task"]["result"] == RESULT for event in events)
    assert cut_short.headers["webhook-id"] in {request.headers["webhook-id"] for request in requests}
    assert secret not in ready_installation.log()


@pytest.mark.parametrize("ending", ["revoked", "expired"])
def test_a_clients_webhook_gets_nothing_without_a_usable_token_and_catches_up_when_renewed(world, person, ending):
    token, secret = tokens.create_token(COMMAND_LINE, "shop", "client", days=1)
    subscribe(world, Answer(503), Answer(), token="shop", types=["created", "succeeded"])
    world.define()
    world.script.otherwise = succeeds()
    world.ok("POST", "/tasks", {"provider": "acme", "input": {}}, token=secret)
    deliver()  # which fails, and so stays queued
    world.run(5)
    if ending == "revoked":
        tokens.revoke(COMMAND_LINE, token)
    world.skip(60 if ending == "revoked" else DAY)
    assert world.api("POST", "/webhooks/ours/replay").json()["code"] == "suspended"
    deliver()
    assert received(world.script) == ["task.created"]
    assert world.ok("GET", "/webhooks/ours")["suspended"]
    assert all("Suspended" in person("admin").get(path).text for path in ("/webhooks/ours/", f"/tokens/{token.pk}/"))
    tokens.replace_secret(COMMAND_LINE, token)
    deliver()
    assert received(world.script) == ["task.created", "task.created", "task.succeeded"]
