"""The web process under many requests at once, in this process."""

import asyncio

import httpx
from django.core.asgi import get_asgi_application
from django.db.backends.signals import connection_created

from tasks_app.api import long_poll
from tasks_app.api.kept_threads import KeptThreads
from tasks_app.api.turns import AT_ONCE, Kind, Turns
from tests.support.machine import wait_for


def client_of(world, application):
    headers = {"Authorization": f"Bearer {world.token('admin')}"}
    return httpx.AsyncClient(transport=httpx.ASGITransport(application), base_url="http://testserver", headers=headers)


def front_door(stopping=lambda: False):
    return long_poll.LongPollMiddleware(KeptThreads(get_asgi_application()), stopping)


def test_past_the_limit_on_open_files_only_a_request_that_would_wait_is_refused(world, monkeypatch):
    monkeypatch.setattr(long_poll, "most_waits", lambda: 2)
    world.define()
    waiting, ended, stopping = world.submit(), world.submit(), asyncio.Event()
    world.act(ended, "cancel")
    door = front_door(stopping.is_set)

    async def crowd():
        async with client_of(world, door) as client:
            held = [asyncio.create_task(client.get(f"/api/v1/tasks/{waiting}?wait=60")) for _ in range(2)]
            await asyncio.to_thread(wait_for, lambda: len(door._watcher.waits) == 2, "two waits")
            others = [await client.get(f"/api/v1/tasks/{path}") for path in (f"{waiting}?wait=60", f"{ended}?wait=60")]
            stopping.set()
            return [*others, *await asyncio.gather(*held)]

    refused, *answered = asyncio.run(crowd())
    assert (refused.status_code, refused.json()["code"], refused.headers["Retry-After"]) == (503, "too_many_waits", "5")
    assert [it.json()["status"] for it in answered] == ["cancelled", "pending", "pending"]


def test_waits_that_run_out_do_not_stand_in_line_before_a_new_one(world):
    world.define()
    waiting, ended = world.submit(), world.submit()
    world.act(ended, "cancel")
    door = front_door()
    last_passes = door._turns[Kind.TIME_IS_UP]

    async def crowd():
        for _ in range(AT_ONCE[Kind.TIME_IS_UP]):
            await last_passes.acquire()
        async with client_of(world, door) as client:
            run_out = asyncio.create_task(client.get(f"/api/v1/tasks/{waiting}?wait=3"))
            await asyncio.to_thread(wait_for, lambda: last_passes._line, "its time to be up")
            newcomer = await client.get(f"/api/v1/tasks/{ended}?wait=60")
            last_passes.release()
            return newcomer, await run_out

    assert [it.json()["status"] for it in asyncio.run(crowd())] == ["cancelled", "pending"]


def test_frequent_requests_keep_their_connection_and_are_answered_like_any_other(world):
    world.define()
    order, opened = {"provider": "acme", "input": "é"}, []

    async def answers(application):
        async with client_of(world, application) as client:
            await client.post("/api/v1/tasks", json=order, headers={"Idempotency-Key": "k"})
            return [
                (answer.status_code, dict(answer.headers), answer.content)
                for answer in (
                    await client.post("/api/v1/tasks/", json=order, headers={"Idempotency-Key": "k"}),
                    await client.get("/api/v1/tasks/é?wait=0"),
                    await client.get("/api/v1/tasks/x?wait=0&ignore=é"),
                    await client.get("/api/v1/tasks/x", headers={"Authorization": "Bearer wrong"}),
                    await client.get("/api/v1/tasks/x", headers={"Host": "elsewhere"}),
                )
            ]

    def count(**signal):
        opened.append(signal)

    usual = asyncio.run(answers(get_asgi_application()))
    connection_created.connect(count)
    assert asyncio.run(answers(front_door())) == usual
    assert [status for status, _, _ in usual] == [200, 404, 422, 401, 400]
    assert len(opened) < len(usual)


def test_the_newest_long_poll_need_not_wait_for_a_crowd_and_the_oldest_still_moves_up():
    async def order_of_turns():
        turns, order = Turns(1, from_both_ends=True), []

        async def take_a_turn(number):
            await turns.acquire()
            order.append(number)
            turns.release()

        await turns.acquire()
        line = [asyncio.create_task(take_a_turn(number)) for number in range(6)]
        await asyncio.sleep(0)
        line[1].cancel()
        turns.release()
        await asyncio.wait(line)
        return order

    assert asyncio.run(order_of_turns()) == [5, 0, 4, 2, 3]
