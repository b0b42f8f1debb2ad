"""The sandbox's HTTP API. Like any provider, it keeps its own records and knows nothing of Longwatch's."""

import asyncio
import contextlib
import hashlib
import json
import secrets
import time
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from random import Random

from aiohttp import web
from django.template.loader import render_to_string
from django.utils.crypto import constant_time_compare

from tasks_app.common.limits import MAX_REQUEST_BYTES
from tasks_app.common.numbers import whole_number
from tasks_app.sandbox import files
from tasks_app.sandbox.stories import SERVICES, UNANSWERED, Job, JobState, Story, scene_of, story_of

_LISTED = 50
_LARGEST_ECHO = 2000  # characters of a request that the list shows


class Sandbox:
    """Serves the pretend providers. Each change to a job is a line in a journal, so a restart forgets none."""

    def __init__(self, url: str, secret: str, journal: Path) -> None:
        self.url, self.secret, self.journal = url, secret, journal
        self.jobs: dict[str, Job] = {}
        self.random = Random()
        for line in journal.read_text().splitlines() if journal.exists() else ():
            with contextlib.suppress(ValueError):  # a line cut short by a crash
                job = Job(**json.loads(line))
                self.jobs[job.id] = job

    def application(self) -> web.Application:
        jobs = f"/{{service:{'|'.join(SERVICES)}}}/v1/jobs"
        application = web.Application(client_max_size=MAX_REQUEST_BYTES)
        application.add_routes(
            [
                web.get("/", self.index),
                web.get(f"/files/{{id}}.{{extension:{'|'.join(files.CONTENT_TYPES)}}}", self.file),
                web.post(jobs, self.submit),
                web.get(jobs, self.list_jobs),
                web.get(jobs + "/{id}", self.read),
                web.post(jobs + "/{id}/cancel", self.cancel),
            ]
        )
        return application

    async def submit(self, request: web.Request) -> web.Response:
        await self._authenticate(request)
        try:
            order = await request.json()
        except ValueError:
            order = None
        if not isinstance(order, dict):
            raise _error(web.HTTPBadRequest, "INVALID_REQUEST", 'Send a JSON object, such as {"prompt": "A red kite"}.')
        service = request.match_info["service"]
        key = request.headers.get("Idempotency-Key", "") if SERVICES[service].honours_keys else ""
        earlier = next((job for job in self.jobs.values() if job.key == key), None)
        if key and earlier:
            return web.json_response({"id": earlier.id})
        if self._is_full(service):
            raise _error(web.HTTPTooManyRequests, "TOO_MANY_JOBS", "Your plan allows no more jobs at once.")
        note = order.pop("note", "")  # it differs at each attempt, and the request is still the same one
        text = json.dumps(order)
        digest = hashlib.sha256(text.encode()).hexdigest()
        story = story_of(order, seen_before=any(job.request_digest == digest for job in self.jobs.values()))
        label = str(order.get("label", ""))[:100].encode(errors="replace").decode()
        job = Job(f"job_{secrets.token_hex(8)}", service, story, time.time(), digest, label, key, scene=scene_of(order))
        job.note, job.input = str(note)[:100], order if len(text) <= _LARGEST_ECHO else None
        self._store(job)
        if story in UNANSWERED:
            message = f"The gateway gave up waiting. If the job was created, it is listed at {self.url}/"
            raise _error(web.HTTPGatewayTimeout, "GATEWAY_TIMEOUT", message)
        return web.json_response({"id": job.id}, status=201)

    async def read(self, request: web.Request) -> web.Response:
        job = await self._job(request)
        if job.is_unreadable(time.time()):
            raise _error(web.HTTPServiceUnavailable, "SHARD_OFFLINE", "The shard that holds this job is offline.")
        reply = job.reply(time.time(), self.url)
        job.has_given_links = "output" in reply
        return web.json_response(reply)

    async def list_jobs(self, request: web.Request) -> web.Response:
        """Gives a page of the jobs that can be read, the newest first."""
        await self._authenticate(request)
        now, service = time.time(), request.match_info["service"]
        start = ((whole_number(request.query.get("page", "")) or 1) - 1) * _LISTED
        jobs = [job for job in reversed(self.jobs.values()) if job.service == service]
        known = [job for job in jobs if not (job.is_forgotten(now) or job.is_unreadable(now))]
        return web.json_response({"jobs": [job.as_listed(now, self.url) for job in known[start : start + _LISTED]]})

    async def cancel(self, request: web.Request) -> web.Response:
        job = await self._job(request)
        if job.state(time.time()) not in (JobState.QUEUED, JobState.RUNNING):
            raise _error(web.HTTPConflict, "ALREADY_ENDED", "The job has ended.")
        job.cancelled = job.cancelled or time.time()
        self._store(job)
        return web.json_response({"id": job.id}, status=202)

    async def file(self, request: web.Request) -> web.Response:
        job, extension = self.jobs.get(request.match_info["id"]), request.match_info["extension"]
        if job is None or job.story == Story.LOST_FILE:
            raise _error(web.HTTPNotFound, "NO_SUCH_FILE", "There is no such file.")
        if not files.is_valid(f"{job.id}.{extension}", request.query, time.time()):
            raise _error(web.HTTPForbidden, "LINK_EXPIRED", "The link has expired. Read the job for a new one.")
        content = await asyncio.to_thread(files.content, job.id, extension, job.scene)
        return web.Response(body=content, content_type=files.CONTENT_TYPES[extension])

    async def index(self, request: web.Request) -> web.Response:
        """Lists the jobs, as a provider's console does. A person looks here for the id of an uncertain submit."""
        now = time.time()
        known = [job for job in reversed(self.jobs.values()) if not job.is_forgotten(now)]
        unanswered = [job for job in known if job.story in UNANSWERED]
        lists = {
            title: [(job, job.word(now), datetime.fromtimestamp(job.created, UTC)) for job in jobs[:_LISTED]]
            for title, jobs in {"Created, but the caller was never told": unanswered, "Newest jobs": known}.items()
        }
        return web.Response(text=render_to_string("demo/sandbox.html", {"lists": lists}), content_type="text/html")

    async def _authenticate(self, request: web.Request) -> None:
        await asyncio.sleep(self.random.lognormvariate(-2.7, 0.5))  # about 70 ms, as over a network
        if not constant_time_compare(request.headers.get("Authorization", ""), f"Bearer {self.secret}"):
            raise _error(web.HTTPUnauthorized, "BAD_KEY", "That is not the sandbox's key.")

    async def _job(self, request: web.Request) -> Job:
        await self._authenticate(request)
        job = self.jobs.get(request.match_info["id"])
        if job is None or job.service != request.match_info["service"] or job.is_forgotten(time.time()):
            raise _error(web.HTTPNotFound, "NO_SUCH_JOB", "There is no such job.")
        return job

    def _is_full(self, service: str) -> bool:
        if (most := SERVICES[service].most_running) is None:
            return False
        now = time.time()
        jobs = (job for job in self.jobs.values() if job.service == service and not job.is_forgotten(now))
        return sum(job.state(now) in (JobState.QUEUED, JobState.RUNNING) for job in jobs) >= most

    def _store(self, job: Job) -> None:
        self.jobs[job.id] = job
        with self.journal.open("a") as journal:
            journal.write("\n" + json.dumps(asdict(job)))


def _error(kind: type[web.HTTPError], code: str, message: str) -> web.HTTPError:
    return kind(text=json.dumps({"error": {"code": code, "message": message}}), content_type="application/json")
