"""The same work through HiAPI's own Python client, with its default polling and retries, on a moved clock.

Each of the program's threads is a greenlet that calls `tasks.run` for one order after another.
"""

import heapq
import io
import itertools
import json
import urllib.error
from collections import deque
from email.message import Message
from random import Random
from unittest import mock
from urllib.response import addinfourl

import hiapi
from greenlet import getcurrent, greenlet

from tests.benchmarks.limits.figures import Outcome, figures
from tests.benchmarks.limits.provider import EACH_WAY, ScenarioProvider
from tests.support.script import Seen

_WORDS = {"running": "handling", "succeeded": "success", "failed": "fail"}


class Program:
    """Stands in for the client's `time` module and for its opener, so no socket is opened."""

    def __init__(self, scenario, seed):
        self.provider, self._random = ScenarioProvider(scenario), Random(seed)
        self._now, self._sleepers, self._numbers = 0, [], itertools.count()
        self._orders = deque(enumerate(scenario.orders))
        self.outcomes = [Outcome(None, False)] * len(scenario.orders)

    def run(self, threads):
        for _ in range(threads):
            self._wake_at(0, greenlet(self._work))
        with mock.patch("hiapi._transport.time", self), mock.patch("hiapi.resources.tasks.time", self):
            while self._sleepers:
                self._now, _, thread = heapq.heappop(self._sleepers)
                thread.switch()

    def _work(self):
        with mock.patch("urllib.request.build_opener", return_value=self):
            client = hiapi.HiAPI(api_key="key", base_url=self.provider.url)
        while self._orders:
            number, order = self._orders.popleft()
            task_input = {"order": number, "workload": order.workload, "seconds": order.seconds}
            try:
                client.tasks.run(model="image", input=task_input)
                self.outcomes[number] = Outcome(number, False)
            except hiapi.HiAPIError:
                continue

    def monotonic(self):
        return self._now

    def sleep(self, seconds):
        self._wake_at(self._now + seconds, getcurrent())
        getcurrent().parent.switch()

    def _wake_at(self, moment, thread):
        heapq.heappush(self._sleepers, (moment, next(self._numbers), thread))

    def open(self, request, timeout):
        self.sleep(self._random.uniform(*EACH_WAY))
        if request.method == "POST":
            seen = Seen(self._now, "POST /jobs", {}, json.dumps(json.loads(request.data)["input"]).encode())
        else:
            seen = Seen(self._now, f"GET /jobs/{request.selector.rpartition('/')[2]}", {}, b"")
        answer = self.provider.answer(seen)
        self.sleep(self._random.uniform(*EACH_WAY))

        headers = Message()
        for name, value in answer.headers.items():
            headers[name] = str(value)
        if answer.code >= 400:
            raise urllib.error.HTTPError(request.full_url, answer.code, "", headers, io.BytesIO(answer.content))
        data = {
            "taskId": answer.body.get("id", seen.route.rpartition("/")[2]),
            "status": _WORDS.get(answer.body.get("status")),
        }
        return addinfourl(io.BytesIO(json.dumps({"code": 200, "data": data}).encode()), headers, request.full_url, 200)


def play_with_the_client(scenario, seed):
    program = Program(scenario, seed)
    program.run(scenario.client_threads)
    return figures(scenario, program.provider, program.outcomes)
