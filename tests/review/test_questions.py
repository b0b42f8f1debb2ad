"""Each question, with a planted fault and with healthy data."""

import math
from datetime import timedelta

import pytest
from django.db.models import F

from tasks_app.models import Call, CallTally, Task
from tasks_app.review import changes
from tasks_app.review.analysis.history import History
from tasks_app.review.questions import incidents, outcomes
from tasks_app.review.report import Measure
from tasks_app.rules.roles import COMMAND_LINE
from tests.review.clinic import changed
from tests.support.caller import DEFINITION
from tests.support.script import GONE, Answer, fails, says, succeeds

SHORT = {"deadline": 20, "read_timeout": 4, "max_delay": 5, "follow_up_interval": 10}


def request(random):
    return {"model": random.choice("abcd"), "steps": random.randrange(10, 60), "seed": random.randrange(10**9)}


def one_in(count):
    return lambda random: "failed" if random.randrange(count) == 0 else "succeeded"


def test_healthy_traffic_gives_a_clean_answer_to_every_question(world, clinic):
    world.define({"jitter": 0.1}, files={"links": "`null`"})
    clinic.plant(1200, input=request, status=one_in(50), workload=lambda random: random.choice(["video", "image"]))
    busy = [clinic.submit(fails("BUSY"), input=request(clinic.random))[0] for _ in range(10)]
    world.skip(2)
    world.run()
    clinic.retry(busy, succeeds())
    clinic.submit(fails("BAD_INPUT"))
    world.run(5)
    for task in Task.objects.exclude(input=None):  # they came all at once, which would be a pattern
        task.created_at -= timedelta(days=clinic.random.uniform(1, 6))
        task.input_size = 46
        task.save()
        task.attempts.filter(number=1).update(accepted_at=task.created_at)

    report = clinic.review()
    assert [(answer.number, answer.verdict) for answer in report.answers] == [(n, "clean") for n in range(1, 9)]
    assert all(proposal.optional for answer in report.answers for proposal in answer.proposals)
    assert report.answers[3].summary.startswith("10 of 10 retries helped")
    assert "kept for every failure" in report.answers[4].summary


def test_with_too_little_evidence_it_says_so_and_proposes_nothing(world, clinic):
    world.define(SHORT)
    assert clinic.review().answers == []
    clinic.submit(says("running"))
    assert {answer.verdict for answer in clinic.review().answers} == {"thin"}
    clinic.plant(4, 30)
    report = clinic.review()
    assert report.thin and not any(answer.proposals for answer in report.answers)


def test_1_each_slow_task_goes_under_one_cause(world, clinic):
    world.define(SHORT)
    planted = {
        incidents.RUNNING.label: clinic.submit(says("running")),
        incidents.QUEUED.label: clinic.submit(says("queued")),
        incidents.EARLY.label: clinic.submit(clinic.takes(35)),
        incidents.UNSEEN.label: clinic.submit(says("running"), succeeds("Delivered")),
        incidents.PLATFORM.label: clinic.submit(lambda request: fails() if request.at > 35 else says("running")),
        incidents.UNKNOWN.label: clinic.submit(says("phase-7")) + clinic.submit(GONE),
    }
    clinic.submit(succeeds())
    world.run(60)

    answer = clinic.ask(1)
    assert answer.verdict == "finding"
    assert {row.cells[0]: clinic.behind(row) for row in answer.tables[0].rows} == {
        cause: set(tasks) for cause, tasks in planted.items()
    }
    assert {word.word: word.suggestion for word in answer.words} == {"Delivered": "succeeded", "phase-7": ""}


def test_1_a_gap_in_polling_is_not_blamed_on_the_settings_or_the_provider(world, clinic):
    world.define(SHORT | {"follow_up_for": 60})
    (task,) = clinic.submit(clinic.takes(5))
    world.run(3)
    world.skip(300)
    world.run()
    answer = clinic.ask(1)
    (row,) = answer.tables[0].rows
    assert not answer.proposals
    assert (row.cells[0], clinic.behind(row)) == (incidents.UNSEEN.label, {task}) and "gap in polling" in row.note


def test_1_an_ending_that_only_a_recheck_found_calls_for_more_follow_up(world, clinic):
    world.define(SHORT | {"follow_up_for": 20})
    (task,) = clinic.submit(clinic.takes(100))
    world.run(200)
    world.act(task, "recheck")
    assert changed(clinic.ask(1).proposals[0])["follow_up_for"] == 86400


def test_1_a_word_mapped_late_does_not_count_as_a_long_task(world, clinic):
    world.define()
    clinic.submit(says("running"), succeeds("Delivered"))
    world.run(100)
    changes.map_word(COMMAND_LINE, clinic.provider, "Delivered", "succeeded")
    report = clinic.review()
    assert report.answers[0].verdict == "fixed"
    assert report.answers[6].figures[-1].note == "between 1 s and 2.5 s by the reads"


