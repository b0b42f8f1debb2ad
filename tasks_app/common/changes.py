"""The difference between two tables, key by key."""

import json
from collections.abc import Mapping
from typing import Any


def changes(before: Mapping[str, Any], after: Mapping[str, Any], prefix: str = "") -> list[str]:
    """Lines such as `read.status: "body.state" -> "body.status"`."""
    lines = []
    for key in {**before, **after}:
        old, new = before.get(key), after.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            if [name for name in old if name in new] != [name for name in new if name in old]:
                lines.append(f"{prefix}{key}: reordered")
            lines += changes(old, new, f"{prefix}{key}.")
        elif old != new:
            lines.append(f"{prefix}{key}: {spelled(old)} -> {spelled(new)}")
    return lines


def spelled(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.15g}"
    return "not set" if value is None else json.dumps(value, ensure_ascii=False)
