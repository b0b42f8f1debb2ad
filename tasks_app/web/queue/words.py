"""Why tasks wait, and what to do about it, in plain words."""

from typing import NamedTuple

from tasks_app.health.budget_holds import Lack
from tasks_app.health.wait_groups import WaitGroup
from tasks_app.rules.admission import Blocker


class Reason(NamedTuple):
    text: str
    tone: str
    icon: str
    remedy: str = ""
    needs_a_person: bool = False  # the queue will not move until someone acts


_IN_TURN = Reason("No limit is holding the queue back", "neutral", "send", "Tasks go in turn, a few at a time.")
_REASONS = {
    Blocker.PAUSED: Reason("Submits are paused", "warn", "pause", "Resume the provider's submits.", True),
    Blocker.MAX_RUNNING: Reason(
        "Running jobs are at the cap", "neutral", "sliders", "One task goes each time a job ends."
    ),
    Blocker.RATE_LIMIT: Reason(
        "Calls are at the rate limit", "neutral", "sliders", "Reads of running jobs go first, so no result is lost."
    ),
    Blocker.CONCURRENCY: Reason(
        "As many calls are under way as are allowed", "neutral", "sliders", "One goes as each call comes back."
    ),
    Blocker.READS_THROTTLED: Reason(
        "The provider has asked for a break from all calls", "warn", "hourglass", "Sending goes on after the break."
    ),
    Blocker.READS_FAILING: Reason(
        "Reads are failing, so nothing new is started", "bad", "pulse", "Sending goes on once the provider answers."
    ),
    Blocker.UNSAVED_FILES: Reason(
        "The files of earlier results are still to be downloaded",
        "warn",
        "download",
        "Sending goes on once they are. If they wait for room, an admin makes some under Retention.",
    ),
    Blocker.BUDGET: Reason(
        "Too little is left of the provider's budget",
        "warn",
        "coin",
        "Sending goes on when the budget renews, or when an admin raises it.",
    ),
    Blocker.SUBMITS_IN_DOUBT: Reason(
        "Several submits in a row had no clear answer",
        "bad",
        "alert",
        "One task is tried at growing waits, so that few are left uncertain.",
    ),
    Blocker.UNREACHABLE: Reason(
        "The provider cannot be reached", "bad", "plug", "One task at a time is tried until it can be."
    ),
    Blocker.KEY_REJECTED: Reason("The provider rejects our key", "bad", "key", "Have an admin replace the key.", True),
    Blocker.NO_CREDIT: Reason(
        "The account is out of credit", "bad", "coin", "Top up the account at the provider.", True
    ),
    Blocker.PROVIDER_BUSY: Reason(
        "The provider is refusing more work", "warn", "hourglass", "One task at a time is tried until it takes one."
    ),
}
_BY_LACK: dict[Lack | None, Reason] = {
    Lack.PRICE: Reason(
        "A price is missing, which the provider's budget needs",
        "warn",
        "coin",
        "Have an admin enter it, under the provider's Prices.",
        True,
    ),
    Lack.TOKENS_BUDGET: Reason(
        "The token's budget does not cover the cost",
        "warn",
        "coin",
        "Have an admin raise it or enter a missing price, or cancel what is not wanted.",
        True,
    ),
    Lack.LARGER_BUDGET: Reason(
        "The cost is over the provider's whole budget",
        "warn",
        "coin",
        "Have an admin raise the budget, or cancel what is not wanted.",
        True,
    ),
}


def reason_of(blocker: Blocker | None) -> Reason:
    return _REASONS[blocker] if blocker else _IN_TURN


def reason_in(group: WaitGroup) -> Reason:
    """Says why a group waits, with the numbers and names that are its own."""
    blocker = group.blocker
    reason = _BY_LACK.get(group.holdup.lacks) or reason_of(blocker)
    if group.holdup.is_resting:
        return reason._replace(
            text="The provider has refused particular tasks",
            tone="warn",
            remedy="Other tasks go meanwhile, and each of these is tried again by itself.",
            needs_a_person=False,
        )
    if group.holdup.is_refused:
        return reason._replace(text=f"{reason.text} (for {group.holdup.workload or 'tasks with no workload'})")
    if blocker is Blocker.MAX_RUNNING and group.holdup.cap:
        return reason._replace(text=f"{reason.text} for {group.holdup.cap}")
    if blocker is Blocker.PROVIDER_BUSY and group.running:
        text = f"{reason.text}, with {group.running:,} of our jobs there"
        return reason._replace(text=text, tone="neutral", remedy="One is tried again each time a job ends.")
    return reason
