"""2. Is the polling bounded, and sensible?"""

import numpy as np

from tasks_app.common.durations import spoken
from tasks_app.models import AuditEntry, Decision
from tasks_app.review.analysis.case import Case
from tasks_app.review.analysis.history import Mask
from tasks_app.review.phrases import share, some
from tasks_app.review.questions import lists, rate, running, schedules
from tasks_app.review.report import Answer, Figure, Row, Table, Verdict
from tasks_app.rules import schedule
from tasks_app.rules.roles import Action
from tasks_app.rules.statuses import Flag

_FEWEST_FINISHED = 20
_FLAG_IS_LATE_AFTER = 60  # seconds, beyond the last read's timeout


def answer(case: Case) -> Answer:
    history, result = case.history, Answer(number=2)
    _check_bounds(case, result)
    traffic = rate.Traffic(case)
    shows_a_cap = running.review(case, traffic, result)
    rate.review(case, traffic, result, shows_a_cap=shows_a_cap)
    target = case.targets[0]
    if durations := target.durations:
        reads = history.reads[target.tasks & history.finished]
        wait, most = spoken(durations.observed_wait()), f"{reads.max():,} at most"
        label = "Single reads a task" if history.listings[target.tasks].any() else "Reads a task"
        result.figures += [
            Figure(label=label + target.suffix, value=f"{reads.mean():.1f}", note=most),
            Figure(label="From finish to notice", value=wait, note="on average, estimated"),
        ]
    schedules.offer(case, target, traffic, result)
    lists.review(case, result)
    throttled, calls = history.throttled_calls
    result.figures.append(
        Figure(
            label="Answered with 429",
            value=f"{throttled:,.0f}",
            note=f"{share(throttled / max(calls, 1))} of {some(calls, 'call')}",
            exhibit=case.exhibit("A call was answered with 429", history.throttled > 0),
        )
    )
    finished = int(history.finished.sum())
    if finished < _FEWEST_FINISHED:
        return result.conclude(
            Verdict.THIN, f"Every bound has held so far, with only {some(finished, 'task')} finished."
        )
    return result.conclude(Verdict.CLEAN, "Every bound held, and the reads suit how long the tasks take.")


def _check_bounds(case: Case, result: Answer) -> None:
    """Checks that reads, deadlines and attempts kept to their profile, and adds a table of that."""
    history = case.history
    moved = _alive_at_a_move(case)
    decisions = Decision.objects.filter(task__in=history.tasks, allowed=True)
    restarts = decisions.filter(action__in=(Action.EXTEND, Action.CANCEL, Action.ABANDON))
    # Each of these starts a bounded watch of its own.
    renewed = moved | history.met_unknown_word | history.among(restarts.values_list("task_id", flat=True))
    cap = history.setting(lambda it: schedule.most_reads(it) + schedule.most_close_reads(it, it.result_grace))
    grace = history.setting(lambda profile: profile.read_timeout + profile.result_grace) + _FLAG_IS_LATE_AFTER
    overdue = np.where(history.open, history.age, history.low) > history.deadline + grace
    attempts = history.setting(lambda profile: profile.max_attempts)
    checks = {
        "Reads stayed within the cap": (
            (history.scheduled_reads > cap) & ~renewed,
            f"The most for one task was {history.scheduled_reads.max():,.0f}. "
            f"The profile’s cap is {schedule.most_reads(case.targets[0].profile):,}.",
            "went past the cap on reads",
        ),
        "The deadline raised its flag": (
            overdue & ~history.fired & ~history.flagged(Flag.RESULT_MISSING),
            f"It was raised on {some(history.fired.sum(), 'task')}.",
            "passed the deadline with no flag, as happens while no poller runs",
        ),
        "Attempts stayed within the limit": (
            (history.attempt > attempts) & ~moved,
            f"The most for one task was {history.attempt.max()}. The limit is {case.targets[0].profile.max_attempts}.",
            "went past the limit on attempts",
        ),
    }
    rows = []
    for bound, (broken, note, fault) in checks.items():
        if count := int(broken.sum()):
            result.add_finding(f"{some(count, 'task')} {fault}.")
        cells = [bound, f"No: {some(count, 'task')}" if count else "Yes"]
        rows.append(Row(cells=cells, note=note, exhibit=case.exhibit(fault, broken), tone="bad" if count else "good"))
    table = Table(title="Bounds, against the reads made", columns=["Bound", "Held"], rows=rows)
    table.folded = result.verdict is not Verdict.FINDING
    result.tables.append(table)


def _alive_at_a_move(case: Case) -> Mask:
    """The tasks that were alive when some were moved, and so may have run under another profile for a time."""
    history = case.history
    moves = AuditEntry.objects.filter(action="profile.tasks_moved").order_by("at").values_list("at", flat=True)
    times = np.array([at.timestamp() for at in moves])
    ends = np.where(history.finished, history.accepted + history.high, history.now)
    return np.searchsorted(times, ends, "right") > np.searchsorted(times, history.created)
