from collections import Counter
from itertools import pairwise

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from tasks_app.models import BulkItem, BulkRun, Decision, Job, User
from tasks_app.tasks import actions, bulk, bulk_job
from tasks_app.web.tasklist import bulk_figures
from tests.support.forms import press
from tests.support.script import GONE, Answer, fails, says, succeeds


class Killed(BaseException):
    pass


@pytest.fixture
def operator(person):
    return person("operator")


def started(world, *answers, **keys):
    world.define(**keys)
    tasks = []
    for number, answer in enumerate(answers, 1):
        world.script.job(number, answer)
        tasks.append(world.submit())
        world.run(2)
    world.script.otherwise = says("running")
    return tasks


def preview(client, action, filters="", **more):
    response = client.post("/tasks/bulk/preview/", {"action": action, "scope": "matching", "filters": filters} | more)
    assert response.status_code == 302, response.text[-2000:]
    return response.url


def outcomes():
    return Counter(" ".join(row).strip() for row in BulkItem.objects.values_list("state", "code"))


def test_the_preview_counts_and_does_nothing(world, operator):
    started(world, fails(), fails(), fails("BAD_INPUT"), succeeds(), says("running"))
    calls = len(world.script.seen)
    context = operator.get(preview(operator, "retry")).context
    assert (context["eligible"], context["skipped"], context["billed"]["waiting"]) == (2, 3, 2)
    assert {group["code"] for group in context["groups"]["skipped"]} == {
        "permanent_failure",
        "succeeded",
        "not_terminal",
    }
    assert [operator.get(group["url"]).context["total"] for group in context["groups"]["skipped"]] == [1, 1, 1]
    assert len(world.script.seen) == calls
    assert not Decision.objects.exists()
    assert not Job.objects.filter(function__contains="bulk").exists()


def test_each_task_goes_through_the_gate_at_its_turn(world, operator):
    _, _, moved_on = started(world, fails(), fails(), fails())
    url = preview(operator, "retry", "status=failed")
    world.script.job(2, succeeds())
    world.script.job(4, fails())
    world.act(moved_on, "retry")
    world.run(5)
    operator.post(url)
    operator.post(url)
    world.run(5)
    assert outcomes() == {"done": 1, "refused succeeded": 1, "refused superseded": 1}
    assert len(world.script.submits) == 5
    assert "Finished" in operator.get(url).text


def test_a_selection_is_never_widened(world, operator):
    first, _ = started(world, fails(), fails())
    assert operator.get(preview(operator, "retry", task=[first])).context["matched"] == 1
    assert operator.get(preview(operator, "retry", scope="selected")).context["matched"] == 0
    bad = {"action": "retry", "scope": "matching", "filters": "status=faild"}
    assert operator.post("/tasks/bulk/preview/", bad).status_code == 422


def test_tasks_that_match_only_later_are_left_alone(world, operator):
    _, later = started(world, fails(), says("running"))
    url = preview(operator, "retry", "status=failed")
    world.script.job(2, fails())
    world.run(10)
    operator.post(url)
    world.run(5)
    assert (world.state(later), len(world.script.submits)) == ("failed", 3)


@pytest.mark.parametrize("include", [[], ["not_found"], ["not_found", "permanent_failure"]])
def test_a_reason_alone_does_not_resubmit_doubtful_tasks(world, operator, include):
    started(world, fails(), fails("BAD_INPUT"), GONE)
    world.run(60)
    url = preview(operator, "resubmit")
    assert operator.post(url, {"doubt": "not_found"}).status_code == 422
    operator.post(url, {"reason": "the outage", "doubt": include})
    world.run(5)
    assert len(world.script.submits) == 4 + len(include)


