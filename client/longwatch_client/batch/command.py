"""The command line of `longwatch-batch`."""

import argparse
import asyncio
import json
import sys
from collections.abc import Sequence
from decimal import Decimal
from enum import IntEnum
from functools import partial, reduce
from pathlib import Path
from typing import Any

from longwatch_client.api import PATIENCE, Api, logger
from longwatch_client.batch import prompts, results, submitting
from longwatch_client.batch.collecting import Collector
from longwatch_client.batch.journal import Item, Journal
from longwatch_client.batch.progress import Progress, printable, summary
from longwatch_client.batch.results import RowResult
from longwatch_client.errors import Refused, Unreachable
from longwatch_client.runtimes import AsyncRuntime
from longwatch_client.saving import writable_folder
from longwatch_client.task import Outcome
from longwatch_client.waiting import DOUBT_TIMEOUT, Deadline

_GO_ON = "Run the same command again to go on. Nothing is paid for twice."
_ROWS_SHOWN = 10


class Exit(IntEnum):
    ALL_SUCCEEDED = 0
    SOME_FAILED = 1
    REFUSED = 2  # as argparse has it
    UNFINISHED = 3
    INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    options, progress = _parser().parse_args(arguments), Progress()
    logger.addHandler(progress)
    try:
        return asyncio.run(_run(options, progress))
    except KeyboardInterrupt:
        progress.say(f"Stopped. Tasks that were submitted go on at Longwatch. {_GO_ON}")
        return Exit.INTERRUPTED
    except Unreachable as error:
        progress.say(f"{error} {_GO_ON}")
        return Exit.UNFINISHED
    except Refused as refusal:
        progress.say(f"Longwatch refused ({refusal.code}): {refusal}")
        return Exit.REFUSED
    except (ValueError, OSError) as error:
        progress.say(str(error))
        return Exit.REFUSED
    finally:
        logger.removeHandler(progress)


async def _run(options: argparse.Namespace, progress: Progress) -> Exit:
    runtime = AsyncRuntime(None)
    try:
        api = Api(runtime, options.url, None, options.patience)
        journal = Journal.load(options.out or options.file.with_name(f"{options.file.stem}-results"))
        destination = prompts.Destination(provider=options.provider.strip().lower(), workload=options.workload)
        rows = await _rows(api, journal, destination, options)
        batch_options = {
            **destination,
            "name": printable(options.file.name),
            "tags": options.tag,
            "profile": options.profile,
            "priority": options.priority,
        }
        if options.dry_run:
            return await _try_out(api, journal, rows, batch_options)
        writable_folder(journal.folder)
        new = await submitting.submit_new_rows(api, journal, rows, batch_options)
        progress.say(f"{len(rows)} rows: {new} new to {journal.folder}, {len(rows) - new} from an earlier run.")
        collector = Collector(api, journal, Deadline(options.timeout, options.doubt_timeout))
        await _collect(collector, rows, journal.folder, progress)
        return _report(collector.results, journal.folder)
    finally:
        await runtime.close()


async def _rows(
    api: Api, journal: Journal, destination: prompts.Destination, options: argparse.Namespace
) -> dict[str, Item]:
    types = dict(options.type)
    items = await prompts.items_in(api, options.file, destination, journal, field=options.field, types=types)
    shared: dict[str, Any] = reduce(prompts.over, options.set, {})
    items = [Item(input=prompts.over(shared, item["input"]), reference=item["reference"]) for item in items]
    return submitting.by_row_id(items, scope=[destination, options.round])


async def _try_out(api: Api, journal: Journal, rows: dict[str, Item], batch_options: dict[str, Any]) -> Exit:
    estimate = ""
    if new := submitting.new_rows(journal, rows):
        order = submitting.order_of(new, batch_options)
        price = await api.call("POST", "/batches", params={"dry_run": "true"}, json=order)
        if price["estimate"]:
            estimate = f" The estimate is {price['estimate']}, for {len(new) - price['unpriced']} with a price."
    for item in list(new.values())[:_ROWS_SHOWN]:
        print(printable(json.dumps(item, ensure_ascii=False)))
    print(f"{len(new)} of {len(rows)} rows would be submitted.{estimate}")
    return Exit.ALL_SUCCEEDED


