"""Numbers in sentences."""


def some(count: float, noun: str, plural: str = "") -> str:
    """Such as "1 task" or "4,210 tasks"."""
    plural = plural or f"{noun}s"
    return f"{count:,.0f} {noun if round(count) == 1 else plural}"


def share(fraction: float) -> str:
    """A fraction as a percentage, with a decimal where it is small. It is never rounded to none or all."""
    if 0 < fraction < 0.001:
        return "<0.1%"
    if 0.995 <= fraction < 1:
        return ">99%"
    return f"{fraction:.1%}" if 0 < fraction < 0.0995 else f"{fraction:.0%}"


def listed(items: list[str]) -> str:
    """Such as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
