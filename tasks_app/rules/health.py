"""The one rule for a provider's health. The poller, the overview, the alerts and the metrics all go by it.

Submits, reads and job outcomes are judged apart, so that one working never hides another failing. Calls are judged by
for how long they have failed rather than by how many have, since few are made at a quiet provider or under a hold.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum, auto

from tasks_app.rules.admission import Blocker
from tasks_app.rules.forecast import STUCK_AT
from tasks_app.rules.statuses import Outcome
from tasks_app.rules.trackrecord import Ending, ErrorRate, Failure, Streak, TrackRecord

# Backing off takes tasks, failures and time, so that neither one broken task nor a moment's blip sets it off.
FEW = 3  # fewer tasks or workloads than this may each have trouble of their own
SUSPECTS_TO_BLAME_THE_PROVIDER = 8
FAILURES_TO_BACK_OFF = 9
TIME_TO_BACK_OFF = timedelta(seconds=2)

FAILURES_TO_SHOW = 3
OUTAGE_AFTER = timedelta(minutes=1)  # providers have bad half-minutes
BEYOND_DOUBT_AFTER = timedelta(minutes=5)  # where calls are too rare to give more evidence
LAPSES_AFTER = timedelta(minutes=10)  # with nothing left to call about
SINGLED_OUT_FOR = timedelta(hours=1)  # from its last such failure

# Where some calls fail and some work.
FADES_IN = 120  # seconds
SHARE_TO_SHOW = 0.1
SHARE_OF_AN_OUTAGE, SHARE_THAT_ENDS_IT = 0.5, 0.25
FAILURES_OF_AN_OUTAGE = 5
CALM_AFTER = timedelta(seconds=30)
WRONG_REQUESTS = frozenset({Outcome.REJECTED, Outcome.NOT_SENT})
NEVER_AN_OUTAGE_IN_PART = WRONG_REQUESTS | {Outcome.THROTTLED}

NEARLY_ALL = 0.8
FEWEST_FAILED_JOBS, MOST_JOBS_JUDGED = 5, 20
JOBS_JUDGED_FOR = timedelta(minutes=30)
SUCCESSES_TO_RECOVER = 3
JOBS_FORGOTTEN_AFTER = timedelta(days=1)

# A queue that is only full moves when a job ends, so its patience follows how long jobs take there.
STANDS_STILL_AFTER = timedelta(minutes=15)
STUCK_WITH_NO_HISTORY_AFTER = timedelta(hours=1)
WAITS_FOR_A_PLACE = frozenset({Blocker.MAX_RUNNING, Blocker.RATE_LIMIT, Blocker.PROVIDER_BUSY})
BRIEF_WAIT = timedelta(seconds=30)  # a shorter Retry-After is over before anyone could act


class Part(StrEnum):
    SUBMITS = auto()
    READS = auto()
    JOBS = auto()


@dataclass(frozen=True)
class Fault:
    """Submits, or reads, are failing."""

    part: Part
    failure: Failure  # the latest
    since: datetime
    is_outage: bool  # else it may yet be a blip
    share: float | None = None  # of the calls, where some work


@dataclass(frozen=True)
class FailingJobs:
    failed: int
    of: int
    since: datetime


@dataclass(frozen=True)
class Standstill:
    """Tasks wait, and none of them has gone for too long."""

    since: datetime
    by: Blocker | None  # None if nothing holds them but the poller itself
    waiting: int
    workloads: tuple[str, ...] = ()  # as the tasks spell them, unless it is the whole queue
    running: int = 0  # the jobs that hold the places that they wait for
    oldest_running: tuple[str, ...] = ()  # our ids of the first few


@dataclass(frozen=True)
class Facts:
    """All that `judge` goes by.

    Those from `runs_our_jobs` on matter only where the record shows the trouble that they are about.
    """

    now: datetime
    record: TrackRecord
    last_good_read_at: datetime | None = None
    is_backing_off: bool = False
    submits_paused: bool = False
    reads_paused: bool = False

    standstills: tuple[Standstill, ...] = ()
    is_busy: bool = False  # it refuses the waiting tasks as too many

    runs_our_jobs: bool = False
    submits_are_wanted: bool = False  # a task has waited since before the streak would have lapsed
    reads_are_wanted: bool = False  # a task in a streak of reads is still being read
    others_are_unread: bool = False  # a task is being watched whose last read worked
    watched: int = 0
    unreadable: int = 0  # of those, the ones whose reads have been failing for as long as makes an outage
    unreadable_since: datetime | None = None
    jobs_are_running: bool = False  # one that was accepted before the failures would have lapsed
    survivors: int = 0  # jobs as new as the failed ones, and seen running later than any of those lasted


@dataclass(frozen=True)
class Health:
    submits: Fault | None = None
    reads: Fault | None = None
    jobs: FailingJobs | None = None
    standstills: tuple[Standstill, ...] = ()
    is_full: bool = False  # it refuses submits as too many while it runs our jobs, which is no trouble
    throttles_submits: bool = False  # the same, though it runs none

    @property
    def faults(self) -> list[Fault]:
        """The worst first. The account's comes before the provider's, since only a person can mend it."""
        found = [fault for fault in (self.reads, self.submits) if fault]
        return sorted(found, key=lambda fault: (not fault.is_outage, not fault.failure.is_about_the_account))

    @property
    def outage(self) -> Fault | None:
        return next((fault for fault in self.faults if fault.is_outage), None)

    def is_failing(self, part: Part) -> bool:
        if part is Part.JOBS:
            return self.jobs is not None
        return any(fault.is_outage and fault.part is part for fault in self.faults)


def judge(facts: Facts) -> Health:
    """Decides a provider's health.

    Calls that we have paused are not judged, since nothing would show their recovery.
    """
    record = facts.record
    submits = reads = None
    if not facts.submits_paused:
        submits = _worst(_failing_submits(facts), _errors(Part.SUBMITS, record.submit_errors, facts.now))
    if not facts.reads_paused:
        errors = _errors(Part.READS, record.read_errors, facts.now)
        reads = _worst(_failing_reads(facts), _mostly_unreadable(facts), errors, _wrong_reads(facts))
    is_full = facts.is_busy and facts.runs_our_jobs
    throttles = facts.is_busy and not facts.runs_our_jobs
    return Health(submits, reads, _failing_jobs(facts), facts.standstills, is_full, throttles)


def should_back_off(reads: Streak) -> bool:
    """Says whether so many reads have failed, for so long, that the provider's calls should be held.

    A 500 is what a broken id gets, even one that was answered before, so a few of those hold nothing.
    """
    is_wide = _are_many(reads) if reads.latest.code == 500 else _is_wide(reads)
    return is_wide and reads.failures >= FAILURES_TO_BACK_OFF and reads.lasted >= TIME_TO_BACK_OFF


def may_be_the_tasks_being_read(record: TrackRecord) -> bool:
    """Whether reads may be failing only because of their ids, so that a new task would work."""
    reads = record.reads
    return reads is None or may_be_the_tasks_fault(reads.latest) or not _are_many(reads)


def may_be_the_tasks_fault(failure: Failure) -> bool:
    """Says whether one task could have brought this failure about.

    A server that trips over a task answers 500 or 403, or hangs. A 429, 502, 503 or 504 comes from in front of it.
    """
    return failure.outcome is not Outcome.THROTTLED and failure.code not in (502, 503, 504) and not _hits_all(failure)


def lapses_at(latest: datetime) -> datetime:
    """Says when a failure stops counting, if no call has come after it."""
    return latest + LAPSES_AFTER


def is_long(streak: Streak) -> bool:
    """Says whether the failures have lasted long enough to be an outage. Few failures must last longer."""
    enough = streak.failures >= FAILURES_TO_SHOW
    return streak.lasted >= (OUTAGE_AFTER if enough else BEYOND_DOUBT_AFTER)


def lone_read_failure(record: TrackRecord, now: datetime) -> Failure | None:
    """Gives the latest failure of a task that fails while others are answered, unless that has stopped."""
    return record.lone_read if record.lone_read and now - record.lone_read.at <= OUTAGE_AFTER else None


def patience(record: TrackRecord, by: Blocker | None, running: int) -> timedelta:
    """Says for how long a queue may send nothing before it stands still."""
    if not (running and by in WAITS_FOR_A_PLACE):
        return STANDS_STILL_AFTER
    if not record.job_seconds:
        return STUCK_WITH_NO_HISTORY_AFTER
    return max(STANDS_STILL_AFTER, timedelta(seconds=STUCK_AT * max(record.job_seconds)))


def failed_jobs(record: TrackRecord, survivors: int = 0) -> list[Ending]:
    """Lists the failures among the latest endings, if they are nearly all."""
    judged = _judged_endings(record)
    failed = [ending for ending in judged if ending.failed]
    has_recovered = not any(ending.failed for ending in judged[-SUCCESSES_TO_RECOVER:])
    are_many = len(failed) >= max(FEWEST_FAILED_JOBS, NEARLY_ALL * (len(judged) + survivors))
    return failed if are_many and not has_recovered else []


def is_left_unproven(record: TrackRecord, part: Part, began: datetime) -> bool:
    """Whether trouble that `began` then has gone only for want of calls or jobs, with none seen to work since."""
    if part is Part.JOBS:
        return bool(record.endings) and all(ending.failed for ending in record.endings[-SUCCESSES_TO_RECOVER:])
    streak = record.submits if part is Part.SUBMITS else record.reads
    return bool(streak and not streak.outdated and is_long(streak) and lapses_at(streak.latest.at) >= began)


def _failing_submits(facts: Facts) -> Fault | None:
    streak = facts.record.submits
    if not streak or streak.outdated:
        return None
    has_lapsed = facts.now > lapses_at(streak.latest.at) and not facts.submits_are_wanted
    if has_lapsed or _may_be_only_these_submits(streak, facts):
        return None
    return _fault(Part.SUBMITS, streak, is_outage=is_long(streak))


def _may_be_only_these_submits(streak: Streak, facts: Facts) -> bool:
    """Says whether a few tasks, or a few workloads that were never accepted, could explain the failures."""
    if _hits_all(streak.latest):
        return False
    may_be_their_own = may_be_the_tasks_fault(streak.latest)
    reads_work = facts.last_good_read_at is not None and facts.last_good_read_at >= streak.since
    accepted = set(facts.record.accepted_workloads)
    are_untried_workloads = accepted and len(streak.workloads) < FEW and accepted.isdisjoint(streak.workloads)
    if are_untried_workloads and (may_be_their_own or reads_work):
        return True
    return may_be_their_own and len(streak.tasks) < FEW and (reads_work or not is_long(streak))


def _failing_reads(facts: Facts) -> Fault | None:
    streak = _current(facts.record.reads, facts)
    if streak is None or not (streak.tasks or _is_wide(streak)):
        return None
    is_clear = _is_wide(streak) or _hits_all(streak.latest) or not facts.others_are_unread
    if not is_clear and streak.lasted < BEYOND_DOUBT_AFTER:
        return None
    return _fault(Part.READS, streak, is_outage=is_long(streak))


def _mostly_unreadable(facts: Facts) -> Fault | None:
    """Finds the fault where most tasks fail to be read while others are answered. Fewer have trouble of their own."""
    failure = lone_read_failure(facts.record, facts.now)
    are_many = facts.unreadable >= SUSPECTS_TO_BLAME_THE_PROVIDER
    are_most = facts.unreadable > SHARE_OF_AN_OUTAGE * facts.watched
    if failure and facts.unreadable_since and are_many and are_most:
        is_outage = failure.outcome not in NEVER_AN_OUTAGE_IN_PART
        return Fault(Part.READS, failure, facts.unreadable_since, is_outage, facts.unreadable / facts.watched)
    return None


def _wrong_reads(facts: Facts) -> Fault | None:
    """Finds reads that the provider finds fault with.

    They are never an outage, since the provider is there, and a mistyped id gets the same.
    """
    streak = _current(facts.record.wrong_reads, facts)
    if streak and len(streak.tasks) + len(streak.suspects) >= FEW:
        return _fault(Part.READS, streak, is_outage=False)
    return None


def _current(reads: Streak | None, facts: Facts) -> Streak | None:
    """Gives the streak, unless it is old and none of its tasks is being read any more."""
    is_read = facts.is_backing_off or facts.reads_are_wanted
    return reads if reads and (is_read or facts.now - reads.latest.at <= CALM_AFTER) else None


def _fault(part: Part, streak: Streak, *, is_outage: bool) -> Fault | None:
    is_shown = is_outage or streak.failures >= FAILURES_TO_SHOW or streak.latest.is_about_the_account
    return Fault(part, streak.latest, streak.since, is_outage) if is_shown else None


def _errors(part: Part, rate: ErrorRate, now: datetime) -> Fault | None:
    """Finds the fault where some calls fail and some work."""
    if not rate.latest or round(rate.failed) < FAILURES_TO_SHOW or rate.share < SHARE_TO_SHOW:
        return None
    is_outage = rate.high_since is not None and rate.latest.at - rate.high_since >= OUTAGE_AFTER
    if now - rate.latest.at > (OUTAGE_AFTER if is_outage else CALM_AFTER):
        return None
    return Fault(part, rate.latest, rate.high_since or rate.latest.at, is_outage, rate.share)


def _failing_jobs(facts: Facts) -> FailingJobs | None:
    if not (failed := failed_jobs(facts.record, facts.survivors)):
        return None
    if not facts.jobs_are_running and (facts.submits_paused or facts.now > lapses_at(failed[-1].at)):
        return None
    return FailingJobs(len(failed), len(_judged_endings(facts.record)), failed[0].at)


def _judged_endings(record: TrackRecord) -> list[Ending]:
    """Lists the endings of the last while, or else the last few, however far apart."""
    recent = [ending for ending in record.endings if record.endings[-1].at - ending.at <= JOBS_JUDGED_FOR]
    return max(recent, record.endings[-FEWEST_FAILED_JOBS:], key=len)


def _worst(*faults: Fault | None) -> Fault | None:
    return max(filter(None, faults), key=lambda fault: fault.is_outage, default=None)


def _is_wide(reads: Streak) -> bool:
    return len(reads.tasks) >= FEW or _are_many(reads)


def _are_many(reads: Streak) -> bool:
    return len(reads.tasks) + len(reads.suspects) >= SUSPECTS_TO_BLAME_THE_PROVIDER


def _hits_all(failure: Failure) -> bool:
    """Says whether no task or workload can have brought this about.

    A rejection with no code came from getting a token.
    """
    return failure.outcome is Outcome.NO_CONNECTION or (failure.is_about_the_account and failure.code != 403)
