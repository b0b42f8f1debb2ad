"""The ways of dividing tasks into groups: by workload, parameter value, input size, hour and weekday."""

import calendar
from collections import defaultdict
from dataclasses import dataclass
from enum import StrEnum, auto
from itertools import pairwise
from typing import Any

import numpy as np

from tasks_app.common.jsontext import as_text, is_number
from tasks_app.models import Parameters
from tasks_app.review.analysis.history import Floats, History, Ints

_MOST_PARAMETERS = 100
_FEW_VALUES = 12  # numbers with more values than this are also compared in bands
_BAND_QUANTILES = (0.2, 0.4, 0.6, 0.8, 0.95)


class Kind(StrEnum):
    WORKLOAD = auto()
    VALUE = auto()
    BAND = auto()
    HOUR = auto()
    WEEKDAY = auto()


@dataclass(eq=False)
class Factor:
    """One way of dividing the tasks into labelled groups."""

    name: str
    kind: Kind
    codes: Ints  # for each task, its label's index; one past the last label if it has none
    labels: list[str]

    def phrase(self, code: int) -> str:
        return f"{self.name} {'= ' if self.kind in (Kind.VALUE, Kind.WORKLOAD) else ''}{self.labels[code]}"


def factors_of(history: History) -> list[Factor]:
    hours = (history.sent // 3600).astype(int)
    workloads = {index: name for index, name in enumerate(history.workload) if name}
    factors = [_by_value("workload", Kind.WORKLOAD, workloads, history.size)]
    for name, values in _parameters(history):
        factors.append(_by_value(name, Kind.VALUE, values, history.size))
        numbers = {index: it for index, it in values.items() if is_number(it) and abs(it) < 1e18}
        if len(set(numbers.values())) > _FEW_VALUES:
            column = np.full(history.size, np.nan)
            column[list(numbers)] = list(numbers.values())
            factors.append(_in_bands(name, column))
    if not np.isnan(history.input_size).all():
        factors.append(_in_bands("input size", history.input_size, " bytes"))
    return [
        *factors,
        Factor("hour", Kind.HOUR, hours % 24, [f"{hour:02}:00–{hour:02}:59 UTC" for hour in range(24)]),
        Factor("weekday", Kind.WEEKDAY, (hours // 24 + calendar.THURSDAY) % 7, list(calendar.day_name)),
    ]


def _parameters(history: History) -> list[tuple[str, dict[int, Any]]]:
    """The commonest parameters, each with its values by the task's index."""
    index_of = {task: index for index, task in enumerate(history.ids.tolist())}
    found: dict[str, dict[int, Any]] = defaultdict(dict)
    for task, values in Parameters.objects.filter(task__in=history.tasks).values_list("task_id", "values").iterator():
        if (index := index_of.get(task)) is not None:
            for name, value in values.items():
                found[name][index] = value
    return sorted(found.items(), key=lambda item: (-len(item[1]), item[0]))[:_MOST_PARAMETERS]


def _by_value(name: str, kind: Kind, values: dict[int, Any], size: int) -> Factor:
    seen: dict[tuple[bool, Any], int] = {}  # 30 and 30.0 are one value, but 1 and true are two
    found = [seen.setdefault((isinstance(value, bool), value), len(seen)) for value in values.values()]
    codes = np.full(size, len(seen))
    codes[list(values)] = found
    return Factor(name, kind, codes, [as_text(value) or "(empty)" for _, value in seen])


def _in_bands(name: str, numbers: Floats, unit: str = "") -> Factor:
    edges = np.unique(np.nanquantile(numbers, _BAND_QUANTILES, method="lower"))
    shown = [f"{edge:,.10g}" for edge in edges]
    between = [f"over {low}, up to {high}{unit}" for low, high in pairwise(shown)]
    labels = [f"up to {shown[0]}{unit}", *between, f"over {shown[-1]}{unit}"]
    return Factor(name, Kind.BAND, np.where(np.isnan(numbers), len(labels), np.searchsorted(edges, numbers)), labels)
