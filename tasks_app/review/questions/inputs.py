"""6. Do failures or hangs follow the input?"""

import math
from collections import Counter
from datetime import UTC, datetime
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from django.db.models.functions import Coalesce

from tasks_app.config import assignment
from tasks_app.models import Attempt
from tasks_app.review.analysis import charts, patterns
from tasks_app.review.analysis.case import Case
from tasks_app.review.analysis.factors import Factor, Kind, factors_of
from tasks_app.review.analysis.history import History, Mask
from tasks_app.review.analysis.patterns import Pattern
from tasks_app.review.phrases import listed, share, some
from tasks_app.review.questions import deadline
from tasks_app.review.questions.incidents import within_a_newer_deadline
from tasks_app.review.report import Answer, Figure, Row, Table, Verdict

_FEWEST_ENDED = 30
_NAMED_IN_SUMMARY, _SHOWN_AT_ONCE = 4, 8
_EXAMPLES = 5
_VALUES_IN_RATES, _MOST_RATES = 7, 120
_ONE_DAY = 0.8  # the share of a pattern's tasks on one date that makes it an episode
_FIXED = "Fixed since, by a longer deadline or a mapped word."


class Trouble(NamedTuple):
    """One way of going wrong: the tasks that could have (`among`), and those that did (`bad`)."""

    noun: str
    verb: str
    among: Mask
    bad: Mask
    is_hang: bool = False


def troubles_of(history: History) -> list[Trouble]:
    failed = history.failed | (history.attempt > 1)  # only a failure is retried
    return [
        Trouble("failure", "failed", failed | history.succeeded, failed),
        Trouble("hang", "passed the deadline", history.finished | history.fired, history.fired, is_hang=True),
    ]


def search(factors: list[Factor], troubles: list[Trouble]) -> tuple[list[tuple[Trouble, Pattern]], int]:
    """The patterns, and the number of comparisons that they allow for."""
    troubles = [trouble for trouble in troubles if trouble.bad.any()]
    tests = sum(patterns.comparisons(factors, trouble.among) for trouble in troubles)
    return [(it, pattern) for it in troubles for pattern in patterns.find(factors, it.among, it.bad, tests)], tests


def answer(case: Case) -> Answer:
    history, result, troubles = case.history, Answer(number=6), troubles_of(case.history)
    for trouble in troubles:
        note = f"{share(trouble.bad.sum() / max(trouble.among.sum(), 1))} of {some(trouble.among.sum(), 'task')}"
        label, exhibit = trouble.verb.capitalize(), case.exhibit(trouble.verb.capitalize(), trouble.bad)
        result.figures.append(Figure(label=label, value=f"{trouble.bad.sum():,}", note=note, exhibit=exhibit))
    ended = max(trouble.among.sum() for trouble in troubles)
    if ended < _FEWEST_ENDED:
        return result.conclude(Verdict.THIN, f"Only {some(ended, 'task')} ended; {_FEWEST_ENDED} are needed.")
    if not any(trouble.bad.any() for trouble in troubles):
        return result.conclude(Verdict.CLEAN, "No task failed or passed its deadline.")

    factors = factors_of(history)
    found, tests = search(factors, troubles)
    result.figures.append(Figure(label="Groups compared", value=f"{tests:,}", note=f"{len(found)} stood out"))
    if found:
        _report(case, found, tests, result)
    result.tables.append(_rates(factors, troubles))
    worst = max(troubles, key=lambda trouble: trouble.bad.sum())
    hours = next(factor for factor in factors if factor.kind is Kind.HOUR)
    sizes, hits = (np.bincount(hours.codes[tasks], minlength=24) for tasks in (worst.among, worst.bad))
    if (sizes > 0).sum() >= 6:
        marked = {pattern.code for trouble, pattern in found if pattern.factor is hours and trouble is worst}
        result.chart = charts.by_hour(f"Rate of {worst.noun}s by hour (UTC)", hits, sizes, marked)
    result.notes.append(
        f"Each group is tested against the other tasks (Fisher’s exact test), allowing for all {tests:,} comparisons: "
        f"with no real pattern, one would show at most {patterns.FALSE_ALARMS:.0%} of the time. The test takes tasks "
        "to be independent, so one outage can make whoever was busy then stand out. A pattern is not yet a cause."
    )
    return result.conclude(Verdict.CLEAN, "No workload, parameter, size, hour or weekday stands out from chance.")


