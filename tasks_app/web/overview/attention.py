"""The tasks that need a person, grouped by what they have in common."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import Count, Min, TextField, Value
from django.db.models.functions import Coalesce

from tasks_app.health.attention import among, ended_badly, flagged, stalled
from tasks_app.models import Task
from tasks_app.rules.statuses import ErrorKind, Status, flag_names
from tasks_app.web.overview.health import ProviderRow
from tasks_app.web.tasklist.conditions import comparable
from tasks_app.web.tasklist.links import tasks_url
from tasks_app.web.ui.labels import FLAG_STYLES

SHOWN_GROUPS = 12
_STALLED = "Do not resubmit. They go on by themselves once the trouble above is over."
_NEXT_STEPS = {
    "submit_uncertain": "It may be running. Look for the job at the provider.",
    "unknown_status": "Do not submit again. Mapping the word settles them all.",
    "not_found": "Check at the provider before you resubmit: the work may be done.",
    "needs_input": "Someone has to respond at the provider.",
    "result_missing": "Recheck, or correct the provider's result expression.",
    "read_failing": "Reads are repeated by themselves. See the provider's health.",
    "client_deadline_exceeded": "Not failed. Recheck, or extend the deadline.",
    ErrorKind.TRANSIENT: "The error is transient, so a retry may work.",
    ErrorKind.PERMANENT: "The same input would fail again. Resubmit with another.",
    ErrorKind.UNCLASSIFIED: "Read the error before you retry.",
    Status.EXPIRED: "Resubmit what is still wanted.",
}


@dataclass(frozen=True)
class Group:
    provider: str
    count: int
    next_step: str
    url: str
    since: datetime | None
    # The stalled have none of these, since their last known state is beside the point.
    status: str = ""
    flags: tuple[str, ...] = ()
    word: str = ""
    code: str = ""


@dataclass(frozen=True)
class Attention:
    total: int
    groups: list[Group]
    more_groups: int


def attention(providers: list[ProviderRow], now: datetime) -> Attention:
    rows = (
        Task.objects.filter(among([flagged(now), ended_badly(now)]))
        .values(
            "provider__name",
            "status",
            "flags",
            word=Coalesce(comparable("raw_status"), Value(""), output_field=TextField()),
            code=comparable("error_code"),
        )
        .annotate(
            count=Count("*"),
            since=Min("changed_at"),
            shown_word=Min("raw_status"),
            shown_code=Min("error_code"),
            kind=Min("error_kind"),
        )
    )
    groups = [_group(dict(row)) for row in rows]
    groups += [group for provider in providers if (group := _stalled_group(provider, now)).count]
    # Money at risk first, then the largest.
    groups.sort(key=lambda group: ("submit_uncertain" not in group.flags, -group.count, group.url))
    return Attention(sum(group.count for group in groups), groups[:SHOWN_GROUPS], len(groups[SHOWN_GROUPS:]))


def _stalled_group(row: ProviderRow, now: datetime) -> Group:
    count = sum(tasks.count() for tasks in stalled(row.provider.state, row.health, now))
    began = [it.since for it in row.health.standstills] + [it.since for it in row.health.faults]
    since = min(began, default=None)
    return Group(row.provider.name, count, _STALLED, tasks_url(attention="stalled", provider=row.provider.name), since)


def _group(row: dict[str, Any]) -> Group:
    flags = tuple(name for name in FLAG_STYLES if name in flag_names(row["flags"]))
    word, code = row["word"] and row["shown_word"], row["code"] and row["shown_code"]
    url = tasks_url(
        attention="yes",
        provider=row["provider__name"],
        status=row["status"],
        exact_flags=",".join(flags) or "none",
        raw_status=word,
        error_code=code,
        without=",".join(name for name, text in (("raw_status", word), ("error_code", code)) if not text),
    )
    causes = (*flags, row["status"], row["kind"])
    step = next((_NEXT_STEPS[cause] for cause in causes if cause in _NEXT_STEPS), "")
    return Group(row["provider__name"], row["count"], step, url, row["since"], row["status"], flags, word, code)
