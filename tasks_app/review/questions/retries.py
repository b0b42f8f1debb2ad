"""4. Were the retry decisions sound?"""

import math
import statistics
from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

from django.db.models import QuerySet
from django.db.models.functions import Coalesce

from tasks_app.common.durations import spoken
from tasks_app.common.text import folded
from tasks_app.models import Attempt, Decision
from tasks_app.models.tasks import TaskQuerySet
from tasks_app.review.analysis.case import Case, Target
from tasks_app.review.analysis.history import History, Mask
from tasks_app.review.analysis.statistics import Fisher, round_up, wilson
from tasks_app.review.phrases import share, some
from tasks_app.review.report import Answer, Figure, Forecast, Measure, Row, Table, Verdict
from tasks_app.rules.roles import AUTOMATIC, Action
from tasks_app.rules.statuses import ErrorKind, Status

_FEWEST_RETRIES = 10
_FEWEST_TASKS = 5
_OFTEN = 0.3  # the lower end of a rate of success that makes retrying worth it
_MOST_CODES = 12
_MOST_ATTEMPTS = 10


class Retry(NamedTuple):
    task: int
    number: int  # of the new attempt
    code: str  # of the failure before it
    waited: float
    helped: bool


def _attempts_tried(tasks: TaskQuerySet) -> QuerySet[Attempt]:
    """The tasks' attempts, less those that expired in the queue, whose error says nothing of the work."""
    return Attempt.objects.filter(task__in=tasks).exclude(status=Status.EXPIRED, accepted_at=None)


def retries_in(history: History) -> list[Retry]:
    """The retries whose outcome is known. The wait is as the provider saw it, so it includes time in the queue."""
    attempts = _attempts_tried(history.tasks.filter(attempt__gt=1)).order_by("task_id", "number")
    attempts = attempts.annotate(sent_at=Coalesce("accepted_at", "created_at"))
    rows = attempts.values_list("task_id", "number", "status", "error_code", "sent_at", "ended_at", named=True)
    return [
        Retry(
            new.task_id,
            new.number,
            old.error_code,
            (new.sent_at - (old.ended_at or new.sent_at)).total_seconds(),
            new.status == Status.SUCCEEDED,
        )
        for old, new in pairwise(rows)
        if old.task_id == new.task_id and new.ended_at and new.status not in (Status.CANCELLED, Status.ABANDONED)
    ]


def _last_attempts(history: History, tasks: Mask) -> list[tuple[int, int]]:
    return list(zip(history.ids[tasks].tolist(), history.attempt[tasks].tolist(), strict=True))


def _cost_of(case: Case, retries: list[Retry]) -> str:
    """What the retries themselves cost, without the attempts before them."""
    return case.costs.spelled_attempts((retry.task, retry.number) for retry in retries)


def answer(case: Case) -> Answer:
    history, result, retries = case.history, Answer(number=4), retries_in(case.history)
    tries = Decision.objects.filter(task__in=history.tasks, action__in=(Action.RETRY, Action.RESUBMIT), allowed=False)
    tries = tries.exclude(status=Status.PENDING)  # it had not started, so no deadline made it look dead
    early = list(tries.filter(code="not_terminal").exclude(actor=AUTOMATIC.name).values_list("task_id", flat=True))
    stopped = history.among(early)
    resubmitted = history.among(history.tasks.exclude(resubmitted_as=None).values_list("pk", flat=True))
    twice, saved = case.costs.done_twice(resubmitted), int((stopped & history.succeeded).sum())
    twice_cost = case.costs.spelled_attempts(_last_attempts(history, twice))
    helped = sum(retry.helped for retry in retries)
    result.figures = [
        Figure(
            label="Retries",
            value=f"{len(retries):,}",
            note=f"{helped:,} helped",
            exhibit=case.exhibit("Retried", history.among(retry.task for retry in retries)),
            cost=_cost_of(case, retries),
        ),
        Figure(
            label="Refused as unfinished",
            value=f"{len(early):,}",
            note=f"{some(saved, 'task')} then succeeded",
            exhibit=case.exhibit("A retry or resubmit was refused as unfinished", stopped),
        ),
        Figure(
            label="Done twice",
            value=f"{twice.sum():,}",
            note=f"of {some(resubmitted.sum(), 'resubmit')}",
            exhibit=case.exhibit("Resubmitted, and then succeeded after all", twice),
            tone="bad" if twice.any() else "",
            cost=twice_cost,
        ),
    ]
    if twice.any():
        result.add_finding(
            f"{some(twice.sum(), 'task')} succeeded after being resubmitted, so the work was ordered twice.",
            twice_cost,
            of="That",
        )
    if stopped.sum() >= _FEWEST_TASKS:
        result.add_finding(
            f"People tried to run {some(stopped.sum(), 'unfinished task')} again. The gate refused, and {saved:,} then "
            "succeeded. Question 7 says whether the deadline makes them look dead too soon."
        )
    _by_code(case, retries, result)
    for target in case.targets:
        mine = set(history.ids[target.tasks].tolist())
        allowed = [
            it for it in retries if it.task in mine and case.definition.errors.kind(it.code) is not ErrorKind.PERMANENT
        ]
        _attempts(target, allowed, result)
        _backoff(target, allowed, result)
    if len(retries) >= _FEWEST_RETRIES:
        return result.conclude(Verdict.CLEAN, f"{helped:,} of {len(retries):,} retries helped. No work was done twice.")
    if retries or history.finished.sum() < _FEWEST_RETRIES:
        return result.conclude(Verdict.THIN, "No work was done twice, but there are too few retries to judge them.")
    return result.conclude(Verdict.CLEAN, "Nothing was retried, and no work was done twice.")


