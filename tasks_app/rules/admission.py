"""How many submits may leave for a provider, and when, going by its answers to the last ones.

A refusal does not say whether it is about the account, the workload or the one task. So it holds only its workload
at first. Refusals in two workloads hold them all, and a task that is refused while others are accepted holds nothing.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import StrEnum, auto
from operator import attrgetter

from pydantic import BaseModel

from tasks_app.rules.ratelimit import Hold
from tasks_app.rules.statuses import Outcome

# Whatever is in flight when an outage begins is left in doubt, which is why these are small.
FEWEST_IN_FLIGHT, MOST_IN_FLIGHT = 3, 8
MOST_AT_ONCE = 4  # in one tick of the poller
_START_OVER_AFTER = timedelta(minutes=1)  # with nothing accepted

DOUBTS_TO_HOLD = 3
_FIRST_DOUBT_WAIT, _LONGEST_DOUBT_WAIT = 5, 1800

SINGLED_OUT_AT = 2  # times overtaken
_NEWCOMER_EVERY, _FURTHER_BACK_EVERY = 3, 16  # tries in turn
_WORKLOADS_TO_SHARE_A_RETRY_AFTER = 4  # fewer may each have a quota of their own
_MOST_SETBACKS = _MOST_SPANS = 100

Delay = Callable[[int], float]  # the profile's wait after so many earlier ones


class Blocker(StrEnum):
    """What keeps a waiting task from being sent."""

    PAUSED = auto()
    MAX_RUNNING = auto()
    RATE_LIMIT = auto()
    CONCURRENCY = auto()
    READS_THROTTLED = auto()  # a read got 429
    READS_FAILING = auto()
    UNSAVED_FILES = auto()
    BUDGET = auto()
    SUBMITS_IN_DOUBT = auto()
    UNREACHABLE = auto()
    KEY_REJECTED = auto()
    NO_CREDIT = auto()
    PROVIDER_BUSY = auto()  # a submit got 429, or a code in `resend_on`


ACCOUNT_TROUBLE = frozenset({Blocker.KEY_REJECTED, Blocker.NO_CREDIT})
_HOLDS = {
    Blocker.PAUSED: Hold.PAUSED,
    Blocker.MAX_RUNNING: Hold.MAX_RUNNING,
    Blocker.RATE_LIMIT: Hold.RATE_LIMIT,
    Blocker.CONCURRENCY: Hold.CONCURRENCY,
    Blocker.UNSAVED_FILES: Hold.UNSAVED_FILES,
    Blocker.BUDGET: Hold.BUDGET,
    Blocker.READS_THROTTLED: Hold.RETRY_AFTER,
}


class OutOfTurn(StrEnum):
    """Which task is tried in place of the first in line, to learn whether the trouble is only that one's."""

    BEHIND = auto()  # one a little further back
    NEWCOMER = auto()  # another caller's first, else the last in line, if it has had no try
    OTHER_CALLER = auto()  # the same, but never the last in line


def blocker_of(outcome: Outcome, code: int | None) -> Blocker:
    """Names a refusal that accepted nothing."""
    if outcome in (Outcome.NO_CONNECTION, Outcome.TIMEOUT, Outcome.DROPPED):  # the last two, of an upload
        return Blocker.UNREACHABLE
    if outcome is Outcome.KEY_REJECTED:
        return Blocker.NO_CREDIT if code == 402 else Blocker.KEY_REJECTED
    return Blocker.PROVIDER_BUSY


@dataclass(frozen=True)
class Blocked:
    by: Blocker
    until: datetime | None = None  # the next try, where one is planned
    asked: bool = False  # the provider named that time, in Retry-After

    @property
    def hold(self) -> Hold:
        return Hold.RETRY_AFTER if self.asked else _HOLDS.get(self.by, Hold.BACKING_OFF)


