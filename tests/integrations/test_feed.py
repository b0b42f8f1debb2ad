"""The event feed, and following a task through resubmits."""

import pytest

from tasks_app.tasks import taskobject
from tests.support.script import GONE, RESULT, fails, says, succeeds


def feed(world, query="", **options):
    return world.ok("GET", f"/events?{query}", **options)


def types(page):
    return [event["type"] for event in page["items"]]


def test_events_come_in_order_and_show_the_task_as_it_was(world):
    task = world.play(says("running"), succeeds())
    world.run(10)
    events = feed(world)["items"]
    assert [(event["type"], event["task"]["status"], event["task"]["result"]) for event in events] == [
        ("task.created", "pending", None),
        ("task.queued", "queued", None),
        ("task.running", "running", None),
        ("task.succeeded", "succeeded", RESULT),
    ]
    assert {event["task"]["id"] for event in events} == {event["original_id"] for event in events} == {task}


def test_a_failure_keeps_its_error_after_a_retry(world):
    task = world.play(fails("BUSY"))
    world.run(5)
    world.act(task, "retry")
    [failed] = [event["task"] for event in feed(world, "type=failed")["items"]]
    assert (failed["attempt"], failed["error_code"], failed["error"]["detail"]["code"]) == (1, "BUSY", "BUSY")


@pytest.mark.parametrize("page_characters", [10**6, 1])
def test_small_pages_miss_nothing_and_repeat_nothing(world, monkeypatch, page_characters):
    world.define()
    world.script.otherwise = succeeds()
    for _ in range(4):
        world.submit()
    world.run(5)
    whole, seen, cursor = [event["id"] for event in feed(world)["items"]], [], ""
    monkeypatch.setattr(taskobject, "MAX_PAGE_CHARACTERS", page_characters)
    while (page := feed(world, f"limit=5&cursor={cursor}"))["items"]:
        assert all(event["task"]["input"] for event in page["items"])
        seen, cursor = seen + [event["id"] for event in page["items"]], page["next"]
    assert len(whole) == 12
    assert seen == whole
    assert page["next"] == cursor


def test_a_client_sees_only_its_own_and_its_cursor_passes_the_rest(world):
    world.define()
    mine = world.submit(role="client")
    world.submit()
    page = feed(world, role="client")
    assert [event["task"]["id"] for event in page["items"]] == [mine]
    assert page["next"] == feed(world)["next"]
    assert feed(world, token=world.token("client", "other"))["items"] == []


def test_support_gets_no_input_and_no_whole_reply(world):
    world.play(says("failed", echo="a red kite"))
    world.run(5)
    assert "red kite" in world.api("GET", "/events?type=failed").text
    assert "red kite" not in world.api("GET", "/events", role="support").text


def test_the_feed_can_start_now_and_keep_to_some_types(world):
    world.play(says("running"), succeeds())
    cursor = feed(world, "cursor=now")["next"]
    world.run(10)
    assert types(feed(world, f"cursor={cursor}")) == ["task.queued", "task.running", "task.succeeded"]
    assert types(feed(world, "type=Task.Succeeded, created")) == ["task.created", "task.succeeded"]
    assert types(feed(world, "type=created&type=succeeded")) == ["task.created", "task.succeeded"]


@pytest.mark.parametrize("query", ["type=done", "cursor=x", "wait=-1", "wait=nan", "limit=0"])
def test_a_bad_query_names_its_key(world, query):
    response = world.api("GET", f"/events?{query}")
    assert response.status_code == 422
    assert response.json()["message"].startswith(query.partition("=")[0])


def test_a_success_after_the_deadline_is_an_event_like_any_other(world):
    world.play(says("running"), profile={"deadline": 20, "follow_up_interval": 30})
    world.run(25)
    world.script.job(1, succeeds())
    world.run(60)
    assert types(feed(world))[-2:] == ["task.flagged", "task.succeeded"]


def test_the_original_id_leads_to_the_result_through_two_resubmits(world):
    world.define()
    for number, answer in enumerate([fails(), fails(), succeeds()], 1):
        world.script.job(number, answer)
    order, key = {"provider": world.name, "input": {"prompt": "x"}}, {"Idempotency-Key": "chat-1"}
    first = last = world.ok("POST", "/tasks", order, role="client", headers=key)["id"]
    assert world.get(first, role="client")["latest"] is None
    for _ in range(2):
        world.run(5)
        last = world.ok("POST", f"/tasks/{last}/resubmit", {}, role="operator")["id"]
    world.run(5)

    for task in (world.get(first, role="client"), world.ok("POST", "/tasks", order, role="client", headers=key)):
        assert (task["id"], task["status"]) == (first, "failed")
        assert (task["latest"]["id"], task["latest"]["result"]) == (last, RESULT)
    [success] = feed(world, "type=succeeded", role="client")["items"]
    assert (success["task"]["id"], success["original_id"]) == (last, first)


def test_an_original_that_succeeds_after_all_stands_for_itself(world):
    task = world.play(GONE)
    world.script.job(2, says("running"))
    world.run(60)
    world.act(task, "resubmit", reason="lost")
    assert world.get(task)["latest"]["status"] == "pending"
    world.script.job(1, succeeds())
    world.run(60)
    assert (world.get(task)["result"], world.get(task)["latest"]) == (RESULT, None)
