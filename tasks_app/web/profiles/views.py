"""Listing, editing, rolling back and assigning profiles."""

from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.http import require_POST, require_safe

from tasks_app.engine import controls
from tasks_app.engine.configure import profile_named, provider_named, save_profile
from tasks_app.models import PollingProfile, ProfileVersion, Provider, Task
from tasks_app.review import assignment, runs, spelling
from tasks_app.review.phrases import some
from tasks_app.rules import schedule
from tasks_app.rules.errors import Invalid, NotFound, Problem
from tasks_app.rules.profile import BUILT_IN_PROFILES, DEFAULT_PROFILE
from tasks_app.rules.roles import Actor, Role
from tasks_app.rules.statuses import UNFINISHED
from tasks_app.rules.text import storable
from tasks_app.web.guard import requires
from tasks_app.web.problems import add_to_form
from tasks_app.web.profiles.forms import AssignForm, EditForm, ValuesForm, as_typed

_VERSIONS_A_PAGE = 15


@requires(Role.OPERATOR)
@require_safe
def profiles(request: HttpRequest, actor: Actor) -> HttpResponse:
    uses, rows = assignment.uses(), []
    for profile in PollingProfile.objects.order_by("name"):
        version = profile.current()
        rows.append(
            {
                "profile": profile,
                "version": version,
                "most_reads": schedule.most_reads(version.values),
                "uses": uses.get(profile.name, []),
                "built_in": profile.name in BUILT_IN_PROFILES,
            }
        )
    rows.sort(key=lambda row: not row["uses"])
    return render(request, "profiles/list.html", {"rows": rows, "may_edit": actor.at_least(Role.ADMIN)})


@requires(Role.ADMIN)
def create(request: HttpRequest, actor: Actor) -> HttpResponse:
    source = profile_named(request.GET.get("from") or DEFAULT_PROFILE)
    if request.method == "POST":
        return _save(request, actor, None, EditForm(request.POST.dict() | {"based_on": 0}), source)
    copying = (
        {"name": f"{source.name[:59]}-copy", "note": f"Copied from {source.name}."} if "from" in request.GET else {}
    )
    return _editor(request, actor, None, EditForm(initial=as_typed(source.current().values) | copying), source)