@pytest.mark.parametrize("first_says", [fails(), fails("BAD_INPUT")])
def test_a_job_found_running_is_doubled_only_after_a_preview_has_said_so(world, operator, first_says):
    [task] = started(world, first_says)
    world.act(task, "abandon", reason="stuck")
    url = preview(operator, "resubmit")
    world.script.job(1, says("running"))
    everything = {"reason": "the outage", "doubt": ["permanent_failure", "still_running"]}
    operator.post(url, everything)
    world.run(5)
    assert (outcomes(), len(world.script.submits)) == ({"refused reason_required": 1}, 1)
    assert "still running" in operator.get(url).text
    url = preview(operator, "resubmit")
    assert "still running" in operator.get(url).text
    operator.post(url, everything)
    world.run(5)
    assert len(world.script.submits) == 2


@pytest.mark.parametrize(
    ("action", "own", "other", "code", "warning"),
    [
        ("retry", fails(), succeeds(), "same_order", "has succeeded"),
        ("resubmit", fails(), says("running"), "same_order", "has not ended"),
        ("resubmit", fails("BAD_INPUT"), succeeds(), "permanent_failure_same_order", "has succeeded"),
    ],
)
def test_work_that_its_order_has_elsewhere_is_run_again_only_if_included(
    world, operator, action, own, other, code, warning
):
    world.define()
    for number, (answer, reference) in enumerate([(own, "order-1"), (other, "Order-1"), (fails(), "order-2")], 1):
        world.script.job(number, answer)
        world.submit(reference=reference)
        world.run(2)
    world.script.otherwise = says("running")
    url = preview(operator, action, "status=failed")
    assert f"Another task of this order {warning}" in operator.get(url).text
    assert outcomes() == {"waiting": 1, f"doubtful {code}": 1}
    operator.post(url, {"reason": "both are wanted", "doubt": code})
    world.run(5)
    assert len(world.script.submits) == 5


def test_a_late_success_of_the_original_is_a_warning_on_its_resubmit(world, operator):
    [original] = started(world, says("running"))
    world.act(original, "abandon", reason="stuck")
    world.script.job(2, fails())
    second = world.act(original, "resubmit", reason="stuck")["id"]
    world.run(5)
    world.script.job(1, succeeds())
    world.act(original, "recheck")
    for url in (f"/tasks/{second}/retry/", preview(operator, "retry")):
        assert "Another task of this order has succeeded" in operator.get(url).text


def test_the_preview_lists_every_task_with_the_eligible_first(world, operator, monkeypatch):
    monkeypatch.setattr(bulk_figures, "LISTED_AT_ONCE", 2)
    tasks = started(world, fails(), fails(), succeeds())
    url = preview(operator, "retry")
    pages = [operator.get(f"{url}?page={number}").text for number in (1, 2)]
    assert [[task in page for task in tasks] for page in pages] == [[True, True, False], [False, False, True]]


@pytest.mark.parametrize("action", ["retry", "resubmit"])
def test_nothing_is_called_finished_or_billed_until_it_is_accepted(world, operator, action):
    def standing():
        sends = operator.get(url).context["sends"]
        listed = {stage: operator.get(sends["urls"][stage]).context["page"].rows for stage in sends["count"]}
        assert {stage: len(rows) for stage, rows in listed.items()} == sends["count"]
        return dict(sends["count"]), sends["billed"], listed

    started(world, fails(), fails(), fails())
    operator.post("/providers/acme/pause/", {"submits": "paused"})
    url = preview(operator, action)
    assert "Submits are paused" in operator.get(url).text
    operator.post(url)
    world.run(5)
    count, billed, listed = standing()
    assert (count, billed) == ({"queued": 3}, 0)
    assert "Submits are paused" in operator.get(url).text
    assert "Finished" not in operator.get(url).text + operator.get("/tasks/bulk/").text

    world.act(listed["queued"][0].uid, "cancel")
    world.script.on("POST /jobs", Answer(body={"id": "job-4"}), Answer(502))
    world.script.job(4, fails())
    press(operator, operator.get("/"), "Resume submits")
    world.run(10)
    count, billed, listed = standing()
    assert (count, billed) == ({"accepted": 1, "uncertain": 1, "unaccepted": 1}, 1)

    operator.post("/providers/acme/pause/", {"submits": "paused"})
    world.act(listed["accepted"][0].uid, "retry")  # a later attempt is not this run's
    assert standing()[:2] == (count, billed)
    assert "not yet sent" not in operator.get("/tasks/bulk/").text


