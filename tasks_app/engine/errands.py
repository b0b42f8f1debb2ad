"""One call about one task, from the order to make it to the report of what came back. No database here."""

import asyncio
import logging
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from tasks_app.engine.credentials import credentials_for
from tasks_app.engine.outbound import NoReply, Outbound
from tasks_app.models import Task, clock
from tasks_app.providers.account import Account
from tasks_app.providers.masking import MASK
from tasks_app.providers.replies import Finding, judge, masked
from tasks_app.providers.requests import CannotBuild, Request, build
from tasks_app.rules.profile import SHORTEST_WAIT
from tasks_app.rules.schedule import LONGEST_RETRY_AFTER, LONGEST_RETRY_AFTER_A_SUBMIT
from tasks_app.rules.statuses import POLL_KINDS, CallKind, Cause, Outcome

logger = logging.getLogger("longwatch")

LEASE_GRACE = 5  # seconds past a call's timeout, to start it and to store what came of it
_SHORTEST_RETRY_AFTER = 1
_LATEST_START = timedelta(seconds=LEASE_GRACE - 1)


@dataclass
class Errand:
    task_id: int
    attempt: int
    kind: CallKind
    cause: Cause
    account: Account
    scope: dict[str, Any]
    timeout: float
    lease: datetime | None = None  # a person's call has none
    request: Request | None = None  # a submit's is built beforehand, since its digest is part of the stored intent
    send: int = 0  # a submit's number among the provider's
    out_of_turn: bool = False  # it passed a task that was refused
    leased_row: dict[str, Any] | None = None  # the task as it was stored with the lease

    @classmethod
    def about(cls, task: Task, account: Account, kind: CallKind, cause: Cause) -> "Errand":
        timeout = task.profile.read_timeout if kind in POLL_KINDS else task.profile.submit_timeout
        return cls(task.id, task.attempt, kind, cause, account, account.scope(task), timeout)

    @property
    def costs_money(self) -> bool:
        return self.kind in (CallKind.SUBMIT, CallKind.RETRY)

    def lease_from(self, now: datetime) -> datetime:
        return now + timedelta(seconds=self.timeout + LEASE_GRACE)


@dataclass
class Report:
    errand: Errand
    sent_at: datetime
    returned_at: datetime
    finding: Finding

    @property
    def retry_after(self) -> datetime | None:
        longest = LONGEST_RETRY_AFTER_A_SUBMIT if self.errand.costs_money else LONGEST_RETRY_AFTER
        seconds = self.finding.reply.retry_after(self.returned_at, longest) if self.finding.reply else None
        if seconds is not None and self.errand.costs_money:  # or a refused submit could go again at every tick
            seconds = max(seconds, _SHORTEST_RETRY_AFTER) if seconds else None
        return None if seconds is None else self.returned_at + timedelta(seconds=seconds)

    @property
    def fetch(self) -> Errand | None:
        """The call that must follow this one, where a read says success and leaves the result to a fetch."""
        read = self.errand
        if read.kind is CallKind.READ and self.finding.outcome is Outcome.SUCCEEDED and read.account.definition.fetch:
            scope = read.scope | {"kept": read.scope["kept"] | self.finding.kept}
            return replace(read, kind=CallKind.FETCH, scope=scope)
        return None


async def perform(errand: Errand, outbound: Outbound) -> Report:
    """Always gives a report, even when cancelled, so that every call leaves a row."""
    sent_at = clock.now()
    try:
        finding = await _call(errand, outbound)
    except CannotBuild as error:
        finding = Finding(Outcome.NOT_SENT, str(error))
    except NoReply as error:
        finding = Finding(error.outcome, error.problem)
    except asyncio.CancelledError:
        finding = Finding(Outcome.INTERRUPTED, "Longwatch stopped before the reply came")
    except Exception:
        logger.exception("call_crashed", extra={"fields": {"kind": errand.kind}})
        finding = Finding(Outcome.UNREADABLE, "a fault in Longwatch, which its log describes")
    errand.request = None  # it may be large, and the report may have to wait for the database
    return Report(errand, sent_at, clock.now(), finding)


def perform_now(errand: Errand) -> Report:
    """One call from synchronous code."""

    async def call() -> Report:
        async with Outbound() as outbound:
            return await perform(errand, outbound)

    return asyncio.run(call())


async def _call(errand: Errand, outbound: Outbound) -> Finding:
    definition = errand.account.definition
    if errand.account.is_cut_off:
        raise NoReply(Outcome.NO_CONNECTION, "not sent, because the demo's sandbox is not running at that address")
    started = clock.now()
    credentials = await credentials_for(errand.account, outbound, errand.timeout)
    request = errand.request or build(definition, errand.kind, _unmasked(errand.scope, credentials.shown))
    if errand.costs_money and errand.lease and errand.lease_from(clock.now()) > errand.lease + _LATEST_START:
        # This worker was held up. By the time of the reply, others would have given the send up for lost.
        raise NoReply(Outcome.NO_CONNECTION, "not sent, because the worker was held up")
    request = Request(request.method, request.url, request.headers | credentials.headers, request.body)
    seconds = errand.timeout
    if credentials.grant and not errand.costs_money:  # a paid request cut short would be left in doubt
        seconds = max(round(seconds - (clock.now() - started).total_seconds(), 1), SHORTEST_WAIT)
    reply = await outbound.send(request, seconds, new_connection=errand.costs_money)
    finding = judge(definition, errand.kind, reply, errand.scope)
    if credentials.grant and finding.code == 401:
        credentials.grant.retire()
    return masked(finding, credentials.mask)


def _unmasked(scope: dict[str, Any], secret: str) -> dict[str, Any]:
    """A kept URL that held the secret is stored masked, and needs it back to work."""
    kept = {
        name: value.replace(MASK, secret) if isinstance(value, str) else value for name, value in scope["kept"].items()
    }
    return {**scope, "kept": kept}
