import pytest

from tasks_app.models import Attempt
from tasks_app.tasks import action_calls
from tasks_app.tasks.calls import perform_now
from tests.support.caller import INPUT
from tests.support.script import GONE, HANG_UP, Answer, fails, says, succeeds

CANCEL = {"url": "/jobs/{id}/cancel"}


def decisions(world, task):
    return [(row["action"], row["code"] or "allowed") for row in world.rows(task, "decisions")]


def test_retry_reads_first_then_repeats_the_request_in_the_same_history(world):
    world.script.job(2, succeeds())
    task = world.play(fails())
    world.run(100)
    assert world.act(task, "retry")["status"] == "pending"
    world.run(1)
    seen = world.get(task)
    assert (seen["status"], seen["attempt"], seen["provider_task_id"], seen["error"]) == ("succeeded", 2, "job-2", None)
    assert [request.route for request in world.script.seen[1:4]] == ["GET /jobs/job-1", "GET /jobs/job-1", "POST /jobs"]
    assert world.script.submits[0].content == world.script.submits[1].content
    first = Attempt.objects.get(number=1)
    assert (first.status, first.provider_task_id, first.error.value["code"]) == ("failed", "job-1", "BUSY")


@pytest.mark.parametrize("action", ["retry", "resubmit"])
@pytest.mark.parametrize(
    ("fresh", "code", "state"),
    [
        (succeeds(), "succeeded", "succeeded"),
        (says("running"), "not_terminal", "running"),
        (says("retrying"), "not_terminal", "running unknown_status"),
        (says("succeeded"), "not_terminal", "running result_missing"),
        (Answer(503), "read_failed", "failed"),
        (HANG_UP, "read_failed", "failed"),
    ],
)
def test_the_gate_believes_the_fresh_read(world, action, fresh, code, state):
    task = world.play(fails(), fresh)
    world.run(1)
    assert (world.refusal(task, action), world.state(task)) == (code, state)
    world.run(5)
    assert (decisions(world, task), len(world.script.submits)) == ([(action, code)], 1)


def test_a_failed_task_that_the_provider_has_forgotten_can_be_retried(world):
    task = world.play(fails(), GONE)
    world.run(1)
    assert world.act(task, "retry")["attempt"] == 2


def test_a_failure_that_only_the_fresh_read_finds_can_be_retried_once(world):
    task = world.play(says("running"), fails(), profile={"auto_retry": True})
    world.run(1)
    world.act(task, "retry")
    world.run(100)
    assert len(world.script.submits) == 2


@pytest.mark.parametrize(
    ("answer", "retry", "resubmit"),
    [
        (says("running"), "not_terminal", "not_terminal"),
        (says("mystery"), "not_terminal", "not_terminal"),
        (succeeds(), "succeeded", "succeeded"),
        (fails(), None, None),
        (fails("OTHER"), None, None),
        (fails("BAD_INPUT"), "permanent_failure", None),
        (says("cancelled"), "not_failed", None),
        (says("expired"), "not_failed", None),
        (GONE, "not_terminal", None),
    ],
)
def test_buttons_show_the_gates_own_answer(world, answer, retry, resubmit):
    task = world.play(answer)
    world.run(700)
    for action, code in {"retry": retry, "resubmit": resubmit}.items():
        button = world.get(task)["actions"][action]
        assert button["allowed"] == (code is None)
        if code:
            refusal = world.api("POST", f"/tasks/{task}/{action}").json()
            assert refusal == {"code": code, "message": button["reason"]}


def test_attempts_run_out(world):
    world.script.otherwise = fails()
    task = world.play(fails(), profile={"max_attempts": 2})
    world.run(1)
    world.act(task, "retry")
    world.run(1)
    assert world.refusal(task, "retry") == "attempts_exhausted"


def test_a_click_on_an_earlier_attempt_does_nothing(world):
    world.script.otherwise = fails()
    task = world.play(fails())
    world.run(1)
    world.act(task, "retry", attempt=1)
    world.run(1)
    assert world.refusal(task, "retry", attempt=1) == "superseded"


