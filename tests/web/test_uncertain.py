import pytest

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
    assert client.post(url, {"provider_task_id": " job-1 ", "attempt": 1})["HX-Reswap"] == "delete"
    assert world.state(task) == "running"
    assert "No submit is in doubt" in client.get("/tasks/uncertain/").text


def test_an_admin_abandons_only_what_is_still_uncertain(world, task, person):
    url, form = f"/tasks/uncertain/{task}/abandon/", {"reason": "not in their console"}
    assert person("operator").post(url, form).status_code == 403
    assert person("admin").post(url, form).status_code == 200
    assert world.state(task) == "abandoned"
    assert person("admin").post(url, form).status_code == 404
