"""Amounts of money, in the installation's one currency.

An amount is a whole number of billionths, so that sums are exact in Python and in both databases.
"""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import ROUND_CEILING, Decimal
from typing import Literal, Self

from django.conf import settings

from tasks_app.common.text import folded

ONE = 10**9
LARGEST = ONE * ONE  # a thousand million, which still fits a column

SYMBOLS = {"USD": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "INR": "₹"}
_BUDGET = re.compile(r"(?P<limit>[0-9]{1,9}(\.[0-9]{1,9})?)\s*(/|per)\s*(?P<period>day|month)")


def exact(number: float | str) -> Decimal:
    """The number as it was written, so that 0.1 is a tenth."""
    return Decimal(str(number))


def amount_of(value: Decimal) -> int | None:
    """Converts a sum in the currency, rounding up. None if it is negative, or larger than any real one."""
    if not value.is_finite() or not 0 <= value <= LARGEST // ONE:
        return None
    return int((value * ONE).to_integral_value(ROUND_CEILING))


def as_text(amount: int) -> str:
    """Spells an amount for programs: exactly, and with at least two decimals."""
    whole, billionths = divmod(amount, ONE)
    return f"{whole}.{f'{billionths:09d}'.rstrip('0'):0<2}"


def shown(amount: int | None) -> str:
    """Spells an amount for people. Less than 1 keeps the digits that tell small prices apart."""
    if amount is None:
        return "unknown"
    value = Decimal(amount) / ONE
    digits = f"{value:,.2f}" if amount >= ONE else as_text(int(Decimal(f"{value:.3g}") * ONE))
    symbol = SYMBOLS.get(settings.CURRENCY)
    return f"{symbol}{digits}" if symbol else f"{digits} {settings.CURRENCY}"


@dataclass(frozen=True)
class Budget:
    """The most that may be spent in one of UTC's days or months."""

    limit: int
    period: Literal["day", "month"]

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (found := _BUDGET.fullmatch(folded(text))):
            raise ValueError("must be an amount for a day or a month, such as 5/day or 120.50/month")
        return cls(int(exact(found["limit"]) * ONE), "day" if found["period"] == "day" else "month")

    def __str__(self) -> str:
        return f"{as_text(self.limit).removesuffix('.00')}/{self.period}"

    @property
    def in_words(self) -> str:
        return f"{shown(self.limit)} a {self.period}"

    def first_day(self, now: datetime) -> date:
        today = now.astimezone(UTC).date()
        return today if self.period == "day" else today.replace(day=1)

    def renews_at(self, now: datetime) -> datetime:
        start = datetime.combine(self.first_day(now), time(), UTC)
        return start + timedelta(days=1) if self.period == "day" else (start + timedelta(days=31)).replace(day=1)
