"""Line icons on a 16 by 16 grid, each one path."""

from django import template
from django.utils.html import format_html

register = template.Library()

_RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 0 0 0-12.5Z"
PATHS = {
    "alert": "M8 2.2 14.3 13.3H1.7ZM8 6.5v3M8 11.4v.1",
    "arrow-left": "M13 8H3M7 4 3 8l4 4",
    "arrow-right": "M3 8h10M9 4l4 4-4 4",
    "audio": "M6 12V3.5l7-1.2v8.2M4.25 10.25a1.75 1.75 0 1 0 .01 0M11.25 8.75a1.75 1.75 0 1 0 .01 0",
    "ban": f"{_RING}M3.7 3.7l8.6 8.6",
    "bell": "M4 7a4 4 0 0 1 8 0v2.5l1.3 2H2.7L4 9.5ZM6.7 13.8h2.6",
    "chart": "M2 2v12h12M5.5 11V8M8.75 11V4.5M12 11V6.5",
    "check": "m3 8.5 3.2 3.2L13 4.5",
    "check-circle": f"{_RING}M5.4 8.2l1.8 1.8 3.4-3.7",
    "chevron-down": "m4 6 4 4 4-4",
    "clock": f"{_RING}M8 4.8V8l2.2 1.4",
    "coin": f"{_RING}M9.8 6H7.3a1 1 0 0 0 0 2h1.4a1 1 0 0 1 0 2H6.2M8 4.7V6M8 10v1.3",
    "copy": "M6 6h7.5v7.5H6ZM10 3.5v-1H2.5V10h1",
    "dots": f"{_RING}M5.3 8h.1M8 8h.1M10.6 8h.1",
    "download": "M8 2.5v8M4.8 7.5 8 10.7l3.2-3.2M2.5 13.5h11",
    "edit": "m10.8 2.5 2.7 2.7-7.8 7.8-3.2.5.5-3.2Z",
    "external": "M9.5 2.5h4v4M13.5 2.5l-6 6M11.5 9.5v4h-9v-9h4",
    "file": "M3.5 1.75h5.5l3.5 3.5v9h-9ZM9 1.75v3.5h3.5",
    "filter": "M2 4h12M4.5 8h7M6.8 12h2.4",
    "flag": "M3.5 14V2.5h9L10.5 6l2 3.5h-9",
    "hourglass": "M4 2h8M4 14h8M5 2v2.5L11 11.5V14M11 2v2.5L5 11.5V14",
    "image": "M2 3h12v10H2ZM2 11l3.5-3.5 3 3 2-2L14 12M10.5 5.7v.1",
    "inbox": "M2 9l2-6h8l2 6v4H2ZM2 9h3.5l1 1.5h3l1-1.5H14",
    "info": f"{_RING}M8 7.5V11M8 5.1v.1",
    "key": "M5 8a2.75 2.75 0 1 0 0 5.5A2.75 2.75 0 0 0 5 8ZM7 8.8 13 2.8M11 4.8l2 2",
    "link": "M6.5 9.5l3-3M7 4.5l1-1a3.2 3.2 0 0 1 4.5 4.5l-1 1M9 11.5l-1 1A3.2 3.2 0 0 1 3.5 8l1-1",
    "list": "M5.5 4h8M5.5 8h8M5.5 12h8M2.5 4h.1M2.5 8h.1M2.5 12h.1",
    "lock": "M3.5 7h9v6.5h-9ZM5.5 7V5a2.5 2.5 0 0 1 5 0v2",
    "minus-circle": f"{_RING}M5.5 8h5",
    "note": "M2.5 3h11v8h-6l-3 2.7V11h-2Z",
    "pause": "M5.5 3.5v9M10.5 3.5v9",
    "play": "M5 3v10l8-5Z",
    "plug": "M6 2v3M10 2v3M4 5h8v2.5a4 4 0 0 1-8 0ZM8 11.5V14",
    "plus": "M8 3v10M3 8h10",
    "pulse": "M1.5 8h3l2-5 3 10 2-5h3",
    "question": f"{_RING}M6.3 6.4A1.75 1.75 0 1 1 8 8.3v.6M8 11.1v.1",
    "refresh": "M13.4 9A5.5 5.5 0 1 1 12.5 4.8M13 2v3.2H9.8",
    "running": f"{_RING}M6.8 5.8v4.4L10.4 8Z",
    "search": "M7 2.5a4.5 4.5 0 1 0 0 9a4.5 4.5 0 0 0 0-9ZM10.4 10.4 14 14",
    "send": "M14 2 2 6.8l5 2.2 2.2 5ZM14 2 7 9",
    "sliders": "M2 5h12M2 11h12M5.5 3v4M10.5 9v4",
    "stop": "M4 4h8v8H4Z",
    "theme": "M13.5 9.5A5.8 5.8 0 1 1 6.5 2.5a4.95 4.95 0 0 0 7 7Z",
    "to-front": "M3 2.5h10M8 13.5v-8M4.8 8.7 8 5.5l3.2 3.2",
    "trash": "M2.5 4.5h11M6 4.5v-2h4v2M4 4.5l.6 9h6.8l.6-9",
    "upload": "M8 10.7v-8M4.8 5.7 8 2.5l3.2 3.2M2.5 13.5h11",
    "user": "M8 2.5a2.7 2.7 0 1 0 0 5.4a2.7 2.7 0 0 0 0-5.4ZM3 13.8c.6-4.6 9.4-4.6 10 0",
    "video": "M1.5 4h9v8h-9ZM10.5 7l4-2.2v6.4l-4-2.2",
    "x": "m4 4 8 8M12 4l-8 8",
    "x-circle": f"{_RING}M6 6l4 4M10 6l-4 4",
}


@register.simple_tag
def icon(name: str) -> str:
    if not name:
        return ""
    return format_html('<svg class="icon" viewBox="0 0 16 16" aria-hidden="true"><path d="{}"/></svg>', PATHS[name])
