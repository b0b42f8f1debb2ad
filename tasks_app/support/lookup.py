"""Finding tasks from what people paste."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from django.db.models import Exists, F, OuterRef, Q, QuerySet, Value, Window
from django.db.models.functions import RowNumber, StrIndex

from tasks_app.common.errors import Invalid
from tasks_app.common.limits import MAX_LOOKUP_CHARACTERS, MAX_LOOKUP_IDS
from tasks_app.common.text import folded
from tasks_app.db import queries, searchindex
from tasks_app.models import SearchKey, Task
from tasks_app.support import pasted
from tasks_app.support.rounded import rounded_in

_CANDIDATES = 300
_MOST_SHOWN = 50
_MOST_FOR_AN_ENTRY = 5
_TEXTS_AT_ONCE = 10_000
_PARTS_AT_ONCE = 500  # SQLite joins no more queries into one
_LONGEST_PART = 100  # characters given to the index, whose work grows with each
_MOST_WORDS = 10  # of a message, to look for as parts
_TELLING_LENGTH = 8  # a part this long is hardly in an id by chance
_TASKS_SAMPLED, _MOST_LABELS = 1000, 5

index = searchindex.SearchIndex(SearchKey)


class Key(NamedTuple):
    task_id: int
    text: str


class Match(NamedTuple):
    key: Key
    sought: str


@dataclass(frozen=True)
class Hit:
    task: Task
    key: str  # the folded id or reference that matched
    sought: str

    @property
    def whole(self) -> bool:
        return self.key == self.sought

    @property
    def by_number(self) -> bool:
        """Whether what was sought is the number of the reference, as 10442 is of `order-10442`."""
        return self.key == folded(self.task.reference) and pasted.label_and_number(self.key)[1] == self.sought

    @property
    def exact(self) -> bool:
        return self.whole or self.by_number


@dataclass(frozen=True)
class Found:
    """What one text led to."""

    asked: str
    hits: list[Hit] = field(default_factory=list)
    more: bool = False
    guessed: bool = False  # nothing had the text itself, only a word of it
    rounded: bool = False  # a spreadsheet has lost its last digits, so the hits are only what it may have been

    @property
    def exact(self) -> bool:
        """Whether it names its tasks. A short number is a part of some id by chance, which does not count."""
        return any(hit.exact for hit in self.hits) and not self.guessed and not self.rounded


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
    if in_url := _in_url(text, 1):
        return tasks.filter(pk__in=SearchKey.objects.filter(text__in=in_url).values("task_id"))
    for spelling in pasted.spellings(text):
        if len(spelling) > _LONGEST_PART:
            if (keys := _containing_long(spelling)).exists():
                return tasks.filter(pk__in=keys.values("task_id"))
        elif count := index.count_containing(spelling, queries.COMMON):
            by_index = Q(pk__in=index.keys_containing(spelling).values("task_id"))
            by_scan = Q(Exists(SearchKey.objects.filter(task=OuterRef("pk"), text__contains=spelling)))
            return tasks.filter(queries.quicker_of(count, by_index=by_index, by_scan=by_scan))
    return tasks.none()


def _containing_long(text: str) -> QuerySet[SearchKey]:
    """Finds the keys that hold a long text. The index gets only its end, and LIKE would refuse it."""
    keys = index.keys_containing(text[-_LONGEST_PART:])
    return keys.alias(at=StrIndex("text", Value(text))).filter(at__gt=0)


def _in_url(text: str, most: int) -> dict[str, list[Key]]:
    """Finds the keys that a pasted URL is, or else those that are parts of it."""
    if not (parts := pasted.ids_in_url(text)):
        return {}
    found = _whole([*parts, *(written := pasted.spellings(text))], most)
    return {key: found[key] for key in written if key in found} or found


def look_up(text: str) -> Answer:
    """Finds the tasks for one id, a message that has some, or a column of them. It is for staff, who see every task."""
    check_length(text)
    lines = pasted.lines_of(text)
    if len(lines) == 1 and (found := _find(lines[0])).hits:
        return Answer([found])
    known_lines = _whole((folded(pasted.tidied(line)) for line in lines), 1)
    column = pasted.column(text, known_lines)
    if len(lines) == 1 and (found := _find_respelled(lines[0])).hits:
        return Answer([found])  # a space inside an id makes no column
    if column.is_message:
        return Answer([_find_in_message(text)])
    if len(column.entries) > MAX_LOOKUP_IDS:
        raise Invalid({"q": f"has {len(column.entries):,} ids, and the limit is {MAX_LOOKUP_IDS}. Paste it in parts."})
    return Answer(_find_each(column.entries), column)


def check_length(text: str) -> None:
    if len(text) > MAX_LOOKUP_CHARACTERS:
        raise Invalid({"q": f"is longer than {MAX_LOOKUP_CHARACTERS:,} characters. Paste the ids alone."})


def _find(text: str) -> Found:
    if in_url := _in_url(text, _CANDIDATES):
        return _found(text, [Match(key, key.text) for keys in in_url.values() for key in keys])
    return _first_found(text, pasted.spellings(text))


def _find_respelled(text: str) -> Found:
    """Finds one id that was written another way, such as with a space in it."""
    exact = _exact({text: pasted.same_ids(text)}, _CANDIDATES)[text]
    untried = {pasted.unspaced(text)} - set(pasted.spellings(text))  # seeking a short text can be a scan
    found = _found(text, exact) if exact else _first_found(text, list(untried))
    return replace(found, guessed=True)


def _first_found(text: str, spellings: list[str]) -> Found:
    for sought in spellings:
        # A whole match is asked for apart, so that it is not lost among hundreds of newer partial ones.
        exact = _exact({text: [sought]}, _CANDIDATES)[text]
        if matches := exact + _partial({text: [sought]}, _CANDIDATES)[text]:
            return _found(text, matches)
    return Found(pasted.tidied(text))


def _find_in_message(text: str) -> Found:
    """Finds the tasks that a message's ids lead to. Chance parts of other ids are left out if anything is better."""
    exact = _exact({text: pasted.ids_in_message(text)[:_TEXTS_AT_ONCE]}, _CANDIDATES)[text]
    settled = {word for match in exact for word in pasted.id_words(match.key.text)}
    words = [word for word in pasted.id_words(text) if word not in settled][:_MOST_WORDS]
    partial = _partial({text: words}, _CANDIDATES)[text]
    if not exact and rounded_in(text):
        return replace(_found(text, _before_rounding([text], _CANDIDATES)[text] or partial), rounded=True)
    telling = [match for match in partial if _is_telling(match, beside_exact=bool(exact))]
    return replace(_found(text, exact + telling or partial), guessed=True)


