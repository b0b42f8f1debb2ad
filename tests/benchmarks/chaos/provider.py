"""Three accounts at one unreliable provider: `keyed` honours idempotency keys, `listing` lists its jobs with the key
that each was sent with, and `plain` does neither.

Each account has a cap on jobs and a rate limit, and its results expire.
"""

import time
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field, replace

from tests.benchmarks.chaos.store import UnreliableStore
from tests.support.caller import SECRET
from tests.support.limited import FULL
from tests.support.script import GONE, HANG_UP, Answer, fails, says
from tests.support.server import ScriptedServer

TIMEOUT = 2  # Longwatch's, for every call
MOST_RUNNING, CALLS_A_SECOND, KEEPS_RESULTS = 10, 20, 60
PAGE_SIZE, LIST_LAGS = 20, 1
SLOW_DOWN = Answer(429, {"error": "slow down"}, {"Retry-After": 1})
FAULT_RATE = 0.1
FATES = {"succeeded": 70, "transient": 22, "permanent": 8}
FAILURES = {"transient": fails(), "permanent": fails("BAD_INPUT")}
BEFORE_ACTING = [HANG_UP, Answer(502, b"<h1>Bad gateway</h1>")]
AFTER_ACTING = [
    HANG_UP,
    Answer(500, {"status": "failed"}),
    Answer(200, b'{"status": "fail'),
    Answer(200, b"\xff\x00\xfe"),
    Answer(delay=TIMEOUT + 1),
]


@dataclass
class Job:
    id: str
    account: str
    order: int  # the customer's, which stays the same through retries and resubmits
    key: str
    content: bytes
    fate: str
    accepted_at: float
    ends_at: float
    files: list = field(default_factory=list)

    @property
    def status(self):
        return "succeeded" if self.fate == "succeeded" else "failed"


class UnreliableProvider(ScriptedServer):
    def __init__(self, random, keeps_results):
        self.keeps_results = keeps_results
        self.random, self.jobs, self.by_key = random, {}, {}
        self.calls = self.faults = self.changed_bytes = 0
        self.over_the_cap, self.over_the_rate = Counter(), Counter()  # calls, by account
        self._last_second = defaultdict(deque)
        self.store = UnreliableStore(random)
        super().__init__()

    def close(self):
        super().close()
        self.store.close()

    def answer(self, request):
        self.calls += 1
        account = request.route.split("/")[1]
        if not self._is_within_the_rate(account):
            self.over_the_rate[account] += 1
            return SLOW_DOWN
        if name := request.route.partition("/files/")[2]:
            return self.store.give(name) if request.headers.get("authorization") == f"Bearer {SECRET}" else Answer(401)
        luck = self.random.random() / FAULT_RATE
        self.faults += luck < 1
        if luck < 0.01:
            return SLOW_DOWN
        if luck < 0.3:
            return self.random.choice(BEFORE_ACTING)
        if request.route.startswith("POST"):
            honest = self._accept(account, request)
        elif page := request.route.partition("?page=")[2]:
            honest = self._list(account, int(page))
        else:
            honest = self._report(self.jobs.get(request.route.rpartition("/")[2]), time.time())
        if luck < 1:
            return self.random.choice(AFTER_ACTING)
        return replace(honest, delay=self.random.uniform(0, 0.6))

    def _is_within_the_rate(self, account):
        calls, now = self._last_second[account], time.time()
        while calls and calls[0] <= now - 1:
            calls.popleft()
        if len(calls) >= CALLS_A_SECOND:
            return False
        calls.append(now)
        return True

    def _accept(self, account, request):
        key = request.json["key"]
        if account == "keyed" and (earlier := self.by_key.get(request.headers["idempotency-key"])):
            self.changed_bytes += earlier.content != request.content
            return Answer(200, {"id": earlier.id})
        now = time.time()
        if sum(job.account == account and now < job.ends_at for job in self.jobs.values()) >= MOST_RUNNING:
            self.over_the_cap[account] += 1
            return FULL
        (fate,) = self.random.choices(list(FATES), list(FATES.values()))
        job = Job(
            f"job-{len(self.jobs)}",
            account,
            request.json["order"],
            key,
            request.content,
            fate,
            now,
            now + self.random.uniform(0.5, 4),
        )
        if fate == "succeeded":
            job.files = self.store.make_files(job.id, job.ends_at + self.keeps_results)
        self.jobs[job.id] = self.by_key[key] = job
        return Answer(202, {"id": job.id})

    def _list(self, account, page):
        """The newest first, as they were a moment ago."""
        then = time.time() - self.random.uniform(0, LIST_LAGS)
        jobs = [job for job in reversed(self.jobs.values()) if job.account == account and job.accepted_at <= then]
        shown = jobs[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]
        return Answer(body={"jobs": [{"id": job.id, "key": job.key} | self._report(job, then).body for job in shown]})

    def _report(self, job, at):
        if job is None or at > job.ends_at + self.keeps_results:
            return GONE
        if at < job.ends_at:
            return says("running")
        links = [self.store.link(file, f"{self.url}/{job.account}") for file in job.files]
        return FAILURES.get(job.fate) or says("succeeded", result=links)
