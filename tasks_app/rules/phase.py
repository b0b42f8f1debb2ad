"""What Longwatch does next for a task. The public status says what the provider has said; the phase is our side."""

from enum import StrEnum, auto


class Phase(StrEnum):
    WAITING = auto()  # in its provider's queue
    SENDING = auto()  # a submit or an upload has left, and what came of it is not yet recorded
    IN_DOUBT = auto()  # it may have been accepted: it is resent under its key, or waits for a person
    WATCHING = auto()  # read on the profile's schedule, until its deadline
    FETCHING = auto()  # the job has ended, and its result or its error is still to come
    AWAITING_RETRY = auto()  # the attempt has failed, and an automatic retry is due
    FOLLOWING_UP = auto()  # read now and then for a late finish
    DONE = auto()  # no call is planned


# The provider has not given the attempt an id, and may yet.
UNACCEPTED = frozenset({Phase.WAITING, Phase.SENDING, Phase.IN_DOUBT})
# The next call is a read that goes before any submit.
READ_FIRST = (Phase.FETCHING, Phase.WATCHING, Phase.AWAITING_RETRY)

_ACCEPTED_OR_ENDED = {Phase.WATCHING, Phase.AWAITING_RETRY, Phase.FOLLOWING_UP, Phase.DONE}
_AFTER_A_READ = _ACCEPTED_OR_ENDED | {Phase.FETCHING}
_NEXT_ATTEMPT = {Phase.WAITING, Phase.IN_DOUBT}  # in doubt only after a restore or a detach

# A person can have any task with an id read, and a read can contradict any ending but success.
MOVES: dict[Phase, set[Phase]] = {
    Phase.WAITING: _ACCEPTED_OR_ENDED | {Phase.SENDING, Phase.IN_DOUBT},
    Phase.SENDING: _AFTER_A_READ | {Phase.WAITING, Phase.IN_DOUBT},
    Phase.IN_DOUBT: {Phase.SENDING, Phase.WAITING} | _AFTER_A_READ,
    Phase.WATCHING: _AFTER_A_READ | _NEXT_ATTEMPT,
    Phase.FETCHING: _AFTER_A_READ | _NEXT_ATTEMPT,
    Phase.AWAITING_RETRY: _AFTER_A_READ | _NEXT_ATTEMPT,
    Phase.FOLLOWING_UP: _AFTER_A_READ | _NEXT_ATTEMPT,
    Phase.DONE: _AFTER_A_READ | _NEXT_ATTEMPT,
}
