"""Finished history, stored as the poller would have left it. Running the engine would take far too long."""

import json
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from random import Random

from django.core.management.color import no_style
from django.db import connection, connections, transaction
from django.db.models import Max

from tasks_app.config.assignment import version_for
from tasks_app.db.rows import add_to_rows
from tasks_app.models import Attempt, Call, CallTally, Parameters, Task
from tasks_app.models.tasks import new_uid
from tasks_app.rules import schedule
from tasks_app.rules.parameters import parameters_of
from tasks_app.rules.statuses import Flag

REPLY_TIME = 0.02
_BATCH = 2000


@dataclass
class Job:
    at: datetime
    seconds: float  # infinite if it never finishes
    status: str = "succeeded"
    workload: str = ""
    input: dict = field(default_factory=dict)


def poll(profile, seconds, random):
    """The times of the reads, in seconds from acceptance, until one finds the job finished or they run out."""
    at = min(profile.head_start + schedule.jittered_wait(profile, 0, random), profile.deadline)
    times, end = [at], profile.deadline + profile.follow_up_for
    while at < min(seconds, end):
        if at < profile.deadline:
            at = min(at + REPLY_TIME + schedule.jittered_wait(profile, len(times), random), profile.deadline)
        else:
            at = min(at + REPLY_TIME + schedule.follow_up_wait(profile, random), end)
        times.append(at)
    return times


@transaction.atomic
def store(provider, jobs, seed=0):
    """Each job is read under the profile that its workload has now."""
    random, jobs = Random(seed), sorted(jobs, key=lambda job: job.at)
    versions = {workload: version_for(provider, workload) for workload in {job.workload for job in jobs}}
    for start in range(0, len(jobs), _BATCH):
        tasks, attempts, parameters, calls = [], [], [], []
        first = (Task.objects.aggregate(last=Max("pk"))["last"] or 0) + 1
        for pk, job in enumerate(jobs[start : start + _BATCH], first):
            version = versions[job.workload]
            times = poll(version.values, job.seconds, random)
            state = _state(pk, job, version.values, times)
            attempts.append(state | {"task_id": pk, "number": 1})
            tasks.append(state | _task(pk, job, state) | {"provider_id": provider.pk, "profile_version_id": version.pk})
            parameters.append({"task_id": pk, "values": json.dumps(parameters_of(job.input))})
            calls += _calls(pk, job, version.values, times, state["status"])
        for model, rows in {Task: tasks, Attempt: attempts, Parameters: parameters, Call: calls}.items():
            _insert(model, rows)
        minutes = Counter((int(call["returned_at"].timestamp() // 60), call["outcome"]) for call in calls)
        cells = [(minute, provider.pk, "read", word, 0, n, n * REPLY_TIME) for (minute, word), n in minutes.items()]
        add_to_rows(CallTally, ["minute", "provider_id", "kind", "outcome", "bucket"], ["calls", "seconds"], cells)
    with connection.cursor() as cursor:
        for statement in connection.ops.sequence_reset_sql(no_style(), [Task]):
            cursor.execute(statement)


def _after(job, seconds):
    return job.at + timedelta(seconds=seconds)


def _state(pk, job, profile, times):
    finished = times[-1] >= job.seconds
    unfinished, status = (times[:-1], job.status) if finished else (times, "running")
    deadline = _after(job, profile.deadline)
    return {
        "status": status,
        "raw_status": status,
        "key": f"key-{pk}",
        "provider_task_id": f"past-{pk}",
        "created_at": job.at,
        "accepted_at": job.at,
        "unfinished_at": _after(job, unfinished[-1]) if unfinished else None,
        "ended_at": _after(job, times[-1] + REPLY_TIME) if finished else None,
        "deadline_at": deadline,
        "deadline_fired_at": deadline if unfinished and unfinished[-1] >= profile.deadline else None,
        "reads": len(times),
        "error_kind": "unclassified" if status == "failed" else "",
    }


def _task(pk, job, state):
    return {
        "id": pk,
        "uid": new_uid(),
        "workload": job.workload,
        "input_size": len(json.dumps(job.input)),
        "flags": 0 if state["ended_at"] else Flag.CLIENT_DEADLINE_EXCEEDED.value,
        "changed_at": state["ended_at"] or job.at,
    }


def _calls(pk, job, profile, times, last_word):
    for at in times:
        word = last_word if at == times[-1] else "running"
        yield {
            "task_id": pk,
            "attempt": 1,
            "kind": "read",
            "cause": "follow_up" if at > profile.deadline else "schedule",
            "sent_at": _after(job, at),
            "returned_at": _after(job, at + REPLY_TIME),
            "http_status": 200,
            "outcome": word,
            "raw_status": word,
        }


def _insert(model, rows):
    """`bulk_create` spends several times as long preparing the columns that keep their default."""
    database = connections["default"]
    others = [it for it in model._meta.concrete_fields if it.attname not in rows[0] and not it.primary_key]
    defaults = [it.get_db_prep_save(it.get_default(), database) for it in others]
    names = [database.ops.quote_name(name) for name in (*rows[0], *(it.attname for it in others))]
    adapt = database.ops.adapt_datetimefield_value
    values = [[adapt(it) if type(it) is datetime else it for it in row.values()] + defaults for row in rows]
    with database.cursor() as cursor:
        marks = ", ".join(["%s"] * len(names))
        cursor.executemany(f"INSERT INTO {model._meta.db_table} ({', '.join(names)}) VALUES ({marks})", values)
