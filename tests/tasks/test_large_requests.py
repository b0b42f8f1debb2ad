"""The bound on the large inputs, results and replies that a web process holds."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from django.core.asgi import get_asgi_application

from tasks_app.api.bodylimit import with_body_limit
from tasks_app.api.kept_threads import KeptThreads
from tasks_app.api.large_bodies import within_room
from tasks_app.api.long_poll import LongPollMiddleware
from tasks_app.common.errors import Busy
from tasks_app.common.limits import MIB
from tasks_app.common.memory import Room, Share
from tasks_app.models import Task
from tests.support.machine import wait_for
from tests.support.script import says

pytestmark = pytest.mark.slow

LARGE = "x" * 2 * MIB


def holding(room, size):
    share = Share(room)
    share.grow(size)
    return share


def test_large_requests_go_in_order_and_small_ones_pass_them():
    room = Room(3 * MIB)
    first, _, admitted = holding(room, 2 * MIB), holding(room, 2 * MIB), []
    with ThreadPoolExecutor() as pool:
        for number in (1, 2):
            pool.submit(lambda number=number: admitted.append((number, holding(room, 2 * MIB))))
            wait_for(lambda number=number: len(room.waiting) == number, "it to wait")
        assert holding(room, MIB) not in room.held
        first.give_back()
        wait_for(lambda: admitted, "the first that waited")
        assert len(room.waiting) == 1
        admitted[0][1].give_back()
    assert [number for number, _ in admitted] == [1, 2]


def test_requests_that_all_need_more_do_not_wait_for_each_other():
    room = Room(5 * MIB)
    shares = [holding(room, 2 * MIB) for _ in range(3)]
    for share in shares:
        share.grow(9 * MIB, may_wait=False)

    def finish(share):
        share.grow(MIB)
        share.give_back()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(finish, shares))
    assert (room.held, room.waiting) == ({}, [])


@pytest.mark.parametrize("limit", [{"most_waiting": 0}, {"longest_wait": 0}])
def test_past_the_bound_a_request_is_refused(limit):
    room = Room(MIB, **limit)
    first = holding(room, 2 * MIB)
    with pytest.raises(Busy):
        holding(room, 2 * MIB)
    assert (list(room.held), room.waiting) == ([first], [])


def test_a_caller_that_has_gone_stops_waiting():
    room = Room(MIB)
    holding(room, 2 * MIB)
    share = Share(room, on_wait=lambda: threading.Thread(target=share.abandon).start())
    share.may_be_refused = False
    with pytest.raises(Busy):
        share.grow(2 * MIB)


class Server:
    """The web process's application, with a room that something else has filled."""

    def __init__(self, world, **limits):
        self.room = Room(MIB, **limits)
        self.other = holding(self.room, 2 * MIB)
        self.application = with_body_limit(
            LongPollMiddleware(within_room(KeptThreads(get_asgi_application()), self.room), lambda: False)
        )
        self.headers = {"Authorization": f"Bearer {world.token('admin')}"}

    async def request(self, method, path, **options):
        transport = httpx.ASGITransport(self.application)
        async with httpx.AsyncClient(transport=transport, base_url="http://testserver", headers=self.headers) as client:
            return await client.request(method, path, **options)

    def __call__(self, method, path, **options):
        return asyncio.run(self.request(method, path, **options))

    async def until_waiting(self, count):
        await asyncio.to_thread(wait_for, lambda: len(self.room.waiting) == count, "the large ones to wait")


def test_every_way_in_and_out_is_refused_while_small_requests_go_on(world, person):
    with_result = world.play(says("succeeded", result=LARGE))
    world.run(30)
    small, large = world.submit(), world.submit(LARGE)
    server = Server(world, longest_wait=0)
    server.headers["Cookie"] = "; ".join(f"{name}={it.value}" for name, it in person("admin").cookies.items())
    order = {"provider": "acme", "input": LARGE}

    async def with_no_length():
        yield json.dumps(order).encode()

    reads = [f"/api/v1/tasks/{large}", f"/api/v1/tasks/{with_result}?wait=1", f"/api/v1/tasks/{with_result}/polls"]
    reads += ["/api/v1/tasks", "/api/v1/events", f"/tasks/{large}/payloads/{world.row(large).input_id}/"]
    refused = [server("GET", path) for path in reads] + [
        server("POST", "/api/v1/tasks", json=order),
        server("POST", "/api/v1/tasks", content=with_no_length()),
        server("POST", f"/api/v1/tasks/{small}/resubmit", json={"input": LARGE}),
        server("POST", "/tasks/new/", data=order),
    ]
    assert [(it.status_code, it.headers.get("Retry-After")) for it in refused] == [(503, "5")] * len(refused)
    assert (refused[0].json()["code"], "nothing was done" in refused[-1].text) == ("busy", True)
    assert Task.objects.count() == 3

    assert server("POST", "/api/v1/tasks", json=order | {"input": "small"}).status_code == 201
    assert [server("GET", path).status_code for path in (f"/api/v1/tasks/{small}", f"/tasks/{large}/")] == [200, 200]
    server.other.give_back()
    assert server("POST", "/api/v1/tasks", json=order).json()["input"] == LARGE
    assert server("GET", reads[1]).json()["result"] == LARGE
    assert LARGE in server("GET", "/tasks/export.jsonl").text
    assert server.room.held == {}


def test_an_action_that_was_taken_is_answered_however_long_that_takes(world):
    world.define()
    task, server = world.submit(LARGE), Server(world, longest_wait=0, most_waiting=0)

    async def cancel():
        call = asyncio.create_task(server.request("POST", f"/api/v1/tasks/{task}/cancel"))
        await server.until_waiting(1)
        server.other.give_back()
        return await call

    assert asyncio.run(cancel()).json()["status"] == "cancelled"


def test_large_long_polls_do_not_keep_small_ones_out(world):
    world.define()
    small, large, server = world.submit(), world.submit(LARGE), Server(world)

    async def poll():
        calls = [asyncio.create_task(server.request("GET", f"/api/v1/tasks/{large}?wait=0")) for _ in range(8)]
        await server.until_waiting(8)
        first = await server.request("GET", f"/api/v1/tasks/{small}?wait=0")
        server.other.give_back()
        return [first, *await asyncio.gather(*calls)]

    assert [it.json()["id"] for it in asyncio.run(poll())] == [small] + [large] * 8
