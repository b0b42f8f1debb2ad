"""The aria2 preset against a real aria2c, which downloads from a loopback server."""

import json
import threading

import httpx
import pytest

from tests.providers.servers.aria2 import SECRET, Aria2
from tests.providers.servers.staging import check_backlog_waits, replace_secret, staged
from tests.providers.vendors.base import install
from tests.support.machine import wait_for
from tests.support.script import Answer

pytestmark = pytest.mark.slow

KITE = b"a red kite"
METALINK = '<metalink xmlns="urn:ietf:params:xml:ns:metalink"><file name="kite.mp4"><url>{}</url></file></metalink>'


@pytest.fixture
def aria2(tmp_path):
    server = Aria2(tmp_path)
    server.start()
    yield server
    server.kill()


@pytest.fixture
def stage(installation, aria2):
    with staged(installation, aria2, "aria2", SECRET) as mine:
        yield mine


def download(server, name, *answers, **options):
    """The input for a file of the test's server."""
    server.on(f"GET /{name}", *(answers or [Answer(body=KITE)]))
    return {"uris": [f"{server.url}/{name}"]} | ({"options": options} if options else {})


def test_a_file_arrives_and_the_secret_is_stored_nowhere(stage, aria2, server):
    task = stage.submit(download(server, "kite.mp4", out="{secret}.mp4"), role="client")
    done = stage.until(task, status="succeeded", flags=[])
    assert done["result"] == {"files": [{"path": str(aria2.folder / "{secret}.mp4"), "bytes": len(KITE)}]}
    assert (aria2.folder / "{secret}.mp4").read_bytes() == KITE
    shown = [done, stage.rows(task, "polls"), stage.ok("GET", f"/providers/{stage.name}"), stage.installation.log()]
    assert "for {tests}" not in json.dumps(shown)


def test_a_download_that_failed_in_passing_is_retried(stage, server):
    task = stage.submit(download(server, "kite.mp4", Answer(503, {}), Answer(body=KITE)))
    error = stage.until(task, status="failed")["error"]
    assert (error["kind"], error["detail"]["code"]) == ("transient", "29")
    stage.act(task, "retry")
    stage.until(task, status="succeeded", attempt=2)


def test_a_mangled_file_and_a_bad_input_fail(stage, server):
    mangled, no_link = (
        stage.submit(download(server, "kite.mp4", checksum=f"md5={'0' * 32}")),
        stage.submit({"uris": []}),
    )
    assert stage.until(mangled, status="failed")["error"]["detail"]["code"] == "32"
    assert stage.until(no_link, status="failed")["error"]["kind"] == "permanent"


def test_a_full_server_queues_and_either_kind_of_download_is_cancelled(stage, server):
    slow = stage.submit(download(server, "slow.mp4", Answer(body=KITE, release=threading.Event())))
    stage.until(slow, status="running")
    unwanted, wanted = (stage.submit(download(server, name)) for name in ("unwanted.mp4", "wanted.mp4"))
    for task in (unwanted, wanted):
        stage.until(task, status="queued", raw_status="waiting")
    for task in (unwanted, slow):
        stage.act(task, "cancel")
        stage.until(task, status="cancelled")
    stage.until(wanted, status="succeeded")
    assert server.to("GET /unwanted.mp4") == []


def test_a_download_that_only_starts_another_is_partial(stage, aria2, server):
    listing = METALINK.format(download(server, "kite.mp4")["uris"][0]).encode()
    answer = Answer(body=listing, headers={"Content-Type": "application/metalink4+xml"})
    task = stage.submit(download(server, "kite.meta4", answer))
    [follower] = stage.until(task, "result_partial", status="succeeded")["result"]["followed_by"]
    stage.until(stage.watch(follower), status="succeeded", flags=[])
    assert (aria2.folder / "kite.mp4").read_bytes() == KITE


def test_a_paused_download_needs_a_person_and_a_restart_forgets_it(stage, aria2, server):
    task = stage.watch(aria2.call("addUri", download(server, "kite.mp4")["uris"], {"pause": "true"}))
    stage.until(task, "needs_input")
    aria2.kill()
    aria2.start()
    for lost in (task, stage.watch("no-gid")):
        assert not stage.until(lost, "not_found")["terminal"]


def test_a_backlog_waits_for_the_right_secret(installation, aria2, server):
    """aria2 has no account to be empty, so this is the nearest thing."""
    with staged(installation, aria2, "aria2", "a-wrong-secret") as stage:
        tasks = [stage.submit(download(server, name)) for name in ("one.mp4", "two.mp4")]
        check_backlog_waits(stage, tasks, "key_rejected")
        replace_secret(stage, SECRET)
        for task in tasks:
            stage.until(task, status="succeeded", attempt=1)
    assert len(server.seen) == 2


def test_one_call_reads_many_downloads_and_a_lost_submit_is_found_by_its_gid(world, aria2, server):
    def relay(request):
        reply = httpx.post(f"{aria2.url}/jsonrpc", json=request.json, trust_env=False)
        return Answer(reply.status_code, reply.content, hang_up=b"lost.mp4" in request.content)

    world.script.otherwise = relay
    install(world, "aria2", SECRET)
    held = threading.Event()
    inputs = [download(server, f"{name}.mp4", Answer(body=KITE, release=held)) for name in ("one", "two", "lost")]
    inputs.append(download(server, "own.mp4", gid="00000000000000a1"))
    tasks = [world.submit(input) for input in inputs]
    world.run(30)
    held.set()
    wait_for(lambda: len(aria2.call("tellStopped", 0, 9)) == 4)
    world.run(60)

    done = [world.get(task) for task in tasks]
    assert [(task["status"], task["result"]["files"][0]["bytes"]) for task in done] == [("succeeded", len(KITE))] * 4
    assert done[-1]["provider_task_id"] == "00000000000000a1"
    singles = [request.json["method"] for request in world.script.seen if isinstance(request.json, dict)]
    assert sorted(singles) == ["aria2.addUri"] * 4 + ["aria2.tellStatus"]  # the look for the lost one
