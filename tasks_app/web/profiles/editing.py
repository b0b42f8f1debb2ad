"""Creating a profile, editing it with a preview, and rolling it back."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from tasks_app.common.errors import Invalid, Problem
from tasks_app.common.stamps import ChangedMeanwhile
from tasks_app.common.text import storable
from tasks_app.config.assignment import in_flight_with
from tasks_app.config.merging import merge
from tasks_app.config.saving import save_profile
from tasks_app.models import PollingProfile, Provider
from tasks_app.providers.names import profile_named
from tasks_app.review import spelling
from tasks_app.rules import schedule
from tasks_app.rules.profile import DEFAULT_PROFILE, Profile
from tasks_app.rules.roles import Actor, Role
from tasks_app.web.guard import requires
from tasks_app.web.problems import add_to_form
from tasks_app.web.profiles.forms import EditForm, ValuesForm, as_typed
from tasks_app.web.profiles.page import editor_page, move_and_say, untouched_form, version_of


@requires(Role.ADMIN)
def create(request: HttpRequest, actor: Actor) -> HttpResponse:
    source = profile_named(request.GET.get("from") or DEFAULT_PROFILE)
    if request.method == "POST":
        return _save(request, actor, None, EditForm(request.POST.dict() | {"based_on": 0}), source)
    initial = as_typed(source.current().values)
    if "from" in request.GET:
        initial |= {"name": f"{source.name[:59]}-copy", "note": f"Copied from {source.name}."}
    return editor_page(request, actor, None, EditForm(initial=initial), source)


@requires(Role.OPERATOR)
def edit(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    profile = profile_named(name)
    if request.method == "POST":
        actor.require(Role.ADMIN)
        return _save(request, actor, profile, EditForm(request.POST.dict() | {"name": profile.name}), profile)
    return editor_page(request, actor, profile, untouched_form(profile), profile)


def _save(
    request: HttpRequest, actor: Actor, profile: PollingProfile | None, form: EditForm, source: PollingProfile
) -> HttpResponse:
    if not (form.is_valid() and form.profile):
        return editor_page(request, actor, profile, form, source, status=422)
    data = form.cleaned_data
    try:
        saved = save_profile(
            actor, data["name"], form.profile.model_dump(), note=data["note"], based_on=data["based_on"]
        )
    except Problem as problem:
        if profile and isinstance(problem, ChangedMeanwhile):
            return _merge(request, actor, profile, form)
        add_to_form(form, Invalid({"name": "is already in use"}) if problem.code == "name_taken" else problem)
        return editor_page(request, actor, profile, form, source, status=problem.http_status)
    profile = profile_named(saved.name)
    version = version_of(profile, str(saved.version))
    done = f"Saved as version {saved.version}." if saved.changed else "Nothing had changed, so there is no new version."
    if data["move"]:
        done += move_and_say(actor, in_flight_with(profile), version)
    messages.success(request, done)
    return redirect("profile", saved.name)


def _merge(request: HttpRequest, actor: Actor, profile: PollingProfile, form: EditForm) -> HttpResponse:
    """Answers a save that someone else's came before.

    Nothing is stored: the form comes back with both people's changes, to look over.
    """
    opened, current = version_of(profile, str(form.cleaned_data["based_on"])).values, profile.current()
    both = merge(opened.model_dump(), (form.profile or opened).model_dump(), current.values.model_dump())
    merged = EditForm({**form.data, **as_typed(Profile.model_construct(**both.values)), "based_on": current.number})
    lines = spelling.lines(spelling.between(opened, current.values))
    conflict = {"version": current, "lines": lines, "contested": both.contested}
    return editor_page(request, actor, profile, merged, profile, status=409, conflict=conflict)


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
    version, seen = (version_of(profile, request.POST.get(key, "")) for key in ("version", "based_on"))
    note = f"Rolled back to version {version.number}."
    try:
        saved = save_profile(actor, name, version.values.model_dump(), note=note, based_on=seen.number)
    except Problem as problem:
        messages.error(request, f"Nothing was changed. {problem.message}")
    else:
        messages.success(request, f"{note} That is now version {saved.version}.")
    return redirect("profile", profile.name)
