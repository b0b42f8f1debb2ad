"""Whether the caller of a submit is still connected, to this web process or to another."""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from typing import Any

from django.db import connection
from django.db.models import QuerySet

from tasks_app.db.queries import among
from tasks_app.gateway.visits import Visit
from tasks_app.models import DATABASE_TROUBLE, GatewaySubmit, clock

PROCESS = secrets.token_hex(8)
_REPORT_EVERY = 1  # seconds
_SILENT_FOR = timedelta(seconds=5)  # a process has died, and its callers have lost their connections

_visits: set[Visit] = set()


def are_connected(
    submits: QuerySet[GatewaySubmit], asked_at: datetime, now: datetime
) -> dict[GatewaySubmit, bool | None]:
    """None means that its process has not reported since the question came up, and may have died just now."""
    here = _tasks_with_a_caller()  # before the rows, or a caller that is answered in between would seem to have hung up

    def is_connected(submit: GatewaySubmit) -> bool | None:
        if submit.process == PROCESS:
            return submit.pk in here
        if not submit.process or now - submit.seen_at > _SILENT_FOR:
            return False
        return True if submit.seen_at >= asked_at else None

    return {submit: is_connected(submit) for submit in submits}


def _tasks_with_a_caller() -> set[int]:
    return {visit.task_id for visit in _visits.copy() if visit.task_id and not visit.is_gone()}


class Reporter:
    """Tells other processes, with one write a second, whose callers are still connected here."""

    def __init__(self) -> None:
        self._database = ThreadPoolExecutor(1, "gateway-presence")
        self._reporting: asyncio.Task[None] | None = None

    @contextlib.asynccontextmanager
    async def of(self, visit: Visit, has_heard: Callable[[], bool]) -> AsyncIterator[None]:
        _visits.add(visit)
        if self._reporting is None or self._reporting.done():
            self._reporting = asyncio.create_task(self._report())
        try:
            yield
        finally:
            _visits.remove(visit)
            if visit.task_id and not has_heard():
                self._database.submit(_note_hang_up, visit.task_id)

    async def _report(self) -> None:
        while _visits:
            await asyncio.sleep(_REPORT_EVERY)
            if ids := list(_tasks_with_a_caller()):
                await asyncio.wrap_future(self._database.submit(_note_connected, ids))


def _note_connected(task_ids: list[int]) -> None:
    _update(GatewaySubmit.objects.filter(pk__in=among(task_ids), process=PROCESS), seen_at=clock.now())


def _note_hang_up(task_id: int) -> None:
    if any(visit.task_id == task_id for visit in _visits.copy()):  # its repeat is here already
        return
    submit = GatewaySubmit.objects.filter(pk=task_id, process__in=[PROCESS, ""])
    unheard = submit.exclude(answer=GatewaySubmit.Answer.TAKEN_BACK)
    _update(unheard, process="", answer=GatewaySubmit.Answer.NONE, seen_at=clock.now())


def _update(submits: QuerySet[GatewaySubmit], **values: Any) -> None:
    """Writes if it can. Otherwise the silence says the same a little later."""
    with contextlib.suppress(*DATABASE_TROUBLE):
        submits.update(**values)
    connection.close()
