"""Giving a profile to a provider or a workload, and to tasks in flight.

Each answers with the profile's page. The browser takes only the uses from it, so that unsaved edits stay.
"""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from tasks_app.common.errors import NotFound
from tasks_app.common.numbers import whole_number
from tasks_app.common.stamps import ChangedMeanwhile
from tasks_app.config import assignment
from tasks_app.models import Provider
from tasks_app.providers.account import definition_of
from tasks_app.providers.names import profile_named, provider_named
from tasks_app.review.phrases import listed, some
from tasks_app.rules.roles import Actor, Role
from tasks_app.web.guard import requires
from tasks_app.web.problems import shown_on
from tasks_app.web.profiles.forms import AssignForm
from tasks_app.web.profiles.page import editor_page, move_and_say, untouched_form, version_of


@requires(Role.ADMIN)
@require_POST
def move(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    profile = profile_named(name)
    version = version_of(profile, request.POST.get("version", ""))
    try:
        moved = assignment.catch_up(actor, version, whole_number(request.POST.get("count", ""), most_digits=9) or 0)
    except ChangedMeanwhile as refusal:
        messages.error(request, refusal.message)
    else:
        messages.success(request, f"Moved {some(moved, 'task')} in flight to version {version.number}.")
    return redirect("profile", profile.name)


@requires(Role.ADMIN)
@require_POST
def assign(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    profile, form = profile_named(name), AssignForm(request.POST)
    if form.is_valid():
        provider, workload = form.cleaned_data["provider"], form.cleaned_data["workload"]
        with shown_on(form):
            replaced = assignment.assigned(definition_of(provider), workload)
            assignment.assign(actor, provider, workload, profile.name, f"Assigned the profile {profile.name}.")
            provider.refresh_from_db()
            said = _reach(provider, workload, profile.name, replaced)
            if form.cleaned_data["move"]:
                tasks = assignment.in_flight_under(provider, workload, profile.name)
                said += move_and_say(actor, tasks, profile.current())
            messages.success(request, said)
            return redirect("profile", profile.name)
    return editor_page(request, actor, profile, untouched_form(profile), profile, status=422, assign=form)


@requires(Role.ADMIN)
@require_POST
def unassign(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    profile, form = profile_named(name), AssignForm(request.POST)
    if not form.is_valid():
        raise NotFound("There is no such provider or workload.")
    provider, workload = form.cleaned_data["provider"], form.cleaned_data["workload"]
    try:
        assignment.unassign(actor, provider, workload, profile.name)
    except ChangedMeanwhile as refusal:
        messages.error(request, f"Nothing was changed. {refusal.message}")
    else:
        inherited = assignment.version_for(provider_named(provider.name), workload).profile.name
        messages.success(request, f"New tasks of {assignment.Use(provider.name, workload)} now get {inherited}.")
    return redirect("profile", profile.name)


def _reach(provider: Provider, workload: str, name: str, replaced: str) -> str:
    """Says whom an assignment reaches, now that it is made."""
    instead = f" in place of {replaced}" if replaced not in ("", name) else ""
    said = f"New tasks of {assignment.Use(provider.name, workload)} get this profile{instead}."
    if exceptions := assignment.exceptions_to(definition_of(provider), workload):
        said += f" Those of {listed(exceptions)} keep their own."
    return said
