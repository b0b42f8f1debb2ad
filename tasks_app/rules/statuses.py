"""The vocabulary of a task: what is known, what we doubt, and what came of one call."""

from enum import IntFlag, StrEnum, auto


class Status(StrEnum):
    PENDING = auto()
    QUEUED = auto()
    RUNNING = auto()
    SUCCEEDED = auto()
    FAILED = auto()
    CANCELLED = auto()
    EXPIRED = auto()
    ABANDONED = auto()


UNFINISHED = frozenset({Status.PENDING, Status.QUEUED, Status.RUNNING})
TERMINAL = frozenset(Status) - UNFINISHED


class Flag(IntFlag):
    """Stored as bits of one integer, so the values must never change."""

    CLIENT_DEADLINE_EXCEEDED = 1
    UNKNOWN_STATUS = 2
    NOT_FOUND = 4
    READ_FAILING = 8
    SUBMIT_UNCERTAIN = 16
    NEEDS_INPUT = 32
    RESULT_MISSING = 64
    START_DELAYED = 128
    RESULT_PARTIAL = 256
    FILE_NOT_KEPT = 512


FLAGS_BY_NAME = {name.lower(): flag for name, flag in Flag.__members__.items()}
FAILED_READS_TO_FLAG = 3


def flag_names(bits: int) -> list[str]:
    return [name for name, flag in FLAGS_BY_NAME.items() if bits & flag]


def bit_patterns_with(flag: Flag) -> list[int]:
    """Every stored value that has this flag. Unlike a bitwise test, a list of values can use an index."""
    return [bits for bits in range(1 << len(Flag)) if bits & flag]


class ErrorKind(StrEnum):
    TRANSIENT = auto()
    PERMANENT = auto()
    UNCLASSIFIED = auto()


class CallKind(StrEnum):
    UPLOAD = auto()
    SUBMIT = auto()
    RETRY = auto()
    READ = auto()
    LIST = auto()  # of many jobs. A look for a lost submit counts as one
    FETCH = auto()
    FAILURE = auto()  # asks for the error of a job that has failed
    CANCEL = auto()


POLL_KINDS = (CallKind.READ, CallKind.FETCH, CallKind.FAILURE)


class Cause(StrEnum):
    """Why a call was made."""

    SCHEDULE = auto()
    FOLLOW_UP = auto()
    HINT = auto()  # the provider's callback
    OUTAGE_CHECK = "probe"  # of a provider that we are backing off from
    RECHECK = auto()
    GATE = auto()  # the fresh read before an action
    LOOK = auto()  # at a job whose id a person may attach, and which may be another task's
    LIST = auto()  # the read is an item of a list
    SEARCH = auto()  # for the job of a lost submit
    NEW_LINK = auto()  # for a result's file whose link has died
    AUTO_RETRY = auto()  # the fresh read before an automatic retry


class Outcome(StrEnum):
    """What came of one call."""

    # The provider answered about the task.
    QUEUED = auto()
    RUNNING = auto()
    NEEDS_INPUT = auto()
    SUCCEEDED = auto()
    FAILED = auto()
    CANCELLED = auto()
    EXPIRED = auto()
    NOT_FOUND = auto()
    UNKNOWN_WORD = auto()
    ACCEPTED = auto()  # an upload, submit, retry, cancel or list

    # The call failed, which says nothing about the task.
    NOT_SENT = auto()  # no request could be built, or its address is forbidden
    NO_CONNECTION = auto()
    TIMEOUT = auto()
    DROPPED = auto()
    THROTTLED = auto()
    KEY_REJECTED = auto()
    SERVER_ERROR = auto()
    REJECTED = auto()  # any other 4xx
    UNREADABLE = auto()  # a redirect, no status or id in the reply, or a reply past the size limit
    INTERRUPTED = auto()  # by our own stop


ENDINGS = frozenset({Outcome.SUCCEEDED, Outcome.FAILED, Outcome.CANCELLED, Outcome.EXPIRED})
IN_PROGRESS = frozenset({Outcome.QUEUED, Outcome.RUNNING, Outcome.NEEDS_INPUT})
ANSWERS = ENDINGS | IN_PROGRESS | {Outcome.NOT_FOUND, Outcome.UNKNOWN_WORD, Outcome.ACCEPTED}
CALL_FAILURES = frozenset(Outcome) - ANSWERS


def failure_of(code: int) -> Outcome:
    """The kind of failure that an HTTP code outside 2xx stands for."""
    if code == 429:
        return Outcome.THROTTLED
    if code in (401, 402, 403):
        return Outcome.KEY_REJECTED
    if code >= 500 or code == 408:
        return Outcome.SERVER_ERROR
    return Outcome.REJECTED if code >= 400 else Outcome.UNREADABLE
