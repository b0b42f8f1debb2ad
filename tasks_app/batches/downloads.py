"""A batch's rows with what came of each, and a zip of its files. Both are sent as they are written."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from itertools import chain, takewhile
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.utils.http import content_disposition_header
from django.utils.text import slugify
from zipstream import ZipStream

from tasks_app.batches.columns import ColumnType
from tasks_app.batches.progress import deciding_tasks
from tasks_app.common import money
from tasks_app.common.csvtext import CSV, csv_text
from tasks_app.common.jsontext import compact
from tasks_app.common.streams import in_a_thread
from tasks_app.common.text import storable
from tasks_app.db import release_connection
from tasks_app.db.rows import load_rows
from tasks_app.models import Batch, BatchRow, Blob, FileState, ResultFile, Task
from tasks_app.rules.roles import Actor
from tasks_app.rules.statuses import Status
from tasks_app.storage import backend, blobs
from tasks_app.tasks import costs, taskobject

_AT_ONCE = 200
_LONGEST_CELL = 32_000  # a spreadsheet's cell holds 32,767 characters
_OUTCOME = (
    "row",
    "status",
    "flags",
    "cost",
    "cost_is_estimate",
    "result",
    "error_code",
    "error",
    "files",
    "files_missing",
    "task",
    "caller",
)


class _Row(NamedTuple):
    row: BatchRow
    task: Task | None  # the one that stands for it
    files: dict[str, ResultFile]


def rows_response(request: HttpRequest, batch: Batch, actor: Actor) -> HttpResponseBase:
    chunks = _as_csv(batch, actor, lambda file: file.blob_id is not None)
    return _response(request, chunks, f"{_stem(batch)}-results.csv", CSV)


def zip_response(request: HttpRequest, batch: Batch, actor: Actor) -> HttpResponseBase:
    return _response(request, _as_zip(batch, actor), f"{_stem(batch)}.zip", "application/zip")


def _response(request: HttpRequest, chunks: Iterator[bytes], name: str, content_type: str) -> HttpResponseBase:
    headers = {
        "Content-Type": content_type,
        "Content-Disposition": content_disposition_header(True, name) or "attachment",
        "Cache-Control": "private, no-store",
        "X-Accel-Buffering": "no",  # or nginx would copy it to its own disk for a slow caller
    }
    if request.method == "HEAD":
        return HttpResponse(headers=headers)
    is_asgi = hasattr(request, "scope")
    return StreamingHttpResponse(in_a_thread(chunks, uses_database=True) if is_asgi else chunks, headers=headers)


def _stem(batch: Batch) -> str:
    return slugify(PurePosixPath(batch.name).stem, allow_unicode=True)[:60] or batch.uid


def _portions(batch: Batch, actor: Actor, *, with_cells: bool) -> Iterator[list[_Row]]:
    """The rows in order. Those that were discarded, or deleted by retention, are gone."""
    task_ids = dict(deciding_tasks(batch).values_list("batch_row", "pk"))
    rows = batch.rows.order_by("number") if with_cells else batch.rows.order_by("number").defer("cells", "input")
    for first in range(0, batch.kept, _AT_ONCE):
        numbers = range(first, min(first + _AT_ONCE, batch.kept))
        ids = [task_ids[number] for number in numbers if number in task_ids]
        tasks = {task.batch_row: task for task in load_rows(Task.objects.filter(pk__in=ids))}
        files = _files_of(batch, list(tasks.values()), actor)
        found = rows.filter(number__gte=numbers.start, number__lt=numbers.stop)
        yield [_Row(row, tasks.get(row.number), files.get(row.number, {})) for row in found]


def _files_of(batch: Batch, tasks: list[Task], actor: Actor) -> dict[int | None, dict[str, ResultFile]]:
    """By row, the files of its present attempt that the actor may have, under their names in the zip."""
    ended = {task.pk: task for task in tasks if task.attempt_has_ended}
    every_attempts = ResultFile.objects.filter(task_id__in=ended)
    by_row: dict[int | None, dict[str, ResultFile]] = {}
    for file in every_attempts.select_related("blob").defer("url").order_by("number"):
        task = ended[file.task_id]
        if file.attempt == task.attempt and taskobject.may_see_files(task, actor):
            files = by_row.setdefault(task.batch_row, {})
            files[_name_in_zip(batch, task, file, len(files))] = file
    return by_row


def _name_in_zip(batch: Batch, task: Task, file: ResultFile, place: int) -> str:
    """Such as 007-order-12-kite.png. The row's number keeps the files in order, and no two names are alike."""
    number = str((task.batch_row or 0) + 1).zfill(len(str(batch.total)))
    path = PurePosixPath(file.name)
    words = [slugify(text, allow_unicode=True)[:25] for text in (task.reference, path.stem)]
    suffix = slugify(path.suffix)[:10]
    name = "-".join(filter(None, [f"{number}.{place + 1}" if place else number, *words]))
    return f"{name}.{suffix}" if suffix else name


def _as_zip(batch: Batch, actor: Actor) -> Iterator[bytes]:
    """Its last entry is the rows, which say which files it has and which it lacks."""
    archive, included = ZipStream(), set()
    for portion in _portions(batch, actor, with_cells=False):
        release_connection()  # others may need it while a slow caller takes these files
        for name, file in chain.from_iterable(it.files.items() for it in portion):
            if file.blob and (yield from _entry(archive, name, file.blob)):
                included.add(file.pk)
    archive.add(_as_csv(batch, actor, lambda file: file.pk in included), "results.csv")
    yield from archive.finalize()


