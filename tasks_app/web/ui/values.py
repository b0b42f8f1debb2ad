"""Times, durations, ids, JSON and differences."""

import difflib
import json
import re
from datetime import UTC, datetime, timedelta
from typing import Any

from django import template
from django.utils.html import format_html, format_html_join

from tasks_app.common.durations import UNITS, spoken
from tasks_app.common.long_ids import shortened, with_ids_shortened
from tasks_app.common.sizes import size_in_words
from tasks_app.common.text import storable
from tasks_app.models import clock
from tasks_app.web.ui.icons import icon

register = template.Library()

NOTHING = "—"
SHOWN_CHARACTERS = 100_000
_START_OF_A_FILE = 48
# A JSON string that is a long data: URI, or is base64 with letters of both cases.
_INLINE_FILE = re.compile(
    r"""(?<!\\)"(?:
        data:(?:[^"\\]|\\.){500}(?:[^"\\]++|\\.)*+
      | (?=[^"]{0,200}[a-z])(?=[^"]{0,200}[A-Z])[A-Za-z0-9+/]{2000,}+={0,2}
    )"(?!:)""",
    re.VERBOSE,
)


@register.filter
def duration(length: float | timedelta | None) -> str:
    """Such as "340 ms", "4.2 s", "3 min 20 s" or "2 d 4 h"."""
    seconds = length.total_seconds() if isinstance(length, timedelta) else length
    return spoken(seconds) if isinstance(seconds, int | float) else NOTHING


def _time(moment: datetime, style: str, text: str) -> str:
    exact = f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"
    return format_html(
        '<time datetime="{}" data-time="{}" title="{}">{}</time>', moment.isoformat(), style, exact, text or exact
    )


@register.filter
def ago(moment: datetime | None) -> str:
    """Such as "3 min ago" or "in 12 s". static/js/times.js keeps it current."""
    if not moment:
        return NOTHING
    seconds = (clock.now() - moment).total_seconds()
    for size, unit in UNITS:
        if count := int(abs(seconds) // size):
            return _time(moment, "relative", f"{count} {unit} ago" if seconds > 0 else f"in {count} {unit}")
    return _time(moment, "relative", "now")


@register.filter
def local(moment: datetime | None, style: str = "full") -> str:
    """A time in the browser's time zone. `style` is "full", "clock", "minute" or "day"."""
    return _time(moment, style, "") if moment else NOTHING


@register.filter
def percent(fraction: float | None) -> str:
    if not isinstance(fraction, int | float):
        return NOTHING
    if 0 < fraction < 0.01:
        return "<1%"
    return ">99%" if 0.99 < fraction < 1 else f"{fraction:.0%}"


@register.simple_tag
def copy_button(text: str, label: str = "") -> str:
    """A button that copies `text`, or with no text the block that it is in."""
    return format_html(
        '<button type="button" class="copy" data-copy="{}" aria-label="Copy {}" title="Copy">{}{}</button>',
        text,
        label or shortened(text),
        icon("copy"),
        icon("check"),
    )


@register.simple_tag
def copyable(text: str | None, href: str = "") -> str:
    if not text:
        return NOTHING
    text = storable(str(text))
    shown = format_html("<code>{}</code>", text)
    if href:
        shown = format_html('<a href="{}">{}</a>', href, shown)
    return format_html('<span class="copyable">{}{}</span>', shown, copy_button(text))


register.filter("size", size_in_words)
register.filter("short_id", shortened)
register.filter("with_ids_shortened", with_ids_shortened)


@register.simple_tag
def copyable_id(provider_task_id: str) -> str:
    """A provider's id. A long one is shown in part, and copied whole."""
    return format_html(
        '<span class="copyable"><code>{}</code>{}</span>', shortened(provider_task_id), copy_button(provider_task_id)
    )


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    dense = json.dumps(value, ensure_ascii=False, default=str)
    # Indenting is done in Python, many times slower, and is not worth it for what will be cut.
    return dense if len(dense) > SHOWN_CHARACTERS else json.dumps(value, ensure_ascii=False, default=str, indent=2)


@register.inclusion_tag("ui/code.html")
def code(value: Any, label: str = "this text", download: str = "") -> dict[str, Any]:
    """A block of text, or of anything else as JSON.

    `download` is where to get the whole of a value that is cut. With it, the files that are written into the value are
    shortened too.
    """
    value, inline_files = _with_files_shortened(value) if download else (value, 0)
    text = _as_text(value)
    return {
        "text": storable(text[:SHOWN_CHARACTERS]),
        "cut_from": len(text) if len(text) > SHOWN_CHARACTERS else None,
        "inline_files": inline_files,
        "label": label,
        "download": download,
    }


def _with_files_shortened(value: Any) -> tuple[Any, int]:
    """Cuts each long data: URI and base64 text down to its start, and counts them."""

    def start_of(found: re.Match[str]) -> str:
        text = json.loads(found[0])
        return json.dumps(f"{text[:_START_OF_A_FILE]}… ({len(text):,} characters)")

    text, count = _INLINE_FILE.subn(start_of, json.dumps(value, ensure_ascii=False, default=str))
    return (json.loads(text) if count else value), count


@register.simple_tag
def diff(before: Any, after: Any, context: int = 3) -> str:
    old, new = (storable(_as_text(value)).splitlines() for value in (before, after))
    lines = list(difflib.unified_diff(old, new, n=context, lineterm=""))[3:]  # without the file names and first range
    marked = [_diff_line(line) for line in lines] or [("span", "No difference.")]
    return format_html(
        '<div class="code diff"><pre tabindex="0" role="group" aria-label="Changes">{}</pre></div>',
        format_html_join("", "<{0}>{1}</{0}>", marked),
    )


def _diff_line(line: str) -> tuple[str, str]:
    """The HTML tag and the text for one line of a unified diff."""
    sign, text = line[0], line[1:]
    if sign == "@":
        return "span", "⋯"
    return {"+": "ins", "-": "del"}.get(sign, "span"), f"{sign} {text}"
