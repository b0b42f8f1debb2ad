"""The vendors' own SDKs, unmodified, against the stand-ins of Azure, Google, OpenAI and Anthropic."""

import pytest

from tests.providers.vendors import azure, batches, google
from tests.providers.vendors.base import KEY

TOKEN = "access-token-for-an-sdk"


@pytest.fixture
def stand_in(server, monkeypatch):
    """Starts a stand-in that knows some stories, and at the end checks that it got no call that it does not know."""
    monkeypatch.setenv("no_proxy", "*")
    started = []

    def start(vendor_class, *stories):
        started.append(vendor := vendor_class(server))
        for story in stories:
            job = vendor.job_id(story)
            vendor.script(job, vendor.stories(job)[story])
        if vendor.identity:
            vendor.identity.issued.append(TOKEN)
        return vendor

    yield start
    assert [vendor.strays for vendor in started] == [[]]


def cancellable(vendor):
    vendor.allow_cancel(job := vendor.job_id("to-cancel"))
    return job


def until(read, is_done):
    return next(reply for reply in (read() for _ in range(5)) if is_done(reply))


def azure_result(vendor, story):
    """Submits and waits as Azure's generated clients do."""
    from azure.core import PipelineClient
    from azure.core.pipeline.policies import HeadersPolicy, RequestIdPolicy
    from azure.core.polling import LROPoller
    from azure.core.polling.base_polling import LROBasePolling
    from azure.core.rest import HttpRequest
    from azure.mgmt.core.polling.arm_polling import ARMPolling

    headers = {"Authorization": f"Bearer {TOKEN}"} if vendor.identity else vendor.headers
    polling = (ARMPolling if vendor.identity else LROBasePolling)(0, path_format_arguments={"endpoint": vendor.url})
    method, path = vendor.submit_route.replace("\\", "").split()
    with PipelineClient(vendor.url, policies=[HeadersPolicy(headers), RequestIdPolicy()]) as client:
        request = HttpRequest(method, vendor.url + path, json=vendor.input(story))
        first = client.send_request(request, _return_pipeline_response=True)
        first.http_response.raise_for_status()
        return LROPoller(client, first, lambda last: last.http_response.json(), polling).result(10)


@pytest.mark.parametrize("story", ["succeeds", "relative"])
def test_azures_poller_follows_an_operation_location(stand_in, story):
    assert azure_result(stand_in(azure.OperationLocation, story), story)["analyzeResult"] == {"pages": 2}


@pytest.mark.parametrize(
    ("vendor_class", "story"),
    [
        (azure.AsyncOperation, "succeeds"),
        (azure.AsyncOperation, "location-succeeds"),
        (azure.Location, "succeeds"),
        (azure.Location, "monitor-succeeds"),
    ],
)
def test_resource_managers_poller_follows_either_signed_url(stand_in, server, vendor_class, story):
    vendor = stand_in(vendor_class, story)
    assert azure_result(vendor, story) == vendor.state("Succeeded")
    assert len(server.to(vendor.read(vendor.job_id(story)))) == 2


@pytest.mark.parametrize(
    ("vendor_class", "no_credit"),
    [
        (azure.OperationLocation, "403"),
        (azure.AsyncOperation, "ReadOnlyDisabledSubscription"),
        (azure.Location, "ReadOnlyDisabledSubscription"),
    ],
)
def test_azures_pollers_read_a_failure_and_an_empty_account(stand_in, vendor_class, no_credit):
    from azure.core.exceptions import HttpResponseError

    vendor = stand_in(vendor_class, "fails")
    for refusal, code in ((None, "InvalidContent"), (vendor.ways_to_say("no_credit")[0], no_credit)):
        vendor.refusal = refusal
        with pytest.raises(HttpResponseError) as caught:
            azure_result(vendor, "fails")
        assert caught.value.error.code == code


def test_googles_sdk_makes_a_video_on_vertex(stand_in):
    from google.genai import Client, errors
    from google.oauth2.credentials import Credentials

    vendor = stand_in(google.VeoOnVertex, "succeeds", "some-filtered", "invalid")
    account = {"project": "acme-prod", "location": "us-central1", "credentials": Credentials(TOKEN)}
    client = Client(vertexai=True, **account, http_options={"base_url": vendor.url, "api_version": "v1"})

    def generate(story):
        config = {"http_options": {"extra_body": {"story": story}}}
        started = client.models.generate_videos(model="veo-MODEL_VERSION", source={"prompt": "A kite"}, config=config)
        return until(lambda: client.operations.get(started), lambda operation: operation.done)

    with client:
        assert [each.video.video_bytes for each in generate("succeeds").response.generated_videos] == [google.VIDEO]
        some = generate("some-filtered").response
        assert (some.generated_videos[1].video.uri, some.rai_media_filtered_count) == ("gs://acme/0.mp4", 1)
        assert generate("invalid").error["code"] == 3
        vendor.refusal = vendor.no_credit
        with pytest.raises(errors.ClientError, match="BILLING_DISABLED"):
            generate("succeeds")