def test_a_late_reply_about_an_earlier_attempt_changes_nothing(world):
    world.script.job(2, says("running"))
    task = world.play(fails())
    world.run()
    world.skip(1)
    late = perform_now(*world.claim())
    world.act(task, "retry")
    world.run(1)
    world.record(late)
    assert (world.state(task), world.get(task)["attempt"]) == ("running", 2)


def test_resubmit_is_a_new_linked_task_once(world):
    world.define()
    world.script.job(1, fails("BAD_INPUT"))
    task = world.submit({"a": 1, "b": 2}, role="client", workload="video", reference="order 7", tags=["x"])
    world.run(1)
    assert (
        world.refusal(task, "resubmit") == world.refusal(task, "resubmit", input={"b": 2, "a": 1}) == "reason_required"
    )
    assert world.refusal(task, "resubmit", reason=" \n") == "reason_required"
    response = world.api("POST", f"/tasks/{task}/resubmit", {"input": {"a": True, "b": 2}}, role="operator")
    new = world.get(response.json()["id"], role="client")
    assert (response.status_code, new["resubmitted_from"], world.get(task)["resubmitted_as"]) == (201, task, new["id"])
    assert (new["workload"], new["reference"], new["tags"], new["attempt"]) == ("video", "order 7", ["x"], 1)
    assert world.refusal(task, "resubmit", input=1) == world.refusal(task, "retry") == "already_resubmitted"


def test_a_vanished_id_needs_a_reason_and_must_still_be_gone(world):
    task = world.play(GONE)
    world.run(40)
    assert world.refusal(task, "resubmit") == "reason_required"
    world.script.job(1, says("running"))
    assert world.refusal(task, "resubmit", reason="lost") == "not_terminal"


def test_a_watched_task_has_no_request_until_it_is_given_one(world):
    world.define()
    world.script.job(1, fails())
    task = world.watch("job-1")
    world.run()
    assert world.refusal(task, "retry") == world.refusal(task, "resubmit") == "no_request"
    assert world.act(task, "resubmit", input=INPUT)["input"] == INPUT


def test_retry_never_takes_an_input(world):
    task = world.play(fails())
    world.run(1)
    assert world.api("POST", f"/tasks/{task}/retry", {"input": {"prompt": "other"}}).status_code == 422


def test_the_providers_retry_call_keeps_the_id(world):
    world.script.on("POST /jobs/job-1/retry", Answer(429), Answer(200))
    task = world.play(fails(), fails(), succeeds(), retry={"url": "/jobs/{id}/retry"})
    world.run(1)
    assert world.act(task, "retry")["provider_task_id"] == "job-1"
    world.run(10)
    seen = world.get(task)
    assert (seen["status"], seen["attempt"], seen["provider_task_id"]) == ("succeeded", 2, "job-1")
    assert len(world.script.submits) == 1


def test_a_lost_answer_to_the_retry_call_is_uncertain_and_takes_its_own_id_back(world):
    world.script.on("POST /jobs/job-1/retry", HANG_UP)
    task = world.play(fails(), fails(), says("running"), retry={"url": "/jobs/{id}/retry"})
    world.run(1)
    world.act(task, "retry")
    world.run(100)
    assert (world.state(task), len(world.script.to("POST /jobs/job-1/retry"))) == ("pending submit_uncertain", 1)
    assert world.act(task, "attach", provider_task_id="job-1")["status"] == "running"


def test_recheck_says_whether_anything_moved(world):
    task = world.play(says("running"), says("running"), Answer(502), succeeds())
    assert world.refusal(task, "recheck") == "no_id"
    world.run(1)
    world.skip(40)
    answers = [world.act(task, "recheck") for _ in range(3)]
    assert [(seen["changed"], seen["unchanged_for"], seen["read_error"]) for seen in answers] == [
        (False, 40, None),
        (False, 40, "HTTP 502"),
        (True, 0, None),
    ]


def test_cancel_reads_asks_and_keeps_reading_even_after_watching_had_ended(world):
    world.script.on("POST /jobs/job-1/cancel", Answer(200))
    task = world.play(says("running"), profile={"follow_up_for": 0}, cancel=CANCEL)
    world.run(1000)
    assert world.act(task, "cancel")["terminal"] is False
    assert [request.route for request in world.script.seen[-2:]] == ["GET /jobs/job-1", "POST /jobs/job-1/cancel"]
    world.script.job(1, says("running"), says("canceled"))
    world.run(5)
    assert (world.state(task), world.get(task)["error"]) == ("cancelled", None)


