"""Two accounts at one unreliable provider: `keyed` honours idempotency keys, and `plain` does not."""

import time
from dataclasses import dataclass

from tests.support.script import GONE, HANG_UP, Answer, fails, says, succeeds
from tests.support.server import ScriptedServer

TIMEOUT = 2  # Longwatch's, for every call
FAULT_RATE = 0.1
FATES = {"succeeded": (succeeds(), 70), "transient": (fails(), 22), "permanent": (fails("BAD_INPUT"), 8)}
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
    order: int  # the customer's, which stays the same through retries and resubmits
    key: str
    content: bytes
    fate: str
    accepted_at: float
    ends_at: float

    @property
    def status(self):
        return "succeeded" if self.fate == "succeeded" else "failed"


class UnreliableProvider(ScriptedServer):
    def __init__(self, random):
        self.random, self.jobs, self.by_key = random, {}, {}
        self.calls = self.faults = self.changed_bytes = 0
        super().__init__()

    def answer(self, request):
        self.calls += 1
        luck = self.random.random() / FAULT_RATE
        self.faults += luck < 1
        if luck < 0.01:
            return Answer(429, {"error": "slow down"}, {"Retry-After": 1})
        if luck < 0.3:
            return self.random.choice(BEFORE_ACTING)
        honest = self._accept(request) if request.route.startswith("POST") else self._report(request)
        if luck < 1:
            return self.random.choice(AFTER_ACTING)
        return Answer(honest.code, honest.body, delay=self.random.uniform(0, 0.6))

    def _accept(self, request):
        key = request.json["key"]
        if "/keyed/" in request.route and (earlier := self.by_key.get(request.headers["idempotency-key"])):
            self.changed_bytes += earlier.content != request.content
            return Answer(200, {"id": earlier.id})
        (fate,) = self.random.choices(list(FATES), [weight for _, weight in FATES.values()])
        now = time.time()
        job = Job(
            f"job-{len(self.jobs)}",
            request.json["order"],
            key,
            request.content,
            fate,
            now,
            now + self.random.uniform(0.5, 4),
        )
        self.jobs[job.id] = self.by_key[key] = job
        return Answer(202, {"id": job.id})

    def _report(self, request):
        if (job := self.jobs.get(request.route.rpartition("/")[2])) is None:
            return GONE
        return says("running") if time.time() < job.ends_at else FATES[job.fate][0]
