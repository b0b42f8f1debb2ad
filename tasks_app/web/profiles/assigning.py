"""Giving a profile to a provider or a workload, and to tasks in flight."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from tasks_app.common.errors import NotFound
from tasks_app.config import assignment
from tasks_app.providers.names import profile_named, provider_named
from tasks_app.rules.roles import Actor, Role
from tasks_app.web.guard import requires
from tasks_app.web.problems import shown_on
from tasks_app.web.profiles.forms import AssignForm
from tasks_app.web.profiles.page import editor_page, in_flight_with, move_and_say, untouched_form, version_of


@requires(Role.ADMIN)
@require_POST
def move(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    profile = profile_named(name)
    version = version_of(profile, request.POST.get("version", ""))
    messages.success(request, f"Version {version.number}:{move_and_say(actor, in_flight_with(profile), version)}")
    return redirect("profile", profile.name)


@requires(Role.ADMIN)
@require_POST
def assign(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    profile, form = profile_named(name), AssignForm(request.POST)
    if form.is_valid():
        provider, workload = form.cleaned_data["provider"], form.cleaned_data["workload"]
        with shown_on(form):
            assignment.assign(actor, provider, workload, profile.name, f"Assigned the profile {profile.name}.")
            tasks = assignment.in_flight_under(provider_named(provider.name), workload, profile.name)
            moved = move_and_say(actor, tasks, profile.current()) if form.cleaned_data["move"] else ""
            messages.success(
                request, f"New tasks of {assignment.Use(provider.name, workload)} get this profile.{moved}"
            )
            return redirect("profile", profile.name)
    return editor_page(request, actor, profile, untouched_form(profile), profile, status=422, assign=form)


@requires(Role.ADMIN)
@require_POST
def unassign(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    profile, form = profile_named(name), AssignForm(request.POST)
    if not form.is_valid():
        raise NotFound("There is no such provider or workload.")
    provider, workload = form.cleaned_data["provider"], form.cleaned_data["workload"]
    assignment.unassign(actor, provider, workload, profile.name)
    inherited = assignment.version_for(provider_named(provider.name), workload).profile.name
    messages.success(request, f"New tasks of {assignment.Use(provider.name, workload)} get the profile {inherited}.")
    return redirect("profile", profile.name)
