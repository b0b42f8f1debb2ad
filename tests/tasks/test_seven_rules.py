"""Arbitrary replies, clicks, crashes and clock jumps, checked against what the provider really did."""

import os
from dataclasses import dataclass, field

from django.db import transaction
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from tasks_app.models import Call, Charge, Decision, Task
from tasks_app.rules import schedule
from tasks_app.rules.statuses import Flag
from tasks_app.tasks.calls import perform_now
from tests.money.support import assert_books_balance
from tests.support.caller import DEFINITION, KEYED_SUBMIT
from tests.support.script import GONE, HANG_UP, Answer, Script, fails, says
from tests.support.world import START, unreachable

PROFILE = {
    "deadline": 20,
    "max_delay": 8,
    "read_timeout": 3,
    "submit_timeout": 3,
    "follow_up_interval": 30,
    "follow_up_for": 60,
    "not_found_grace": 4,
    "result_grace": 4,
    "retry_delay": 2,
    "retry_budget": 50,
}
KEY_MEMORY = 15
COST = {"prices": {"*": 0.2}, "charged": "body.credits", "charged_unit": 0.01, "budget": "100/day"}
TRUTHS = {
    "queued": says("queued"),
    "running": says("running"),
    "mystery": says("mystery"),
    "lost": GONE,
    "succeeded": says("succeeded", result=1, credits=30),
    "empty": says("succeeded"),
    "transient": fails(),
    "permanent": fails("BAD_INPUT"),
    "cancelled": says("cancelled", credits=0),
    "expired": says("expired"),
}
STATUS_OF = {"empty": "succeeded", "transient": "failed", "permanent": "failed"}
UNFINISHED = ("queued", "running", "mystery")
# Each strikes the next call. Those in `AFTER` strike once the provider has acted on it.
BEFORE = {
    "unreachable": unreachable,
    "429": Answer(429, {}, {"Retry-After": 2}),
    "401": Answer(401),
    "400": Answer(400),
}
AFTER = {
    "drop": HANG_UP,
    "500": Answer(500, {"status": "failed"}),
    "slow": Answer(delay=5),
    "garble": Answer(200, b"{"),
}
ACTIONS = ["recheck", "retry", "retry", "resubmit", "resubmit", "cancel", "abandon", "attach", "prioritize"]

picks = st.integers(0, 50)


@dataclass
class Job:
    id: str
    key: str
    content: bytes
    at: float
    truth: str
    told: set = field(default_factory=set)


class HonestProvider(Script):
    url = "http://127.0.0.1:9"

    def __init__(self, honours_keys):
        super().__init__()
        self.honours_keys, self.jobs, self.faults, self.next_truth = honours_keys, {}, [], "transient"
        self.strangers = {}  # jobs of the same account that are no task's

    def answer(self, request):
        self.seen.append(request)
        fault = self.faults.pop(0) if self.faults else None
        if fault in BEFORE:
            return BEFORE[fault](request) if callable(BEFORE[fault]) else BEFORE[fault]
        honest = self._accept(request) if request.route == "POST /jobs" else self._about_a_job(request, fault)
        return AFTER.get(fault, honest)

    def _accept(self, request):
        key = request.json["key"]
        remembered = [job for job in self.jobs.values() if job.key == key and request.at - job.at < KEY_MEMORY]
        if self.honours_keys and remembered:
            assert remembered[0].content == request.content
            return Answer(200, {"id": remembered[0].id})
        job = Job(f"job-{len(self.jobs)}", key, request.content, request.at, self.next_truth)
        self.jobs[job.id] = job
        return Answer(202, {"id": job.id})

    def _about_a_job(self, request, fault):
        job = (self.jobs | self.strangers)[request.route.split("/")[2]]
        if request.route.endswith("/cancel"):
            job.truth = "cancelled" if job.truth in UNFINISHED else job.truth
            return Answer(200)
        if not fault:
            job.told.add(STATUS_OF.get(job.truth, job.truth))
        return TRUTHS[job.truth]


