"""The vendors' own clients against the stand-ins, so that a stand-in cannot share a preset's mistake unseen."""

import ssl
import sys

import httpx
import pytest

from tests.providers.vendors.ark import Ark
from tests.providers.vendors.base import CONTENT, KEY
from tests.providers.vendors.dashscope import DashScope
from tests.providers.vendors.fal import Fal
from tests.providers.vendors.hiapi import UNFINISHED, HiApi
from tests.providers.vendors.replicate import Replicate
from tests.providers.vendors.runway import Runway
from tests.support.machine import loopback_certificate
from tests.support.server import ScriptedServer


@pytest.fixture(autouse=True)
def _no_proxy_and_no_settings_of_the_developer(monkeypatch, tmp_path):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("HOME", str(tmp_path))


def downloads(link):
    return httpx.get(link).content == CONTENT


def test_replicate(server):
    import replicate
    from replicate.exceptions import ModelError, ReplicateError

    vendor, client = Replicate(server), replicate.Client(KEY, base_url=server.url)
    client.poll_interval = 0.01
    vendor.tell("succeeds", "fails")
    [image] = client.run("OWNER/MODEL", {"story": "succeeds"}, wait=False)
    assert downloads(image)
    with pytest.raises(ModelError, match="No memory"):
        client.run("OWNER/MODEL", {"story": "fails"}, wait=False)

    vendor.allow_cancel(vendor.job_id("to-cancel"))
    prediction = client.predictions.create("5c7d", {"story": "to-cancel"})
    prediction.cancel()
    assert client.predictions.get(prediction.id).status == "canceled"

    vendor.most_in_a_page = 2
    listed = [(it.status, it.input["story"]) for page in replicate.paginate(client.predictions.list) for it in page]
    assert listed == [("canceled", "to-cancel"), ("failed", "fails"), ("succeeded", "succeeds")]

    vendor.refusal = vendor.no_credit
    with pytest.raises(ReplicateError) as refusal:
        client.predictions.create("5c7d", {})
    assert (refusal.value.status, refusal.value.title, vendor.strays) == (402, "Insufficient credit", [])


