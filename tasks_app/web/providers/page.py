"""One provider's page: its state, its key, its status matrix, and the way to retire it."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRedirect

from tasks_app.common.errors import Invalid, NotFound
from tasks_app.common.jsontext import parse_reply
from tasks_app.config import samples, saving
from tasks_app.config.preset_updates import has_update, preset_of
from tasks_app.health.backlog import Backlog
from tasks_app.models import AuditEntry, Call, Provider, clock
from tasks_app.providers import matrix, names
from tasks_app.providers.account import definition_of, hook_url
from tasks_app.providers.samples import Specimen
from tasks_app.rules.profile import DEFAULT_PROFILE
from tasks_app.rules.roles import Actor, Role
from tasks_app.rules.statuses import UNFINISHED
from tasks_app.web.guard import requires
from tasks_app.web.overview.health import providers_health
from tasks_app.web.problems import shown_on
from tasks_app.web.providers.fields import about_key, key_field
from tasks_app.web.providers.inbox import inbox
from tasks_app.web.providers.trying import PaidTestForm, ProbeForm
from tasks_app.web.stamps import stamp_in


class KeyForm(forms.Form):
    def __init__(self, provider: Provider, *args: Any) -> None:
        super().__init__(*args)
        self.fields["secret"] = key_field("New key", about_key(definition_of(provider)), required=True)
        self.stamp = saving.key_stamp(provider)


def frame(actor: Actor, provider: Provider) -> dict[str, Any]:
    """What the heading and the tabs of each of a provider's pages need."""
    return {
        "provider": provider,
        "definition": definition_of(provider),
        "is_admin": actor.at_least(Role.ADMIN),
        "preset": preset_of(provider),
        "has_update": has_update(provider),
    }


@requires(Role.OPERATOR)
def overview(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    provider = names.provider_named(name)
    definition, preset = definition_of(provider), preset_of(provider)
    healths = (health for health in providers_health(clock.now()) if health.provider == provider)
    context = frame(actor, provider) | {
        "tab": "overview",
        "health": next(healths, None),
        "queue": Backlog(provider, clock.now()),
        "unfinished": sorted(UNFINISHED),
        "inbox": inbox(request.path, provider),
        "rows": matrix.rows(definition, samples.samples_of(provider)),
        "profile": definition.profile or DEFAULT_PROFILE,
        "listing": provider.state.listing,
        "lists_rest": provider.state.listing.is_resting(clock.now()),
        "has_tasks": provider.tasks.exists(),
    }
    if actor.at_least(Role.ADMIN) and "X-Live" not in request.headers:
        context |= {
            "hook_url": hook_url(provider),
            "hook_is_public": bool(settings.PUBLIC_URL),
            "key_set": AuditEntry.objects.filter(action="provider.secret_set", subject=provider.name).last(),
            "key_form": KeyForm(provider),
            "deletion_stamp": saving.deletion_stamp(provider),
            "probe_form": ProbeForm(provider, preset),
            "test_form": (test_form := PaidTestForm(provider, preset)),
            "cost": test_form.cost(actor, provider),
        }
    return render(request, "providers/overview.html", context)


@requires(Role.ADMIN)
@require_POST
def replace_key(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    provider = names.provider_named(name)
    if (form := KeyForm(provider, request.POST)).is_valid():
        with shown_on(form):
            replaced = saving.replace_secret(actor, provider, form.cleaned_data["secret"], stamp_in(request))
            said = "The key is stored." if replaced else "That is the key that it already had."
            messages.success(request, f"{said} Calls that were failing are repeated now.")
            return HttpResponseClientRedirect(reverse("provider", args=[provider.name]))
    return render(request, "providers/key_form.html", frame(actor, provider) | {"key_form": form}, status=422)


@requires(Role.ADMIN)
@require_POST
def retire(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    provider, how = names.provider_named(name), request.POST.get("how")
    if how == "delete":
        saving.delete_provider(actor, provider, stamp_in(request))
        messages.success(request, f"Deleted {provider.name}.")
        return redirect("providers")
    if how not in ("archive", "restore"):
        raise Invalid({"how": "must be archive, restore or delete"})
    saving.set_archived(actor, provider, how == "archive")
    messages.success(request, f"{how.capitalize()}d {provider.name}.")
    return redirect("provider", provider.name)


@requires(Role.ADMIN)
@require_POST
def change_samples(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    """Removes a sample, or keeps as one the reply that a probe showed."""
    provider = names.provider_named(name)
    if unwanted := request.POST.get("remove"):
        samples.remove(actor, provider, unwanted, stamp_in(request))
        messages.success(request, f"Removed the sample {unwanted}.")
    else:
        specimen = Specimen.parse(parse_reply(request.POST.get("specimen", "")))
        kept_as, sample = samples.keep(actor, provider, specimen, "From a probe.")
        messages.success(request, f"Kept as the sample {kept_as}, which expects {sample.expect}.")
    return redirect("provider", provider.name)


@requires(Role.ADMIN)
@require_POST
def keep_call(request: HttpRequest, actor: Actor, number: int) -> HttpResponse:
    """Keeps a call from a task's page as a sample. The answer replaces the button."""
    if not (call := Call.objects.filter(pk=number).select_related("task__provider").first()):
        raise NotFound("This call is no longer stored.")
    name, _ = samples.keep_call(actor, call)
    context = {"kept_as": name, "task": call.task, "button_id": request.headers.get("HX-Trigger", "")}
    return render(request, "providers/keep_call.html", context)