def _is_telling(match: Match, *, beside_exact: bool) -> bool:
    """Says whether a part is likely to be meant. Beside a whole id, a short number is rather a year or a postcode."""
    if len(match.sought) >= _TELLING_LENGTH:
        return True
    is_quoted = _is_word(match) or match.key.text.endswith(match.sought)
    return is_quoted and not (beside_exact and match.sought.isdecimal())


def _found(text: str, matches: list[Match]) -> Found:
    return _with_tasks({pasted.tidied(text): matches}, _MOST_SHOWN)[0]


def _find_each(entries: list[str]) -> list[Found]:
    """Finds each entry of a column whole, or else by its longest id-like word.

    So "order 104" does not bring "order 1042" beside itself.
    """
    most = _CANDIDATES // 10
    matches = _exact({entry: pasted.same_ids(entry) for entry in entries}, _MOST_FOR_AN_ENTRY + 1)
    rounded = {entry for entry in entries if not matches[entry] and rounded_in(entry)}
    matches |= _before_rounding(rounded, most)

    # Only the word goes to the index, which would read through every reference for a label such as "order".
    written = {entry: pasted.spellings(entry)[-1] for entry in entries if not matches[entry] and entry not in rounded}
    parts = {entry: (pasted.id_words(entry) or [text])[0] for entry, text in written.items()}
    guessed = {entry for entry, part in parts.items() if part != written[entry]}
    matches |= _exact({entry: [parts[entry]] for entry in guessed}, most)
    left = {entry: [part] for entry, part in parts.items() if not matches[entry] and len(part) >= searchindex.SHORTEST}
    matches |= _partial(left, most)

    rows = _with_tasks(matches, _MOST_FOR_AN_ENTRY)
    rows = [replace(row, guessed=row.asked in guessed, rounded=row.asked in rounded) for row in rows]
    return [_without_parts(row) if row.exact else row for row in rows]


