"""Reading many tasks with one call."""

import itertools

import pytest

from tasks_app.models import Call, CallTally, Payload, ProviderState, Task
from tasks_app.tasks import controls
from tests.support.caller import DEFINITION, SECRET
from tests.support.limited import LIST, Job
from tests.support.script import HANG_UP, Answer, fails, says, succeeds

BY_CURSOR = LIST | {"url": "/jobs?size=5&after={cursor}", "next": "body.last"}
BY_URL = LIST | {
    "url": "/jobs?size=5",
    "next": "body.last && join('', ['https://elsewhere.example/x?after=', body.last])",
}
FIRST_PAGE = "GET /jobs?page=1"


def backlog(world, count, seconds, **more):
    return [world.submit({"n": n, "seconds": seconds, **more}) for n in range(count)]


def states(world, tasks):
    return {world.state(task) for task in tasks}


def add_foreign_jobs(provider, count):
    for _ in range(count):
        job = f"theirs-{len(provider.jobs)}"
        provider.jobs[job] = Job(job, {"prompt": "someone else's"}, None, -1, 0)


def lists(*jobs):
    """A page with these jobs, as pairs of a number and the answer that a read would give."""
    return Answer(body={"jobs": [{"id": f"job-{number}", **answer.body} for number, answer in jobs]})


def two_scripted_tasks(world, *pages, **keys):
    world.script.on(FIRST_PAGE, *pages)
    world.script.on("GET /jobs?page=2", lists())
    world.script.otherwise = says("running")
    world.define(list=LIST | keys.pop("list", {}), **keys)
    return world.submit(), world.submit()


@pytest.mark.parametrize(
    "spec",
    [
        LIST,
        BY_CURSOR,
        BY_URL,
        LIST | {"url": "/jobs?id={ids}", "most_ids": 5},
        LIST | {"url": "/jobs", "ids_query": "id", "most_ids": 5},
    ],
)
def test_lists_of_each_kind_read_every_task(world, provider, spec):
    provider.page_size = 5
    world.define(list=spec)
    tasks = backlog(world, 15, 40)
    world.run(80)
    assert states(world, tasks) == {"succeeded"}
    assert [world.get(task)["result"]["of"]["n"] for task in tasks] == list(range(15))
    assert not provider.single_reads and len(provider.lists) <= 3 * 9
    assert CallTally.objects.filter(kind="list", minute=0).get().calls == len(provider.lists)


def test_lists_back_off_as_one_tasks_reads_do(world, provider):
    world.define({"jitter": 0.1}, list=LIST)
    backlog(world, 30, 9999)
    world.run(500)
    gaps = [later.at - first.at for first, later in itertools.pairwise(provider.lists)]
    assert len(provider.lists) < 32 and all(26 < gap <= 30 for gap in gaps[-5:])


def test_a_task_that_has_not_changed_stores_one_read_and_other_peoples_jobs_nothing(world, provider):
    add_foreign_jobs(provider, 3)
    world.define(list=LIST)
    task, _ = backlog(world, 2, 200)
    world.run(150)
    assert [(poll["cause"], poll["body"]["id"]) for poll in world.rows(task, "polls")] == [("list", "job-4")]
    row = world.row(task)
    assert (row.reads, row.listings) == (1, len(provider.lists)) and row.unfinished_at == row.last_read_at
    assert not Payload.objects.filter(text__contains="theirs").exists()


def test_one_task_is_read_by_itself(world, provider):
    world.define(list=LIST)
    (task,) = backlog(world, 1, 20)
    world.run(60)
    assert (world.state(task), provider.lists) == ("succeeded", [])


def test_a_walk_goes_no_deeper_than_our_oldest_open_task(world, provider):
    provider.page_size = 5
    add_foreign_jobs(provider, 500)
    world.define(list=LIST)
    tasks = backlog(world, 8, 60)
    world.run(120)
    assert states(world, tasks) == {"succeeded"}
    assert {request.route for request in provider.lists} == {FIRST_PAGE, "GET /jobs?page=2"}