def test_a_task_that_got_its_id_after_the_preview_is_not_abandoned(world, person):
    world.script.on("POST /jobs", Answer(502))
    [task], admin = started(world, says("running")), person("admin")
    url = preview(admin, "abandon", "flag=submit_uncertain")
    world.act(task, "attach", provider_task_id="job-1")
    admin.post(url, {"reason": "not in their console"})
    world.run(5)
    assert (outcomes(), world.state(task)) == ({"refused edited_meanwhile": 1}, "running")


def test_a_retry_previewed_as_free_is_never_billed(world, operator):
    started(world, fails(), retry={"url": "/jobs/{id}/retry"})
    url = preview(operator, "retry")
    assert operator.get(url).context["billed"]["waiting"] == 0
    world.define()
    operator.post(url)
    world.run(5)
    assert (outcomes(), len(world.script.submits)) == ({"refused now_billed": 1}, 1)


@pytest.mark.parametrize("acted", [False, True])
@pytest.mark.parametrize("action", bulk.ACTIONS)
def test_a_crash_in_a_turn_acts_exactly_once(world, person, monkeypatch, action, acted):
    answer = fails() if action in ("retry", "resubmit") else says("running")
    if action == "prioritize":
        world.script.on("POST /jobs", Answer(429))
    if action == "save_files":
        answer = says("succeeded", result="data:;base64,?")
    [task] = started(world, answer, cancel={"url": "/jobs/{id}/cancel"})
    world.script.on("POST /jobs/job-1/cancel", Answer())
    way = "act_within" if action in ("extend", "abandon", "prioritize", "save_files") else "act"
    admin, act = person("admin"), getattr(actions, way)

    def dying(*arguments):
        if acted:
            act(*arguments)
        raise Killed

    admin.post(preview(admin, action), {"reason": "the outage", "seconds": "1h"})
    with monkeypatch.context() as patched, pytest.raises(Killed):
        patched.setattr(actions, way, dying)
        world.run()
    world.run(30)
    assert [row["allowed"] for row in world.rows(task, "decisions")] == [True]
    assert outcomes() == {"done": 1}
    assert not BulkRun.objects.get().running


def test_stop_gives_no_further_task_a_turn(world, operator, person, monkeypatch):
    started(world, *[fails()] * 3, max_concurrency=2)
    url, act = preview(operator, "retry"), actions.act

    def act_then_stop(*arguments):
        done = act(*arguments)
        person("operator", "colleague").post(f"{url}stop/")
        return done

    monkeypatch.setattr(actions, "act", act_then_stop)
    operator.post(url)
    world.run(10)
    assert outcomes() == {"done": 1, "waiting": 2}
    assert "Stopped by colleague" in operator.get(url).text


def test_it_waits_out_a_pause_but_not_for_ever(world, operator):
    started(world, fails())
    operator.post("/providers/acme/pause/", {"reads": "paused"})
    operator.post(url := preview(operator, "retry"))
    world.run(10)
    assert "Waiting for" in operator.get(url).text
    world.skip(3600)
    press(operator, operator.get("/"), "Resume reads")
    world.run(10)
    assert (outcomes(), BulkRun.objects.get().running) == ({"waiting": 1}, False)


def test_it_keeps_to_the_rate_limit(world, operator):
    started(world, *[succeeds()] * 4, requests_per_minute=30)
    world.run(60)
    before = len(world.script.seen)
    operator.post(preview(operator, "recheck"))
    world.run(30)
    times = [request.at for request in world.script.seen[before:]]
    assert len(times) == 4
    assert all(later - earlier >= 2 for earlier, later in pairwise(times))


