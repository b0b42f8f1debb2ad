"""Part of question 2: the "sooner" and "cheaper" schedules."""

from collections.abc import Callable

import numpy as np

from tasks_app.common.durations import spoken
from tasks_app.review.analysis import charts
from tasks_app.review.analysis.case import Case, Target
from tasks_app.review.analysis.durations import Durations
from tasks_app.review.analysis.history import Floats
from tasks_app.review.analysis.replay import Replay, reads_until
from tasks_app.review.analysis.tuning import Tuner
from tasks_app.review.phrases import some
from tasks_app.review.questions.deadline import longer_deadline
from tasks_app.review.questions.rate import Traffic
from tasks_app.review.report import Answer, Forecast, Measure, Proposal
from tasks_app.rules import schedule

SOONER, CHEAPER = "Notice sooner", "Read less"
_FIELDS = ("head_start", "initial_delay", "multiplier", "max_delay", "follow_up_interval", "deadline")
_FEWEST_FINISHED = 50
_LEAST_GAIN = 1.25  # in nineteen resamples of twenty
_WAIT_THAT_MATTERS = 0.5
# Beyond these, a better schedule is no longer just an offer.
_WASTEFUL_READS = 40
_SLUGGISH_WAIT = 5
_HARMLESS_WAIT = 0.03  # of the median duration: what a wasteful schedule may give up


def offer(case: Case, target: Target, traffic: Traffic, result: Answer) -> None:
    """Proposes a schedule that notices sooner and one that reads less, where they gain enough, and draws them."""
    history, durations = case.history, target.durations
    if not durations:
        return
    shown = [("Now", "neutral", target.profile)]
    if target.is_read_by_lists:
        _judge_lists(durations, result)
        shown = [("Alone", "neutral", target.profile)]
    elif durations.finished < _FEWEST_FINISHED:
        result.notes.append(f"Tuning needs {_FEWEST_FINISHED} finished tasks, and there are {durations.finished}.")
    elif (history.hints[target.tasks & history.finished] > 0).mean() > 0.5:
        result.notes.append("Most finishes were announced by the provider’s callback, so the schedule is not tuned.")
    else:
        now = Replay(target.profile, durations)
        deadline = longer_deadline(case, target) or target.profile.deadline
        tuner = Tuner(durations, target.profile.model_copy(update={"deadline": deadline}))
        most_load = traffic.growth_allowed() * max(history.reads[target.tasks & history.started].mean(), 1)
        sooner = tuner.sooner(now, most_load)
        if sooner and now.wait - sooner.wait >= _WAIT_THAT_MATTERS:
            sluggish = _is_sluggish(now.wait, durations)
            finding = f"A finish is noticed {spoken(now.wait)} late on average."
            if _add(result, _propose(target, SOONER, finding, now, sooner, Replay.wait_under), needed=sluggish):
                shown.append(("Sooner", "good", sooner.profile))
        harmless_wait = _HARMLESS_WAIT * durations.quantile(0.5) if now.reads > _WASTEFUL_READS else 0
        if cheaper := tuner.cheaper(now, harmless_wait):
            wasteful = now.reads > max(_WASTEFUL_READS, 2 * cheaper.reads)
            finding = f"A task costs {now.reads:.1f} reads on average."
            if _add(result, _propose(target, CHEAPER, finding, now, cheaper, Replay.reads_under), needed=wasteful):
                shown.append(("Cheaper", "info", cheaper.profile))
        if most_load < now.load:
            result.notes.append("The busiest minute is at the rate limit, so a schedule may not add any reads.")
    result.chart = charts.over_durations(durations, schedules=shown)
    result.notes.append(how_sure(durations))
    if sum(each.tasks.any() for each in case.targets) > 1:
        result.notes.append(
            "These tasks ran under several profiles. This tunes the busiest; pick a workload for another."
        )


def _is_sluggish(wait: float, durations: Durations) -> bool:
    return wait > max(durations.quantile(0.5), _SLUGGISH_WAIT)


def _judge_lists(durations: Durations, result: Answer) -> None:
    result.notes.append(
        "Lists read these tasks, and one goes when any task is due. A replay of one task's schedule would overstate "
        "both the calls and the wait, so the schedule is not tuned."
    )
    if durations.finished >= _FEWEST_FINISHED and _is_sluggish(wait := durations.observed_wait(), durations):
        result.add_finding(
            f"A finish is noticed {spoken(wait)} late on average. Shorter waits in the profile bring more lists, "
            "as far as the rate limit allows."
        )


def how_sure(durations: Durations) -> str:
    low, high = durations.quantile_bounds(0.5)
    never = f", and {durations.unfinished:,} that were not seen to finish" if durations.unfinished else ""
    return (
        f"Durations are estimated from {some(durations.finished, 'task')} known only to have finished between two reads"
        f"{never}. The median is about {spoken(durations.stated_quantile(0.5))}; the reads alone put it between "
        f"{spoken(low)} and {spoken(high)}."
    )


def _likely_range(replay: Replay, measure: Callable[[Replay, Floats], Floats]) -> tuple[float, float]:
    """The lowest and highest value to expect of a measure.

    Resampling covers chance. It cannot cover where between two reads the finishes lie, hence the stretching.
    """
    durations = replay.durations
    stretched = np.array([durations.stretched(factor) for factor in (1 / 1.1, 1, 1.1)])
    values = [*np.quantile(measure(replay, durations.resampled), (0.05, 0.95)), *measure(replay, stretched)]
    return min(values), max(values)


def _add(result: Answer, proposal: Proposal | None, *, needed: bool) -> bool:
    if proposal:
        proposal.optional = not needed
        result.proposals.append(proposal)
        if needed:
            result.add_finding(proposal.finding)
    return proposal is not None


def _propose(
    target: Target, title: str, finding: str, now: Replay, new: Replay, cost: Callable[[Replay, Floats], Floats]
) -> Proposal | None:
    """Proposes the new schedule, if its gain in `cost` stands up to resampling."""
    durations, masses = now.durations, now.durations.resampled
    if np.quantile(cost(now, masses) / np.maximum(cost(new, masses), 1e-9), 0.05) < _LEAST_GAIN:
        return None
    waits, reads = (_likely_range(new, measure) for measure in (Replay.wait_under, Replay.reads_under))
    hour = reads_until(new.profile, 3600)
    stuck = f"is read every {spoken(hour[-1] - hour[-2])}" if len(hour) > 1 and hour[-1] > 3600 else "is no longer read"
    longer = " The deadline is the one that question 7 proposes." if new.profile.deadline > now.profile.deadline else ""
    return target.propose(
        title,
        {name: getattr(new.profile, name) for name in _FIELDS},
        finding=finding,
        replay=f"On these {some(durations.finished, 'task')} a finish would have been noticed after {spoken(new.wait)} "
        f"in place of {spoken(now.wait)}, for {new.reads:.1f} reads a task in place of {now.reads:.1f}.",
        sureness=f"Allowing for chance, and for tasks a tenth quicker or slower, expect "
        f"{spoken(waits[0])} to {spoken(waits[1])}, and {reads[0]:.1f} to "
        f"{reads[1]:.1f} reads. A task stuck for an hour {stuck}, and none can cost more than "
        f"{some(schedule.most_reads(new.profile), 'read')}.{longer}",
        forecasts=[
            Forecast(measure=Measure.WAIT, before=now.wait, after=new.wait),
            Forecast(measure=Measure.READS, before=now.reads, after=new.reads),
        ],
    )
