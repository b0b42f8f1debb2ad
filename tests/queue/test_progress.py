"""Arbitrary limits, pauses, outages and callers. The state machine of the seven rules checks safety; this, progress."""

import math
import os

from django.db import transaction
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from tasks_app.models import ProviderState, Task, clock
from tasks_app.tasks.calls import perform_now
from tasks_app.tasks.transaction import _random
from tests.queue.backlog import pause, queue_up
from tests.support.limited import FULL, NO_CREDIT, LimitedProvider
from tests.support.script import Answer
from tests.support.world import START, unreachable

LONGEST_DELAY, LONGEST_JOB = 4, 9
PROFILE = {"max_delay": LONGEST_DELAY, "deadline": 30, "read_timeout": 3, "submit_timeout": 3, "follow_up_interval": 5}
CALLERS, WORKLOADS = ["a", "b", "c"], ["image", "video"]
TROUBLES = {
    "none": lambda request: None,
    "no credit": lambda request: NO_CREDIT,
    "throttled": lambda request: Answer(429, {}, {"Retry-After": 3}),
    "unreachable": unreachable,
    "down": lambda request: Answer(503),
    "no video": lambda request: FULL if request.json["workload"] == "video" else None,
}
MOST_TASKS = 14

caps = st.sampled_from([None, 1, 2])


def machine_in(world):
    class Backlog(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            for caller in CALLERS:
                world.token("client", caller)
            world.token("admin")
            self.undo = transaction.atomic()
            self.undo.__enter__()
            self.trouble, self.hopeless, self.ordered, self.cap = "none", set(), 0, None

        def teardown(self):
            transaction.set_rollback(True)
            self.undo.__exit__(None, None, None)

        @initialize(theirs=caps, ours=caps, video=caps, rate=st.sampled_from([None, 120]))
        def define(self, theirs, ours, video, rate):
            world.clock.move_to(START, tick=False)
            _random.seed(0)
            world.script = self.provider = LimitedProvider(most_running=theirs or math.inf)
            self.provider.refuses = lambda request: (
                FULL if request.json["hopeless"] else TROUBLES[self.trouble](request)
            )
            self.cap = ours
            world.define(
                PROFILE, max_running=ours, workload_max_running=video and {"video": video}, requests_per_minute=rate
            )
            self.order("a", "video", hopeless=True)
            for caller, workload in zip("aabc", WORKLOADS * 2, strict=True):
                self.order(caller, workload)

        def order(self, caller, workload, *, seconds=1, priority=0, hopeless=False):
            self.ordered += 1
            more = {"workload": workload, "hopeless": hopeless}
            fields = {"seconds": seconds, "caller": caller, "workload": workload, "priority": priority, "more": more}
            [task] = queue_up(world, [self.ordered], **fields)
            self.hopeless |= {task} if hopeless else set()
            return task

        @rule(
            caller=st.sampled_from(CALLERS),
            workload=st.sampled_from(WORKLOADS),
            seconds=st.sampled_from([1, LONGEST_JOB]),
            priority=st.sampled_from([0, 5]),
            count=st.sampled_from([1, 4]),
        )
        def orders_come(self, caller, workload, seconds, priority, count):
            for _ in range(min(count, MOST_TASKS - self.ordered)):
                self.order(caller, workload, seconds=seconds, priority=priority)

        @rule(caller=st.sampled_from(CALLERS), workload=st.sampled_from(WORKLOADS))
        def an_order_comes_that_is_always_refused(self, caller, workload):
            if len(self.hopeless) < 2:
                self.order(caller, workload, hopeless=True)

        @rule(trouble=st.sampled_from(list(TROUBLES)))
        def the_provider_changes(self, trouble):
            self.trouble = trouble

        @rule(paused=st.booleans())
        def an_operator_pauses_or_resumes(self, paused):
            pause(world, paused)

        @rule(seconds=st.sampled_from([1, 4, 12]))
        def poll(self, seconds):
            world.run(seconds)

        @rule(seconds=st.sampled_from([20, 200_000]))
        def longwatch_is_off(self, seconds):
            world.skip(seconds)

        @rule()
        def a_worker_dies_with_its_calls(self):
            for call in world.claim("dead"):
                perform_now(call)

        @rule()
        def a_task_is_sent_whenever_the_provider_would_take_one(self):
            self.recover(but=self.trouble if self.trouble == "no video" else "none")
            wanted = self.waiting().exclude(workload="video") if self.trouble == "no video" else self.waiting()
            if wanted.exists():
                accepted = len(self.provider.jobs)
                self.run_until(lambda: len(self.provider.jobs) > accepted, self.patience())

        @rule(caller=st.sampled_from(CALLERS), workload=st.sampled_from(WORKLOADS))
        def no_task_is_passed_over_for_ever(self, caller, workload):
            """Even while another caller never lets up, and with a higher priority."""
            self.recover()
            theirs = list(self.waiting().exclude(caller=f"token:{caller}").values_list("pk", flat=True))

            def are_sent():
                for _ in range(3 - self.waiting().filter(caller=f"token:{caller}").count()):
                    self.order(caller, workload, priority=100)
                return not self.waiting().filter(pk__in=theirs).exists()

            self.run_until(are_sent, self.patience() * len(theirs))

        @rule()
        def all_paid_work_is_read_and_no_order_is_lost(self):
            self.recover()
            unfinished = Task.objects.exclude(uid__in=self.hopeless).exclude(phase__in=["done", "in_doubt"])
            self.run_until(lambda: not unfinished.exists(), self.patience() * unfinished.count())
            for task in Task.objects.exclude(uid__in=self.hopeless):
                assert task.status == "succeeded" or task.flag_names == ["submit_uncertain"], "rule 8"
                assert not task.provider_task_id or self.provider.jobs[task.provider_task_id].noticed_at, "rule 9"

        @invariant()
        def nothing_is_doubled_lost_or_over_the_cap(self):
            orders = self.provider.accepted()
            assert len(orders) == len(set(orders)), "rule 5"
            assert not Task.objects.filter(status__in=["failed", "expired"]).exists(), "rule 8"
            assert len(self.provider.running(world.elapsed)) <= (self.cap or math.inf)

        def recover(self, but="none"):
            self.trouble = but
            pause(world, False)

        def waiting(self):
            return Task.objects.waiting().exclude(uid__in=self.hopeless)

        def patience(self):
            """Seconds for one task: a place may be held until a deadline, and tries go to hopeless tasks first."""
            tries = ProviderState.objects.get().admission.next_tries()
            planned = max([0, *((moment - clock.now()).total_seconds() for moment in tries)])
            return planned + PROFILE["deadline"] + LONGEST_JOB + 6 * LONGEST_DELAY * (1 + len(self.hopeless))

        def run_until(self, arrived, seconds):
            give_up_at = world.elapsed + seconds
            while not arrived():
                assert world.elapsed < give_up_at, f"the queue stands still: {ProviderState.objects.get().admission}"
                world.run(2)

    return Backlog


def test_work_gets_done_whatever_happens(world):
    examples = int(os.environ.get("LONGWATCH_TEST_EXAMPLES", "15"))
    run_state_machine_as_test(machine_in(world), settings=settings(max_examples=examples, stateful_step_count=20))