def machine_in(world):
    class Lifecycle(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            world.token("admin")
            self.undo = transaction.atomic()
            self.undo.__enter__()
            self.calls, self.results, self.recorded, self.succeeded, self.deadlines = [], [], 0, set(), {}

        def teardown(self):
            transaction.set_rollback(True)
            self.undo.__exit__(None, None, None)

        @initialize(keyed=st.booleans(), automatic=st.booleans(), cap=st.sampled_from([None, 1]))
        def define(self, keyed, automatic, cap):
            world.clock.move_to(START, tick=False)
            world.script = self.provider = HonestProvider(keyed)
            submit = KEYED_SUBMIT | {"idempotency_ttl": KEY_MEMORY} if keyed else DEFINITION["submit"]
            submit = submit | {"body": "{input: input, key: key}"}
            cancel = {"url": "/jobs/{id}/cancel"}
            world.define(PROFILE | {"auto_retry": automatic}, submit=submit, cancel=cancel, max_running=cap, cost=COST)
            world.submit()

        @rule(truth=st.sampled_from(list(TRUTHS)))
        def submit(self, truth):
            self.provider.next_truth = truth
            if Task.objects.count() < 3:
                world.submit()

        @rule(pick=picks, truth=st.sampled_from(list(TRUTHS)))
        def a_job_moves_on(self, pick, truth):
            if jobs := [job for job in self.provider.jobs.values() if job.truth in UNFINISHED]:
                jobs[pick % len(jobs)].truth = truth

        @rule(faults=st.lists(st.sampled_from([*BEFORE, *AFTER]), min_size=1, max_size=4))
        def trouble(self, faults):
            self.provider.faults = faults

        @rule(seconds=st.sampled_from([1, 3, 9, 25]))
        def poll(self, seconds):
            world.run(seconds)

        @rule(seconds=st.sampled_from([1, 9, 100]))
        def the_clock_jumps(self, seconds):
            world.skip(seconds)

        @rule(sends=st.booleans())
        def another_worker_takes_calls(self, sends):
            self.calls += world.claim("other")
            while sends and self.calls:
                self.results.append(perform_now(self.calls.pop()))

        @rule(pick=picks, dies=st.booleans())
        def that_worker_reports_or_dies(self, pick, dies):
            if self.results:
                result = self.results.pop(pick % len(self.results))
                if not dies:
                    before = Call.objects.count()
                    world.record(result)
                    assert Call.objects.count() == before + 1, "rule 4: every call is a row"

        @rule(pick=picks, action=st.sampled_from(ACTIONS))
        def click(self, pick, action):
            task = Task.objects.order_by("pk")[pick % Task.objects.count()]
            if task.provider_task_id.startswith("stranger") or (task.attached_at and action == "attach"):
                if task.status != "abandoned" and not task.resubmitted_as_id:
                    self._detach(task)
                return
            jobs = [job for job in self.provider.jobs.values() if job.key == task.key]
            body = {"reason": "checked", "provider_task_id": jobs[0].id if jobs else "job-0"}
            if action == "attach" and not jobs:
                return
            decisions, calls = Decision.objects.count(), len(self.provider.seen)
            response = world.api("POST", f"/tasks/{task.uid}/{action}", body)
            assert response.status_code in (200, 201, 409), response.text
            assert Decision.objects.count() > decisions, "rule 4: every decision is a row"
            if action in ("retry", "resubmit") and response.status_code != 409 and task.status != "abandoned":
                assert len(self.provider.seen) > calls or not task.provider_task_id, "rule 6: the gate looks first"
                assert all(job.truth not in (*UNFINISHED, "succeeded", "empty") for job in jobs), "rule 5"

        @rule(pick=picks)
        def a_strangers_job_is_attached(self, pick):
            if tasks := list(Task.objects.flagged(Flag.SUBMIT_UNCERTAIN)):
                task, truth = tasks[pick % len(tasks)], list(TRUTHS)[pick % len(TRUTHS)]
                if truth != "transient":  # its automatic retry would end the attempt, and with it the mistake
                    name = f"stranger-{len(self.provider.strangers)}"
                    self.provider.strangers[name] = Job(name, "", b"", 0, truth)
                    world.api("POST", f"/tasks/{task.uid}/attach", {"provider_task_id": name})

        @rule()
        def mistakes_are_undone(self):
            for task in Task.objects.filter(provider_task_id__startswith="stranger"):
                self._detach(task)

        def _detach(self, task):
            shown = world.act(task.uid, "detach", reason="not ours")
            assert (shown["flags"], shown["result"], shown["error"]) == (["submit_uncertain"], None, None)
            self.succeeded.discard(task.pk)
            self.deadlines.pop(task.key, None)

        @rule()
        def everything_comes_to_rest(self):
            self.provider.faults = []
            self.mistakes_are_undone()
            world.run(700)
            assert not Task.objects.exclude(due_at=None, alarm_at=None).exists(), "rule 3: every loop is bounded"
            assert not Task.objects.waiting().exists(), "rule 8: the queue empties"
            assert not Task.objects.filter(status__in=["pending", "queued", "running"], flags=0).exists()
            for job in self.provider.jobs.values():
                task = Task.objects.get(attempts__key=job.key)
                tracked = task.attempts.filter(provider_task_id=job.id).exists()
                assert tracked or "submit_uncertain" in task.flag_names or task.status == "abandoned"

        @invariant()
        def the_rules_hold(self):
            keys = [job.key for job in self.provider.jobs.values()]
            assert len(keys) == len(set(keys)), "rule 5: an attempt is paid for once"
            for task in Task.objects.with_context():
                self._check(task, [job for job in self.provider.jobs.values() if job.key == task.key])

        @invariant()
        def the_books_have_every_job(self):
            assert_books_balance()
            assert Charge.objects.count() >= len(self.provider.jobs)

        def _check(self, task, jobs):
            allowed = list(task.decisions.filter(allowed=True).values_list("action", flat=True))
            if task.provider_task_id in self.provider.strangers:
                jobs = [self.provider.strangers[task.provider_task_id]]
            elif not task.provider_task_id and task.attempt == 1:
                assert not task.result_id, "a detached job leaves nothing"
                assert not task.payloads.filter(text__contains='"succeeded"').exists(), "nor does its late read"
            if task.status == "abandoned":
                assert "abandon" in allowed
            elif task.terminal and jobs:
                stopped_a_retry = task.status == "cancelled" and "cancel" in allowed and "failed" in jobs[0].told
                assert task.status in jobs[0].told or stopped_a_retry, "rule 1: only the provider ends a task"
            if task.pk in self.succeeded or task.status == "succeeded":
                self.succeeded.add(task.pk)
                assert task.status == "succeeded"
            if task.deadline_at:
                assert self.deadlines.setdefault(task.key, task.deadline_at) == task.deadline_at, "rule 2"
            assert task.attempt == 1 + allowed.count("retry") <= task.profile.max_attempts, "rules 3 and 7"
            assert allowed.count("resubmit") == (task.resubmitted_as is not None), "rule 7"
            scheduled = task.calls.filter(attempt=task.attempt, kind="read", cause__in=["schedule", "follow_up"])
            assert scheduled.count() <= schedule.most_reads(task.profile) * (2 + len(allowed)), "rule 3"
            if not task.terminal and not task.flags:
                assert task.due_at or task.alarm_at, "a task is never forgotten without a flag"

    return Lifecycle


def test_the_seven_rules_hold_whatever_happens(world):
    examples = int(os.environ.get("LONGWATCH_TEST_EXAMPLES", "25"))
    run_state_machine_as_test(machine_in(world), settings=settings(max_examples=examples, stateful_step_count=30))