@requires(Role.OPERATOR)
def edit(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    profile = profile_named(name)
    if request.method == "POST":
        actor.require(Role.ADMIN)
        return _save(request, actor, profile, EditForm(request.POST.dict() | {"name": profile.name}), profile)
    current = profile.current()
    form = EditForm(initial=as_typed(current.values) | {"based_on": current.number})
    return _editor(request, actor, profile, form, profile)


def _save(
    request: HttpRequest, actor: Actor, profile: PollingProfile | None, form: EditForm, source: PollingProfile
) -> HttpResponse:
    if not (form.is_valid() and form.profile):
        return _editor(request, actor, profile, form, source, status=422)
    data = form.cleaned_data
    try:
        saved = save_profile(
            actor, data["name"], form.profile.model_dump(), note=data["note"], based_on=data["based_on"]
        )
    except Problem as problem:
        if profile and problem.code == "edited_meanwhile":
            return _merge(request, actor, profile, form)
        add_to_form(form, Invalid({"name": "is already in use"}) if problem.code == "name_taken" else problem)
        return _editor(request, actor, profile, form, source, status=problem.http_status)
    version = _version(profile := profile_named(saved.name), str(saved.version))
    done = f"Saved as version {saved.version}." if saved.changed else "Nothing had changed, so there is no new version."
    messages.success(request, done + (_move(actor, _in_flight(profile), version) if data["move"] else ""))
    return redirect("profile", saved.name)


def _merge(request: HttpRequest, actor: Actor, profile: PollingProfile, form: EditForm) -> HttpResponse:
    """Someone else saved first. Nothing is stored: the form comes back with both people's changes, to look over."""
    opened, current = _version(profile, str(form.cleaned_data["based_on"])).values, profile.current()
    mine = {edit.key for edit in spelling.between(opened, form.profile or opened)}
    theirs = spelling.between(opened, current.values)
    taken = {key: value for key, value in as_typed(current.values).items() if key not in mine}
    merged = EditForm({**form.data, **taken, "based_on": current.number})
    conflict = {
        "version": current,
        "lines": spelling.lines(theirs),
        "both": [it.key for it in theirs if it.key in mine],
    }
    return _editor(request, actor, profile, merged, profile, status=409, conflict=conflict)


def _editor(
    request: HttpRequest,
    actor: Actor,
    profile: PollingProfile | None,
    form: EditForm,
    source: PollingProfile,
    status: int = 200,
    **more: Any,
) -> HttpResponse:
    workloads = {provider.name: runs.recent_workloads(provider) for provider in Provider.objects.order_by("name")}
    evidence = {f"{name}/{it}": str(assignment.Use(name, it)) for name, all in workloads.items() for it in ("", *all)}
    uses = assignment.uses().get(source.name, [])
    preferred = [request.POST.get("evidence", ""), *(f"{use.provider}/{use.workload}" for use in uses)]
    context: dict[str, Any] = {
        "profile": profile,
        "form": form,
        "evidence": evidence,
        "chosen": next((key for key in preferred if key in evidence), ""),
        "refused": "" if actor.at_least(Role.ADMIN) else "Only an admin can change a profile.",
    }
    if profile:
        current, in_flight = profile.current(), _in_flight(profile)
        page = Paginator(profile.versions.order_by("-number"), _VERSIONS_A_PAGE).get_page(request.GET.get("page"))
        context |= {
            "current": current,
            "uses": uses,
            "is_fallback": profile.name == DEFAULT_PROFILE,
            "in_flight": in_flight.count(),
            "behind": in_flight.exclude(profile_version=current).count(),
            "page": page,
            "history": [_entry(version, current) for version in page],
            "assign": AssignForm(),
            "workloads": sorted({name for names in workloads.values() for name in names}),
        }
    return render(request, "profiles/editor.html", context | more, status=status)


def _entry(version: ProfileVersion, current: ProfileVersion) -> dict[str, Any]:
    earlier = version.profile.versions.filter(number=version.number - 1).first()
    back = spelling.lines(spelling.between(current.values, version.values))
    return {
        "version": version,
        "lines": spelling.lines(spelling.between(earlier.values, version.values)) if earlier else [],
        "going_back": "; ".join(f"{key} from {old} to {new}" for key, old, new in back),
    }


def _version(profile: PollingProfile, number: str) -> ProfileVersion:
    if number.isdecimal() and len(number) < 10 and (version := profile.versions.filter(number=int(number)).first()):
        return version
    raise NotFound(f"The profile {profile.name} has no such version.")


def _in_flight(profile: PollingProfile) -> QuerySet[Task]:
    return Task.objects.filter(status__in=UNFINISHED, profile_version__profile=profile)


def _move(actor: Actor, tasks: QuerySet[Task], version: ProfileVersion) -> str:
    return f" {some(controls.move_tasks(actor, tasks, version), 'task')} in flight moved to it."


@requires(Role.OPERATOR)
@require_POST
def preview(request: HttpRequest, actor: Actor) -> HttpResponse:
    from tasks_app.review.questions.preview import preview as picture

    form = ValuesForm(request.POST)
    context: dict[str, Any] = {"form": form}
    if form.is_valid() and (draft := form.profile):
        name, _, workload = storable(request.POST.get("evidence", "")).partition("/")
        context |= {
            "draft": draft,
            "preview": picture(draft, Provider.objects.filter(name=name).first(), workload),
            "most_reads": schedule.most_reads(draft),
            "most_in_all": schedule.most_reads(draft) * draft.max_attempts,
            "close_reads": schedule.most_close_reads(draft, draft.deadline),
            "follow_up_reads": schedule.most_follow_up_reads(draft),
            "first_read": next(schedule.read_times(draft)),
        }
    return render(request, "profiles/preview.html", context)


@requires(Role.ADMIN)
@require_POST
def roll_back(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    profile = profile_named(name)
    version, seen = (_version(profile, request.POST.get(key, "")) for key in ("version", "based_on"))
    note = f"Rolled back to version {version.number}."
    try:
        saved = save_profile(actor, name, version.values.model_dump(), note=note, based_on=seen.number)
    except Problem as problem:
        messages.error(request, f"Nothing was changed. {problem.message}")
    else:
        messages.success(request, f"{note} That is now version {saved.version}.")
    return redirect("profile", profile.name)


@requires(Role.ADMIN)
@require_POST
def move(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    profile = profile_named(name)
    version = _version(profile, request.POST.get("version", ""))
    messages.success(request, f"Version {version.number}:{_move(actor, _in_flight(profile), version)}")
    return redirect("profile", profile.name)


@requires(Role.ADMIN)
@require_POST
def assign(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    profile, form = profile_named(name), AssignForm(request.POST)
    if form.is_valid():
        provider, workload = form.cleaned_data["provider"], form.cleaned_data["workload"]
        try:
            assignment.assign(actor, provider, workload, profile.name, f"Assigned the profile {profile.name}.")
        except Problem as problem:
            add_to_form(form, problem)
        else:
            tasks = assignment.in_flight_under(provider_named(provider.name), workload, profile.name)
            moved = _move(actor, tasks, profile.current()) if form.cleaned_data["move"] else ""
            messages.success(
                request, f"New tasks of {assignment.Use(provider.name, workload)} get this profile.{moved}"
            )
            return redirect("profile", profile.name)
    current = profile.current()
    values = EditForm(initial=as_typed(current.values) | {"based_on": current.number})
    return _editor(request, actor, profile, values, profile, status=422, assign=form)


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


# No profile's name starts with a dash, so these cannot hide one.
urlpatterns = [
    path("profiles/", profiles, name="profiles"),
    path("profiles/-/new/", create, name="profile_new"),
    path("profiles/-/preview/", preview, name="profile_preview"),
    path("profiles/<str:name>/", edit, name="profile"),
    path("profiles/<str:name>/roll-back/", roll_back, name="profile_roll_back"),
    path("profiles/<str:name>/move/", move, name="profile_move"),
    path("profiles/<str:name>/assign/", assign, name="profile_assign"),
    path("profiles/<str:name>/unassign/", unassign, name="profile_unassign"),
]
