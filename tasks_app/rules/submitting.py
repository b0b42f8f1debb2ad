"""What the answer to a submit says about the one question that costs money: was it accepted?"""

from collections.abc import Collection
from enum import StrEnum, auto

from tasks_app.rules.statuses import Outcome


class Fate(StrEnum):
    ACCEPTED = auto()
    NOT_ACCEPTED = auto()  # and worth sending again
    REFUSED = auto()
    UNKNOWN = auto()


def fate_of(outcome: Outcome, code: int | None, resend_on: Collection[int], *, repeating_key: bool) -> Fate:
    """`repeating_key`: an earlier send under this idempotency key may have been accepted."""
    if outcome is Outcome.ACCEPTED:
        return Fate.ACCEPTED
    if outcome in (Outcome.NO_CONNECTION, Outcome.KEY_REJECTED, Outcome.THROTTLED) or code in resend_on:
        return Fate.NOT_ACCEPTED
    if code == 409 and repeating_key:
        return Fate.UNKNOWN  # the first request is still in flight
    return Fate.REFUSED if outcome in (Outcome.REJECTED, Outcome.NOT_SENT) else Fate.UNKNOWN


def seconds_to_trust_key(idempotency_ttl: float) -> float:
    """A little under the provider's memory, since a request takes time to get there."""
    return idempotency_ttl - min(idempotency_ttl / 10, 60)
