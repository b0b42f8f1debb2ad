"""The order of a provider's queue: tasks moved to the front, then each caller in turn."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

LOWEST_PRIORITY, HIGHEST_PRIORITY = -100, 100
_REMEMBERED_TURNS = 200


class Entry(NamedTuple):
    """A waiting task."""

    id: int
    caller: str
    workload: str
    scarce_places: str = ""  # names the cap that its workload has to itself, stated or not


def after_turn(served: Sequence[str], entry: Entry) -> list[str]:
    """Notes that a caller has had its turn. `served` runs from the longest ago to the latest.

    Scarce places have turns of their own, or a caller that is always served in another workload would never get one.
    """
    turns = list(dict.fromkeys([entry.caller, _turn_of(entry)]))
    return [*(turn for turn in served if turn not in turns), *turns][-_REMEMBERED_TURNS:]


def next_in_turn(heads: Sequence[Entry], served: Sequence[str]) -> Entry:
    """Chooses among each caller's first task: the one whose caller has gone longest without a turn."""
    return min(heads, key=lambda it: (_recency(served, _turn_of(it)), _recency(served, it.caller), it.caller))


def callers_in_turn(callers: Iterable[str], served: Sequence[str]) -> list[str]:
    """Orders the callers for one round, from the one that has gone longest without a turn."""
    return sorted(callers, key=lambda caller: (_recency(served, caller), caller))


def tasks_before(caller: str, own_before: int, counts: Mapping[str, int]) -> int:
    """How many tasks go before one that has `own_before` of its caller's before it. `counts` is in turn order."""
    before, rounds = 0, own_before + 1
    for other, count in counts.items():
        if other == caller:
            rounds = own_before  # the callers after it have one turn fewer
        before += min(count, rounds)
    return before


def _turn_of(entry: Entry) -> str:
    return f"{entry.caller}\n{entry.scarce_places}" if entry.scarce_places else entry.caller


def _recency(served: Sequence[str], turn: str) -> int:
    return served.index(turn) if turn in served else -1