def test_1_and_7_with_no_follow_up_reads_time_alone_proves_nothing(world, clinic):
    world.define(SHORT | {"follow_up_for": 0})
    clinic.plant(30, 5)
    clinic.submit(clinic.takes(50), count=4)
    world.run(100)
    report = clinic.review()
    assert [row.cells for row in report.answers[0].tables[0].rows] == [[incidents.UNKNOWN.label, "4"]]
    assert changed(report.answers[0].proposals[0]) == {"follow_up_for": 86400, "follow_up_interval": 60}
    assert (report.answers[6].verdict, report.answers[6].proposals) == ("thin", [])


def test_2_reads_past_the_cap_and_a_missing_flag_are_reported(world, clinic):
    world.define(SHORT | {"follow_up_for": 0, "result_grace": 0})
    (runaway,) = clinic.submit(says("running"))
    world.run(30)
    call = Call.objects.filter(kind="read").values().first()
    Call.objects.bulk_create(Call(**call | {"id": None}) for _ in range(40))
    (forgotten,) = clinic.submit(says("running"))
    world.skip(500)
    answer = clinic.ask(2)
    cap, flag, attempts = answer.tables[0].rows
    assert (clinic.behind(cap), clinic.behind(flag), attempts.cells[1]) == ({runaway}, {forgotten}, "Yes")
    assert answer.verdict == "finding"


def test_2_a_wasteful_schedule_is_a_finding_with_a_cheaper_one(world, clinic):
    world.define({"initial_delay": 0.25, "multiplier": 1, "jitter": 0.1})
    clinic.plant(100, lambda random: random.uniform(28, 40))
    answer = clinic.ask(2)
    (cheaper,) = answer.proposals
    assert answer.verdict == "finding" and not cheaper.optional
    assert cheaper.forecasts[1].after < cheaper.forecasts[1].before / 2


def tally(provider, minute, kinds, calls, refused):
    for kind, outcome, count in zip(kinds, ("running", "throttled"), (calls - refused, refused), strict=True):
        cell = {"provider": provider, "minute": minute, "kind": kind, "outcome": outcome, "bucket": 0}
        CallTally.objects.create(**cell, calls=count, seconds=0)


