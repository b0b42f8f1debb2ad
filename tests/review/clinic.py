"""Plants history, and asks the checklist about it."""

import json
from datetime import timedelta
from random import Random

from django.utils import timezone

from tasks_app.models import Provider, Task
from tasks_app.review import changes, runs
from tasks_app.rules.roles import COMMAND_LINE
from tests.support import past
from tests.support.script import says, succeeds


def usual(random):
    return 20 * random.lognormvariate(0, 0.3)


class Clinic:
    def __init__(self, world):
        self.world, self.random, self.jobs = world, Random(7), 0

    @property
    def provider(self):
        return Provider.objects.get(name=self.world.name)

    def plant(self, count, seconds=usual, *, days=5, **fields):
        """Finished history, spread over the last days. Each field is a value, or a function of a Random."""

        def drawn(value):
            return value(self.random) if callable(value) else value

        now = timezone.now()
        jobs = [
            past.Job(
                now - timedelta(days=1 + self.random.uniform(0, days)),
                drawn(seconds),
                **{name: drawn(value) for name, value in fields.items()},
            )
            for _ in range(count)
        ]
        past.store(self.provider, jobs)

    def submit(self, *answers, count=1, **fields):
        """Through the real engine. The jobs are numbered in the order in which they are sent."""
        self.expect(count, *answers)
        tasks = [self.world.submit(**fields) for _ in range(count)]
        self.world.run()
        return tasks

    def retry(self, tasks, *answers):
        self.expect(len(tasks), *answers)
        for task in tasks:
            self.world.act(task, "retry")
        self.world.run()

    def expect(self, count, *answers):
        for _ in range(count):
            self.jobs += 1
            self.world.script.job(self.jobs, *answers)

    def takes(self, seconds):
        """An answer for a job that is submitted now."""
        ends = self.world.elapsed + seconds
        return lambda request: succeeds() if request.at >= ends else says("running")

    def review(self, workload=""):
        self.last = runs.start(self.provider, workload)
        return runs.report_of(self.last)

    def ask(self, number, workload=""):
        return self.review(workload).answers[number - 1]

    def behind(self, figure_or_row):
        """The ids of the tasks that it links to."""
        ids = json.loads(self.last.exhibits.get(number=figure_or_row.exhibit).task_ids)
        return set(Task.objects.filter(pk__in=ids).values_list("uid", flat=True))

    def apply(self, proposal):
        return changes.apply(COMMAND_LINE, self.provider, proposal, self.last)


def changed(proposal):
    return {edit.key: edit.after for edit in proposal.differences}
