"""Which listed jobs may be those of lost submits, where only their times and inputs can say. A person decides."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from statistics import median
from typing import Any

from tasks_app.common.jsontext import as_text, is_number
from tasks_app.rules.listing import CLOCKS_DIFFER_BY

_FEWEST_TO_SET_THE_CLOCK = 3  # jobs of ours
_CLOCK_IS_OUT_BY = timedelta(seconds=10)  # at most, once it has been set


@dataclass(frozen=True)
class LostSubmit:
    uid: str
    left_at: datetime
    given_up_at: datetime  # when the last of its requests was no longer waited for
    inputs: Sequence[Any]  # each form in which the list might echo it
    ruled_out: frozenset[str] = frozenset()  # ids


@dataclass(frozen=True)
class ListedJob:
    id: str
    created_at: datetime | None  # by the provider's clock
    input: Any = None


@dataclass(frozen=True)
class ProviderClock:
    ahead_by: timedelta = timedelta()
    allowance: timedelta = CLOCKS_DIFFER_BY

    @classmethod
    def of(cls, ours: Sequence[tuple[datetime, datetime]]) -> "ProviderClock":
        """Sets it by jobs of ours: when each was made by that clock, and when we saw it accepted.

        This also allows for a provider that writes local times with no zone.
        """
        if len(ours) < _FEWEST_TO_SET_THE_CLOCK:
            return cls()
        seconds = median((theirs - accepted_at).total_seconds() for theirs, accepted_at in ours)
        return cls(timedelta(seconds=seconds), _CLOCK_IS_OUT_BY)

    def is_before(self, created_at: datetime, submit: LostSubmit) -> bool:
        return created_at - submit.left_at < self.ahead_by - self.allowance

    def is_after(self, created_at: datetime, submit: LostSubmit) -> bool:
        """A request can still be waiting at the provider's gateway after its answer was lost."""
        return created_at - submit.given_up_at > self.ahead_by + CLOCKS_DIFFER_BY


@dataclass(frozen=True)
class Agreement:
    """The fields of our own input that the listed one has the same, and those that it does not show."""

    same: tuple[str, ...] = ()
    unshown: tuple[str, ...] = ()


@dataclass(frozen=True)
class Match:
    job: ListedJob
    seconds_after: float | None  # the submit left
    agreement: Agreement
    rivals: tuple[str, ...] = ()  # other submits that it fits


def matches(submits: Sequence[LostSubmit], jobs: Sequence[ListedJob], clock: ProviderClock) -> dict[str, list[Match]]:
    """Gives each submit the jobs that fit it: those with an input that agrees first, and then the nearest in time."""
    found = {submit.uid: [match for job in jobs if (match := _match(submit, job, clock))] for submit in submits}
    claims: dict[str, list[str]] = {}
    for uid, its_matches in found.items():
        for match in its_matches:
            claims.setdefault(match.job.id, []).append(uid)
    return {
        uid: [
            replace(match, rivals=tuple(other for other in claims[match.job.id] if other != uid))
            for match in sorted(its_matches, key=_rank)
        ]
        for uid, its_matches in found.items()
    }


def stands_out(found: Sequence[Match]) -> bool:
    """Whether one job fits, by its time and the whole of the input, and fits no other submit."""
    if len(found) != 1:
        return False
    match, agreement = found[0], found[0].agreement
    return match.seconds_after is not None and bool(agreement.same) and not (agreement.unshown or match.rivals)


def _rank(match: Match) -> tuple[bool, bool, float, str]:
    return not match.agreement.same, match.seconds_after is None, abs(match.seconds_after or 0), match.job.id


def _match(submit: LostSubmit, job: ListedJob, clock: ProviderClock) -> Match | None:
    made = job.created_at
    if job.id in submit.ruled_out or (made and (clock.is_before(made, submit) or clock.is_after(made, submit))):
        return None
    agreement = compare(submit.inputs, job.input)
    if agreement is None or not (made or agreement.same):
        return None
    return Match(job, (made - submit.left_at - clock.ahead_by).total_seconds() if made else None, agreement)


def compare(inputs: Sequence[Any], listed: Any) -> Agreement | None:
    """Compares a listed input with the forms of ours, and gives None if it differs.

    Providers add defaults, leave fields out and echo only a part of the request. So the comparison is with the part
    that has the most fields in common with it, and only of those fields.
    """
    if listed in (None, "", [], {}):
        return Agreement()
    tried = [
        (whole, dict(_fields(part, listed, path)))
        for whole in inputs
        for path, part in _parts(whole, "")
        if _is_alike(part, listed)
    ]
    whole, fields = max(tried, key=lambda it: _closeness(it[1]), default=(None, {}))
    if False in fields.values():
        return None
    same = tuple(name for name, agrees in fields.items() if agrees)
    unshown = tuple(name for name, _ in _fields(whole, None, "") if not fields.get(name))
    return Agreement(same, unshown) if same else Agreement()


def _closeness(fields: dict[str, bool | None]) -> tuple[int, int]:
    return sum(agrees is not None for agrees in fields.values()), sum(map(bool, fields.values()))


def _is_alike(part: Any, listed: Any) -> bool:
    if isinstance(part, dict) or isinstance(listed, dict):
        return isinstance(part, dict) and isinstance(listed, dict) and not part.keys().isdisjoint(listed)
    return isinstance(part, list) == isinstance(listed, list)


def _parts(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    yield path, value
    if isinstance(value, dict):
        for key, child in value.items():
            yield from _parts(child, f"{path}.{key}" if path else key)
    elif isinstance(value, list):
        for index, child in enumerate(value):
            yield from _parts(child, f"{path}[{index}]")


def _fields(ours: Any, theirs: Any, path: str) -> Iterator[tuple[str, bool | None]]:
    """Yields each of our fields, with whether theirs agrees. That is None where it cannot be compared."""
    if isinstance(ours, dict):
        for key, child in ours.items():
            their_child = theirs.get(key) if isinstance(theirs, dict) and key != "$file" else None
            yield from _fields(child, their_child, f"{path}.{key}" if path else key)
    elif isinstance(ours, list):
        their_items = theirs if isinstance(theirs, list) else []
        if their_items and len(their_items) != len(ours):
            yield path or "input", False
        for index, child in enumerate(ours):
            yield from _fields(child, their_items[index] if index < len(their_items) else None, f"{path}[{index}]")
    elif ours is not None:
        yield path or "input", _agrees(ours, theirs)


def _agrees(ours: Any, theirs: Any) -> bool | None:
    if theirs is None or isinstance(theirs, dict | list):
        return None
    if is_number(ours) and is_number(theirs):
        return bool(ours == theirs)
    our_text, their_text = ((as_text(value) or "").strip() for value in (ours, theirs))
    if our_text == their_text:
        return True
    start = their_text.removesuffix("...").removesuffix("…")
    is_cut_short = start != their_text and our_text.startswith(start)
    is_stored_elsewhere = our_text.startswith("data:")
    return None if is_cut_short or is_stored_elsewhere else False
