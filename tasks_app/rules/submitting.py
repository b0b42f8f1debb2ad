"""What the answer to a submit says about the one question that costs money: was it accepted?"""

from collections.abc import Collection
from enum import StrEnum, auto

from tasks_app.rules.statuses import Outcome


class SubmitOutcome(StrEnum):
    ACCEPTED = auto()
    NOT_ACCEPTED = auto()  # and worth sending again
    REFUSED = auto()
    UNKNOWN = auto()


def submit_outcome(
    outcome: Outcome, code: int | None, resend_on: Collection[int], *, repeating_key: bool
) -> SubmitOutcome:
    """Decides from a submit's answer whether the provider accepted it.

    `repeating_key` means that an earlier send under this idempotency key may have been accepted.
    """
    if outcome is Outcome.ACCEPTED:
        return SubmitOutcome.ACCEPTED
    if outcome in (Outcome.NO_CONNECTION, Outcome.KEY_REJECTED, Outcome.THROTTLED) or code in resend_on:
        return SubmitOutcome.NOT_ACCEPTED
    if code == 409 and repeating_key:
        return SubmitOutcome.UNKNOWN  # the first request is still in flight
    return SubmitOutcome.REFUSED if outcome in (Outcome.REJECTED, Outcome.NOT_SENT) else SubmitOutcome.UNKNOWN


def seconds_to_trust_key(idempotency_ttl: float) -> float:
    """Says for how long a resend is safe.

    That is a little less than the provider remembers a key, since a request takes time to get there.
    """
    return idempotency_ttl - min(idempotency_ttl / 10, 60)