def _report(case: Case, found: list[tuple[Trouble, Pattern]], tests: int, result: Answer) -> None:
    rows, paragraphs = [], []
    found = sorted(found, key=lambda pair: -_rate(*pair))
    cured = case.history.held_by_word | within_a_newer_deadline(case)
    by_noun: dict[str, list[Pattern]] = {}
    fixed: list[Pattern] = []
    hit_by_noun: dict[str, Mask] = {}
    for number, (trouble, pattern) in enumerate(found, 1):
        group = pattern.members & trouble.among
        hits, rate = group & trouble.bad, _rate(trouble, pattern)
        counted, elsewhere = f"{hits.sum():,} of {group.sum():,}", share(pattern.rate_elsewhere)
        is_fixed = trouble.is_hang and _is_fixed(pattern, group, hits, cured)
        note = " ".join(filter(None, [_FIXED if is_fixed else "", _episode(case.history, hits), _companions(pattern)]))
        cells = [str(pattern), f"{counted} {trouble.verb}", share(rate), elsewhere, _chance(pattern, tests)]
        exhibit = case.exhibit(f"Pattern {number}: {trouble.verb}", hits)
        rows.append(Row(cells=cells, note=note, exhibit=exhibit, tone="bad" if rate > 0.5 and not is_fixed else ""))
        if is_fixed:  # by our own settings, so there is nothing to ask of the provider
            fixed.append(pattern)
            continue
        by_noun.setdefault(trouble.noun, []).append(pattern)
        hit_by_noun[trouble.noun] = hits | hit_by_noun.get(trouble.noun, False)
        paragraphs.append(
            f"With {pattern}, {counted} tasks {trouble.verb} ({share(rate)}), against {elsewhere} of the others.\n"
            + _examples(case.history, hits)
        )
        # Where two values cover the very same tasks, the evidence is as good for one as for the other.
        twins = [other for other in pattern.companions if (other.members == pattern.members)[trouble.among].all()]
        for each in (pattern, *twins):
            if each.factor.kind in (Kind.VALUE, Kind.WORKLOAD) and not trouble.is_hang:
                result.patterns.append((each.factor.name, each.factor.labels[each.code]))
            if each.factor.kind is Kind.WORKLOAD and trouble.is_hang:
                _own_profile(case, each.factor.labels[each.code], result)
    columns = ["Group", "Tasks", "Rate", "Elsewhere", "By chance"]
    result.tables.append(Table(title="Groups that stand out", columns=columns, rows=rows[:_SHOWN_AT_ONCE]))
    result.tables.append(Table(title="More that stand out", columns=columns, rows=rows[_SHOWN_AT_ONCE:], folded=True))
    for noun, its_patterns in by_noun.items():
        cost = case.costs.spelled(hit_by_noun[noun])
        result.add_finding(f"{noun.capitalize()}s follow {_named(its_patterns)}.", cost, of=f"Those {noun}s")
    if by_noun:
        result.letter = _letter(case.history, paragraphs)
    else:
        result.conclude(Verdict.FIXED, f"Hangs followed {_named(fixed)}, under settings that have since been changed.")


def _is_fixed(pattern: Pattern, group: Mask, hits: Mask, cured: Mask) -> bool:
    """Whether the group would no longer stand out, without the hangs that today's settings would have spared it."""
    left = (hits & ~cured).sum()
    return bool(left < max(patterns.FEWEST_HITS, pattern.rate_elsewhere * group.sum()))


