"""Checks on the numbers that people and programs give."""

from typing import Any

from pydantic import BeforeValidator


def _not_a_truth(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


NotATruth = BeforeValidator(_not_a_truth)  # pydantic would take true for 1
