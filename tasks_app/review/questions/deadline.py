"""7. Was the deadline realistic? A false timeout is a task that is unfinished at its deadline and then succeeds."""

import bisect

import numpy as np

from tasks_app.common.durations import spoken
from tasks_app.review.analysis import charts
from tasks_app.review.analysis.case import Case, Target
from tasks_app.review.analysis.durations import Durations
from tasks_app.review.analysis.history import History, Mask
from tasks_app.review.analysis.replay import Replay
from tasks_app.review.analysis.statistics import round_up, wilson
from tasks_app.review.phrases import share, some
from tasks_app.review.questions.incidents import unwatched, within_a_newer_deadline
from tasks_app.review.report import Answer, Figure, Forecast, Measure, Proposal, Verdict
from tasks_app.rules.statuses import Flag

_FEWEST_SUCCESSES = 10
_FEWEST_LATE = 3
_TOLERABLE = 0.01
_AIM = 0.002
_MARGIN = 1.5
_FAR_TOO_LONG = 10  # times the slowest success


def false_timeouts(history: History, tasks: Mask, durations: Durations, deadline: float) -> float:
    """How many of these tasks' successes would have come after this deadline."""
    successes = tasks & history.succeeded & history.finished
    # The read at the deadline leaves a moment after it. What that read found is what counted.
    high = np.where(history.false_timeout, history.high, np.minimum(history.high, history.deadline - 0.01))
    return durations.longer_than(deadline, np.minimum(history.low, high)[successes], high[successes])


def answer(case: Case) -> Answer:
    history, result = case.history, Answer(number=7)
    late, successes = history.false_timeout, int(history.succeeded.sum())
    overdue = history.fired & history.open
    result.figures = [
        Figure(
            label="False timeouts",
            value=f"{late.sum():,}",
            note=f"{share(late.sum() / max(successes, 1))} of {some(successes, 'success', 'successes')} came late",
            exhibit=case.exhibit("Passed the deadline, then succeeded", late),
        ),
        Figure(
            label="Past the deadline now",
            value=f"{overdue.sum():,}",
            note="with no ending seen",
            exhibit=case.exhibit("Past the deadline, with no ending seen", overdue),
        ),
    ]
    if held := int(history.held_by_word.sum()):
        label, note = "Held up by a word", "ended in time, under a word that was mapped later"
        exhibit = case.exhibit(label, history.held_by_word)
        result.figures.append(Figure(label=label, value=f"{held:,}", note=note, exhibit=exhibit))
    shown, proposed = case.targets[0], None
    for target in case.targets:
        if proposal := propose_longer(case, target) or _propose_shorter(case, target):
            overran = target.tasks & history.fired
            result.add_finding(proposal.finding, case.costs.spelled(overran), of="The tasks that passed it")
            result.proposals.append(proposal)
            if not proposed:  # the chart is of the first target that has a proposal
                shown, proposed = target, proposal.edits[0].after
    deadline = shown.profile.deadline
    if durations := shown.durations:
        slow, (low, high) = durations.stated_quantile(0.99), durations.quantile_bounds(0.99)
        note = f"between {spoken(low)} and {spoken(high)} by the reads"
        result.figures.append(Figure(label=f"99% finish within{shown.suffix}", value=spoken(slow), note=note))
        lines = [(deadline, "deadline", "warn")]
        if proposed:
            lines.append((proposed, "proposed", "good"))
        result.chart = charts.over_durations(durations, lines=lines, late=deadline)

    unknown = sum(int((unwatched(history) & history.fired & target.tasks).sum()) for target in case.targets)
    if unknown > max(_FEWEST_LATE - 1, _TOLERABLE * history.started.sum()):
        sentence = f"{some(unknown, 'task')} passed the deadline and then went unread, so late finishes were not seen."
        result.notes.append(f"{sentence} Recheck them, or add follow-up reads.")
        result.conclude(Verdict.THIN, sentence)
    if successes < _FEWEST_SUCCESSES:
        needed = f"Only {some(successes, 'task')} succeeded; {_FEWEST_SUCCESSES} are needed."
        return result.conclude(Verdict.THIN, needed)
    cured = late & within_a_newer_deadline(case)
    if cured.any() and (late & ~cured).sum() < max(_FEWEST_LATE, _TOLERABLE * successes):
        sentence = f"{some(cured.sum(), 'task')} timed out falsely, under a shorter deadline than the present one."
        return result.conclude(Verdict.FIXED, sentence)
    if late.sum() > _TOLERABLE * successes:
        return result.conclude(Verdict.THIN, _why_no_proposal(case, late & ~cured))
    in_time = share(1 - late.sum() / successes)
    return result.conclude(Verdict.CLEAN, f"{in_time} of the successes came within the deadline of {spoken(deadline)}.")


