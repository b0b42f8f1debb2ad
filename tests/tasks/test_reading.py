import logging

import pytest

from tasks_app.models import Attempt, Payload
from tasks_app.tasks.calls import perform_now
from tests.support.script import GONE, HANG_UP, RESULT, Answer, fails, says, succeeds
from tests.support.world import unreachable

STATUS_MATRIX = [
    ("queued", "queued"),
    ("Pending", "queued"),
    ("running", "running"),
    ("PROCESSING", "running"),
    ("succeeded", "succeeded"),
    (" Completed\n", "succeeded"),
    ("failed", "failed"),
    ("error", "failed"),
    ("cancelled", "cancelled"),
    ("canceled", "cancelled"),
    ("expired", "expired"),
    ("not_completed", "queued unknown_status"),
    ("succeeded!", "queued unknown_status"),
    ("done", "queued unknown_status"),
]


@pytest.mark.parametrize(("word", "state"), STATUS_MATRIX)
def test_status_matrix(world, word, state):
    task = world.play(succeeds(word))
    world.run(2)
    assert world.state(task) == state
    assert world.get(task)["raw_status"] == word


@pytest.mark.parametrize(("value", "state"), [(3, "succeeded"), (True, "failed"), (0, "running")])
def test_numbers_and_booleans_match_as_their_json(world, value, state):
    task = world.play(succeeds(value), statuses={"succeeded": [3], "failed": ["true"], "running": ["0"]})
    world.run(2)
    assert world.state(task) == state


def test_otherwise_running_has_no_unknown_words(world):
    task = world.play(says("Provisioning"), statuses={"succeeded": ["ok"], "otherwise": "running"})
    world.run(2)
    assert world.state(task) == "running"


@pytest.mark.parametrize(
    "answer",
    [
        HANG_UP,
        unreachable,
        Answer(500, {"status": "failed"}),
        Answer(401, {"status": "failed"}),
        Answer(302, {"status": "failed"}),
        Answer(200, {"status": "failed"}, delay=11),
        Answer(200, b"<html>maintenance</html>"),
        Answer(200, b""),
        Answer(200, {"status": None}),
        Answer(200, {"status": {"nested": "failed"}}),
        Answer(200, b"[" * 5000),
    ],
)
def test_failed_reads_raise_a_flag_and_never_end_a_task(world, answer):
    task = world.play(says("running"), answer, answer, answer, succeeds())
    while len(world.script.reads()) < 3:
        world.run(1)
    assert world.state(task) == "running"
    while len(world.script.reads()) < 4:
        world.run(1)
    assert world.state(task) == "running read_failing"
    world.run(31)
    assert world.state(task) == "succeeded"
    assert [bool(poll["error"]) for poll in world.rows(task, "polls")] == [False, True, True, True, False]


def test_an_unknown_word_is_logged_once_and_its_flag_clears(world, caplog):
    caplog.set_level(logging.INFO, "longwatch")
    task = world.play(says("wrapping_up"), says("wrapping_up"), says("running"))
    world.run(3)
    assert "status unknown, the raw value is recorded, do not submit again" in world.get(task)["message"]
    world.run(3)
    assert world.state(task) == "running"
    (line,) = [record.fields for record in caplog.records if record.msg == "unknown_word"]
    assert line == {
        "task": task,
        "raw_status": "wrapping_up",
        "status": "queued",
        "attempt": 1,
        "interval": 1.5,
        "elapsed": 1,
        "outcome": "unknown_status",
        "provider": "acme",
    }


def test_an_id_is_flagged_only_after_its_grace_and_the_flag_clears(world):
    task = world.play(GONE)
    world.run(30)
    assert world.state(task) == "queued"
    world.run(3)
    assert world.state(task) == "queued not_found"
    world.script.job(1, says("running"))
    world.run(30)
    assert world.state(task) == "running"


def test_a_word_or_treat_as_can_mean_that_the_id_is_unknown(world):
    treat_as = "body.error == 'job not found' && `404`"
    answers = says("UNKNOWN"), Answer(500, {"error": "job not found"})
    task = world.play(*answers, profile={"not_found_grace": 1}, statuses={"not_found": ["unknown"]}, treat_as=treat_as)
    world.run(3)
    assert world.state(task) == "queued not_found"
    assert [poll["http_status"] for poll in world.rows(task, "polls")] == [200, 500]


