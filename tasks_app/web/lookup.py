"""The one box that finds a task, and asking a provider about an id that it does not find."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.views.decorators.http import require_http_methods

from tasks_app.common.errors import Problem
from tasks_app.common.limits import MAX_LOOKUP_IDS
from tasks_app.common.text import folded, storable
from tasks_app.models import Provider
from tasks_app.providers.account import definition_of
from tasks_app.rules.roles import Actor, Role
from tasks_app.rules.statuses import ANSWERS
from tasks_app.support import inquiry, lookup, pasted, replies
from tasks_app.web.guard import requires
from tasks_app.web.problems import add_to_form
from tasks_app.web.ui.labels import STATUS_STYLES

_PLAIN = {"class": "mono", "spellcheck": "false", "autocapitalize": "off", "autocomplete": "off"}
_LONGEST_IN_AN_ADDRESS = 1000


class LookupForm(forms.Form):
    q = forms.CharField(
        label="What the customer gave you",
        required=False,
        help_text=f"Any part of an id or reference, a link that has one, or a column of up to {MAX_LOOKUP_IDS}.",
        widget=forms.Textarea({"rows": 2, **_PLAIN}),
    )


class AskForm(forms.Form):
    provider = forms.ChoiceField()
    provider_task_id = forms.CharField(label="The provider's whole id", widget=forms.TextInput(_PLAIN))
    workload = forms.CharField(required=False, help_text="The model, where the provider needs it to find a job.")

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.providers = list(Provider.objects.filter(archived_at=None).order_by("name"))
        # The id goes to another company, so with several providers none is assumed.
        unchosen = [("", "Choose a provider")] if len(self.providers) > 1 else []
        self.fields["provider"] = forms.ChoiceField(choices=[*unchosen, *((it.name, it.name) for it in self.providers)])
        if not any(definition_of(provider).workload_is_in_a_url for provider in self.providers):
            del self.fields["workload"]


@requires(Role.SUPPORT)
@require_http_methods(["GET", "HEAD", "POST"])
def look_up(request: HttpRequest, actor: Actor) -> HttpResponse:
    text = storable((request.POST if request.method == "POST" else request.GET).get("q", ""))
    form, lines = LookupForm({"q": text}), pasted.lines_of(text)
    if request.method == "POST" and len(lines) == 1 and len(text) <= _LONGEST_IN_AN_ADDRESS:
        return redirect(reverse("lookup", query={"q": text.strip()}))  # so that Back works, and it can be shared
    form.fields["q"].widget.attrs |= {"rows": min(max(len(lines), 2), 6), "autofocus": not lines}
    context: dict[str, Any] = {"form": form}
    try:
        answer = lookup.look_up(text) if lines else None
    except Problem as problem:
        add_to_form(form, problem)
        return render(request, "lookup/page.html", context, status=problem.http_status)
    if answer and answer.column:
        missing = [found.asked for found in answer.rows if not found.hits]
        standings = replies.standings([hit.task for found in answer.rows for hit in found.hits])
        rows = [(found, _described(found, standings)) for found in answer.rows if found.hits]
        context |= {"column": answer.column, "rows": rows, "missing": missing, "missing_text": "\n".join(missing)}
    elif answer:
        found = answer.rows[0]
        if len(found.hits) == 1:
            return _open(request, found)
        context |= {"found": found, "hits": _described(found, {})}
        if not found.hits:
            context["ask_form"] = AskForm(initial={"provider_task_id": pasted.likely_id(text)})
    return render(request, "lookup/page.html", context)


def _open(request: HttpRequest, found: lookup.Found) -> HttpResponse:
    hit = found.hits[0]
    if found.guessed or not hit.whole:  # an order number can also be part of another customer's id
        where = _matched_field(hit) if hit.whole else f"part of {_matched_field(hit)}"
        messages.info(request, f"Only this task has “{hit.sought[:200]}”, as {where}. Check that it is the one meant.")
    return redirect("task", hit.task.uid)


def _matched_field(hit: lookup.Hit) -> str:
    """Says which of the task's ids or references was matched."""
    task = hit.task
    fields = {
        task.uid: "our id",
        folded(task.provider_task_id): "the provider's id",
        folded(task.reference): "the reference",
    }
    return fields.get(hit.key, "an earlier attempt's id")


def _described(found: lookup.Found, standings: dict[int, str]) -> list[dict[str, Any]]:
    return [
        {
            "hit": hit,
            "task": hit.task,
            "place": _matched_field(hit),
            "marked": _marked(hit),
            "message": standings.get(hit.task.pk),
        }
        for hit in found.hits
    ]


def _marked(hit: lookup.Hit) -> tuple[str, ...]:
    """The matched key in three parts: before the match, the match, and after it.

    It is in its own letter case, where folding has not moved the letters.
    """
    own = next((it for it in (hit.task.reference, hit.task.provider_task_id) if folded(it) == hit.key), hit.key)
    text = own if len(own) == len(hit.key) else hit.key
    start = hit.key.find(hit.sought)
    end = start + len(hit.sought)
    return text[:start], text[start:end], text[end:]


@requires(Role.SUPPORT)
@require_http_methods(["GET", "HEAD", "POST"])
def ask(request: HttpRequest, actor: Actor) -> HttpResponse:
    data: QueryDict | None = request.POST if request.method == "POST" else None
    form = AskForm(data, initial={"provider_task_id": pasted.likely_id(request.GET.get("id", ""))})
    context: dict[str, Any] = {"form": LookupForm(), "ask_form": form}
    if form.is_valid():
        asked = form.cleaned_data
        try:
            parsed = inquiry.ask(actor, asked["provider"], asked["provider_task_id"], asked.get("workload", ""))
        except Problem as problem:
            add_to_form(form, problem)
        else:
            context |= {
                "parsed": parsed,
                "answered": parsed.outcome in ANSWERS,
                "status": parsed.outcome if parsed.outcome in STATUS_STYLES else "",
                "watch_url": reverse("new_task", query=asked) if actor.may_submit else "",
            }
    return render(request, "lookup/page.html", context, status=422 if form.errors else 200)


urlpatterns = [path("lookup/", look_up, name="lookup"), path("lookup/ask/", ask, name="lookup_ask")]
