from datetime import timedelta
from itertools import pairwise

import pytest
from axes.models import AccessLog
from django.contrib.sessions.models import Session
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from django_q.models import Task as ClusterFailure

from tasks_app.accounts import tokens
from tasks_app.models import AuditEntry, BulkItem, BulkRun, Call, CallTally, Payload, Retention, Task
from tasks_app.rules.roles import COMMAND_LINE
from tasks_app.support import notes
from tasks_app.upkeep import portions, retention, thinning
from tasks_app.upkeep.chains import chains_of
from tests.integrations.test_webhooks import deliver, subscribe
from tests.support.caller import INPUT
from tests.support.script import RESULT, Answer, fails, says, succeeds
from tests.support.stamps import stamp_beside

DAY = 86400


def prune(world, days=0, **policy):
    if policy:
        retention.set_policy(COMMAND_LINE, Retention(**policy))
    world.skip(days * DAY)
    while retention.prune() is not None:
        pass


def left():
    return set(Task.objects.values_list("uid", flat=True))


def dropped(world, task):
    return [poll["body_dropped"] for poll in world.rows(task, "polls")]


def test_by_default_only_routine_bodies_go_and_only_after_thirty_days(world):
    task = world.play(says("queued"), says("running"), Answer(500, "oops"), says("pondering"), succeeds())
    world.run(60)
    before = world.get(task)
    prune(world, 29)
    assert dropped(world, task) == [False] * 5
    prune(world, 400)
    polls = world.rows(task, "polls")
    assert [(poll["raw_status"], poll["body_dropped"]) for poll in polls[:2]] == [("queued", True), ("running", True)]
    assert [poll["body"] for poll in polls] == [None, None, "oops", {"status": "pondering"}, succeeds().body]
    assert world.get(task) == before
    assert (before["input"], before["result"]) == (INPUT, RESULT)


def test_pages_say_that_a_body_was_dropped(world, person):
    task = world.play(says("running"), succeeds())
    world.run(10)
    prune(world, 31)
    operator, call = person("operator"), Call.objects.get(outcome="running")
    assert call.body is None
    assert operator.get(f"/tasks/{task}/").status_code == 200
    assert "routine replies are dropped" in operator.get(f"/tasks/{task}/calls/{call.pk}/").text


def test_a_routine_body_that_became_the_result_is_kept(world):
    """The word meant "running" when it was first read, and the same reply meant success later."""
    reply = says("packing", result={"frames": "x" * 100})
    read = {"url": "/jobs/{id}", "status": "body.status", "result": "body"}
    task = world.play(reply, read=read, statuses={"running": ["packing"], "succeeded": ["done"]})
    world.run(2)
    world.define(read=read, statuses={"succeeded": ["packing"]})
    world.run(10)
    prune(world, 31)
    assert world.get(task)["result"] == reply.body
    assert not any(dropped(world, task))


def test_a_large_result_keeps_the_reply_that_it_is_a_part_of(world):
    large = {"frames": "x" * 200_000}
    task = world.play(says("running"), says("succeeded", result=large))
    world.run(10)
    prune(world, 31)
    assert Payload.objects.filter(form="part").exists()
    assert world.get(task)["result"] == large


def test_an_abandoned_task_keeps_its_last_reply_and_a_later_read_stores_a_dropped_one_again(world):
    first, last = says("running", step=1), says("running", step=2)
    task = world.play(first, last, profile={"follow_up_for": 0})
    world.run(5)
    world.act(task, "abandon", reason="stuck")
    prune(world, 31)
    assert dropped(world, task) == [True, False, False]
    world.script.job(1, first)
    world.act(task, "recheck")
    assert world.rows(task, "polls")[-1]["body"] == first.body


def test_a_task_that_is_unfinished_or_followed_up_is_never_pruned(world):
    profile = {"deadline": 20, "follow_up_interval": 10 * DAY, "follow_up_for": 100 * DAY}
    unfinished = world.play(says("queued"), says("running"), profile=profile)
    world.run(1)
    followed = world.submit()
    world.script.job(2, says("queued"), says("running"))
    world.run(30)
    world.act(followed, "abandon", reason="stuck")
    prune(world, 50, routine_days=1, succeeded_days=1, unsuccessful_days=1)
    assert not any(dropped(world, unfinished) + dropped(world, followed))
    world.run(110 * DAY)
    prune(world, 2)
    assert left() == {unfinished}
    assert not any(dropped(world, unfinished))


