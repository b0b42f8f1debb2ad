"""The tasks that need a person, grouped by what they have in common, the most pressing first."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime
from operator import itemgetter
from typing import Any

from django.db.models import F, Min, Q, TextField, Value
from django.db.models.functions import Coalesce
from django.db.models.lookups import Exact, IsNull

from tasks_app.health.attention import among, dismissed, ended_badly, flagged, stalled
from tasks_app.health.dismissing import TOTALS, Shown
from tasks_app.models import Task
from tasks_app.rules.roles import Actor
from tasks_app.rules.statuses import TERMINAL, flag_names
from tasks_app.tasks import lost_submits
from tasks_app.tasks.describe import facts_of
from tasks_app.tasks.taskobject import shown_code
from tasks_app.web.overview import next_steps
from tasks_app.web.overview.health import ProviderRow
from tasks_app.web.tasklist.conditions import comparable
from tasks_app.web.tasklist.links import tasks_url
from tasks_app.web.ui.labels import FLAG_STYLES

SHOWN_GROUPS = 12
# First what only a person can settle, and may cost money; then what may clear by itself; then what is over.
_BY_NEED = (
    "submit_uncertain",
    "unknown_status",
    "not_found",
    "needs_input",
    "file_not_kept",
    "result_missing",
    "result_partial",
    "stalled",
    "read_failing",
    "client_deadline_exceeded",
)
_IN_COMMON = ("provider__name", "status", "flags", "word", "code")
# Within a group, the gate answers alike for tasks that share these, so it is asked about one of each kind.
_GATE_COLUMNS = ("attempt", "profile_version_id", "error_kind", "retry_due")
_GATE_CONDITIONS = {
    "lacks_id": Exact(F("provider_task_id"), ""),
    "lacks_input": IsNull(F("input_id"), True),
    "id_is_its_own": IsNull(F("id_reused_at"), True),
    "is_whole": IsNull(F("erased_at"), True),
}

Row = dict[str, Any]


@dataclass(frozen=True)
class Group:
    provider: str
    count: int
    next_steps: list[tuple[str, int]]  # each with the number of tasks that it is for
    url: str
    since: datetime | None
    # The stalled have none of these, since their last known state is beside the point.
    status: str = ""
    flags: tuple[str, ...] = ()
    word: str = ""
    code: str = ""
    shown: Shown | None = None  # only for tasks that have ended, which can be dismissed

    @property
    def query(self) -> str:
        return self.url.partition("?")[2]

    @property
    def rank(self) -> int:
        causes = self.flags if self.status else ("stalled",)
        return min((_BY_NEED.index(cause) for cause in causes if cause in _BY_NEED), default=len(_BY_NEED))


@dataclass(frozen=True)
class Attention:
    total: int
    groups: list[Group]
    more_groups: int


def attention(providers: list[ProviderRow], now: datetime, actor: Actor) -> Attention:
    groups = _groups(among([flagged(now), ended_badly(now)]), "yes", now, actor)
    return _by_need(groups + [group for provider in providers if (group := _stalled_group(provider, now)).count])


def dismissed_groups(now: datetime, actor: Actor) -> Attention:
    return _by_need(_groups(dismissed(now), "dismissed", now, actor))


def _by_need(groups: list[Group]) -> Attention:
    groups = sorted(groups, key=lambda group: (group.rank, -group.count, group.url))
    return Attention(sum(group.count for group in groups), groups[:SHOWN_GROUPS], len(groups[SHOWN_GROUPS:]))


def _groups(condition: Q, listed_as: str, now: datetime, actor: Actor) -> list[Group]:
    """Groups these tasks. `listed_as` is the value of the list's `attention` filter that gives them."""
    rows = (
        Task.objects.filter(condition)
        .annotate(
            word=Coalesce(comparable("raw_status"), Value(""), output_field=TextField()),
            code=comparable("error_code"),
            **_GATE_CONDITIONS,
        )
        .values(*_IN_COMMON, *_GATE_COLUMNS, *_GATE_CONDITIONS)
        .annotate(
            since=Min("changed_at"),
            shown_word=Min("raw_status"),
            shown_code=Min("error_code"),
            example=Min("pk"),
            **TOTALS,
        )
    )
    by_group: dict[tuple[Any, ...], list[Row]] = defaultdict(list)
    for row, step in _with_next_steps(_without_withheld_codes([dict(row) for row in rows], actor), now):
        by_group[tuple(row[name] for name in _IN_COMMON)].append(row | {"step": step})
    return [_group(kinds, listed_as) for kinds in by_group.values()]


def _without_withheld_codes(rows: list[Row], actor: Actor) -> list[Row]:
    """Sets `code` to None in the rows that differ only by code, if this actor may not see one of those codes."""
    rest = itemgetter(*(name for name in _IN_COMMON if name != "code"))
    withheld = {rest(row) for row in rows if row["code"] and not shown_code(row["shown_code"], actor)}
    return [row | {"code": None} if rest(row) in withheld else row for row in rows]


def _with_next_steps(rows: list[Row], now: datetime) -> list[tuple[Row, str]]:
    """Pairs each row with its advice. Words and codes play no part in that, so thousands of them cost no more."""
    deciding = ("provider__name", "status", "flags", *_GATE_COLUMNS, *_GATE_CONDITIONS)
    kinds = [tuple(row[name] for name in deciding) for row in rows]
    examples = {kind: row["example"] for kind, row in zip(kinds, rows, strict=True)}
    tasks = Task.objects.with_context().in_bulk(examples.values())
    steps = {
        pk: next_steps.LOOKED_FOR
        if lost_submits.next_look(task)
        else next_steps.next_step(_flags(task.flags), facts_of(task, now))
        for pk, task in tasks.items()
    }
    return [(row, steps.get(examples[kind], "")) for kind, row in zip(kinds, rows, strict=True)]


def _flags(bits: int) -> tuple[str, ...]:
    raised = flag_names(bits)
    return tuple(name for name in FLAG_STYLES if name in raised)


def _group(kinds: list[Row], listed_as: str) -> Group:
    row, flags = kinds[0], _flags(kinds[0]["flags"])
    word, code = row["word"] and row["shown_word"], row["code"] and row["shown_code"]
    url = tasks_url(
        attention=listed_as,
        provider=row["provider__name"],
        status=row["status"],
        exact_flags=",".join(flags) or "none",
        raw_status=word,
        error_code=code or "",
        without=",".join(name for name, text in (("raw_status", word), ("error_code", code)) if text == ""),
    )
    steps = Counter[str]()
    for kind in kinds:
        steps[kind["step"]] += kind["count"]
    return Group(
        provider=row["provider__name"],
        count=steps.total(),
        next_steps=steps.most_common(),
        url=url,
        since=min(kind["since"] for kind in kinds),
        status=row["status"],
        flags=flags,
        word=word,
        code=code or "",
        shown=Shown.of_totals(kinds) if row["status"] in TERMINAL else None,
    )


def _stalled_group(row: ProviderRow, now: datetime) -> Group:
    count = sum(tasks.count() for tasks in stalled(row.provider.state, row.health, now))
    began = [it.since for it in row.health.standstills] + [it.since for it in row.health.faults]
    url = tasks_url(attention="stalled", provider=row.provider.name)
    return Group(row.provider.name, count, [(next_steps.STALLED, count)], url, min(began, default=None))
