"""1. What kind of incident was it? Each slow or stuck task goes under one cause, or under none: time proves nothing."""

from typing import NamedTuple

import numpy as np

from tasks_app.common.durations import spoken
from tasks_app.config import words
from tasks_app.review.analysis.case import Case, Target
from tasks_app.review.analysis.history import History, Mask
from tasks_app.review.phrases import share, some
from tasks_app.review.report import Answer, Figure, Forecast, Measure, Row, Table, Verdict, Word
from tasks_app.rules import listing, schedule
from tasks_app.rules.profile import Profile
from tasks_app.rules.statuses import ENDINGS, Flag, Status


class _Cause(NamedTuple):
    label: str
    tone: str


RUNNING = _Cause("Still running", "info")
QUEUED = _Cause("Queued and not started", "info")
EARLY = _Cause("We gave up too early", "warn")
UNSEEN = _Cause("It ended and we did not see it", "warn")
PLATFORM = _Cause("A real platform failure", "bad")
UNKNOWN = _Cause("Not enough evidence", "neutral")

_DOUBTS = Flag.UNKNOWN_STATUS | Flag.NOT_FOUND | Flag.READ_FAILING
_FEWEST_TASKS = 20
_ISOLATED = 0.01
_TIMES_THE_USUAL = 3
_MOST_WORDS = 10

Evidence = dict[str, Mask]


def answer(case: Case) -> Answer:
    history, result = case.history, Answer(number=1)
    ending_words = _list_words(case, result)
    settled = history.finished & ~np.isnan(history.last_word_first_seen)
    gap = history.finished & ~history.met_unknown_word & (history.high - history.low > _longest_silence(history))
    troubled = history.fired | history.flagged(_DOUBTS) | (history.status == Status.ABANDONED) | settled | gap
    troubled &= history.started
    slow = troubled | _unusually_slow(history)

    rows, rest = [], slow.copy()
    gave_up_early = False
    for cause, evidence in _causes(history, ending_words, settled, gap).items():
        tasks, reasons = np.zeros_like(rest), []
        for reason, fits in evidence.items():
            explained = fits & rest
            if explained.any():
                reasons.append(f"{explained.sum():,} {reason}")
                tasks, rest = tasks | explained, rest & ~explained
        if count := int(tasks.sum()):
            gave_up_early |= cause is EARLY
            cells, exhibit = [cause.label, f"{count:,}"], case.exhibit(cause.label, tasks)
            note = f"{'; '.join(reasons)}."
            rows.append(Row(cells=cells, note=note, exhibit=exhibit, share=count / slow.sum(), tone=cause.tone))
    rows.sort(key=lambda row: -(row.share or 0))
    if rows:
        result.tables.append(Table(title="Slow and stuck tasks, by cause", columns=["Cause", "Tasks"], rows=rows))
    if gave_up_early:
        result.notes.append("Question 7 says whether the deadline should be longer.")
    for target in case.targets:
        _propose_follow_up(case, target, result)
    for label, unsent in (("Expired unsent", history.expired_unsent), ("Taken back unsent", history.taken_back)):
        if count := int(unsent.sum()):
            note, exhibit = "in our queue, so not counted as slow or failed", case.exhibit(label, unsent)
            result.figures.append(Figure(label=label, value=f"{count:,}", note=note, exhibit=exhibit))

    started = int(history.started.sum())
    counted = f"{slow.sum():,} of {some(started, 'task')} ({share(slow.sum() / max(started, 1))})"
    cured = settled | within_a_newer_deadline(case)
    unresolved = (troubled | (slow & history.finished)) & ~cured
    if rows and (result.words or result.proposals or unresolved.sum() > _ISOLATED * started):
        finding = f"{counted} ran slow or got stuck. The commonest cause: {rows[0].cells[0].lower()}."
        result.add_finding(finding, case.costs.spelled(slow), of="In all, they")
    elif cured.any():
        result.conclude(Verdict.FIXED, f"{counted} ran slow or got stuck, under settings that have since been changed.")
    elif started < _FEWEST_TASKS:
        result.conclude(Verdict.THIN, f"Only {some(started, 'task')} reached the provider; {_FEWEST_TASKS} are needed.")
    elif rows:
        result.conclude(Verdict.CLEAN, f"{counted} ran slow or got stuck: isolated cases, not an incident.")
    return result.conclude(Verdict.CLEAN, f"None of {some(started, 'task')} was slow or stuck.")


def _causes(history: History, ending_words: Mask, settled: Mask, gap: Mask) -> dict[_Cause, Evidence]:
    """Each cause, with the reasons for it and the tasks that each fits. The first that fits a task is its cause."""
    heard_lately = history.open & history.still_read & (history.age - history.low <= _longest_silence(history))
    heard_lately &= ~history.flagged(_DOUBTS) & (history.low > 0)
    return {
        UNSEEN: {
            "under an unmapped word that looks like an ending": ending_words,
            "ended under a word that was mapped only later": settled,
            "ended before its lost submit was found": gap & history.was_lost,
            "ended during a gap in polling, with no answered read for over twice the scheduled wait": gap,
        },
        EARLY: {"passed the deadline and then succeeded": history.false_timeout},
        PLATFORM: {"ran long and then ended badly, on the provider’s word": history.finished & ~history.succeeded},
        RUNNING: {
            "waiting for a person, by the latest read": heard_lately & history.flagged(Flag.NEEDS_INPUT),
            "running, by the latest read": heard_lately & (history.status == Status.RUNNING),
        },
        QUEUED: {"queued, by the latest read": heard_lately & (history.status == Status.QUEUED)},
        UNKNOWN: {
            "under an unmapped word that may or may not be an ending": history.flagged(Flag.UNKNOWN_STATUS),
            "with an id that the provider does not know": history.flagged(Flag.NOT_FOUND),
            "whose reads are failing": history.flagged(Flag.READ_FAILING),
            "no longer read, with no ending seen": history.open & ~history.still_read,
            "with no recent answer": history.open,
            "cancelled or abandoned before any ending was seen": history.started,
        },
    }


