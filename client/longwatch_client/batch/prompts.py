"""Reading a file of prompts. Plain lines are read here, and every other form by Longwatch."""

import codecs
import hashlib
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypedDict

from longwatch_client.api import Api
from longwatch_client.batch.journal import Item, Journal, Table
from longwatch_client.orders import digest_of

_TABLES = (".csv", ".tsv", ".xlsx", ".xlsm", ".jsonl", ".ndjson")
_PLAIN = ("", ".txt", ".text")


class Destination(TypedDict):
    provider: str
    workload: str | None


async def items_in(
    api: Api, path: Path, destination: Destination, journal: Journal, *, field: str, types: dict[str, str]
) -> list[Item]:
    """Returns the file's rows. Nothing is submitted."""
    suffix = path.suffix.lower()
    if suffix not in (*_PLAIN, *_TABLES):
        raise ValueError(f"{path} must end in one of .txt, {', '.join(_TABLES)}.")
    content = await api.runtime.on_disk(path.read_bytes)
    if suffix in _PLAIN:
        if not (lines := _lines_in(content, path)):
            raise ValueError(f"{path} has no prompts.")
        return [Item(input=nested(field, line), reference=None) for line in lines]

    # Remembered, so that going on needs no provider that still takes tasks, and no room in a budget.
    version = digest_of([suffix, hashlib.sha256(content).hexdigest(), types])
    if journal.table.version != version:
        read = partial(_read_by_longwatch, api, content, suffix, destination, version)
        table = await read(types)
        # One new cell can change its column's type, and so make every row that was paid for look new.
        earlier = journal.table.column_types if journal.submissions else {}
        kept = {name: earlier.get(name, found) for name, found in table.column_types.items()} | types
        journal.table = table if kept == table.column_types else await read(kept)
    return journal.table.items


def nested(dotted_key: str, value: Any) -> dict[str, Any]:
    first, dot, rest = dotted_key.partition(".")
    return {first: nested(rest, value) if dot else value}


def over(defaults: Any, value: Any) -> Any:
    """Returns `value`, with the keys of `defaults` that it lacks, at any depth."""
    if not (isinstance(defaults, Mapping) and isinstance(value, Mapping)):
        return value
    return {**defaults, **{name: over(defaults.get(name), child) for name, child in value.items()}}


def _lines_in(content: bytes, path: Path) -> list[str]:
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # as PowerShell writes
    try:
        text = content.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ValueError(f"Line {line} of {path} is not UTF-8. Save the file in that encoding.") from None
    return [line.strip() for line in re.split(r"[\r\n]", text) if line.strip()]


async def _read_by_longwatch(
    api: Api, content: bytes, suffix: str, destination: Destination, version: str, types: dict[str, str]
) -> Table:
    params = {name: value for name, value in destination.items() if value} | {
        "dry_run": "true",
        "name": f"prompts{suffix}",  # which says what kind of file it is
        "first": 0,  # so that no budget is asked yet: some rows have been paid for, and --set may decide a price
        "types": [f"{name}:{kind}" for name, kind in types.items()],
    }
    headers = {"Content-Type": "application/octet-stream"}
    table = await api.call("POST", "/batches", params=params, content=content, headers=headers)
    items = [Item(input=item["input"], reference=item["reference"]) for item in table["items"]]
    return Table(version, items, {column["name"]: column["type"] for column in table["columns"]})
