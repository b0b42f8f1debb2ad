"""How a provider differs from its preset, and bringing it up to date."""

from typing import Any
from urllib.parse import urlencode

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods
from django_htmx.http import HttpResponseClientRedirect

from tasks_app.common.errors import Invalid
from tasks_app.common.numbers import whole_number
from tasks_app.config import assignment, preset_updates
from tasks_app.config.preset_merging import Key
from tasks_app.config.preset_updates import Update
from tasks_app.providers import names
from tasks_app.rules.roles import Actor, Role
from tasks_app.web.guard import requires
from tasks_app.web.problems import add_to_form, shown_on
from tasks_app.web.providers.fields import about_key, code_field, key_field
from tasks_app.web.providers.page import frame
from tasks_app.web.stamps import stamp_in


class BlanksForm(forms.Form):
    """What the preset asks for, and the provider does not show."""

    def __init__(self, update: Update, data: QueryDict) -> None:
        super().__init__(data if data.keys() & set(update.missing_blanks) else None)
        for key in update.missing_blanks:
            blank = update.preset.fill[key]
            self.fields[key] = code_field(blank.label, blank.help, blank.example, required=True)


class ApplyForm(forms.Form):
    def __init__(self, update: Update, data: QueryDict | None) -> None:
        super().__init__(data)
        if update.key_warning:
            self.fields["secret"] = key_field("The key, once more", about_key(update.definition))


@requires(Role.ADMIN)
@require_http_methods(["GET", "HEAD", "POST"])
def preset(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    """Shows or applies an update. The admin's choices are in the query, so the page is always of one outcome."""
    provider = names.provider_named(name)
    if "stop" in request.POST:
        preset_updates.stop_following(actor, provider, whole_number(request.POST.get("based_on", "")) or -1)
        messages.success(request, f"{provider.name} no longer follows its preset.")
        return redirect("provider", provider.name)
    if not preset_updates.preset_of(provider):
        return render(request, "providers/no_preset.html", frame(actor, provider))
    update = Update(provider, request.GET.getlist("take"))
    blanks_form = BlanksForm(update, request.GET)
    if blanks_form.is_valid():
        try:
            update = Update(provider, update.take, blanks_form.cleaned_data)
        except Invalid as error:
            add_to_form(blanks_form, error)
    form = ApplyForm(update, request.POST if request.method == "POST" else None)
    if form.is_valid():
        with shown_on(form):
            saved = preset_updates.apply(actor, update, stamp_in(request), form.cleaned_data.get("secret", ""))
            messages.success(request, f"Updated, as version {saved.version}. {saved.recovery.summary}".strip())
            return HttpResponseClientRedirect(reverse("provider", args=[provider.name]))
    uses = assignment.uses()
    context = frame(actor, provider) | {
        "tab": "preset",
        "update": update,
        "form": form,
        "blanks_form": blanks_form,
        "collisions": [_choice(update, key) for key in update.collisions],
        "own_edits": [_choice(update, key) for key in update.own_edits],
        "profiles": [
            (profile, sorted({use.provider for use in uses.get(profile.name, [])} - {provider.name}))
            for profile in update.profiles
        ],
    }
    return render(request, "providers/update.html", context, status=422 if form.is_bound else 200)


def _choice(update: Update, key: Key) -> dict[str, Any]:
    """An edited key, with the query of the page on which the other value is chosen."""
    take = sorted(set(update.take) ^ {key.name})
    return {"key": key, "query": urlencode({"take": take, **update.given_blanks}, doseq=True)}