@pytest.mark.parametrize("loss", [{"is_active": False}, {"sso_lacks_group": True}])
def test_a_person_who_has_lost_access_spends_no_more(world, operator, loss):
    started(world, fails())
    operator.post(preview(operator, "retry"))
    User.objects.update(**loss)
    world.run(5)
    assert "may no longer" in BulkRun.objects.get().stopped_because
    assert len(world.script.submits) == 1


def test_who_may_preview_and_start(world, operator, person, monkeypatch):
    started(world, says("running"), says("running"))
    form = {"action": "abandon", "scope": "matching"}
    assert operator.post("/tasks/bulk/preview/", form).status_code == 403
    assert person("support").post("/tasks/bulk/preview/", form | {"action": "recheck"}).status_code == 403
    url = preview(person("admin"), "abandon")
    assert person("admin", "another").post(url, {"reason": "mine"}).status_code == 403
    assert "Reason: is needed" in person("admin").post(url).text
    world.skip(3601)
    assert "over an hour old" in person("admin").post(url, {"reason": "late"}).text
    assert not BulkRun.objects.exclude(started_at=None).exists()
    monkeypatch.setattr(bulk, "MAX_TASKS", 1)
    assert "Narrow the filters" in person("admin").post("/tasks/bulk/preview/", form).text


def test_the_audit_log_counts_a_run_as_its_makers_doing(world, operator, person):
    [task] = started(world, fails())
    operator.post(preview(operator, "retry"))
    world.run(5)
    assert task in person("admin").get("/audit/?who=operator").text


def test_tasks_that_need_no_call_share_a_transaction_and_each_passes_the_gate(world, operator):
    def queries_to_extend():
        url = preview(operator, "extend", "status=running")
        world.act(tasks.pop(), "abandon", reason="since the preview")
        operator.post(url, {"seconds": "1h"})
        with CaptureQueriesContext(connection) as captured:
            bulk_job.work(BulkRun.objects.latest("pk").pk, world.row(tasks[0]).provider_id)
        return len(captured)

    tasks = started(world, *[says("running")] * 3)
    few = queries_to_extend()
    tasks += [world.submit() for _ in range(10)]
    world.run(3)
    deadline = world.row(tasks[0]).deadline_at
    assert queries_to_extend() == few
    assert outcomes() == {"done": 2 + 11, "refused already_ended": 2}
    assert (world.row(tasks[0]).deadline_at - deadline).total_seconds() == 3600


def test_stop_takes_effect_between_batches(world, operator, monkeypatch):
    started(world, *[says("running")] * 3)
    monkeypatch.setattr(bulk_job, "IN_ONE_TRANSACTION", 2)
    operator.post(url := preview(operator, "extend"))
    monkeypatch.setattr(bulk_job.time, "sleep", lambda _: operator.post(f"{url}stop/"))
    world.run(5)
    assert (outcomes(), Decision.objects.count()) == ({"done": 2, "waiting": 1}, 2)


def test_a_fault_in_a_batch_is_undone_and_its_tasks_go_singly(world, operator, monkeypatch):
    started(world, *[says("running")] * 2)
    act = actions.act_within
    monkeypatch.setattr(actions, "act_within", lambda *arguments: act(*arguments) and 1 / 0)
    operator.post(preview(operator, "extend"))
    world.run(5)
    assert (outcomes(), Decision.objects.count()) == ({"done": 2}, 2)


def test_unsent_tasks_are_cancelled_without_waiting_for_the_provider(world, operator):
    [sent] = started(world, says("running"), cancel={"url": "/jobs/{id}/cancel"})
    operator.post("/providers/acme/pause/", {"reads": "paused", "submits": "paused"})
    unsent, calls = world.submit(), len(world.script.seen)
    operator.post(preview(operator, "cancel"))
    world.run(5)
    assert (world.state(sent), world.state(unsent), len(world.script.seen)) == ("running", "cancelled", calls)
    assert outcomes() == {"done": 1, "waiting": 1}
