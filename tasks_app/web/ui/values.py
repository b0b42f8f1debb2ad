"""Times, durations, ids, JSON and differences."""

import difflib
import json
from datetime import UTC, datetime, timedelta
from typing import Any

from django import template
from django.utils import timezone
from django.utils.html import format_html, format_html_join

from tasks_app.rules.text import storable
from tasks_app.web.ui.icons import icon

register = template.Library()

NOTHING = "—"
SHOWN_CHARACTERS = 100_000
_UNITS = ((86400, "d"), (3600, "h"), (60, "min"), (1, "s"))


@register.filter
def duration(length: float | timedelta | None) -> str:
    """Such as "340 ms", "4.2 s", "3 min 20 s" or "2 d 4 h"."""
    seconds = length.total_seconds() if isinstance(length, timedelta) else length
    if not isinstance(seconds, int | float):
        return NOTHING
    if seconds < 0:
        return f"−{duration(-seconds)}"
    if 0 < seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 10:
        return f"{round(seconds, 1):g} s"
    rest, parts = round(seconds), list[tuple[int, str]]()
    for size, unit in _UNITS:
        count, rest = divmod(rest, size)
        if count or parts:
            parts.append((count, unit))
    return " ".join(f"{count} {unit}" for count, unit in parts[:2] if count)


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
    seconds = (timezone.now() - moment).total_seconds()
    for size, unit in _UNITS:
        if count := int(abs(seconds) // size):
            return _time(moment, "relative", f"{count} {unit} ago" if seconds > 0 else f"in {count} {unit}")
    return _time(moment, "relative", "now")


@register.filter
def local(moment: datetime | None, style: str = "full") -> str:
    """In the browser's time zone: "full", "clock", "minute" or "day"."""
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
    """With no text, it copies the block that it stands in."""
    return format_html(
        '<button type="button" class="copy" data-copy="{}" aria-label="Copy {}" title="Copy">{}{}</button>',
        text,
        label or text,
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


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    dense = json.dumps(value, ensure_ascii=False, default=str)
    # Indenting is done in Python, many times slower, and is not worth it for what will be cut.
    return dense if len(dense) > SHOWN_CHARACTERS else json.dumps(value, ensure_ascii=False, default=str, indent=2)


@register.inclusion_tag("ui/code.html")
def code(value: Any, label: str = "this text", download: str = "") -> dict[str, Any]:
    """Text as it is, anything else as JSON. `download` is where to get the whole of a value that is cut."""
    text = _as_text(value)
    cut_from = len(text) if len(text) > SHOWN_CHARACTERS else None
    return {"text": storable(text[:SHOWN_CHARACTERS]), "cut_from": cut_from, "label": label, "download": download}


@register.simple_tag
def diff(before: Any, after: Any, context: int = 3) -> str:
    old, new = (storable(_as_text(value)).splitlines() for value in (before, after))
    lines = list(difflib.unified_diff(old, new, n=context, lineterm=""))[3:]  # without the file names and first range
    marked = (
        ("span", "⋯") if line[0] == "@" else ({"+": "ins", "-": "del"}.get(line[0], "span"), f"{line[0]} {line[1:]}")
        for line in lines
    )
    return format_html(
        '<div class="code diff"><pre tabindex="0" role="group" aria-label="Changes">{}</pre></div>',
        format_html_join("", "<{0}>{1}</{0}>", marked if lines else [("span", "No difference.")]),
    )
