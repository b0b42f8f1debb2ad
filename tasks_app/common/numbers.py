"""Checks on the numbers that people and programs give."""

from typing import Any

from pydantic import BeforeValidator


def _refuse_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


NotABoolean = BeforeValidator(_refuse_boolean)  # pydantic would take true for 1
