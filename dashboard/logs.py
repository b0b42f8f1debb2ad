"""One line a record, as key=value pairs or as JSON. Values are quoted, so that no provider's text can start a line."""

import json
import logging
import os
import re
import sys
from datetime import UTC, datetime

from django.core.exceptions import ImproperlyConfigured

from tasks_app.common.masking import without_own_secrets

_NEEDS_NO_QUOTES = re.compile(r"[\w.:/+-]+", re.ASCII)


class LineFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = " ".join(f"{name}={_quoted(value)}" for name, value in _fields(record).items())
        return without_own_secrets(f"{line}\n{self.formatException(record.exc_info)}" if record.exc_info else line)


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        crash = {"exception": self.formatException(record.exc_info)} if record.exc_info else {}
        return without_own_secrets(json.dumps(_fields(record) | crash, default=str))


def formatter_class() -> type[logging.Formatter]:
    formats = {"text": LineFormatter, "json": JsonFormatter}
    setting = os.environ.get("LONGWATCH_LOG_FORMAT", "")
    name = setting.strip().lower() or "text"
    if name not in formats:
        raise ImproperlyConfigured(f"LONGWATCH_LOG_FORMAT must be text or json, but is {setting!r}.")
    return formats[name]


def is_json() -> bool:
    return formatter_class() is JsonFormatter


def announce(event: str, sentence: str, level: int = logging.INFO, **fields: object) -> None:
    """Prints a sentence for whoever started the command, or a record if the log is JSON. Needs no settings."""
    if is_json():
        record = {"msg": event, "levelname": logging.getLevelName(level), "fields": {"message": sentence, **fields}}
        print(JsonFormatter().format(logging.makeLogRecord(record)), file=sys.stderr, flush=True)
    else:
        print(sentence, flush=True)


def _fields(record: logging.LogRecord) -> dict[str, object]:
    return {
        "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
        "level": record.levelname.lower(),
        "event": record.getMessage(),
        **getattr(record, "fields", {}),
    }


def _quoted(value: object) -> str:
    return value if isinstance(value, str) and _NEEDS_NO_QUOTES.fullmatch(value) else json.dumps(value, default=str)
