"""Finding tasks from what people paste."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from django.db.models import Exists, F, OuterRef, Q, QuerySet, Window
from django.db.models.functions import RowNumber

from tasks_app.common.errors import Invalid
from tasks_app.common.limits import MAX_LOOKUP_CHARACTERS, MAX_LOOKUP_IDS
from tasks_app.common.text import folded
from tasks_app.db import queries, searchindex
from tasks_app.models import SearchKey, Task
from tasks_app.support import pasted

_CANDIDATES = 300
_MOST_SHOWN = 50
_MOST_FOR_AN_ENTRY = 5
_TEXTS_AT_ONCE = 10_000

index = searchindex.SearchIndex(SearchKey)


class Key(NamedTuple):
    task_id: int
    text: str


@dataclass(frozen=True)
class Hit:
    task: Task
    key: str  # the folded id or reference that matched
    sought: str

    @property
    def whole(self) -> bool:
        return self.key == self.sought


@dataclass(frozen=True)
class Found:
    """What one text led to."""

    asked: str
    hits: list[Hit] = field(default_factory=list)
    more: bool = False
    guessed: bool = False  # nothing had the text itself, only a word of it


@dataclass(frozen=True)
class Answer:
    rows: list[Found]
    column: pasted.Column | None = None  # None where one text was looked for


def matching(tasks: QuerySet[Task], text: str) -> QuerySet[Task]:
    """Keeps the tasks whose id, reference or any attempt's provider id has the text, or is a part of the pasted URL.

    It never guesses, since a bulk action may follow.
    """
    if not pasted.spellings(text):
        return tasks
    if in_url := _whole(pasted.ids_in_url(text), 1):
        return tasks.filter(pk__in=SearchKey.objects.filter(text__in=in_url).values("task_id"))
    for spelling in pasted.spellings(text):
        if count := index.count_containing(spelling, queries.COMMON):
            by_index = Q(pk__in=index.keys_containing(spelling).values("task_id"))
            by_scan = Q(Exists(SearchKey.objects.filter(task=OuterRef("pk"), text__contains=spelling)))
            return tasks.filter(queries.quicker_of(count, by_index=by_index, by_scan=by_scan))
    return tasks.none()


def look_up(text: str) -> Answer:
    """Finds the tasks for one id, a sentence that has one, or a column of them. It is for staff, who see every task."""
    if len(text) > MAX_LOOKUP_CHARACTERS:
        raise Invalid({"q": f"is longer than {MAX_LOOKUP_CHARACTERS:,} characters. Paste the ids alone."})
    lines = pasted.lines_of(text)
    if len(lines) == 1 and (found := _find(lines[0])).hits:
        return Answer([found])
    known_lines = _whole((folded(pasted.tidied(line)) for line in lines), 1)
    column = pasted.column(text, known_lines)
    if len(column.entries) > MAX_LOOKUP_IDS:
        raise Invalid({"q": f"has {len(column.entries):,} ids, and the limit is {MAX_LOOKUP_IDS}. Paste it in parts."})
    if len(lines) == 1:
        guess = _guess(lines[0])
        has_several_ids = sum(map(pasted.has_digit, column.entries)) > 1
        is_one_spaced_id = any(hit.sought == pasted.unspaced(lines[0]) for hit in guess.hits)
        if is_one_spaced_id or not has_several_ids:
            return Answer([guess])  # a comma in a sentence, or a space inside an id, makes no column
    return Answer(_find_each(column.entries), column)


def _find(text: str) -> Found:
    if in_url := _whole(pasted.ids_in_url(text), _CANDIDATES):
        return _found(text, [(key, key.text) for keys in in_url.values() for key in keys])
    return _first_found(text, pasted.spellings(text))


def _guess(text: str) -> Found:
    found = _first_found(text, pasted.guesses(text))
    return Found(found.asked, found.hits, found.more, guessed=bool(found.hits))


def _first_found(text: str, spellings: list[str]) -> Found:
    for sought in spellings:
        # A whole match is asked for apart, so that it is not lost among hundreds of newer partial ones.
        whole = _whole([sought], _CANDIDATES).get(sought, [])
        partial = _containing([sought], _CANDIDATES)[sought]
        if keys := [*whole, *partial]:
            return _found(text, [(key, sought) for key in keys])
    return Found(pasted.tidied(text))


def _found(text: str, matches: list[tuple[Key, str]]) -> Found:
    return _with_tasks({pasted.tidied(text): matches}, _MOST_SHOWN)[0]


def _find_each(entries: list[str]) -> list[Found]:
    """Finds each entry of a column. A whole match hides partial ones, so "order 104" does not bring "order 1042"."""
    forms = {entry: [*pasted.spellings(entry), *pasted.ids_in_url(entry)] for entry in entries}
    whole = _whole((form for each in forms.values() for form in each), _MOST_FOR_AN_ENTRY + 1)
    matches = {entry: [(key, form) for form in forms[entry] for key in whole.get(form, ())] for entry in entries}
    parts = {entry: pasted.spellings(entry)[-1] for entry in entries if not matches[entry]}
    long_enough = [part for part in parts.values() if len(part) >= searchindex.SHORTEST]
    holding = _containing(long_enough, _CANDIDATES // 10)
    matches |= {entry: [(key, part) for key in holding.get(part, ())] for entry, part in parts.items()}
    return _with_tasks(matches, _MOST_FOR_AN_ENTRY)


def _with_tasks(matches: dict[str, list[tuple[Key, str]]], most: int) -> list[Found]:
    """Ranks the matches of each text that was asked, and loads the tasks of the best in one query."""
    best: dict[str, dict[int, tuple[str, str]]] = {asked: {} for asked in matches}
    for asked, each in matches.items():
        for key, sought in sorted(each, key=_rank):
            best[asked].setdefault(key.task_id, (key.text, sought))
    wanted = {pk for each in best.values() for pk in list(each)[:most]}
    tasks = Task.objects.with_context().in_bulk(wanted)
    found = []
    for asked, ranked in best.items():
        hits = [Hit(tasks[pk], *ranked[pk]) for pk in list(ranked)[:most] if pk in tasks]
        found.append(Found(asked, hits, more=len(ranked) > most))
    return found


def _rank(match: tuple[Key, str]) -> tuple[bool, bool, bool, int]:
    """Puts first the whole of a key, then a word of it, then its end, which people quote, and then the newest."""
    key, sought = match
    is_word = re.search(rf"(?<![^\W_]){re.escape(sought)}(?![^\W_])", key.text) is not None
    return key.text != sought, not is_word, not key.text.endswith(sought), -key.task_id


def _whole(texts: Iterable[str], most: int) -> dict[str, list[Key]]:
    """Returns the newest keys that equal each text. A text that has none is left out."""
    found = defaultdict(list)
    distinct = list(set(texts))
    numbered = SearchKey.objects.alias(place=Window(RowNumber(), partition_by=F("text"), order_by="-id"))
    for start in range(0, len(distinct), _TEXTS_AT_ONCE):
        rows = numbered.filter(text__in=distinct[start : start + _TEXTS_AT_ONCE], place__lte=most)
        for key in map(Key._make, rows.values_list("task_id", "text")):
            found[key.text].append(key)
    return dict(found)


def _containing(texts: list[str], most: int) -> dict[str, list[Key]]:
    found = index.newest_containing(list(set(texts)), most)
    return {text: [Key(*row) for row in rows] for text, rows in found.items()}
