import asyncio
import json

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tasks_app.models import User
from tasks_app.web.live import tail
from tasks_app.web.live.changes import Changes, Login, changes_since, ended_logins
from tasks_app.web.live.socket import BAD_MESSAGE, LOGIN_ENDED, LiveConsumer, own_origin
from tasks_app.web.live.tail import Subscriber
from tests.browser.harness import session_cookies
from tests.support.caller import DEFINITION
from tests.support.script import says


def socket(installation, cookies, **options):
    headers = {"Cookie": "; ".join(f"{cookie['name']}={cookie['value']}" for cookie in cookies)}
    options = {"origin": installation.url, "additional_headers": headers} | options
    return connect(f"ws://127.0.0.1:{installation.port}/live/", proxy=None, **options)


def code_on_closing(opened):
    with pytest.raises(ConnectionClosed) as closed:
        for _ in range(1000):
            opened.recv(40)
    return closed.value.rcvd.code


@pytest.mark.parametrize(
    ("origin", "host", "allowed"),
    [
        ("http://localhost:8123", "localhost:8123", True),
        ("http://localhost:3000", "localhost:8123", False),
        ("https://elsewhere.example", "localhost:8123", False),
        ("http://rebound.example:8123", "rebound.example:8123", False),
        ("https://watch.example", "localhost:8123", True),
        ("null", "localhost:8123", False),
        ("http://[", "localhost", False),
        ("", "", False),
    ],
)
def test_which_origins_are_ours(settings, origin, host, allowed):
    settings.CSRF_TRUSTED_ORIGINS = ["https://watch.example"]
    assert own_origin(origin, host) is allowed


def test_the_socket_needs_a_person_on_our_own_origin(installation):
    cookies = session_cookies(installation, "support")
    token = {"Authorization": f"Bearer {installation.token('admin')}"}
    for options in (
        {"additional_headers": {}},
        {"additional_headers": token},
        {"origin": "http://127.0.0.1"},
        {"origin": None},
    ):
        with pytest.raises(InvalidStatus, match="403"):
            socket(installation, cookies, **options)
    with socket(installation, cookies) as opened:
        assert "cursor" in json.loads(opened.recv(40))
        opened.send("not a subscription")
        assert code_on_closing(opened) == BAD_MESSAGE


def test_logging_out_closes_the_socket(installation):
    cookies = session_cookies(installation, "support", own=True)
    values = {cookie["name"]: cookie["value"] for cookie in cookies}
    with socket(installation, cookies) as opened:
        headers = {"Cookie": "; ".join(map("=".join, values.items())), "X-CSRFToken": values["longwatch_csrf"]}
        assert installation.http.post("/logout/", headers=headers).status_code == 302
        assert code_on_closing(opened) == LOGIN_ENDED


def test_frames_carry_the_row_and_no_input_or_reply(stage, installation):
    task = stage.play(says("running"), read={**DEFINITION["read"], "error": "body"})
    with socket(installation, session_cookies(installation, "support")) as opened:
        opened.send(json.dumps({"tasks": [task], "rows": [task]}))
        while f"task:{task}" not in opened.recv(40):
            pass
        stage.script.job(1, says("failed", echo="a red kite"))
        frames = ""
        while "Failed" not in frames:
            frames += opened.recv(40)
    assert "kite" not in frames


@pytest.mark.parametrize("change", [{"is_active": False}, {"role": "client"}, {"password": "another"}])
def test_a_changed_account_ends_its_login(person, change):
    client = person("operator")
    login = Login.of(client.session.session_key, client.user)
    assert ended_logins([login]) == set()
    User.objects.update(**change)
    assert ended_logins([login]) == {login}


def test_a_read_or_a_refusal_refreshes_the_task_though_it_is_no_event(world):
    task = world.play(says("running"))
    world.run(2)
    seen = [changes_since(None, [task], [])]
    for happen in (lambda: world.run(5), lambda: world.refusal(task, "retry"), lambda: world.skip(1)):
        happen()
        seen.append(changes_since(seen[-1].cursor, [task], [task]))
    assert seen[0].marks != seen[1].marks != seen[2].marks == seen[3].marks
    assert len({changes.cursor for changes in seen}) == 1


def test_a_stalled_browser_delays_no_other(person, monkeypatch):
    client = person("support")
    headers = [(b"host", b"localhost"), (b"origin", b"http://localhost")]
    scope = {"type": "websocket", "headers": headers, "user": client.user, "session": client.session}

    async def browser(frames):
        incoming = asyncio.Queue()
        incoming.put_nowait({"type": "websocket.connect"})
        await LiveConsumer.as_asgi()(scope, incoming.get, frames.put)

    async def scene():
        stalled, quick = asyncio.Queue(1), asyncio.Queue()  # the first is full once its socket is accepted
        browsers = [asyncio.create_task(browser(frames)) for frames in (stalled, quick)]
        for cursor in range(1, 4):
            monkeypatch.setattr(tail, "changes_since", lambda *_, cursor=cursor: Changes(cursor))
            while f'"cursor": {cursor}' not in (await quick.get()).get("text", ""):
                pass
        tail.tail.subscribers.clear()
        await tail.tail._running
        return [task.done() for task in browsers], stalled.qsize()

    assert asyncio.run(asyncio.wait_for(scene(), 40)) == ([False, False], 1)


def test_a_browser_that_reads_nothing_is_owed_one_small_frame():
    slow = Subscriber(Login("key", 1, "support", ""))
    slow.listed = {"lw_1"}
    for cursor in range(1, 3001):
        slow.offer(Changes(cursor, rows={"lw_1": f"state {cursor}", f"other_{cursor}": ""}), poller_alive=True)
    frame = asyncio.run(slow.next_frame())
    assert frame == {"cursor": 3000, "poller": True, "topics": ["tasks"], "rows": {"lw_1": "state 3000"}}