def _why_no_proposal(case: Case, late: Mask) -> str:
    """Says what is missing, where successes came late and yet no longer deadline is proposed."""
    counted = f"{some(late.sum(), 'success', 'successes')} came late"
    if late.sum() < _FEWEST_LATE:
        return f"{counted}: too few to set a deadline by."
    for target in case.targets:
        successes = (target.tasks & case.history.succeeded).sum()
        if successes >= _FEWEST_SUCCESSES and (target.tasks & late).sum() >= _FEWEST_LATE:
            return f"{counted}, but the reads do not show that the work took longer than the present deadline."
    needed = f"{_FEWEST_SUCCESSES} successes with {_FEWEST_LATE} late ones"
    return f"{counted}, but no one profile has the {needed} that are needed to set a deadline."


def longer_deadline(case: Case, target: Target) -> float | None:
    """A better deadline, if the present one is too short: half as long again as all but the slowest successes took."""
    history, durations = case.history, target.durations
    successes = int((target.tasks & history.succeeded).sum())
    if not durations or successes < _FEWEST_SUCCESSES:
        return None

    def late(deadline: float) -> float:
        return false_timeouts(history, target.tasks, durations, deadline)

    if late(target.profile.deadline) < max(_FEWEST_LATE - 0.5, _TOLERABLE * successes):
        return None
    times = np.append(durations.edges, history.high[target.tasks & history.finished].max())
    enough = bisect.bisect_left(times, True, key=lambda seconds: late(seconds) <= max(_AIM * successes, 0.25))
    return round_up(_MARGIN * max(times[min(enough, len(times) - 1)], target.profile.deadline))


def propose_longer(case: Case, target: Target) -> Proposal | None:
    deadline = longer_deadline(case, target)
    if not deadline or not target.durations:
        return None
    history = case.history
    late = round(false_timeouts(history, target.tasks, target.durations, target.profile.deadline))
    successes = (target.tasks & history.succeeded).sum()
    finding = (
        f"The deadline{target.suffix} of {spoken(target.profile.deadline)} is too short: {late:,} of "
        f"{some(successes, 'success', 'successes')} ({share(late / successes)}) took longer."
    )
    return _propose(case, target, target.durations, deadline, finding)


def _propose_shorter(case: Case, target: Target) -> Proposal | None:
    """Proposes a shorter deadline, only where tasks hung and were flagged long after any success would have come.

    A task that is still inside its deadline is no proof, since it may be a slow success that has yet to be seen.
    """
    history, successes = case.history, target.tasks & case.history.succeeded & case.history.finished
    if not target.durations or successes.sum() < 5 * _FEWEST_SUCCESSES:
        return None
    slowest = float(history.high[successes].max())
    deadline = round_up(max(3 * slowest, 4 * target.profile.read_timeout))
    hung = target.tasks & history.fired & ~history.finished & (history.low > deadline)
    hung &= ~history.flagged(Flag.NEEDS_INPUT)
    if hung.sum() < _FEWEST_LATE or target.profile.deadline < max(_FAR_TOO_LONG * slowest, 2 * deadline):
        return None
    finding = (
        f"{some(hung.sum(), 'task')}{target.suffix} hung, and a hang is flagged only after "
        f"{spoken(target.profile.deadline)}, though no success took over {spoken(slowest)}."
    )
    proposal = _propose(case, target, target.durations, deadline, finding)
    sooner = f"flagged after {spoken(deadline)} in place of {spoken(target.profile.deadline)}"
    proposal.replay = f"The {some(hung.sum(), 'task')} that hung would have been {sooner}. {proposal.replay}"
    return proposal


def _propose(case: Case, target: Target, durations: Durations, deadline: float, finding: str) -> Proposal:
    history, tasks = case.history, target.tasks
    before, after = (false_timeouts(history, tasks, durations, it) for it in (target.profile.deadline, deadline))
    now = Replay(target.profile, durations)
    new = Replay(target.profile.model_copy(update={"deadline": deadline}), durations)
    successes = tasks & history.succeeded & history.finished
    count, at_most = int(successes.sum()), int((history.high[successes] > deadline).sum())
    sureness = f"Up to {share(wilson(at_most, count)[1])} of later successes could still come late (95% confidence)."
    if unfinished := int((tasks & history.fired & history.open).sum()):
        sureness += f" That leaves out {some(unfinished, 'task')} past the deadline with no ending yet."
    forecasts = [Forecast(measure=Measure.FALSE_TIMEOUTS, before=round(before) / count, after=after / count)]
    reads = ""
    if not target.is_read_by_lists:
        reads = f", and {new.reads:.1f} reads a task in place of {now.reads:.1f}"
        forecasts.append(Forecast(measure=Measure.READS, before=now.reads, after=new.reads))
    return target.propose(
        f"Set the deadline to {spoken(deadline)}",
        {"deadline": deadline},
        finding=finding,
        replay=f"On these {some((tasks & history.finished).sum(), 'task')} this would have meant "
        f"{some(after, 'false timeout')} in place of {before:,.0f}{reads}.",
        sureness=sureness,
        forecasts=forecasts,
    )