class Setback(BaseModel):
    """The submits that have gone wrong since one was accepted."""

    since: datetime
    first_send: int  # the provider's count of sends when this began, so a submit that left earlier says nothing new
    last_send: int = 0  # likewise, at the latest refusal

    refusals: int = 0
    refused_by: Blocker | None = None
    retry_at: datetime | None = None
    asked: bool = False

    doubts: int = 0
    doubt_retry_at: datetime | None = None
    doubted_at_send: int = 0  # the provider's count of sends at the latest doubt that was counted

    def refuse(self, by: Blocker, retry_at: datetime, *, asked: bool) -> None:
        if not (self.asked and self.retry_at and self.retry_at > retry_at):
            self.retry_at, self.asked = retry_at, asked
        self.refused_by = by

    def hurry(self, now: datetime) -> None:
        """Ends the wait after a refusal, unless the provider has named its length."""
        if self.retry_at and not self.asked:
            self.retry_at = min(self.retry_at, now)

    def doubt(self, send: int, sends: int, at: datetime) -> None:
        if self.doubt_retry_at and send <= self.doubted_at_send:
            return  # it was already in flight, so it does not show that the trouble has lasted
        self.doubts, self.doubted_at_send = self.doubts + 1, sends
        if self.doubts >= DOUBTS_TO_HOLD:
            doublings = min(self.doubts - DOUBTS_TO_HOLD, 20)
            seconds = min(_FIRST_DOUBT_WAIT * 2**doublings, _LONGEST_DOUBT_WAIT)
            self.doubt_retry_at = at + timedelta(seconds=seconds)

    @property
    def blocked(self) -> Blocked | None:
        """While this stands, one task at a time is tried, from its `until` on."""
        if self.doubt_retry_at and self.doubt_retry_at >= (self.retry_at or self.doubt_retry_at):
            return Blocked(Blocker.SUBMITS_IN_DOUBT, self.doubt_retry_at)
        return Blocked(self.refused_by, self.retry_at, self.asked) if self.refused_by and self.retry_at else None

    def admits(self, now: datetime, *, trying: bool) -> bool:
        """Says whether a submit may go. `trying` means that another try is still in flight."""
        blocked = self.blocked
        return blocked is None or (not trying and now >= (blocked.until or now))


class WorkloadSetback(Setback):
    """One workload's setback."""

    overtaken: int = 0  # see `overtaking`
    overtaken_at_send: int = 0
    tries_in_turn: int = 0
    out_of_turn: OutOfTurn | None = None  # for the next try

    # The time that counts towards `queue_timeout`.
    idle_spans: list[tuple[datetime, datetime]] = []
    idle_counted_at: datetime | None = None

    # The latest refusal, for tasks that expire without having had a try of their own.
    problem: str = ""
    refused_caller: str = ""
    input_digest: str = ""
    reply_digest: str = ""
    common_reply: str = ""  # only once two of that caller's inputs got the very same, so that it quotes neither

    @property
    def steps_back(self) -> int:
        """How far behind the first in line a try out of turn goes."""
        return 1 + self.tries_in_turn // _FURTHER_BACK_EVERY

    def count_idle_time(self, until: datetime, now: datetime) -> None:
        """Counts from the last call of this up to `until`, and leaves out the rest up to `now`."""
        start, self.idle_counted_at = self.idle_counted_at, now
        if start is None or until <= start:
            return
        if self.idle_spans and self.idle_spans[-1][1] == start:
            start = self.idle_spans.pop()[0]
        self.idle_spans = [*self.idle_spans, (start, until)]
        if len(self.idle_spans) > _MOST_SPANS:  # counted as if it had come sooner, which shortens no task's wait
            (first_start, first_end), (second_start, second_end), *rest = self.idle_spans
            self.idle_spans = [(first_start, first_end + (second_end - second_start)), *rest]

    def timed_out_if_queued_by(self, queue_timeout: float) -> datetime | None:
        """A task that joined the queue by this time has had all its `queue_timeout`."""
        left = timedelta(seconds=queue_timeout)
        for start, end in reversed(self.idle_spans):
            if end - start >= left:
                return end - left
            left -= end - start
        return None


@dataclass(frozen=True)
class Refusal:
    """One submit that accepted nothing."""

    by: Blocker
    workload: str
    send: int  # its number among the provider's sends
    at: datetime
    retry_after: datetime | None
    overtaken: int  # of its task
    out_of_turn: bool
    running: int  # our jobs at the provider


