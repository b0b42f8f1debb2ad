"""The one box that finds a task, and asking a provider about an id that it does not find."""

from typing import Any, cast

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.views.decorators.http import require_http_methods

from tasks_app.common.errors import Problem
from tasks_app.common.limits import MAX_LOOKUP_IDS
from tasks_app.common.long_ids import shortened
from tasks_app.common.text import folded, storable
from tasks_app.files import sharing
from tasks_app.models import FileLink, Provider, User
from tasks_app.providers.account import definition_of
from tasks_app.rules.roles import Actor, Role
from tasks_app.rules.statuses import ANSWERS
from tasks_app.support import inquiry, lookup, pasted, recent_pastes, replies
from tasks_app.web.guard import requires
from tasks_app.web.problems import add_to_form
from tasks_app.web.ui.labels import STATUS_STYLES

_PLAIN = {"class": "mono", "spellcheck": "false", "autocapitalize": "off", "autocomplete": "off"}


class LookupForm(forms.Form):
    q = forms.CharField(
        label="What the customer gave you",
        required=False,
        help_text=f"Any part of an id or reference, a link, a message, or a column of up to {MAX_LOOKUP_IDS} ids.",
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
    user, context = cast(User, request.user), dict[str, Any]()
    text = storable((request.POST if request.method == "POST" else request.GET).get("q", ""))
    if request.method != "POST" and "paste" in request.GET:
        recalled = recent_pastes.recall(user, request.GET["paste"])
        text, context["is_forgotten"] = recalled or "", recalled is None
    form, lines = LookupForm({"q": text}), pasted.lines_of(text)
    form.fields["q"].widget.attrs |= {"rows": min(max(len(lines), 2), 6), "autofocus": not lines}
    context["form"] = form
    try:
        lookup.check_length(text)
        if request.method == "POST":
            return redirect(_address_for(user, text))
        if link := sharing.link_in(text):
            return _open_shared(request, link)
        answer = lookup.look_up(text) if lines else None
    except Problem as problem:
        add_to_form(form, problem)
        return render(request, "lookup/page.html", context, status=problem.http_status)
    if answer and answer.column:
        context |= {"column": answer.column, **_sorted_out(answer.rows)}
    elif answer:
        found = answer.rows[0]
        if len(found.hits) == 1 and not found.rounded:
            return _open(request, found)
        context |= {"found": found, "hits": _described(found, {})}
        if not found.hits and not found.rounded:
            context["ask_form"] = AskForm(initial={"provider_task_id": pasted.likely_id(text)})
    return render(request, "lookup/page.html", context)


def _address_for(user: User, text: str) -> str:
    """The address of the answer, so that Back returns to it. Only a plain id is written in it, and can be shared."""
    if not text.strip():
        return reverse("lookup")
    query = {"q": text.strip()} if pasted.is_plain_id(text.strip()) else {"paste": recent_pastes.keep(user, text)}
    return reverse("lookup", query=query)


def _sorted_out(rows: list[lookup.Found]) -> dict[str, Any]:
    """Divides a column's entries into those that are found, those that only resemble something, and the missing."""
    unsure = [found for found in rows if found.hits and not found.exact]
    missing = [found for found in rows if not found.hits]
    summaries = replies.summaries([hit.task for found in rows for hit in found.hits])
    return {
        "rows": [(found, _described(found, summaries)) for found in rows if found.exact],
        "unsure": [(found, _described(found, summaries)) for found in unsure],
        "unsure_text": "\n".join(found.asked for found in unsure),
        "missing": [(found, _asking_url(found)) for found in missing],
        "missing_text": "\n".join(found.asked for found in missing),
        "is_rounded": any(found.rounded for found in rows),
    }


def _asking_url(found: lookup.Found) -> str:
    likely = pasted.likely_id(found.asked)
    return reverse("lookup_ask", query={"id": likely} if pasted.is_plain_id(likely) else {})


def _open(request: HttpRequest, found: lookup.Found) -> HttpResponse:
    hit = found.hits[0]
    if found.guessed or not hit.whole:  # an order number can also be part of another customer's id
        said = f"Only this task has “{shortened(hit.sought)}”, as {_place(hit)}. Check that it is the one meant."
        messages.info(request, said)
    return redirect("task", hit.task.uid)


def _open_shared(request: HttpRequest, link: FileLink) -> HttpResponse:
    """Opens the task of a link that we handed out, which a customer sends back when it has stopped working."""
    works = sharing.links_in_force().filter(pk=link.pk).exists()
    state = "It is still in force." if works else "It is no longer in force, and Share makes a new one."
    messages.info(request, f"That is a link to this task's file “{link.file.name}”. {state}")
    return redirect("task", link.file.task.uid)


def _place(hit: lookup.Hit) -> str:
    """Says where the match is: in which field, and whether it is all of it."""
    if hit.whole:
        return _matched_field(hit)
    return "the reference's number" if hit.by_number else f"part of {_matched_field(hit)}"


def _matched_field(hit: lookup.Hit) -> str:
    """Says which of the task's ids or references was matched."""
    task = hit.task
    fields = {
        task.uid: "our id",
        folded(task.provider_task_id): "the provider's id",
        folded(task.reference): "the reference",
    }
    return fields.get(hit.key, "an earlier attempt's id")


def _described(found: lookup.Found, summaries: dict[int, str]) -> list[dict[str, Any]]:
    return [
        {
            "hit": hit,
            "task": hit.task,
            "place": _place(hit),
            "marked": _marked(hit),
            "message": summaries.get(hit.task.pk),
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