def test_needs_input_is_a_flag_while_it_lasts(world):
    task = world.play(says("wait"), says("go"), statuses={"needs_input": ["wait"], "running": ["go"]})
    world.run(1)
    assert world.state(task) == "running needs_input"
    world.run(2)
    assert world.state(task) == "running"


def test_success_waits_for_its_result_within_the_grace(world):
    task = world.play(says("completed"), says("completed"), succeeds())
    world.run(3)
    assert world.state(task) == "running result_missing"
    world.run(3)
    assert world.state(task) == "succeeded"


@pytest.mark.parametrize("later", [says("completed"), GONE, HANG_UP])
def test_success_with_no_result_ends_after_the_grace_even_past_the_deadline(world, later):
    task = world.play(says("completed"), later, profile={"deadline": 11, "follow_up_for": 0})
    world.run(30)
    assert world.row(task).status == "running"
    world.run(1)
    assert world.state(task) == "succeeded result_missing"


def test_a_recheck_renews_a_result_but_never_wipes_it(world):
    task = world.play(succeeds(), says("succeeded", result={"url": "new"}), says("succeeded"), fails(), GONE)
    world.run(1)
    for _ in range(4):
        seen = world.act(task, "recheck")
        assert (seen["status"], seen["result"], seen["error"]) == ("succeeded", {"url": "new"}, None)


def test_an_ending_that_a_fresh_read_contradicts_is_corrected_and_reads_resume(world):
    task = world.play(fails(), says("running"), succeeds(), profile={"follow_up_for": 0})
    world.run(5000)
    seen = world.act(task, "recheck")
    assert (seen["changed"], seen["status"], seen["error"]) == (True, "running", None)
    world.run(2)
    assert world.state(task) == "succeeded"


def test_a_reply_that_arrives_out_of_order_is_recorded_and_changes_nothing(world):
    task = world.play(says("queued"), fails())
    world.run()
    world.skip(1)
    slow = perform_now(*world.claim())
    world.skip(1)
    world.act(task, "recheck")
    world.record(slow)
    assert world.state(task) == "failed"
    assert [poll["raw_status"] for poll in world.rows(task, "polls")] == ["failed", "queued"]
    assert world.row(task).due_at is None


def test_a_reply_is_applied_to_the_task_as_it_stands_not_as_it_was_leased(world):
    task = world.play(says("running"))
    world.run()
    world.skip(1)
    result = perform_now(*world.claim())
    world.act(task, "abandon", reason="ordered by mistake")
    world.record(result)
    assert (world.state(task), world.get(task)["raw_status"]) == ("abandoned", "running")


def test_a_worker_that_returns_after_its_lease_changes_nothing(world):
    task = world.play(fails(), says("running"))
    world.run()
    world.skip(1)
    late = perform_now(*world.claim("frozen"))
    world.skip(16)
    (second,) = world.claim("other")
    world.record(late)
    assert world.state(task) == "queued"
    world.record(perform_now(second))
    assert world.state(task) == "running"
    assert [poll["outcome"] for poll in world.rows(task, "polls")] == ["interrupted", "failed", "running"]


def test_the_error_is_the_whole_body_when_the_expression_finds_none(world):
    task = world.play(says("failed", why="x" * 100_000))
    world.run(1)
    assert world.get(task)["error"] == {"kind": "unclassified", "detail": {"status": "failed", "why": "x" * 100_000}}


def test_only_an_unfinished_body_is_cut(world):
    log = "y" * 50_000
    task = world.play(says("running", log=log), says("succeeded", log=log, result=1))
    world.run(3)
    first, last = world.rows(task, "polls")
    assert first["body"].startswith('{"status": "running"') and len(first["body"]) < 20_000
    assert last["body"]["log"] == log


def test_a_repeated_reply_and_a_large_result_are_stored_once(world):
    video = "v" * 200_000
    task = world.play(*[says("running")] * 5, says("succeeded", result={"video": video}))
    world.run(30)
    assert world.get(task)["result"] == {"video": video}
    texts = list(Payload.objects.values_list("text", flat=True))
    assert (sum("running" in text for text in texts), sum(video in text for text in texts)) == (1, 1)


def test_awkward_text_is_stored_and_served(world):
    body = b'\xef\xbb\xbf{"status": "odd\\u0000\\ud800", "score": NaN, "big": 1e999, "raw": "\xff"}'
    task = world.play(Answer(body=body), Answer(body=b"\x00\xff"), says("succeeded", result="\ud800\x00"))
    world.run(1)
    assert world.get(task)["raw_status"] == "odd\\u0000\\ud800"
    world.run(10)
    assert world.get(task)["result"] == "\ud800\x00"
    assert world.rows(task, "polls")[0]["body"]["score"] == "NaN"


