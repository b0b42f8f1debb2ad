"""The workloads and callbacks of the presets for images and video, on a moved clock."""

import pytest

from tests.providers.vendors.base import KEY, install
from tests.providers.vendors.dashscope import SERVICES, DashScope
from tests.providers.vendors.replicate import Replicate
from tests.providers.vendors.runway import Runway
from tests.support.script import Answer, says


def submit_as_an_application(world, vendor, workload):
    task = {"provider": world.name, "input": vendor.input("succeeds"), "workload": workload}
    return world.api("POST", "/tasks", task, role="client")


@pytest.mark.parametrize(
    ("stand_in", "workload"),
    [
        *((Runway, workload) for workload in ("text_to_speech", "generate/video", "recipes/product_ad")),
        *((DashScope, workload) for workload in SERVICES[1:]),
    ],
)
def test_an_application_reaches_each_kind_of_endpoint(world, stand_in, workload):
    vendor = stand_in(world.script)
    vendor.install_at(world)
    vendor.tell("succeeds")
    task = submit_as_an_application(world, vendor, workload).json()["id"]
    world.run(30)
    assert world.state(task) == "succeeded"
    assert vendor.submits[0].route.endswith(f"/{workload}")


@pytest.mark.parametrize("workload", ["uploads", "organization/usage", "generate/../organization/usage"])
def test_an_application_reaches_nothing_else_at_runway(world, workload):
    vendor = Runway(world.script)
    vendor.install_at(world)
    assert submit_as_an_application(world, vendor, workload).status_code in (403, 422)


@pytest.mark.parametrize(
    ("workload", "app"),
    [
        ("fal-ai/flux/dev/image-to-image", "fal-ai/flux"),
        ("workflows/acme/kite-maker", "workflows/acme/kite-maker"),
        ("comfy/acme/kite-maker/fast", "comfy/acme/kite-maker"),
    ],
)
def test_a_watched_id_is_read_at_its_fal_app(world, workload, app):
    install(world, "fal", KEY)
    world.script.on(f"GET /{app}/requests/r-1/status", says("COMPLETED"))
    world.script.on(f"GET /{app}/requests/r-1", Answer(body={"text": "a kite"}))
    task = world.watch("r-1", workload=workload)
    world.run(2)
    assert world.get(task)["result"] == {"text": "a kite"}


def test_replicate_is_not_offered_a_callback_that_it_would_refuse(world, settings):
    settings.PUBLIC_URL = settings.SITE_URL = "http://watch.example.com"
    vendor = Replicate(world.script)
    vendor.install_at(world)
    vendor.tell("succeeds")
    task = world.submit(vendor.input("succeeds"), workload="OWNER/MODEL")
    world.run(30)
    assert world.state(task) == "succeeded"
