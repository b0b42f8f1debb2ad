"""Part of question 2: 429s and the rate limit. These belong to the whole provider, whatever workload is reviewed."""

import math

import numpy as np
from django.db.models import Q, Sum

from tasks_app.common.durations import spoken
from tasks_app.models import CallTally
from tasks_app.review.analysis.case import Case
from tasks_app.review.analysis.history import SENDS, Floats, Mask, columns
from tasks_app.review.analysis.statistics import two_digits
from tasks_app.review.phrases import some
from tasks_app.review.report import Answer, Forecast, Measure, Verdict
from tasks_app.rules.statuses import CallKind, Outcome

HEADROOM = 0.9
_FEWEST_429S = 5
_NEGLIGIBLE = 0.001
_BY_CHANCE = 0.01
_NEXT_READ_WITHIN = 10  # seconds


class Traffic:
    """The provider's calls in each minute that had any."""

    def __init__(self, case: Case) -> None:
        history = case.history
        last = case.review.until.timestamp() if case.review.until else history.now
        tallies = CallTally.objects.filter(
            provider=case.provider, minute__range=(int(history.created.min() // 60), int(last // 60))
        )
        refused, read = Q(outcome=Outcome.THROTTLED), ~Q(kind__in=SENDS)
        parts = {"made": None, "refused": refused, "reads": read, "refused_reads": refused & read}
        parts |= {"lists": Q(kind=CallKind.LIST), "refused_lists": refused & Q(kind=CallKind.LIST)}
        sums = {name: Sum("calls", filter=part, default=0) for name, part in parts.items()}
        grouped = tallies.values("minute").annotate(**sums).order_by("minute")
        found = columns(grouped, minute="minute", **{name: name for name in sums})
        self.minutes, self.calls, self.throttled, self.reads, self.throttled_reads, lists, throttled_lists = (
            np.array(values, dtype=float) for values in found.values()
        )
        self.refused_as_lists = self._set_aside_a_limit_on_lists(lists, throttled_lists)
        self.limit = case.definition.requests_per_minute or math.inf  # the one in force, or the one proposed

    def _set_aside_a_limit_on_lists(self, lists: Floats, throttled_lists: Floats) -> float:
        """Takes out and counts the 429s of lists, if they are too many for chance to have spared every other read."""
        hit, refused = throttled_lists > 0, throttled_lists.sum()
        if not refused or (self.throttled_reads > throttled_lists).any():
            return 0
        if (lists[hit].sum() / self.reads[hit].sum()) ** refused > _BY_CHANCE:
            return 0
        self.throttled -= throttled_lists
        self.throttled_reads -= throttled_lists
        return float(refused)

    def refused_reads_around(self, times: Floats) -> Mask:
        """Whether a read got 429 within a few seconds, or in the same minute. No cap on jobs explains that."""
        minutes = self.minutes[self.throttled_reads > 0]
        return np.isin(times // 60, minutes) | np.isin((times + _NEXT_READ_WITHIN) // 60, minutes)

    def growth_allowed(self) -> float:
        """The factor by which calls can grow before the busiest minute comes close to the limit."""
        return HEADROOM * self.limit / self.calls.max() if self.calls.size else math.inf

    def longest_hold(self, limit: float, throttled: Floats) -> float:
        """Seconds for which this limit would have kept a call waiting."""
        waiting = longest = 0.0
        for gap, calls in zip(np.diff(self.minutes, prepend=0), self.calls - throttled, strict=True):
            after_idle_minutes = max(waiting - limit * (gap - 1), 0)
            waiting = max(after_idle_minutes + calls - limit, 0)
            longest = max(longest, waiting)
        return 60 * longest / limit


def review(case: Case, traffic: Traffic, result: Answer, *, shows_a_cap: bool) -> None:
    """Reports the 429s, and proposes a rate limit if they came in the busiest minutes."""
    if traffic.refused_as_lists >= _FEWEST_429S:
        result.add_finding(
            f"The provider answered 429 to {some(traffic.refused_as_lists, 'list')} while it answered single reads, so "
            "its list has a limit of its own. A lower rate limit would slow every call."
        )
    # A limit on calls refuses reads too, if there are any. What refuses only submits is something else.
    may_be_the_rate = (traffic.throttled_reads > 0) | (traffic.reads == 0)
    throttled = traffic.throttled_reads if shows_a_cap else traffic.throttled * may_be_the_rate
    refused, hit = throttled.sum(), throttled > 0
    notable = max(_FEWEST_429S, _NEGLIGIBLE * traffic.calls.sum())
    if refused < notable:
        submits = (traffic.throttled - traffic.throttled_reads).sum()
        if not shows_a_cap and submits >= notable:
            result.add_finding(
                f"The provider answered 429 to {some(submits, 'submit')} while it answered reads, so a rate limit "
                "would not help. Nor do they show a cap on running jobs."
            )
        return
    finding = (
        f"Of {some(traffic.calls.sum(), 'call')}, {refused:,.0f} were reads that got 429."
        if shows_a_cap
        else f"The provider answered 429 to {refused:,.0f} of {some(traffic.calls.sum(), 'call')}."
    )
    taken = float(np.median((traffic.calls - throttled)[hit]))
    limit = max(two_digits(HEADROOM * taken), 1)
    above = traffic.calls > limit
    if traffic.limit <= limit:
        if throttled[traffic.calls <= 1.1 * traffic.limit].sum() < _FEWEST_429S:
            result.conclude(Verdict.FIXED, f"{finding} The rate limit has been lowered since.")
        else:
            result.add_finding(
                f"{finding} That was within the rate limit, so something else may be using the same key."
            )
    elif not taken or ((~hit).any() and np.median(traffic.calls[hit]) <= np.median(traffic.calls[~hit])):
        result.add_finding(f"{finding} They did not come in the busier minutes, so a rate limit would not help.")
    else:
        result.add_finding(finding)
        traffic.limit, left = limit, throttled[~above].sum()
        total = traffic.calls.sum()
        result.proposals.append(
            case.propose(
                f"Keep to {limit:,.0f} calls a minute",
                {"requests_per_minute": limit},
                finding=finding,
                replay=f"This would have slowed {above.sum():,} of {some(len(above), 'minute')} with calls, and about "
                f"{some(left, 'call')} would have got 429 in place of {refused:,.0f}. A call would have waited "
                f"{spoken(traffic.longest_hold(limit, throttled))} at most.",
                sureness=f"In the {some(hit.sum(), 'minute')} with a 429 the provider took a median of "
                f"{some(taken, 'call')}. Short bursts make that too low, so use its published limit if it has one.",
                forecasts=[Forecast(measure=Measure.THROTTLED, before=refused / total, after=left / total)],
            )
        )
