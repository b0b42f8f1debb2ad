"""Finding the job of a submit whose answer was lost."""

import pytest

from tests.lists.test_reading import add_foreign_jobs, backlog, states
from tests.support.caller import DEFINITION
from tests.support.limited import LIST
from tests.support.script import GONE, HANG_UP, Answer, says, succeeds

WITH_A_NOTE = DEFINITION["submit"] | {"body": "merge(input, {note: key})"}
BY_KEY = {"submit": WITH_A_NOTE, "list": LIST | {"key": "body.note"}}


def lose_answers(provider, count=1):
    provider.on("POST /jobs", *[lambda request: provider.otherwise(request) and HANG_UP] * count, provider.otherwise)


def decisions(world, task):
    return [(row["actor"], row["action"]) for row in world.rows(task, "decisions")]


@pytest.mark.parametrize("list_lags", [0, 40])
def test_a_lost_submit_is_found_by_its_key_and_attached_on_the_record(world, provider, list_lags):
    provider.list_lags = list_lags
    lose_answers(provider, 2)
    world.define(**BY_KEY)
    tasks = backlog(world, 3, 10)
    world.run(120)
    assert states(world, tasks) == {"succeeded"} and len(provider.submits) == 3
    assert [world.get(task)["result"]["of"]["n"] for task in tasks] == [0, 1, 2]
    assert [decisions(world, task) for task in tasks] == [[("longwatch", "attach")]] * 2 + [[]]


def test_the_search_goes_past_newer_jobs_and_stops_at_an_older_one_of_ours(world, provider):
    provider.page_size = 5
    add_foreign_jobs(provider, 100)
    world.define(**BY_KEY)
    backlog(world, 1, 0)
    world.run(5)
    provider.on("POST /jobs", HANG_UP)
    (never_arrived,) = backlog(world, 1, 0)
    world.run()
    lose_answers(provider)
    (lost,) = backlog(world, 1, 0)
    world.run()
    add_foreign_jobs(provider, 12)
    world.run(3 * 86400)
    assert (world.state(lost), world.state(never_arrived)) == ("succeeded", "pending submit_uncertain")
    assert max(request.route for request in provider.lists) == "GET /jobs?page=3"
    assert len(provider.submits) == 3 and len(provider.lists) < 150 and provider.lists[-1].at < 1.1 * 86400


def test_a_new_definition_finds_what_was_lost_before_it(world, provider):
    lose_answers(provider)
    world.define(submit=WITH_A_NOTE)
    (task,) = backlog(world, 1, 0)
    world.run(3 * 86400)
    world.define(**BY_KEY)
    world.run(5)
    assert world.state(task) == "succeeded"


def test_an_id_that_another_task_has_is_left_to_a_person(world):
    world.script.on("POST /jobs", Answer(202, {"id": "job-1"}), HANG_UP)
    world.play(says("running"), **BY_KEY)
    lost = world.submit({"prompt": "a heron"})
    world.script.on(
        "GET /jobs?page=1", Answer(body={"jobs": [{"id": "job-1", "status": "running", "note": world.row(lost).key}]})
    )
    world.run(30)
    assert world.state(lost) == "pending submit_uncertain"


@pytest.mark.parametrize("meanwhile", [GONE, Answer(500, {}), says("no such job")])
def test_a_chosen_id_is_attached_only_once_the_provider_knows_it(world, meanwhile):
    world.script.on("POST /jobs", HANG_UP)
    world.define(submit=WITH_A_NOTE | {"chosen_id": "key"})
    task = world.submit()
    route = f"GET /jobs/{world.row(task).key}"
    world.script.on(route, meanwhile)
    world.run(60)
    assert world.state(task) == "pending submit_uncertain" and not world.health().faults[1:]
    world.script.on(route, succeeds())
    world.run(60)
    assert (world.state(task), len(world.script.submits)) == ("succeeded", 1)
    assert decisions(world, task) == [("longwatch", "attach")] and world.refusal(task, "detach") == "not_attached"


def test_an_id_that_the_caller_chose_can_be_detached_and_then_stays_so(world):
    world.script.on("POST /jobs", HANG_UP)
    world.script.on("GET /jobs/kite", says("running"))
    keys = {"submit": DEFINITION["submit"] | {"chosen_id": "input.name"}}
    world.define(**keys)
    task, nameless = world.submit({"name": "kite"}), world.submit({})
    world.run(5)
    assert (world.get(task)["provider_task_id"], world.state(nameless)) == ("kite", "pending submit_uncertain")
    world.act(task, "detach", reason="It is an older job of that name.")
    world.define(**keys, requests_per_minute=600)
    world.run(600)
    assert world.state(task) == "pending submit_uncertain"


def test_an_abandoned_task_is_no_longer_looked_for(world, provider):
    provider.on("POST /jobs", HANG_UP)
    world.define(**BY_KEY)
    (task,) = backlog(world, 1, 0)
    world.run(10)
    world.act(task, "abandon", reason="It never arrived.")
    looks = len(provider.lists)
    world.run(3600)
    assert looks == len(provider.lists) > 0


def test_submits_that_were_lost_one_after_another_share_their_searches(world, provider):
    provider.on("POST /jobs", *[HANG_UP, provider.otherwise] * 6)
    world.define(**BY_KEY)
    for _ in range(12):
        backlog(world, 1, 0)
        world.run(13)
    world.run(600)
    before = len(provider.lists)
    world.run(3600)
    assert len({request.at for request in provider.lists[before:]}) <= 8


def test_a_search_does_not_go_back_to_a_submit_that_is_no_longer_looked_for(world, provider):
    provider.page_size = 5
    provider.on("POST /jobs", HANG_UP, provider.otherwise, HANG_UP)
    world.define({"deadline": 20, "follow_up_for": 0}, **BY_KEY)
    backlog(world, 1, 0)
    world.run(60)
    add_foreign_jobs(provider, 100)
    backlog(world, 1, 0)
    world.run(5)
    before = len(provider.lists)
    backlog(world, 1, 0)
    world.run(10)
    assert {request.route for request in provider.lists[before:]} == {"GET /jobs?page=1"}