def test_a_task_with_many_bodies_takes_several_transactions_and_is_never_met_again(world, monkeypatch):
    monkeypatch.setattr(portions, "ROWS", 4)
    task = world.play(*(says("running", step=step) for step in range(10)), succeeds())
    world.run(200)
    world.skip(31 * DAY)
    counts = []
    while thinning.thin_some():
        counts.append(sum(dropped(world, task)))
    assert counts == [4, 8, 10]
    if connection.vendor == "sqlite":
        assert "task_to_thin" in thinning.due(30).order_by("ended_at")[:100].explain()


def test_failures_can_be_kept_longer_than_successes(world):
    good = world.play(succeeds())
    world.run(5)
    bad = world.submit()
    world.script.job(2, fails())
    world.run(5)
    prune(world, 6, succeeded_days=7, unsuccessful_days=90)
    assert left() == {good, bad}
    prune(world, 2)
    assert left() == {bad}
    assert world.api("GET", f"/tasks/{good}").status_code == 404
    prune(world, 90)
    assert not (left() or Payload.objects.exists() or Call.objects.exists())


def test_whole_chains_of_resubmits_are_found_without_a_query_for_each(world, django_assert_max_num_queries):
    world.define()
    chains = [[world.row(world.submit()).pk for _ in range(4)] for _ in range(6)]
    for chain in chains:
        for original, successor in pairwise(chain):
            Task.objects.filter(pk=original).update(resubmitted_as=successor)
    with django_assert_max_num_queries(4):
        found = chains_of(Task.objects.filter(pk__in=[chain[1] for chain in chains[:5]]))
    assert sorted(map(sorted, found)) == chains[:5]


def test_a_successor_is_not_deleted_before_its_original_which_would_be_resubmittable_again(world):
    original = world.play(fails())
    world.script.job(2, succeeds())
    world.run(5)
    successor = world.act(original, "resubmit")["id"]
    world.run(5)
    prune(world, 10, succeeded_days=7, unsuccessful_days=90)
    assert left() == {original, successor}
    assert world.refusal(original, "resubmit") == "already_resubmitted"
    with CaptureQueriesContext(connection) as queries:
        prune(world)
    assert not [query for query in queries if "RECURSIVE" in query["sql"]], "what had to be kept was looked at again"
    prune(world, 90)
    assert not left()


def test_an_original_outlasts_its_time_while_its_successor_runs(world):
    original = world.play(fails())
    world.run(5)
    successor = world.act(original, "resubmit")["id"]
    prune(world, 10, unsuccessful_days=1)
    assert left() == {original, successor}


def test_a_repeat_of_a_deleted_tasks_request_is_not_paid_for_again(world):
    world.define()
    world.script.job(1, succeeds())
    request = ("POST", "/tasks", {"provider": "acme", "input": INPUT})
    world.ok(*request, headers={"Idempotency-Key": "order-7"})
    world.run(5)
    prune(world, 2, succeeded_days=1)
    repeat = world.api(*request, headers={"Idempotency-Key": "order-7"})
    assert (repeat.status_code, repeat.json()["code"], left()) == (409, "task_deleted", set())


def test_a_task_is_kept_until_a_webhook_has_been_told_of_it(world):
    subscribe(world, Answer(503))
    task = world.play(succeeds())
    world.run(5)
    prune(world, 2, succeeded_days=1)
    assert left() == {task}, "its events were not even queued"
    deliver()
    prune(world, 2)
    assert left() == {task}, "its deliveries are pending"
    world.script.on("POST /ours", Answer())
    deliver()
    prune(world, 2)
    assert not left()


def test_a_task_is_kept_while_it_waits_for_an_operator(world):
    task = world.play(fails())
    world.run(5)
    notes.hand_over(COMMAND_LINE, world.row(task), "Please look.")
    prune(world, 2, unsuccessful_days=1)
    assert left() == {task}


def test_a_cursor_misses_nothing_after_the_newest_events_were_deleted(world):
    world.play(succeeds())
    world.run(5)
    cursor = world.ok("GET", "/events")["next"]
    prune(world, 2, succeeded_days=1)
    assert world.ok("GET", f"/events?cursor={cursor}") == {"items": [], "next": cursor}
    task = world.submit()
    assert [event["task"]["id"] for event in world.ok("GET", f"/events?cursor={cursor}")["items"]] == [task]


