import json
import re
from dataclasses import dataclass, field

import httpx

from tasks_app.providers.presets import preset_named
from tests.support.script import Answer, Script, Seen

KEY = "sk-vendor-6f20c81d"
CONTENT = b"\0a red kite\r\n\xff"
PICTURE = b"\x89PNG\r\n\x1a\n\0a kite"
TROUBLES = ("no_credit", "bad_key", "throttled", "full")
MADE = 1894006800  # when a list says that each job was made
UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"


def store_of(server):
    """The origin that stands for a vendor's file store: the same server, under another name."""
    return server.url.replace("127.0.0.1", "localhost")


def install(stage, name, secret, *, path="", token_url=None, profile=None, without=(), **blanks):
    """Stores a preset as the stage's provider: at its loopback server, on a quick profile, and otherwise as shipped."""
    preset = preset_named(name)
    table = preset.tables(preset.example_values | blanks)["providers"][name]
    assert "other_origins" not in table
    assert "address" in preset.fill or httpx.URL(table["base_url"]).path.rstrip("/") == path
    table |= {"base_url": stage.script.url + path, "profile": stage.name, "secret": secret}
    table = {key: table[key] for key in table if key not in ("requests_per_minute", "workload_profiles", *without)}
    if "list" in without:
        table["samples"] = {name: it for name, it in table["samples"].items() if it.get("call") != "list"}
    if files := table.get("files"):
        # A real store is public, which the one on loopback is not.
        files |= {
            "links": files["links"].replace(".replicate.delivery", ".localhost"),
            "origins": [store_of(stage.script)],
        }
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
    files: list = field(default_factory=list)  # the bytes of each that must be kept


@dataclass
class Queues:
    """A full account that refuses nothing: the job is accepted, and reads get this reply until there is room."""

    reply: object


