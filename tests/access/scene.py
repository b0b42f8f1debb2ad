"""One of everything that has an address, and every kind of caller. No socket is opened: see `World`."""

import csv
import io
import json
from contextlib import contextmanager
from urllib.parse import quote, urlencode, urlsplit

from asgiref.sync import async_to_sync
from django.db import transaction
from django.test import Client

from tasks_app.gateway import links
from tasks_app.models import Alert, Channel, Provider, Task, Token
from tasks_app.notify.alerts.evaluator import Evaluator
from tasks_app.review import changes, runs
from tasks_app.rules.roles import Action
from tasks_app.support import notes
from tasks_app.tasks import bulk
from tasks_app.upkeep import erasure
from tests.access import table
from tests.access.people import browser_of, person
from tests.integrations.receiver import deliver, subscribe
from tests.support.caller import DEFINITION
from tests.support.script import GONE, Answer

PROMPT = "zq-private-prompt"


class Scene:
    """`text(field)` gives what people and the provider write in each field. Every reply echoes the prompt."""

    def __init__(self, world, text=lambda field: f"some-{field}"):
        self.world, self.text, self.tasks = world, text, {}
        self.callers = {role: browser_of(role) for role in table.SUPPORT} | {"nobody": Client()}
        roles = {f"{role} token": role for role in ("client", "support", "operator", "admin")}
        for name, role in (roles | {"another client's token": "client"}).items():
            secret = world.token(role, text("token") if name == "another client's token" else role)
            self.callers[name] = Client(headers={"Authorization": f"Bearer {secret}"})
        self.upload = world.upload(f"{PROMPT}.txt", PROMPT.encode(), role="client")
        self._add_tasks()
        self._add_what_people_did()
        self._add_alerts_and_a_webhook()
        self._add_a_review()
        task = world.row(self.tasks["failed"])
        self.names = {
            "task": task.uid,
            "input": task.input_id,
            "error": task.error_id,
            "call": task.calls.last().pk,
            "succeeded": self.tasks["succeeded"],
            "shared": urlsplit(world.ok("POST", f"/tasks/{self.tasks['succeeded']}/files/0/link")["url"]).path[1:],
            "job": quote(world.row(self.tasks["succeeded"]).provider_task_id, safe=""),
            "gateway_link": self._gateway_link(),
            "upload": self.upload["$file"],
            "uncertain": self.tasks["uncertain"],
            "word": quote(text("word")),
            "review": self.review.pk,
            "change": self.change.pk,
            "batch": self._add_a_batch(),
            "bulk": self.bulk.pk,
            "erasure": erasure.preview(person("admin").actor, "reference", [text("reference")]).pk,
            "hook_token": Provider.objects.get(name="acme").hook_token,
            "alert": Alert.objects.earliest("pk").pk,
            "silence": self.silence,
            "user": person("support").pk,
            "token": Token.objects.get(name=text("token")).pk,
        }

    def _gateway_link(self):
        task = self.world.row(self.tasks["succeeded"])
        target = {"task": task.uid, "file": task.files.first().pk}
        return f"gateway/acme/{links.signed_path(target, task.owner_id)}/kite.png"

    def _add_tasks(self):
        world, text = self.world, self.text

        def says(word, code=200, **more):
            return Answer(code, {"status": word, "request": {"prompt": PROMPT}, "note": text("reply"), **more})

        error = {"code": text("code"), "message": text("error")}
        result = {"url": f"https://files.example.com/{text('url')}.png", "page": "javascript:go()", text("key"): 1}
        result["picture"] = "data:image/png;base64,a2l0ZQ=="
        stories = {
            "succeeded": [says("running"), says("succeeded", result=result | {"caption": text("result")})],
            "failed": [says("failed", error=error)],
            "failed with no error": [says("failed", failure=error)],
            "resubmitted": [says("failed", error=error)],
            "unknown word": [says(text("word"))],
            "no word": [says(None)],
            "no result": [says("succeeded")],
            "late": [says("running")],
            "abandoned": [says("queued")],
            "failing reads": [says("running"), says(None, 400)],
            "not JSON": [Answer(200, f"<html>{PROMPT} {text('reply')}".encode())],
            "vanished": [says("running"), says(None, 404)],
        }
        world.script.otherwise = GONE
        world.define({"deadline": 60, "initial_delay": 10, "not_found_grace": 5}, cancel={"url": "/jobs/{id}/cancel"})
        for number, (name, replies) in enumerate(stories.items()):
            world.script.on(f"GET /jobs/{quote(job := f'{number}' + text('id'), safe='')}", *replies)
            self._submit(name, "acme", says("queued", id=job))
        self._submit("refused", "acme", says(None, 422, error=error))
        self._submit("uncertain", "acme", says(None, 504))

        # At this provider the result and the error are the whole reply.
        whole = DEFINITION["read"] | {"result": "body", "error": "{reply: body}"}
        world.ok("PUT", "/providers/whole", DEFINITION | {"base_url": world.script.url, "read": whole})
        for word in ("succeeded", "failed"):
            world.script.on(f"GET /jobs/{word}", says(word))
            self._submit(f"{word}, whole", "whole", says("queued", id=word))
        world.run(70)

    def _submit(self, name, provider, answer):
        text = self.text
        labels = {"reference": text("reference"), "workload": text("workload"), "tags": [text("tag")]}
        order = {"provider": provider, "input": {"prompt": PROMPT, PROMPT: 1, "style": text("input")}, **labels}
        order["input"]["file"] = self.upload
        self.world.script.on("POST /jobs", answer)
        self.tasks[name] = self.world.ok("POST", "/tasks", order, role="client")["id"]
        self.world.run()

    def _add_a_batch(self):
        text = self.text
        sheet = io.StringIO()
        csv.writer(sheet).writerows(
            [["reference", "prompt", text("column")], *[[text("row"), PROMPT, text("cell")]] * 2]
        )
        query = urlencode({"provider": "acme", "first": 1, "name": text("file"), "workload": text("workload")})
        options = {"role": "client", "headers": {"Content-Type": "text/csv"}}
        batch = self.world.ok("POST", f"/batches?{query}", sheet.getvalue().encode(), **options)["id"]
        self.tasks["of a batch"] = Task.objects.get(batch_id=batch).uid
        return batch

    def _add_what_people_did(self):
        world, text, operator = self.world, self.text, person("operator")
        world.act(self.tasks["abandoned"], "abandon", reason=text("reason"))
        changed = {"prompt": f"{PROMPT} again", "style": text("input")}
        successor = world.act(self.tasks["resubmitted"], "resubmit", input=changed, reason=text("reason"))
        self.tasks["successor"] = successor["id"]
        world.refusal(self.tasks["uncertain"], "attach", provider_task_id=text("attached"))
        notes.add_note(operator.actor, world.row(self.tasks["failed"]), text("note"))
        notes.hand_over(person("support").actor, world.row(self.tasks["failed"]), text("hand-over"))
        self.bulk = bulk.preview(operator, Action.RECHECK, Task.objects.all(), text("selection"))
        bulk.start(operator, self.bulk, text("reason"))
        world.run(2)

    def _add_alerts_and_a_webhook(self):
        world, evaluator = self.world, Evaluator()
        Channel.objects.create(name="pager", encrypted_url="cannot be unsealed, so nothing is called", service="JSON")
        self.silence = world.ok("POST", "/silences", {"seconds": 600, "reason": self.text("reason")})["id"]
        for seconds in (0, 130):
            world.skip(seconds)
            evaluator.evaluate()
        subscribe(world, Answer(500, self.text("receiver").encode()))
        world.act(self.tasks["late"], "extend")
        deliver()

    def _add_a_review(self):
        admin = person("admin").actor
        self.review = runs.start(Provider.objects.get(name="acme"))
        runs.save(admin, self.review, self.text("title"), self.text("note"), 0)
        self.change = changes.map_word(admin, Provider.objects.get(name="whole"), self.text("word"), "running")

    def send(self, caller, method, path, body=None, **headers):
        """The answer, with all of its text in `said`."""
        if path.startswith(("/api/", "/gateway/")):
            content, kind = json.dumps(body or {}), "application/json"
        else:
            content, kind = urlencode(body or {}), "application/x-www-form-urlencoded"
        client = self.callers[caller]
        cookies = client.cookies.copy()
        response = client.generic(method, path, "" if method == "GET" else content, kind, headers=headers)
        client.cookies.clear()
        client.cookies.update(cookies)  # so that logging out does not last
        response.said = content_of(response).decode(errors="replace")
        return response


def content_of(response):
    if not response.streaming:
        return response.content

    async def gather():
        return [part async for part in response.streaming_content]

    return b"".join(async_to_sync(gather)() if response.is_async else response.streaming_content)


@contextmanager
def undone():
    with transaction.atomic():
        yield
        transaction.set_rollback(True)
