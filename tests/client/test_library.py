"""The client against a real Longwatch."""

import asyncio
import base64
import pickle
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from longwatch_client import AsyncClient, Client, Failed, Incomplete, Refused, StillRunning, Unknown, Unreachable
from tests.client.setting import give_a_film
from tests.files.samples import FILM, FILM_SHA256, gives
from tests.support.caller import DEFINITION, INPUT
from tests.support.installation import Stage
from tests.support.machine import free_port, wait_for
from tests.support.script import HANG_UP, RESULT, fails, says, succeeds


class Network(httpx.HTTPTransport):
    """Spoils real answers. Each fault is the end of a path and a function of the answer, and is used once."""

    def __init__(self, *faults):
        super().__init__(verify=False)
        self.faults, self.requests = list(faults), []

    def handle_request(self, request):
        self.requests.append(request)
        response = super().handle_request(request)
        if not (self.faults and request.url.path.endswith(self.faults[0][0])):
            return response
        response.read()
        return self.faults.pop(0)[1](response)

    def client(self):
        return Client(http=httpx.Client(transport=self))

    def to(self, end):
        return [request for request in self.requests if request.url.path.endswith(end)]


def lost(response):
    raise httpx.ReadError("Connection reset by peer")


def replaced_by(code):
    return lambda response: httpx.Response(code, text="<h1>A proxy's page</h1>")


def cut_short(response):
    def chunks():
        yield response.content[:1000]
        lost(response)

    return httpx.Response(200, content=chunks())


def damaged(response):
    return httpx.Response(response.status_code, content=response.content[::-1])


@pytest.fixture
def client(configured):
    with Client() as mine:
        yield mine


def raised(kind, call, *arguments, **options):
    """The error as another process would get it."""
    with pytest.raises(kind) as caught:
        call(*arguments, **options)
    return pickle.loads(pickle.dumps(caught.value))


def test_files_go_in_and_come_out_through_a_bad_network_and_a_repeat_moves_nothing(stage, configured, tmp_path):
    give_a_film(stage)
    sky, out = tmp_path / "café sky.png", tmp_path / "out"
    sky.write_bytes(b"blue")
    out.mkdir()
    (out / "kite.mp4").write_bytes(b"another film")
    order = {"provider": stage.name, "input": {"shots": [{"image": sky}], "mask": sky}, "key": f"注文 {stage.name}"}
    network = Network(
        ("/files", replaced_by(503)),
        ("/tasks", lost),
        ("/tasks", replaced_by(429)),
        ("/files/0", damaged),
        ("/files/0", cut_short),
    )
    task = network.client().run(**order, save_to=out)

    assert not network.faults
    inline = f"data:image/png;base64,{base64.b64encode(b'blue').decode()}"
    assert [submit.json for submit in stage.script.submits] == [{"shots": [{"image": inline}], "mask": inline}]
    assert network.to("/files/0")[-1].headers["Range"] == "bytes=1000-"
    assert task.paths == [out / f"kite-{FILM_SHA256[:12]}.mp4"]
    assert {path.read_bytes() for path in out.iterdir()} == {FILM, b"another film"} and len(list(out.iterdir())) == 2

    later = Network()
    assert later.client().run(**order, save_to=out).paths == task.paths
    assert not later.to("/files") and not later.to("/files/0")

    always_damaged = Network(*[("/files/0", damaged)] * 3).client()
    assert "checksum" in raised(Incomplete, always_damaged.wait, task, save_to=tmp_path / "empty").message
    assert not list((tmp_path / "empty").iterdir())

    sky.write_bytes(b"grey")
    assert raised(Refused, later.client().run, **order).code == "idempotency_key_reused"
    assert len(stage.script.submits) == 1


def test_async_callers_of_one_order_share_one_job(stage, configured, tmp_path):
    give_a_film(stage)
    stage.script.job(1, says("thinking"))
    (sky := tmp_path / "sky.png").write_bytes(b"blue")
    told = []

    async def on_flag(task):
        told.append(task.flags)
        stage.script.job(1, gives("/files/kite.mp4"))

    async def three_at_once():
        options = {"key": stage.name, "save_to": tmp_path / "out", "on_flag": on_flag}
        async with AsyncClient() as client:
            return await asyncio.gather(*(client.run(stage.name, {"image": sky}, **options) for _ in range(3)))

    assert len({task.id for task in asyncio.run(three_at_once())}) == len(stage.script.submits) == 1
    assert set(told) == {("unknown_status",)}
    assert {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()} == {"kite.mp4": FILM}


