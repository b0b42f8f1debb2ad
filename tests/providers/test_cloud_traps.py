"""What the presets of Azure and Google do with submits and ids that are out of the ordinary, on a moved clock."""

import httpx
import pytest

from tasks_app.providers.presets import preset_named
from tests.providers.vendors import azure, google
from tests.providers.vendors.base import Story
from tests.support.script import Answer

each_form = pytest.mark.parametrize("stand_in", [azure.AsyncOperation, azure.Location])


def installed(world, stand_in):
    vendor = stand_in(world.script)
    vendor.install_at(world)
    return vendor


def submit(world, vendor, answer):
    """Runs a task whose submit gets this answer."""
    vendor.accepted = lambda job: answer
    task = world.submit(vendor.input("any"), workload=preset_named(vendor.preset).example_workload)
    world.run(60)
    assert vendor.strays == []
    return task


@each_form
@pytest.mark.parametrize(("word", "state"), [("Succeeded", "succeeded"), (None, "succeeded"), ("Failed", "failed")])
def test_a_resource_that_is_done_at_once_ends_its_task(world, stand_in, word, state):
    vendor = installed(world, stand_in)
    task = submit(world, vendor, Answer(200, vendor.state(word)))
    assert world.state(task) == state
    assert world.get(task)["result"] == (vendor.state(word) if state == "succeeded" else None)


@each_form
def test_with_neither_header_the_resource_itself_is_read(world, stand_in):
    vendor = installed(world, stand_in)
    read = f"GET {vendor.resource}?{azure.VERSION}"
    vendor.jobs.on(read, *(Answer(body=vendor.state(word)) for word in ("Creating", "Succeeded")))
    task = submit(world, vendor, Answer(201, vendor.state("Creating")))
    assert (world.state(task), len(world.script.to(read))) == ("succeeded", 2)


@each_form
@pytest.mark.parametrize(
    "answer", [azure.WAITS, Answer(200, b"<html>Sign in</html>"), Answer(200, {"error": {"a": 1}})]
)
def test_an_answer_with_no_url_and_no_ending_is_uncertain(world, stand_in, answer):
    assert world.state(submit(world, installed(world, stand_in), answer)) == "pending submit_uncertain"


@each_form
@pytest.mark.parametrize("form", ["monitor", "location"])
def test_a_signed_url_of_either_form_can_be_attached(world, stand_in, form):
    vendor = installed(world, stand_in)
    task, job = submit(world, vendor, Answer(hang_up=True)), vendor.job_id("found")
    replies = [{"status": "InProgress"}, {"status": "Succeeded"}] if form == "monitor" else [azure.WAITS, {"keys": []}]
    vendor.script(job, Story(replies, "succeeded"))
    assert world.act(task, "attach", provider_task_id=job)["status"] == "running"
    world.run(60)
    assert (world.state(task), len(job) > 3000) == ("succeeded", True)


def test_an_operation_that_is_done_at_once_needs_no_name(world):
    task = submit(world, installed(world, google.Operation), Answer(body={"done": True, "response": {"id": "7"}}))
    assert (world.state(task), world.get(task)["result"]) == ("succeeded", {"id": "7"})


def test_an_interaction_runs_in_the_background_whatever_its_input_says(world):
    vendor = installed(world, google.Interactions)
    world.submit(vendor.input("any") | {"background": False, "stream": True})
    world.run()
    assert [(sent.json["background"], sent.json["stream"]) for sent in vendor.submits] == [(True, False)]


def test_geminis_callback_prompts_a_read(world):
    vendor = google.Interactions(world.script)
    hook_url = vendor.install_at(world, initial_delay=25)["hook_url"]
    vendor.allow_cancel(job := vendor.job_id("any"))
    task = world.submit(vendor.input("any"))
    world.run(2)
    callback = {"type": "interaction.completed", "data": {"id": job}}
    world.client.post(httpx.URL(hook_url).path, callback, "application/json")
    world.run(2)
    assert world.state(task) == "running"


@pytest.mark.parametrize("name", ["google-vertex", "veo-vertex"])
@pytest.mark.parametrize("location", ["us", "eu"])
def test_vertexs_multi_regions_have_hosts_of_their_own(name, location):
    table = preset_named(name).tables({"project": "acme", "location": location})["providers"][name]
    assert table["base_url"] == f"https://aiplatform.{location}.rep.googleapis.com/v1"
