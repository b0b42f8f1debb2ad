"""What people paste when they look for a task: an id with things around it, a message, or a column."""

import csv
import re
from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import unquote

from tasks_app.common.limits import MAX_ID_LENGTH
from tasks_app.common.text import folded, storable, trimmed
from tasks_app.support.rounded import SCIENTIFIC

_QUOTES = "\"'`“”„‘’«»‹›「」『』<>"
_PUNCTUATION = _QUOTES + ".,;:!?¿¡()[]{}#*|…。、，：；！？（）【】 \t"
_URL = re.compile(r"(?:https?://|^(?:[\w-]+\.)+[a-z]{2,}(?=/)|^(?=/))\S+", re.IGNORECASE)
_LONGEST_PATH = 16  # segments, counted from the end
_LONGEST_LINK = 1000  # a longer URL is signed, and is itself the id
_WORD = re.compile(r"[a-z0-9][a-z0-9_-]{2,}")
_AMOUNT_DATE_OR_TIME = re.compile(
    r"""(?<![a-z0-9_./-]) (?:
        [$€£¥]\s?\d[\d.,]{0,15} | \d[\d.,]{0,15}\s?[$€£¥%] | \d[\d.,]{0,15}[.,]\d\d
        | \d{4}[-/.]\d\d?[-/.]\d\d? | \d\d?[-/.]\d\d?[-/.]\d{2,4} | \d\d?/\d\d? | \d\d?(?::\d\d)+
    ) (?![a-z0-9_/-])""",
    re.VERBOSE,
)
_PRICE_WITH_A_COMMA = re.compile(r"\d,\d\d\s?[$€£]|[$€£]\s?\d+,\d\d")  # which would be split into two ids
_GROUPED_NUMBER = re.compile(r"\d\d?(?:[,.' ]\d{3})+")  # 10,442
_NUMBERED = re.compile(r"(\D*)(\d{3,})")  # order-10442
# Words or a bullet, and then an id by itself: "order no. 10442", "#10442", "3. 10442".
_LABELLED = re.compile(r"(?:\d{1,3}[.)] )?(?:\D*[\s#:=\"])?([^\s#:=\"\d]*\d[^\s#:=\"]*)")
_JOINERS = (" ", "-", "_", "#", " #", "")
_WORDS_IN_A_SENTENCE = 3
_LONGEST_TITLE = 5  # lines
_CJK_WORD = re.compile(r"[\u3040-\u9fff]{2}")  # these scripts have no spaces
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
    return {storable(folded(part)) for part in (url[0], *map(unquote, (url[0], *runs, *stems, *values)))} - {""}


def likely_id(text: str) -> str:
    """The id to ask a provider about, in its own letter case."""
    if url := _URL.search(bare(text)):
        if len(url[0]) > _LONGEST_LINK:
            return url[0]
        segments, values = _taken_apart(url[0])
        text = unquote(next(filter(has_digit, [*segments[::-1], *values]), text))
    return bare(next(filter(has_digit, text.split()[::-1]), text))


def unspaced(text: str) -> str:
    return "".join(folded(bare(text)).split())


def is_plain_id(text: str) -> bool:
    """Says whether the text is one word that could be an id, and so may go in an address."""
    return re.fullmatch(r"[\w./:-]{1,200}", text) is not None and has_digit(text)


def label_and_number(text: str) -> tuple[str, str]:
    """Takes "order-10442" apart. Both are empty if the text is not one number with something, or nothing, before it."""
    match = _NUMBERED.fullmatch(text)
    return (match[1], match[2]) if match else ("", "")


def same_ids(text: str) -> list[str]:
    """Lists the whole ids that one entry may stand for: "order 10442" for `order-10442` or `10442`, and so on."""
    if not (written := spellings(text)):
        return []
    plain = written[-1]
    forms = [*written, *ids_in_url(text), unspaced(text)]
    label, number = label_and_number(plain)
    if word := label.rstrip(" -_#:"):
        forms += [f"{word}{joiner}{number}" for joiner in _JOINERS]
    if _GROUPED_NUMBER.fullmatch(plain):
        forms.append(re.sub(r"\D", "", plain))
    if labelled := _LABELLED.fullmatch(plain):
        forms.append(re.sub(r"^(\d+)\.0$", r"\1", labelled[1]))  # a number that was exported as a float
    return list(dict.fromkeys(forms))


def id_words(text: str) -> list[str]:
    """Lists the words that may be a part of an id, the longest first. Amounts, dates, times and links are not."""
    rest = _AMOUNT_DATE_OR_TIME.sub(" ", SCIENTIFIC.sub(" ", _URL.sub(" ", folded(storable(text)))))
    return sorted(dict.fromkeys(filter(has_digit, _WORD.findall(rest))), key=len, reverse=True)


