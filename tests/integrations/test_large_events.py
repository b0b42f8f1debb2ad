"""A large result reaches a receiver that takes it, and a reference reaches one that does not."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from standardwebhooks import Webhook

from tasks_app.common.limits import MIB
from tests.integrations.receiver import deliver, subscribe
from tests.support.machine import wait_for
from tests.support.script import HANG_UP, Answer, says

LARGE = "r" * 2 * MIB


def limited(refusal):
    return lambda request: refusal if len(request.content) > MIB else Answer()


def sent(world):
    return world.script.to("POST /ours")


def finish(world, tries=1):
    task = world.play(says("succeeded", result=LARGE))
    world.run(5)
    for _ in range(tries):
        deliver()
        world.skip(150)
    return task


@pytest.mark.parametrize(("refusal", "tries"), [(Answer(413), 1), (HANG_UP, 2)])
def test_a_receiver_that_refuses_the_size_gets_a_reference(world, refusal, tries):
    subscribe(world, limited(refusal), types=["succeeded"])
    task = finish(world, tries)
    *whole, last = sent(world)
    event = last.json
    assert (len(whole), last.headers["webhook-id"]) == (tries, whole[0].headers["webhook-id"])
    assert (event["task"]["status"], event["task"]["result"]) == ("succeeded", None)
    assert event["omitted"] == {"result": {"size": len(LARGE) + 2, "url": f"/api/v1/tasks/{task}"}}
    assert world.ok("GET", event["omitted"]["result"]["url"].removeprefix("/api/v1"))["result"] == LARGE
    (delivery,) = world.ok("GET", "/webhooks/ours/deliveries")["items"]
    assert (delivery["state"], [it["reduced"] for it in delivery["tries"]]) == ("delivered", [False] * tries + [True])


@pytest.mark.parametrize("trouble", [[Answer(500)] * 2, [Answer(400)], [HANG_UP], [HANG_UP] * 3])
def test_a_receiver_that_was_only_in_trouble_gets_the_whole_result(world, trouble):
    subscribe(world, *trouble, Answer(), types=["succeeded"])
    finish(world, tries=3)
    assert (sent(world)[-1].json["task"]["result"], sent(world)[-1].json["omitted"]) == (LARGE, {})


def test_a_webhook_and_the_feed_can_ask_for_references(world):
    subscribe(world, types=["failed"], omit_large=True)
    world.define()
    world.script.job(1, says("failed", error={"code": "BAD_INPUT", "log": LARGE}))
    world.submit("é" * 40_000)
    world.run(5)
    deliver()
    (event,) = (request.json for request in sent(world))
    assert (event["task"]["error"], event["task"]["input"]) == ({"kind": "permanent", "detail": None}, None)
    assert list(event["omitted"]) == ["input", "error"]
    assert world.ok("GET", "/events?type=failed&omit_large=true")["items"][0]["omitted"] == event["omitted"]
    assert list(world.ok("GET", "/events?type=failed&omit_large=true", role="support")["items"][0]["omitted"]) == [
        "error"
    ]
    assert world.ok("GET", "/events?type=failed")["items"][0]["task"]["error"]["detail"]["log"] == LARGE


def test_a_real_server_that_refuses_without_reading_hears_of_the_success(stage):
    received = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            if fits := (length := int(self.headers["Content-Length"])) <= MIB:
                received.append(Webhook(secret).verify(self.rfile.read(length), dict(self.headers)))
            self.send_response(200 if fits else 413)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        settings = {"url": f"http://127.0.0.1:{server.server_port}/", "types": ["succeeded"]}
        secret = stage.ok("PUT", f"/webhooks/{stage.name}", settings)["secret"]
        try:
            task = stage.play(says("succeeded", result=LARGE))
            wait_for(lambda: task in [it["task"]["id"] for it in received if it["omitted"]], "the event")
        finally:
            stage.api("DELETE", f"/webhooks/{stage.name}")
            server.shutdown()
