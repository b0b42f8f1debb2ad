"""Numbers of bytes, as people read and type them."""

import re
from decimal import Decimal

_UNITS = {"bytes": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40}
_TYPED = re.compile(r"([0-9]{1,18}(?:\.[0-9]{1,9})?) ?(?:([kmgt])(?:i?b)?|b|bytes?)")


def size_in_words(size: int) -> str:
    if size == 1:
        return "1 byte"
    unit = next((name for name, bytes_in_it in reversed(_UNITS.items()) if size >= bytes_in_it), "bytes")
    return f"{size / _UNITS[unit]:,.1f}".removesuffix(".0") + f" {unit}"


def size_to_edit(size: int) -> str:
    """Says a size so that `size_in` gives the very same one back."""
    spellings = (
        f"{size / bytes_in_it:.3f}".rstrip("0").rstrip(".") + f" {it}"
        for it, bytes_in_it in reversed(_UNITS.items())
        if size >= bytes_in_it > 1
    )
    return next((text for text in spellings if size_in(text) == size), f"{size} bytes")


def size_in(text: str) -> int | None:
    """Reads such as "500 GB" or "1.5T". As for `df -h`, each unit is 1,024 of the one before, however it is spelled."""
    without_separators = re.sub(r"(?<=[0-9]),(?=[0-9]{3}(?![0-9]))", "", " ".join(text.lower().split()))
    if not (match := _TYPED.fullmatch(without_separators)):
        return None
    return int(Decimal(match[1]) * 1024 ** " kmgt".index(match[2] or " "))
