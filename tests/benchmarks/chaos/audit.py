"""Longwatch's database, held against the provider's ledger."""

from collections import Counter, defaultdict
from itertools import pairwise

from tasks_app.rules.statuses import TERMINAL, Flag, Status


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
        "never ended": [uid for _, uid, _, status, _, key in tasks if status not in TERMINAL and key not in uncertain],
        "sent again with other bytes": ["a keyed submit"] * provider.changed_bytes,
        "sent past the stated cap": ["a keyed submit"] * provider.over_the_cap["keyed"],
    }
