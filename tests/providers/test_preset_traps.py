"""What the presets do about callbacks, unsafe cancels, typed ids and time, on a moved clock."""

import json

import httpx
import pytest

from tasks_app.providers.definition import Definition
from tasks_app.providers.presets import preset_named
from tasks_app.rules.profile import Profile
from tests.providers.vendors.base import KEY, install
from tests.providers.vendors.identity import CLIENT_SECRET, Identity, key_file
from tests.support.script import HANG_UP, Answer, says

HOOKS = {
    "hiapi": ("", lambda sent: sent.json["callback"]["url"], {"taskId": "job-1"}),
    "replicate": ("/v1", lambda sent: sent.json["webhook"], {"id": "job-1"}),
    "volcengine-ark": ("", lambda sent: sent.json["callback_url"], {"id": "job-1"}),
    "fal": ("", lambda sent: httpx.URL(sent.route.split()[1]).params["fal_webhook"], {"request_id": "job-1"}),
    "openai-batch": ("/v1", None, {"id": "event-1", "data": {"id": "job-1"}}),
}


def submit_example(world, name):
    preset = preset_named(name)
    return world.submit(json.loads(preset.example_input), workload=preset.example_workload)


def shipped(name):
    preset = preset_named(name)
    tables = preset.tables(preset.example_values)
    table = tables["providers"][name]
    definition = Definition.parse({key: table[key] for key in table if key != "samples"})
    return definition, Profile.parse(tables["profiles"].get(definition.profile, {}))


@pytest.mark.parametrize("name", HOOKS)
def test_a_callback_is_asked_for_and_only_prompts_a_read(world, settings, name):
    settings.PUBLIC_URL = settings.SITE_URL = "https://watch.example.com"
    path, callback_in, callback = HOOKS[name]
    hook_url = install(world, name, KEY, path=path, profile={"initial_delay": 25})["hook_url"]
    world.script.otherwise = Answer(body={"id": "job-1", "request_id": "job-1", "data": {"taskId": "job-1"}})
    task = submit_example(world, name)
    world.run(2)
    [sent] = world.script.seen
    assert callback_in is None or callback_in(sent) == hook_url
    world.client.post(httpx.URL(hook_url).path, callback | {"status": "succeeded"}, "application/json")
    world.run(2)
    assert (len(world.script.seen), world.state(task)) == (2, "queued")


def test_a_cancel_that_would_erase_finished_work_is_not_sent(world):
    install(world, "volcengine-ark", KEY)
    world.script.on("GET /contents/generations/tasks/cgt-1", says("queued"), says("running"))
    task = world.watch("cgt-1")
    world.run()
    assert world.refusal(task, "cancel") == "cancel_unsafe"
    assert {request.route.split()[0] for request in world.script.seen} == {"GET"}


def test_a_recheck_renews_runways_links(world):
    install(world, "runway", KEY)
    world.script.on("GET /v1/tasks/1", *(says("SUCCEEDED", output=links) for links in (["old"], ["new"], [])))
    task = world.watch("1")
    world.run()
    assert [world.act(task, "recheck")["result"] for _ in range(2)] == [["new"], ["new"]]


def test_a_replicate_version_needs_no_workload(world):
    install(world, "replicate", KEY, path="/v1")
    world.submit({"version": "5c7d", "input": {}})
    world.run()
    assert [request.route for request in world.script.seen] == ["POST /v1/predictions"]


def test_a_typed_id_cannot_name_any_resource_that_the_key_can_read(world):
    identity = Identity(world.script)
    install(world, "azure-location", CLIENT_SECRET, token_url=identity.url)
    vault = f"{world.script.url}/subscriptions/1/resourceGroups/prod/providers/Microsoft.KeyVault/vaults/main"
    response = world.api("POST", "/tasks", {"provider": world.name, "provider_task_id": vault})
    assert (response.status_code, response.json()["message"][:32]) == (422, "provider_task_id: must look like")
    world.script.otherwise = HANG_UP
    task = submit_example(world, "azure-location")
    world.run()
    assert world.api("POST", f"/tasks/{task}/attach", {"provider_task_id": vault}).status_code == 422


def test_an_attached_id_is_read_though_nothing_was_kept(world):
    install(world, "fal", KEY)
    world.script.on("POST /fal-ai/flux/dev", HANG_UP)
    world.script.on("GET /fal-ai/flux/requests/r-1/status", says("COMPLETED"))
    world.script.on("GET /fal-ai/flux/requests/r-1", Answer(body={"seed": 4}))
    task = submit_example(world, "fal")
    world.run()
    assert world.act(task, "attach", provider_task_id="r-1")["result"] == {"seed": 4}


def test_a_key_in_the_query_is_trusted_only_for_its_time(world):
    install(
        world,
        "google-dataproc",
        key_file(Identity(world.script).url),
        path="/v1",
        profile={"deadline": 86400, "initial_delay": 200, "max_delay": 200},
    )
    world.script.otherwise = Answer(503, {})
    task = submit_example(world, "google-dataproc")
    world.run(4000)
    sends = [request for request in world.script.seen if "requestId" in request.route]
    assert (world.state(task), len({request.route for request in sends})) == ("pending submit_uncertain", 1)
    assert 1000 < sends[-1].at < 1800


def test_a_google_method_that_is_not_long_running_gives_no_id(world):
    install(world, "google-operation", key_file(Identity(world.script).url))
    world.script.otherwise = Answer(body={"name": "projects/1/locations/us/customJobs/2"})
    task = submit_example(world, "google-operation")
    world.run()
    assert world.state(task) == "pending submit_uncertain"


def test_a_large_result_can_be_read_back_whatever_functions_made_it(world):
    read = {"url": "/jobs/{id}", "status": "body.status", "result": "split(body.text, ',')"}
    task = world.play(says("succeeded", text="ab," * 9000), read=read)
    world.run(2)
    assert world.get(task)["result"] == ["ab"] * 9000 + [""]


@pytest.mark.parametrize(
    ("name", "workload", "profile"),
    [
        ("google-operation", "projects/1/locations/us/endpoints/2:deployModel", "vertex-deploy"),
        ("google-operation", "projects/1/regions/us-east1/clusters", "dataproc-cluster"),
        ("google-operation", "projects/1/locations/us/models:upload", "google-operation"),
        ("google-vertex", "endpoints/2:deployModel", "vertex-deploy"),
        ("google-dataproc", "", "dataproc-cluster"),
    ],
)
def test_googles_workloads_have_their_own_profiles(name, workload, profile):
    assert shipped(name)[0].profile_for(workload) == profile


@pytest.mark.parametrize(("name", "remembered"), [("rclone", 60), ("fal", 360), ("replicate", 3600)])
def test_reads_come_well_before_the_vendor_forgets(name, remembered):
    profile = shipped(name)[1]
    assert max(profile.max_delay, profile.follow_up_interval) * (1 + profile.jitter) < remembered / 2


@pytest.mark.parametrize(
    ("name", "slowest"), [("muse2api", 1200), ("openai-batch", 86400), ("anthropic-batches", 86400)]
)
def test_the_deadline_outlasts_the_vendors_own(name, slowest):
    assert shipped(name)[1].deadline > slowest
