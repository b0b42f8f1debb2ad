"""The progress bar. In a log it is a plain line now and then."""

import asyncio
import logging
import shutil
import sys
import time
from collections import Counter
from collections.abc import Callable

from longwatch_client.batch.results import RowResult
from longwatch_client.task import Outcome

_BAR_WIDTH = 24
_BETWEEN_DRAWINGS, _BETWEEN_LOG_LINES = 0.2, 10  # seconds


def summary(results: list[RowResult]) -> str:
    counts = Counter(result.outcome for result in results)
    return ", ".join(f"{counts[outcome]} {outcome}" for outcome in Outcome if counts[outcome])


def printable(text: str) -> str:
    """Keeps a provider's or a file's text from moving the cursor."""
    return "".join(it if it.isprintable() else " " for it in text)


class Progress(logging.Handler):
    """As a handler, it prints the client's warnings above the bar."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._began, self._drawn = time.monotonic(), ""

    async def show(self, current: Callable[[], list[RowResult]]) -> None:
        """Draws until it is cancelled."""
        is_a_terminal, logged = sys.stderr.isatty(), ""
        try:
            while True:
                await asyncio.sleep(_BETWEEN_DRAWINGS if is_a_terminal else _BETWEEN_LOG_LINES)
                if not (results := current()):
                    continue
                if is_a_terminal:
                    self._draw(self._line(results))
                elif summary(results) != logged:
                    logged = summary(results)
                    self.say(self._line(results))
        finally:
            self._draw("")

    def say(self, text: str) -> None:
        self._draw("")
        print(printable(text), file=sys.stderr, flush=True)

    def emit(self, record: logging.LogRecord) -> None:
        self.say(record.getMessage())

    def _line(self, results: list[RowResult]) -> str:
        ended = sum(result.outcome not in (Outcome.RUNNING, Outcome.UNKNOWN) for result in results)
        bar = "#" * (_BAR_WIDTH * ended // len(results))
        minutes, seconds = divmod(int(time.monotonic() - self._began), 60)
        return f"[{bar:.<{_BAR_WIDTH}}] {ended}/{len(results)}  {minutes}:{seconds:02}  {summary(results)}"

    def _draw(self, line: str) -> None:
        line = line[: shutil.get_terminal_size().columns - 1]  # a line that wraps cannot be drawn over
        if line != self._drawn:
            print(f"\r{line:<{len(self._drawn)}}", end="" if line else "\r", file=sys.stderr, flush=True)
            self._drawn = line
