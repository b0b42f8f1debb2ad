"""3. Are the two clocks apart? A read's timeout should be well above real reply times, and well below the deadline."""

import math

import numpy as np

from tasks_app.common.durations import spoken
from tasks_app.review.analysis import charts
from tasks_app.review.analysis.case import Case, Target
from tasks_app.review.analysis.history import Floats
from tasks_app.review.analysis.statistics import round_up
from tasks_app.review.phrases import share, some
from tasks_app.review.report import Answer, Figure, Forecast, Measure, Proposal, Verdict
from tasks_app.rules.profile import LONGEST_CALL

_FEWEST_READS = 50
_FEWEST_TIMEOUTS = 5
_TOLERABLE = 0.01
_OF_THE_DEADLINE = 0.25  # the most that a proposed timeout may be
_TOO_CLOSE = 0.5


def answer(case: Case) -> Answer:
    history, result, main = case.history, Answer(number=3), case.targets[0]
    _, seconds, timed_out = history.timed_reads
    answered, (timeouts, reads) = seconds[~timed_out], history.timed_out_reads
    made = some(reads, "read or list", "reads and lists") if history.lists.made else some(reads, "read")
    result.figures = [
        Figure(
            label="Reads that timed out",
            value=f"{timeouts:,.0f}",
            note=f"{share(timeouts / max(reads, 1))} of {made}",
            exhibit=case.exhibit("A read timed out", history.read_timeouts > 0),
        )
    ]
    if answered.size:
        median, slow = np.quantile(answered, (0.5, 0.99))
        result.figures.append(Figure(label="Reply time", value=spoken(median), note=f"99% within {spoken(slow)}"))
        lines = [(main.profile.read_timeout, "timeout", "warn"), (main.profile.deadline, "deadline", "neutral")]
        result.chart = charts.over_reply_times(answered, lines)
    timeout, deadline = spoken(main.profile.read_timeout), spoken(main.profile.deadline)
    result.figures.append(Figure(label=f"Read timeout{main.suffix}", value=timeout, note=f"the deadline is {deadline}"))
    if len(seconds) < _FEWEST_READS:
        timed = some(len(seconds), "timed read or list", "timed reads and lists") if history.lists.made else ""
        counted = timed or some(len(seconds), "read")
        return result.conclude(Verdict.THIN, f"Only {counted} so far; {_FEWEST_READS} are needed.")
    for target in case.targets:
        _review(case, target, result)
    return result.conclude(Verdict.CLEAN, f"Reads keep within the {timeout} timeout, which is far from the deadline.")


def _review(case: Case, target: Target, result: Answer) -> None:
    task_indexes, seconds, timed_out = case.history.timed_reads
    mine, limit = target.tasks[task_indexes], target.profile.read_timeout
    seconds, timed_out = seconds[mine], timed_out[mine]
    if len(seconds) < _FEWEST_READS:
        return
    answered, often = seconds[~timed_out], max(_FEWEST_TIMEOUTS, _TOLERABLE * len(seconds))
    # A read that was cut off sooner, under an earlier profile, says nothing against today's timeout.
    cut_off = seconds >= 0.99 * limit
    ceiling = min(LONGEST_CALL, target.profile.deadline * _OF_THE_DEADLINE)
    if cut_off.sum() >= often:
        finding = (
            f"{cut_off.sum():,} of {some(len(seconds), 'read')}{target.suffix} ran into the timeout of {spoken(limit)}."
        )
        if not answered.size or (answered > limit / 2).sum() < max(_FEWEST_TIMEOUTS, cut_off.sum() / 10):
            result.add_finding(
                f"{finding} Hardly any reply was slow, so these look like outages that no timeout would fix."
            )
        elif ceiling < 1.5 * limit:
            result.add_finding(f"{finding} A longer timeout would come too close to the deadline, so raise that first.")
        else:
            result.add_finding(
                f"{finding} Many answered reads came close to it, so the provider is slow rather than down."
            )
            result.proposals.append(_longer(target, finding, seconds, timed_out, ceiling))
    elif limit >= _TOO_CLOSE * target.profile.deadline:
        finding = f"One slow read{target.suffix} could use {share(limit / target.profile.deadline)} of the deadline."
        result.add_finding(finding)
        if answered.size and (shorter := round_up(4 * float(np.quantile(answered, 0.999)))) <= ceiling:
            result.proposals.append(_shorter(target, finding, seconds, timed_out, shorter))
    elif timed_out.sum() >= often:
        result.conclude(Verdict.FIXED, f"{some(timed_out.sum(), 'read')} timed out, under a shorter timeout than now.")


def _longer(target: Target, finding: str, seconds: Floats, timed_out: np.ndarray, ceiling: float) -> Proposal:
    """Proposes a longer timeout.

    Nobody saw when a cut-off read would have returned, so an exponential tail is fitted.
    """
    limit = target.profile.read_timeout
    tail = seconds > limit / 2
    mean_excess = (seconds[tail] - limit / 2).sum() / (tail & ~timed_out).sum()
    needed = limit + mean_excess * math.log(max(timed_out.mean() / (_TOLERABLE / 10), 1))
    timeout = min(round_up(max(needed, 2 * limit)), ceiling)
    left = np.exp(-(timeout - seconds[timed_out]).clip(0) / mean_excess).sum() + (seconds[~timed_out] > timeout).sum()
    before = (seconds >= 0.99 * limit).sum()
    return target.propose(
        f"Give a read {spoken(timeout)}",
        {"read_timeout": timeout},
        finding=finding,
        replay=f"Of these {some(len(seconds), 'read')}, about {left:,.0f} would have timed out in place of {before:,}.",
        sureness=f"That assumes the replies that were cut off tail away as the slow answered ones do. The evidence "
        f"itself allows anything from 0 to {before:,}.",
        forecasts=[Forecast(measure=Measure.READ_TIMEOUTS, before=before / len(seconds), after=left / len(seconds))],
    )


def _shorter(target: Target, finding: str, seconds: Floats, timed_out: np.ndarray, timeout: float) -> Proposal:
    after = timed_out | (seconds > timeout)
    return target.propose(
        f"Give a read {spoken(timeout)}",
        {"read_timeout": timeout},
        finding=finding,
        replay=f"Of these {some(len(seconds), 'read')}, {after.sum():,} would have timed out in place of "
        f"{timed_out.sum():,}, and a read that hangs would be repeated well before the deadline.",
        forecasts=[Forecast(measure=Measure.READ_TIMEOUTS, before=timed_out.mean(), after=after.mean())],
    )
