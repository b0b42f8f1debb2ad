"""JSON within the stated limits."""

import json
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tasks_app.common.limits import MAX_JSON_DEPTH
from tasks_app.common.lookalikes import hint_for

TOO_DEEP = f"is nested more than {MAX_JSON_DEPTH} deep"


def _finite(literal: str) -> float:
    if not math.isfinite(number := float(literal)):
        raise ValueError(f"has {literal[:20]}, which is not a number that JSON can carry")
    return number


def _finite_or_text(literal: str) -> float | str:
    number = float(literal)
    return number if math.isfinite(number) else literal


_STRICT = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)
_FORGIVING = json.JSONDecoder(parse_float=_finite_or_text, parse_constant=str)


def parse_typed(text: str, envelope: int = 0) -> Any:
    """Parses the JSON that a person or a caller sent, or raises ValueError with the cause.

    `envelope` is the number of levels of our own around it, which do not count towards the limit on depth.
    """
    try:
        return _parse(_STRICT, text.removeprefix("\ufeff"), MAX_JSON_DEPTH + envelope)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise ValueError(f"is not JSON: {error.msg} at {place}{hint_for(error.doc, error.lineno)}") from None


def parse_reply(text: str) -> Any:
    """Parses a provider's body: JSON if it is that, else the text itself.

    A stray NaN becomes text, so that it cannot hide the status beside it.
    """
    return parse_or(text, text or None)


def parse_or(text: str, otherwise: Any) -> Any:
    """Parses JSON from a provider, and gives `otherwise` for any other text."""
    try:
        return _parse(_FORGIVING, text, MAX_JSON_DEPTH)
    except ValueError:
        return otherwise


def compact(value: Any) -> str:
    """The one spelling that is stored and sent, so that a repeated request has the same bytes."""
    text = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace").decode()  # a lone surrogate becomes its JSON escape


def same(first: Any, second: Any) -> bool:
    """Whether two values are equal as JSON, whatever the order of keys. Python's own comparison takes 1 for true."""
    return json.dumps(first, sort_keys=True) == json.dumps(second, sort_keys=True)


def _parse(decoder: json.JSONDecoder, text: str, depth: int) -> Any:
    try:
        value = decoder.decode(text)
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    could_be_too_deep = text.count("[") + text.count("{") > depth  # cheaper than walking the value
    if could_be_too_deep and deeper_than(value, depth):
        raise ValueError(TOO_DEEP)
    return value


def deeper_than(value: Any, depth: int) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(depth):
        if not level:
            break
        level = [child for parent in level for child in _children(parent) if isinstance(child, dict | list)]
    return bool(level)


def _children(parent: dict[str, Any] | list[Any]) -> Iterable[Any]:
    return parent.values() if isinstance(parent, dict) else parent


def map_text(value: Any, change: Callable[[str], Any]) -> Any:
    """Copies a JSON value, with each string in it changed. Keys stay as they are."""
    if isinstance(value, dict):
        return {key: map_text(child, change) for key, child in value.items()}
    if isinstance(value, list):
        return [map_text(child, change) for child in value]
    return change(value) if isinstance(value, str) else value


def is_number(value: Any) -> bool:
    """Whether a parsed value is a JSON number. To `isinstance`, true and false would be numbers too."""
    return type(value) in (int, float)


def as_text(value: Any) -> str | None:
    """A value as an id or a status word: text as it is, and anything else but None as its JSON."""
    return value if value is None or isinstance(value, str) else json.dumps(value)


def texts_in(value: Any) -> Iterator[str]:
    """Yields each text in a value, at any depth."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from texts_in(child)
