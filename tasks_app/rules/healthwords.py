"""How a provider's trouble is put, on the overview and in alerts alike. Each is a clause, with "it" the provider."""

from tasks_app.rules.admission import Blocker
from tasks_app.rules.health import SHARE_OF_AN_OUTAGE, FailingJobs, Fault, Standstill
from tasks_app.rules.statuses import Outcome
from tasks_app.rules.trackrecord import Failure

_NO_CREDIT = "the account is out of credit for {calls}"
_FAILURES = {
    Outcome.NOT_SENT: "{calls} cannot be built from our definition",
    Outcome.KEY_REJECTED: "it rejects our key for {calls}",
    Outcome.REJECTED: "it finds fault with {calls}",
    Outcome.THROTTLED: "it throttles {calls}",
    Outcome.NO_CONNECTION: "{calls} cannot reach it",
    Outcome.TIMEOUT: "{calls} time out",
    Outcome.DROPPED: "it hangs up on {calls}",
    Outcome.SERVER_ERROR: "it answers {calls} with server errors",
    Outcome.UNREADABLE: "its replies to {calls} cannot be read",
}
_BLOCKERS = {
    None: "no limit holds them, so the poller is not taking them",
    Blocker.PAUSED: "submits are paused",
    Blocker.MAX_RUNNING: "every place is taken",
    Blocker.RATE_LIMIT: "reads use up requests_per_minute",
    Blocker.CONCURRENCY: "reads use up max_concurrency",
    Blocker.READS_THROTTLED: "it has asked us to make no calls",
    Blocker.READS_FAILING: "reads are failing, so submits are held",
    Blocker.UNSAVED_FILES: "the files of earlier results are still to be downloaded",
    Blocker.BUDGET: "a budget has no room for them",
    Blocker.SUBMITS_IN_DOUBT: "the last submits were left in doubt, so only one is tried now and then",
    Blocker.UNREACHABLE: "it cannot be reached",
    Blocker.KEY_REJECTED: "it refuses them as not allowed (HTTP 401 or 403)",
    Blocker.NO_CREDIT: "it refuses them for lack of credit",
    Blocker.PROVIDER_BUSY: "it refuses them as too many",
}


def grouped(faults: list[Fault]) -> list[tuple[Fault, str]]:
    """Pairs each fault with its clause. Submits and reads that fail in the same way share one, under the first."""
    if len(faults) > 1 and faults[0].failure.is_like(faults[1].failure) and not any(it.share for it in faults):
        return [(faults[0], of_failure(faults[0].failure, "submits and reads"))]
    return [(fault, of_failure(fault.failure, _calls(fault))) for fault in faults]


def of_failure(failure: Failure, calls: str) -> str:
    clause = (_NO_CREDIT if failure.is_for_credit else _FAILURES[failure.outcome]).format(calls=calls)
    return f"{clause} (HTTP {failure.code})" if failure.code else clause


def of_jobs(jobs: FailingJobs) -> str:
    failed = f"the last {jobs.of}" if jobs.failed == jobs.of else f"{jobs.failed} of the last {jobs.of}"
    return f"it takes work and fails it: {failed} jobs failed"


def blocker_in_words(blocker: Blocker) -> str:
    return _BLOCKERS[blocker]


def of_standstill(standstill: Standstill) -> str:
    """Says why the tasks do not go."""
    if not (running := standstill.running):
        return _BLOCKERS[standstill.by]
    jobs = "1 job that has not ended holds" if running == 1 else f"{running:,} jobs that have not ended hold"
    if standstill.by is Blocker.MAX_RUNNING:
        return f"{jobs} every place"
    return f"{_BLOCKERS[standstill.by]}, while {jobs} {'a place' if running == 1 else 'places'} there"


def counted(tasks: int) -> str:
    return f"{tasks:,} task{'' if tasks == 1 else 's'}"


def sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:]}."


def _calls(fault: Fault) -> str:
    if fault.share is None:
        return fault.part
    are_most = fault.is_outage or fault.share > SHARE_OF_AN_OUTAGE
    return f"most {fault.part}" if are_most else f"some {fault.part}"