@pytest.fixture
def https_server(tmp_path, monkeypatch):
    certificate, key = loopback_certificate(tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server = ScriptedServer(context)
    yield server
    server.close()


@pytest.fixture
def fal_client(https_server, monkeypatch):
    """It speaks only https, and reads its hosts as it is imported."""
    for variable in ("FAL_RUN_HOST", "FAL_QUEUE_RUN_HOST"):
        monkeypatch.setenv(variable, https_server.url.removeprefix("https://"))
    for name in [name for name in sys.modules if name.partition(".")[0] == "fal_client"]:
        monkeypatch.delitem(sys.modules, name)
    import fal_client

    assert f"{https_server.url}/" == fal_client.client.QUEUE_URL_FORMAT
    return fal_client


def test_fal(https_server, fal_client):
    vendor, client = Fal(https_server), fal_client.SyncClient(KEY)
    vendor.tell("succeeds", "model-error", "platform-error")
    handle = client.submit("fal-ai/flux/dev", {"story": "succeeds"})
    states = [type(state).__name__ for state in handle.iter_events(interval=0.01)]
    assert states == ["Queued", "InProgress", "Completed"]
    assert downloads(handle.get()["images"][0]["url"])
    with pytest.raises(fal_client.FalClientHTTPError) as failure:
        client.subscribe("fal-ai/flux/dev", {"story": "model-error"})
    assert (failure.value.status_code, failure.value.message[0]["type"]) == (500, "internal_server_error")
    with pytest.raises(fal_client.FalClientHTTPError) as failure:
        client.subscribe("fal-ai/flux/dev", {"story": "platform-error"})
    assert failure.value.error_type == "request_timeout"

    # Given only an id, it builds the URLs that the preset falls back on.
    watched = vendor.job_id("watched")
    vendor.allow_cancel(watched)
    client.cancel("fal-ai/flux/dev", watched)
    assert client.status("fal-ai/flux/dev", watched).error_type == "client_cancelled"

    vendor.refusal = vendor.no_credit[0]
    with pytest.raises(fal_client.FalClientHTTPError, match="Exhausted balance"):
        client.submit("fal-ai/flux/dev", {})
    assert vendor.strays == []


def test_runway(server, monkeypatch):
    import runwayml

    for name in ("POLL_TIME", "POLL_JITTER"):  # else it sleeps 6 s before each read
        monkeypatch.setattr(f"runwayml.lib.polling.{name}", 0)
    vendor = Runway(server)
    client = runwayml.RunwayML(api_key=KEY, base_url=server.url, _strict_response_validation=True)

    def create(story):
        order = {"model": "veo3.1", "prompt_text": "a kite", "ratio": "1280:720"}
        return client.text_to_video.create(**order, extra_body={"story": story})

    vendor.tell("succeeds", "unsafe")
    assert downloads(create("succeeds").wait_for_task_output().output[0])
    with pytest.raises(runwayml.TaskFailedError) as failure:
        create("unsafe").wait_for_task_output()
    assert failure.value.task_details.failure_code == "SAFETY.INPUT.IMAGE"

    vendor.allow_cancel(vendor.job_id("to-cancel"))
    job = create("to-cancel").id
    assert client.tasks.retrieve(job).progress == 0.5
    client.tasks.delete(job)
    with pytest.raises(runwayml.NotFoundError):
        client.tasks.retrieve(job)

    vendor.refusal = vendor.no_credit
    with pytest.raises(runwayml.BadRequestError, match="enough credits"):
        create("succeeds")
    assert vendor.strays == []


def test_dashscope(server, monkeypatch):
    import dashscope
    from dashscope.v2.errors import PermissionDeniedError

    vendor = DashScope(server)
    client = dashscope.Client(api_key=KEY, base_url=server.url + vendor.path)

    def create(jobs, model, story):
        return jobs.create(model=model, prompt="a kite", extra_input={"story": story})

    videos, images = client.videos.jobs, client.images.jobs
    vendor.tell("succeeds", "images", "choices")
    assert downloads(videos.wait(create(videos, "wan2.2-t2v-plus", "succeeds"), poll_interval=0.01).video_url)
    for model, story, count in (("wan2.2-t2i-flash", "images", 1), ("wan2.6-t2i", "choices", 2)):
        links = images.wait(create(images, model, story), poll_interval=0.01).image_urls
        assert list(map(downloads, links)) == [True] * count
    assert vendor.submits[-1].route.endswith("/image-generation/generation")

    vendor.allow_cancel(job := vendor.job_id("to-cancel"))
    videos.cancel(job)
    assert videos.fetch(job).output["task_status"] == "CANCELED"
    # The older client passes the reference's reply on as it is. The newer one looks for the tasks under another name.
    monkeypatch.setattr(dashscope, "base_http_api_url", server.url + vendor.path)
    listed = dashscope.VideoSynthesis.list(page_no=2, page_size=2, api_key=KEY).output["data"]
    assert videos.list().total == 3
    assert [(it["task_id"], it["status"]) for it in listed] == [(vendor.job_id("succeeds"), "SUCCEEDED")]

    vendor.refusal = vendor.no_credit[0]
    with pytest.raises(PermissionDeniedError) as refusal:
        create(videos, "wan2.2-t2v-plus", "succeeds")
    assert (refusal.value.code, vendor.strays) == ("Arrearage", [])


def test_ark(server):
    import volcenginesdkarkruntime
    from volcenginesdkarkruntime._exceptions import ArkPermissionDeniedError

    vendor = Ark(server)
    tasks = volcenginesdkarkruntime.Ark(api_key=KEY, base_url=server.url + vendor.path).content_generation.tasks

    def create(story):
        content = [{"type": "text", "text": "a kite"}]
        return tasks.create(model="seedance", content=content, extra_body={"story": story}).id

    vendor.tell("succeeds", "3d", "fails")
    job = create("succeeds")
    reads = [tasks.get(task_id=job) for _ in range(3)]
    assert [read.status for read in reads] == ["queued", "running", "succeeded"]
    assert downloads(reads[-1].content.video_url)
    assert downloads(tasks.get(task_id=create("3d")).content.file_url)
    assert tasks.get(task_id=create("fails")).error.code == "OutputVideoSensitiveContentDetected"

    vendor.allow_cancel(job := vendor.job_id("to-cancel"))
    tasks.delete(task_id=job)
    assert tasks.get(task_id=job).status == "cancelled"
    failed, done = tasks.list(task_ids=[vendor.job_id("fails"), vendor.job_id("succeeds")]).items
    assert (failed.status, downloads(done.content.video_url)) == ("failed", True)

    vendor.refusal = vendor.no_credit[0]
    with pytest.raises(ArkPermissionDeniedError) as refusal:
        create("succeeds")
    assert (refusal.value.code, vendor.strays) == ("AccountOverdueError", [])


def test_hiapi(server):
    import hiapi

    vendor, tasks, words = HiApi(server), hiapi.HiAPI(KEY, base_url=server.url).tasks, []
    vendor.tell("succeeds", "times-out", "gone")
    done = tasks.run(**vendor.input("succeeds"), poll_interval=0.01, on_update=lambda task: words.append(task.status))
    assert words == [*UNFINISHED, "success"]
    assert [(downloads(file.url), file.expire_at) for file in done.output] == [(True, 1893456000)]
    with pytest.raises(hiapi.TaskFailed) as failure:
        tasks.run(**vendor.input("times-out"), poll_interval=0.01)
    assert failure.value.code == "TASK_TIMEOUT"
    assert [tasks.list(page=page, size=1).items for page in (1, 2, 3)] == [[failure.value.task], [done], []]

    assert tasks.create(**vendor.input("lost"), idempotency_key="once").idempotent_replay
    with pytest.raises(hiapi.IdempotencyKeyMismatchError):
        tasks.create(**vendor.input("succeeds"), idempotency_key="once")
    assert vendor.billed == ["succeeds", "times-out", "lost"]
    with pytest.raises(hiapi.InvalidRequestError):
        tasks.create(model="good", input={"callback": "misplaced"})
    with pytest.raises(hiapi.NotFoundError):
        tasks.retrieve(vendor.job_id("gone"))

    for answer in (vendor.no_credit, vendor.bad_key):
        vendor.refusal = answer
        with pytest.raises(hiapi.APIError) as refusal:
            tasks.create(**vendor.input("succeeds"))
        assert refusal.value.status == answer.code
    assert vendor.strays == []
