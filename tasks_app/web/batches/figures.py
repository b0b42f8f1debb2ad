"""What a batch's page shows of its tasks: the bar, the failures in groups, the first results and the wait."""

from datetime import timedelta
from statistics import fmean
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from django.db.models import Count, F, Min

from tasks_app.batches.progress import Progress, deciding_tasks
from tasks_app.common.jsontext import compact
from tasks_app.common.limits import LARGE_VALUE
from tasks_app.common.text import storable
from tasks_app.health.backlog import Backlog
from tasks_app.health.batch_times import usual_lengths
from tasks_app.models import Batch, ResultFile, Task, clock
from tasks_app.models.payloads import sizes_to_load
from tasks_app.rules.roles import Actor
from tasks_app.rules.statuses import FLAGS_BY_NAME, Status
from tasks_app.tasks import taskobject
from tasks_app.web.queue.words import reason_in
from tasks_app.web.tasklist import conditions
from tasks_app.web.tasklist.gallery import tiles_of
from tasks_app.web.tasklist.links import tasks_url
from tasks_app.web.ui.labels import FLAG_STYLES, STATUS_STYLES

FAILURES = [Status.FAILED, Status.EXPIRED]
_MOST_GROUPS = 10
_FIRST_RESULTS = 10
_LONGEST_SHOWN = 240
_IN_THE_BAR = (
    Status.SUCCEEDED,
    Status.FAILED,
    Status.EXPIRED,
    Status.CANCELLED,
    Status.ABANDONED,
    Status.RUNNING,
    Status.QUEUED,
)


class Part(NamedTuple):
    """One stretch of the bar. Those that are not drawn are only in its legend."""

    label: str
    tone: str
    rows: int
    url: str = ""
    start: str = ""
    width: str = ""


def rows_url(batch: Batch, **filters: Any) -> str:
    """The list of the tasks that stand for the batch's rows."""
    return tasks_url(only=f"rows_of:{batch.uid}", **filters)


def parts_of(batch: Batch, progress: Progress) -> list[Part]:
    parts, before = [], 0
    for status in _IN_THE_BAR:
        style, rows = STATUS_STYLES[status], progress.counts[status]
        place = (f"{100 * count / batch.kept:.2f}%" for count in (before, rows))
        tone = "queued" if status is Status.QUEUED else style.tone
        parts.append(Part(style.label, tone, rows, rows_url(batch, status=status), *place))
        before += rows
    parts += [
        Part("Pending", "unsent", progress.counts[Status.PENDING], rows_url(batch, status=Status.PENDING)),
        Part("Held back", "unsent", batch.unreleased),
        Part("Discarded", "unsent", batch.discarded),
        Part("Deleted by retention", "unsent", progress.deleted),
    ]
    return [part for part in parts if part.rows]


def failures_of(batch: Batch, actor: Actor) -> dict[str, Any]:
    """Groups the rows that failed by their error's code, the largest group first, each with one of its errors."""
    failed = deciding_tasks(batch).filter(status__in=FAILURES)
    by_code = failed.values_list("status", conditions.comparable("error_code"))
    found = list(by_code.annotate(rows=Count("*"), example=Min("pk")).order_by("-rows", "example"))
    examples = Task.objects.in_bulk([example for *_, example in found[:_MOST_GROUPS]])
    _load_small(list(examples.values()), "error", *([] if actor.sees_bodies else ["input"]))
    groups = []
    for status, code, rows, example in found[:_MOST_GROUPS]:
        if (task := examples.get(example)) is None:
            continue
        shown_code = taskobject.shown_code(task.error_code, actor)
        # A code that support may not see must not be in an address either.
        narrowed = {"error_code": shown_code} if code else {"without": "error_code"}
        url = rows_url(batch, status=status, **narrowed)
        error = _snippet(taskobject.shown_error(task, task.error, actor))
        filters = urlsplit(url).query
        groups.append({"rows": rows, "task": task, "code": shown_code, "error": error, "url": url, "filters": filters})
    return {"failures": groups, "other_failures": sum(rows for _, _, rows, _ in found[_MOST_GROUPS:])}


def doubts_of(batch: Batch) -> list[dict[str, Any]]:
    """Counts the rows under each flag."""
    flagged = deciding_tasks(batch).filter(flags__gt=0)
    by_flags = dict(flagged.values_list("flags").annotate(rows=Count("*")))
    doubts = []
    for name, style in FLAG_STYLES.items():
        rows = sum(count for flags, count in by_flags.items() if flags & FLAGS_BY_NAME[name])
        if rows:
            doubts.append({"rows": rows, "style": style, "url": rows_url(batch, flag=name)})
    return doubts


def results_of(batch: Batch, actor: Actor) -> dict[str, Any]:
    """The first rows that have files, as tiles. In a batch without files, the first rows."""
    tasks = deciding_tasks(batch).select_related("provider__state")
    with_files = ResultFile.objects.filter(task__batch=batch)
    if with_files.exists():
        first = list(tasks.filter(pk__in=with_files.values("task_id")).order_by("batch_row")[:_FIRST_RESULTS])
        return {"tiles": tiles_of(first, actor)}
    first = list(tasks.filter(batch_row__lt=_FIRST_RESULTS).order_by("batch_row"))
    _load_small(first, "result")
    return {"first_rows": [(task, _snippet(taskobject.shown(task.result, actor))) for task in first]}


def wait_of(batch: Batch) -> dict[str, Any]:
    """About when its last released row will end, or what holds its waiting rows."""
    now, waiting = clock.now(), batch.tasks.waiting()
    if (last := waiting.order_by("-pk").first()) is None:
        return {}
    queue, rows = Backlog(batch.provider, now), [last]
    if len(queue.groups) > 1:  # a budget lets cheaper rows pass those that it holds
        rows += waiting.order_by(F("estimate").desc(nulls_first=True), "-pk")[:1]
    starts = []
    for spot in queue.spots(rows).values():
        if spot.starts_at is None and not spot.group.moves_by_itself:
            return {"holdup": reason_in(spot.group)}
        starts.append(spot.starts_at)
    if not starts or None in starts or batch.made < batch.released:
        return {}
    usual = fmean(usual_lengths(batch.provider, batch.workload, now) or [0])
    return {"ends_at": max(filter(None, starts)) + timedelta(seconds=usual)}


def _load_small(tasks: list[Task], *fields: str) -> None:
    """Loads these payloads but for the large ones, since the page is fetched again and again."""
    keys = [key for task in tasks for field in fields if (key := getattr(task, f"{field}_id"))]
    large = [key for key, size in sizes_to_load(keys).items() if size > LARGE_VALUE]
    if tasks:
        taskobject.with_payloads(tasks, fields, except_for=large)


def _snippet(value: Any) -> str:
    if isinstance(value, dict) and isinstance(value.get("message"), str):
        value = value["message"]
    text = storable("" if value is None else value if isinstance(value, str) else compact(value))
    return text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]}…"