def ids_in_message(text: str) -> list[str]:
    """Lists the whole ids that a message may hold: id-like words, alone or with the word before, and in links."""
    found, words = id_words(text), [bare(word) for word in text.split()]
    wanted = set(found)
    for before, word in zip(["", *words], words, strict=False):
        if folded(word) in wanted:
            found += same_ids(f"{before} {word}")
        elif "@" in word or not wanted.isdisjoint(_WORD.findall(folded(word))):
            found += spellings(word)
        found += ids_in_url(word)
    return list(dict.fromkeys(found))


@dataclass(frozen=True)
class Column:
    entries: list[str]
    heading: str = ""  # the row that was taken for one
    repeats: int = 0
    is_message: bool = False  # the rows are those of a sentence or an e-mail, and no list of ids


def lines_of(text: str) -> list[str]:
    """Lists the lines that are not blank. An export writes an empty row as separators, or as quotes around nothing."""
    return [line for line in text.splitlines() if trimmed(line).strip(_SEPARATORS + _QUOTES + " ")]


def column(text: str, known: Collection[str] = ()) -> Column:
    """Splits pasted rows into ids, and leaves out a title, a heading and repeats.

    `known` holds the folded lines that are a whole id or reference, and so neither a heading nor to be split.
    """
    lines = _from_heading(lines_of(text), known)
    rows = [[line] if folded(tidied(line)) in known else _cells(line) for line in lines]
    heading = ""
    may_have_heading = len(rows) > 1 and not has_digit(lines[0]) and folded(tidied(lines[0])) not in known
    if may_have_heading and (id_columns := _id_columns(rows[0])):
        heading, is_table = tidied(lines[0]), len(rows[0]) > 1
        rows = [_cells_in(row, id_columns) if is_table else row for row in rows[1:]]
    cells = [entry for row in rows for cell in row if spellings(entry := tidied(cell))]
    entries: dict[str, str] = {}
    for cell in cells:
        entries.setdefault(folded(cell), cell)
    return Column(list(entries.values()), heading, len(cells) - len(entries), _is_message(lines, cells, known))


def _from_heading(lines: list[str], known: Collection[str]) -> list[str]:
    """Leaves out the title lines that an export puts above a table's heading. A line with an id is never one."""
    for at, line in enumerate(lines[: _LONGEST_TITLE + 1]):
        if folded(tidied(line)) in known or _is_one_id(line):
            break
        heading, *rows = map(_cells, lines[at : at + 3])
        is_table = len(heading) > 1 and [len(row) for row in rows] == [len(heading)] * 2
        if is_table and not has_digit(line) and _id_columns(heading):
            return lines[at:]
    return lines


def _is_message(lines: list[str], cells: list[str], known: Collection[str]) -> bool:
    """Says whether the text is running words with an id among them. A table is not, nor a list with a greeting."""
    if sum("\t" in line.strip() for line in lines) > 1:
        return False
    if len(lines) == 1 and _PRICE_WITH_A_COMMA.search(lines[0]):
        return True
    listed = [cell for cell in cells if folded(cell) in known or _is_one_id(cell)]
    if len(listed) > 1 and len(listed) * 3 >= len(cells):
        return False
    has_words = any(" " in cell or _is_sentence(cell) for cell in cells)
    return len(lines) == 1 or (has_words and any(has_digit(cell) or "@" in cell for cell in cells))


def _is_one_id(cell: str) -> bool:
    return has_digit(_AMOUNT_DATE_OR_TIME.sub("", folded(cell))) and not _is_sentence(cell)


def _is_sentence(cell: str) -> bool:
    words = [word for word in cell.split() if not has_digit(word)] + _CJK_WORD.findall(cell)
    return len(words) >= _WORDS_IN_A_SENTENCE


def _id_columns(headings: list[str]) -> list[int]:
    return [at for at, heading in enumerate(headings) if _HEADING.search(folded(bare(heading)))]


def _cells_in(row: list[str], columns: list[int]) -> list[str]:
    """Keeps these columns. A row that is too short for them is kept whole."""
    return [row[at] for at in columns] if columns[-1] < len(row) else row


def _cells(line: str) -> list[str]:
    line = line.lstrip("\ufeff").rstrip(",;，、 ")
    if SCIENTIFIC.fullmatch(trimmed(line)) or _GROUPED_NUMBER.fullmatch(trimmed(line)):
        return [line]  # its comma is a part of the number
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