@pytest.mark.parametrize(
    ("fresh", "code"),
    [
        (says("running"), "cancel_unsafe"),
        (succeeds(), "succeeded"),
        (says("mystery"), "not_terminal"),
        (Answer(500), "read_failed"),
        (GONE, "not_found"),
    ],
)
def test_a_cancel_that_could_erase_work_is_not_sent(world, fresh, code):
    task = world.play(says("queued"), fresh, cancel=CANCEL | {"only_while": ["queued"]})
    world.run(1)
    assert world.refusal(task, "cancel") == code
    assert world.script.to("POST /jobs/job-1/cancel") == []


def test_a_cancel_that_the_provider_refuses_says_so(world):
    world.script.on("POST /jobs/job-1/cancel", Answer(400))
    task = world.play(says("running"), cancel=CANCEL)
    world.run(1)
    assert (world.refusal(task, "cancel"), world.state(task)) == ("cancel_failed", "running")


def test_an_unsent_task_is_cancelled_at_once_but_not_one_on_the_wire(world):
    sent = world.play(says("running"))
    (call,) = world.claim()
    unsent = world.submit()
    assert world.act(unsent, "cancel")["status"] == "cancelled"
    assert world.refusal(sent, "cancel") == "may_be_accepted"
    world.record(perform_now(call))
    world.run(100)
    assert (world.refusal(sent, "cancel"), len(world.script.submits)) == ("no_cancel_call", 1)


def test_attach_wants_an_id_that_exists_and_is_nobody_elses(world):
    world.script.on("POST /jobs", Answer(200, {"id": "job-1"}), Answer(200, {"id": "job-2"}), HANG_UP)
    task = world.play(fails())
    world.run(1)
    world.script.job(2, says("running"))
    other = world.submit()
    world.run()
    world.act(task, "retry")
    world.run()
    world.script.job(4, Answer(500))
    world.script.job(5, succeeds())
    tried = [world.refusal(task, "attach", provider_task_id=f"job-{number}") for number in (1, 2, 3, 4)]
    assert tried == ["id_taken", "id_taken", "not_found", "read_failed"]
    assert world.state(task) == "pending submit_uncertain"
    assert world.refusal(other, "attach", provider_task_id="job-5") == "not_uncertain"
    assert world.act(task, "attach", provider_task_id=" job-5\n")["status"] == "succeeded"
    assert [found["id"] for found in world.ok("GET", "/tasks?q=job-5")["items"]] == [task]


def test_abandon_needs_a_reason_and_yields_only_to_success(world):
    task = world.play(says("mystery"))
    world.run(1)
    assert world.refusal(task, "abandon") == "reason_required"
    world.act(task, "abandon", reason="the server was rebuilt")
    world.script.job(1, says("running"), fails(), GONE, succeeds())
    world.run(900)
    assert world.state(task) == "abandoned"
    world.run(300)
    assert (world.state(task), world.refusal(task, "abandon", reason="again")) == ("succeeded", "succeeded")
    assert world.rows(task, "decisions")[1]["reason"] == "the server was rebuilt"


@pytest.mark.parametrize(
    ("fresh", "allowed"),
    [(says("running"), True), (Answer(500), True), (succeeds(), False), (says("succeeded"), False)],
)
def test_an_abandoned_task_is_refused_only_by_success(world, fresh, allowed):
    task = world.play(says("running"), fresh)
    world.run(1)
    world.act(task, "abandon", reason="stuck")
    assert world.api("POST", f"/tasks/{task}/resubmit").status_code == (201 if allowed else 409)


def test_a_programs_resubmit_beside_a_running_job_is_on_the_record(world):
    task = world.play(says("running"))
    world.run(1)
    world.act(task, "abandon", reason="stuck")
    world.act(task, "resubmit")
    assert world.row(task).decisions.latest("pk").explanation.endswith("Its own job was still running.")


