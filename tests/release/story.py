"""Forty days of an installation that uses every table. It ends in the middle of things, as at a crash."""

from contextlib import contextmanager

from django.test import Client

from dashboard.processes import poller_task
from tasks_app.accounts import tokens
from tasks_app.config import samples
from tasks_app.models import Call, Provider, Retention, Task, Worker, clock
from tasks_app.notify.alerts.evaluator import Evaluator
from tasks_app.notify.upkeep import tidy
from tasks_app.providers.account import account_of
from tasks_app.rules.roles import COMMAND_LINE, Role
from tasks_app.tasks import call_slots
from tasks_app.upkeep import erasure, retention
from tests.access.scene import Scene
from tests.support.caller import INPUT, SECRET
from tests.support.installation import PASSWORD
from tests.support.script import Answer, fails, says, succeeds

_DAY = 86400
_TASK_FIELDS = ("status", "flags", "attempt", "provider_task_id", "reference", "input", "result", "error")


@contextmanager
def told(world):
    """Gives what a later version must still find. Inside the block, calls are in flight."""
    _long_ago(world)
    scene = Scene(world)
    world.ok("PUT", "/channels/pager", {"url": "json://127.0.0.1:9/pager"})
    samples.keep_call(COMMAND_LINE, Call.objects.filter(task__uid=scene.tasks["succeeded"]).last())
    for name in ("failed with no error", "late"):  # the second has to wait for its task's end
        erasure.start(COMMAND_LINE, erasure.preview(COMMAND_LINE, "id", [scene.tasks[name]]), "They asked.")
    world.run(130)
    tidy()
    world.api("DELETE", f"/silences/{scene.silence}")
    Evaluator().evaluate()  # with nothing silenced, it writes its messages
    world.ok("POST", "/silences", {"seconds": 600, "reason": "Maintenance."})
    browser = Client()
    browser.post("/login/", {"username": "support", "password": "a wrong password"})
    browser.post("/login/", {"username": "admin", "password": PASSWORD})
    token = tokens.create_token(COMMAND_LINE, "a later version", Role.ADMIN)[1]
    unsent = _leave_things_unfinished(world)
    tasks = {task.uid: world.get(task.uid) for task in Task.objects.order_by("pk")}
    with call_slots.call_slot(account_of(Provider.objects.get(name=world.name)), 10, background=False):
        yield {
            "at": clock.now().isoformat(),
            "password": PASSWORD,
            "session": browser.session.session_key,
            "token": token,
            "secret": SECRET,
            "unsent": unsent,
            "tasks": {uid: {name: task[name] for name in _TASK_FIELDS} for uid, task in tasks.items()},
        }


def _long_ago(world):
    """By now retention has deleted one task, and has dropped the routine replies of another with two attempts."""
    world.define()
    world.script.job(1, succeeds())
    world.script.job(2, says("running"), fails())
    world.script.job(3, says("running"), fails("BAD_INPUT"))
    order = {"provider": world.name, "input": INPUT}
    world.ok("POST", "/tasks", order, headers={"Idempotency-Key": "order-1"})
    world.run(5)
    retried = world.submit({"prompt": "Größe 日本語 🎈", "seed": 2**70}, reference="Größe-7")
    world.run(5)
    world.act(retried, "retry")
    world.run(5)
    world.skip(40 * _DAY)
    retention.set_policy(COMMAND_LINE, Retention(succeeded_days=35))
    world.run(1)


def _leave_things_unfinished(world):
    """Returns the task that has yet to be sent."""
    world.script.on("POST /jobs", Answer(202, {"id": "being-read"}))
    world.submit()
    world.run()
    world.skip(15)
    assert world.claim()
    poller_task.enqueue("the-story")
    Worker.objects.update(host="host.example.com")
    return world.submit()
