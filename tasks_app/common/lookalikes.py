"""What comes along with text that is copied from a chat, a web page or a word processor, and is hard to see."""

import re

_FENCE = re.compile(r"^[ \t]*(```|~~~)", re.MULTILINE)
_LOOKALIKES = {
    "[\xa0\u2007\u202f]": "a no-break space: type a plain one",
    "[\u200b-\u200f\u2060\ufeff]": "an invisible character: type it again",
    "[\u2000-\u200a\u3000]": "an unusual space: type a plain one",
    "[“”‘’]": "curly quotes: use straight ones",
}


def lookalike_in(text: str) -> str:
    """Names what the text has that only looks right, with the remedy. Empty if it has nothing of the kind."""
    if _FENCE.search(text):
        return "a Markdown fence: leave it out"
    return next((what for pattern, what in _LOOKALIKES.items() if re.search(pattern, text)), "")


def hint_for(text: str, line: int) -> str:
    """A sentence to add to a parser's complaint about a line, or nothing. It never quotes the text."""
    if what := lookalike_in(text.split("\n")[line - 1]):
        return f". That line has {what}"
    if fence := _FENCE.search(text):  # the parser may have stopped at the prose before it
        fence_line = text.count("\n", 0, fence.start()) + 1
        return f". Line {fence_line} has a Markdown fence: keep only what is between the fences"
    return ""