def test_tasks_that_are_buried_under_other_peoples_jobs_cost_few_lists(world, provider):
    provider.page_size = 5
    world.define(list=LIST)
    tasks = backlog(world, 4, 500)
    world.run()
    add_foreign_jobs(provider, 500)
    world.run(560)
    assert states(world, tasks) == {"succeeded"}
    assert len(provider.lists) < 0.2 * len(provider.single_reads)


def test_absence_from_a_list_proves_nothing(world, provider):
    world.define(list=LIST)
    provider.on("GET /jobs/old", says("running"))
    tasks, old = backlog(world, 5, 100), world.watch("old")
    world.run(55)
    assert world.state(old) == "running" and {it.route for it in provider.single_reads} == {"GET /jobs/old"}
    provider.on("GET /jobs/old", succeeds())
    world.run(95)
    assert states(world, [*tasks, old]) == {"succeeded"}


def test_a_list_that_lags_is_used_once_it_has_caught_up(world, provider):
    provider.list_lags = 4
    world.define(list=LIST)
    tasks = backlog(world, 10, 300)
    world.run(400)
    assert states(world, tasks) == {"succeeded"}
    assert sum(request.at > 30 for request in provider.single_reads) <= 5  # a spot check a minute


@pytest.mark.parametrize(
    "broken",
    [
        Answer(500, {}),
        Answer(403, {}),
        Answer(404, {}),
        Answer(429, {}),
        Answer(200, {"jobs": 7}),
        Answer(200, {"jobs": [1]}),
        HANG_UP,
        Answer(delay=99),
    ],
)
def test_a_broken_list_falls_back_to_single_reads_and_is_no_outage(world, provider, broken):
    provider.on(FIRST_PAGE, broken)
    world.define(list=LIST)
    tasks = backlog(world, 6, 200)
    world.run(150)
    state = ProviderState.objects.get()
    assert states(world, tasks) == {"running"} and not world.health().faults and state.listing.problem
    world.run(110)
    assert states(world, tasks) == {"succeeded"}
    assert len(provider.lists) <= (18 if broken.code == 429 else 6)


@pytest.mark.parametrize("ending", [{}, {"fails": True}])
def test_an_ending_that_lacks_its_result_or_error_is_read_by_itself_once(world, provider, ending):
    provider.lists_results = False
    world.define(list=LIST)
    tasks = backlog(world, 5, 20, **ending)
    world.run(40)
    assert states(world, tasks) == {"failed" if ending else "succeeded"} and len(provider.single_reads) == 5
    assert all(world.get(task)["error_code" if ending else "result"] for task in tasks)
    assert not Task.objects.filter(events__type="task.flagged").exists()


def test_a_lists_own_words_flag_nothing(world):
    tasks = two_scripted_tasks(world, lists((1, says("in_queue")), (2, says("in_queue"))))
    world.run(120)
    assert states(world, tasks) == {"running"} and len(world.script.reads()) <= 12


def test_a_list_that_left_before_a_newer_read_changes_nothing(world):
    task, _ = two_scripted_tasks(world, lists((1, fails()), (2, says("running"))))
    world.run()
    world.skip(1)
    (call,) = world.claim()
    stale = world.perform(call)
    world.skip(1)
    world.act(task, "recheck")
    world.record(stale)
    assert world.state(task) == "running"


def test_a_list_that_still_shows_the_attempt_before_does_not_end_a_retry_in_place(world):
    world.script.on("POST /jobs/job-1/retry", Answer(200, {}))
    task, _ = two_scripted_tasks(world, lists((1, fails()), (2, says("running"))), retry={"url": "/jobs/{id}/retry"})
    world.run(2)
    world.script.job(1, fails(), says("running"))
    world.act(task, "retry")
    assert world.rows(task, "polls")[-1]["cause"] == "gate"
    world.run(200)
    assert (world.state(task), world.get(task)["attempt"]) == ("running", 2)


