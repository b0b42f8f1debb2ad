"""The vendors' own SDKs, unmodified, through a real server to the stand-ins."""

import asyncio
import contextlib
import io
import ssl
from dataclasses import replace

import pytest

from tests.gateway import ledger, programs
from tests.gateway.programs import PROGRAMS, AnthropicProgram, ChatBot, OpenAIProgram, ReplicateProgram, RunwayProgram
from tests.providers.vendors.base import CONTENT, PICTURE
from tests.release.production import Production
from tests.support.installation import Stage
from tests.support.server import ScriptedServer

BRISK = {"initial_delay": 0.1, "max_delay": 0.1}


def each(*program_classes):
    return pytest.mark.parametrize("program_class", program_classes, ids=lambda it: it.name)


@pytest.fixture(autouse=True)
def _no_proxy_and_no_long_sleeps(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr("runwayml.lib.polling.POLL_TIME", programs.POLL)
    monkeypatch.setattr("runwayml.lib.polling.POLL_JITTER", 0)


@contextlib.contextmanager
def adopted(stage, program_class, site=None, **options):
    """Gives a stand-in, and a program that reaches it through the gateway. The vendor must never see the token."""
    vendor = ledger.with_a_ledger(program_class.vendor, stage.script)
    vendor.install_at(stage, without=() if vendor.finds_lost else ["list"], **BRISK)
    token = stage.installation.token("client")
    address = f"{site or stage.installation.url}/gateway/{stage.name}"
    with contextlib.closing(program_class(address, token, **options)) as program:
        program.prepare()
        yield vendor, program
    assert not [request.route for request in stage.script.seen if token in repr(request)]
    assert vendor.strays == []


def tasks_of(stage):
    return stage.ok("GET", f"/tasks?provider={stage.name}")["items"]


def calls_to(program):
    """Notes each call that a program's SDK makes from now on."""
    calls = []
    client = getattr(program.client, "_client", program.client)
    if hasattr(client, "event_hooks"):
        client.event_hooks["request"].append(calls.append)
    elif hasattr(client, "hooks"):
        client.hooks["response"].append(lambda reply, **_: calls.extend([*reply.raw.retries.history, reply]))
    else:
        from urllib.request import BaseHandler

        handler = BaseHandler()
        handler.http_request = lambda request: calls.append(request) or request
        client._transport._opener.add_handler(handler)
    return calls


@each(*PROGRAMS)
def test_a_program_hears_of_a_failure_and_then_gets_the_file_of_a_retry_or_a_resubmit(stage, program_class):
    with adopted(stage, program_class) as (vendor, program):
        vendor.story = program.failing_story
        jobs = [program.submit(), program.submit()]
        for job in jobs:
            with pytest.raises(Exception) as failure:
                program.collect(job)
            assert "Failed" in failure.typename
        vendor.story = "succeeds"
        for task, action in zip(tasks_of(stage), ["retry", "resubmit"], strict=True):
            stage.act(task["id"], action, reason="once more")
        assert [program.collect(job) for job in jobs] == [program.output] * 2
        assert len(vendor.billed) == 4


@each(*PROGRAMS)
def test_a_program_shows_each_refusal_and_its_sdk_does_not_repeat_it(stage, program_class):
    with adopted(stage, program_class) as (vendor, program):
        calls = calls_to(program)
        with pytest.raises(Exception, match="has a Longwatch token in it"):
            program.submit(stage.installation.token("client"))
        definition = stage.ok("GET", f"/providers/{stage.name}")
        cost = definition.get("cost", {}) | {"units": "`1`", "prices": {"*": 2}, "budget": "1/day"}
        stage.ok("PUT", f"/providers/{stage.name}", definition | {"cost": cost})
        with pytest.raises(Exception, match="budget"):
            program.submit()
        if program_class is not ChatBot:  # which takes an error for a job that is still running
            with pytest.raises(Exception, match="not about a task of this token"):
                program.collect("of-somebody-else")
        assert (len(calls), vendor.submits) == (2 if program_class is ChatBot else 3, [])


@each(*PROGRAMS)
def test_a_job_that_was_accepted_behind_a_504_is_billed_once(stage, program_class):
    with adopted(stage, program_class) as (vendor, program):
        vendor.fault = ledger.answers_504
        if not (vendor.keyed or vendor.finds_lost):
            calls = calls_to(program)
            with pytest.raises(Exception, match="may be billed"):
                program.submit()
            assert len(calls) == 1
            stage.act(tasks_of(stage)[0]["id"], "attach", provider_task_id=vendor.billed[0])
        assert program.collect(program.submit()) == program.output
        assert len(vendor.billed) == 1


@each(RunwayProgram, ChatBot)
def test_a_program_that_times_out_and_tries_again_finds_its_job(stage, program_class):
    with adopted(stage, program_class, timeout=1) as (vendor, program):
        vendor.fault = ledger.answers_after(1.1)
        assert [program.submit()] == vendor.billed


@each(ReplicateProgram, OpenAIProgram, AnthropicProgram, RunwayProgram)
def test_a_program_cancels_its_job(stage, program_class):
    with adopted(stage, program_class) as (vendor, program):
        vendor.story = lambda job: replace(vendor.stories(job)["succeeds"], replies=[vendor.cancel(job)[2]])
        vendor.allow_cancel(job := program.submit())
        program.cancel(job)
        stage.until(tasks_of(stage)[0]["id"], status="cancelled")
        assert len(stage.script.to(vendor.cancel(job)[0])) == 1


def test_the_async_clients_of_openai_anthropic_and_runway(stage, server):
    import anthropic
    import openai
    import runwayml

    async def batch_of_openai(address):
        async with openai.AsyncOpenAI(base_url=address, api_key=token) as client:
            file = await client.files.create(file=("a.jsonl", OpenAIProgram.lines), purpose="batch")
            batch = await client.batches.create(
                input_file_id=file.id, endpoint="/v1/responses", completion_window="24h"
            )
            while (batch := await client.batches.retrieve(batch.id)).status != "completed":  # noqa: ASYNC110
                await asyncio.sleep(programs.POLL)
            return (await client.files.content(batch.output_file_id)).content

    async def batch_of_anthropic(address):
        async with anthropic.AsyncAnthropic(base_url=address, api_key=token) as client:
            calls = client.beta.messages.batches
            job = (await calls.create(requests=AnthropicProgram.requests("a kite"), betas=["kites"])).id
            while (await calls.retrieve(job)).processing_status != "ended":  # noqa: ASYNC110
                await asyncio.sleep(programs.POLL)
            [line] = [line async for line in await calls.results(job)]
            return line.result.message.content[0].text.encode()

    async def video_of_runway(address):
        async with runwayml.AsyncRunwayML(base_url=address, api_key=token) as client:
            task = await client.text_to_video.create(**RunwayProgram.order, prompt_text="a kite")
            return programs.download((await task.wait_for_task_output()).output[0])

    token = stage.installation.token("client")
    runs = {OpenAIProgram: batch_of_openai, AnthropicProgram: batch_of_anthropic, RunwayProgram: video_of_runway}
    for program_class, run in runs.items():
        with contextlib.closing(ScriptedServer()) as server:
            with adopted(mine := Stage(stage.installation, server), program_class) as (vendor, program):
                assert asyncio.run(run(program.client.base_url)) == program.output
                mine.until(tasks_of(mine)[0]["id"], status="succeeded")
            assert ("kites" in vendor.submits[0].headers.get("anthropic-beta", "")) is (run is batch_of_anthropic)


def test_replicates_run_waits_for_a_job_that_was_found_running(stage):
    with adopted(stage, ReplicateProgram) as (vendor, program):
        running, done = vendor.stories(job := vendor.job_id(1))["succeeds"].replies[1:]
        vendor.fault = ledger.hangs_up
        with pytest.raises(Exception, match="may be billed"):
            program.client.run("OWNER/MODEL", {})
        vendor.script(job, replace(vendor.stories(job)["succeeds"], replies=[running] * 8 + [done]))
        stage.act(tasks_of(stage)[0]["id"], "attach", provider_task_id=job)
        assert list(map(programs.download, program.client.run("OWNER/MODEL", {}))) == [CONTENT]


def test_replicates_stream_is_refused_before_anything_is_billed(stage):
    with adopted(stage, ReplicateProgram) as (vendor, program):
        with pytest.raises(Exception, match="cannot pass a stream on"):
            list(program.client.stream("OWNER/MODEL", input={"prompt": "a kite"}))
        assert (vendor.submits, tasks_of(stage)) == ([], [])


@pytest.fixture(scope="module")
def production(template, tmp_path_factory):
    """Behind the nginx of deploy/. It trusts its own certificate, so a stand-in can use that too."""
    folder = tmp_path_factory.mktemp("production")
    behind_nginx = Production(folder)
    behind_nginx.installation = template.copy_to(folder)
    trust = {"LONGWATCH_PUBLIC_URL": behind_nginx.url, "SSL_CERT_FILE": str(folder / "fullchain.pem")}
    behind_nginx.installation.environment |= trust
    with behind_nginx.running():
        yield behind_nginx


@pytest.fixture
def https_stage(production, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(production.folder / "fullchain.pem"))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(production.folder / "fullchain.pem", production.folder / "privkey.pem")
    with contextlib.closing(ScriptedServer(context)) as server:
        yield Stage(production.installation, server)


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_replicates_run_from_upload_to_download(production, https_stage, scheme):
    site = production.url if scheme == "https" else None
    with adopted(https_stage, ReplicateProgram, site) as (vendor, program):
        client = program.client
        [image] = client.run("OWNER/MODEL", {"image": io.BytesIO(PICTURE)})
        assert image.read() == CONTENT
        assert image.url.startswith(site or "data:")
        assert vendor.uploads == {vendor.submits[0].json["input"]["image"]: PICTURE}

        async def run_by_version():
            async with client._async_client:
                output = await client.async_run("OWNER/MODEL:5c7d", {"image": image.url, "mask": io.BytesIO(b"m")})
                return await output["frames"][0]["mask"].aread()

        vendor.story = "nested"
        assert asyncio.run(run_by_version()) == PICTURE
        sent = vendor.submits[1].json
        assert sent["version"] == "5c7d"
        assert sent["input"]["image"] == (f"{vendor.store}/delivery/kite.webp" if site else image.url)

        # A model's text may have any link, and the SDK would open each with the token.
        vendor.story = "writes-links"
        for piece in client.run("OWNER/MODEL:5c7d", {}):
            with contextlib.suppress(Exception):
                piece.read()
    assert "/-/files/" not in (production.folder / "access.log").read_text()


def test_nginx_lets_an_upload_be_larger_than_an_input(production, https_stage):
    with adopted(https_stage, OpenAIProgram, production.url) as (vendor, program):
        vendor.upload = lambda request: ledger.Answer(body={"id": "file-large", "bytes": len(request.content)})
        assert program.client.files.create(file=("a.jsonl", b"x" * 35 * 2**20), purpose="batch").bytes > 35 * 2**20
