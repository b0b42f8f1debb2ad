"""Checks on the numbers that people and programs give."""

from typing import Any

from pydantic import BeforeValidator


def whole_number(text: str, most_digits: int = 18) -> int | None:
    """Reads a number from an address or a hidden field. None if it is not one, or is too long for its column."""
    return int(text) if text.isdecimal() and len(text) <= most_digits else None


def _refuse_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


NotABoolean = BeforeValidator(_refuse_boolean)  # pydantic would take true for 1
