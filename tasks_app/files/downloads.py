"""One try at getting a file's bytes from where the provider has put them."""

import asyncio
import contextlib
import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from email.message import Message
from enum import Enum, auto

import httpx

from tasks_app.background.leases import LEASE_SECONDS, renewing
from tasks_app.common import addresses, mediatypes
from tasks_app.common.durations import after
from tasks_app.common.errors import Refused
from tasks_app.db import release_connection
from tasks_app.models import CallSlot, ResultFile, Task, clock
from tasks_app.net.client import HttpClient, NoReply, compressions_in
from tasks_app.net.credentials import Credentials, credentials_for
from tasks_app.providers.account import Account
from tasks_app.providers.files import Access, Source, access_to, inline_bytes
from tasks_app.providers.requests import CannotBuild, Request, headers_of
from tasks_app.providers.responses import Reply
from tasks_app.rules.statuses import CallKind, Cause
from tasks_app.storage import blobs, room
from tasks_app.storage.blobs import BlobWriter
from tasks_app.tasks import provider_health, result_files
from tasks_app.tasks.call_slots import call_slot
from tasks_app.tasks.calls import PlannedCall, request_of
from tasks_app.tasks.transaction import open_transaction

MOST_REDIRECTS = 5
_LONGEST_SILENCE = 30  # seconds
_WAIT_AFTER_A_BARE_429 = 2
_WAIT_WHILE_HELD = 5
_REDIRECTS = (301, 302, 303, 307, 308)
_HEADERS = {"accept": "*/*", "accept-encoding": "identity"}
_one_result_in_memory = threading.Lock()


class Remedy(Enum):
    """What could make the next try work."""

    TIME = auto()
    NEW_LINK = auto()
    ANSWERED_READ = auto()  # the link is dead, and the read that could give a new one has failed or is held back
    PATIENCE = auto()  # we were asked to wait, so this does not count as a try
    NONE = auto()


class DownloadFailed(Exception):
    def __init__(self, problem: str, remedy: Remedy, not_before: datetime | None = None) -> None:
        super().__init__(problem)
        self.problem, self.remedy, self.not_before = problem, remedy, not_before


@dataclass(frozen=True)
class Label:
    """What a file's source says of it, which may be nothing."""

    name: str = ""
    content_type: str = ""
    apparent_type: str = mediatypes.UNKNOWN  # by its first bytes


def download(account: Account, task: Task, file: ResultFile, writer: BlobWriter) -> Label:
    """Writes the file's bytes, or raises DownloadFailed, NoRoom or TooLarge."""
    if file.source == Source.INLINE:
        with _one_result_in_memory:
            label = _decode(account, task, file, writer)
    else:
        label = _Transfer(account, task, file, writer).run()
    if not writer.size:
        raise DownloadFailed("the file is empty", Remedy.NEW_LINK)
    return replace(label, apparent_type=mediatypes.of_content(writer.start))


def _decode(account: Account, task: Task, file: ResultFile, writer: BlobWriter) -> Label:
    if (found := result_files.find_inline(account, task, file)) is None:
        raise DownloadFailed("the stored result no longer has it", Remedy.NONE)
    try:
        content = inline_bytes(found.text)
    except ValueError:
        raise DownloadFailed("its base64 is damaged", Remedy.NONE) from None
    room.Space.now().require(len(content))
    writer.write(content)
    return Label(content_type=found.content_type)