def test_a_list_that_is_out_of_date_cannot_hide_an_ending_past_the_deadline(world):
    tasks = two_scripted_tasks(world, lists((1, says("running")), (2, says("running"))))
    world.script.job(1, succeeds())
    world.run(601)
    assert [world.state(task) for task in tasks] == ["succeeded", "running client_deadline_exceeded"]
    assert not Task.objects.filter(uid=tasks[0], events__type="task.flagged").exists()


def test_a_list_that_has_frozen_loses_no_result(world, provider):
    provider.keeps_results = 180
    provider.on(FIRST_PAGE, lists(*((number, says("running")) for number in range(1, 11))))
    world.define(list=LIST)
    tasks = backlog(world, 10, 20)
    world.run(200)
    assert states(world, tasks) == {"succeeded"} and "unfinished" in ProviderState.objects.get().listing.problem


def test_a_list_also_catches_a_late_finish(world, provider):
    world.define({"deadline": 60}, list=LIST)
    (late,) = backlog(world, 1, 100)
    world.run(90)
    backlog(world, 2, 50)
    world.run(25)
    assert (world.state(late), world.rows(late, "polls")[-1]["cause"]) == ("succeeded", "list")


def test_a_listed_success_is_followed_by_its_fetch(world):
    world.script.on("GET /jobs/job-1/data", Answer(200, {"rows": 2}))
    keys = {"read": {"url": "/jobs/{id}", "status": "body.status"}, "fetch": {"url": "/jobs/{id}/data"}}
    task, _ = two_scripted_tasks(world, lists((1, says("succeeded")), (2, says("running"))), **keys)
    world.run(1.5)
    assert (world.get(task)["result"], world.script.reads()) == ({"rows": 2}, [])


def test_endings_can_be_left_to_single_reads(world):
    summary = says("succeeded", result="a preview")
    task, _ = two_scripted_tasks(world, lists((1, summary), (2, says("running"))), list={"endings": False})
    world.script.job(1, succeeds())
    world.run(1.5)
    assert world.get(task)["result"] == succeeds().body["result"]


def test_a_key_that_a_list_echoes_is_masked(world):
    two_scripted_tasks(world, lists((1, says("succeeded", result=SECRET)), (2, says("running", auth=SECRET))))
    world.run(5)
    assert Call.objects.filter(cause="list").count() == 2 and not Payload.objects.filter(text__contains=SECRET).exists()


def test_while_submits_wait_lists_take_a_quarter_of_the_calls(world, provider):
    provider.calls_a_minute = 60
    world.define(list=LIST, requests_per_minute=60)
    tasks = backlog(world, 60, 15)
    world.run(140)
    assert states(world, tasks) == {"succeeded"}
    last_submit = provider.submits[-1].at
    assert 0.2 < sum(request.at < last_submit for request in provider.lists) / last_submit <= 0.26
    assert last_submit < 60 / 0.75 + 5


def test_a_pause_holds_lists_and_a_dead_workers_list_is_taken_over(world, provider):
    world.define(list=LIST)
    tasks = backlog(world, 3, 5)
    world.run()
    world.ok("POST", "/providers/acme/pause", {"reads": True})
    world.run(20)
    assert not provider.lists
    world.ok("POST", "/providers/acme/pause", {"reads": False})
    (call,) = world.claim("dying")
    assert call.kind == "list" and not world.claim("other")
    controls.take_over_from("dying")
    world.run(1)
    assert states(world, tasks) == {"succeeded"}


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        (LIST | {"url": "/jobs?after={cursor}"}, "list.next"),
        (LIST | {"url": "/jobs/{id}"}, "list.url"),
        ({"url_from": "kept.url", "items": "body", "id": "body.id"}, "list.url_from"),
    ],
)
def test_a_list_that_cannot_work_is_refused(world, spec, cause):
    response = world.api("PUT", "/providers/acme", DEFINITION | {"base_url": world.script.url, "list": spec})
    assert response.status_code == 422 and cause in response.json()["message"]