@pytest.mark.parametrize(
    ("role", "may"),
    [
        ("support", "recheck save_files"),
        ("client", "recheck retry resubmit cancel save_files"),
        ("operator", "recheck retry resubmit cancel attach detach extend prioritize save_files"),
        ("admin", "recheck retry resubmit cancel attach detach extend abandon prioritize save_files"),
    ],
)
def test_each_action_has_its_least_role(world, role, may):
    world.define()
    world.script.job(1, succeeds())
    task = world.submit(role="client")
    world.run(1)
    actions = world.get(task)["actions"]
    codes = {action: world.api("POST", f"/tasks/{task}/{action}", role=role).status_code for action in actions}
    assert [action for action, code in codes.items() if code != 403] == may.split()


@pytest.mark.parametrize("answer", [fails("BAD_INPUT"), GONE])
def test_no_reason_is_asked_for_where_there_is_no_request(world, answer):
    world.define()
    world.script.job(1, answer)
    task = world.watch("job-1")
    world.run(100)
    assert world.refusal(task, "resubmit") == "no_request"


def refused_retry_call(world):
    world.script.on("POST /jobs/job-1/retry", Answer(409, {"error": "cannot be restarted"}))
    task = world.play(fails(), retry={"url": "/jobs/{id}/retry"})
    world.run(1)
    world.act(task, "retry")
    world.run(1)
    return task


def test_a_refused_retry_call_keeps_the_id_and_its_own_error(world):
    task = refused_retry_call(world)
    seen = world.act(task, "recheck")
    assert (seen["status"], seen["attempt"], seen["provider_task_id"]) == ("failed", 2, "job-1")
    assert seen["error"] == {"kind": "permanent", "detail": {"error": "cannot be restarted"}}
    assert world.refusal(task, "retry") == "permanent_failure"


def test_a_job_that_refused_its_retry_call_is_read_before_it_is_paid_for_again(world):
    task = refused_retry_call(world)
    world.script.job(1, says("running"))  # someone had restarted it at the provider
    assert world.refusal(task, "resubmit", reason="try again") == "not_terminal"
    world.run(601)
    assert world.state(task) == "running client_deadline_exceeded"
    world.script.job(1, succeeds())
    world.run(300)
    assert (world.state(task), len(world.script.submits)) == ("succeeded", 1)


@pytest.mark.parametrize("lost", [HANG_UP, Answer(502)])
def test_a_cancel_whose_answer_is_lost_is_watched_for_and_stops_automatic_retries(world, lost):
    world.script.on("POST /jobs/job-1/cancel", lost)
    task = world.play(says("running"), cancel=CANCEL, profile={"follow_up_for": 0, "auto_retry": True})
    world.run(700)
    assert world.refusal(task, "cancel") == "cancel_failed"
    world.script.job(1, fails())
    world.run(100)
    assert (world.state(task), len(world.script.submits)) == ("failed", 1)


def test_a_cancel_that_crosses_a_failure_stops_its_automatic_retry(world, monkeypatch):
    def with_the_poller_first(call):
        if call.kind == "cancel":
            world.script.job(1, fails())
            world.run(2)
        return perform_now(call)

    monkeypatch.setattr(action_calls, "perform_now", with_the_poller_first)
    world.script.on("POST /jobs/job-1/cancel", Answer(409, {"error": "it has already failed"}))
    task = world.play(says("running"), cancel=CANCEL, profile={"auto_retry": True})
    world.run(1)
    assert world.act(task, "cancel")["status"] == "cancelled"
    world.run(100)
    assert len(world.script.submits) == 1


def test_retry_after_on_a_cancel_delays_the_next_read(world):
    world.script.on("POST /jobs/job-1/cancel", Answer(202, headers={"Retry-After": 20}))
    task = world.play(says("running"), cancel=CANCEL)
    world.run(1)
    world.act(task, "cancel")
    world.run(20)
    assert [read.at for read in world.script.reads()] == [1, 1, 21]


def test_an_abandoned_retry_call_that_was_in_doubt_is_still_followed_up(world):
    world.script.on("POST /jobs/job-1/retry", HANG_UP)
    task = world.play(fails(), retry={"url": "/jobs/{id}/retry"})
    world.run(1)
    world.act(task, "retry")
    world.run(1)
    world.act(task, "abandon", reason="nobody knows")
    world.run(301)
    assert world.state(task) == "abandoned"
    world.script.job(1, succeeds())
    world.run(301)
    assert world.state(task) == "succeeded"
