"""Who may have a result's file, and the links that let anyone have one for a while."""

import hashlib
import re
import secrets
from collections.abc import Collection
from datetime import timedelta

from django.conf import settings
from django.db.models import Q, QuerySet
from django.urls import reverse

from tasks_app.common.durations import after
from tasks_app.common.errors import Forbidden, Invalid, NotFound, Problem
from tasks_app.models import Attempt, AuditEntry, FileLink, FileState, Payload, ResultFile, Task, clock
from tasks_app.rules.roles import Actor
from tasks_app.tasks.taskobject import files_named_in, may_see_files

LONGEST_LINK = timedelta(days=7)
_SECRET_IN_A_URL = re.compile(r"/shared/([\w-]+)")


class Gone(Problem):
    http_status = 410


def file_of(actor: Actor, task: Task, number: int) -> ResultFile:
    """Finds a file, counting from 0, of a task that the actor may see."""
    if not may_see_files(task, actor):
        raise Forbidden("forbidden", "This task's result is the provider's whole reply, which your role does not see.")
    files = ResultFile.objects.of_attempt(task.pk, task.attempt).select_related("blob")
    if not (found := list(files[number : number + 1])):
        raise NotFound("The task has no such file." if task.terminal else "The task has not ended, so it has no files.")
    return found[0]


def files_in_reach(actor: Actor, tasks: Collection[Task]) -> QuerySet[ResultFile]:
    """The files of every attempt of these tasks, but for those whose result or error the actor may not see."""
    files = ResultFile.objects.filter(task__in=tasks)
    if actor.sees_bodies:
        return files
    named_in = {(task.pk, task.attempt): files_named_in(task) for task in tasks}
    for earlier in Attempt.objects.filter(task__in=[task for task in tasks if task.attempt > 1]):
        named_in.setdefault((earlier.task_id, earlier.number), files_named_in(earlier))
    keys = [key for key in named_in.values() if key]
    private = set(Payload.objects.filter(pk__in=keys, private=True).values_list("pk", flat=True))
    withheld = [Q(task_id=task, attempt=attempt) for (task, attempt), key in named_in.items() if key in private]
    return files.exclude(Q(*withheld, _connector=Q.OR))


def file_of_attempt(actor: Actor, task: Task, attempt: int, number: int) -> ResultFile:
    """Finds a file by its own number, which an earlier attempt's keeps too."""
    if file := files_in_reach(actor, [task]).filter(attempt=attempt, number=number).select_related("blob").first():
        return file
    raise NotFound("The task has no such file, or none that your role sees.")


def require_not_lost(file: ResultFile) -> None:
    if file.state == FileState.DELETED:
        raise Gone("file_deleted", "The file has been deleted, by retention or by an erasure.")
    if file.state == FileState.FAILED:
        raise Gone("file_not_kept", f"The file could not be kept: {file.problem}.")


def make_link(actor: Actor, file: ResultFile, seconds: float) -> tuple[str, FileLink]:
    """Makes a link, and returns its URL, which cannot be had again."""
    if not 0 < seconds <= LONGEST_LINK.total_seconds():
        raise Invalid({"seconds": "must be more than 0 and at most 604800, which is a week"})
    require_not_lost(file)
    secret = secrets.token_urlsafe(24)
    link = FileLink.objects.create(
        file=file,
        digest=_digest(secret),
        created_by=actor.name,
        token_id=actor.token_id,
        expires_at=after(clock.now(), seconds),
    )
    if not actor.client_id:  # a program may make one for each result
        AuditEntry.record(actor, "file.shared", file.task.uid, f"File {file.number}, for {seconds:,.0f} s.")
    return settings.SITE_URL + reverse("shared_file", args=[secret, file.name]), link


def revoke_links(actor: Actor, file: ResultFile, only: QuerySet[FileLink] | None = None) -> int:
    """Ends all of a file's links, or only some, and returns how many were in force."""
    links = file.links.all() if only is None else only
    count = links_in_force().filter(pk__in=links).count()
    links.delete()
    if count:
        AuditEntry.record(actor, "file.unshared", file.task.uid, f"File {file.number}: {count:,} revoked.")
    return count


def links_in_force() -> QuerySet[FileLink]:
    return FileLink.objects.filter(Q(token=None) | Q(token__revoked_at=None), expires_at__gt=clock.now())


def shared_file(secret: str) -> ResultFile:
    link = links_in_force().filter(digest=_digest(secret)).select_related("file__blob").first()
    if link is None:
        raise NotFound("This link has expired or has been revoked. Ask whoever sent it for a new one.")
    return link.file


def link_in(text: str) -> FileLink | None:
    """Finds the link that a pasted text holds, whether or not it has expired."""
    digests = [_digest(secret) for secret in _SECRET_IN_A_URL.findall(text)]
    links = FileLink.objects.filter(digest__in=digests).select_related("file__task")
    return links.first() if len(set(digests)) == 1 else None


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