class Admission(BaseModel):
    """All that a provider's queue remembers. It is stored as JSON, so a new field needs a default."""

    accepted_in_a_row: int = 0
    last_accepted_at: datetime | None = None
    last_sent_at: datetime | None = None
    everywhere: Setback | None = None  # of the provider as a whole
    setbacks: dict[str, WorkloadSetback] = {}  # by workload, from the one tried longest ago
    cap_seen: int | None = None  # our jobs there when two tasks were last refused as too many
    served: list[str] = []  # see `rules.queue`

    # What the poller found at its last pick, for showing.
    limited_by: Blocker | None = None
    full_workloads: list[str] = []  # the patterns of the caps that were full
    budget_left: int | None = None
    payers_left: dict[str, int] = {}  # the same, of the tokens whose budgets have had no room for a waiting task

    @property
    def is_under_a_budget(self) -> bool:
        return self.budget_left is not None or bool(self.payers_left)

    def room(self, in_flight: int, now: datetime) -> int:
        """Says how many submits may leave now."""
        if self.everywhere and self.everywhere.blocked:
            return int(self.everywhere.admits(now, trying=in_flight > 0))
        accepted = self._recently_accepted(now)
        doubts = self.everywhere.doubts if self.everywhere else 0
        window = min(FEWEST_IN_FLIGHT + accepted, MOST_IN_FLIGHT) - doubts
        at_once = min(max(accepted, 1), MOST_AT_ONCE)
        return max(min(window - in_flight, at_once), 0)

    def blocked(self, workload: str) -> Blocked | None:
        """What the provider's answers hold this workload back for."""
        found = [setback.blocked for setback in (self.everywhere, self.setbacks.get(workload)) if setback]
        return max(filter(None, found), key=attrgetter("until"), default=None)

    def full_among(self, caps: Iterable[str]) -> list[str]:
        """Lists those of these caps that the poller last found full."""
        return [cap for cap in caps if cap in self.full_workloads]

    def waits(self) -> list[Blocked]:
        """Lists the wait of each setback that holds submits back."""
        return [blocked for setback in self._all_setbacks() if (blocked := setback.blocked)]

    def next_tries(self) -> list[datetime]:
        return [wait.until for wait in self.waits() if wait.until]

    @property
    def tries_another_workload(self) -> bool:
        """Whether the next try goes to another workload.

        Every other one does, so that the first in line keeps its turn and yet cannot block the rest.
        """
        setback = self.everywhere
        if not (setback and (blocked := setback.blocked)):
            return False
        if blocked.by is Blocker.SUBMITS_IN_DOUBT:
            return (setback.doubts - DOUBTS_TO_HOLD) % 2 == 0
        return setback.refusals % 2 == 0

    @property
    def refuses_anyone(self) -> bool:
        """Since the last acceptance, a task has been refused that nothing sets apart from the others."""
        return bool(self.everywhere and self.everywhere.refusals)

    def accept(self, workload: str, send: int, at: datetime, deadline: float, *, was_rejected: bool) -> None:
        """Notes an accepted submit, which ends its workload's setback and overtakes the other workloads.

        `was_rejected` means that this task got 401, 402 or 403 before, so that trouble was the account's.
        """
        self.accepted_in_a_row = self._recently_accepted(at) + 1
        self.last_accepted_at = at
        if self.everywhere and send > self.everywhere.first_send:
            self.everywhere = None
        for name, setback in list(self.setbacks.items()):
            is_rejected = setback.refused_by in ACCOUNT_TROUBLE
            if name == workload and send > setback.first_send:
                del self.setbacks[name]
            elif is_rejected and was_rejected:
                setback.overtaken, setback.since, setback.overtaken_at_send = 0, at, setback.last_send
                setback.hurry(at)
            elif setback.overtaken_at_send < setback.last_send < send:
                setback.overtaken += overtaking(setback.since if is_rejected else None, at, deadline)
                setback.overtaken_at_send = setback.last_send

    def doubt(self, workload: str, send: int, sends: int, at: datetime) -> None:
        """Notes a submit from the queue that got no clear answer. `sends` is the provider's count of sends."""
        self.accepted_in_a_row = 0
        self.setback_of(workload, sends, at).doubt(send, sends, at)
        self._everywhere(sends, at).doubt(send, sends, at)

    def answer(self, workload: str) -> None:
        """Forgets the doubts, since a submit that is turned down for its input shows that answers do come back."""
        for setback in (self.everywhere, self.setbacks.get(workload)):
            if setback:
                setback.doubts, setback.doubt_retry_at = 0, None

    def refuse(self, refusal: Refusal, sends: int, delay: Delay) -> None:
        """Notes the refusal of a task that is not singled out. It holds the workload, and perhaps all of them."""
        setback = self.setback_of(refusal.workload, sends, refusal.at)
        is_news = refusal.send > setback.last_send  # submits that were in flight together count as one
        if is_news:
            setback.refusals, setback.last_send = setback.refusals + 1, sends
            if refusal.out_of_turn and refusal.by is Blocker.PROVIDER_BUSY and refusal.running:
                self.cap_seen = refusal.running
            setback.tries_in_turn += not refusal.out_of_turn
            setback.out_of_turn = None if refusal.out_of_turn else self._out_of_turn(refusal, setback.tries_in_turn)
        _hold(setback, refusal, delay)
        if setback.overtaken:
            return
        self.accepted_in_a_row = 0
        if is_news and not refusal.overtaken:
            everywhere = self._everywhere(sends, refusal.at)
            everywhere.refusals += 1
            refused_workloads = sum(1 for other in self.setbacks.values() if other.refusals and not other.overtaken)
            if refused_workloads >= _WORKLOADS_TO_SHARE_A_RETRY_AFTER:
                _hold(everywhere, refusal, delay)
            elif refused_workloads > 1 or refusal.by is Blocker.UNREACHABLE:
                _hold(everywhere, replace(refusal, retry_after=None), delay)

    def job_ended(self, workload: str, now: datetime) -> None:
        """Lets the first in line try at once, since a place may have come free."""
        if self.everywhere:
            self.everywhere.hurry(now)
        for name, setback in self.setbacks.items():
            # One that is refused while others run tries less often, but must get some of the places that come free.
            has_trouble_of_its_own = setback.overtaken >= SINGLED_OUT_AT and not self.refuses_anyone
            if name == workload or not has_trouble_of_its_own or setback.refusals % 3 == 0:
                setback.hurry(now)
            if name == workload:
                setback.out_of_turn = None

    def repaired(self, now: datetime) -> None:
        """Cuts the waits short, after a new key, an outage, or a person's word that the trouble is over."""
        for setback in self._all_setbacks():
            setback.hurry(now)
            setback.doubt_retry_at = setback.doubt_retry_at and min(setback.doubt_retry_at, now)
        for setback in self.setbacks.values():
            setback.out_of_turn = None

    def setback_of(self, workload: str, sends: int, at: datetime) -> WorkloadSetback:
        """Starts the workload's setback if it has none, and notes that it was the last to be tried."""
        setback = self.setbacks.pop(workload, None) or WorkloadSetback(since=at, first_send=sends)
        latest_last = [*self.setbacks.items(), (workload, setback)]
        self.setbacks = dict(latest_last[-_MOST_SETBACKS:])
        return setback

    def _out_of_turn(self, refusal: Refusal, tries: int) -> OutOfTurn | None:
        """Decides whether the next try is out of turn, and for which task.

        Such a try may break the order, so they are few, and fewer still where a cap is the likely cause.
        """
        if refusal.by is Blocker.UNREACHABLE:
            return None
        is_busy = refusal.by is Blocker.PROVIDER_BUSY
        at_the_cap = is_busy and self.cap_seen is not None and refusal.running >= self.cap_seen
        first_doubt = 2 if is_busy and not refusal.overtaken else 1
        if tries % _FURTHER_BACK_EVERY == 0 or (tries == first_doubt and not at_the_cap):
            return OutOfTurn.BEHIND
        if tries % _NEWCOMER_EVERY == 0 or refusal.overtaken:
            return OutOfTurn.OTHER_CALLER if at_the_cap else OutOfTurn.NEWCOMER
        return None

    def _everywhere(self, sends: int, at: datetime) -> Setback:
        self.everywhere = self.everywhere or Setback(since=at, first_send=sends)
        return self.everywhere

    def _all_setbacks(self) -> list[Setback]:
        return [*self.setbacks.values(), *([self.everywhere] if self.everywhere else [])]

    def _recently_accepted(self, now: datetime) -> int:
        recent = self.last_accepted_at and now - self.last_accepted_at < _START_OVER_AFTER
        return self.accepted_in_a_row if recent else 0


def overtaking(rejected_since: datetime | None, at: datetime, deadline: float) -> int:
    """What it counts towards `SINGLED_OUT_AT` that another task was accepted while one was refused.

    Once may be luck, as when a place has just come free. But an account seldom recovers within the deadline of a
    rejection and then rejects the same task again, so there once is enough.
    """
    soon_after = rejected_since is not None and (at - rejected_since).total_seconds() < deadline
    return SINGLED_OUT_AT if soon_after else 1


def _hold(setback: Setback, refusal: Refusal, delay: Delay) -> None:
    retry_at = refusal.retry_after or refusal.at + timedelta(seconds=delay(max(setback.refusals - 1, 0)))
    setback.refuse(refusal.by, retry_at, asked=refusal.retry_after is not None)
