"""The real engine, API and database in this process, with the clock in the test's hands and no sockets."""

import json
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

from django.db import connection
from django.test import Client
from django.utils import timezone

from tasks_app.background import runner
from tasks_app.common.addresses import origin_of
from tasks_app.files import keeping
from tasks_app.health.diagnosis import health_of
from tasks_app.models import ProviderState, Task, Token
from tasks_app.net.client import HttpClient, NoReply
from tasks_app.polling import dispatch
from tasks_app.providers.responses import Reply
from tasks_app.rules.statuses import Outcome
from tasks_app.tasks import call_slots, transaction
from tasks_app.tasks.calls import perform_now
from tests.support import fence
from tests.support.caller import Caller
from tests.support.script import Script, Seen

START = datetime(2030, 1, 7, 9, tzinfo=UTC)
_SMALLEST_STEP = timedelta(seconds=0.05)
# Asked at every step, where the ORM would spend far longer writing it than the database takes to answer.
_WHAT_COMES_NEXT = """
    SELECT min(due_at), min(alarm_at), min(lease_until), (SELECT min(due_at) FROM tasks_app_job),
        (SELECT min(due_at) FROM tasks_app_resultfile),
        (SELECT min(look_due_at) FROM tasks_app_providerstate),
        (SELECT min(queue_due_at) FROM tasks_app_providerstate),
        (SELECT min(next_slot_at) FROM tasks_app_providerstate),
        (SELECT count(backing_off_since) FROM tasks_app_providerstate)
    FROM tasks_app_task
"""


def _moment(stored):
    """SQLite gives text, in UTC."""
    return datetime.fromisoformat(stored).replace(tzinfo=UTC) if isinstance(stored, str) else stored


def unreachable(request):
    """In a script: no connection is made, so the provider has not really seen this request."""
    raise NoReply(Outcome.NO_CONNECTION, "no connection")


class World(Caller):
    name = "acme"
    profile = {"jitter": 0}

    def __init__(self, clock, monkeypatch):
        self.clock, self.client, self._tokens = clock, Client(), {}
        self.script, self.others = Script(), []
        self.script.url = "http://127.0.0.1:9"
        clock.move_to(START, tick=False)
        transaction._random.seed(0)
        monkeypatch.setattr(HttpClient, "send", self._send)
        monkeypatch.setattr(HttpClient, "stream", fence.around(lambda _, *call, **options: self._stream(*call)))
        monkeypatch.setattr(call_slots, "time", SimpleNamespace(sleep=self.skip))

    @property
    def elapsed(self):
        return (timezone.now() - START).total_seconds()

    def token(self, role, name=None):
        if (name := name or role) not in self._tokens:
            token = Token(name=name, role=role)
            self._tokens[name] = token.new_secret()
            token.save()
        return self._tokens[name]

    def api(self, method, path, body=None, *, role="admin", token=None, headers=None):
        content = body if isinstance(body, bytes) else b"" if body is None else json.dumps(body)
        headers = {"Authorization": f"Bearer {token or self.token(role)}", **(headers or {})}
        content_type = headers.pop("Content-Type", "application/json")
        return self.client.generic(method, f"/api/v1{path}", content, content_type, headers=headers)

    def row(self, task):
        return Task.objects.with_context().get(uid=task)

    def state(self, task):
        """The status, then the flags: "running unknown_status"."""
        row = self.row(task)
        return " ".join([row.status, *row.flag_names])

    def health(self):
        return health_of(ProviderState.objects.get(provider__name=self.name), timezone.now())

    def skip(self, seconds):
        """Time passes with no poller running."""
        self.clock.shift(timedelta(seconds=seconds))

    def claim(self, holder="poller"):
        """One tick."""
        return dispatch.tick([], dispatch.providers_with_work(), dispatch.Capacity(holder)).calls

    def claim_all(self, holder="poller"):
        """As many ticks as lease anything, with no call coming back in between."""
        calls = []
        while more := self.claim(holder):
            calls += more
        return calls

    perform = staticmethod(perform_now)

    def record(self, *results):
        dispatch.tick(list(results), set(), None)

    def run(self, seconds=0):
        """The poller, the jobs and the downloads run for this long."""
        end = timezone.now() + timedelta(seconds=seconds)
        while True:
            while calls := self.claim():
                self.record(*map(perform_now, calls))
            for _ in range(runner.due_jobs().count()):
                runner.run(runner.claim())
            while self._has_files_to_keep() and (file := keeping.claim()):
                keeping.keep(file)
            if timezone.now() >= end:
                return
            self.clock.move_to(min(self._next_moment() or end, end), tick=False)

    def _has_files_to_keep(self):
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1 FROM tasks_app_resultfile WHERE due_at IS NOT NULL LIMIT 1")
            return cursor.fetchone() is not None

    def _next_moment(self):
        now = timezone.now()
        with connection.cursor() as cursor:
            cursor.execute(_WHAT_COMES_NEXT)
            *stored, next_slot, backing_off = cursor.fetchone()
        moments = [_moment(value) for value in stored if value]
        if backing_off:
            moments.append(now + 10 * _SMALLEST_STEP)
        soonest = min(moments, default=None)
        if soonest is None or soonest > now:
            return soonest
        # Something is overdue, so it is being held back.
        later = [moment for moment in (*moments, _moment(next_slot)) if moment and moment > now]
        return min(later) if next_slot and _moment(next_slot) > now else now + 4 * _SMALLEST_STEP

    async def _send(self, request, seconds, *, may_be_a_file=False, **options):
        answer, reply = self._exchange(request, seconds)
        reply.decode(answer.content, may_be_a_file=may_be_a_file and answer.code == 200)
        return reply

    @asynccontextmanager
    async def _stream(self, request, seconds):
        async def chunks():
            yield answer.content

        answer, reply = self._exchange(request, seconds)
        yield reply, chunks()

    def _exchange(self, request, seconds):
        """A request goes to the script in `others` that has its origin as `url`, or else to the provider's."""
        script = next((it for it in self.others if it.url == origin_of(request.url)), self.script)
        content = request.body if isinstance(request.body, bytes) else b"".join(request.body.chunks)
        route = f"{request.method} {request.url.raw_path.decode()}"
        answer = script.answer(Seen(self.elapsed, route, request.headers, content))
        self.skip(min(answer.delay, seconds))
        if answer.delay >= seconds:
            raise NoReply(Outcome.TIMEOUT, "timed out")
        if answer.hang_up:
            raise NoReply(Outcome.DROPPED, "dropped")
        return answer, Reply(answer.code, {name.lower(): str(value) for name, value in answer.headers.items()}, "")

    def other_host(self, url):
        """A further script, such as a file store's."""
        self.others.append(script := Script())
        script.url = url
        return script
