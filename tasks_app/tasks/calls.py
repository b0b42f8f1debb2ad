"""A call to a provider, from its plan to its result. Nothing here touches the database.

A call is one HTTP exchange, which the provider's limits count. An observation is what it says of one task.
"""

import asyncio
import json
import logging
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any, Self

from tasks_app.common.durations import after
from tasks_app.common.limits import MIB, SLOWEST_TRANSFER
from tasks_app.common.masking import MASK
from tasks_app.models import Task, clock
from tasks_app.net.client import HttpClient, NoReply
from tasks_app.net.credentials import Credentials, credentials_for
from tasks_app.providers.account import Account
from tasks_app.providers.bodies import Attachment
from tasks_app.providers.replies import ParsedReply, judge, masked
from tasks_app.providers.requests import CannotBuild, Request, build
from tasks_app.rules.profile import SHORTEST_WAIT
from tasks_app.rules.schedule import LONGEST_RETRY_AFTER, LONGEST_RETRY_AFTER_A_SUBMIT
from tasks_app.rules.statuses import POLL_KINDS, CallKind, Cause, Outcome
from tasks_app.storage import backend

logger = logging.getLogger("longwatch")

LEASE_GRACE = 5  # seconds past a call's timeout, to start it and to store what came of it
_TIME_TO_STORE = 1  # of those
_BYTES_BUILT_A_SECOND = 2 * MIB  # on a slow and busy machine
_LARGE_INPUT = MIB // 4
_SHORTEST_RETRY_AFTER = 1


@dataclass
class Subject:
    """The task that a call is about, as it was when the call was planned."""

    task_id: int
    attempt: int
    provider_task_id: str
    lease: datetime | None = None  # a person's call has none

    @classmethod
    def none(cls) -> Self:
        """The subject of a call that is about no one task."""
        return cls(task_id=0, attempt=0, provider_task_id="")


@dataclass
class PlannedCall:
    account: Account
    kind: CallKind
    cause: Cause
    scope: dict[str, Any]  # what the definition's expressions and URLs can use
    timeout: float
    subject: Subject

    # For a submit.
    input_text: str | None = None  # JSON; the body is built from it once the lock has been let go
    input_size: int = 0
    attachments: dict[str, Attachment] = field(default_factory=dict)  # for an upload too
    passed_headers: dict[str, str] = field(default_factory=dict)
    send: int = 0  # its number among the provider's sends
    out_of_turn: bool = False  # it passed a task that was refused

    @classmethod
    def about(cls, task: Task, account: Account, kind: CallKind, cause: Cause, other_id: str = "") -> Self:
        """Plans a call about the task, or about `other_id` as if that were the task's."""
        scope = account.scope(task)
        scope["id"] = other_id or scope["id"]
        timeout = task.profile.read_timeout if kind in POLL_KINDS else task.profile.submit_timeout
        subject = Subject(task.id, task.attempt, scope["id"] or "")
        input_size = (task.input_size or 0) if kind is CallKind.SUBMIT else 0
        return cls(account, kind, cause, scope, timeout, subject, input_size=input_size)

    @property
    def costs_money(self) -> bool:
        return self.kind in (CallKind.SUBMIT, CallKind.RETRY)

    @property
    def is_from_the_queue(self) -> bool:
        return self.costs_money or self.kind is CallKind.UPLOAD

    @property
    def holds_the_lists_lease(self) -> bool:
        return self.cause in (Cause.LIST, Cause.SEARCH)

    @property
    def longest(self) -> float:
        """The most seconds that the exchange can take, with the files that it carries."""
        carried = sum(file.size for file in self.attachments.values() if file.value is None)
        return self.timeout + carried // SLOWEST_TRANSFER

    @property
    def lease_length(self) -> timedelta:
        seconds_to_build = self.input_size // _BYTES_BUILT_A_SECOND
        return timedelta(seconds=seconds_to_build + self.longest + LEASE_GRACE)


@dataclass(frozen=True)
class Observation:
    """What one call says of one task."""

    subject: Subject
    parsed: ParsedReply
    call: PlannedCall
    sent_at: datetime
    returned_at: datetime
    retry_after: datetime | None

    @property
    def as_a_read(self) -> "Observation | None":
        """What a submit that was answered at once says of its job."""
        if self.parsed.ending is None:
            return None
        return replace(self, parsed=self.parsed.ending, call=replace(self.call, kind=CallKind.READ))

    @property
    def needs_a_fetch(self) -> bool:
        """A read has said success, and the result takes a call of its own."""
        has_fetch = self.call.account.definition.fetch is not None
        return has_fetch and self.call.kind is CallKind.READ and self.parsed.outcome is Outcome.SUCCEEDED

    @property
    def needs_its_error(self) -> bool:
        """A read has said failed, and the error takes a call of its own."""
        has_failure = self.call.account.definition.failure is not None
        return has_failure and self.call.kind is CallKind.READ and self.parsed.outcome is Outcome.FAILED