async def _collect(collector: Collector, rows: dict[str, Item], folder: Path, progress: Progress) -> None:
    bar = asyncio.create_task(progress.show(lambda: collector.results))
    try:
        await collector.collect(rows)
    finally:
        bar.cancel()
        await asyncio.wait([bar])
        if collector.results:
            results.write_lines(folder, collector.results)
            results.write_table(folder, collector.results)


def _report(all_results: list[RowResult], folder: Path) -> Exit:
    others = [it for it in all_results if it.outcome not in (Outcome.SUCCEEDED, Outcome.RUNNING)]
    for result in others[:_ROWS_SHOWN]:
        detail = "" if result.error is None else f" {json.dumps(result.error, ensure_ascii=False)[:200]}"
        print(printable(f"Row {result.row}: {result.message}{detail}"))
    costs = [Decimal(it.cost) for it in all_results if it.cost]
    cost = f" They cost {sum(costs):f}." if costs else ""
    print(f"{summary(all_results)}.{cost} Each row is in {folder / results.TABLE}.")
    outcomes = {result.outcome for result in all_results}
    if outcomes & {Outcome.RUNNING, Outcome.UNKNOWN}:
        print(_GO_ON)
        return Exit.UNFINISHED
    return Exit.SOME_FAILED if others else Exit.ALL_SUCCEEDED


def _setting(text: str) -> dict[str, Any]:
    key, equals, value = text.partition("=")
    if not (equals and key.strip()):
        raise argparse.ArgumentTypeError("must be KEY=VALUE")
    try:
        parsed = json.loads(value)
        json.dumps(parsed, allow_nan=False)
    except ValueError:
        parsed = value
    return prompts.nested(key.strip(), parsed)


def _column_type(text: str) -> tuple[str, str]:
    name, _, kind = text.rpartition(":")
    if not name.strip():
        raise argparse.ArgumentTypeError("must be COLUMN:TYPE, such as zip:text")
    return name.strip(), kind.strip().lower()


def _seconds(text: str) -> float:
    try:
        if (seconds := float(text)) >= 0:
            return seconds
    except ValueError:
        pass
    raise argparse.ArgumentTypeError("must be a number of seconds, from 0")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="longwatch-batch",
        description="Submits a file of prompts to Longwatch, and collects the results. The token is LONGWATCH_TOKEN.",
        epilog="Run again, it goes on where it was, and submits only the rows that are new or changed.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add_seconds = partial(add, type=_seconds, metavar="SECONDS")
    add("provider", help="the provider's name in Longwatch")
    add("file", type=Path, help="a prompt a line (.txt), a table (.csv, .tsv, .xlsx), or an input a line (.jsonl)")
    add("--out", type=Path, metavar="FOLDER", help="for the results; by default NAME-results, beside the file")
    add("--field", default="prompt", metavar="KEY", help="the input's key for a plain line; by default prompt")
    add(
        "--set",
        type=_setting,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="for each input that lacks this key. Dots nest, and a value that is not JSON is text",
    )
    add(
        "--type",
        type=_column_type,
        action="append",
        default=[],
        metavar="COLUMN:TYPE",
        help="how to send a table's column, such as zip:text or notes:skip",
    )
    add("--workload", metavar="NAME", help="the model or the kind of job")
    add("--profile", metavar="NAME", help="the polling profile")
    add("--tag", action="append", metavar="NAME", help="a tag for each task; may be repeated")
    add("--priority", type=int, metavar="N", help="from -100 to 100, among your own waiting tasks")
    add("--round", default="", metavar="NAME", help="under a new name, rows that were run before are paid for again")
    add("--dry-run", action="store_true", help="show the first new rows, and submit nothing")
    add_seconds("--timeout", help="stop waiting after this long; by default never")
    add_seconds("--doubt-timeout", default=DOUBT_TIMEOUT, help="wait this long for a task in doubt (%(default).0f)")
    add_seconds("--patience", default=PATIENCE, help="wait this long for Longwatch to answer (%(default).0f)")
    add("--url", help="Longwatch's address; by default LONGWATCH_URL, else http://127.0.0.1:8000")
    return parser


if __name__ == "__main__":
    sys.exit(main())
