"""From a submit to its task: a new one, or that of the call which it repeats."""

import hashlib
import json
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Q, QuerySet

from tasks_app.api.file_transfers import declared_size
from tasks_app.common.errors import Forbidden, Invalid, Refused
from tasks_app.common.jsontext import texts_in
from tasks_app.common.text import matches_any
from tasks_app.db.prepared import Prepared
from tasks_app.files.uploads import check as check_upload
from tasks_app.gateway import bodies, links, presence, uploads
from tasks_app.gateway.calls import TOKEN, GatewayCall
from tasks_app.models import GatewaySubmit, InputFile, Upload
from tasks_app.providers.bodies import FILE_KEY
from tasks_app.providers.expressions import value_or_none
from tasks_app.providers.fields import header_value
from tasks_app.rules.statuses import Status
from tasks_app.tasks import create, repeats
from tasks_app.tasks.transaction import TaskTransaction, open_transaction

REPEATS_COME_WITHIN = timedelta(minutes=10)
_MOST_TRIES = 99
Answer = GatewaySubmit.Answer


@dataclass(frozen=True)
class Order:
    checked: create.CheckedOrder
    digest: str
    tries_before: int  # as its SDK counts them
    uploads: list[Upload]


class CannotTellYet(Exception):
    """The same request is with another web process, and it is not yet known whether its caller is still there."""


def read_order(call: GatewayCall, workload: str) -> None:
    """Reads and checks the submit. The visit then has its order, or the task of its Idempotency-Key."""
    _require_a_listed_workload(call, workload)
    task_input, identity = _input_of(call)
    if any(TOKEN.search(text) for text in texts_in(task_input)):
        raise Invalid({"": "The body has a Longwatch token in it, which must not reach the provider."})
    if value_or_none(call.definition.gateway.streams, {"input": task_input}):
        raise Invalid({"": "The gateway cannot pass a stream on, so nothing was sent. Ask for the whole result."})
    headers = _headers_to_pass(call)
    request = json.dumps([call.actor.token_id, call.provider.pk, workload, identity, headers], sort_keys=True)
    digest = hashlib.sha256(request.encode()).hexdigest()
    new = create.NewTask(call.provider.name, task_input, workload=workload, passed_headers=headers)
    checked = create.check_order(call.actor, new, call.request.headers.get("Idempotency-Key", ""), digest)
    if isinstance(checked, create.Taken):
        call.visit.task_id = checked.task.pk
        return
    call.visit.order = Order(checked, digest, _tries_before(call), uploads.named_in(call, task_input))


def place(call: GatewayCall, order: Order) -> None:
    """Gives the visit its task, unless its caller has gone already: a repeat may then have got ahead of it."""
    with open_transaction([call.provider.pk]) as tx:
        if call.visit.is_gone():
            return
        checked = order.checked
        task = repeats.earlier_task(checked.actor, checked.key, checked.digest)
        task_id = task.pk if task else _repeated_task(tx, call, order) or _new_task(tx, call, order)
        call.visit.task_id, call.visit.order = task_id, None  # under the lock, so that others see it as connected


def _repeated_task(tx: TaskTransaction, call: GatewayCall, order: Order) -> int | None:
    """Finds the call that this one repeats. Of several alike, each that went unanswered is repeated once."""
    if not (order.tries_before or _one_like(digest=order.digest)):
        return None
    since = tx.now - REPEATS_COME_WITHIN
    recent = GatewaySubmit.objects.filter(seen_at__gt=since)
    alike = recent.filter(digest=order.digest)
    # Each 424 starts the time anew, so a program that keeps asking would otherwise never get past such a task.
    given_up = Q(task__status=Status.ABANDONED, task__resubmitted_as=None, task__changed_at__lte=since)
    unanswered = alike.filter(answer=Answer.NONE).exclude(given_up).order_by("pk")
    awaiting_it = [_awaiting_try(order.digest, number) for number in range(1, order.tries_before + 1)]
    connected = presence.are_connected(unanswered, call.visit.arrived_at, tx.now)
    if hung_up := [submit for submit, is_connected in connected.items() if is_connected is False]:
        earlier = hung_up[0]
    elif None in connected.values():
        raise CannotTellYet
    elif taken_back := recent.filter(digest__in=awaiting_it).order_by("-digest").first():
        recent.filter(pk=taken_back.pk).update(digest="")  # this is its repeat, and not one of an answered call's
        return None
    elif order.tries_before and (answered := alike.filter(answer=Answer.GIVEN).order_by("-pk").first()):
        earlier = answered
    else:
        return None
    alike.filter(pk=earlier.pk).update(answer=Answer.NONE, process=presence.PROCESS, seen_at=tx.now)
    repeats.remember(order.checked.actor, order.checked.key, order.checked.digest, earlier.task)
    return earlier.pk


