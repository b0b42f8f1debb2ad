"""A provider's Gateway tab: what to paste, a token to go with it, and the calls as they arrive."""

from typing import Any

from django import forms
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_POST, require_safe

from tasks_app.accounts import tokens
from tasks_app.config.preset_updates import preset_of
from tasks_app.gateway.answers import PATIENCE
from tasks_app.gateway.availability import availability_of
from tasks_app.gateway.instructions import NoInstructions, instructions_for
from tasks_app.models import GatewayRefusal, Provider, Task, clock
from tasks_app.providers import names
from tasks_app.providers.account import definition_of
from tasks_app.providers.presets import Preset
from tasks_app.rules.roles import Actor, Role
from tasks_app.web.guard import requires
from tasks_app.web.problems import shown_on, status_of
from tasks_app.web.providers.page import frame

_MOST_TASKS = 5


class TokenForm(forms.Form):
    name = forms.CharField(
        label="What will use it",
        widget=forms.TextInput({"autocomplete": "off", "spellcheck": "false", "placeholder": "such as shop backend"}),
    )
    budget = forms.CharField(
        label="Budget, if any",
        required=False,
        widget=forms.TextInput({"autocomplete": "off", "placeholder": "such as 5/day"}),
    )


@requires(Role.OPERATOR)
@require_safe
def gateway(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    provider = names.provider_named(name)
    context = frame(actor, provider) | _token_panel(provider, TokenForm()) | {"tab": "gateway", "patience": PATIENCE}
    context |= _setup(request, provider, preset_of(provider)) | _arrivals(provider)
    return render(request, "providers/gateway.html", context)


@requires(Role.ADMIN)
@require_POST
def make_token(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    """Makes a client token for this provider alone. Its secret is in the answer, and nowhere else."""
    provider, form = names.provider_named(name), TokenForm(request.POST)
    context = _token_panel(provider, form)
    if form.is_valid():
        with shown_on(form):
            typed = form.cleaned_data
            token, secret = tokens.create_token(
                actor, typed["name"], Role.CLIENT, providers=[provider.name], budget=typed["budget"]
            )
            context |= {"token": token, "export": f"export LONGWATCH_TOKEN={secret}"}
    return render(request, "providers/gateway_token.html", context, status=status_of(form))


def _token_panel(provider: Provider, form: TokenForm) -> dict[str, Any]:
    """Without prices the form asks for no budget, which could only refuse every task."""
    return {"provider": provider, "token_form": form, "has_prices": definition_of(provider).cost.is_known}


def _setup(request: HttpRequest, provider: Provider, preset: Preset | None) -> dict[str, Any]:
    availability = availability_of(provider)
    context = {"lacks": availability.lacks, "why_not": availability.why_closed}
    if availability.why_closed:
        return context
    site = settings.PUBLIC_URL or f"{request.scheme}://{request.get_host()}"
    try:
        return context | {"instructions": instructions_for(provider, preset, site)}
    except NoInstructions as why:
        return context | {"why_not": str(why)}


def _arrivals(provider: Provider) -> dict[str, Any]:
    latest = provider.gateway_submits.order_by("-pk").values_list("pk", flat=True)[:_MOST_TASKS]
    refusals = provider.gateway_refusals.filter(at__gt=clock.now() - GatewayRefusal.KEPT_FOR)
    tasks = Task.objects.with_context().filter(pk__in=list(latest))
    arrivals = [(task.created_at, task, None) for task in tasks] + [(it.at, None, it) for it in refusals]
    return {"arrivals": sorted(arrivals, key=lambda arrival: arrival[0], reverse=True)}
