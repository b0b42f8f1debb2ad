"""Programs as people write them with each vendor's SDK, unmodified. Each is given only an address and a key."""

import time

import httpx

from tests.providers.vendors import batches
from tests.providers.vendors.base import CONTENT
from tests.providers.vendors.hiapi import HiApi
from tests.providers.vendors.muse2api import Muse2api
from tests.providers.vendors.replicate import Replicate
from tests.providers.vendors.runway import Runway

POLL = 0.05  # seconds
_LONGEST_WAIT = 40


class JobFailed(Exception):
    """For a program whose SDK has no wait, and so no error of its own."""


def until(read, has_ended):
    give_up_at = time.monotonic() + _LONGEST_WAIT
    while not has_ended(reply := read()):
        assert time.monotonic() < give_up_at, reply
        time.sleep(POLL)
    return reply


def download(link):
    return httpx.get(link, verify=False).raise_for_status().content  # on loopback, where certificates are time lost


class Program:
    name = ""
    vendor = None  # its stand-in's class
    output = CONTENT
    failing_story = "fails"

    def prepare(self):
        """Uploads what its submits need."""

    def submit(self, prompt="a kite"):
        """Makes one call of the SDK's, and returns the job's id."""
        raise NotImplementedError

    def collect(self, job):
        """Waits for the job, and returns its file."""
        raise NotImplementedError

    def cancel(self, job):
        raise NotImplementedError

    def close(self):
        self.client.close()


class HiApiProgram(Program):
    name, vendor = "hiapi", HiApi

    def __init__(self, address, key, timeout=60):
        import hiapi

        self.client = hiapi.HiAPI(key, base_url=address, timeout=timeout)

    def submit(self, prompt="a kite"):
        return self.client.tasks.create(model="MODEL_ID", input={"prompt": prompt}).task_id

    def collect(self, job):
        return download(self.client.tasks.wait(job, poll_interval=POLL, timeout=_LONGEST_WAIT).output[0].url)

    def close(self):
        """It keeps no connection."""


class ReplicateProgram(Program):
    name, vendor = "replicate", Replicate

    def __init__(self, address, key, timeout=60):
        import replicate

        self.client, self._wait = replicate.Client(key, base_url=address), int(timeout)
        self.client.poll_interval = POLL

    def submit(self, prompt="a kite"):
        return self.client.models.predictions.create("OWNER/MODEL", {"prompt": prompt}, wait=self._wait).id

    def collect(self, job):
        prediction = self.client.predictions.get(job)
        prediction.wait()
        if prediction.status != "succeeded":
            raise JobFailed(prediction.error)
        return download(prediction.output[0])

    def cancel(self, job):
        assert self.client.predictions.cancel(job).status == "canceled"

    def close(self):
        self.client._client.close()


class OpenAIProgram(Program):
    name, vendor, output, failing_story = "openai", batches.OpenAI, batches.OpenAI.output, "queue-is-full"
    lines = batches.json_lines({"custom_id": "first", "body": {"input": "Cerf-volant"}})

    def __init__(self, address, key, timeout=600):
        import openai

        self.client = openai.OpenAI(base_url=f"{address}/v1", api_key=key, timeout=timeout)

    def prepare(self):
        self.file = self.client.files.create(file=("kites.jsonl", self.lines), purpose="batch")

    def submit(self, prompt="a kite"):
        order = {"input_file_id": self.file.id, "endpoint": "/v1/responses", "completion_window": "24h"}
        return self.client.batches.create(**order, metadata={"about": prompt}).id

    def collect(self, job):
        batch = until(lambda: self.client.batches.retrieve(job), lambda it: it.status in ("completed", "failed"))
        if batch.status == "failed":
            raise JobFailed(batch.errors)
        return self.client.files.content(batch.output_file_id).content

    def cancel(self, job):
        assert self.client.batches.cancel(job).status == "cancelling"


class AnthropicProgram(Program):
    name, vendor, output = "anthropic", batches.Anthropic, b"Delta, box and sled."

    def __init__(self, address, key, timeout=600):
        import anthropic

        self.client = anthropic.Anthropic(base_url=address, api_key=key, timeout=timeout)
        self.batches = self.client.messages.batches

    @staticmethod
    def requests(prompt):
        params = {"model": "MODEL_ID", "max_tokens": 200, "messages": [{"role": "user", "content": prompt}]}
        return [{"custom_id": "first", "params": params}]

    def submit(self, prompt="a kite"):
        return self.batches.create(requests=self.requests(prompt)).id

    def collect(self, job):
        batch = until(lambda: self.batches.retrieve(job), lambda it: it.processing_status == "ended")
        if not batch.request_counts.succeeded:
            raise JobFailed(batch.request_counts)
        return "".join(line.result.message.content[0].text for line in self.batches.results(job)).encode()

    def cancel(self, job):
        assert self.batches.cancel(job).processing_status == "canceling"


class RunwayProgram(Program):
    name, vendor, failing_story = "runwayml", Runway, "internal"
    order = {"model": "veo3.1", "ratio": "1280:720", "duration": 4}

    def __init__(self, address, key, timeout=60):
        import runwayml

        self.client = runwayml.RunwayML(base_url=address, api_key=key, timeout=timeout)

    def submit(self, prompt="a kite"):
        return self.client.text_to_video.create(**self.order, prompt_text=prompt).id

    def collect(self, job):
        return download(self.client.tasks.retrieve(job).wait_for_task_output(_LONGEST_WAIT).output[0])

    def cancel(self, job):
        self.client.tasks.delete(job)


class ChatBot(Program):
    """muse2api has no SDK. Its bots let urllib3 repeat a POST after any trouble, and get the video with no key."""

    name, vendor, output, failing_story = "muse2api bot", Muse2api, b"a video", "restarted"

    def __init__(self, address, key, timeout=60):
        import requests
        from requests.adapters import HTTPAdapter, Retry

        troubles = [429, *range(500, 505)]
        repeats = Retry(3, allowed_methods=None, status_forcelist=troubles, backoff_factor=1.5, raise_on_status=False)
        self.address, self.client = address, requests.Session()
        self.client.mount("http://", HTTPAdapter(max_retries=repeats))
        self._options = {"headers": {"Authorization": f"Bearer {key}"}, "timeout": timeout}

    def submit(self, prompt="a kite"):
        reply = self.client.post(f"{self.address}/v1/videos", json={"prompt": prompt}, **self._options).json()
        if "id" not in reply:
            raise JobFailed(reply)
        return reply["id"]

    def collect(self, job):
        video = until(
            lambda: self.client.get(f"{self.address}/v1/videos/{job}", **self._options).json(),
            lambda it: it.get("status") in ("completed", "failed"),
        )
        if video["status"] == "failed":
            raise JobFailed(video["error"])
        link = video["result"]["url"]
        return download(self.address + link if link.startswith("/") else link)


PROGRAMS = [HiApiProgram, ReplicateProgram, OpenAIProgram, AnthropicProgram, RunwayProgram, ChatBot]