def _without_parts(found: Found) -> Found:
    hits = [hit for hit in found.hits if hit.exact]
    return replace(found, hits=hits, more=found.more and hits == found.hits)


def _exact(forms: dict[str, list[str]], most: int) -> dict[str, list[Match]]:
    """Finds the keys that equal one of each text's forms. A bare number is also tried as the end of a reference."""
    numbers = {form for each in forms.values() for form in each if pasted.label_and_number(form) == ("", form)}
    labels = _labels_in_use() if numbers else []
    keys_for = {number: [number, *(label + number for label in labels)] for number in numbers}
    tried = {text: [(key, form) for form in each for key in keys_for.get(form, [form])] for text, each in forms.items()}
    whole = _whole((key for pairs in tried.values() for key, _ in pairs), most)
    found = {}
    for text, pairs in tried.items():
        matches = [Match(key, form) for wanted, form in pairs for key in whole.get(wanted, ())]
        found[text] = _without_respellings(matches, text)
    return found


def _without_respellings(matches: list[Match], text: str) -> list[Match]:
    """Keeps only the keys that are the text as it was written, if there are any."""
    written = pasted.spellings(text)
    return [match for match in matches if match.key.text in written] or matches


def _labels_in_use() -> list[str]:
    """Lists what recent references have before their numbers, such as "order-".

    Among a million ids, hundreds hold any four digits. With its label, a number is a whole key, and is not lost.
    """
    references = Task.objects.order_by("-pk").values_list("reference", flat=True)[:_TASKS_SAMPLED]
    labels = Counter(pasted.label_and_number(folded(reference))[0] for reference in references)
    del labels[""]
    return [label for label, _ in labels.most_common(_MOST_LABELS)]


def _partial(parts: dict[str, list[str]], most: int) -> dict[str, list[Match]]:
    """Finds the newest keys that hold one of each text's parts."""
    holding: dict[str, list[tuple[int, str]]] = {}
    distinct = list({part[-_LONGEST_PART:] for each in parts.values() for part in each})
    for start in range(0, len(distinct), _PARTS_AT_ONCE):
        holding |= index.newest_containing(distinct[start : start + _PARTS_AT_ONCE], most)
    return {
        text: [Match(Key(pk, key), part) for part in each for pk, key in holding[part[-_LONGEST_PART:]] if part in key]
        for text, each in parts.items()
    }


def _before_rounding(texts: Iterable[str], most: int) -> dict[str, list[Match]]:
    """Finds the keys that a spreadsheet would have turned into the number in each text."""
    numbers = {text: number for text in texts if (number := rounded_in(text))}
    alike = _partial({text: number.beginnings for text, number in numbers.items()}, most)
    return {text: [match for match in alike[text] if numbers[text].could_be(match.key.text)] for text in numbers}


def _with_tasks(matches: dict[str, list[Match]], most: int) -> list[Found]:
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


def _rank(match: Match) -> tuple[bool, bool, bool, bool, int]:
    """Puts first the whole of a key, then a word of it, its number, its end, which people quote, and the newest."""
    key, sought = match
    is_its_number = pasted.label_and_number(key.text)[1] == sought
    return key.text != sought, not _is_word(match), not is_its_number, not key.text.endswith(sought), -key.task_id


def _is_word(match: Match) -> bool:
    before, _, after = match.key.text.rpartition(match.sought)
    return not before[-1:].isalnum() and not after[:1].isalnum()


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