def note_taken_back(call: GatewayCall, task_id: int, now: datetime) -> None:
    """Has the call's repeat make a new task, even if a call with the same body has been answered meanwhile."""
    if submit := GatewaySubmit.objects.filter(pk=task_id).first():
        submit.digest = _awaiting_try(submit.digest, _tries_before(call) + 1)
        submit.answer, submit.process, submit.seen_at = Answer.TAKEN_BACK, "", now
        submit.save()


def _awaiting_try(digest: str, tries_before: int) -> str:
    """The digest of a call that was taken back. Only its SDK's later tries match it, and no other call's first."""
    return f"{digest[:-3]}-{min(tries_before, _MOST_TRIES):02}"


def _tries_before(call: GatewayCall) -> int:
    count = call.request.headers.get("x-stainless-retry-count", "").strip().lstrip("0")
    return min(int(count[:3]), _MOST_TRIES) if count.isdecimal() else 0


@Prepared
def _one_like(*, digest: str) -> QuerySet[GatewaySubmit]:
    return GatewaySubmit.objects.filter(digest=digest)[:1]


def _new_task(tx: TaskTransaction, call: GatewayCall, order: Order) -> int:
    taken = create.take_within(tx, order.checked)
    if isinstance(taken, Refused):
        raise taken
    task = taken.task
    GatewaySubmit.objects.create(task=task, provider=call.provider, digest=order.digest, process=presence.PROCESS)
    if order.uploads:
        still_there = Upload.objects.filter(pk__in=[upload.pk for upload in order.uploads]).exclude(uses__task=task)
        InputFile.objects.bulk_create(InputFile(task=task, upload=upload) for upload in still_there)
    return task.pk


def _require_a_listed_workload(call: GatewayCall, workload: str) -> None:
    """Binds an admin too, since an SDK's other calls may fit the submit's URL, and are no jobs."""
    listed = call.definition.workloads
    if workload and listed and not matches_any(listed, workload):
        message = f"The gateway passes on only submits of this provider's workloads, which are: {', '.join(listed)}."
        raise Forbidden("workload_not_allowed", message)


def _input_of(call: GatewayCall) -> tuple[Any, Any]:
    """Gives the task's input, and the same with each file's digest in place of its id, which a repeat shares."""
    if call.request.content_type != bodies.MULTIPART:
        value = links.restored(call, bodies.value_of(call))
        return value, value
    call.actor.require_provider(call.provider.name)
    check_upload(call.actor, "upload", declared_size(call.request))
    with bodies.parts_of(call) as (fields, files):
        stored = {name: [uploads.store_part(call, file) for file in parts] for name, parts in files.lists()}
    references = {name: [{FILE_KEY: upload.uid} for upload in parts] for name, parts in stored.items()}
    fields = links.restored(call, fields)
    task_input = fields | {name: parts if len(parts) > 1 else parts[0] for name, parts in references.items()}
    return task_input, [fields, {name: [it.blob.sha256 for it in parts] for name, parts in stored.items()}]


def _headers_to_pass(call: GatewayCall) -> dict[str, str]:
    passed = {}
    for name in call.definition.gateway.headers:
        if (value := call.request.headers.get(name)) and not TOKEN.search(value):
            try:
                passed[name.lower()] = header_value(value)
            except ValueError as error:
                raise Invalid({name: str(error)}) from None
    return passed
