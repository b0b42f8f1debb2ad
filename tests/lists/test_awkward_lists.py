"""Lists that loop, lag, end oddly or are slow."""

import pytest

from tasks_app.models import ProviderState
from tests.lists.test_reading import FIRST_PAGE, backlog, lists, states, two_scripted_tasks
from tests.support.limited import LIST
from tests.support.script import Answer, fails, says, succeeds

RUNNING = says("running")


def test_a_cursor_that_loops_ends_the_walk(world):
    pages = {"": ((3, 4), "b"), "?after=b": ((5, 6), "a"), "?after=a": ((3, 4), "b")}
    for query, (numbers, cursor) in pages.items():
        page = Answer(body=lists(*((number, RUNNING) for number in numbers)).body | {"next": cursor}, delay=0.1)
        world.script.on(f"GET /all{query}", *[page] * 40, Answer(500, {}))
    world.script.otherwise = RUNNING
    world.define(list=LIST | {"url": "/all?after={cursor}", "next": "body.next"})
    for _ in range(6):
        world.submit()
        world.run(0.01)
    world.run(1.5)
    assert 0 < len(world.script.to("GET /all?after=a")) <= 2 and world.script.reads(1)


@pytest.mark.parametrize("past_the_end", [Answer(404, {}), Answer(400, {}), Answer(200, {"jobs": None})])
def test_a_page_past_the_end_is_no_failure(world, past_the_end):
    two_scripted_tasks(world, lists((1, RUNNING), (2, RUNNING), (3, RUNNING)))
    world.submit()
    world.script.on("GET /jobs?page=2", past_the_end)
    world.run(2)
    world.watch("old-1"), world.watch("old-2")
    world.run(30)
    assert world.script.to("GET /jobs?page=2") and not ProviderState.objects.get().listing.problem
    assert len(world.script.reads(1)) <= 1


def test_a_failed_list_waits_as_long_as_it_is_asked_to(world):
    tasks = two_scripted_tasks(world, Answer(503, {}, {"Retry-After": 120}))
    world.script.job(1, RUNNING, RUNNING, RUNNING, RUNNING, succeeds())
    world.submit()
    world.run(100)
    assert len(world.script.to(FIRST_PAGE)) == 1 and world.state(tasks[0]) == "succeeded"


def test_a_list_does_not_cut_a_head_start_short(world, provider):
    world.define({"head_start": 100}, list=LIST)
    backlog(world, 2, 0)
    world.run(95)
    late = backlog(world, 2, 0.5 + 100)
    world.run(100)
    assert len(provider.lists) == 1 and not provider.single_reads
    world.run(2)
    assert states(world, late) == {"succeeded"}


@pytest.mark.parametrize("earlier", [succeeds(), fails("BAD_INPUT")])
def test_a_list_that_still_shows_an_earlier_job_of_the_id_ends_nothing(world, earlier):
    world.script.on("POST /jobs", *(Answer(202, {"id": f"job-{number}"}) for number in (1, 2, 1)))
    world.script.job(1, earlier, RUNNING)
    world.script.on(FIRST_PAGE, lists((1, earlier), (2, RUNNING)))
    world.script.otherwise = RUNNING
    world.define(list=LIST)
    world.submit()
    world.run(5)
    tasks = world.submit({"n": 2}), world.submit({"n": 3})
    world.run(30)
    assert states(world, tasks) == {"running"}


def test_a_list_that_lags_takes_back_nothing_that_a_read_has_said(world):
    task, _ = two_scripted_tasks(world, lists((1, RUNNING), (2, RUNNING), (3, RUNNING)))
    world.submit()
    world.run(5)
    world.script.job(1, says("on_hold"))
    world.act(task, "recheck")
    world.run(30)
    assert world.state(task) == "running unknown_status"


def test_slow_lists_leave_room_where_one_call_may_be_in_flight(world, provider):
    serve = provider.otherwise
    provider.otherwise = lambda request: Answer(**vars(serve(request)) | {"delay": 1.2 * ("?" in request.route)})
    world.define({"max_delay": 1}, list=LIST | {"url": "/jobs?id={ids}", "most_ids": 2}, max_concurrency=1)
    backlog(world, 6, 60)
    for step in range(20):
        if step == 10:
            world.submit({"n": "later"})
        world.record(*map(world.perform, world.claim()))
        world.skip(0.3)
    assert provider.lists and "later" in provider.accepted()
