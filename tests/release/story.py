"""Forty days of an installation that uses every table. It ends in the middle of things, as at a crash."""

import json
from contextlib import contextmanager
from unittest import mock

from django.test import Client

from dashboard.processes import poller_task
from tasks_app.accounts import tokens
from tasks_app.config import samples
from tasks_app.gateway.answers import NotYet
from tasks_app.models import Call, Machine, Provider, Retention, Task, User, Worker, clock
from tasks_app.notify.alerts.evaluator import Evaluator
from tasks_app.notify.upkeep import tidy
from tasks_app.providers.account import account_of
from tasks_app.rules.roles import COMMAND_LINE, Role
from tasks_app.storage import machines, ownership
from tasks_app.support import recent_pastes
from tasks_app.tasks import call_slots
from tasks_app.upkeep import erasure, retention
from tests.access.scene import Scene
from tests.support.caller import DEFINITION, INPUT, SECRET
from tests.support.installation import PASSWORD
from tests.support.script import Answer, fails, says, succeeds

_DAY = 86400
_TASK_FIELDS = ("status", "flags", "attempt", "provider_task_id", "reference", "input", "result", "error", "cost")
_PICTURE = "data:image/png;base64,a2l0ZQ=="


@contextmanager
def told(world):
    """Gives what a later version must still find. Inside the block, calls are in flight."""
    _long_ago(world)
    scene = Scene(world)
    world.script.on("POST /jobs", Answer(202, {"id": "of-a-batch"}))
    world.script.on("GET /jobs/of-a-batch", succeeds())
    paid = _what_costs_money(world)
    ownership.require_at_a_start()
    machines.report()
    Machine.objects.update(host="host.example.com", place="the data folder")
    world.ok("PUT", "/channels/pager", {"url": "json://127.0.0.1:9/pager"})
    samples.keep_call(COMMAND_LINE, Call.objects.filter(task__uid=scene.tasks["succeeded"]).last())
    for name in ("failed with no error", "late"):  # the second has to wait for its task's end
        erasure.start(COMMAND_LINE, erasure.preview(COMMAND_LINE, "id", [scene.tasks[name]]), "They asked.")
    world.run(130)
    tidy()
    world.api("DELETE", f"/silences/{scene.silence}")
    Evaluator().evaluate()  # with nothing silenced, it writes its messages
    world.ok("POST", "/silences", {"seconds": 600, "reason": "Maintenance."})
    recent_pastes.keep(User.objects.get(username="support"), "Where is my order 10442?")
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
            "files": {f"/tasks/{paid}/files/0": "kite"},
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


def _what_costs_money(world):
    """At a provider with prices and a budget: a batch, and a program that uses the gateway. Returns a paid task."""
    shop = world.other_host("http://127.0.0.1:10")
    shop.on("POST /files", Answer(200, {"id": "file-1"}))
    shop.otherwise = says("succeeded", result={"picture": _PICTURE})
    cost = {"prices": {"*": "0.25"}, "budget": "10/day"}
    upload = {"url": "/files", "value": "body.id"}
    world.ok("PUT", "/providers/shop", DEFINITION | {"base_url": shop.url, "cost": cost, "upload": upload})

    program = Client(headers={"Authorization": f"Bearer {world.token('client')}"})
    assert program.post("/gateway/shop/files", b"a sketch", "image/png").status_code == 200
    assert program.get("/gateway/shop/no-such-call").status_code == 404
    with mock.patch("tasks_app.gateway.submits._answer", side_effect=NotYet):  # no server is here to wait
        program.post("/gateway/shop/jobs", {"sketch": "file-1"}, "application/json")

    rows = 2 * (json.dumps({"sketch": world.upload("sketch.png", b"a sketch")}) + "\n").encode()
    batch = world.ok("POST", "/batches?provider=shop&first=1", rows, headers={"Content-Type": "application/jsonl"})
    world.run(10)
    return Task.objects.get(batch_id=batch["id"]).uid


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
