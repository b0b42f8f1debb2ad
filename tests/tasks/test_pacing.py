from itertools import pairwise

import pytest

from tasks_app.models import Attempt, Task
from tasks_app.providers.names import profile_named, provider_named
from tasks_app.rules import schedule
from tasks_app.rules.roles import COMMAND_LINE
from tasks_app.tasks import controls
from tests.support.script import HANG_UP, Answer, fails, says, succeeds

SHORT = {"deadline": 20, "max_delay": 4, "follow_up_interval": 50, "follow_up_for": 120}


def read_times(world):
    return [round(read.at, 3) for read in world.script.reads()]


def test_reads_follow_the_profile_and_then_stop(world):
    task = world.play(says("running"), profile=SHORT | {"head_start": 3})
    world.run(10_000)
    assert read_times(world) == list(schedule.read_times(world.row(task).profile))
    assert read_times(world) == [4, 5.5, 7.75, 11.125, 15.125, 19.125, 20, 70, 120, 140]
    assert world.get(task)["next_read_at"] is None


def test_a_watched_id_is_read_at_once(world):
    world.define({"head_start": 100})
    world.script.job(1, says("running"))
    world.watch("job-1")
    world.run(1)
    assert read_times(world) == [0, 1]


def test_the_deadline_is_a_flag_after_one_last_read_and_a_late_finish_is_caught(world):
    task = world.play(says("running"), profile=SHORT)
    world.run(19.9)
    assert world.state(task) == "running"
    world.run(0.1)
    seen = world.get(task)
    assert (world.state(task), read_times(world)[-1]) == ("running client_deadline_exceeded", 20)
    assert (seen["terminal"], seen["error"]) == (False, None)
    assert "still processing, check later or contact support" in seen["message"]
    world.script.job(1, succeeds())
    world.run(50)
    assert world.state(task) == "succeeded"
    assert Attempt.objects.get().deadline_fired_at == world.row(task).deadline_at


def test_a_deadline_that_passed_while_nothing_ran_still_gets_its_read_first(world):
    task = world.play(succeeds(), profile=SHORT)
    world.run()
    world.skip(10_000)
    world.run()
    assert (world.state(task), world.row(task).deadline_fired_at) == ("succeeded", None)


def test_a_slow_read_across_the_deadline_is_followed_by_the_last_one(world):
    task = world.play(Answer(body={"status": "running"}, delay=9), succeeds(), profile=SHORT | {"head_start": 15})
    world.run(30)
    assert (read_times(world), world.state(task), world.row(task).deadline_fired_at) == ([16, 25], "succeeded", None)


def test_the_count_bounds_reads_even_if_the_clock_keeps_going_back(world):
    task = world.play(says("running"), profile=SHORT)
    world.run()
    for _ in range(100):
        Task.objects.exclude(due_at=None).update(due_at=world.row(task).created_at)
        world.run()
    assert len(world.script.reads()) == schedule.most_reads(world.row(task).profile)
    world.run(21)
    assert world.state(task) == "running client_deadline_exceeded"


def test_failed_reads_back_off_within_the_cap(world):
    world.play(HANG_UP, profile={"multiplier": 1, "max_delay": 6})
    world.run(22)
    assert [later - earlier for earlier, later in pairwise(read_times(world))] == [1, 2, 4, 6, 6]


@pytest.mark.parametrize(
    ("header", "gap"),
    [("7", 7), ("0", 1.5), ("-5", 1.5), ("soon", 1.5), ("99999", 600), ("Mon, 07 Jan 2030 09:00:13 GMT", 12)],
)
def test_retry_after_can_only_delay_the_next_read(world, header, gap):
    world.play(Answer(200, {"status": "running"}, {"Retry-After": header}), succeeds(), profile={"deadline": 5000})
    world.run(700)
    assert read_times(world) == [1, 1 + gap]


def test_retry_after_never_delays_the_deadlines_flag(world):
    task = world.play(Answer(503, {}, {"Retry-After": 300}), succeeds(), profile=SHORT)
    world.run(20)
    assert (world.state(task), len(read_times(world))) == ("queued client_deadline_exceeded", 1)
    world.run(300)
    assert world.state(task) == "succeeded"


def test_a_recheck_neither_advances_nor_postpones_the_schedule(world):
    task = world.play(says("running"))
    world.run(2)
    world.act(task, "recheck")
    world.run(3)
    assert read_times(world) == [1, 2, 2.5, 4.75]


def test_extend_resumes_watching(world):
    task = world.play(says("running"), profile=SHORT)
    world.run(1000)
    assert world.act(task, "extend", seconds=10)["flags"] == []
    world.run(10)
    assert [at - 1000 for at in read_times(world) if at >= 1000] == [0, 1, 2.5, 4.75, 8.125, 10]
    assert world.state(task) == "running client_deadline_exceeded"


def test_a_task_keeps_its_profiles_version_until_it_is_moved(world):
    task = world.play(says("running"), profile=SHORT)
    world.run(5)
    world.define(SHORT | {"deadline": 100})
    world.run(20)
    assert (world.get(task)["profile_version"], world.state(task)) == (1, "running client_deadline_exceeded")
    assert controls.move_tasks(COMMAND_LINE, Task.objects.all(), profile_named("acme").current()) == 1
    world.run(74)
    assert (world.get(task)["profile_version"], world.state(task)) == (2, "running")
    world.run(1)
    assert world.state(task) == "running client_deadline_exceeded"


def test_hints_prompt_reads_within_bounds(world):
    task = world.play(says("running"), profile={"initial_delay": 500, "max_delay": 500})
    world.run(1)
    for _ in range(240):
        controls.hint(provider_named("acme"), "job-1")
        world.run(0.5)
    assert read_times(world)[:3] == [1, 2, 3]
    assert (len(read_times(world)), world.state(task)) == (schedule.MAX_HINTS, "running")


def test_a_hint_can_correct_an_ending(world):
    task = world.play(fails(), succeeds())
    world.run(5)
    controls.hint(provider_named("acme"), "job-1")
    world.run()
    assert world.state(task) == "succeeded"


def test_reads_that_never_report_back_are_flagged_and_bounded(world):
    task = world.play(says("running"), profile={"deadline": 20, "follow_up_for": 0})
    world.run()
    taken = 0
    for _ in range(20):
        world.skip(16)
        taken += len(world.claim())
    assert 3 <= taken <= schedule.most_reads(world.row(task).profile)
    assert world.state(task) == "queued client_deadline_exceeded read_failing"