def test_housekeeping_tables_are_bounded_and_totals_stay(world):
    world.play(succeeds())
    world.run(5)
    now = timezone.now()
    Session.objects.create(session_key="old", expire_date=now)
    Session.objects.create(session_key="current", expire_date=now + timedelta(days=999))
    AccessLog.objects.create(username="admin")
    ClusterFailure.objects.create(id="1", name="poller", func="run", started=now, stopped=now, success=False)
    run = BulkRun.objects.create(action="retry", started_at=now, ended_at=now)
    BulkItem.objects.create(run=run, task_id=1, provider_id=1, attempt=1, state="done")
    AuditEntry.record(COMMAND_LINE, "login.failed", "admin")
    totals = list(CallTally.objects.filter(minute=CallTally.ALL_TIME).order_by("pk").values())
    prune(world, 89)
    assert CallTally.objects.count() > len(totals) > 0
    assert BulkItem.objects.exists()
    prune(world, 300)
    assert list(CallTally.objects.order_by("pk").values()) == totals
    assert list(Session.objects.values_list("pk", flat=True)) == ["current"]
    assert not any(model.objects.exists() for model in (AccessLog, ClusterFailure, BulkRun))
    actions = set(AuditEntry.objects.values_list("action", flat=True))
    assert actions
    assert "login.failed" not in actions


def test_a_shorter_policy_is_previewed_and_only_those_numbers_can_be_confirmed(world, person):
    world.play(succeeds())
    world.run(5)
    world.skip(10 * DAY)
    admin = person("admin")
    asked = {"routine_days": 30, "succeeded_days": 7} | stamp_beside(admin.get("/retention/"), "Days to keep")
    preview = admin.post("/retention/", asked, follow=True).context
    assert (preview["due"].thinned, preview["due"].succeeded, preview["due"].unsuccessful) == (0, 1, 0)
    confirmed = asked | {"confirmed": preview["to_confirm"]}
    assert "Nothing is saved yet" in admin.post("/retention/", confirmed | {"succeeded_days": 1}, follow=True).text
    assert Retention.current().succeeded_days is None
    assert admin.post("/retention/", confirmed).url == "/retention/"
    world.run(1)
    assert not left()
    assert AuditEntry.objects.get(action="retention.changed").detail == "succeeded tasks: for ever to 7 days"


def test_preview_again_saves_nothing_even_if_the_policy_removes_no_more(person):
    admin = person("admin")
    preview = admin.get("/retention/", {"routine_days": 7})
    assert 'name="preview"' in preview.text
    longer = {"routine_days": 70, "preview": "yes"} | stamp_beside(preview, "Days to keep")
    assert "Nothing is saved yet" in admin.post("/retention/", longer, follow=True).text
    assert Retention.current().routine_days == 30


@pytest.mark.parametrize("days", ["0", "-1", "1.5", "soon", "9" * 30])
def test_a_wrong_number_of_days_is_refused(person, days):
    assert person("admin").post("/retention/", {"succeeded_days": days}).status_code == 422


def test_the_preview_counts_what_is_deleted_and_says_what_holds_the_rest(world, person):
    world.define()
    world.script.otherwise = fails()
    clients = world.submit(role="client")
    subscribe(world, token="client", paused=True, types=["failed"])
    _, handed_over, original = [world.submit() for _ in range(3)]
    world.run(5)
    notes.hand_over(COMMAND_LINE, world.row(handed_over), "Please look.")
    world.skip(10 * DAY)
    successor = world.act(original, "resubmit")["id"]
    preview = person("admin").get("/retention/", {"unsuccessful_days": 7}).context
    held = {task.uid: why for task, why in preview["rows"]}
    assert held == {
        clients: "The paused webhook ours has yet to hear of it",
        handed_over: "It is handed over to an operator",
        original: "A resubmit links it to a task that stays",
    }
    assert preview["due"].unsuccessful == 1
    prune(world, unsuccessful_days=7)
    assert left() == {*held, successor}
    tokens.revoke(COMMAND_LINE, tokens.token_named("client"))
    prune(world, 2)
    assert clients not in left()


def test_an_old_page_does_not_undo_another_admins_policy(world, person):
    admin = person("admin")
    form = {"routine_days": 60} | stamp_beside(admin.get("/retention/"), "Days to keep")
    retention.set_policy(COMMAND_LINE, Retention(succeeded_days=90))
    mistyped = admin.post("/retention/", form | {"routine_days": "6o"})
    refused = admin.post("/retention/", form | stamp_beside(mistyped, "Days to keep"))
    assert (refused.status_code, Retention.current().succeeded_days) == (409, 90)
    assert "Saved now: 90." in refused.text and 'value="60"' in refused.text