class Vendor:
    """Answers only the exact calls that its reference describes. Any other is noted in `strays`."""

    preset = ""
    path = ""  # of the API's address
    secret = KEY
    identity = None  # where tokens are needed
    headers = {"authorization": f"Bearer {KEY}"}
    submit_route = ""  # a pattern
    upload_route = None
    submit_headers = {}
    additions = {}  # to the input
    story_under = None  # the part of the input that holds the story, if not the top
    keyed = False  # it honours an idempotency key
    watching_needs_workload = False
    list_route = None  # a pattern, of the method and the path
    no_list = ""  # why its preset has none
    finds_lost = False  # it holds something by which the job of a lost submit can be known
    lists_progress = True
    most_in_a_page = 100
    no_files = ""  # why none of its stories has a file

    # The vendor's ways to refuse a submit. Each is an Answer, a function of the request, or a list of those.
    no_credit = ()
    bad_key = ()
    throttled = ()
    full = ()  # too many jobs; may also be `Queues`
    bad_input = ()  # Answers; above all, those that quote a prompt which has the words of one of the four above
    lacks = {}  # for each of the four that the vendor never says, why not

    def __init__(self, server):
        self.url, self.strays, self.submits, self.jobs = server.url, [], [], Script()
        self.refusal = None  # while this is set, it answers every submit
        self.made, self.scripted, self.lists = {}, set(), []  # `made` has each job's submit, the oldest first
        self.store = store_of(server)
        self.files, self.keyed_files = {}, {}  # answers, by route
        self.has_deleted_files = False
        self.uploads = {}  # their bytes, by what stands for them
        self.jobs.otherwise = self._stray
        server.otherwise = self._answer

    @classmethod
    def ways_to_say(cls, trouble):
        ways = getattr(cls, trouble)
        return list(ways) if isinstance(ways, list | tuple) else [ways]

    def serve(self, path, content=CONTENT, content_type="video/mp4", *, needs_key=False, at_home=False):
        """Serves a result's file, and returns its link. That is at the store, unless it needs the key."""
        answer = Answer(body=content, headers={"Content-Type": content_type})
        (self.keyed_files if needs_key else self.files)[f"GET {path}"] = answer
        return (self.url if needs_key or at_home else self.store) + path

    def redirect(self, path, to):
        """Serves a redirect that needs the key, and returns its link."""
        self.keyed_files[f"GET {path}"] = Answer(302, b"", {"Location": to})
        return self.url + path

    def upload(self, request):
        """Answers a call that matches `upload_route`."""
        raise NotImplementedError

    def input(self, story):
        """A task's input, which tells the stand-in what is to become of the job."""
        input = json.loads(preset_named(self.preset).example_input)
        input.get(self.story_under, input)["story"] = story
        return input

    def input_of(self, submit):
        return submit.json

    def story_of(self, submit):
        input = self.input_of(submit)
        return input.get(self.story_under, input)["story"]

    def take(self, submit):
        self.submits.append(submit)
        story = self.story_of(submit)
        if story != "lost":
            self.made[self.job_id(story)] = submit
            return self.accepted(self.job_id(story))
        if self.finds_lost and (job := self.id_of_lost(submit)) not in self.made:
            self.made[job] = submit
            self.script(job, self.stories(job)["succeeds"])
        return Answer(hang_up=True)

    def id_of_lost(self, submit):
        return self.job_id("lost")

    def listing(self, query):
        """Answers a call that matches `list_route`."""
        raise NotImplementedError

    def page(self, start=0, size=None, among=None):
        """Some jobs, the newest first, with what a read of each gives now. Also the next page's start, if any."""
        jobs = [job for job in self.newest_first if among is None or job in among]
        end = start + min(int(size or self.most_in_a_page), self.most_in_a_page)
        answers = {job: self.jobs.answer(Seen(0, self.read(job), {}, b"")) for job in jobs[start:end]}
        return {job: it.body for job, it in answers.items() if it.code == 200}, end if jobs[end:] else None

    def page_after(self, job, size):
        return self.page(self.newest_first.index(job) + 1 if job else 0, size)

    def numbered_page(self, number, size, among=None):
        size = min(int(size), self.most_in_a_page)
        return self.page((int(number) - 1) * size, size, among)[0]

    @property
    def newest_first(self):
        return [job for job in reversed(self.made) if job in self.scripted]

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
        self.scripted.add(job)
        self.jobs.on(self.read(job), *map(as_answer, story.replies))

    def tell(self, *names):
        """Scripts these stories, each for the job of its name."""
        for name in names:
            job = self.job_id(name)
            self.script(job, self.stories(job)[name])

    def allow_cancel(self, job):
        route, answer, before, after = self.cancel(job)

        def cancelled(request):
            self.jobs.on(self.read(job), *map(as_answer, after))
            return answer

        self.jobs.on(self.read(job), as_answer(before))
        self.jobs.on(route, cancelled)
        self.scripted.add(job)

    def is_authorized(self, request):
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        return self.headers.items() <= request.headers.items() and (not self.identity or token in self.identity.issued)

    def install_at(self, stage, without=(), **profile):
        token_url = self.identity and self.identity.url
        return install(
            stage, self.preset, self.secret, path=self.path, token_url=token_url, profile=profile, without=without
        )

    def _answer(self, request):
        if not (request.route in self.files or self.is_authorized(request)):
            return self._stray(request)
        if file := self.files.get(request.route) or self.keyed_files.get(request.route):
            return Answer(404, {}) if self.has_deleted_files else file
        if request.route == self.upload_route:
            return self.upload(request)
        if re.fullmatch(self.submit_route, request.route):
            if self.refusal:
                return self.refusal(request) if callable(self.refusal) else self.refusal
            return self.take(request)
        if set(self.submit_headers) & set(request.headers):
            return self._stray(request)
        path, _, query = request.route.partition("?")
        if self.list_route and re.fullmatch(self.list_route, path):
            self.lists.append(request)
            return Answer(body=self.listing(httpx.QueryParams(query)))
        body = json.dumps(request.json) if request.content else ""
        return self.jobs.answer(Seen(request.at, f"{request.route} {body}".strip(), request.headers, request.content))

    def _stray(self, request):
        self.strays.append(request)
        return Answer(418, {})


def as_answer(reply):
    return reply if isinstance(reply, Answer) or callable(reply) else Answer(body=reply)