def test_the_attempt_keeps_what_a_later_review_needs(world):
    task = world.play(says("queued"), says("running"), succeeds())
    world.run(10)
    attempt, row = Attempt.objects.get(), world.row(task)
    moments = [attempt.first_sent_at, attempt.running_at, attempt.unfinished_at, attempt.ended_at, attempt.deadline_at]
    assert [(moment - row.created_at).total_seconds() for moment in moments] == [0, 2.5, 2.5, 4.75, 600]
    assert (attempt.status, attempt.reads, attempt.provider_task_id) == ("succeeded", 3, "job-1")
    assert (row.input_size, row.parameters.values) == (23, {"prompt": "a red kite"})
    types = list(row.events.order_by("id").values_list("type", flat=True))
    assert types == ["task.created", "task.queued", "task.updated", "task.running", "task.succeeded"]


def test_progress_is_a_fraction(world):
    read = {"url": "/jobs/{id}", "status": "body.status", "progress": "body.done", "progress_max": 8}
    task = world.play(says("running", done=2), says("running", done="soon"), read=read)
    world.run(3)
    assert world.get(task)["progress"] == 0.25


FETCHING = {"read": {"url": "/jobs/{id}", "status": "body.status"}, "fetch": {"url": "/jobs/{id}/result"}}


def test_a_failed_fetch_is_repeated_alone(world):
    world.script.on("GET /jobs/job-1/result", Answer(503), GONE, Answer(body=RESULT))
    task = world.play(says("completed"), **FETCHING)
    world.run(1)
    assert world.state(task) == "running"
    world.run(10)
    assert (world.state(task), world.get(task)["result"], len(world.script.reads())) == ("succeeded", RESULT, 1)


def test_a_failure_that_shows_only_in_the_fetch_survives_the_gates_read(world):
    world.script.on("GET /jobs/job-1/result", Answer(422, {"detail": "too long"}))
    task = world.play(says("completed"), **FETCHING)
    world.run(1)
    assert world.get(task)["error"] == {"kind": "permanent", "detail": {"detail": "too long"}}
    assert world.act(task, "recheck")["changed"] is False
    world.script.on("GET /jobs/job-1/result", Answer(503), Answer(422, {"detail": "too long"}))
    assert world.refusal(task, "resubmit", input={"prompt": "short"}) == "read_failed"
    assert world.act(task, "resubmit", input={"prompt": "short"})["resubmitted_from"] == task


def test_mapping_a_word_settles_tasks_from_their_stored_replies(world):
    task = world.play(succeeds("SUCCEED"), GONE, profile={"follow_up_for": 0})
    world.run(700)
    assert world.state(task) == "queued client_deadline_exceeded unknown_status not_found"
    world.define({"follow_up_for": 0}, statuses={"succeeded": ["succeed"]})
    assert (world.state(task), world.get(task)["result"]) == ("succeeded", RESULT)


def test_mapping_a_word_sets_off_no_automatic_retry(world):
    task = world.play(says("BROKE", error={"code": "BUSY"}), profile={"auto_retry": True})
    world.run(1)
    world.define({"auto_retry": True}, statuses={"failed": ["broke"]})
    world.run(100)
    assert (world.state(task), len(world.script.submits)) == ("failed", 1)


def test_a_word_mapped_while_its_read_is_in_flight_is_settled(world):
    task = world.play(succeeds("SUCCEED"))
    world.run()
    world.skip(1)
    result = perform_now(*world.claim())
    world.define(statuses={"succeeded": ["succeed"]})
    world.record(result)
    assert (world.state(task), world.get(task)["result"]) == ("succeeded", RESULT)


def test_a_read_that_takes_its_own_failure_back_corrects_it_before_the_fetch_works(world):
    world.script.on("GET /jobs/job-1/result", Answer(503))
    task = world.play(fails(), says("completed"), **FETCHING)
    world.run(1)
    seen = world.act(task, "recheck")
    assert (seen["status"], seen["error"], seen["actions"]["retry"]["allowed"]) == ("running", None, False)


def test_a_provider_that_has_lost_the_id_is_no_longer_waiting_for_input(world):
    task = world.play(says("paused"), GONE, statuses={"needs_input": ["paused"], "succeeded": ["succeeded"]})
    world.run(100)
    assert world.state(task) == "running not_found"
