"""Writes a year of made-up, finished tasks straight into the tables: through the engine it would take hours."""

import json
from datetime import UTC, datetime, timedelta
from random import Random

from django.db import connection, transaction

from tasks_app.config import saving
from tasks_app.models import Attempt, Call, Event, Parameters, Payload, SearchKey, Tag, Task, Token, User
from tasks_app.providers import names
from tasks_app.rules.roles import COMMAND_LINE
from tasks_app.rules.statuses import Flag
from tests.benchmarks.fastprovider import DEFINITION

READS = 10
HEAVY_READS, HEAVY_CHARACTERS = 20_000, 30_000_000
PROVIDERS, WORKLOADS = ["video", "images", "batches", "cloud"], ["small", "medium", "large"]
# The status, the provider's word, the flags, and how many in a thousand.
ENDINGS = [
    (("succeeded", "success", 0), 955),
    (("failed", "fail", 0), 40),
    (("cancelled", "cancelled", 0), 4),
    (("running", "handling", Flag.CLIENT_DEADLINE_EXCEEDED.value), 1),
]


class Table:
    def __init__(self, model, *, own_ids=False):
        fields = [field for field in model._meta.concrete_fields if own_ids or field is not model._meta.auto_field]
        self.name, self.rows = model._meta.db_table, []
        self.defaults = {field.attname: "{}" if field.get_default() == {} else field.get_default() for field in fields}

    def add(self, **values):
        self.rows.append(tuple((self.defaults | values).values()))

    def write(self):
        columns = ", ".join(f'"{name}"' for name in self.defaults)
        with connection.cursor() as cursor:
            if connection.vendor == "postgresql":
                with cursor.copy(f"COPY {self.name} ({columns}) FROM STDIN") as copy:
                    for row in self.rows:
                        copy.write_row(row)
            else:
                marks = ", ".join(["%s"] * len(self.defaults))
                cursor.executemany(f"INSERT INTO {self.name} ({columns}) VALUES ({marks})", self.rows)
        self.rows.clear()


def main(count):
    if Task.objects.exists():  # from an earlier run, whose login and token are made anew
        User.objects.all().delete()
        Token.objects.all().delete()
        return
    for name in PROVIDERS:
        saving.save_provider(COMMAND_LINE, name, DEFINITION | {"base_url": "http://127.0.0.1:9"})
    shared = {
        "providers": [names.provider_named(name).pk for name in PROVIDERS],
        "profile": names.profile_named("runbook").current().pk,
    }
    out = {
        model: Table(model, own_ids=model is Task)
        for model in (Task, Attempt, Payload, Call, Event, Parameters, Tag, SearchKey)
    }
    random, start = Random(0), datetime.now(UTC).replace(tzinfo=None) - timedelta(days=365, minutes=5)
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA cache_size=-1000000" if connection.vendor == "sqlite" else "SET synchronous_commit=off")
    for first in range(1, count + 1, 20_000):
        for pk in range(first, min(first + 20_000, count + 1)):
            _add_task(out, pk, start + timedelta(days=365) * pk / count, random, **shared)
        with transaction.atomic():
            for table in out.values():
                table.write()
    _make_heavy(Task.objects.earliest("pk"))
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute("SELECT setval('tasks_app_task_id_seq', %s)", [count])
            cursor.execute("VACUUM ANALYZE")


def _make_heavy(task):
    text = json.dumps({"status": "success", "image": "x" * HEAVY_CHARACTERS})
    body = Payload.of(task.pk, Payload.Form.REPLY, text, private=True)
    body.save()
    times = [task.created_at + timedelta(seconds=5 * number) for number in range(HEAVY_READS)]
    alike = {"attempt": 1, "kind": "read", "cause": "schedule", "http_status": 200, "outcome": "running", "body": body}
    Call.objects.bulk_create(Call(task=task, sent_at=at, returned_at=at, raw_status="running", **alike) for at in times)
    Task.objects.filter(pk=task.pk).update(status="succeeded", result=body, ended_at=times[-1], reads=HEAVY_READS)


def _add_task(out, pk, created, random, providers, profile):
    ((status, word, flags),) = random.choices(*zip(*ENDINGS, strict=True))
    gap = timedelta(seconds=random.uniform(3, 12))
    times = [str(created + gap * step) for step in range(READS + 1)]
    uid, theirs = f"lw_{random.getrandbits(80):020x}", f"tk-{random.getrandbits(104):026x}"
    reference, ended, failed = f"order {pk}", status != "running", status == "failed"

    def payload(number, form, value, private=True):
        text, key = json.dumps(value), f"{pk:016x}{number:016x}"
        out[Payload].add(id=key, task_id=pk, form=form, private=private, size=len(text), text=text)
        return key

    task_input = {"model": random.choice(WORKLOADS), "prompt": f"a kite over harbour {pk}"}
    outcome = {"code": "TASK_TIMEOUT"} if failed else [{"url": f"https://files.example.com/{theirs}.mp4"}]
    routine = payload(1, "reply", {"data": {"taskId": theirs, "status": "handling"}})
    final = payload(2, "reply", {"data": {"taskId": theirs, "status": word, "output": outcome}})
    extract = payload(3, "json", outcome, private=False)
    seen = {
        "status": status,
        "raw_status": word,
        "provider_task_id": theirs,
        "result_id": extract if status == "succeeded" else None,
        "error_id": extract if failed else None,
        "error_kind": "transient" if failed else "",
    }
    attempt = seen | {
        "created_at": times[0],
        "first_sent_at": times[0],
        "accepted_at": times[0],
        "running_at": times[1],
        "unfinished_at": times[-2],
        "ended_at": times[-1] if ended else None,
        "deadline_at": str(created + timedelta(seconds=600)),
        "sends": 1,
        "reads": READS,
        "error_code": "TASK_TIMEOUT" if failed else "",
    }
    out[Attempt].add(task_id=pk, number=1, **attempt)
    out[Task].add(
        id=pk,
        uid=uid,
        provider_id=random.choice(providers),
        profile_version_id=profile,
        workload=task_input["model"],
        reference=reference,
        created_by="token:shop",
        input_id=payload(0, "json", task_input),
        input_size=60,
        flags=flags,
        changed_at=times[-1],
        last_read_at=times[-1],
        thinned_at=times[-1],  # so that retention has no backlog, and the bodies stay as a heavier case
        **attempt,
    )
    read = {"task_id": pk, "attempt": 1, "kind": "read", "cause": "schedule", "http_status": 200}
    for at in times[1:-1]:
        out[Call].add(sent_at=at, returned_at=at, outcome="running", raw_status="handling", body_id=routine, **read)
    out[Call].add(sent_at=times[-1], returned_at=times[-1], outcome=status, raw_status=word, body_id=final, **read)
    for at, name, then in [(0, "created", "pending"), (0, "queued", "queued"), (1, "running", "running")]:
        out[Event].add(task_id=pk, at=times[at], type=f"task.{name}", status=then, flags=0, attempt=1)
    out[Event].add(
        task_id=pk, at=times[-1], type=f"task.{status if ended else 'flagged'}", flags=flags, attempt=1, **seen
    )
    out[Parameters].add(task_id=pk, values=json.dumps(task_input))
    out[Tag].add(task_id=pk, name=f"customer-{pk % 5000}")
    for text in (uid, theirs, reference):
        out[SearchKey].add(task_id=pk, text=text)
