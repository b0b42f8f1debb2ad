"""Reads amounts, prices and budgets as people type and paste them. A fault is a ValueError that says what to write."""

import re
import unicodedata
from decimal import Decimal
from typing import NamedTuple

from django.conf import settings

from tasks_app.common import money
from tasks_app.common.money import Budget
from tasks_app.common.text import folded

_AMOUNT = re.compile(r"(?P<before>[^0-9.,+−-]*)(?P<digits>[0-9.,' ]*[0-9])(?P<power>e-?[0-9]{1,2})?(?P<after>[^0-9]*)")
_GROUPED = r"[1-9][0-9]{0,2}(?:%s[0-9]{3})+"
_WITH_A_POINT = re.compile(rf"(?:{_GROUPED % '[, ]'}|[0-9]*)(?:\.[0-9]+)?")
_WITH_A_COMMA = re.compile(rf"(?:{_GROUPED % '[. ]'}|[0-9]*),[0-9]+")
_PER = re.compile(r"\s*(?:/|\bper\b|\ban?\b|\beach\b)\s*")
_MANY = re.compile(r"(?:(?P<million>(1 ?)?(m\b|million)|1,?000,?000)|(1 ?)?(k\b|thousand)|1,?000)\b ?")
_TIME = re.compile(r"\b(second|minute|hour)")
_PERIODS = {"d": "day", "day": "day", "mo": "month", "month": "month"}


class TypedPrice(NamedTuple):
    value: Decimal
    is_per_task: bool = False  # it said so


def amount(text: str) -> Decimal:
    """Reads such as 0.40, $1,200.50 or 0,40 €. A comma before three digits groups them, unless a 0 leads."""
    if not (found := _AMOUNT.fullmatch(_plain(text))):
        raise ValueError("must be an amount of 0 or more, such as 0.40")
    symbol = money.SYMBOLS.get(settings.CURRENCY, "")
    ours = ("", folded(settings.CURRENCY), symbol, folded(settings.CURRENCY[:2]) + symbol)
    for mark in (found["before"].strip(), found["after"].strip()):
        if mark not in ours:
            raise ValueError(f"must be a plain amount in {settings.CURRENCY}, without “{mark[:20]}”")
    digits = found["digits"].strip().replace("'", " ")
    if _WITH_A_POINT.fullmatch(digits):
        digits = re.sub("[, ]", "", digits)
    elif _WITH_A_COMMA.fullmatch(digits):
        digits = re.sub("[. ]", "", digits).replace(",", ".")
    else:
        raise ValueError("must be an amount with one decimal mark at most, such as 1200.50")
    value = Decimal(digits + (found["power"] or ""))
    if money.amount_of(value) is None:
        raise ValueError("is more than any real amount")
    return value


def price(text: str, unit: str) -> TypedPrice:
    """Reads the price of one unit. It may say what it is for: 0.05/second, 2.50 per million tokens, 0.30 a task."""
    number, *rest = _PER.split(_plain(text), maxsplit=1)
    value, per = amount(number), "".join(rest).replace("mtok", "m tok")
    if per in ("m", "1m", "1 m") and _TIME.search(folded(unit)):
        raise ValueError(f"must be for one {unit}, and “{per}” could be a minute or a million: write the word")
    if many := _MANY.match(per):
        value, per = value / (10**6 if many["million"] else 1000), per[many.end() :]
    if per in ("task", "tasks"):
        return TypedPrice(value, is_per_task=True)
    names = [name for each in folded(unit).split(" or ") for name in (each, each.split()[0], each.split()[-1])]
    if per and not any(f"{name}s".startswith(per) for name in names):
        raise ValueError(f"must be for one {unit}, or for a task, and not for “{per[:20]}”")
    return TypedPrice(value)


def price_as_typed(value: Decimal) -> str:
    """Spells a price so that `price` reads it back, without a row of zeros to count."""
    is_tiny = 0 < value < Decimal("0.0001")
    whole, _, decimals = f"{(value * 10**6 if is_tiny else value).normalize():f}".partition(".")
    return f"{whole}.{decimals:0<2}{' per million' if is_tiny else ''}"


def budget(text: str) -> Budget:
    """Reads such as 50/day, $1,000 a month or 20 daily."""
    number, *rest = _PER.split(_plain(text).replace("daily", "/day").replace("monthly", "/month"))
    if not (period := _PERIODS.get("".join(rest))):
        raise ValueError("must be an amount for a day or a month, such as 5/day or 120.50/month")
    return Budget.parse(f"{amount(number):f}/{period}")


def _plain(text: str) -> str:
    return " ".join(folded(unicodedata.normalize("NFKC", text)).split())
