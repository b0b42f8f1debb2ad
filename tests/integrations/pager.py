"""An alert channel on loopback, and the evaluator that feeds it."""

from django.utils import timezone

from tasks_app.models import Worker
from tasks_app.notify.alerts import outbox
from tasks_app.notify.alerts.evaluator import Evaluator
from tests.support.script import Answer

KEY = "hunter2hunter2"
ROUTE = f"POST /pager/{KEY}"
POLLED = 2  # seconds at the end of each step, since a simulated poller costs time


class Pager:
    """A channel that takes every level, and two processes that evaluate alerts."""

    def __init__(self, world, server):
        self.world, self.server, self.evaluators = world, server, [Evaluator(), Evaluator()]
        self.url = f"{server.url.replace('http', 'json')}/pager/{KEY}"
        server.on(ROUTE, Answer())
        world.ok("PUT", "/channels/pager", {"url": self.url, "least_level": "notice"})

    def run(self, seconds, *, step=5, poller=True):
        for _ in range(0, seconds, step):
            if poller:
                self.world.skip(max(step - POLLED, 0))
                self.world.run(min(step, POLLED))
                Worker.objects.update_or_create(name="worker", defaults={"beat_at": timezone.now()})
            else:
                self.world.skip(step)
            for evaluator in self.evaluators:
                evaluator.evaluate()
            for channel_id in outbox.channels_with_due_messages():
                outbox.send_due(channel_id)

    @property
    def got(self):
        return [request.json for request in self.server.to(ROUTE)]

    @property
    def titles(self):
        return [message["title"] for message in self.got]
