"""A provider's own retry call, where it gives a new id."""

import pytest

from tasks_app.tasks.orders import order_of
from tests.support.caller import DEFINITION
from tests.support.script import GONE, Answer, fails, succeeds

READ = DEFINITION["read"]
SUBMIT = DEFINITION["submit"]
RETRY = {"url": "/jobs/{id}/retry", "id": "body.id"}


def test_a_retry_that_gives_a_new_id_is_followed_there_and_counts_as_a_new_job(world):
    world.script.on("POST /jobs", Answer(202, {"id": "job-1", "at": "/jobs/job-1", "region": "eu"}))
    world.script.on("POST /jobs/job-1/retry", Answer(200, {"id": "job-2"}))
    world.script.job(2, succeeds())
    read = {key: READ[key] for key in READ if key != "url"} | {"url_from": "kept.at", "fallback_url": "/jobs/{id}"}
    task = world.play(
        fails(), retry=RETRY, read=read, submit=SUBMIT | {"keep": {"at": "body.at", "region": "body.region"}}
    )
    world.run(10)
    world.act(task, "retry")
    world.run(10)
    row = world.row(task)
    assert (row.status, row.provider_task_id, row.kept) == ("succeeded", "job-2", {"region": "eu"})
    assert order_of(row).accepted == 2


def test_a_short_id_takes_along_only_the_kept_values_that_name_it(world):
    world.script.on("POST /jobs", Answer(202, {"id": 1, "at": "/v1/jobs/1", "region": "eu-west-1"}))
    world.script.on("GET /jobs/1", fails())
    world.script.on("POST /jobs/1/retry", Answer(200, {"id": 2}))
    task = world.play(GONE, retry=RETRY, submit=SUBMIT | {"keep": {"at": "body.at", "region": "body.region"}})
    world.run(10)
    world.act(task, "retry")
    world.run(1)
    assert world.row(task).kept == {"region": "eu-west-1"}


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"auth": {"prefix": "Token {secret}"}}, "auth.prefix has {secret}, which is not replaced"),
        ({"cancel": {"url_from": "'/stop?key={secret}'"}}, "cancel.url_from has {secret}"),
        ({"retry": RETRY, "read": {"url_from": "kept.at", "status": "body.status"}}, "does not renew"),
        ({"submit": SUBMIT | {"idempotency_field": "body.request_id"}}, "and not a path"),
    ],
)
def test_a_key_that_would_not_do_what_it_seems_to_is_pointed_out(world, keys, said):
    assert said in world.api("PUT", "/providers/acme", {"base_url": world.script.url, **DEFINITION, **keys}).text


def test_such_a_retry_with_no_id_in_its_answer_stays_in_doubt(world):
    world.script.on("POST /jobs/job-1/retry", Answer(200, {}))
    task = world.play(fails(), retry=RETRY)
    world.run(10)
    world.act(task, "retry")
    world.run(60)
    assert world.state(task) == "pending submit_uncertain"
    world.act(task, "abandon", reason="It is not at the provider.")
    assert order_of(world.row(task)).uncertain == 1
