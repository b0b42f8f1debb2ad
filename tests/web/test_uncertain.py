import pytest

from tests.desk.pages import hidden_fields
from tests.support.script import Answer, says


@pytest.fixture
def task(world):
    world.script.on("POST /jobs", Answer(502, {"trace": "req-77"}))
    task = world.play(says("running"))
    world.run(5)
    return task


def test_the_queue_has_what_it_takes_to_find_the_job(world, task, person):
    page = person("operator").get("/tasks/uncertain/").text
    for part in (task, "POST http", "a red kite", "2030-01-07 09:00:00 UTC", "502", "req-77"):
        assert part in page
    assert world.row(task).key not in page  # the provider was never given it
    assert person("support").get("/tasks/uncertain/").status_code == 403


def test_only_an_id_that_the_provider_knows_is_attached(world, task, person):
    client, url = person("operator"), f"/tasks/uncertain/{task}/attach/"
    refused = client.post(url, {"provider_task_id": "job-5", "attempt": 1})
    assert (refused.status_code, world.state(task)) == (409, "pending submit_uncertain")
    assert "does not know that id" in refused.text
    shown = client.post(url, {"provider_task_id": " job-1 ", "attempt": 1})
    assert ("What the provider has" in shown.text, world.state(task)) == (True, "pending submit_uncertain")
    assert client.post(url, hidden_fields(shown))["HX-Reswap"] == "delete"
    assert world.state(task) == "running"
    assert "No submit is in doubt" in client.get("/tasks/uncertain/").text


@pytest.mark.parametrize(("is_attached_meanwhile", "state"), [(False, "abandoned"), (True, "running")])
def test_an_admin_abandons_only_what_is_still_uncertain(world, task, person, is_attached_meanwhile, state):
    url = f"/tasks/uncertain/{task}/abandon/"
    form = hidden_fields(person("admin").get("/tasks/uncertain/")) | {"reason": "not in their console"}
    assert person("operator").post(url, form).status_code == 403
    if is_attached_meanwhile:
        world.act(task, "attach", provider_task_id="job-1")
    assert person("admin").post(url, form).status_code == (409 if is_attached_meanwhile else 200)
    assert world.state(task) == state
    assert person("admin").post(url, form).status_code == 409
