"""The list as a file. It is streamed a batch at a time, so its length costs no memory."""

from collections.abc import Callable, Iterator
from datetime import datetime

from django.core.serializers.json import DjangoJSONEncoder
from django.http import HttpRequest, StreamingHttpResponse
from django.views.decorators.http import require_safe

from tasks_app.common import money
from tasks_app.common.csvtext import CSV, csv_text
from tasks_app.common.jsontext import compact
from tasks_app.models import Task, clock
from tasks_app.rules.roles import Actor, Role
from tasks_app.tasks.costs import cost_of
from tasks_app.tasks.positions import Positions
from tasks_app.tasks.taskobject import shown_code, task_object, with_payloads
from tasks_app.web.downloads import streamed_file
from tasks_app.web.guard import requires
from tasks_app.web.tasklist.filters import TaskFilter, Tasks

_KEYS_AT_ONCE = 20_000  # a filter may scan the table, so it is not run again for each batch
BATCH = 500
# Named as in the API.
_COLUMNS: dict[str, Callable[[Task], object]] = {
    "id": lambda task: task.uid,
    "provider": lambda task: task.provider.name,
    "provider_task_id": lambda task: task.provider_task_id or task.retries_id,
    "workload": lambda task: task.workload,
    "reference": lambda task: task.reference,
    "tags": lambda task: ", ".join(sorted(tag.name for tag in task.tags.all())),
    "status": lambda task: task.status,
    "flags": lambda task: ", ".join(task.flag_names),
    "raw_status": lambda task: task.raw_status,
    "error_kind": lambda task: task.error_kind,
    "error_code": lambda task: task.error_code,
    "attempt": lambda task: task.attempt,
    "reads": lambda task: task.reads,
    "profile": lambda task: task.profile_version.profile.name,
    "resubmitted_from": lambda task: getattr(task, "resubmitted_from", None),
    "resubmitted_as": lambda task: task.resubmitted_as,
    "created_at": lambda task: task.created_at,
    "submitted_at": lambda task: task.first_sent_at,
    "accepted_at": lambda task: task.accepted_at,
    "deadline_at": lambda task: task.deadline_at,
    "ended_at": lambda task: task.ended_at if task.terminal else None,
    # New columns go at the end, where they move none that a program reads by its place.
    "caller": lambda task: task.caller_name,
    "cost": lambda task: (cost := cost_of(task)) and money.as_text(cost.amount),
    "cost_is_estimate": lambda task: (cost := cost_of(task)) and compact(cost.is_estimate),
}


def _written(value: object) -> object:
    """A time as the API writes it, and any other value as it is."""
    return DjangoJSONEncoder().default(value) if isinstance(value, datetime) else value


def _batches(tasks: Tasks) -> Iterator[list[Task]]:
    remaining = tasks.order_by("-pk").values_list("pk", flat=True)
    loading = Task.objects.with_context().prefetch_related("tags", "files").order_by("-pk")
    while keys := list(remaining[:_KEYS_AT_ONCE]):
        for first in range(0, len(keys), BATCH):
            yield list(loading.filter(pk__in=keys[first : first + BATCH]))
        remaining = tasks.filter(pk__lt=keys[-1]).order_by("-pk").values_list("pk", flat=True)


def _as_csv(tasks: Tasks, actor: Actor) -> Iterator[str]:
    columns = _COLUMNS | {"error_code": lambda task: shown_code(task.error_code, actor)}
    rows = ([[_written(cell(task)) for cell in columns.values()] for task in batch] for batch in _batches(tasks))
    return csv_text(columns, rows)


def _as_json_lines(tasks: Tasks, actor: Actor) -> Iterator[str]:
    positions = Positions()
    for batch in _batches(tasks):
        while batch:
            fitting = with_payloads(batch)
            del batch[: len(fitting)]
            yield "".join(compact(_jsonable(task, actor, positions)) + "\n" for task in fitting)


def _jsonable(task: Task, actor: Actor, positions: Positions) -> dict[str, object]:
    return {name: _written(value) for name, value in task_object(task, actor, positions).model_dump().items()}


_FORMATS = {"csv": (_as_csv, CSV), "jsonl": (_as_json_lines, "application/jsonl")}


@requires(Role.SUPPORT)
@require_safe
def export(request: HttpRequest, actor: Actor, extension: str) -> StreamingHttpResponse:
    write, content_type = _FORMATS[extension]
    name = f"longwatch-tasks-{clock.now():%Y%m%d-%H%M%S}.{extension}"
    return streamed_file(write(TaskFilter(request.GET).tasks(), actor), name, content_type)
