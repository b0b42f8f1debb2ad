"""The real engine on a moved clock, with calls that take time and overlap, and ticks at the poller's own pace."""

import heapq
import itertools
import math
import types
from collections import deque
from datetime import timedelta
from random import Random

from django.db import connection
from django.utils import timezone

from tasks_app.background import runner
from tasks_app.net.client import HttpClient
from tasks_app.polling import dispatch, poller
from tasks_app.rules import ratelimit
from tasks_app.rules.statuses import Flag
from tasks_app.tasks import transaction
from tasks_app.tasks.calls import perform
from tests.benchmarks.limits.figures import Outcome, least_seconds
from tests.benchmarks.limits.provider import EACH_WAY, ScenarioProvider
from tests.support.world import START, World, _moment

_TICK_TAKES = (0.001, 0.015)
_LONGEST_SKIP = 2
_PATIENCE = 10  # times the least, and an hour more
# Asked at every tick, where the ORM would spend far longer writing them than the database takes to answer.
_UNSETTLED = f"""
    SELECT 1 FROM tasks_app_task WHERE ended_at IS NULL AND flags & {Flag.SUBMIT_UNCERTAIN.value} = 0 LIMIT 1
"""
_JOBS_DUE = "SELECT 1 FROM tasks_app_job WHERE due_at <= %(now)s LIMIT 1"
_TIMES_TO_COME = """
    SELECT
        (SELECT min(due_at) FROM tasks_app_task WHERE due_at > %(now)s),
        (SELECT min(alarm_at) FROM tasks_app_task WHERE alarm_at > %(now)s),
        (SELECT min(due_at) FROM tasks_app_job),
        min(queue_due_at), min(look_due_at), min(blocked_until), min(next_slot_at)
    FROM tasks_app_providerstate
"""


@types.coroutine
def _sleep(seconds):
    yield seconds


class Simulation(World):
    """Each call is the engine's own coroutine, which is resumed here when the clock reaches its next step."""

    profile = {}  # so it has the values of `runbook`

    def __init__(self, clock, monkeypatch):
        super().__init__(clock, monkeypatch)
        self._random, self._calls, self._results, self._numbers = Random(0), [], [], itertools.count()

    def play_out(self, scenario, seed=0):
        """Until every task has ended or waits for a person. Returns an `Outcome` for each order."""
        self._random.seed(seed)
        transaction._random.seed(seed)
        self.script = ScenarioProvider(scenario)
        self.define(**scenario.stated)
        # At more than a call a second, one may start a little before its slot.
        self._burst = ratelimit._BURST_SECONDS if scenario.stated.get("requests_per_minute", math.inf) > 60 else 0
        coming, tasks = deque(enumerate(scenario.orders)), []
        give_up_at = _PATIENCE * least_seconds(scenario) + 3600
        while self.elapsed < give_up_at:
            while coming and coming[0][1].at <= self.elapsed:
                tasks.append(self._place(*coming.popleft()))
            was_busy = self._tick()
            if not (coming or self._calls or _first_row(_UNSETTLED)):
                break
            next_order = coming[0][1].at if coming else math.inf
            self._wait_for_a_tick(self.elapsed if was_busy else min(self._next_work(), next_order))
        return [self._outcome(task) for task in tasks]

    def _place(self, number, order):
        task_input = {"order": number, "workload": order.workload, "seconds": order.seconds}
        body = {"provider": self.name, "workload": order.workload, "input": task_input}
        return self.ok("POST", "/tasks", body, token=self.token("client", order.caller))["id"]

    def _outcome(self, task):
        seen = self.get(task)
        order = seen["result"]["of"]["order"] if seen["status"] == "succeeded" else None
        return Outcome(result_of=order, is_uncertain="submit_uncertain" in seen["flags"])

    def _tick(self):
        """Returns whether it recorded or started any call."""
        results, self._results = self._results, []
        room = dispatch.Capacity("poller")
        room.calls -= len(self._calls)
        calls = dispatch.tick(results, dispatch.providers_with_work(), room).calls
        for call in calls:
            self._resume(perform(call, HttpClient))
        if _first_row(_JOBS_DUE):
            runner.run(runner.claim())
        return bool(results or calls)

    def _wait_for_a_tick(self, work_at):
        """Passes over the ticks that would find nothing to do, and lets the calls in flight go on meanwhile."""
        period = poller._REST + self._random.uniform(*_TICK_TAKES)
        soonest, late = self.elapsed + period, self._random.uniform(0, period)
        tick_at = max(soonest, work_at + late)
        while self._calls and self._calls[0][0] <= tick_at:
            at, _, call = heapq.heappop(self._calls)
            self._move_to(at)
            self._resume(call)
            if self._results:
                tick_at = min(tick_at, max(soonest, at + late))
        self._move_to(tick_at)

    def _next_work(self):
        """The first stored time that is still to come."""
        *times, slot = [(_moment(it) - START).total_seconds() if it else -math.inf for it in _first_row(_TIMES_TO_COME)]
        now = self.elapsed
        if slot > now:
            times.append(max(slot - self._burst, now))
        return min([now + _LONGEST_SKIP, *(at for at in times if at >= now)])

    def _move_to(self, seconds):
        self.clock.move_to(START + timedelta(seconds=seconds), tick=False)

    def _resume(self, call):
        try:
            heapq.heappush(self._calls, (self.elapsed + call.send(None), next(self._numbers), call))
        except StopIteration as returned:
            self._results.append(returned.value)

    async def _send(self, request, seconds, **options):
        await _sleep(self._random.uniform(*EACH_WAY))
        reply = await super()._send(request, seconds, **options)
        await _sleep(self._random.uniform(*EACH_WAY))
        return reply


def _first_row(sql):
    with connection.cursor() as cursor:
        cursor.execute(sql, {"now": connection.ops.adapt_datetimefield_value(timezone.now())})
        return cursor.fetchone()
