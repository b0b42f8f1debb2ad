"""Batches in the real server."""

from concurrent.futures import ThreadPoolExecutor

from tests.money.support import COST, VIDEO
from tests.support.machine import keep_clear_of_midnight
from tests.support.script import succeeds


def test_of_batches_that_race_for_one_budget_one_is_stored_and_a_wait_ends_with_it(stage):
    stage.define(cost=COST)
    for number in (1, 2, 3):
        stage.script.job(number, succeeds())
    token = stage.installation.token("client", stage.name)
    stage.installation.query(f"UPDATE tasks_app_token SET budget = '1/day' WHERE name = '{stage.name}' RETURNING id")
    order = {"provider": stage.name, "items": [{"input": VIDEO}] * 3}
    keep_clear_of_midnight(30)
    with ThreadPoolExecutor(4) as threads:
        replies = list(threads.map(lambda _: stage.api("POST", "/batches", order, token=token), range(4)))
    assert sorted(reply.status_code for reply in replies) == [201, 409, 409, 409]
    (listed,) = stage.ok("GET", "/batches", token=token)["items"]
    batch = stage.ok("GET", f"/batches/{listed['id']}?wait=50", token=token)
    assert (batch["terminal"], batch["counts"]["succeeded"], len(stage.script.submits)) == (True, 3, 3)
