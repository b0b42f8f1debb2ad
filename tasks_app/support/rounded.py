"""Long numeric ids that a spreadsheet has rounded, and the ids that they may have been."""

import re
from dataclasses import dataclass

from tasks_app.common.text import folded

SCIENTIFIC = re.compile(r"(?<![\w.])([1-9])(?:[.,]([0-9]{1,16}))?e\+([0-9]{2})(?!\w)", re.IGNORECASE)
_DIGITS_KEPT = 15  # by a spreadsheet, which cuts off the rest
_ZEROED = re.compile(r"(?<![\w.-])([1-9][0-9]{14})(0{1,25})(?![\w-])")
_FEWEST_DIGITS = 3  # with fewer, nearly any id of that length would fit


@dataclass(frozen=True)
class Rounded:
    """A number of which only the first digits are known, and the last of those may have been rounded up."""

    digits: int
    lost: int  # how many digits followed

    @property
    def beginnings(self) -> list[str]:
        """What the id begins with: one of these, if they are enough to search by."""
        return [str(self.digits), str(self.digits - 1)] if len(str(self.digits)) >= _FEWEST_DIGITS else []

    def could_be(self, text: str) -> bool:
        """Says whether a spreadsheet would turn this id into these digits."""
        if not re.fullmatch(r"[1-9][0-9]{0,120}", text):
            return False
        unit = 10**self.lost
        is_cut_off = len(str(self.digits)) == _DIGITS_KEPT and self.digits == int(text) // unit
        return is_cut_off or self.digits == (int(text) + unit // 2) // unit


def rounded_in(text: str) -> Rounded | None:
    """Finds a number such as `2.01006E+18`, or one that has only zeros after its 15th digit."""
    if match := SCIENTIFIC.search(folded(text)):
        first, decimals, exponent = match.groups("")
        lost = int(exponent) - len(decimals)
        return Rounded(int(first + decimals), lost) if lost >= 0 else None
    match = _ZEROED.search(folded(text))
    return Rounded(int(match[1]), len(match[2])) if match else None