@pytest.mark.parametrize(
    ("kinds", "busy_refused", "quiet_refused", "limit"),
    [
        (("read", "read"), 40, 0, 90),
        (("submit", "submit"), 40, 0, 90),
        (("read", "read"), 0, 2, None),
        (("read", "submit"), 40, 0, None),
    ],
)
def test_2_a_rate_limit_is_proposed_only_if_429s_follow_the_load_and_spare_no_reads(
    world, clinic, kinds, busy_refused, quiet_refused, limit
):
    world.define()
    clinic.submit(succeeds())
    first = int(Task.objects.get().created_at.timestamp() // 60) + 1
    for minute in range(first, first + 12):
        tally(clinic.provider, minute, kinds, *((140, busy_refused) if minute % 2 else (30, quiet_refused)))
    world.skip(1000)
    answer = clinic.ask(2)
    assert "429" in answer.summary
    assert [changed(proposal) for proposal in answer.proposals] == ([{"requests_per_minute": limit}] if limit else [])
    if limit:
        clinic.apply(answer.proposals[0])
        assert not clinic.ask(2).proposals


def slow_reads(world, clinic, delays):
    world.define({"read_timeout": 2, "max_delay": 1, "deadline": 3000})
    replies = [Answer(body={"status": "running"}, delay=delay) for delay in delays]
    clinic.submit(*replies, succeeds())
    world.run(len(delays) * 3 + 5)
    return clinic.ask(3)


def test_3_a_timeout_inside_the_reply_times_is_raised(world, clinic):
    answer = slow_reads(world, clinic, [0.4, 0.9, 1.2, 1.5, 1.9, 2.6] * 10)
    assert (answer.verdict, answer.figures[0].value) == ("finding", "10")
    assert 4 <= changed(answer.proposals[0])["read_timeout"] <= 8
    clinic.apply(answer.proposals[0])
    assert clinic.ask(3).verdict == "fixed"


def test_3_timeouts_in_an_outage_do_not_raise_it(world, clinic):
    answer = slow_reads(world, clinic, [0.1] * 30 + [99] * 8 + [0.1] * 30)
    assert "outages" in answer.summary and not answer.proposals


def test_3_a_timeout_close_to_the_deadline_is_lowered(world, clinic):
    world.define({"read_timeout": 50, "deadline": 60})
    clinic.plant(30)
    assert changed(clinic.ask(3).proposals[0]) == {"read_timeout": 1}


def retry_with(world, clinic, count, code, *outcomes, wait=0):
    tasks = clinic.submit(fails(code), count=count)
    for outcome in outcomes:
        world.run(1)
        world.skip(wait)
        clinic.retry(tasks, outcome)
    world.run(1)


def test_4_codes_are_classed_by_whether_retries_helped(world, clinic):
    busy = {"expect": "failed", "error_kind": "transient", "body": '{"status": "failed", "error": {"code": "BUSY"}}'}
    world.define(samples={"busy": busy})  # which must follow its code, and not stop the change
    retry_with(world, clinic, 5, "BUSY", fails("BUSY"), fails("BUSY"))
    retry_with(world, clinic, 10, "FLAKY", succeeds())
    answer = clinic.ask(4)
    assert answer.summary == "None of 10 retries after BUSY helped."
    assert [changed(proposal) for proposal in answer.proposals] == [
        {"errors.permanent": ["BAD_INPUT", "BUSY"], "errors.transient": []},
        {"errors.transient": ["BUSY", "FLAKY"]},
    ]
    for proposal in answer.proposals:
        clinic.apply(proposal)
    assert world.ok("GET", "/providers/acme")["errors"] == {"transient": ["FLAKY"], "permanent": ["BAD_INPUT", "BUSY"]}
    assert clinic.ask(4).verdict == "fixed"


def test_4_work_ordered_twice_and_refused_tries_are_counted(world, clinic):
    world.define()
    (slow,) = clinic.submit(clinic.takes(30))
    (twice,) = clinic.submit(clinic.takes(30))
    world.run(2)
    assert world.refusal(slow, "retry") == "not_terminal"
    world.act(twice, "abandon", reason="It looks dead.")
    world.act(twice, "resubmit")
    world.script.job(3, succeeds())
    world.run(400)
    answer = clinic.ask(4)
    assert answer.verdict == "finding" and "ordered twice" in answer.summary
    assert [clinic.behind(figure) for figure in answer.figures[1:]] == [{slow}, {twice}]
    assert answer.figures[1].note == "1 task then succeeded"


def test_4_attempts_that_never_help_are_cut(world, clinic):
    world.define({"max_attempts": 6})
    retry_with(world, clinic, 1, "BUSY", succeeds())
    retry_with(world, clinic, 5, "BUSY", *[fails("BUSY")] * 5)
    assert [changed(proposal) for proposal in clinic.ask(4).proposals] == [{"max_attempts": 2}]


def test_4_a_longer_backoff_is_proposed_but_never_auto_retry(world, clinic):
    world.define({"max_attempts": 2})
    retry_with(world, clinic, 10, "BUSY", fails("BUSY"))
    retry_with(world, clinic, 10, "BUSY", succeeds(), wait=50)
    answer = clinic.ask(4)
    assert "Wait about 1 min before pressing Retry" in answer.summary and not answer.proposals
    world.define({"max_attempts": 2, "auto_retry": True})
    assert [changed(proposal) for proposal in clinic.ask(4).proposals] == [{"retry_delay": 60}]


def test_5_an_error_that_the_definition_misses_gets_an_expression(world, clinic):
    world.define()
    odd = says("failed", failure={"code": "BAD_AUDIO", "message": "No audio."})
    missed = clinic.submit(odd, count=2)
    clinic.submit(fails("BUSY"))
    clinic.submit(says("failed"))
    world.run(2)
    answer = clinic.ask(5)
    assert answer.summary.startswith("2 of 4 failures") and clinic.behind(answer.figures[1]) > set(missed)
    assert changed(answer.proposals[0]) == {
        "read.error": "body.error || body.failure",
        "read.error_code": "body.error.code || body.failure.code",
    }
    clinic.apply(answer.proposals[0])
    (later,) = clinic.submit(odd)
    world.run(2)
    assert world.get(later)["error"]["detail"] == odd.body["failure"]
    assert clinic.ask(5).verdict == "fixed"


def test_5_the_new_place_is_added_outside_a_pipe(world, clinic):
    world.define(read=DEFINITION["read"] | {"error": "body.data | error"})
    clinic.submit(says("failed", failure={"message": "No audio."}))
    world.run(2)
    answer = clinic.ask(5)
    assert changed(answer.proposals[0]) == {"read.error": "(body.data | error) || body.failure"}
    assert answer.summary.startswith("1 of 1 failure had an error")


def test_6_the_cause_is_named_and_not_what_goes_along_with_it(world, clinic):
    world.define()
    clinic.plant(900, input=lambda random: request(random) | {"user": random.randrange(9)}, status=one_in(100))
    clinic.plant(25, input=lambda random: request(random) | {"model": "old", "user": 3}, status="failed")
    answer = clinic.ask(6)
    assert answer.patterns == [("model", "old")]
    row = answer.tables[0].rows[0]
    assert row.cells[1] == "25 of 25 failed" and len(clinic.behind(row)) == 25 and "user = 3" in row.note
    assert "With model = old, 25 of 25 tasks failed" in answer.letter and "past-" in answer.letter


def test_6_failures_can_follow_a_range_of_numbers(world, clinic):
    world.define()
    clinic.plant(760, input=lambda random: {"pixels": random.randrange(1000, 5000)})
    clinic.plant(40, input=lambda random: {"pixels": random.randrange(5000, 9000)}, status=one_in(2))
    assert clinic.ask(6).summary.startswith("Failures follow pixels over 4,9")


def test_6_a_workload_that_hangs_gets_a_profile_of_its_own(world, clinic):
    world.define(SHORT)
    clinic.plant(200, 5, workload="image")
    clinic.plant(40, lambda random: random.uniform(25, 50), workload="video")
    (proposal,) = clinic.ask(6).proposals
    assert (proposal.workload, changed(proposal)) == ("video", {"deadline": 90})
    clinic.apply(proposal)
    assert [world.row(world.submit(workload=name)).profile.deadline for name in ("video", "image")] == [90, 20]
    answers = clinic.review().answers
    assert [answers[number - 1].verdict for number in (1, 6, 7)] == ["fixed"] * 3
    assert not answers[5].letter


def test_6_hangs_that_the_longer_deadline_does_not_cure_stay_a_finding(world, clinic):
    world.define(SHORT)
    clinic.plant(200, 5, workload="image")
    clinic.plant(20, 30, workload="video")
    clinic.plant(20, 300, workload="music")
    world.define(SHORT | {"deadline": 90})
    answer = clinic.ask(6)
    assert (answer.verdict, answer.summary) == ("finding", "Hangs follow workload = music.")
    assert "music" in answer.letter and "video" not in answer.letter


def test_7_a_task_that_an_unmapped_word_held_up_is_no_false_timeout(world, clinic):
    world.define(SHORT)
    held = clinic.submit(says("running"), succeeds("Delivered"), count=7)
    clinic.submit(succeeds(), count=5)
    world.run(30)
    changes.map_word(COMMAND_LINE, clinic.provider, "Delivered", "succeeded")
    answer = clinic.ask(7)
    figures = {figure.label: figure for figure in answer.figures}
    assert (answer.verdict, figures["False timeouts"].value) == ("clean", "0")
    assert clinic.behind(figures["Held up by a word"]) == set(held)
    assert outcomes.GAUGES[Measure.FALSE_TIMEOUTS].read(History(Task.objects.all(), 100)) == (0, 12)


def test_7_many_late_successes_are_never_called_too_few(world, clinic):
    world.define(SHORT)
    clinic.plant(10, 5)
    clinic.submit(clinic.takes(3), count=14)
    world.run(2)
    world.skip(600)  # Longwatch is down
    world.run(30)
    Task.objects.exclude(input=None).update(deadline_fired_at=F("deadline_at"))
    answer = clinic.ask(7)
    assert answer.figures[0].value == "14"
    assert "too few" not in answer.summary


def test_7_a_short_deadline_is_raised_and_the_replay_counts_the_false_timeouts(world, clinic):
    world.define(SHORT | {"jitter": 0.1})
    clinic.plant(300)
    late = set(Task.objects.exclude(deadline_fired_at=None).values_list("uid", flat=True))
    answer = clinic.ask(7)
    (proposal,) = answer.proposals
    assert clinic.behind(answer.figures[0]) == late and changed(proposal) == {"deadline": 90}
    assert f"0 false timeouts in place of {len(late)}" in proposal.replay
    clinic.apply(proposal)
    report = clinic.review()
    assert [report.answers[n].verdict for n in (0, 6)] == ["fixed", "fixed"] and not report.answers[6].proposals


def test_7_a_deadline_far_too_long_is_shortened_only_if_tasks_hang(world, clinic):
    world.define({"deadline": 7200, "follow_up_for": 0})
    clinic.plant(100)
    assert not clinic.ask(7).proposals
    clinic.submit(says("running"), count=3)
    world.skip(1000)
    world.run()
    assert not clinic.ask(7).proposals  # these may yet succeed, in time
    clinic.plant(3, math.inf)
    (proposal,) = clinic.ask(7).proposals
    assert changed(proposal) == {"deadline": 180} and "flagged after 3 min in place of 2 h" in proposal.replay


def test_7_failures_that_take_long_do_not_stretch_the_deadline(world, clinic):
    world.define(SHORT)
    clinic.plant(50, 5)
    clinic.plant(10, 100, status="failed")
    assert not clinic.ask(7).proposals
