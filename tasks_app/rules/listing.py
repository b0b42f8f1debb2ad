"""When a list of a provider's jobs is worth a call, and how deep to go in it.

A walk starts at the first page, which has the newest jobs, and takes a call for each page.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, auto

from pydantic import BaseModel

FEWEST_TO_LIST = 2  # tasks
PATIENCE = timedelta(seconds=10)  # after which a task that waits for a list may have a call that nothing else wants
CLOCKS_DIFFER_BY = timedelta(minutes=2)  # ours and the provider's, at most
MORE_READABLE = 5  # times as many jobs may run under a rate limit, while a list reads them
SPOT_CHECK_EVERY = timedelta(minutes=1)

_MISSES_TO_BE_STALE = 2  # in a row, since one job may have ended just after its list
_CALLS_TO_ONE_LIST = 4  # while anything else waits
_MOST_POOR_PAGES = 10
_MOST_THROTTLED = 2
_MOST_PAGES_TO_SEARCH = 20
_WALK_IS_STALE_AFTER = timedelta(minutes=2)  # without a call
_FIRST_REST, _LONGEST_REST = 5, 300
_SHORTEST_UNLISTED = timedelta(seconds=10)
_FIRST_LOOK, _SHORTEST_BETWEEN_LOOKS, _LONGEST_BETWEEN_LOOKS = (timedelta(seconds=it) for it in (1, 2, 3600))


class Walk(BaseModel):
    started_at: datetime
    searches_since: datetime | None = None  # for the lost submits that left then or later
    page: int = 1
    offset: int = 0
    cursor: str | None = None
    last_ids: str = ""  # a digest of the page before
    read: int = 0  # tasks so far
    poor_pages: int = 0  # that read too few tasks to save a call
    throttled: int = 0  # calls in a row

    @property
    def searches(self) -> bool:
        return self.searches_since is not None

    @property
    def may_repeat_its_page(self) -> bool:
        """Single reads are no answer to a 429, unless it is only lists that get one."""
        return 0 < self.throttled <= _MOST_THROTTLED


@dataclass(frozen=True)
class Outlook:
    """What is left to find after a page."""

    is_last_page: bool
    unseen: int  # open tasks that the walk has not shown
    any_is_due: bool
    has_passed_them: bool  # the page reached jobs that are older than all of those
    lost_may_be_deeper: bool


class Next(Enum):
    GO_DEEPER = auto()
    STOP = auto()
    GIVE_UP_ON_THE_UNSEEN = auto()


def after_page(walk: Walk, outlook: Outlook) -> Next:
    """Decides how a walk goes on. The page has been counted in it."""
    if outlook.is_last_page:
        return Next.GIVE_UP_ON_THE_UNSEEN
    if walk.searches and outlook.lost_may_be_deeper and walk.page < _MOST_PAGES_TO_SEARCH:
        return Next.GO_DEEPER
    if outlook.has_passed_them:
        return Next.GIVE_UP_ON_THE_UNSEEN
    if walk.page == 1 and not outlook.any_is_due:
        return Next.STOP
    # Each page that is spent on other people's jobs needs two more of ours ahead, to pay for it.
    could_pay = outlook.unseen >= FEWEST_TO_LIST * (walk.poor_pages + 1) and walk.poor_pages < _MOST_POOR_PAGES
    return Next.GO_DEEPER if could_pay else Next.GIVE_UP_ON_THE_UNSEEN


class Listing(BaseModel):
    """How a provider's lists are going. One list, or one look for a lost submit, is in flight at a time."""

    walk: Walk | None = None
    lease_until: datetime | None = None
    holder: str = ""
    last_sent_at: datetime | None = None
    not_before: datetime | None = None  # by a list's own Retry-After
    gives_way_until: datetime | None = None  # to other calls, where only one may be in flight
    rest_until: datetime | None = None  # each task is read by itself until then
    rests: int = 0  # in a row
    problem: str = ""  # why the last list failed, if it did
    saves_calls: bool = False  # going by the last walk
    # Now and then a task that lists show as unfinished is read by itself, to learn whether they are out of date.
    spot_checked_at: datetime | None = None
    spot_checked_task: int | None = None
    misses: int = 0  # spot checks in a row that found an ending

    def is_in_flight(self, now: datetime) -> bool:
        return self.lease_until is not None and self.lease_until > now

    def is_resting(self, now: datetime) -> bool:
        return self.rest_until is not None and self.rest_until > now

    def may_call(self, now: datetime, seconds_apart: float, *, others_wait: bool) -> bool:
        """Whether the next may leave. `seconds_apart` is what the rate limit leaves between any two calls."""
        if self.is_in_flight(now) or (self.not_before and self.not_before > now):
            return False
        if others_wait and self.gives_way_until and self.gives_way_until > now:
            return False
        gap = timedelta(seconds=_CALLS_TO_ONE_LIST * seconds_apart if others_wait else 0)
        return self.last_sent_at is None or now >= self.last_sent_at + gap

    def current_walk(self, now: datetime) -> Walk | None:
        is_stale = self.last_sent_at is None or now - self.last_sent_at > _WALK_IS_STALE_AFTER
        return None if is_stale else self.walk

    def end_walk(self, now: datetime) -> None:
        """Ends the walk. If it saved no call, lists rest."""
        walk, self.walk, self.problem = self.walk, None, ""
        if walk and walk.read > walk.page:
            self.rests, self.rest_until, self.saves_calls = 0, None, True
        elif walk and not walk.searches:
            self._rest(now)

    def fail(self, problem: str, now: datetime, retry_after: datetime | None) -> None:
        self.walk, self.problem, self.not_before = None, problem, retry_after
        self._rest(now)
        self.rest_until = max(filter(None, (self.rest_until, retry_after)))

    def note_spot_check(self, *, found_an_ending: bool, now: datetime) -> None:
        """Has lists rest for long if they keep missing endings, whose results could expire unseen."""
        self.spot_checked_task, self.misses = None, self.misses + 1 if found_an_ending else 0
        if self.misses >= _MISSES_TO_BE_STALE:
            self.problem, self.saves_calls = "it shows jobs as unfinished that have ended", False
            self.rest_until = now + timedelta(seconds=_LONGEST_REST)

    def wants_a_spot_check(self, now: datetime) -> bool:
        is_time = self.spot_checked_at is None or now - self.spot_checked_at >= SPOT_CHECK_EVERY
        return (is_time or self.misses > 0) and not self.is_resting(now)

    def _rest(self, now: datetime) -> None:
        self.rest_until = now + timedelta(seconds=min(_FIRST_REST * 2 ** min(self.rests, 10), _LONGEST_REST))
        self.rests, self.saves_calls = self.rests + 1, False


def unlisted_until(accepted_at: datetime | None, now: datetime) -> datetime:
    """Until when a task that a list has not served is read by itself. That doubles its age, so few lists are wasted."""
    return now + max(now - (accepted_at or now), _SHORTEST_UNLISTED)


def first_look_at(now: datetime) -> datetime:
    return now + _FIRST_LOOK


def next_look_at(sent_at: datetime, now: datetime, seconds_to_look: float) -> datetime | None:
    """When a lost submit that has not been found is looked for again, if it is."""
    age = now - sent_at
    if age.total_seconds() >= seconds_to_look:
        return None
    return now + _between_looks(age)


def joins_a_search(sent_at: datetime, look_at: datetime, now: datetime) -> bool:
    """Whether a lost submit's next look is near enough to be made with another's, so that many cost few walks."""
    return look_at - now <= _between_looks(now - sent_at) / 2


def _between_looks(age: timedelta) -> timedelta:
    return min(max(age / 2, _SHORTEST_BETWEEN_LOOKS), _LONGEST_BETWEEN_LOOKS)
