"""What people paste when they look for a task: an id with things around it, a sentence, or a column."""

import csv
import re
from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import unquote

from tasks_app.common.limits import MAX_ID_LENGTH
from tasks_app.common.text import folded, storable, trimmed

_QUOTES = "\"'`“”„‘’«»‹›「」『』<>"
_PUNCTUATION = _QUOTES + ".,;:!?¿¡()[]{}#*|…。、，：；！？（）【】 \t"
_URL = re.compile(r"(?:https?://|^(?:[\w-]+\.)+[a-z]{2,}(?=/)|^(?=/))\S+", re.IGNORECASE)
_LONGEST_PATH = 16  # segments, counted from the end
_WORD = re.compile(r"[a-z0-9][a-z0-9_-]{2,}")
_MOST_WORDS = 5
_SEPARATORS = "\t;,，、"
_HEADING = re.compile(
    r"(?:^|[\W_])(?:(?:task|job|order|u+)?ids?|refs?|references?|referencias?|orders?|pedidos?|tasks?|jobs?|number)$|[号单]$"
)


def tidied(text: str) -> str:
    """Strips the spaces and quotes around the text."""
    return storable(trimmed(trimmed(text).strip(_QUOTES)))[: 2 * MAX_ID_LENGTH]


def bare(text: str) -> str:
    """Strips the punctuation around it too, unless that is all there is."""
    return trimmed(tidied(text).strip(_PUNCTUATION)) or tidied(text)


def spellings(text: str) -> list[str]:
    """What to look for as a part of an id, the most literal first."""
    forms = (folded(tidied(text)), folded(bare(text)), " ".join(folded(bare(text)).split()))
    return [form for form in dict.fromkeys(forms) if form]


def ids_in_url(text: str) -> set[str]:
    """What to look for as a whole id: each run of path segments, since some ids hold slashes, and each query value."""
    if not (url := _URL.search(bare(text))):
        return set()
    segments, values = _taken_apart(url[0].rstrip(_PUNCTUATION))
    runs = ["/".join(segments[start:end]) for end in range(len(segments) + 1) for start in range(end)]
    stems = [re.sub(r"[.:]\w+$", "", run) for run in runs]  # a result's file name, or Google's `:cancel`
    return {storable(folded(unquote(part))) for part in (url[0], *runs, *stems, *values)} - {""}


def likely_id(text: str) -> str:
    """The id to ask a provider about, in its own letter case."""
    if url := _URL.search(bare(text)):
        segments, values = _taken_apart(url[0])
        text = unquote(next(filter(has_digit, [*segments[::-1], *values]), text))
    return bare(next(filter(has_digit, text.split()[::-1]), text))


def unspaced(text: str) -> str:
    return "".join(folded(bare(text)).split())


def guesses(text: str) -> list[str]:
    """Lists what to try when nothing has the text as it is: the text without its spaces, then its id-like words."""
    if _URL.search(bare(text)):
        return []
    words = sorted(filter(has_digit, _WORD.findall(folded(text))), key=len, reverse=True)[:_MOST_WORDS]
    return [guess for guess in dict.fromkeys([unspaced(text), *words]) if guess and guess not in spellings(text)]


@dataclass(frozen=True)
class Column:
    entries: list[str]
    heading: str = ""  # the first row, if it was taken for one
    repeats: int = 0


def lines_of(text: str) -> list[str]:
    return [line for line in text.splitlines() if trimmed(line).strip(_SEPARATORS)]


def column(text: str, known: Collection[str] = ()) -> Column:
    """Splits pasted rows into ids, and leaves out a heading and repeats.

    `known` holds the folded lines that are a whole id or reference, and so neither a heading nor to be split.
    """
    lines = lines_of(text)
    rows = [[line] if folded(tidied(line)) in known else _cells(line) for line in lines]
    heading = ""
    may_have_heading = len(rows) > 1 and not has_digit(lines[0]) and folded(tidied(lines[0])) not in known
    if may_have_heading and (id_columns := _id_columns(rows[0])):
        heading, is_table = tidied(lines[0]), len(rows[0]) > 1
        rows = [_cells_in(row, id_columns) if is_table else row for row in rows[1:]]
    cells = [entry for row in rows for cell in row if (entry := tidied(cell))]
    entries: dict[str, str] = {}
    for cell in cells:
        entries.setdefault(folded(cell), cell)
    return Column(list(entries.values()), heading, len(cells) - len(entries))


def _id_columns(headings: list[str]) -> list[int]:
    return [at for at, heading in enumerate(headings) if _HEADING.search(folded(bare(heading)))]


def _cells_in(row: list[str], columns: list[int]) -> list[str]:
    """Keeps these columns. A row that is too short for them is kept whole."""
    return [row[at] for at in columns] if columns[-1] < len(row) else row


def _cells(line: str) -> list[str]:
    line = line.lstrip("\ufeff").rstrip(",;，、 ")
    if separator := next((it for it in _SEPARATORS if it in line), None):
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    words = line.split()
    # A one-line box turns the line breaks of a pasted column into spaces.
    return words if all(has_digit(word) and len(word) > 4 for word in words) else [line]


def _taken_apart(url: str) -> tuple[list[str], list[str]]:
    path, *pairs = re.split(r"[?&]", re.sub(r"^https?://", "", url, flags=re.IGNORECASE))
    segments = [segment for segment in re.split(r"[/#]", path)[1:] if segment]
    return segments[-_LONGEST_PATH:], [pair.rpartition("=")[2].partition("#")[0] for pair in pairs[:_LONGEST_PATH]]


def has_digit(text: str) -> bool:
    return any(map(str.isdecimal, text))
