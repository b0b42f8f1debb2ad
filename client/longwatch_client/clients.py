"""The two clients. `_Calls` has each call once, and `Client` runs the same coroutines to their end."""

import os
from collections.abc import Callable, Coroutine
from functools import wraps
from operator import attrgetter
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Self, Unpack
from uuid import UUID

import httpx

from longwatch_client import orders, saving, waiting
from longwatch_client.api import PATIENCE, Api, task_path
from longwatch_client.errors import Refused, require_success, resumable
from longwatch_client.orders import OrderOptions
from longwatch_client.runtimes import AsyncRuntime, BlockingRuntime, Result, run_blocking
from longwatch_client.task import Task
from longwatch_client.waiting import DOUBT_TIMEOUT, TIMEOUT, Deadline, OnFlag

Arguments = ParamSpec("Arguments")
Key = str | int | UUID
PathName = str | os.PathLike[str]


class _Calls:
    def __init__(self, api: Api) -> None:
        self._api = api

    async def run(
        self,
        provider: str,
        input: Any,
        *,
        key: Key | None = None,
        save_to: PathName | None = None,
        timeout: float | None = TIMEOUT,
        doubt_timeout: float | None = DOUBT_TIMEOUT,
        on_flag: OnFlag | None = None,
        **options: Unpack[OrderOptions],
    ) -> Task:
        """Does `submit` and then `wait`, and returns the task once it has succeeded."""
        await self._folder(save_to)  # a folder that cannot be made is found before anything is paid for
        key = orders.key_or_new(key)
        with resumable(key=key):
            task_id = (await orders.place(self._api, provider, input, key, options))["id"]
            return await self.wait(
                task_id, save_to=save_to, timeout=timeout, doubt_timeout=doubt_timeout, on_flag=on_flag
            )

    async def submit(
        self, provider: str, input: Any, *, key: Key | None = None, **options: Unpack[OrderOptions]
    ) -> Task:
        """Uploads each `Path` in the input and places the order, without waiting for its end.

        The same order under the same `key` gives the same task, from any process and at any later time. Without a key,
        each call is a new order.
        """
        key = orders.key_or_new(key)
        with resumable(key=key):
            return Task.from_api(await orders.place(self._api, provider, input, key, options))

    async def wait(
        self,
        task: Task | str,
        *,
        save_to: PathName | None = None,
        timeout: float | None = TIMEOUT,
        doubt_timeout: float | None = DOUBT_TIMEOUT,
        on_flag: OnFlag | None = None,
    ) -> Task:
        """Follows a task through retries and resubmits, saves its files in `save_to`, and returns it if it succeeds.

        Raises Failed or Incomplete for any other ending. After `timeout` seconds it raises StillRunning or Unknown, and
        Unknown also once a doubt has stood for `doubt_timeout`. None sets no limit. Until then, `on_flag` is given the
        task whenever it is late or in doubt in a new way.
        """
        task_id, deadline = _id_of(task), Deadline(timeout, doubt_timeout)
        with resumable(task_id=task_id):
            folder = await self._folder(save_to)
            task = await waiting.follow(self._api, task_id, deadline, on_flag, with_files=bool(folder))
            if folder:
                task = await saving.save_files(self._api, task, folder)
            return require_success(task, with_files=bool(folder))

    async def get(self, task: Task | str) -> Task:
        """Returns the task as it stands, whatever its outcome, or the one that a resubmit has put in its place."""
        with resumable(task_id=_id_of(task)):
            return Task.from_api(await self._api.call("GET", task_path(_id_of(task))))

    async def upload(self, path: PathName) -> dict[str, str]:
        """Uploads a file that many orders will use, and returns what stands for it in an input."""
        checksum = await self._api.runtime.on_disk(lambda: saving.sha256_of(Path(path)))
        return await orders.upload(self._api, Path(path), checksum)

    async def cancel(self, task: Task | str) -> Task:
        """Asks for the task to be cancelled, and returns it as it then stands, which may be with another ending."""
        return await self._act("cancel", await self.get(task), is_done=attrgetter("terminal"))

    async def retry(self, task: Task) -> Task:
        """Pays for one more attempt of a failed task. With the same `Task`, a second call starts nothing more."""
        return await self._act("retry", task, is_done=task.is_followed_by)

    async def resubmit(self, task: Task, *, reason: str | None = None) -> Task:
        """Pays for a new task in this one's place. With the same `Task`, a second call starts nothing more."""
        return await self._act("resubmit", task, is_done=task.is_followed_by, reason=reason)

    async def _act(self, action: str, task: Task, is_done: Callable[[Task], bool], reason: str | None = None) -> Task:
        """Naming the attempt makes an action safe to repeat. The conflict that a repeat meets is then no error."""
        body = {"attempt": task.attempt, "reason": reason}
        with resumable(task_id=task.id):
            try:
                return Task.from_api(await self._api.call("POST", f"{task_path(task.id)}/{action}", json=body))
            except Refused as refusal:
                if refusal.http_status == httpx.codes.CONFLICT and is_done(current := await self.get(task)):
                    return current
                raise

    async def _folder(self, name: PathName | None) -> Path | None:
        return None if name is None else await self._api.runtime.on_disk(lambda: saving.writable_folder(Path(name)))


def _id_of(task: Task | str) -> str:
    return task.id if isinstance(task, Task) else task


class AsyncClient(_Calls):
    """The client for asyncio. It takes the same arguments as `Client`, and has the same calls."""

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        patience: float = PATIENCE,
        http: httpx.AsyncClient | None = None,
    ) -> None:
        self._runtime = AsyncRuntime(http)
        super().__init__(Api(self._runtime, url, token, patience))

    async def aclose(self) -> None:
        await self._runtime.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()


def _blocking(
    call: Callable[Concatenate[_Calls, Arguments], Coroutine[Any, Any, Result]],
) -> Callable[Concatenate["Client", Arguments], Result]:
    @wraps(call)
    def blocking(client: "Client", /, *arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        return run_blocking(call(client._calls, *arguments, **options))

    return blocking


class Client:
    """The blocking client, which threads may share.

    `url` and `token` default to LONGWATCH_URL and LONGWATCH_TOKEN. While Longwatch is away or busy, each call to it is
    repeated for `patience` seconds. Give `http` for a proxy or a certificate authority of your own, and close it
    yourself.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        patience: float = PATIENCE,
        http: httpx.Client | None = None,
    ) -> None:
        self._runtime = BlockingRuntime(http)
        self._calls = _Calls(Api(self._runtime, url, token, patience))

    run = _blocking(_Calls.run)
    submit = _blocking(_Calls.submit)
    wait = _blocking(_Calls.wait)
    get = _blocking(_Calls.get)
    upload = _blocking(_Calls.upload)
    cancel = _blocking(_Calls.cancel)
    retry = _blocking(_Calls.retry)
    resubmit = _blocking(_Calls.resubmit)

    def close(self) -> None:
        self._runtime.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
