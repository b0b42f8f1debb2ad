"""A provider's callbacks are hints."""

from urllib.parse import urlsplit

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests.support.script import says, succeeds

SLOW = {"initial_delay": 300, "max_delay": 300}
JSON, FORM = "application/json", "application/x-www-form-urlencoded"


def hook_of(world, expression="body.id"):
    return urlsplit(world.define(SLOW, hook={"id": expression})["hook_url"]).path


def queued(world, *answers):
    world.script.job(1, *answers)
    task = world.submit()
    world.run(1)
    return task


@pytest.mark.parametrize(
    ("expression", "body", "content_type"),
    [
        ("body.id", b'{"id": "job-1", "status": "succeeded"}', JSON),
        ("body.id", b'\xef\xbb\xbf{"id": " job-1 "}', "text/plain"),
        ("body.id", b'{"id": "job-1"}', FORM),
        ("body.id", b"id=job-1&status=succeeded", FORM),
        ("body[].id", b'[{"id": "other"}, {"id": "job-1"}]', JSON),
        ('headers."x-job"', b"", JSON),
    ],
)
def test_a_callback_prompts_a_read_and_is_not_believed(world, expression, body, content_type):
    hook, task = hook_of(world, expression), queued(world, says("running"))
    assert world.client.post(hook, body, content_type, headers={"X-Job": "job-1"}).status_code == 200
    world.run(1)
    assert world.state(task) == "running"
    assert [poll["cause"] for poll in world.rows(task, "polls")] == ["hint"]


@pytest.mark.parametrize("body", [b"", b"\xff\x00", b"[" * 5000, b'{"id": {"a": 1}}', b'{"id": "\\u0000\\ud800"}'])
def test_nonsense_is_received_and_ignored(world, body):
    hook = hook_of(world)
    queued(world, succeeds())
    assert world.client.post(hook, body, JSON).json() == {"received": True}
    world.run(1)
    assert world.script.reads() == []


def test_a_wrong_address_prompts_nothing(world):
    hook = hook_of(world)
    queued(world, succeeds())
    assert world.client.post(hook[:-1], {"id": "job-1"}, JSON).json()["code"] == "not_found"
    world.run(1)
    assert world.script.reads() == []


def test_a_callback_that_comes_before_the_id_does_no_harm(world):
    hook = hook_of(world)
    world.script.job(1, succeeds())
    task = world.submit()
    assert world.client.post(hook, {"id": "job-1"}, JSON).status_code == 200
    world.run(305)
    assert (world.state(task), len(world.script.submits)) == ("succeeded", 1)


def test_a_flood_writes_nothing_and_prompts_one_read(world):
    hook = hook_of(world)
    queued(world, says("running"))
    world.client.post(hook, {"id": "job-1"}, JSON)
    with CaptureQueriesContext(connection) as queries:
        for number in range(20):
            world.client.post(hook, {"id": f"job-{number % 2}"}, JSON)
        assert {query["sql"].split()[0] for query in queries} == {"SELECT"}
    world.run(10)
    assert len(world.script.reads()) == 1


def test_a_large_callback_is_refused(stage):
    hook = stage.define(hook={"id": "body.id"})["hook_url"]
    response = stage.installation.http.post(hook, json={"id": "job-1", "logs": "x" * 1024 * 1024})
    assert (response.status_code, response.json()["code"]) == (413, "too_large")
    assert stage.installation.http.post(hook, json={"id": "job-1"}).status_code == 200