class _Transfer:
    """Follows a link, or the definition's `fetch`, through its redirects. Each hop is checked anew."""

    def __init__(self, account: Account, task: Task, file: ResultFile, writer: BlobWriter) -> None:
        self.account, self.task, self.file, self.writer = account, task, file, writer

    def run(self) -> Label:
        link = self.file.url  # with none, the first hop is the fetch
        for hop in range(MOST_REDIRECTS + 1):
            url, access = self._checked(link, "the link's redirect" if hop else "the link")
            with self._within_limits() if access is Access.WITH_KEY else contextlib.nullcontext():
                url, reply = self._ask(url, access)
            if reply.code not in _REDIRECTS or not reply.headers.get("location"):
                self._require_a_file(url, reply, access)
                return Label(_name_in(reply), reply.content_type)
            try:
                link = str(url.join(reply.headers["location"]))
            except httpx.InvalidURL:
                raise DownloadFailed("the link's redirect is not a valid URL", Remedy.NEW_LINK) from None
        raise DownloadFailed(f"the link has more than {MOST_REDIRECTS} redirects", Remedy.NEW_LINK)

    def _checked(self, link: str, what: str) -> tuple[httpx.URL | None, Access]:
        if self.account.is_cut_off:
            raise DownloadFailed("the sandbox is not running at that address", Remedy.TIME)
        if not link:
            if self.task.id_reused_at or self.task.attempt != self.file.attempt:
                raise DownloadFailed("the provider has since given its id to another job", Remedy.NONE)
            return None, Access.WITH_KEY
        try:
            url = addresses.parse_url(link)
            if self.account.sandboxed and addresses.origin_of(url) not in self.account.definition.origins:
                raise DownloadFailed(f"{what} leaves the sandbox", Remedy.NEW_LINK)  # which may have a new port
            return url, access_to(self.account.definition, url)
        except addresses.BadAddress as error:
            raise DownloadFailed(f"{what} {error}", Remedy.NONE) from None

    @contextlib.contextmanager
    def _within_limits(self) -> Iterator[None]:
        wait_until = after(clock.now(), _WAIT_WHILE_HELD)
        if self.task.provider.state.reads_paused:
            raise DownloadFailed("the provider's reads are paused", Remedy.PATIENCE, wait_until)
        try:
            with (
                call_slot(self.account, LEASE_SECONDS, background=True) as slot,
                renewing(lambda until: CallSlot.objects.filter(pk=slot.pk).update(expires_at=until)),
            ):
                yield
        except Refused as held_back:
            raise DownloadFailed(held_back.message, Remedy.PATIENCE, wait_until) from None

    def _ask(self, url: httpx.URL | None, access: Access) -> tuple[httpx.URL, Reply]:
        """Makes one request, and writes the reply's bytes if it is a 200."""
        target = url or PlannedCall.about(self.task, self.account, CallKind.FETCH, Cause.NEW_LINK)
        space = room.Space.now()
        release_connection()  # a transfer can take an hour

        async def exchange() -> tuple[httpx.URL, Reply]:
            async with HttpClient() as client:
                credentials = None
                if access is Access.WITH_KEY:
                    credentials = await credentials_for(self.account, client, _LONGEST_SILENCE)
                request = self._request(target, credentials)
                public_only = access is Access.IF_PUBLIC
                async with client.stream(request, _LONGEST_SILENCE, public_only=public_only) as (reply, chunks):
                    if reply.code == 200 and not self._is_an_error_page(reply):
                        blobs.require_within_limit(length := _length_of(reply))
                        space.require(length)
                        async for chunk in chunks:
                            self.writer.write(chunk)
                if credentials:
                    credentials.note_answer(reply.code)
                return request.url, reply

        try:
            return asyncio.run(exchange())
        except NoReply as error:
            raise DownloadFailed(error.problem, Remedy.TIME) from None
        except CannotBuild as error:
            raise DownloadFailed(str(error), Remedy.NONE) from None

    def _request(self, target: PlannedCall | httpx.URL, credentials: Credentials | None) -> Request:
        if isinstance(target, PlannedCall):
            assert credentials is not None  # a fetch always has the key
            return request_of(target, credentials)
        if credentials is None:
            return Request("GET", target, _HEADERS)
        headers = headers_of(self.account.definition, {}, credentials.secret_to_write)
        return Request("GET", target, headers | _HEADERS | credentials.headers)

    def _is_an_error_page(self, reply: Reply) -> bool:
        """Whether a page came, such as one that asks for a login, where a picture, a video or a sound was expected."""
        is_a_page = mediatypes.of_header(reply.content_type) == "text/html"
        return is_a_page and mediatypes.kind_of(self.file.content_type) is not None

    def _require_a_file(self, url: httpx.URL, reply: Reply, access: Access) -> None:
        now, problem = clock.now(), f"{url.host} answered HTTP {reply.code}"
        asked_for = reply.retry_after(now)
        if reply.code == 429:
            until = after(now, max(asked_for or 0, _WAIT_AFTER_A_BARE_429))
            if access is Access.WITH_KEY:
                with open_transaction([self.account.provider_id]) as tx:
                    provider_health.hold_calls(tx.states[self.account.provider_id], until)
            raise DownloadFailed(problem, Remedy.PATIENCE, until)
        if reply.code != 200:
            is_about_the_account = access is Access.WITH_KEY and reply.code in (401, 402)
            is_dead = 300 <= reply.code < 500 and reply.code != 408 and not is_about_the_account
            raise DownloadFailed(problem, Remedy.NEW_LINK if is_dead else Remedy.TIME, after(now, asked_for or 0))
        if self._is_an_error_page(reply):
            raise DownloadFailed(f"{url.host} gave a web page in place of the file", Remedy.NEW_LINK)
        if (length := _length_of(reply)) and length != self.writer.size:
            raise DownloadFailed(f"{self.writer.size:,} of its {length:,} bytes came", Remedy.TIME)


def _length_of(reply: Reply) -> int:
    """The file's size as the reply declares it, or 0."""
    length = reply.headers.get("content-length", "").strip()
    is_compressed = compressions_in(reply.headers.get("content-encoding", ""))
    return int(length) if re.fullmatch(r"[0-9]{1,18}", length) and not is_compressed else 0


def _name_in(reply: Reply) -> str:
    message = Message()
    message["content-disposition"] = reply.headers.get("content-disposition", "")
    return message.get_filename("")
