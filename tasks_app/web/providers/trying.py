"""Two ways to try a provider: reading an existing id, which is free, and submitting a task, which is not."""

import uuid
from contextlib import suppress
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRedirect

from tasks_app.common.errors import Problem
from tasks_app.common.jsontext import parse_typed
from tasks_app.config import probing, samples
from tasks_app.config.list_probing import probe_list
from tasks_app.config.preset_updates import preset_of
from tasks_app.models import Provider
from tasks_app.providers import suggest, suggest_files
from tasks_app.providers.account import account_of, definition_of
from tasks_app.providers.branches import Branch
from tasks_app.providers.definition import Definition
from tasks_app.providers.expressions import names_used
from tasks_app.providers.lists import scope_of_page
from tasks_app.providers.names import provider_named
from tasks_app.providers.presets import Preset
from tasks_app.providers.prospects import prospects_of
from tasks_app.rules.roles import Actor, Role
from tasks_app.rules.statuses import ANSWERS, Outcome
from tasks_app.tasks import create
from tasks_app.web import billing
from tasks_app.web.guard import requires
from tasks_app.web.problems import shown_on
from tasks_app.web.providers.fields import code_field
from tasks_app.web.stamps import StampInput

_ADVICE = {
    Outcome.NOT_FOUND: "Check the id, the status URL, and that the key is of the account that started the job.",
    Outcome.UNKNOWN_WORD: "The address and the key work. Add the word to the definition's status words.",
    Outcome.KEY_REJECTED: "The key was not accepted. Replace it, or check the account's credit.",
    Outcome.NO_CONNECTION: "Check the address.",
    Outcome.UNREADABLE: "Compare the reply with the definition's paths.",
}
_ID_IS_KNOWN = ANSWERS - {Outcome.NOT_FOUND}


class _AboutAProvider(forms.Form):
    def __init__(self, provider: Provider, preset: Preset | None, data: QueryDict | None = None) -> None:
        super().__init__(data, auto_id=f"{type(self).__name__.lower()}-%s")
        if self.needs_workload(definition_of(provider)):
            self.fields["workload"] = code_field("Workload", "", preset.example_workload if preset else "")

    def needs_workload(self, definition: Definition) -> bool:
        return definition.workload_is_in_a_url


class ProbeForm(_AboutAProvider):
    def __init__(self, provider: Provider, preset: Preset | None, data: QueryDict | None = None) -> None:
        super().__init__(provider, preset, data)
        example = preset.example_id if preset else ""
        self.fields["provider_task_id"] = code_field("An existing id", "", example, required=True)

    def needs_workload(self, definition: Definition) -> bool:
        names = {name for spec in (definition.read, definition.fetch) if spec for name in spec.names_in_address}
        expressions = [expression for name, expression in definition.url_values.items() if name in names]
        return "workload" in names or any("workload" in names_used(expression) for expression in expressions)


class PaidTestForm(_AboutAProvider):
    input = code_field("Input, as JSON", "", '{"prompt": "A red kite"}', rows=5, required=True)
    once = forms.CharField(widget=StampInput, initial=uuid.uuid4)  # two clicks make one task

    def __init__(self, provider: Provider, preset: Preset | None, data: QueryDict | None = None) -> None:
        super().__init__(provider, preset, data)
        self.initial["input"] = preset.example_input if preset else ""

    def cost(self, actor: Actor, provider: Provider) -> billing.Preview | None:
        if not billing.is_priced(provider):
            return None
        return billing.preview_new(actor, provider, self.data.get("workload", ""), self["input"].value() or "")

    def clean_input(self) -> Any:
        try:
            return parse_typed(self.cleaned_data["input"])
        except ValueError as error:
            raise forms.ValidationError(f"The input {error}.") from None


@requires(Role.ADMIN)
@require_POST
def probe(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    provider = provider_named(name)
    account, calls, listed = account_of(provider), [], None
    if (form := ProbeForm(provider, preset_of(provider), request.POST)).is_valid():
        with shown_on(form):
            calls = probing.probe(actor, provider.name, account, **form.cleaned_data)
            listed = probe_list(calls[0]) if calls[0].result.parsed.outcome in _ID_IS_KNOWN else None
    context = {"provider": provider, "probe_form": form, "calls": [_shown(it, account.definition) for it in calls]}
    context |= {"listed": listed, "definition": account.definition}
    if listed and listed.reply:
        with suppress(Problem):  # too long to be a sample
            specimen = samples.specimen_of("list", listed.reply, scope_of_page())
            context["list_specimen"] = specimen.model_dump_json()
    if calls and calls[0].result.parsed.outcome in _ID_IS_KNOWN and not provider.archived_at:
        context["watch_url"] = reverse("new_task", query={"provider": provider.name, **form.cleaned_data})
    return render(request, "providers/probe.html", context, status=200 if calls else 422)


def _shown(probed: probing.Probed, definition: Definition) -> dict[str, Any]:
    parsed, call = probed.result.parsed, probed.result.call
    advice = _ADVICE.get(parsed.outcome, "")
    if probed.verdict.branch is Branch.RESULT_MISSING:
        advice = "The address and the key work. Check the result's path, unless the job's output has been wiped."
    elif parsed.outcome in ANSWERS and not advice and not definition.result_path:
        advice = "The address and the key work, but the definition has no result path: tasks succeed with no result."
    shown: dict[str, Any] = {
        "call": probed,
        "works": parsed.outcome in ANSWERS and not advice,
        "advice": advice,
        "has_result": parsed.result is not None,
    }
    files = shown["files"] = prospects_of(definition, probed.verdict.parsed, call.scope)
    places = [file.place for file in files if file.place]
    lacking = suggest_files.permissions(definition, [file.link for file in files if file.link])
    shown["file_keys"] = {key: ", ".join(values) for key, values in lacking.items()}
    if places:
        shown["file_keys"]["links"] = suggest_files.joined(places)
    if advice and parsed.outcome is Outcome.SUCCEEDED and parsed.reply:
        shown["likely_path"] = suggest.likeliest_result(parsed.reply.body)
    if parsed.reply:
        with suppress(Problem):  # too long to be a sample
            specimen = samples.specimen_of(call.kind, parsed.reply, call.scope)
            shown["specimen"] = specimen.reduced(definition).model_dump_json()
    return shown


@requires(Role.ADMIN)
@require_POST
def paid_test(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    """Submits a test. It is an ordinary task, so that what is paid for is watched to its end."""
    provider = provider_named(name)
    if (form := PaidTestForm(provider, None, request.POST)).is_valid():
        data = form.cleaned_data
        order = create.NewTask(provider.name, data["input"], workload=data.get("workload", ""), tags=["test"])
        with shown_on(form):
            task, _ = create.create_task(actor, order, data["once"], request.POST.get("price", ""))
            return HttpResponseClientRedirect(reverse("task", args=[task.uid]))
    context = {"provider": provider, "test_form": form, "cost": form.cost(actor, provider)}
    return render(request, "providers/test_form.html", context, status=422)
