"""The few short facts about an input by which failures can later be compared."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from tasks_app.common.text import storable

MAX_PARAMETERS = 40
_MAX_DEPTH = 4
_LONGEST_VALUE = 64

Scalar = str | int | float | bool


def parameters_of(task_input: Any) -> dict[str, Scalar]:
    """Dotted paths to short values. Lists and long texts are known by their length only."""
    return dict(islice(_walk(task_input, ()), MAX_PARAMETERS))


def _walk(value: Any, path: tuple[str, ...]) -> Iterator[tuple[str, Scalar]]:
    name = ".".join(path) or "input"
    if isinstance(value, dict):
        if len(path) < _MAX_DEPTH:
            for key, child in value.items():
                yield from _walk(child, (*path, storable(key[:_LONGEST_VALUE])))
    elif isinstance(value, list) or (isinstance(value, str) and len(value) > _LONGEST_VALUE):
        yield f"{name}.length", len(value)
    elif value is not None:
        yield name, storable(value) if isinstance(value, str) else value