def _entry(archive: ZipStream, name: str, blob: Blob) -> Generator[bytes, None, bool]:
    """Returns False for a file that the storage cannot give. Trouble after its first byte breaks the download off."""
    with closing(blobs.reader_of(blob)) as reader:
        try:
            first = reader.read(1)
        except backend.TROUBLE as error:
            blobs.log_trouble(error)
            return False
        archive.add(chain([first], blobs.chunks_of(reader)), name, size=blob.size)
        yield from archive.all_files()
    return True


def _as_csv(batch: Batch, actor: Actor, is_there: Callable[[ResultFile], bool]) -> Iterator[bytes]:
    columns = _original_columns(batch, actor)
    names = [name for name, _ in columns]
    taken = {name.lower() for name in names}
    header = [*names, *(f"longwatch_{name}" if name in taken else name for name in _OUTCOME)]

    def lines() -> Iterator[list[list[object]]]:
        needs_inputs = not batch.columns or not actor.sees_bodies  # to show them, or to mask them in errors
        fields = ("result", "error", "input") if needs_inputs else ("result", "error")
        for portion in _portions(batch, actor, with_cells=actor.sees_bodies):
            chains = _chains(portion)
            while portion:
                fitting = _with_payloads(portion, fields)
                yield [
                    [*_original(batch, it, columns, actor), *_outcome(batch, it, actor, chains, is_there)]
                    for it in fitting
                ]
                del portion[: len(fitting)]  # which frees their payloads

    return (storable(text).encode() for text in csv_text(header, lines()))


def _with_payloads(portion: list[_Row], fields: Sequence[str]) -> list[_Row]:
    """As many of the first rows as fit in memory, with their tasks' payloads loaded."""
    tasks = [task for _, task, _ in portion if task]
    loaded = len(taskobject.with_payloads(tasks, fields)) if tasks else 0
    left_out = {task.pk for task in tasks[loaded:]}
    return list(takewhile(lambda it: not (it.task and it.task.pk in left_out), portion))


def _original_columns(batch: Batch, actor: Actor) -> list[tuple[str, str]]:
    reference = ("reference", ColumnType.REFERENCE)
    if not actor.sees_bodies:
        return [reference]
    return [(name, kind) for name, kind in batch.columns] or [reference, ("input", ColumnType.JSON)]


def _original(batch: Batch, it: _Row, columns: list[tuple[str, str]], actor: Actor) -> list[str]:
    """The cells as they were written. Without them, as for support or after an erasure, only the reference."""
    row, task, _ = it
    if actor.sees_bodies and row.cells is not None:
        return [_cell(cell) for cell in row.cells]
    reference = task.reference if task else row.reference
    if actor.sees_bodies and not batch.columns:
        return [reference, _cell(taskobject.shown(task.input, actor) if task else row.input)]
    return [reference if kind == ColumnType.REFERENCE else "" for _, kind in columns]


def _chains(portion: list[_Row]) -> dict[int, list[Task]]:
    """All the tasks of each row that was resubmitted, by its number, since each of them may have cost money."""
    chains: dict[int, list[Task]] = {}
    resubmitted = (row for row, task, _ in portion if task and (task.resubmitted_as_id or task.pk != row.task_id))
    ids = [row.task_id for row in resubmitted if row.task_id]
    while ids:
        linked = list(Task.objects.filter(pk__in=ids))
        for task in linked:
            chains.setdefault(task.batch_row or 0, []).append(task)
        ids = [task.resubmitted_as_id for task in linked if task.resubmitted_as_id]
    return chains


def _outcome(
    batch: Batch, it: _Row, actor: Actor, chains: dict[int, list[Task]], is_there: Callable[[ResultFile], bool]
) -> list[object]:
    row, task, _ = it
    values: dict[str, object] = {"row": row.number + 1, "caller": task.caller_name if task else batch.caller_name}
    if task is None:
        values["status"] = Status.PENDING if row.number < batch.released else "unreleased"
        return [values.get(name, "") for name in _OUTCOME]
    values |= {"status": task.status, "flags": ", ".join(task.flag_names), "task": task.uid}
    if known := [cost for cost in map(costs.cost_of, chains.get(row.number, [task])) if cost]:
        values["cost"] = money.as_text(sum(cost.amount for cost in known))
        values["cost_is_estimate"] = compact(any(cost.is_estimate for cost in known))
    values["result"] = _cell(taskobject.shown(task.result, actor))
    if task.terminal and task.error_kind:
        values["error_code"] = taskobject.shown_code(task.error_code, actor)
        values["error"] = _cell(taskobject.shown_error(task, task.error, actor))
    files = it.files.items()
    values["files"] = "\n".join(name for name, file in files if is_there(file))
    values["files_missing"] = "\n".join(f"{name} ({_why_missing(file)})" for name, file in files if not is_there(file))
    return [values.get(name, "") for name in _OUTCOME]


def _why_missing(file: ResultFile) -> str:
    causes = {FileState.PENDING: "still being downloaded", FileState.FAILED: "not kept", FileState.DELETED: "deleted"}
    return causes.get(FileState(file.state), "not at hand just now")


def _cell(value: Any) -> str:
    text = "" if value is None else value if isinstance(value, str) else compact(value)
    return text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}… (cut from {len(text):,} characters)"