@dataclass
class CallResult:
    call: PlannedCall
    sent_at: datetime
    returned_at: datetime
    parsed: ParsedReply

    @property
    def observation(self) -> Observation:
        return Observation(self.call.subject, self.parsed, self.call, self.sent_at, self.returned_at, self.retry_after)

    @property
    def retry_after(self) -> datetime | None:
        """The time that the reply's Retry-After names, within bounds."""
        if (reply := self.parsed.reply) is None:
            return None
        if not self.call.is_from_the_queue:
            seconds = reply.retry_after(self.returned_at, LONGEST_RETRY_AFTER)
            return None if seconds is None else after(self.returned_at, seconds)
        seconds = reply.retry_after(self.returned_at, LONGEST_RETRY_AFTER_A_SUBMIT)
        # With no lower bound, a refused submit could go again at every tick.
        return after(self.returned_at, max(seconds, _SHORTEST_RETRY_AFTER)) if seconds else None

    @property
    def fetch(self) -> PlannedCall | None:
        """The call that gets the result, if this one needs that."""
        return self._followed_by(CallKind.FETCH) if self.observation.needs_a_fetch else None

    @property
    def failure(self) -> PlannedCall | None:
        """The call that gets the error, if this one needs that."""
        return self._followed_by(CallKind.FAILURE) if self.observation.needs_its_error else None

    def _followed_by(self, kind: CallKind) -> PlannedCall:
        kept = self.call.scope["kept"] | self.parsed.kept
        return replace(self.call, kind=kind, scope=self.call.scope | {"kept": kept})


async def perform(call: PlannedCall, client: HttpClient) -> CallResult:
    """Makes the call. It always gives a result, even when cancelled, so that every call leaves a row."""
    sent_at = clock.now()
    try:
        parsed = await _exchange(call, client)
    except CannotBuild as error:
        parsed = ParsedReply(Outcome.NOT_SENT, str(error))
    except NoReply as error:
        parsed = ParsedReply(error.outcome, error.problem)
    except asyncio.CancelledError:
        parsed = ParsedReply(Outcome.INTERRUPTED, "Longwatch stopped before the reply came")
    except Exception:
        logger.exception("call_crashed", extra={"fields": {"kind": call.kind}})
        parsed = ParsedReply(Outcome.UNREADABLE, "a fault in Longwatch, which its log describes")
    call.input_text = None  # it may be large, and the result may have to wait for the database
    return CallResult(call, sent_at, clock.now(), parsed)


def perform_now(call: PlannedCall) -> CallResult:
    """Makes one call from synchronous code."""

    async def with_a_client() -> CallResult:
        async with HttpClient() as client:
            return await perform(call, client)

    return asyncio.run(with_a_client())


async def _exchange(call: PlannedCall, client: HttpClient) -> ParsedReply:
    if call.account.is_cut_off:
        raise NoReply(Outcome.NO_CONNECTION, "not sent, because the sandbox is not running at that address")
    started = clock.now()
    credentials = await credentials_for(call.account, client, call.timeout)
    if call.input_size > _LARGE_INPUT or call.attachments:
        request = await asyncio.to_thread(request_of, call, credentials)
    else:
        request = request_of(call, credentials)
    if call.costs_money and _would_outlast_its_lease(call):
        raise NoReply(Outcome.NO_CONNECTION, "not sent, because the worker was held up")

    seconds = call.timeout
    if credentials.access_token and not call.costs_money:  # a paid request cut short would be left in doubt
        spent_on_the_token = (clock.now() - started).total_seconds()
        seconds = max(round(seconds - spent_on_the_token, 1), SHORTEST_WAIT)
    may_be_a_file = call.kind is CallKind.FETCH
    reply = await client.send(request, seconds, new_connection=call.is_from_the_queue, may_be_a_file=may_be_a_file)

    parsed = judge(call.account.definition, call.kind, reply, call.scope)
    credentials.note_answer(parsed.code)
    return masked(parsed, credentials.mask)


def request_of(call: PlannedCall, credentials: Credentials) -> Request:
    """Builds the call's request, with its credentials. Raises CannotBuild or NoReply, and nothing has left by then."""
    definition, secret = call.account.definition, credentials.shown
    # A kept URL that held the secret is stored masked, and needs it back to work.
    kept = {name: it.replace(MASK, secret) if isinstance(it, str) else it for name, it in call.scope["kept"].items()}
    try:
        for file in call.attachments.values():
            file.check()
        scope = call.scope | {"kept": kept, "input": json.loads(call.input_text) if call.input_text else None}
        request = build(definition, call.kind, scope, credentials.secret_to_write, call.attachments)
    except CannotBuild:
        raise
    except FileNotFoundError:
        raise CannotBuild("a file of its input is missing from the file storage") from None
    except backend.TROUBLE:
        raise NoReply(Outcome.NO_CONNECTION, "not sent, because the file storage cannot be read") from None
    except Exception:  # nothing has left, so this must not put a submit in doubt
        logger.exception("call_crashed", extra={"fields": {"kind": call.kind}})
        raise CannotBuild("a fault in Longwatch, which its log describes") from None
    return Request(
        request.method, request.url, request.headers | call.passed_headers | credentials.headers, request.body
    )


def _would_outlast_its_lease(call: PlannedCall) -> bool:
    """Whether others would have given the send up for lost by the time of its reply."""
    lease = call.subject.lease
    return lease is not None and after(clock.now(), call.longest + _TIME_TO_STORE) > lease
