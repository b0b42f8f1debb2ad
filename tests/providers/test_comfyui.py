"""What the ComfyUI presets send, and what becomes of a result's links."""

import httpx

from tests.providers.vendors.comfyui import OUTPUTS, ComfyUI
from tests.support.script import Answer


def test_a_callers_client_id_is_kept_so_that_its_socket_hears_of_the_job(world):
    vendor = ComfyUI(world.script)
    vendor.install_at(world)
    for name, client_id in (("own", "editor-7"), ("blank", "")):
        world.submit(vendor.input(name) | {"client_id": client_id})
    world.run()
    assert [submit.json["client_id"] for submit in vendor.submits] == ["editor-7", "longwatch"]


def test_the_faults_of_one_attempt_do_not_flag_the_next(world):
    vendor = ComfyUI(world.script)
    vendor.install_at(world)
    first = vendor.job_id("faulty-node")
    vendor.script(first, vendor.stories(first)["fails"])
    task = world.submit(vendor.input("faulty-node"))
    world.run(10)
    vendor.job_id = lambda name: "second"
    vendor.accepted = lambda job: Answer(body={"prompt_id": job, "node_errors": {}})
    vendor.jobs.on(vendor.read("second"), Answer(body=vendor.completed("second", OUTPUTS)))
    world.act(task, "retry")
    world.run(10)
    assert world.state(task) == "succeeded"


def test_a_link_serves_its_file_to_all_but_another_sites_page(server):
    links = [file["url"] for file in ComfyUI(server).stories("job")["succeeds"].result["files"]]
    with httpx.Client(trust_env=False) as client:
        assert [client.get(link).headers["content-type"] for link in links] == ["image/png", "video/mp4"]
        assert client.get(links[0], headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
