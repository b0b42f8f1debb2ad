import json
import re
from dataclasses import dataclass, field

import httpx

from tasks_app.providers.presets import preset_named
from tests.support.script import Answer, Script, Seen

KEY = "sk-vendor-6f20c81d"
FILE = "https://files.example.com/kite.mp4"
UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"


def install(stage, name, secret, *, path="", token_url=None, profile=None, **blanks):
    """Stores a preset as the stage's provider: at its loopback server, on a quick profile, and otherwise as shipped."""
    preset = preset_named(name)
    table = preset.tables(preset.example_values | blanks)["providers"][name]
    assert "other_origins" not in table
    assert "address" in preset.fill or httpx.URL(table["base_url"]).path.rstrip("/") == path
    table |= {"base_url": stage.script.url + path, "profile": stage.name, "secret": secret}
    table = {key: table[key] for key in table if key not in ("requests_per_minute", "workload_profiles")}
    if "token_url" in table.get("auth", {}):
        table["auth"]["token_url"] = token_url
    stage.ok("PUT", f"/profiles/{stage.name}", stage.profile | (profile or {}))
    return stage.ok("PUT", f"/providers/{stage.name}", table)


@dataclass
class Story:
    """What the vendor says of one job, read by read, and where the task must then stand."""

    replies: list
    status: str
    flag: str | None = None
    result: object = None
    kind: str | None = None
    detail: object = None
    progress: float | None = None
    fetched: list = field(default_factory=list)


class Vendor:
    """Answers only the exact calls that its reference describes. Any other is noted in `strays`."""

    preset = ""
    path = ""  # of the API's address
    secret = KEY
    identity = None  # where tokens are needed
    headers = {"authorization": f"Bearer {KEY}"}
    submit_route = ""  # a pattern
    submit_headers = {}
    additions = {}  # to the input

    def __init__(self, server):
        self.url, self.strays, self.submits, self.jobs = server.url, [], [], Script()
        self.jobs.otherwise = self._stray
        server.otherwise = self._answer

    def job_id(self, name):
        return f"job-{name}"

    def accepted(self, job):
        return Answer(body={"id": job})

    def read(self, job):
        """The route, and the body after a space if there is one."""
        raise NotImplementedError

    def stories(self, job):
        raise NotImplementedError

    def cancel(self, job):
        """None, or the route, its answer, and the reads before and after it."""

    def script(self, job, story):
        self.jobs.on(self.read(job), *map(as_answer, story.replies))

    def allow_cancel(self, job):
        route, answer, before, after = self.cancel(job)

        def cancelled(request):
            self.jobs.on(self.read(job), *map(as_answer, after))
            return answer

        self.jobs.on(self.read(job), as_answer(before))
        self.jobs.on(route, cancelled)

    def _answer(self, request):
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        if not self.headers.items() <= request.headers.items() or (self.identity and token not in self.identity.issued):
            return self._stray(request)
        if re.fullmatch(self.submit_route, request.route):
            self.submits.append(request)
            story = request.json["story"]
            return Answer(hang_up=True) if story == "lost" else self.accepted(self.job_id(story))
        if set(self.submit_headers) & set(request.headers):
            return self._stray(request)
        body = json.dumps(request.json) if request.content else ""
        return self.jobs.answer(Seen(request.at, f"{request.route} {body}".strip(), request.headers, request.content))

    def _stray(self, request):
        self.strays.append(request)
        return Answer(418, {})


def as_answer(reply):
    return reply if isinstance(reply, Answer) else Answer(body=reply)
