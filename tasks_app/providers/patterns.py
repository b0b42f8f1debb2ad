"""The order of the patterns in `workload_profiles`. An exact name wins, and else the first pattern that fits."""

from collections.abc import Iterable, Mapping

from tasks_app.common.text import folded, matches_any


def covers(pattern: str, other: str) -> bool:
    """Whether `pattern` fits every workload that `other` fits."""
    return matches_any([folded(pattern)], folded(other))  # a * in `other` is text, which only a wildcard can match


def overlap(pattern: str, other: str) -> bool:
    """Whether some workload fits both. Between two wildcards anything can stand, so only their ends can rule it out."""
    if "*" not in pattern or "*" not in other:
        return covers(pattern, other) or covers(other, pattern)
    one, two = folded(pattern).split("*"), folded(other).split("*")
    starts_agree = one[0].startswith(two[0]) or two[0].startswith(one[0])
    return starts_agree and (one[-1].endswith(two[-1]) or two[-1].endswith(one[-1]))


def hidden_patterns(keys: Iterable[str]) -> dict[str, str]:
    """Returns each pattern that no workload ever reaches, with the earlier one that takes them all."""
    patterns = [key for key in keys if "*" in key]
    found = {}
    for position, pattern in enumerate(patterns):
        if wider := next((earlier for earlier in patterns[:position] if covers(earlier, pattern)), None):
            found[pattern] = wider
    return found


def with_assignment(table: Mapping[str, str], workload: str, profile: str) -> dict[str, str]:
    """Returns the table with this assignment where it takes effect. The others keep their order.

    A new pattern goes as early as it can without hiding a narrower one.
    """
    same = [key for key in table if folded(key) == folded(workload)]
    if same and same[0] not in hidden_patterns(table):
        return {**table, **dict.fromkeys(same, profile)}
    others = [(key, name) for key, name in table.items() if key not in same]
    position = _place_for(workload, [key for key, _ in others]) if "*" in workload else len(others)
    return dict([*others[:position], (workload, profile), *others[position:]])


def _place_for(pattern: str, keys: list[str]) -> int:
    place = 0
    for position, key in enumerate(keys):
        if covers(key, pattern):
            break
        if "*" in key and covers(pattern, key):
            place = position + 1
    return place
