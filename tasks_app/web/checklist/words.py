"""Mapping an unknown word: /checklist/words/PROVIDER/?word=WORD&next=PATH."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_http_methods

from tasks_app.common.errors import Invalid, Problem
from tasks_app.common.limits import MAX_WORD_LENGTH
from tasks_app.common.text import typed
from tasks_app.config import words
from tasks_app.providers.account import definition_of
from tasks_app.providers.names import provider_named
from tasks_app.review import changes
from tasks_app.review.phrases import some
from tasks_app.rules.roles import Actor, Role
from tasks_app.web.guard import requires
from tasks_app.web.stamps import stamp_in
from tasks_app.web.tasklist.links import tasks_url

_TASKS_SHOWN = 8


def way_back(sent: QueryDict, otherwise: str) -> str:
    """`next`, if that is a page of ours."""
    back = sent.get("next", "")
    return (
        back
        if back.startswith("/") and back.isprintable() and url_has_allowed_host_and_scheme(back, None)
        else otherwise
    )


@requires(Role.OPERATOR)
@require_http_methods(["GET", "HEAD", "POST"])
def map_word(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    provider = provider_named(name)
    if not (word := typed("word", request.GET.get("word", ""), MAX_WORD_LENGTH)):
        raise Invalid({"word": "is missing from the address"})
    back = way_back(request.GET, tasks_url(provider=provider.name, raw_status=word))
    tasks, problem = words.tasks_under(provider, word), None
    meaning = request.POST.get("meaning", "")
    if request.method == "POST":
        actor.require(Role.ADMIN)
        task_ids = list(tasks.values_list("pk", flat=True))
        try:
            changes.map_word(actor, provider, word, meaning, stamp_in(request))
        except Problem as refusal:
            problem = refusal
        else:
            _report(request, f"“{word}” now means {meaning}.", words.aftermath(task_ids))
            return redirect(back)
    context = {
        "provider": provider,
        "word": word,
        "known_as": words.known_as(provider, word),
        "meanings": words.MEANINGS,
        "suggestion": words.suggest(provider, word),
        "chosen": meaning,
        "result_path": definition_of(provider).result_path,
        "missing": words.missing_results(provider, word),
        "shown": words.mapping_stamp(provider),
        "count": tasks.count(),
        "unwatched": tasks.filter(due_at=None).count(),
        "tasks": tasks.order_by("-pk")[:_TASKS_SHOWN],
        "all_tasks": tasks_url(only=f"word:{provider.name}:{word}"),
        "reply": next((call.body for call in words.replies_with(provider, word) if call.body), None),
        "refused": "" if actor.at_least(Role.ADMIN) else "Only an admin can map a word.",
        "problem": problem,
        "back": back,
    }
    return render(request, "checklist/word.html", context, status=problem.http_status if problem else 200)


def _report(request: HttpRequest, mapped: str, after: words.Aftermath) -> None:
    """Says what became of the word's tasks."""
    sentences = (
        (after.ended, "{} ended."),
        (after.ended_without_result, "{} succeeded with no result."),
        (after.awaiting_result, "{} had no result at the present path, and will be read a little longer."),
        (after.unfinished, "{} will be read on."),
        (after.not_yet_judged, "{} will be judged in the background."),
    )
    said = " ".join([mapped, *(text.format(some(count, "task")) for count, text in sentences if count)])
    if after.ended_without_result or after.awaiting_result:
        messages.warning(request, f"{said} Correcting the result’s path recovers results from the stored replies.")
    else:
        messages.success(request, said)


def map_word_url(provider: str, word: str, back: str = "") -> str:
    return reverse("map_word", args=[provider], query={"word": word} | ({"next": back} if back else {}))


urlpatterns = [path("checklist/words/<str:name>/", map_word, name="map_word")]