def test_googles_sdk_runs_an_interaction(stand_in):
    from google.genai import Client

    vendor = stand_in(google.Interactions, "succeeds", "fails")
    client = Client(vertexai=False, api_key=KEY, http_options={"base_url": vendor.url})

    def create(story):
        order = vendor.input(story)
        return client.interactions.create(extra_body={"story": order.pop("story")}, background=True, **order).id

    def wait(job):
        return until(lambda: client.interactions.get(job), lambda found: found.status not in ("queued", "in_progress"))

    with client:
        done = wait(create("succeeds"))
        assert (done.status, done.output_text, done.output_video.uri) == ("completed", "Kites", vendor.video["uri"])
        assert client.files.download(file="files/k3v9") == google.VIDEO
        assert [error.code for error in wait(create("fails")).errors] == ["invalid_request"]
        client.interactions.cancel(job := cancellable(vendor))
        assert wait(job).status == "cancelled"
        vendor.refusal = vendor.no_credit[0]
        with pytest.raises(Exception, match="payment_required") as caught:  # the SDK keeps its class private
            create("succeeds")
        assert caught.value.status_code == 402


def test_openais_sdk_runs_a_batch(stand_in):
    import openai

    vendor = stand_in(batches.OpenAI, "succeeds", "some-lines-fail")
    client = openai.OpenAI(api_key=KEY, base_url=f"{vendor.url}/v1", max_retries=0, _strict_response_validation=True)
    lines = batches.json_lines({"custom_id": "first", "body": {"input": "Cerf-volant"}}) + "\r\né".encode()

    def run(story):
        order = {"input_file_id": file.id, "endpoint": "/v1/responses", "completion_window": "24h"}
        job = client.batches.create(**order, metadata={"team": "kites"}, extra_body={"story": story}).id
        return until(lambda: client.batches.retrieve(job), lambda batch: batch.status == "completed")

    with client:
        file = client.files.create(file=("kites.jsonl", lines), purpose="batch")
        assert (file.filename, vendor.uploads) == ("kites.jsonl", {file.id: lines})
        assert client.files.content(run("succeeds").output_file_id).content == vendor.output
        assert client.files.content(run("some-lines-fail").error_file_id).content == vendor.failed_lines
        assert client.batches.cancel(cancellable(vendor)).status == "cancelling"
        listed = [(batch.id, batch.metadata) for batch in client.batches.list(limit=1)]
        assert listed == [(vendor.job_id(story), {"team": "kites"}) for story in ("some-lines-fail", "succeeds")]
        for refusal in vendor.no_credit:
            vendor.refusal = refusal
            with pytest.raises((openai.RateLimitError, openai.BadRequestError)) as caught:
                run("succeeds")
            assert caught.value.code == refusal.body["error"]["code"]


def test_anthropics_sdk_runs_a_batch(stand_in):
    import anthropic

    vendor = stand_in(batches.Anthropic, "succeeds", "fails")
    client = anthropic.Anthropic(api_key=KEY, base_url=vendor.url, max_retries=0, _strict_response_validation=True)
    calls = client.messages.batches

    def create(story="succeeds"):
        return calls.create(requests=vendor.input(story)["requests"], extra_body={"story": story}).id

    with client:
        job = create()
        ended = until(lambda: calls.retrieve(job), lambda batch: batch.processing_status == "ended")
        assert ended.request_counts.succeeded == 5
        assert [line.result.message.content[0].text for line in calls.results(job)] == ["Delta, box and sled."]
        assert calls.cancel(cancellable(vendor)).processing_status == "canceling"
        newer = create("fails")
        assert list(calls.list(limit=1)) == [calls.retrieve(newer), ended]
        causes = set()
        for refusal in vendor.no_credit:
            vendor.refusal = refusal
            with pytest.raises(anthropic.APIStatusError) as caught:
                create()
            causes.add(caught.value.error_code)
        assert causes == {None, "enforced_spend_limit_reached", "contract_spend_limit_reached"}
