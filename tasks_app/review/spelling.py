"""A setting's value, spelled for a person."""

from typing import Any

from tasks_app.common.durations import written
from tasks_app.review.report import Edit
from tasks_app.rules.profile import Profile

NOT_TIMES = frozenset({"multiplier", "jitter", "max_attempts", "auto_retry", "retry_multiplier"})
TIMES = frozenset(Profile.model_fields) - NOT_TIMES


def spelled(key: str, value: Any) -> str:
    if key in TIMES:
        return written(value)
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, list):
        return ", ".join(value) or "none"
    if isinstance(value, dict):
        return ", ".join(f"{name} = {each}" for name, each in value.items()) or "not set"
    if isinstance(value, float):
        return f"{value:.15g}"
    return "not set" if value is None else str(value)


def lines(edits: list[Edit]) -> list[tuple[str, str, str]]:
    """The key, the value before and the value after."""
    return [(edit.key, spelled(edit.key, edit.before), spelled(edit.key, edit.after)) for edit in edits]


def between(before: Profile, after: Profile) -> list[Edit]:
    return [Edit(key=key, before=getattr(before, key), after=new) for key, new in after if getattr(before, key) != new]
