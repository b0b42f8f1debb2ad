import asyncio
import gzip
import socket
import threading
import tracemalloc

import httpx
import pytest

from tasks_app.common.limits import MAX_REPLY_BYTES, MIB
from tasks_app.net import client
from tasks_app.net.client import HttpClient, NoReply, send_now
from tasks_app.providers.requests import Request
from tasks_app.rules.statuses import Outcome
from tests.support.machine import free_port
from tests.support.script import HANG_UP, Answer

GZIP = {"Content-Encoding": "gzip"}


def request(base, method="GET"):
    return Request(method, httpx.URL(f"{base}/x"), {})


def failure(*arguments):
    with pytest.raises(NoReply) as caught:
        send_now(*arguments)
    return caught.value


def test_a_closed_port_is_known_to_have_received_nothing():
    assert failure(request(f"http://127.0.0.1:{free_port()}", "POST"), 5).outcome is Outcome.NO_CONNECTION


def test_a_failed_tls_handshake_is_known_to_have_sent_nothing(server):
    assert failure(request(server.url.replace("http", "https"), "POST"), 5).outcome is Outcome.NO_CONNECTION


def test_a_handshake_that_never_ends_is_known_to_have_sent_nothing():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"https://127.0.0.1:{silent.getsockname()[1]}"
        assert failure(request(address, "POST"), 2).outcome is Outcome.NO_CONNECTION


@pytest.mark.parametrize("method", ["GET", "POST", "PUT", "DELETE"])
def test_a_lost_answer_is_never_repeated_by_any_layer(server, method):
    server.on(f"{method} /x", Answer(), HANG_UP, Answer())

    async def twice_on_one_connection():
        async with HttpClient() as way_out:
            await way_out.send(request(server.url, method), 10)
            await way_out.send(request(server.url, method), 10)

    with pytest.raises(NoReply) as caught:
        asyncio.run(twice_on_one_connection())
    assert (caught.value.outcome, len(server.seen)) == (Outcome.DROPPED, 2)


@pytest.mark.parametrize("body", [b"", b"{}"])
def test_a_post_states_its_host_and_its_length(server, body):
    send_now(Request("POST", httpx.URL(server.url), {}, body), 10)
    [seen] = server.seen
    sent = seen.headers["host"], seen.headers["content-length"], seen.content
    assert sent == (server.url.removeprefix("http://"), str(len(body)), body)


@pytest.mark.parametrize(
    "head",
    [b"201 Cr\xe9\xe9", b"201 Created\r\nX-Note: caf\xe9", b"201 Created\r\nSet-Cookie: a=" + b"b" * 20_000],
    ids=["latin-1 reason", "latin-1 header", "long header"],
)
def test_an_odd_head_loses_no_answer(head):
    def answer(listener):
        with listener.accept()[0] as connection:
            connection.recv(65536)
            connection.sendall(b"HTTP/1.1 " + head + b"\r\nContent-Length: 2\r\n\r\n{}")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=answer, args=[listener], daemon=True).start()
        reply = send_now(request(f"http://127.0.0.1:{listener.getsockname()[1]}"), 10)
    assert (reply.code, reply.text) == (201, "{}")


def test_an_address_that_aiohttp_will_not_dial_is_known_to_have_received_nothing():
    assert failure(request(f"http://127.1:{free_port()}", "POST"), 5).outcome is Outcome.NO_CONNECTION


def test_the_timeout_covers_a_reply_that_drips(server):
    server.otherwise = Answer(body="x" * 1000, drip=0.05)
    assert failure(request(server.url), 1).outcome is Outcome.TIMEOUT


def test_redirects_are_not_followed_and_cookies_are_not_kept(server):
    server.otherwise = Answer(302, headers={"Location": f"{server.url}/elsewhere", "Set-Cookie": "who=me"})

    async def twice():
        async with HttpClient() as way_out:
            return [(await way_out.send(request(server.url), 10)).code for _ in range(2)]

    assert asyncio.run(twice()) == [302, 302]
    assert [(seen.route, seen.headers.get("cookie")) for seen in server.seen] == [("GET /x", None)] * 2


def test_a_proxy_in_the_environment_is_not_given_the_secret(server, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{free_port()}")
    assert send_now(request(server.url), 10).code == 404


def test_the_address_guard_is_asked_as_the_socket_opens(server, monkeypatch):
    monkeypatch.setattr(client, "is_forbidden", lambda address: True)
    refused = failure(request(server.url.replace("127.0.0.1", "localhost")), 5)
    assert (refused.outcome, "link-local" in refused.problem, server.seen) == (Outcome.NO_CONNECTION, True, [])


def test_gzip_is_read_up_to_exactly_the_limit(server):
    server.otherwise = Answer(body=gzip.compress(b"x" * MAX_REPLY_BYTES, 1), headers=GZIP)
    assert len(send_now(request(server.url), 60).text) == MAX_REPLY_BYTES


@pytest.mark.parametrize(
    ("body", "encoding"),
    [
        (gzip.compress(b"a ") + gzip.compress(b"kite"), "gzip"),
        (gzip.compress(b"a kite") + b"\0\r\n", "gzip, aws-chunked"),
        (b"a kite", "aws-chunked"),
        (b"a kite", "UTF-8"),
    ],
    ids=["in a row", "padded", "aws-chunked", "a charset"],
)
def test_a_reply_comes_whole_however_a_store_has_encoded_it(server, body, encoding):
    server.otherwise = Answer(body=body, headers={"Content-Encoding": encoding})
    assert send_now(request(server.url), 10).text == "a kite"


def test_a_compressed_bomb_is_refused_in_bounded_memory(server):
    server.otherwise = Answer(body=gzip.compress(bytes(4 * MAX_REPLY_BYTES), 1), headers=GZIP)
    tracemalloc.start()
    try:
        assert "over 64 MiB" in failure(request(server.url), 60).problem
        assert tracemalloc.get_traced_memory()[1] < MAX_REPLY_BYTES + 24 * MIB
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("body", "encoding"),
    [
        (gzip.compress(gzip.compress(b"{}")), "gzip, gzip"),
        (b"not gzip", "gzip"),
        (b"{}", "br"),
        (gzip.compress(b"{}") + gzip.compress(b"{}")[:-9], "gzip"),
        (gzip.compress(b"{}" * 99)[:-9], "gzip"),
    ],
    ids=["stacked", "damaged", "unasked", "second cut", "cut"],
)
def test_a_reply_that_cannot_be_inflated_is_a_failed_call(server, body, encoding):
    server.otherwise = Answer(body=body, headers={"Content-Encoding": encoding})
    assert "compressed" in failure(request(server.url), 10).problem
