"""Placing an order: its key, its files, and finding it again."""

import hashlib
import json
import mimetypes
import uuid
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypedDict

from longwatch_client.api import Api, task_path
from longwatch_client.errors import Refused
from longwatch_client.saving import sha256_of

_LONGEST_KEY = 255


class OrderOptions(TypedDict, total=False):
    """The optional keys of `POST /tasks`."""

    workload: str | None
    reference: str | int | None
    tags: Sequence[str] | None
    profile: str | None
    priority: int | None
    expires_in: float | None


def key_or_new(key: object) -> str:
    """The caller's key as text, or a new one."""
    if key is None:
        return str(uuid.uuid4())
    if not (text := str(key).strip()):
        raise ValueError("The key is empty, so it could not tell a repeat from a new order.")
    return text


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


async def post_under_key(api: Api, path: str, order: Mapping[str, Any], key: str) -> Any:
    """Sends an order, which Longwatch takes once however often it arrives."""
    fits_a_header = key.isascii() and key.isprintable() and len(key) <= _LONGEST_KEY
    headers = {"Idempotency-Key": key if fits_a_header else digest_of(key), "Content-Type": "application/json"}
    return await api.call("POST", path, content=_encoded(order), headers=headers)


async def place(api: Api, provider: str, input: Any, key: str, options: OrderOptions) -> dict[str, Any]:
    """Returns the API's task for this order, which is the earlier one if the order is a repeat."""
    if unknown := sorted(options.keys() - OrderOptions.__optional_keys__):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
    tags = options.get("tags") or []
    order = {"provider": provider, "input": input, **options, "tags": [tags] if isinstance(tags, str) else list(tags)}
    paths: dict[Path, None] = {}
    _encoded(_replacing_paths(order, paths.setdefault))  # so that a bad value is found before anything is uploaded
    if paths:
        return await _place_with_files(api, order, list(paths), key)
    task: dict[str, Any] = await post_under_key(api, "/tasks", order, key)
    return task


async def _place_with_files(api: Api, order: dict[str, Any], paths: list[Path], key: str) -> dict[str, Any]:
    """Each upload gets a new id, and an order with other ids is another order.

    So the task gets a tag that sums up the key, the order and the files' bytes. By that, a repeat from any process
    finds the task, and uploads nothing. A file's name is left out, since a temporary file has a new one each time.
    """
    checksums = {path: await api.runtime.on_disk(partial(sha256_of, path)) for path in paths}
    given = {name: value for name, value in order.items() if value is not None}
    as_sent = json.loads(_encoded(_replacing_paths(given, lambda path: {"$file": checksums[path]})))
    tag = f"order-{digest_of([key, as_sent])[:24]}"
    if earlier := await _task_tagged(api, tag):
        return earlier

    uploads = {path: await upload(api, path, checksums[path]) for path in paths}
    order = _replacing_paths(order, uploads.get) | {"tags": [*order["tags"], tag]}
    try:
        task: dict[str, Any] = await post_under_key(api, "/tasks", order, key)
    except Refused as refusal:
        # Another process may have placed the same order while this one was uploading.
        if refusal.code == "idempotency_key_reused" and (earlier := await _task_tagged(api, tag)):
            return earlier
        raise
    return task


async def upload(api: Api, path: Path, checksum: str) -> dict[str, str]:
    """Streams a file to Longwatch, and returns what stands for it in an input."""
    media_type, compression = mimetypes.guess_type(path.name)
    content_type = media_type if media_type and not compression else "application/octet-stream"

    async def attempt() -> Any:
        with await api.runtime.on_disk(lambda: path.open("rb")) as file:
            size = (await api.runtime.on_disk(path.stat)).st_size
            headers = {"Content-Type": content_type, "Content-Length": str(size)}
            name = path.name.encode(errors="replace").decode()
            content = api.runtime.stream_of(file)
            return await api.call_once("POST", "/files", params={"name": name}, headers=headers, content=content)

    stored = await api.persist(attempt)
    if stored["sha256"] != checksum:
        raise OSError(f"{path} changed while it was being uploaded, so it was not used.")
    return {"$file": stored["id"]}


async def _task_tagged(api: Api, tag: str) -> dict[str, Any] | None:
    if not (newest_first := await api.all_of("/tasks", tag=tag)):
        return None
    task: dict[str, Any] = await api.call("GET", task_path(newest_first[-1]["id"]))  # a list has no `latest`
    return task


def _replacing_paths(value: Any, replace: Callable[[Path], Any]) -> Any:
    if isinstance(value, Path):
        return replace(value)
    if isinstance(value, Mapping):
        return {name: _replacing_paths(child, replace) for name, child in value.items()}
    if isinstance(value, list | tuple):
        return [_replacing_paths(child, replace) for child in value]
    return value


def _encoded(value: Any) -> bytes:
    text = json.dumps(value, allow_nan=False, ensure_ascii=False, separators=(",", ":"), default=_not_json)
    return text.encode(errors="backslashreplace")  # which spells a lone surrogate as JSON does


def _not_json(value: object) -> None:
    raise TypeError(f"An input cannot hold {type(value).__name__}. Give JSON's own types, and a Path for a file.")