def _longest_silence(history: History) -> np.ndarray:
    """How long the schedule can leave each task without an answer, with room for one failed read."""
    close = history.setting(lambda profile: max(profile.max_delay, profile.initial_delay))
    close += history.setting(lambda profile: profile.head_start) * (history.low == 0)
    following_up = history.fired & (history.low >= history.deadline - close)
    following_up &= history.setting(lambda profile: profile.follow_up_for) > 0
    wait = np.where(following_up, np.fmax(history.setting(lambda profile: profile.follow_up_interval), close), close)
    for_a_list = (history.listings > 0) * listing.PATIENCE.total_seconds()
    return 2 * wait + for_a_list + history.setting(lambda profile: profile.read_timeout)


def _unusually_slow(history: History) -> Mask:
    """The tasks that are short of the deadline, with no success, and far past what their workload's successes take."""
    slow = np.zeros(history.size, dtype=bool)
    names, counts = np.unique(history.workload[history.succeeded & history.finished], return_counts=True)
    for name in names[counts >= _FEWEST_TASKS]:
        alike = history.workload == name
        usual = np.quantile(history.high[alike & history.succeeded & history.finished], 0.95)
        slow |= alike & (history.low > _TIMES_THE_USUAL * usual)
    return slow & ~history.succeeded & (history.open | history.finished)


def within_a_newer_deadline(case: Case) -> Mask:
    """The tasks that passed their deadline, but would not have passed the longer one that is set now."""
    history, cured = case.history, np.zeros(case.history.size, dtype=bool)
    for target in case.targets:
        lengthened = history.deadline < target.profile.deadline - 0.01
        cured |= target.tasks & lengthened & (history.low < target.profile.deadline)
    return cured & history.fired & (history.succeeded | history.open)


def _list_words(case: Case, result: Answer) -> Mask:
    """Adds the unmapped words to the answer, and returns the tasks whose word seems to be an ending."""
    ending = np.zeros(case.history.size, dtype=bool)
    for word, count in words.unknown_words(case.history.tasks).most_common(_MOST_WORDS):
        suggestion = words.suggest(case.provider, word)
        tasks = case.history.among(words.tasks_under(case.provider, word).values_list("pk", flat=True))
        if not (tasks & case.history.flagged(Flag.UNKNOWN_STATUS)).any():
            continue  # it appeared after the history was loaded
        result.words.append(Word(word=word, tasks=count, suggestion=suggestion.meaning or "", why=suggestion.why))
        if suggestion.meaning in ENDINGS:
            ending |= tasks
    return ending


def unwatched(history: History) -> Mask:
    """The tasks whose reads have run out with no ending seen."""
    return history.started & history.open & ~history.still_read & ~history.flagged(Flag.UNKNOWN_STATUS)


def _propose_follow_up(case: Case, target: Target, result: Answer) -> None:
    history, now, default = case.history, target.profile, Profile()
    watch = history.setting(lambda profile: profile.deadline + profile.follow_up_for)
    # Found by a person's recheck after the reads had run out, or not found at all. A stopped poller is another matter.
    read_to_the_end = history.fired & (history.low > watch - _longest_silence(history))
    found_afterwards = history.finished & read_to_the_end & (history.high > 1.1 * watch + 1)
    lost = target.tasks & (unwatched(history) | found_afterwards)
    lost &= watch >= now.deadline + now.follow_up_for
    if not lost.any() or now.follow_up_for >= default.follow_up_for:
        return
    values = {"follow_up_for": default.follow_up_for, "follow_up_interval": max(now.follow_up_interval, 60.0)}
    proposed = now.model_copy(update=values)
    more = schedule.most_follow_up_reads(proposed) - schedule.most_follow_up_reads(now)
    young = int((lost & (np.fmin(history.high, history.age) < now.deadline + proposed.follow_up_for)).sum())
    total = max(int((target.tasks & history.started).sum()), 1)
    before = (target.tasks & unwatched(history)).sum() / total
    after = (target.tasks & unwatched(history) & (history.age >= now.deadline + proposed.follow_up_for)).sum() / total
    result.proposals.append(
        target.propose(
            f"Follow up for {spoken(proposed.follow_up_for)}",
            values,
            finding=f"Reads ran out on {some(lost.sum(), 'task')} before any ending was seen.",
            replay=f"{young:,} of the {some(lost.sum(), 'task')} would still be read, or would have been read until "
            f"the end, in place of none. A task that never ends would cost at most {some(more, 'read')} more.",
            sureness="Nothing was read, so the evidence cannot say how many of them have ended.",
            forecasts=[Forecast(measure=Measure.UNWATCHED, before=before, after=after)],
        )
    )
