"""A provider's versions, and going back to one."""

from itertools import zip_longest
from typing import Any

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_http_methods
from django_htmx.http import HttpResponseClientRedirect

from tasks_app.config import saving
from tasks_app.config.samples import samples_of
from tasks_app.providers import names, tomlfile
from tasks_app.providers.account import parsed_definition
from tasks_app.providers.samples import following_new_words, trials
from tasks_app.rules.roles import Actor, Role
from tasks_app.web.guard import requires
from tasks_app.web.problems import shown_on
from tasks_app.web.providers.fields import about_key, key_field
from tasks_app.web.providers.page import frame
from tasks_app.web.stamps import StampInput, stamp_in

_A_PAGE = 20


def _toml(document: str) -> str:
    """A stored definition as TOML. The default words are spelled out, so that adding one shows as that alone."""
    definition = parsed_definition(document)
    return tomlfile.dumps(definition.as_written() | {"statuses": definition.statuses.model_dump(exclude_defaults=True)})


@requires(Role.ADMIN)
def history(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    provider = names.provider_named(name)
    versions = provider.versions.order_by("-number")
    page = Paginator(versions, _A_PAGE).get_page(request.GET.get("page"))
    earlier = versions[page.start_index() : page.end_index() + 1]
    entries = [
        {"version": version, "after": _toml(version.document), "before": before and _toml(before.document)}
        for version, before in zip_longest(page, earlier)
    ]
    context = frame(actor, provider) | {"tab": "versions", "page": page, "entries": entries}
    return render(request, "providers/versions.html", context)


class RollBackForm(forms.Form):
    based_on = forms.IntegerField(widget=StampInput)


@requires(Role.ADMIN)
@require_http_methods(["GET", "HEAD", "POST"])
def roll_back(request: HttpRequest, actor: Actor, name: str, number: int) -> HttpResponse:
    provider = names.provider_named(name)
    version = saving.version_of(provider, number)
    definition = parsed_definition(version.document)
    form = RollBackForm(request.POST or None, initial={"based_on": provider.version})
    if saving.would_drop_secret(provider, definition):
        form.fields["secret"] = key_field("Key for that version", about_key(definition))
    if form.is_valid():
        secret, based_on = form.cleaned_data.get("secret") or None, form.cleaned_data["based_on"]
        with shown_on(form):
            saved = saving.roll_back(actor, provider, number, secret=secret, based_on=based_on, shown=stamp_in(request))
            messages.success(request, f"Version {saved.version} has the definition of version {number}.")
            if saved.recovery.summary:
                messages.success(request, saved.recovery.summary)
            return HttpResponseClientRedirect(reverse("provider_versions", args=[provider.name]))
    going_back = saving.samples_going_back(provider, version)
    tried = trials(
        definition, going_back.samples if going_back else following_new_words(definition, samples_of(provider))
    )
    context: dict[str, Any] = frame(actor, provider) | {
        "tab": "versions",
        "form": form,
        "version": version,
        "before": _toml(provider.document),
        "after": _toml(version.document),
        "broken": [trial for trial in tried if trial.fault],
        "samples": going_back,
        "shown": saving.roll_back_stamp(going_back),
        "has_another_origin": version.origin != saving.version_of(provider, provider.version).origin,
        "risks": saving.risks(provider, definition),
    }
    return render(request, "providers/roll_back.html", context, status=422 if form.is_bound else 200)
