"""A vendor's stand-in that makes and bills a new job for each submit, and that can be given a fault."""

import time
from dataclasses import replace

from tests.support.script import Answer


def answers_504(accepted):
    return Answer(504, b"<html>504 Gateway Time-out</html>", {"Content-Type": "text/html"})


def hangs_up(accepted):
    return Answer(hang_up=True)


def answers_after(seconds):
    return lambda accepted: replace(accepted, delay=seconds)


class Ledger:
    story = "succeeds"  # of the jobs to come: a name, or a function of the job that gives one
    fault = None  # turns the answer to each submit that makes a job. A repeat under its key is answered properly
    throttled_until = 0  # by `time.monotonic`

    def __init__(self, server):
        super().__init__(server)
        self.billed, self._by_key = [], {}

    def take(self, submit):
        self.submits.append(submit)
        if time.monotonic() < self.throttled_until:
            return next(it for it in self.ways_to_say("throttled") + self.ways_to_say("full") if isinstance(it, Answer))
        key = self.keyed and submit.headers.get("idempotency-key")
        if key and key in self._by_key:
            return self.accepted(self._by_key[key])
        job = self._by_key[key] = self.job_id(len(self.billed) + 1)
        self.billed.append(job)
        self.made[job] = submit
        self.script(job, self.story(job) if callable(self.story) else self.stories(job)[self.story])
        return self.fault(self.accepted(job)) if self.fault else self.accepted(job)


def with_a_ledger(vendor_class, server):
    return type(vendor_class.__name__, (Ledger, vendor_class), {})(server)
