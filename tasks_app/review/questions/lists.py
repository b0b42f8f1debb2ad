"""Part of question 2: whether the provider's list works, or whether one would save calls."""

import numpy as np

from tasks_app.review.analysis.case import Case
from tasks_app.review.analysis.history import History
from tasks_app.review.phrases import share, some
from tasks_app.review.report import Answer, Figure, Verdict

_FEWEST_FAILURES = 5
_OFTEN = 0.2  # of the lists
_FEWEST_READS = 300
_MANY_AT_ONCE = 5  # jobs


def review(case: Case, result: Answer) -> None:
    if case.definition.list:
        _judge_the_list(case, result)
    else:
        _suggest_one(case.history, result)


def _judge_the_list(case: Case, result: Answer) -> None:
    history, lists = case.history, case.history.lists
    if not lists.made:
        return
    whose = "for all workloads; " if case.review.workload else ""
    note = f"{whose}they showed these tasks {some(history.listings.sum(), 'time')}"
    result.figures.append(Figure(label="Lists", value=f"{lists.made:,}", note=note))
    if lists.failed < max(_FEWEST_FAILURES, _OFTEN * lists.made):
        return
    finding = (
        f"{lists.failed:,} of {some(lists.made, 'list')} failed ({share(lists.failed / lists.made)}), "
        "so tasks were read one by one meanwhile."
    )
    if problem := case.provider.state.listing.problem:
        slow = lists.timed_out > lists.failed / 2
        remedy = "Ask for smaller pages, or raise read_timeout." if slow else "Check the definition's list."
        result.add_finding(f"{finding} The last one: {problem}. {remedy}")
    else:
        result.conclude(Verdict.FIXED, f"{finding} None is failing now.")


def _suggest_one(history: History, result: Answer) -> None:
    reads = history.scheduled_reads.sum()
    if reads >= _FEWEST_READS and (at_once := _open_at_once(history)) >= _MANY_AT_ONCE:
        result.notes.append(
            f"These tasks took {some(reads, 'read')}, each of one job, while about {at_once:,.0f} were open at once. "
            "If the provider can list its jobs, give its definition a list, and one call reads a page of them."
        )


def _open_at_once(history: History) -> float:
    """The mean number of jobs that were being watched, over the time in which any was."""
    order = np.argsort(history.accepted[history.finished])
    starts = history.accepted[history.finished][order]
    ends = starts + history.high[history.finished][order]
    covered_until = np.concatenate([[-np.inf], np.maximum.accumulate(ends)])[:-1]
    busy = (ends - np.maximum(starts, covered_until)).clip(0).sum()
    return float((ends - starts).sum() / busy) if busy else 0
