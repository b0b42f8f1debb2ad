"""The inbox of unknown words."""

import hashlib
from dataclasses import dataclass
from datetime import datetime

from django.core.cache import cache
from django.db.models import Min
from django.db.models.functions import Left

from tasks_app.config import words
from tasks_app.models import Call, Provider, Task
from tasks_app.rules.statuses import Flag, Outcome
from tasks_app.web.checklist.words import map_word_url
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
    """The unknown words that tasks have now, commonest first.

    A status that holds a counter or a time makes very many words, hence the limit.
    """
    ids = Task.objects.flagged(Flag.UNKNOWN_STATUS).order_by().values_list("provider_id", flat=True).distinct()
    counted = [
        (count, provider, word)
        for provider in ([only] if only else Provider.objects.filter(pk__in=list(ids)))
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
    """What the word seems to mean, cached for a minute.

    Working it out loads many whole replies, and the inbox is refreshed every few seconds.
    """
    depends_on = provider.hook_token, provider.version, word, min(count, words.REPLIES_LOOKED_AT)
    key = f"word:{hashlib.sha256(repr(depends_on).encode()).hexdigest()}"
    found = cache.get(key)
    if found is None:
        found = words.suggest(provider, word)
        cache.set(key, found, 60)
    return found
