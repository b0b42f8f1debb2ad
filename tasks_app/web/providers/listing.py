"""The list of providers, and the inbox of unknown words."""

import hashlib
from dataclasses import dataclass
from datetime import datetime

from django.core.cache import cache
from django.db.models import Count, Min
from django.db.models.functions import Left
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.http import content_disposition_header

from tasks_app.engine.configfile import export_config
from tasks_app.engine.configure import provider_named
from tasks_app.engine.samples import samples_of
from tasks_app.models import Call, Provider, Task, clock
from tasks_app.providers import matrix
from tasks_app.providers.account import definition_of
from tasks_app.providers.presets import all_presets
from tasks_app.review import words
from tasks_app.rules.roles import Actor, Role
from tasks_app.rules.statuses import Flag, Outcome
from tasks_app.web.checklist.words import map_word_url
from tasks_app.web.guard import requires
from tasks_app.web.overview.health import providers_health
from tasks_app.web.tasklist.links import tasks_url

_WORDS_SHOWN = 12
_REPLY_SHOWN = 4000  # characters


@dataclass(frozen=True)
class UnknownWord:
    provider: Provider
    word: str
    count: int
    first_seen: datetime | None
    reply: str
    suggestion: words.Suggestion
    map_url: str
    tasks_url: str


@dataclass(frozen=True)
class Inbox:
    words: list[UnknownWord]
    more: int


def inbox(back: str, only: Provider | None = None) -> Inbox:
    """The commonest first. A status that holds a counter or a time makes very many words, hence the limit."""
    flagged = Task.objects.flagged(Flag.UNKNOWN_STATUS)
    ids = [row["provider_id"] for row in flagged.order_by().values("provider_id").annotate(Count("pk"))]
    counted = [
        (count, provider, word)
        for provider in ([only] if only else Provider.objects.filter(pk__in=ids))
        for word, count in words.unknown_words(provider.tasks.all()).items()
    ]
    counted.sort(key=lambda each: (-each[0], each[1].name, each[2]))
    shown = [_describe(provider, word, count, back) for count, provider, word in counted[:_WORDS_SHOWN]]
    return Inbox(shown, len(counted) - len(shown))


def _describe(provider: Provider, word: str, count: int, back: str) -> UnknownWord:
    # A task's `changed_at` is when its word last changed, so it is when this word first came.
    first_seen = words.tasks_under(provider, word).aggregate(first=Min("changed_at"))["first"]
    newest = words.tasks_under(provider, word).order_by("-pk").first()
    calls = Call.objects.filter(task=newest, outcome=Outcome.UNKNOWN_WORD).order_by("-pk")
    reply = calls.values_list(Left("body__text", _REPLY_SHOWN), flat=True).first() or ""
    links = map_word_url(provider.name, word, back), tasks_url(only=f"word:{provider.name}:{word}")
    return UnknownWord(provider, word, count, first_seen, reply, _suggestion(provider, word, count), *links)


def _suggestion(provider: Provider, word: str, count: int) -> words.Suggestion:
    """It loads many whole replies, and the inbox is refreshed every few seconds, so it is kept for a minute."""
    key = (
        "word:"
        + hashlib.sha256(repr((provider.hook_token, provider.version, word, min(count, 20))).encode()).hexdigest()
    )
    if (found := cache.get(key)) is None:
        cache.set(key, found := words.suggest(provider, word), 60)
    return found


@requires(Role.OPERATOR)
def providers(request: HttpRequest, actor: Actor) -> HttpResponse:
    healths = {health.provider.pk: health for health in providers_health(clock.now())}
    rows = []
    for provider in Provider.objects.prefetch_related("samples").order_by("name"):
        definition = definition_of(provider)
        branches = matrix.rows(definition, samples_of(provider))
        rows.append(
            {
                "provider": provider,
                "definition": definition,
                "health": healths.get(provider.pk),
                "branches": len(branches),
                "tried": sum(bool(branch.trials) for branch in branches),
            }
        )
    context = {
        "rows": sorted(rows, key=lambda row: bool(row["provider"].archived_at)),  # type: ignore[attr-defined]
        "inbox": inbox(request.path),
        "is_admin": actor.at_least(Role.ADMIN),
        "presets": all_presets().values(),
    }
    return render(request, "providers/list.html", context)


@requires(Role.ADMIN)
def export(request: HttpRequest, actor: Actor, name: str = "") -> HttpResponse:
    only = provider_named(name) if name else None
    headers = {"Content-Disposition": content_disposition_header(True, f"{only or 'longwatch'}.toml")}
    return HttpResponse(export_config(only), content_type="application/toml", headers=headers)