def _by_code(case: Case, retries: list[Retry], result: Answer) -> None:
    """Tabulates the retries by error code, and proposes a class for a code that never or often gets through."""
    groups: dict[str, list[Retry]] = defaultdict(list)
    for retry in retries:
        groups[folded(retry.code)].append(retry)
    errors, rows = case.definition.errors, []
    vain = sum(not retry.helped for retry in retries)
    for group in sorted(groups.values(), key=len, reverse=True)[:_MOST_CODES]:
        code, helped, tasks = group[0].code.strip(), sum(it.helped for it in group), {it.task for it in group}
        kind, (least, most) = errors.kind(code), wilson(helped, len(group))
        cells = [code or "(no code)", kind, f"{len(group):,}", f"{helped:,}", f"{share(least)} to {share(most)}"]
        exhibit, cost = case.exhibit("Retried after one error code", case.history.among(tasks)), _cost_of(case, group)
        rows.append(Row(cells=cells, exhibit=exhibit, cost=cost))
        if len(group) < _FEWEST_RETRIES or len(tasks) < _FEWEST_TASKS:
            continue
        never = f"None of {len(group):,} retries after {code or 'a failure with no code'} helped."
        if not helped and kind is ErrorKind.PERMANENT:
            result.conclude(Verdict.FIXED, f"{never} It is now classed as permanent.")
        elif not helped:
            result.add_finding(never, cost, of="They")
        if not code or "*" in code:
            continue  # no entry in a list would match just this
        if not helped and kind is not ErrorKind.PERMANENT:
            rest = [each for each in errors.transient if folded(each) != folded(code)]
            after = (vain - len(group)) / max(len(retries) - len(group), 1)
            proposal = case.propose(
                f"Class {code} as permanent",
                {"errors.permanent": [*errors.permanent, code], "errors.transient": rest},
                finding=never,
                replay=f"This would have meant {vain - len(group):,} retries in vain in place of {vain:,}, and no "
                "success lost.",
                sureness=f"With none in {len(group):,}, the true chance is below {share(most)} (95% confidence).",
                caution="Retry is then refused for new failures with this code. Resubmit stays possible.",
                forecasts=[Forecast(measure=Measure.VAIN_RETRIES, before=vain / len(retries), after=after)],
            )
            result.proposals.append(proposal)
        elif least >= _OFTEN and kind is ErrorKind.UNCLASSIFIED:
            _propose_transient(case, code, helped, len(group), result)
    if rows:
        columns = ["Error code", "Class now", "Retries", "Helped", "Likely chance"]
        result.tables.append(Table(title="Retries by error code", columns=columns, rows=rows))


def unclassified(history: History) -> tuple[list[str], int]:
    """The codes of the failed attempts that have no class, and how many attempts failed in all."""
    failed = list(_attempts_tried(history.tasks).filter(error_kind__gt="").values_list("error_kind", "error_code"))
    return [code for kind, code in failed if kind == ErrorKind.UNCLASSIFIED], len(failed)


def _propose_transient(case: Case, code: str, helped: int, tries: int, result: Answer) -> None:
    codes, failures = unclassified(case.history)
    left, failures = sum(folded(each) != folded(code) for each in codes), max(failures, 1)
    automatic = any(target.profile.auto_retry for target in case.targets)
    condition = "The profile has auto_retry on, so" if automatic else "If a profile has auto_retry on,"
    proposal = case.propose(
        f"Class {code} as transient",
        {"errors.transient": [*case.definition.errors.transient, code]},
        finding=f"{helped:,} of {tries:,} retries after {code} helped.",
        replay=f"This would have meant {left:,} unclassified failures in place of {len(codes):,}.",
        caution=f"{condition} such failures are then retried, and billed, with nobody asked.",
        forecasts=[Forecast(measure=Measure.UNCLASSIFIED, before=len(codes) / failures, after=left / failures)],
        optional=True,
    )
    result.proposals.append(proposal)


