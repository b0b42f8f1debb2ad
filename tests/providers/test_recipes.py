"""The definitions in docs/recipes.md, as they are printed there, against scripted replies."""

import re
import tomllib
from pathlib import Path

import httpx
import pytest

from tasks_app.models import ProviderState
from tasks_app.rules.admission import Blocker
from tests.providers.vendors.identity import CLIENT_SECRET, Identity
from tests.support.script import HANG_UP, Answer

PAGE = (Path(__file__).parents[2] / "docs" / "recipes.md").read_text()
RECIPES = tomllib.loads("\n".join(re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL)))["providers"]
DEPLOYMENT = RECIPES["prefect"]["workloads"][0]
HITS = {"timed_out": False, "_shards": {"total": 2, "failed": 0}, "hits": {"hits": [{"_id": "kite"}]}}
SEARCHING = Answer(body={"id": "Fm9=", "is_running": True, "is_partial": True, "response": HITS})
SEARCH = "/_async_search/Fm9%3D"
JOBS = "/services/data/v62.0/jobs/query"
ROWS = '"Id"\n"001"\n'


def follow(world, name, secret, **changes):
    """Stores a recipe, with the world's scripted server for its host."""
    recipe = RECIPES[name]
    base_url = world.script.url + httpx.URL(recipe["base_url"]).path
    world.ok("PUT", f"/providers/{world.name}", recipe | {"base_url": base_url, "secret": secret} | changes)


def test_every_recipe_is_tested_here():
    assert list(RECIPES) == ["prefect", "elasticsearch", "salesforce"]


def test_prefects_lost_answer_is_sent_again_under_the_same_key(world):
    follow(world, "prefect", "admin:a-password")
    route, done = f"POST /api/deployments/{DEPLOYMENT}/create_flow_run", {"type": "COMPLETED", "message": None}
    world.script.on(route, HANG_UP, Answer(body={"id": "run-1"}))
    world.script.on(
        "GET /api/flow_runs/run-1", *(Answer(body={"state": state}) for state in ({"type": "PENDING"}, done))
    )
    task = world.submit({"parameters": {"day": 3}}, workload=DEPLOYMENT)
    world.run(60)
    assert (world.state(task), world.get(task)["result"]) == ("succeeded", done)
    sent = {"parameters": {"day": 3}, "idempotency_key": world.row(task).key}
    assert [request.json for request in world.script.to(route)] == [sent, sent]


def search(world, *answers):
    follow(world, "elasticsearch", "a2l0ZTpzZWNyZXQ=")
    world.script.on("POST /logs-2030/_async_search", answers[0])
    world.script.on(f"GET {SEARCH}", *answers[1:] or answers)
    task = world.submit({"query": {"match_all": {}}}, workload="logs-2030")
    world.run(30)
    return task


@pytest.mark.parametrize("at_once", [True, False])
@pytest.mark.parametrize(
    ("response", "state"),
    [
        (HITS, "succeeded"),
        (HITS | {"timed_out": True}, "succeeded result_partial"),
        (HITS | {"_shards": {"total": 2, "failed": 1}}, "succeeded result_partial"),
    ],
)
def test_a_search_ends_alike_with_an_id_or_without(world, at_once, response, state):
    ended = Answer(body={"is_running": False, "is_partial": False, "response": response})
    task = search(world, ended) if at_once else search(world, SEARCHING, SEARCHING, ended)
    assert (world.state(task), world.get(task)["result"]) == (state, response)
    assert len(world.script.seen) == (1 if at_once else 3)


def test_a_search_that_fails_later_ends_its_task(world):
    error = {"type": "status_exception", "reason": "error while executing search"}
    task = search(
        world, SEARCHING, Answer(500, {"id": "Fm9=", "is_running": False, "is_partial": True, "error": error})
    )
    assert (world.state(task), world.get(task)["error"]["detail"]) == ("failed", error)


def test_a_search_is_cancelled_by_deleting_it(world):
    task = search(world, SEARCHING)
    world.script.on(f"DELETE {SEARCH}", Answer(body={"acknowledged": True}))
    world.act(task, "cancel")
    world.script.on(f"GET {SEARCH}", Answer(404, {"error": {"type": "resource_not_found_exception"}}))
    world.run(30)
    assert world.state(task) == "cancelled"


@pytest.mark.parametrize(
    ("locator", "state", "next_locator"),
    [("null", "succeeded", None), ("MTAwMDA", "succeeded result_partial", "MTAwMDA")],
)
def test_salesforces_first_page_is_whole_only_if_it_is_the_last(world, locator, state, next_locator):
    auth = RECIPES["salesforce"]["auth"] | {"token_url": Identity(world.script).url}
    follow(world, "salesforce", CLIENT_SECRET, auth=auth)
    over_the_limit = Answer(403, [{"errorCode": "REQUEST_LIMIT_EXCEEDED", "message": "TotalRequests Limit exceeded."}])
    world.script.on(f"POST {JOBS}", over_the_limit, Answer(body={"id": "750R", "state": "UploadComplete"}))
    world.script.on(f"GET {JOBS}/750R", Answer(body={"state": "InProgress"}), Answer(body={"state": "JobComplete"}))
    page = Answer(body=ROWS.encode(), headers={"Content-Type": "text/csv", "Sforce-Locator": locator})
    world.script.on(f"GET {JOBS}/750R/results", page)
    task = world.submit({"operation": "query", "query": "SELECT Id FROM Account"})
    world.run()
    assert {wait.by for wait in ProviderState.objects.get().admission.waits()} == {Blocker.PROVIDER_BUSY}
    world.run(120)
    assert (world.state(task), world.get(task)["result"]) == (state, {"csv": ROWS, "next_locator": next_locator})
