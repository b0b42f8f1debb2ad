"""Masks what a provider's error quotes of an input.

Providers cut, escape and recase what they quote, so texts are compared word by word, in a form that has none of that.
"""

import html
import re
import unicodedata
from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple
from urllib.parse import unquote

from tasks_app.common.jsontext import texts_in

MASK = "[input]"
_DISTINCTIVE = 10  # characters; a shorter part of a text could be in any error by chance
_SHORTEST = 3  # characters; a shorter text, such as "en", tells nothing
_MOST_WORK = 300_000_000  # an error's words times the input's characters; past that, an error is masked whole
_LONGEST_ERROR = 100_000  # characters, in all its strings
_LONGEST_INPUT = 4_000_000  # characters, without its files; comparing takes about 0.1 s for each million

_PLAIN_CODE = re.compile(r"[\w.:/-]{0,80}", re.ASCII)
_ENCODED_FILE = re.compile(r"[A-Za-z0-9+/=_-]{200,}")
_ESCAPE = re.compile(
    r"\\{1,8}(?:u(?P<unicode>[0-9a-f]{4})|x(?P<byte>[0-9a-f]{2})|[nrt])"
    r"|(?P<percent>%[c-f][0-9a-f](?:%[89ab][0-9a-f]){1,3}|%[0-9a-f]{2})"
    r"|(?P<entity>&#?\w{1,8};)",
    re.IGNORECASE,
)
_CHARACTER = re.compile(f"{_ESCAPE.pattern}|.", re.IGNORECASE | re.DOTALL)
_ACCENT = re.compile(r"[\u0300-\u036f]")
_UNSPACED = r"\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # scripts without spaces, in which each character is a word
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_SETS_APART = re.compile(r"""["'`“”‘’«»「」()\[\]{}<>:;,=、]""")


def may_quote(error_code: str) -> bool:
    """Says whether a code is rather a message, as when a definition points `error_code` at one."""
    return not _PLAIN_CODE.fullmatch(error_code)


class _Word(NamedTuple):
    text: str  # plain
    start: int  # in the error as it is written
    end: int
    clause: int  # how many quotation marks, brackets, colons and commas come before it


class InputMask:
    """Finds an input's texts in an error: whole, in any distinctive part, or in a short part that is set apart."""

    def __init__(self, task_input: Any) -> None:
        shortened = [_ENCODED_FILE.sub(" ", text) for text in set(texts_in(task_input))]
        self._masks_all = sum(map(len, shortened)) > _LONGEST_INPUT
        compared = [] if self._masks_all else shortened
        self._texts = {" ".join(_WORD.findall(_plain(_ESCAPE.sub(_unescaped, text)))) for text in compared}
        self._joined = "".join(f" {text}\n" for text in self._texts)
        self._work_left, self._characters_left = _MOST_WORK, _LONGEST_ERROR

    def value(self, value: Any) -> Any:
        """Masks every string of a JSON value, and those keys that are more than a name."""
        if isinstance(value, dict):
            return {
                key if key.isascii() and key.isidentifier() else self.text(key): self.value(child)
                for key, child in value.items()
            }
        if isinstance(value, list):
            return [self.value(child) for child in value]
        return self.text(value) if isinstance(value, str) else value

    def text(self, text: str) -> str:
        text = _ENCODED_FILE.sub(MASK, text)
        if self._masks_all or len(text) > self._characters_left:
            return MASK
        self._characters_left -= len(text)
        words = _words_of(text)
        self._work_left -= len(words) * len(self._joined)
        if self._work_left < 0:
            return MASK
        quoted = {*self._in_phrases(words), *self._set_apart(words)}
        pieces, position = [], 0
        for is_quoted, run in groupby(range(len(words)), key=quoted.__contains__):
            if is_quoted:
                places = list(run)
                pieces += [text[position : words[places[0]].start], MASK]
                position = words[places[-1]].end
        return "".join([*pieces, text[position:]])

    def _in_phrases(self, words: list[_Word]) -> Iterator[int]:
        """Yields the places of words in a phrase that is a whole text of the input, or a distinctive part of one."""
        for place in range(len(words)):
            for outwards in (range(place, len(words)), range(place, -1, -1)):
                for end in outwards:
                    places = range(min(place, end), max(place, end) + 1)
                    phrase = " ".join(words[at].text for at in places)
                    if len(phrase) >= _DISTINCTIVE:
                        yield from places if phrase in self._joined else ()
                        break
                    if len(phrase) >= _SHORTEST and phrase in self._texts:
                        yield from places

    def _set_apart(self, words: list[_Word]) -> Iterator[int]:
        """Yields the places of words that stand alone and are in the input, as in `banned word: 'kite'`."""
        for _, clause in groupby(range(len(words)), key=lambda place: words[place].clause):
            places = list(clause)
            phrase = " ".join(words[place].text for place in places)
            if len(phrase) >= _SHORTEST and f" {phrase}" in self._joined:
                yield from places


def _unescaped(match: re.Match[str]) -> str:
    """The character that a JSON, URL or HTML escape stands for. Any other character stands for itself."""
    if code := match["unicode"] or match["byte"]:
        return chr(int(code, 16))
    if match["percent"]:
        return unquote(match[0])
    if match["entity"]:
        return html.unescape(match[0])
    return " " if len(match[0]) > 1 else match[0]


def _plain(text: str) -> str:
    """Drops letter case and accents."""
    return _ACCENT.sub("", unicodedata.normalize("NFKD", text).casefold())


def _words_of(text: str) -> list[_Word]:
    """Splits a text into plain words, each with where it is written."""
    characters = [(it, match.span()) for match in _CHARACTER.finditer(text) for it in _plain(_unescaped(match))]
    plain = "".join(character for character, _ in characters)
    words, clause, last_end = [], 0, 0
    for match in _WORD.finditer(plain):
        clause += bool(_SETS_APART.search(plain, last_end, match.start()))
        last_end = match.end()
        words.append(_Word(match[0], characters[match.start()][1][0], characters[last_end - 1][1][1], clause))
    return words
