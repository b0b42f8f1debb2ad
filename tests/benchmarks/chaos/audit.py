"""Longwatch's database, held against the provider's ledger."""

import hashlib
import os
from collections import Counter, defaultdict
from itertools import pairwise

from tasks_app.rules.statuses import TERMINAL, Flag, Status

# What the next sweep would do a day later, when nothing can be a live writer's any more.
_SWEEP = """
import django; django.setup()
from datetime import timedelta
from django.db.models import F
from tasks_app.models import Blob
from tasks_app.storage import blobs
Blob.objects.update(created_at=F("created_at") - timedelta(days=1))
while blobs.sweep() is not None: pass
"""


def audit(app, provider, acknowledged):
    """Each promise, with the ids that break it."""
    tasks = app.query("SELECT id, uid, reference, status, flags, key FROM tasks_app_task")
    attempts = app.query("SELECT key, provider_task_id, status FROM tasks_app_attempt")
    results = app.query("SELECT provider_task_id FROM tasks_app_attempt WHERE result_id IS NOT NULL")
    decisions = app.query(
        "SELECT task_id, attempt FROM tasks_app_decision WHERE allowed AND action IN ('retry', 'resubmit')"
    )
    order_of = {pk: int(reference) for pk, _, reference, *_ in tasks}
    # Two decisions about one attempt are one too many, so they count once.
    allowed = Counter(order_of[pk] for pk, _ in set(map(tuple, decisions)))
    jobs_of = defaultdict(list)
    for job in provider.jobs.values():
        jobs_of[job.order].append(job)
    tracked = {provider_task_id for _, provider_task_id, _ in attempts}
    unsaved = tracked - {provider_task_id for (provider_task_id,) in results}
    uncertain = {key for *_, flags, key in tasks if flags & Flag.SUBMIT_UNCERTAIN}

    def paid_twice(order, jobs):
        too_soon = any(
            first.status != "failed" or second.accepted_at < first.ends_at for first, second in pairwise(jobs)
        )
        return len(jobs) > 1 + allowed[order] or too_soon

    def against_the_truth(key, status):
        return status in TERMINAL and key in provider.by_key and provider.by_key[key].status != status

    return {
        "accepted twice without an allowed decision": [
            order for order, jobs in jobs_of.items() if paid_twice(order, jobs)
        ],
        "acknowledged, then lost": sorted(acknowledged - {uid for _, uid, *_ in tasks}),
        "failed or expired unsent": [
            key
            for key, _, status in attempts
            if status in (Status.FAILED, Status.EXPIRED) and key not in provider.by_key
        ],
        "succeeded, and its result was lost": [
            job.id for job in provider.jobs.values() if job.status == "succeeded" and job.id in unsaved
        ],
        "ended against the provider's truth": [key for key, _, status in attempts if against_the_truth(key, status)],
        "accepted, yet neither tracked nor flagged uncertain": [
            job.id for job in provider.jobs.values() if job.id not in tracked and job.key not in uncertain
        ],
        "listed with its key, yet left for a person": left_for_a_person(app, provider, "listing"),
        "never ended": [uid for _, uid, _, status, _, key in tasks if status not in TERMINAL and key not in uncertain],
        "sent again with other bytes": ["a keyed submit"] * provider.changed_bytes,
        "sent past the stated cap": ["a keyed submit"] * provider.over_the_cap["keyed"],
        **_audit_files(app, provider),
        **_audit_storage(app),
    }


def left_for_a_person(app, provider, account):
    """The jobs that this account has accepted, and whose submits are flagged as uncertain."""
    rows = app.query(f"SELECT key FROM tasks_app_task WHERE flags & {Flag.SUBMIT_UNCERTAIN.value} > 0")
    return [job.id for (key,) in rows if (job := provider.by_key.get(key)) and job.account == account]


def _audit_files(app, provider):
    """Fetches each file as a caller would, and compares it with the one that the provider made."""
    lost, wrong, flagged = [], [], []
    for uid, job_id in app.query(
        f"SELECT uid, provider_task_id FROM tasks_app_task WHERE status = '{Status.SUCCEEDED}'"
    ):
        task, made = app.api("GET", f"/tasks/{uid}").json(), provider.jobs[job_id].files
        flagged += [uid] if "file_not_kept" in task["flags"] else []
        wrong += [file["name"] for file in task["files"][len(made) :]]
        kept = {number: file for number, file in enumerate(task["files"]) if file["state"] == "kept"}
        for number, file in enumerate(made):
            served = app.api("GET", f"/tasks/{uid}/files/{number}") if number in kept else None
            if not (served and served.is_success):
                problems = [it["problem"] for it in task["files"] if it["name"] == file.name]
                lost.append(f"{file.name} ({file.kind}: {problems})")
            elif {hashlib.sha256(served.content).hexdigest(), kept[number]["sha256"]} != {file.sha256}:
                wrong.append(file.name)
    return {
        "succeeded, and its file was lost": lost,
        "kept, but not the provider's bytes": wrong,
        "still flagged for its files": flagged,
        "the key went to the store": ["a download"] * provider.store.counts["given the key"],
    }


def _audit_storage(app):
    """After a sweep, the disk must hold the kept files and nothing else, whatever was killed in mid-write."""
    folder = app.database.parent / "files"
    for spool in folder.glob("incoming/*"):
        os.utime(spool, (0, 0))
    app.python("-P", "-c", _SWEEP)  # -P, or it would be this folder's product rather than a sabotaged copy
    on_disk = {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}
    on_disk = {path for path in on_disk if not path.startswith(("machines/", "probes/"))}  # see storage.machines
    blobs = dict(
        app.query("SELECT path, f.id FROM tasks_app_blob b LEFT JOIN tasks_app_resultfile f ON blob_id = b.id")
    )
    return {
        "left on the disk, though no file's": sorted(on_disk - blobs.keys()),
        "left as a blob, though no file's": [path for path, file in blobs.items() if file is None],
    }
