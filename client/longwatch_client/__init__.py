"""Run long tasks through Longwatch, and pay for each once."""

from longwatch_client.clients import AsyncClient, Client
from longwatch_client.errors import (
    Failed,
    Incomplete,
    LongwatchError,
    Refused,
    StillRunning,
    TaskError,
    Unknown,
    Unreachable,
)
from longwatch_client.orders import OrderOptions
from longwatch_client.task import File, Outcome, Task

__all__ = [
    "AsyncClient",
    "Client",
    "Failed",
    "File",
    "Incomplete",
    "LongwatchError",
    "OrderOptions",
    "Outcome",
    "Refused",
    "StillRunning",
    "Task",
    "TaskError",
    "Unknown",
    "Unreachable",
]