def _letter(history: History, paragraphs: list[str]) -> str:
    sent = history.sent[history.started | history.failed | (history.attempt > 1)]
    first, last = _date(sent.min()), _date(sent.max())
    opening = f"Of the {some(len(sent), 'task')} that we sent from {first} to {last} (UTC), these stand out."
    closing = "Could you look at these tasks, and tell us whether the requests or the service are at fault?"
    return "\n\n".join([opening, *paragraphs, closing])


def _rate(trouble: Trouble, pattern: Pattern) -> float:
    return float(trouble.bad[pattern.members & trouble.among].mean())


def _named(found: list[Pattern]) -> str:
    """Such as "model = a, b and 3 more"."""
    first = found[:_NAMED_IN_SUMMARY]
    later = [it.factor.labels[it.code] if it.factor is last.factor else str(it) for last, it in pairwise(first)]
    more = [f"{len(found) - len(first)} more"] if len(found) > len(first) else []
    return listed([str(first[0]), *later, *more])


def _own_profile(case: Case, workload: str, result: Answer) -> None:
    if assignment.assigned(case.definition, workload):
        return  # question 7 looks at that profile
    if proposal := deadline.propose_longer(case, case.target(workload)):
        proposal.title = f"Give {workload} a profile of its own"
        result.proposals.append(proposal)


def _date(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%d}"


def _episode(history: History, hits: Mask) -> str:
    """A warning, if most of a pattern's tasks were sent on one day."""
    days, counts = np.unique(history.sent[hits] // 86400, return_counts=True)
    if counts.max() < _ONE_DAY * hits.sum() or np.ptp(history.sent) < 2 * 86400:
        return ""
    return f"{counts.max():,} of them were on {_date(days[counts.argmax()] * 86400)}, so it may be one episode."


def _companions(pattern: Pattern) -> str:
    names = [str(other) for other in pattern.companions[:3]]
    return f"The same tasks make {listed(names)} stand out." if names else ""


def _chance(pattern: Pattern, tests: int) -> str:
    """How rarely chance alone would give this pattern, allowing for the number of comparisons."""
    chance = math.exp(pattern.log_p) * tests
    if chance < 1e-6:
        return "<1 in a million"
    to_one_digit = float(f"{1 / chance:.1g}")
    return f"1 in {to_one_digit:,.0f}"


def _examples(history: History, hits: Mask) -> str:
    attempts = Attempt.objects.filter(task_id__in=history.ids[hits][-200:].tolist(), number=1).order_by("-task_id")
    rows = list(attempts.values_list("provider_task_id", "error_code", Coalesce("accepted_at", "created_at")))
    lines = [f"  {id}, sent {at:%Y-%m-%d %H:%M:%S} UTC" for id, _, at in rows if id][:_EXAMPLES]
    codes = [code for code, _ in Counter(code for _, code, _ in rows if code).most_common(3)]
    if lines:
        lines.insert(0, "For example:")
    if codes:
        lines.insert(0, f"Error codes: {', '.join(codes)}.")
    return "\n".join(lines)


def _rates(factors: list[Factor], troubles: list[Trouble]) -> Table:
    """The largest groups of each factor. A number with many values is shown by its bands."""
    banded, rows = {factor.name for factor in factors if factor.kind is Kind.BAND}, []
    for factor in sorted(factors, key=lambda factor: factor.kind is Kind.VALUE):
        if factor.kind is Kind.HOUR or (factor.kind is Kind.VALUE and factor.name in banded):
            continue
        sizes = np.bincount(factor.codes, minlength=len(factor.labels) + 1)[:-1]
        for code in np.sort(np.argsort(-sizes, kind="stable")[:_VALUES_IN_RATES]):
            if patterns.SMALLEST_GROUP <= sizes[code] < len(factor.codes):
                groups = [trouble.bad[(factor.codes == code) & trouble.among] for trouble in troubles]
                rates = [share(group.mean()) if group.size else "—" for group in groups]
                rows.append(Row(cells=[factor.phrase(code), f"{sizes[code]:,}", *rates]))
    columns = ["Group", "Tasks", *(trouble.verb.capitalize() for trouble in troubles)]
    return Table(title="Rates in the largest groups", columns=columns, rows=rows[:_MOST_RATES], folded=True)
