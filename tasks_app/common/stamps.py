"""A stamp sums up what a page showed. Its form sends the stamp back, and the action is refused if that has changed."""

import hashlib
import json

from tasks_app.common.errors import Refused


class ChangedMeanwhile(Refused):
    """What an action would touch is no longer as its page showed it."""

    CODE = "edited_meanwhile"

    def __init__(self, message: str) -> None:
        super().__init__(self.CODE, message)


def stamp_of(*shown: object) -> str:
    """Sums up plain values, times and lists or dicts of them. Give it only what the action depends on."""
    return hashlib.sha256(json.dumps(shown, sort_keys=True, default=str).encode()).hexdigest()[:24]


def refusal_if_changed(shown: str | None, current: str, what: str) -> ChangedMeanwhile | None:
    """Gives a refusal unless the stamp that was shown is the current one. Call it under the action's lock.

    `shown` is None only for a caller that had no page, such as the API. `what` begins the message: "The profile".
    """
    if shown is None or shown == current:
        return None
    return ChangedMeanwhile(f"{what} has changed since this page was opened, so nothing was done. Look at it again.")


def require_unchanged(shown: str | None, current: str, what: str) -> None:
    """Raises what `refusal_if_changed` gives."""
    if refused := refusal_if_changed(shown, current, what):
        raise refused