def test_running_unknown_and_failed_are_told_apart_and_each_can_be_gone_on_from(stage, client):
    stage.define()
    stage.script.job(1, says("running"))
    running = raised(StillRunning, client.run, stage.name, INPUT, timeout=0)

    stage.script.job(1, says("thinking"))
    unknown = raised(Unknown, client.run, stage.name, INPUT, key=running.key, doubt_timeout=0.1)
    assert unknown.task_id == running.task_id and "do not submit again" in str(unknown)

    stage.script.job(1, fails())
    stage.until(running.task_id, status="failed")
    failed = raised(Failed, client.wait, unknown.task_id)
    assert (failed.task.error_code, failed.task.error["message"]) == ("BUSY", "all about BUSY")

    stage.script.job(2, fails())
    assert [client.retry(failed.task).attempt for _ in range(2)] == [2, 2]
    failed = raised(Failed, client.wait, failed.task_id)
    stage.script.job(3, succeeds())
    (new_id,) = {client.resubmit(failed.task).id for _ in range(2)}
    task = client.run(stage.name, INPUT, key=running.key)
    assert (task.id, task.result, len(stage.script.submits)) == (new_id, RESULT, 3)
    assert client.cancel(task).status == "succeeded"


def test_a_lost_submit_is_unknown_and_a_partial_result_is_incomplete(stage, client):
    stage.define(read=DEFINITION["read"] | {"partial": "body.more"})
    stage.script.on("POST /jobs", HANG_UP)
    unknown = raised(Unknown, client.run, stage.name, INPUT, doubt_timeout=0)
    assert unknown.task.flags == ("submit_uncertain",)

    stage.script.job(1, says("succeeded", result=RESULT, more=True))
    stage.act(unknown.task_id, "attach", provider_task_id="job-1")
    assert raised(Incomplete, client.wait, unknown.task_id).task.result == RESULT


def test_a_refusal_has_the_servers_words_and_a_bad_order_is_never_sent(stage, client, tmp_path):
    stage.define(cost={"prices": {"kite": 3}, "budget": "2/day"})
    with Client(token=stage.installation.token("support")) as support:
        for caller, options, code in [
            (client, {"workload": "kite"}, "over_budget"),
            (client, {"workload": "unpriced"}, "no_price"),
            (client, {"priority": 101}, "invalid"),
            (support, {}, "forbidden"),
        ]:
            refusal = raised(Refused, caller.run, stage.name, INPUT, **options)
            role = "support" if caller is support else "client"
            said = stage.api("POST", "/tasks", {"provider": stage.name, "input": INPUT, **options}, role=role)
            assert (refusal.http_status, refusal.code, str(refusal)) == (said.status_code, code, said.json()["message"])

    network = Network()
    (tmp_path / "a file").touch()
    for kind, options in [
        (FileNotFoundError, {"input": {"image": tmp_path / "absent.png"}}),
        (TypeError, {"input": {"image": b"bytes"}}),
        (TypeError, {"input": INPUT, "refrence": "misspelt"}),
        (ValueError, {"input": INPUT, "key": " "}),
        (OSError, {"input": INPUT, "save_to": tmp_path / "a file"}),
    ]:
        raised(kind, network.client().run, stage.name, **options)
    assert not network.requests


def test_with_nobody_there_the_error_has_the_key(configured):
    with Client(f"http://127.0.0.1:{free_port()}/api/v1/", patience=0.1) as client:
        error = raised(Unreachable, client.run, "acme", INPUT)
    assert error.key and error.task_id is None


def test_a_run_goes_on_through_a_kill_and_a_restart(ready_installation, server, tmp_path, caplog):
    stage = Stage(ready_installation.start(), server)
    give_a_film(stage)
    stage.script.job(1, says("running"))
    http = httpx.Client(trust_env=False, verify=False)
    client = Client(ready_installation.url, ready_installation.token("client"), patience=90, http=http)
    with http, ThreadPoolExecutor() as pool:
        waiting = pool.submit(client.run, stage.name, INPUT, save_to=tmp_path / "before", timeout=90)
        wait_for(stage.script.reads)
        ready_installation.kill()
        ordering = pool.submit(client.run, stage.name, INPUT, save_to=tmp_path / "during", timeout=90)
        stage.script.job(1, gives("/files/kite.mp4"))
        ready_installation.start()
        assert [run.result().paths[0].read_bytes() for run in (waiting, ordering)] == [FILM, FILM]
    assert len(stage.script.submits) == 2
    assert "Trying again" in caplog.text
