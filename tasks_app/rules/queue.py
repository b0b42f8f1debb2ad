"""The order of a provider's queue: tasks moved to the front, then each caller in turn."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

LOWEST_PRIORITY, HIGHEST_PRIORITY = -100, 100
_REMEMBERED_TURNS = 200


class Entry(NamedTuple):
    """A waiting task."""

    id: int
    caller: str
    workload: str


def after_turn(served: Sequence[str], entry: Entry, *, workload_is_scarce: bool) -> list[str]:
    """Notes that a caller has had its turn. `served` runs from the longest ago to the latest.

    A workload with few places has turns of its own, or a caller that is always served in another would never get one.
    """
    turns = [entry.caller, _turn_in_workload(entry)] if workload_is_scarce else [entry.caller]
    return [*(turn for turn in served if turn not in turns), *turns][-_REMEMBERED_TURNS:]


def next_in_turn(heads: Sequence[Entry], served: Sequence[str], is_scarce: Callable[[str], bool]) -> Entry:
    """Chooses among each caller's first task: the one whose caller has gone longest without a turn."""

    def last_turn(entry: Entry) -> tuple[int, int]:
        turn = _turn_in_workload(entry) if is_scarce(entry.workload) else entry.caller
        return _recency(served, turn), entry.id

    return min(heads, key=last_turn)


def callers_in_turn(first_ids: Mapping[str, int], served: Sequence[str]) -> list[str]:
    """The order of one round, given the id of each caller's first task."""
    return sorted(first_ids, key=lambda caller: (_recency(served, caller), first_ids[caller]))


def tasks_before(caller: str, own_before: int, counts: Mapping[str, int]) -> int:
    """How many tasks go before one that has `own_before` of its caller's before it. `counts` is in turn order."""
    before, rounds = 0, own_before + 1
    for other, count in counts.items():
        if other == caller:
            rounds = own_before  # the callers after it have one turn fewer
        before += min(count, rounds)
    return before


def _turn_in_workload(entry: Entry) -> str:
    return f"{entry.caller}\n{entry.workload}"


def _recency(served: Sequence[str], turn: str) -> int:
    return served.index(turn) if turn in served else -1
