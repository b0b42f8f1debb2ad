"""A task's evidence as one JSON file, fit to send to the provider.

It leaves out what is ours alone: notes, people's names and reasons, the reference and the tags.
"""

import json
import uuid
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from django.http import HttpRequest, StreamingHttpResponse

from tasks_app.common.text import storable
from tasks_app.files.sharing import files_in_reach
from tasks_app.models import Call, Payload, Task, clock
from tasks_app.providers.account import definition_of
from tasks_app.rules.roles import Actor, Role
from tasks_app.rules.statuses import Cause
from tasks_app.tasks.orders import Try, chain_of
from tasks_app.tasks.taskobject import file_object, shown, shown_code, shown_error, with_payloads
from tasks_app.web.downloads import streamed_file
from tasks_app.web.guard import requires
from tasks_app.web.taskpage.files import input_files
from tasks_app.web.taskpage.page import find

_CALLS_AT_ONCE = 500
_ABOUT = "Every call that Longwatch made about one task, with the provider's replies verbatim. Times are UTC."
_LISTS = (
    " A call with `from_a_list` is this task's item in a list of jobs, which is given only when its status changed."
    " `listings` counts all the lists that showed an attempt."
)
_REPEATS = " A reply that repeats is given once, and `body_same_as` names the call that has it."
_WITHHELD = " The request and the replies' bodies are left out, because support downloaded this."


@requires(Role.SUPPORT)
def download(request: HttpRequest, actor: Actor, uid: str) -> StreamingHttpResponse:
    task = find(uid)
    return streamed_file(_document(task, actor), f"{task.uid}-evidence.json", "application/json")


def _document(task: Task, actor: Actor) -> Iterator[str]:
    """Yields the file in pieces: the task first, and then its calls, a batch at a time."""
    with_payloads([task])
    chain = chain_of(task)
    was_listed = any(one.state.listings for one in chain.tries_of(task))
    head = {
        "about": _ABOUT + (_LISTS if was_listed else "") + (_REPEATS if actor.sees_bodies else _WITHHELD),
        "written_at": clock.now(),
        "task": task.uid,
        "api": definition_of(task.provider).base_url,
        "workload": task.workload or None,
        "provider_task_id": task.provider_task_id or None,
        "status": task.status,
        "raw_status": task.raw_status,
        "flags": task.flag_names,
        "created_at": task.created_at,
        "attempts": [_attempt(one, actor) for one in chain.tries_of(task)],
        "linked_tasks": [
            {"task": link.task.uid, "attempts": [_attempt(one, actor) for one in link.tries]}
            for link in chain.links
            if link.task != task
        ],
        "decisions": list(task.decisions.order_by("id").values("at", "action", "allowed", "code", "status", "attempt")),
        "request": shown(task.input, actor),
        "result": shown(task.result, actor),
        "error": shown_error(task, task.error, actor),
    } | _files(task, actor)
    # The object is left open, so that the calls can be streamed into it.
    yield _json(head, indent=2).removesuffix("\n}") + ',\n  "calls": ['
    for count, batch in enumerate(_calls(task, actor)):
        yield ("," if count else "") + ",".join(f"\n    {_json(call)}" for call in batch)
    yield "\n  ]\n}\n"


def _files(task: Task, actor: Actor) -> dict[str, Any]:
    """What went in and what came out, by checksum. A task with no files has neither key."""
    sent = [
        {"id": card.upload_id, "name": card.name, "size": card.size, "sha256": card.sha256}
        for card in input_files(task, actor)
    ]
    received = [
        {"attempt": file.attempt, "kept_at": file.kept_at, **file_object(file).model_dump()}
        for file in files_in_reach(actor, [task]).order_by("attempt", "number")
    ]
    return {key: files for key, files in (("request_files", sent), ("files", received)) if files}


def _attempt(one: Try, actor: Actor) -> dict[str, Any]:
    state = one.state
    return {
        "number": one.number,
        "submission": one.submission,
        "provider_task_id": state.provider_task_id or None,
        "key": state.key or None,
        "status": state.status,
        "raw_status": state.raw_status,
        "error_code": shown_code(state.error_code, actor) or None,
        "first_sent_at": state.first_sent_at,
        "accepted_at": state.accepted_at,
        "deadline_at": state.deadline_at,
        "last_seen_unfinished_at": state.unfinished_at,
        "ended_at": state.ended_at,
        "listings": state.listings,
    }


def _calls(task: Task, actor: Actor) -> Iterator[list[dict[str, Any]]]:
    """Yields the task's calls in batches. A body that repeats is given once, and then referred to."""
    first_with: dict[uuid.UUID, int] = {}
    number = after = 0
    while batch := list(task.calls.filter(id__gt=after).order_by("id")[:_CALLS_AT_ONCE]):
        if actor.sees_bodies:
            batch = with_payloads(batch, ["body"])
        lines = []
        for call in batch:
            number += 1
            line = {"call": number, **dict(_facts(call))}
            if call.cause == Cause.LIST:
                line["from_a_list"] = True
            if actor.sees_bodies and call.body:
                first = first_with.setdefault(call.body.pk, number)
                line |= _body(call.body) if first == number else {"body_same_as": first}
            elif actor.sees_bodies and call.body_dropped:
                line["body_dropped"] = True
            lines.append(line)
        after = batch[-1].pk
        yield lines


def _facts(call: Call) -> Iterable[tuple[str, Any]]:
    names = ("attempt", "kind", "sent_at", "returned_at", "http_status", "raw_status", "outcome", "error")
    return ((name, getattr(call, name) or None) for name in names)


def _body(body: Payload) -> dict[str, Any]:
    return {"body": body.text} | ({"body_cut_from": body.size} if body.form == Payload.Form.CUT else {})


def _json(value: Any, indent: int | None = None) -> str:
    return storable(json.dumps(value, ensure_ascii=False, indent=indent, default=datetime.isoformat))