def _attempts(target: Target, retries: list[Retry], result: Answer) -> None:
    """Proposes fewer attempts where the later ones never help, or one more where the last still does."""
    limit, history = target.profile.max_attempts, target.case.history
    # A code that never gets through is a matter of its class, not of the number of attempts.
    hopeful = {folded(retry.code) for retry in retries if retry.helped}
    retries = [retry for retry in retries if folded(retry.code) in hopeful and retry.number <= limit]
    useful = max((retry.number for retry in retries if retry.helped), default=limit)
    beyond, last = [it for it in retries if it.number > useful], [it for it in retries if it.number == limit]
    vain, helped = sum(not retry.helped for retry in retries), sum(retry.helped for retry in last)
    spent = int((target.tasks & history.failed & (history.attempt == limit)).sum())
    if len(beyond) >= 2 * _FEWEST_RETRIES:
        finding = f"No attempt after number {useful}{target.suffix} helped, in {len(beyond):,} tries."
        result.add_finding(finding, _cost_of(target.case, beyond), of="They")
        after = (vain - len(beyond)) / (len(retries) - len(beyond))
        proposal = target.propose(
            f"Allow {useful} attempts",
            {"max_attempts": useful},
            finding=finding,
            replay=f"This would have meant {vain - len(beyond):,} retries in vain in place of {vain:,}, and no "
            "success lost.",
            sureness=f"The true chance is below {share(wilson(0, len(beyond))[1])} (95% confidence).",
            forecasts=[Forecast(measure=Measure.VAIN_RETRIES, before=vain / len(retries), after=after)],
        )
        result.proposals.append(proposal)
    elif spent >= _FEWEST_TASKS and last and wilson(helped, len(last))[0] >= _OFTEN and limit < _MOST_ATTEMPTS:
        gained = spent * helped / len(last)
        after = (vain + spent - gained) / (len(retries) + spent)
        proposal = target.propose(
            f"Allow {limit + 1} attempts",
            {"max_attempts": limit + 1},
            finding=f"The last attempt allowed still helped {helped:,} times in {len(last):,}.",
            replay=f"About {gained:,.0f} of the {some(spent, 'task')} that ran out of attempts would have succeeded.",
            sureness="That assumes one more attempt does as well as the last did.",
            caution="Each further attempt can be billed.",
            forecasts=[Forecast(measure=Measure.VAIN_RETRIES, before=vain / len(retries), after=after)],
            optional=True,
        )
        result.proposals.append(proposal)


def _backoff(target: Target, retries: list[Retry], result: Answer) -> None:
    """Compares the retries that came quickly with those that waited."""
    if len(retries) < 2 * _FEWEST_RETRIES:
        return
    middle = statistics.median_low(retry.waited for retry in retries)
    quick = [it for it in retries if it.waited <= 1.5 * middle]
    patient = [it for it in retries if it.waited > 1.5 * middle]
    if len(patient) < _FEWEST_RETRIES:
        return
    quick_hits, hits = sum(it.helped for it in quick), sum(it.helped for it in patient)
    chance = Fisher(len(retries)).at_least(hits, len(patient), hits + quick_hits, len(retries))
    if chance > math.log(0.01) or hits / len(patient) < 2 * quick_hits / len(quick):
        return
    delay = round_up(statistics.median(retry.waited for retry in patient if retry.helped))
    finding = (
        f"Retries{target.suffix} within {spoken(1.5 * middle)} helped {share(quick_hits / len(quick))} of the time, "
        f"and later ones {share(hits / len(patient))}."
    )
    cost, of = _cost_of(target.case, [it for it in quick if not it.helped]), "The quick ones that failed"
    if not target.profile.auto_retry:
        result.add_finding(f"{finding} Wait about {spoken(delay)} before pressing Retry.", cost, of)
    elif delay > target.profile.retry_delay:
        result.add_finding(finding, cost, of)
        vain, after = len(retries) - hits - quick_hits, 1 - hits / len(patient)
        proposal = target.propose(
            f"Wait {spoken(delay)} before a retry",
            {"retry_delay": delay, "retry_budget": max(target.profile.retry_budget, round_up(2 * delay))},
            finding=finding,
            replay=f"Of these {len(retries):,} retries, about {after * len(retries):,.0f} would have been in vain in "
            f"place of {vain:,}.",
            sureness="That assumes the wait is what made the difference.",
            forecasts=[Forecast(measure=Measure.VAIN_RETRIES, before=vain / len(retries), after=after)],
        )
        result.proposals.append(proposal)
