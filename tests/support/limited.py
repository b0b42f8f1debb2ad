"""A provider with the limits of a real one, which keeps its own ledger of what it ran."""

import math
from collections import deque
from dataclasses import dataclass
from urllib.parse import parse_qs

from tests.support.script import GONE, Answer, Script, fails, says

FULL = Answer(429, {"error": "too many jobs"})
LIST = {"url": "/jobs?page={page}", "items": "body.jobs", "id": "body.id"}
NO_CREDIT = Answer(402, {"error": "no credit"})


@dataclass
class Job:
    id: str
    input: dict
    key: str | None
    accepted_at: float
    ends_at: float
    noticed_at: float | None = None  # when a read first saw its ending


class LimitedProvider(Script):
    """A job runs for its input's `seconds`, and fails if that has `fails`. Routes that a test scripts come first."""

    url = "http://127.0.0.1:9"
    page_size, lists_results, list_lags = 100, True, 0

    def __init__(self, *, most_running=math.inf, calls_a_minute=math.inf, keeps_results=math.inf, full=FULL):
        super().__init__()
        self._routes.clear()
        self.most_running, self.calls_a_minute, self.keeps_results = most_running, calls_a_minute, keeps_results
        self.full, self.otherwise = full, self._serve
        self.refuses = lambda request: None  # an answer from this stands in for a submit's
        self.jobs, self._by_key, self._last_minute = {}, {}, deque()

    def running(self, at):
        return [job for job in self.jobs.values() if job.accepted_at <= at < job.ends_at]

    def accepted(self, name="n"):
        """That key of each job's input, in the order of acceptance."""
        return [job.input.get(name) for job in self.jobs.values()]

    def _serve(self, request):
        while self._last_minute and self._last_minute[0] <= request.at - 60:
            self._last_minute.popleft()
        if len(self._last_minute) >= self.calls_a_minute:
            return Answer(
                429, {"error": "slow down"}, {"Retry-After": math.ceil(self._last_minute[0] + 60 - request.at)}
            )
        self._last_minute.append(request.at)
        if request.route.startswith("GET /jobs?"):
            return self._list(request)
        return self._submit(request) if request.route == "POST /jobs" else self._read(request)

    def _list(self, request):
        """The newest first, by `page`, by `after` an id, or by each `id`."""
        query = parse_qs(request.route.partition("?")[2])
        jobs = [job for job in reversed(self.jobs.values()) if job.accepted_at <= request.at - self.list_lags]
        if "id" in query:
            jobs = [job for job in jobs if job.id in ",".join(query["id"]).split(",")]
        start = (int(query.get("page", [1])[0]) - 1) * self.page_size
        if "after" in query:
            start = [job.id for job in jobs].index(query["after"][0]) + 1
        page = jobs[start : start + self.page_size]
        items = [
            {"id": job.id, "note": job.input.get("note")}
            | self._show(job, request.at - self.list_lags, self.lists_results).body
            for job in page
        ]
        return Answer(body={"jobs": items, "last": page[-1].id if jobs[start + self.page_size :] else None})

    @property
    def lists(self):
        return [request for request in self.seen if request.route.startswith("GET /jobs?")]

    @property
    def single_reads(self):
        return [request for request in self.seen if request.route.startswith("GET /jobs/")]

    def _submit(self, request):
        key = request.headers.get("idempotency-key")
        if refusal := self.refuses(request):
            return refusal
        if key in self._by_key:
            return Answer(200, {"id": self._by_key[key].id})
        if self.most_running < math.inf and len(self.running(request.at)) >= self.most_running:
            return self.full
        job = Job(
            f"job-{len(self.jobs) + 1}", request.json, key, request.at, request.at + request.json.get("seconds", 0)
        )
        self.jobs[job.id] = job
        if key:
            self._by_key[key] = job
        return Answer(202, {"id": job.id})

    def _read(self, request):
        job = self.jobs.get(request.route.rpartition("/")[2])
        if job is None or request.at > job.ends_at + self.keeps_results:
            return GONE
        return self._show(job, request.at, whole=True)

    def _show(self, job, at, whole):
        if at < job.ends_at:
            return says("running")
        if not whole or at > job.ends_at + self.keeps_results:
            return says("failed" if job.input.get("fails") else "succeeded")
        job.noticed_at = at if job.noticed_at is None else job.noticed_at
        return fails() if job.input.get("fails") else says("succeeded", result={"of": job.input})
