"""Claiming and running background jobs, and giving up on one that keeps failing."""

import logging
import secrets

from django.db import transaction
from django.db.models import QuerySet
from django.utils.module_loading import import_string

from tasks_app.background.jobs import JobFunction
from tasks_app.background.leases import LEASE_SECONDS, renewing
from tasks_app.common.durations import after
from tasks_app.models import DATABASE_TROUBLE, Job, clock

logger = logging.getLogger("longwatch")

MOST_TRIES = 8


def due_jobs() -> QuerySet[Job]:
    """The jobs whose time has come, or whose lease has run out."""
    clock.synchronise()  # or a machine whose clock is ahead would take jobs that are running elsewhere
    return Job.objects.filter(due_at__lte=clock.now()).order_by("due_at")


def claim() -> Job | None:
    """Leases the job that has been due for longest.

    The try is counted now, so that a job which kills its process, as by using all the memory, is given up too.
    """
    while job := due_jobs().first():
        unchanged = Job.objects.filter(pk=job.pk, due_at=job.due_at)
        job.lease, job.tries = secrets.token_hex(8), job.tries + 1
        if unchanged.update(lease=job.lease, tries=job.tries, due_at=after(clock.now(), LEASE_SECONDS)):
            return job
    return None


def run(job: Job) -> None:
    """Calls a claimed job's function once, and stores what comes next."""
    leased = Job.objects.filter(pk=job.pk, lease=job.lease)
    if not leased.exists():
        return
    if job.tries > MOST_TRIES:
        _give_up(job, leased)
        return
    try:
        with renewing(lambda until: leased.update(due_at=until)):
            again_in = import_string(job.function)(*job.arguments)
    except Exception:
        _log_failure(job)
        pause = 2**job.tries if job.tries < MOST_TRIES else 0
        leased.update(lease="", due_at=after(clock.now(), pause))
        return
    _given_up_before(job).delete()
    if again_in is None:
        leased.delete()
    else:
        leased.update(lease="", tries=0, due_at=after(clock.now(), again_in))


def _give_up(job: Job, leased: QuerySet[Job]) -> None:
    """Lets the job's own code tell its owner, and keeps the row for the alert to find."""
    logger.error("job_given_up", extra={"fields": {"function": job.function}})
    title, page = job.function, ""
    try:
        function: JobFunction = import_string(job.function)
        title, page = function.title.format(*job.arguments), function.page.format(*job.arguments)
        if function.when_given_up:
            function.when_given_up(*job.arguments)
    except DATABASE_TROUBLE:
        raise
    except Exception:
        _log_failure(job)
    with transaction.atomic():
        _given_up_before(job).delete()
        leased.update(lease="", due_at=None, given_up_at=clock.now(), title=title, page=page)


def _log_failure(job: Job) -> None:
    logger.exception("job_failed", extra={"fields": {"function": job.function, "failures": job.tries}})


def _given_up_before(job: Job) -> QuerySet[Job]:
    return Job.objects.filter(function=job.function, arguments=job.arguments, given_up_at__isnull=False)
