"""Lengths of time, as people read and type them."""

import re
from datetime import datetime, timedelta

from tasks_app.common.text import folded

UNITS = ((86400, "d"), (3600, "h"), (60, "min"), (1, "s"))
_SPELLINGS = {
    0.001: "ms millisecond milliseconds",
    1: "s sec secs second seconds",
    60: "m min mins minute minutes",
    3600: "h hr hrs hour hours",
    86400: "d day days",
    604800: "w week weeks",
}
_SECONDS = {name: size for size, names in _SPELLINGS.items() for name in names.split()}
_NUMBER = r"(?:[0-9]{1,12}(?:\.[0-9]*)?|\.[0-9]+)"
_PART = rf"({_NUMBER})\s*([a-z]+)\s*"


def spoken(seconds: float) -> str:
    """Such as "340 ms", "4.2 s", "3 min 20 s" or "2 d 4 h"."""
    if seconds < 0:
        return f"−{spoken(-seconds)}"
    if 0 < seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 10:
        return f"{round(seconds, 1):g} s"
    rest, parts = round(seconds), list[tuple[int, str]]()
    for size, unit in UNITS:
        count, rest = divmod(rest, size)
        if count or parts:
            parts.append((count, unit))
    return " ".join(f"{count} {unit}" for count, unit in parts[:2] if count)


def written(seconds: float) -> str:
    """Such as "90s", "10m" or "24h". Unlike `spoken` it is exact, so `seconds_in` gives the same number back."""
    for size, unit, least in ((86400, "d", 2), (3600, "h", 1), (60, "m", 1)):
        if seconds >= least * size and seconds % size == 0:
            return f"{seconds / size:.0f}{unit}"
    return f"{seconds:.9f}".rstrip("0").rstrip(".") + "s"


def seconds_in(text: str) -> float:
    """Reads "90", "90s", "1.5 min" or "1h 30m". Raises ValueError with the cause."""
    text = folded(text)
    if re.fullmatch(_NUMBER, text):
        return float(text)
    if "," in text:
        raise ValueError("A comma could mean decimals or thousands. Write 1.5 or 1500.")
    if text.startswith(("-", "−")):
        raise ValueError("A length of time cannot be negative.")
    parts = re.findall(_PART, text) if re.fullmatch(f"(?:{_PART}){{1,5}}", text) else []
    if not parts or any(unit not in _SECONDS for _, unit in parts):
        raise ValueError("Write seconds, or a number with its unit: 90, 90s, 10m, 24h or 1h 30m.")
    return round(sum(float(number) * _SECONDS[unit] for number, unit in parts), 9)


def after(moment: datetime, seconds: float) -> datetime:
    return moment + timedelta(seconds=seconds)
