"""Who goes next, and the caps that we are told of."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tasks_app.models import ProviderState, Task
from tasks_app.rules import queue
from tasks_app.tasks.positions import Positions, in_order
from tests.queue.backlog import pause, queue_up, states
from tests.support.script import GONE, HANG_UP, Answer, says


def most_at_once(provider, **matching):
    jobs = [job for job in provider.jobs.values() if matching.items() <= job.input.items()]
    return max(sum(other.accepted_at <= job.accepted_at < other.ends_at for other in jobs) for job in jobs)


def positions(tasks):
    """By each way of finding them, which must agree."""
    rows, shared = Task.objects.with_context().in_bulk(tasks, field_name="uid"), Positions()
    each_alone = [Positions().of(rows[task]) for task in tasks]
    assert [shared.of(rows[task]) for task in tasks + tasks[::-1]] == each_alone + each_alone[::-1]
    order = in_order(ProviderState.objects.get())
    assert [order.index(rows[task].pk) + 1 for task in tasks] == each_alone
    return each_alone


def test_a_backlog_waits_for_places_in_order_however_long_it_takes(world, provider):
    world.define({"deadline": 30, "queue_timeout": 30}, max_running=3)
    tasks = queue_up(world, range(20), seconds=12)
    world.run(31)
    last = world.get(tasks[-1])
    assert (last["held"], last["queue_position"], last["flags"]) == ("max_running", 11, ["start_delayed"])
    assert "not yet billed" in last["message"] and last["submitted_at"] is None
    world.run(100)
    assert (states(), provider.accepted(), most_at_once(provider)) == ({"succeeded": 20}, list(range(20)), 3)
    assert (len(provider.submits), world.get(tasks[-1])["queue_position"]) == (20, None)


def test_callers_take_turns_and_priority_counts_only_among_a_callers_own(world, provider):
    world.define(max_running=1)
    tasks = queue_up(world, ["a1", "a2", "a3"], caller="a")
    tasks += queue_up(world, ["a-low"], caller="a", priority=-1) + queue_up(world, ["a-high"], caller="a", priority=100)
    tasks += queue_up(world, ["b1", "b2"], caller="b", priority=-100) + queue_up(world, ["c1"], caller="c")
    foretold = positions(tasks)
    world.run(20)
    assert provider.accepted() == ["a-high", "b1", "c1", "a1", "b2", "a2", "a3", "a-low"]
    assert foretold == [provider.accepted().index(world.get(task)["input"]["n"]) + 1 for task in tasks]


def test_the_cap_is_named_as_soon_as_its_last_place_is_taken(world, provider):
    world.define(max_running=1)
    _, second = queue_up(world, range(2))
    assert len(world.claim()) == 1
    assert world.get(second)["held"] == "max_running"


def test_a_newcomer_does_not_wait_for_a_long_backlog(world, provider):
    world.define(max_running=2)
    queue_up(world, range(30), seconds=5)
    world.run(10)
    sent = len(provider.jobs)
    [task] = queue_up(world, ["new"], caller="other")
    assert world.get(task)["queue_position"] == 1
    world.run(10)
    assert provider.accepted()[sent] == "new"


def test_an_operator_moves_a_task_ahead_of_everyones(world, provider):
    world.define(max_running=1)
    tasks = queue_up(world, range(3), priority=100) + queue_up(world, [3, 4, 5], caller="other")
    for task in tasks[4:]:
        world.skip(1)
        assert world.act(task, "prioritize")["queue_position"] == 1
    assert positions(tasks) == [3, 5, 6, 4, 2, 1]
    world.run(20)
    assert provider.accepted()[:2] == [5, 4]
    assert world.refusal(tasks[0], "prioritize") == "not_waiting"


def test_a_workloads_cap_holds_no_other_and_is_shared_by_all_that_match(world, provider):
    world.define(workload_max_running={"Video-*": 2}, default_workload="video-sd")
    videos = queue_up(world, range(4), seconds=30, more={"kind": "video"}, workload="VIDEO-hd")
    videos += queue_up(world, range(4), seconds=30, more={"kind": "video"})
    images = queue_up(world, range(6), seconds=3, workload="image")
    world.run(10)
    assert (states(images), world.get(videos[-1])["held"]) == ({"succeeded": 6}, "max_running")
    world.run(200)
    assert (states(), most_at_once(provider, kind="video")) == ({"succeeded": 14}, 2)


def test_a_caller_that_is_always_served_in_one_workload_gets_its_turn_in_a_scarce_one(world, provider):
    world.define(workload_max_running={"video": 1})
    queue_up(world, range(20), seconds=4, caller="studio", workload="video")
    world.run(1)
    [video] = queue_up(world, ["video"], workload="video")
    for _ in range(12):
        queue_up(world, ["image"], workload="image")
        world.run(1)
    assert world.state(video) == "succeeded"


def test_a_retry_and_a_resubmit_wait_in_the_same_queue(world, provider):
    world.define(max_running=1)
    failed = queue_up(world, range(2), more={"fails": True}, priority=7)
    world.run(5)
    queue_up(world, ["long"], seconds=100)
    world.run(1)
    again = [world.act(failed[0], "retry"), world.act(failed[1], "resubmit")]
    world.run(50)
    assert [(task["queue_position"], task["priority"]) for task in again] == [(1, 7), (2, 7)]
    assert len(provider.jobs) == 3 and world.row(again[1]["id"]).caller == "token:bot"
    world.run(100)
    assert provider.accepted() == [0, 1, "long", 0, 1]


@pytest.mark.parametrize(
    ("submit", "read", "held_for"),
    [
        (Answer(202, {"id": "job-1"}), says("running"), 60),  # until its deadline
        (Answer(202, {"id": "job-1"}), GONE, 32),  # until it is flagged as not found
        (HANG_UP, GONE, 60),  # the deadline of an uncertain submit counts from sending
    ],
)
def test_a_job_that_never_ends_gives_up_its_place(world, submit, read, held_for):
    world.script.on("POST /jobs", submit, Answer(202, {"id": "job-2"}))
    world.play(read, profile={"deadline": 60, "submit_timeout": 5}, max_running=1)
    world.submit()
    world.run(100)
    assert round(world.script.submits[1].at) == held_for


def test_abandoning_or_a_higher_cap_frees_a_place_at_once(world, provider):
    world.define(max_running=1)
    first, *_ = queue_up(world, range(4), seconds=500)
    world.run(5)
    world.act(first, "abandon", reason="stuck")
    world.run()
    assert len(provider.jobs) == 2
    world.define(max_running=2)
    world.run()
    assert len(provider.jobs) == 3


def test_a_watched_job_holds_a_place_once_it_is_found(world):
    world.define(max_running=2)
    world.script.otherwise = says("running")
    world.script.on("GET /jobs/a-typo", GONE)
    world.watch("theirs")
    world.watch("a-typo")
    world.run(1)
    world.submit()
    world.submit()
    world.run(5)
    assert len(world.script.submits) == 1


def test_an_unwanted_task_expires_unsent_even_under_our_own_pause(world, provider):
    world.define({"deadline": 11})
    pause(world)
    task, patient = world.submit(expires_in=30), world.submit()
    world.run(29)
    assert world.state(task) == "pending start_delayed"
    world.run(1)
    seen = world.get(task)
    assert (seen["status"], seen["flags"], seen["error"]) == ("expired", [], None)
    assert "nothing was billed" in seen["message"] and seen["actions"]["resubmit"]["allowed"]
    pause(world, False)
    world.run(5)
    assert (len(provider.submits), world.state(patient)) == (1, "succeeded")


def test_a_task_that_ran_out_while_nothing_ran_is_not_sent(world, provider):
    world.define()
    task = world.submit(expires_in=30)
    world.skip(31)
    world.run(1)
    assert (world.state(task), provider.submits) == ("expired", [])


def test_a_task_that_may_have_been_accepted_never_expires(world):
    world.script.on("POST /jobs", HANG_UP)
    world.define()
    task = world.submit(expires_in=5)
    world.run(100)
    assert world.state(task) == "pending submit_uncertain"


@pytest.mark.parametrize(
    "fields", [{"priority": 101}, {"priority": 1.5}, {"priority": True}, {"expires_in": 0}, {"expires_in": "soon"}]
)
def test_a_bad_priority_or_expiry_is_named(world, fields):
    world.define()
    response = world.api("POST", "/tasks", {"provider": "acme", "input": {}, **fields})
    assert (response.status_code, response.json()["message"].partition(":")[0]) == (422, *fields)


@given(st.dictionaries(st.sampled_from("abcd"), st.integers(1, 6), min_size=1))
def test_a_position_is_where_taking_turns_puts_the_task(counts):
    rounds = [(caller, rank) for rank in range(6) for caller, count in counts.items() if rank < count]
    assert [queue.tasks_before(caller, rank, counts) for caller, rank in rounds] == list(range(len(rounds)))


def test_a_caller_with_many_workloads_under_one_cap_does_not_starve_another(world, provider):
    world.define(workload_max_running={"deploy/*": 1})
    for n in range(20):
        queue_up(world, [f"a{n}"], seconds=5, caller="a", workload=f"deploy/vm-{n}")
    world.run(1)
    queue_up(world, ["b"], seconds=5, caller="b", workload="deploy/other")
    world.run(300)
    assert provider.accepted().index("b") <= 2


def test_position_one_is_next(world, provider):
    world.define(max_running=1)
    pause(world)
    tasks = queue_up(world, [0], caller="a") + queue_up(world, [1], caller="b")
    tasks += queue_up(world, [2], caller="a", priority=10)
    shown = sorted(range(3), key=lambda n: world.get(tasks[n])["queue_position"])
    pause(world, False)
    world.run(20)
    assert provider.accepted() == shown
